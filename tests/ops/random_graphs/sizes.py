"""Random arithmetic on sizes, as exporters write it."""

from tests.ops.random_graphs.builder import Builder
from tests.ops.random_graphs.program import END


class SizeBuilder(Builder):
    """Each method adds some nodes, and returns the name of a size or of a condition."""

    def dim(self, x, axis=None):
        axis = self.axis(x) if axis is None else axis
        if self.rng.random() < 0.6:
            return self.op("Gather", self.op("Shape", x), self.const(axis))
        end = axis + 1 or END
        if self.program.opset >= 15 and end != END:
            return self.op("Shape", x, start=axis, end=end)
        return self.op("Slice", self.op("Shape", x), self.const(axis), self.const(end))

    def size(self, depth=None):
        """Return an int64[1] that is computed from shapes."""
        depth = self.pick(0, 1, 1, 2, 3) if depth is None else depth
        if depth == 0:
            reuse = self.sizes and self.rng.random() < 0.5
            return self.rng.choice(self.sizes) if reuse else self.dim(self.tensor())
        first = self.size(depth - 1)
        kind = self.pick(
            "int", "int", "int", "divide", "divide", "float", "float", "where", "unary"
        )
        made = getattr(self, f"by_{kind}")(first)
        self.new_sizes.append(made)
        return made

    def operand(self, *constants):
        return self.const(self.pick(*constants)) if self.rng.random() < 0.65 else self.size(0)

    def by_int(self, x):
        pair = [x, self.operand(-5, -2, -1, 1, 1, 2, 3, 4, 7)]
        self.rng.shuffle(pair)
        return self.op(self.pick("Add", "Sub", "Sub", "Mul", "Min", "Max"), *pair)

    def by_divide(self, x):
        by = self.operand(2, 2, 3, 4, 5, 8, -2, -3)
        if self.rng.random() < 0.6:
            return self.op("Div", x, by)
        return self.op("Mod", x, by, fmod=self.pick(0, 0, 1))

    def by_unary(self, x):
        name = self.pick("Neg", "Neg", "Abs", "Sign", "Clip", "Cast", "Reduce", "CumSum", "Pow")
        if name == "Cast":
            return self.op("Cast", self.op("Cast", x, to=self.pick(2, 3, 6, 9, 10, 12)), to=7)
        if name == "Clip":
            return self.op(
                "Clip", x, self.scalar(self.operand(0, 2, 5)), self.scalar(self.operand(4, 9))
            )
        if name == "Reduce":
            both = self.op("Concat", x, self.op("Shape", self.tensor()), axis=0)
            return self.op("Reduce" + self.pick("Sum", "Prod", "Min", "Max", "Mean"), both)
        if name == "CumSum":
            both = self.op("Concat", x, self.size(0), self.const(2), axis=0)
            flags = {"exclusive": self.pick(0, 1), "reverse": self.pick(0, 1)}
            sums = self.op("CumSum", both, self.scalar(self.const(0)), **flags)
            return self.op("Gather", sums, self.const(self.pick(0, 1, -1)))
        return self.op("Pow", x, self.const(2)) if name == "Pow" else self.op(name, x)

    def by_float(self, x):
        code, kind = self.pick((1, "float"), (1, "float"), (11, "double"))
        x = self.op("Cast", x, to=code)
        for _ in range(self.pick(1, 1, 2, 3)):
            if self.rng.random() < 0.3:
                other = self.op("Cast", self.size(0), to=code)
            else:
                numbers = (0.5, 2, 3, 1.5, 0.1, 0.7, 1 / 3, 0.25, 7, 1, -2, 0.6, 1.1, 10)
                other = self.real(self.pick(*numbers), kind=kind)
            pair = self.pick((x, other), (x, other), (other, x))
            x = self.op(self.pick("Mul", "Mul", "Div", "Div", "Div", "Add", "Sub", "Max"), *pair)
        if rounding := self.pick("Floor", "Ceil", "Round", ""):
            x = self.op(rounding, x)
        return self.op("Cast", x, to=7)

    def test(self, x=None):
        name = self.pick("Equal", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        found = self.op(name, x or self.size(self.pick(0, 1)), self.operand(0, 1, 2, 4, -1))
        if self.rng.random() < 0.15:
            return self.op(self.pick("And", "Or", "Xor"), found, self.test())
        return self.op("Not", found) if self.rng.random() < 0.15 else found

    def by_where(self, x):
        return self.op("Where", self.test(x), self.operand(1, 2, -1, 0), x)

    def scalar(self, x):
        return self.op("Squeeze", x)

    def vector(self, parts):
        return self.op("Concat", *parts, axis=0)

    def some(self, *constants):
        return self.const(self.pick(*constants)) if self.rng.random() < 0.5 else self.size()
