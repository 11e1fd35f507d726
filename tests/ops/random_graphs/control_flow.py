"""Random branches and loops."""

from tests.ops.random_graphs.program import END, ints
from tests.ops.random_graphs.steps import TensorBuilder


class ControlFlowBuilder(TensorBuilder):
    """A `tag` ends the names inside one subgraph, which keeps them apart from all others."""

    def change(self, x, like, tag):
        """Return the text of a subgraph's statements that make `r<tag>` of x."""
        if self.rng.random() < 0.15:
            return f"r{tag} = {self.branches(x, like, tag)}"
        axis = self.axis(like)
        start, end, step = self.pick((1, END, 1), (0, -1, 1), (0, END, 2), (0, 3, 1))
        cut = " ".join(f"{n}{tag} = {ints(v)}" for n, v in zip("sekd", (start, end, axis, step)))
        return self.pick(
            f"r{tag} = Relu({x})",
            f"r{tag} = Concat<axis={axis}>({x}, {x})",
            f"r{tag} = Concat<axis={axis}>({x}, {like})",
            f"r{tag} = Transpose({x})",
            f"r{tag} = Add({x}, {self.rng.choice(self.data)})",
            f"{cut} r{tag} = Slice({x}, s{tag}, e{tag}, k{tag}, d{tag})",
            f"k{tag} = {ints(axis)} r{tag} = ReduceSum({x}, k{tag})",
            f"k{tag} = {ints(2, -1)} r{tag} = Reshape({x}, k{tag})",
        )

    def branches(self, x, like, tag):
        then, otherwise = (
            f"{inner} () => (r{inner}) {{ {self.change(x, like, inner)} }}"
            for inner in (f"p{tag}", f"q{tag}")
        )
        return f"If<then_branch={then}, else_branch={otherwise}>({self.test()})"

    def step_if(self, x):
        return self.emit(self.branches(x, x, self.count))

    def step_loop(self, x):
        trips = self.scalar(self.op("Min", self.some(0, 1, 2, 3), self.const(4)))
        go, tag = self.pick('""', self.scalar(self.test())), f"l{self.count}"
        kind = f"float[{','.join('?' * self.rank(x))}]"
        collects = self.rng.random() < 0.3
        extra = (f", z{tag}", f"z{tag} = Relu({x})") if collects else ("", "")
        body = (
            f"{tag} (int64 i{tag}, bool c{tag}, {kind} v{tag}) => (bool g{tag}, r{tag}{extra[0]}) "
            f"{{ g{tag} = Identity(c{tag}) {self.change(f'v{tag}', x, tag)} {extra[1]} }}"
        )
        return self.emit(f"Loop<body={body}>({trips}, {go}, {x})", 1 + collects)

    def step_counting_loop(self, x):
        """Add a loop that carries a count, which may stop it, and that slices by its iteration."""
        trips = self.scalar(self.op("Min", self.size(), self.const(4)))
        start, step, stop = self.size(0), self.size(0), self.size()
        zero, axis, go = self.const(0), self.const(self.axis(x)), self.scalar(self.test())
        tag, kind = f"n{self.count}", f"float[{','.join('?' * self.rank(x))}]"
        body = f"""{tag} (int64 i{tag}, bool c{tag}, {kind} v{tag}, int64[1] k{tag})
            => (g{tag}, r{tag}, m{tag}) {{
            j{tag} = Unsqueeze(i{tag}, {zero})
            r{tag} = Slice(v{tag}, {self.pick(zero, f"j{tag}")}, k{tag}, {axis})
            m{tag} = {self.pick("Add", "Add", "Sub", "Max")}(k{tag}, {step})
            h{tag} = {self.pick("Less", "LessOrEqual", "Greater", "Equal")}(m{tag}, {stop})
            g{tag} = Squeeze(h{tag})
        }}"""
        result, count = self.emit(f"Loop<body={body}>({trips}, {go}, {x}, {start})", 2)
        self.new_sizes.append(count)
        return result
