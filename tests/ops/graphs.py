"""Random short graphs of shape arithmetic, as exporters write it."""

from contextlib import contextmanager
from itertools import count

INT64_MAX = 2**63 - 1
FACTORS = (0.5, 2.0, 0.25, 1.5, 3.0, 7.0, 0.7, 0.1, 1 / 3, -0.5, 1.0, 0.3, 0.6, 1.1)
_INPUTS = "float[A, B] x, float[A, past] cache, float[B] v, float[3, 4] w"


class RandomGraph:
    """Each method adds some nodes and returns the name of a tensor. `text` is the model."""

    def __init__(self, random, nesting=0):
        self.random, self.nesting, self.lines = random, nesting, []
        self.names = (f"t{number}" for number in count())
        self.ranks = {"x": 2, "v": 1, "w": 2, self.node("Concat <axis = 1>", "cache", "x"): 2}
        self.numbers = []  # each of one int64, at rank 1
        outputs = [self.tensor() for _ in range(random.randint(1, 3))]
        self.text = self.body(_INPUTS, *outputs)

    def node(self, operator, *inputs):
        name = next(self.names)
        self.lines.append(f"  {name} = {operator} ({', '.join(inputs)})")
        return name

    def ints(self, *numbers):
        return self.node(f"Constant <value = int64[{len(numbers)}] {{{str([*numbers])[1:-1]}}}>")

    def pick(self, *options):
        return self.random.choice(options)

    def source(self):
        return self.pick(*self.ranks.items())

    def dim(self):
        name, rank = self.source()
        axis = self.random.randrange(-rank, rank)
        if self.pick(True, False):
            return self.node("Gather", self.node("Shape", name), self.ints(axis))
        ends = self.ints(axis), self.ints(axis + 1 or INT64_MAX)
        return self.node("Slice", self.node("Shape", name), *ends)

    def small(self):
        return self.ints(self.pick(1, 2, 2, 3, 4, 0, -1, -2, -3))

    def number(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            make = self.pick(self.dim, self.dim, self.dim, self.small)
            reuse = self.numbers and self.random.random() < 0.4
            return self.pick(*self.numbers) if reuse else make()
        make = self.pick(*[self.binary] * 3, self.quotient, self.through_float, self.chosen)
        self.numbers.append(make(depth - 1))
        return self.numbers[-1]

    def binary(self, depth):
        operator = self.pick("Add", "Sub", "Sub", "Mul", "Min", "Max", "Neg", "Abs", "Sign")
        if operator in ("Neg", "Abs", "Sign"):
            return self.node(operator, self.number(depth))
        return self.node(operator, self.number(depth), self.pick(self.number(depth), self.small()))

    def quotient(self, depth):
        """Never by 0, on which onnxruntime's Mod ends the process."""
        divisor = self.pick(2, 3, 4, -2, -3, 0)
        divisor = self.ints(divisor) if divisor else self.node("Shape", "v")
        return self.node(self.pick("Div", "Mod", "Mod <fmod = 1>"), self.number(depth), divisor)

    def through_float(self, depth):
        to, kind = self.pick((1, "float"), (1, "float"), (11, "double"))
        found = self.node(f"Cast <to = {to}>", self.number(depth))
        for _ in range(self.pick(1, 1, 2, 3)):
            operator = self.pick("Mul", "Div", "Mul", "Div", "Add", "Sub", "Min", "Floor", "Ceil")
            if operator in ("Floor", "Ceil"):
                found = self.node(operator, found)
            elif self.random.random() < 0.2:
                size = self.node(f"Cast <to = {to}>", self.node("Shape", "v"))
                found = self.node(operator, found, size)
            else:
                factor = self.node(f"Constant <value = {kind} {{{self.pick(*FACTORS)}}}>")
                found = self.node(operator, found, factor)
        return self.node("Cast <to = 7>", self.node(self.pick("Floor", "Ceil", "Identity"), found))

    def test(self, depth):
        compare = self.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        found = self.node(compare, self.number(depth), self.number(0))
        if self.random.random() < 0.3:
            found = self.node(self.pick("And", "Or", "Xor"), self.node("Not", found), self.test(0))
        return found

    def chosen(self, depth):
        if self.random.random() < 0.2:
            return self.node("Cast <to = 7>", self.test(depth))
        return self.node("Where", self.test(depth), self.number(0), self.number(depth))

    def scalar(self, depth=1):
        return self.node("Squeeze", self.at_most(40, self.number(depth)))

    def vector(self, length, *plain):
        """Return `length` numbers, about half of them among `plain`."""
        parts = [
            self.ints(self.pick(*plain)) if self.pick(True, False) else self.number()
            for _ in range(length)
        ]
        return self.node("Concat <axis = 0>", *parts)

    def at_most(self, most, numbers):
        """Keep what grows a tensor small, so that a run needs little memory."""
        return self.node("Min", numbers, self.ints(most))

    def positions(self):
        start = self.pick(self.scalar(), self.node("Squeeze", self.ints(0)))
        step = self.node("Squeeze", self.ints(self.pick(1, 1, 1, 2, -1)))
        found = self.node("Range", start, self.scalar(), step)
        for _ in range(self.pick(0, 0, 1, 2)):
            operator = self.pick(
                "Add", "Sub", "Mul", "Min", "Max", "Slice", "Concat", "Tile", "Neg", "Div"
            )
            if operator == "Slice":
                found = self.node("Slice", found, self.number(0), self.number(1))
            elif operator == "Neg":
                found = self.node(operator, found)
            elif operator in ("Tile", "Div"):
                found = self.node(operator, found, self.ints(2))
            else:
                operator += " <axis = 0>" * (operator == "Concat")
                found = self.node(operator, *self.random.sample([found, self.number(0)], 2))
        self.node(self.pick("Less", "Equal", "GreaterOrEqual"), found, self.number(0))
        return found

    def tensor(self, name=None):
        name, rank = (name, self.ranks[name]) if name else self.source()
        kinds = "reshape reshape expand slice slice pad tile gather gather fill add join split"
        kinds += " branch loop" * 5 * self.nesting
        made, rank = getattr(self, self.pick(*kinds.split()))(name, rank)
        self.ranks[made] = rank
        return made

    def reshape(self, name, _):
        rank = self.pick(1, 2, 2, 3)
        operator = self.pick("Reshape", "Reshape", "Reshape <allowzero = 1>")
        return self.node(operator, name, self.vector(rank, -1, -1, 0, 1, 2)), rank

    def expand(self, name, rank):
        target = self.at_most(20, self.vector(rank, 1, -1))
        ones = self.node("ConstantOfShape <value = int64[1] {1}>", self.node("Shape", target))
        is_kept = self.node("Equal", target, self.node("Mul", ones, self.ints(-1)))
        return self.node("Expand", name, self.node("Where", is_kept, ones, target)), rank

    def slice(self, name, rank):
        ends = self.vector(1, 0, 1, -1, -2), self.vector(1, INT64_MAX, -INT64_MAX, -1, 3)
        axis, step = self.random.randrange(rank), self.pick(1, 1, 1, 2, -1, -2)
        return self.node("Slice", name, *ends, self.ints(axis), self.ints(step)), rank

    def pad(self, name, rank):
        mode = self.pick("constant", "constant", "reflect", "edge")
        pads, axes = self.at_most(9, self.vector(2, 0, 1)), self.ints(self.random.randrange(rank))
        return self.node(f'Pad <mode = "{mode}">', name, pads, '""', axes), rank

    def tile(self, name, rank):
        return self.node("Tile", name, self.at_most(2, self.vector(rank, 1))), rank

    def gather(self, name, rank):
        indices = self.pick(self.positions, self.positions, self.number)()
        return self.node(f"Gather <axis = {self.random.randrange(rank)}>", name, indices), rank

    def fill(self, *_):
        return self.node("ConstantOfShape", self.at_most(20, self.vector(2, 1, 2))), 2

    def add(self, name, rank):
        other, other_rank = self.source()
        return self.node("Add", name, other), max(rank, other_rank)

    def join(self, name, rank):
        """With itself: onnxruntime lets an empty part differ on the other axes."""
        return self.node(f"Concat <axis = {self.random.randrange(rank)}>", name, name), rank

    def split(self, name, rank):
        first = self.number()
        rest = self.node("Sub", self.node("Shape <start = -1>", name), first)
        sizes = self.node("Concat <axis = 0>", first, rest)
        return self.with_second_output(self.node("Split <axis = -1>", name, sizes)), rank

    def with_second_output(self, first):
        self.lines[-1] = self.lines[-1].replace(" =", f", {next(self.names)} =", 1)
        return first

    @contextmanager
    def subgraph(self):
        outer = self.lines, self.ranks, self.numbers, self.nesting
        self.lines, self.ranks, self.numbers = [], {**self.ranks}, [*self.numbers]
        self.nesting -= 1
        yield
        self.lines, self.ranks, self.numbers, self.nesting = outer

    def body(self, inputs, *outputs):
        return f"body ({inputs}) => ({', '.join(outputs)}) {{\n" + "\n".join(self.lines) + "\n}"

    def of_same_rank(self, name):
        found, rank = self.tensor(name), self.ranks[name]
        if self.ranks[found] == rank:
            return found
        return self.node("Reshape", found, self.ints(*[1] * (rank - 1), -1))

    def branch(self, name, rank):
        bodies = []
        for _ in range(2):
            with self.subgraph():
                bodies.append(self.body("", self.of_same_rank(name)))
        operator = "If <then_branch = {}, else_branch = {}>".format(*bodies)
        return self.node(operator, self.test(1)), rank

    def loop(self, name, rank):
        step, going, carried, tally = (next(self.names) for _ in range(4))
        inputs = f"int64 {step}, bool {going}, float[] {carried}, int64[1] {tally}"
        with self.subgraph():
            self.ranks[carried] = rank
            self.numbers += [self.node("Unsqueeze", step, self.ints(0)), tally] * 2
            if self.pick(True, False):
                result = self.of_same_rank(carried)
            else:
                result = self.node("Concat <axis = -1>", carried, name)
            counted = self.node(self.pick("Add", "Add", "Sub", "Max"), tally, self.number(0))
            compare = self.pick("Less", "LessOrEqual", "Greater", "Equal")
            stop = self.pick(self.test(1), self.node(compare, counted, self.number(0)))
            goes_on = self.node("Squeeze", self.pick(going, stop))
            body = self.body(inputs, goes_on, result, counted)
        trips = self.node("Squeeze", self.at_most(3, self.number(1)))
        start = self.pick('""', self.node("Squeeze", self.test(0)))
        found = self.node(f"Loop <body = {body}>", trips, start, name, self.number(0))
        return self.with_second_output(found), rank
