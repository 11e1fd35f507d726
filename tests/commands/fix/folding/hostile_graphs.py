"""Random graphs that break a repair which assumes anything about its inputs.

They branch on sizes, compute them in narrow types, index by data, and give unequal axes one name.
"""

import numpy as np
from onnx import TensorProto

from tests import notation

INPUTS = "float[n,m] x, float[n,m] z, float[k,3] w, int64[k] ids, uint8[k,n] wide, float s"
TYPES = (
    "int8",
    "uint8",
    "int16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float",
    "double",
)
COMPUTING = ("int32", "int64", "int64", "float", "double", "uint8", "int8", "float16")
NUMBERS = (0, 1, 1, 2, 3, 4, 7, 100, 512, 46341, 2**24, 2**31 - 1, 2**40, 2**62)
SMALL = (0, 0, 1, 1, 2, 3, 4, 6)
LARGE = (127, 128, 256, 2049, 46341, 65536, 2**24 + 1, 2**24 + 3, 2**31, 2**32, 2**62 + 1)


def feeds(rng):
    """Return inputs whose axes of one name are often unequal. `wide` is empty if it is long."""
    named = {name: rng.choice(SMALL) for name in "nmk"}

    def sizes(*names):
        return [named[name] if rng.random() < 0.7 else rng.choice(SMALL) for name in names]

    numbers = np.random.default_rng(rng.getrandbits(32))
    return {
        "x": numbers.integers(-9, 9, sizes("n", "m")).astype(np.float32),
        "z": numbers.integers(-9, 9, sizes("n", "m")).astype(np.float32),
        "w": numbers.integers(-9, 9, (*sizes("k"), 3)).astype(np.float32),
        "ids": numbers.integers(-1, 2, sizes("k")),
        "wide": np.zeros((0, rng.choice(LARGE)) if rng.random() < 0.7 else sizes(*"kn"), np.uint8),
        "s": np.full(rng.choice([(), (), (), (1,), (1, 1, 1)]), 2, np.float32),
    }


class Builder:
    """Keeps matrices, the dims of small ones, and any other numbers as vectors of one element."""

    def __init__(self, rng):
        self.rng, self.lines, self.outputs = rng, [], []
        self.matrices, self.wide = ["x", "z", "w"], ["wide"]
        self.dims, self.numbers = [], []

    def model(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        steps += [self.add_arithmetic, self.add_cast, self.add_guard, self.add_wide_size] * 3
        self.add_size()
        self.add_wide_size()
        for _ in range(self.rng.randint(4, 16)):
            self.rng.choice(steps)()
        last = [self.matrices[-1], self.numbers[-1][0]]
        outputs = [self.node("Identity", name) for name in (*last, *self.outputs)]
        self.text = f"g ({INPUTS}) => ({', '.join(outputs)}) {{\n" + "\n".join(self.lines) + "\n}"
        return notation.model(self.text)

    def node(self, operator, *inputs, after=""):
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {operator}({', '.join(inputs)}) {after}")
        return name

    def ints(self, *numbers):
        return self.node(f"Constant<value=int64[{len(numbers)}] {{{str([*numbers])[1:-1]}}}>")

    def cast(self, name, dtype):
        return self.node(f"Cast<to={getattr(TensorProto, dtype.upper())}>", name)

    def dim(self, name):
        return self.node("Gather", self.node("Shape", name), self.ints(self.rng.choice((0, 1, -1))))

    def matrix(self):
        return self.rng.choice(self.matrices[-4:])

    def number(self):
        return self.rng.choice(self.numbers[-4:])

    def operand(self, dtype):
        """Return a size or a constant, as `dtype`."""
        if self.rng.random() < 0.5:
            return self.cast(self.number()[0], dtype)
        return self.cast(self.ints(self.rng.choice(NUMBERS) * self.rng.choice((1, 1, -1))), dtype)

    def small(self):
        kind = self.rng.random()
        if kind < 0.6:
            return self.rng.choice(self.dims)
        if kind < 0.8:
            return self.ints(self.rng.choice(SMALL))
        return self.node("Mod", self.cast(self.number()[0], "int64"), self.ints(4))

    def computing(self):
        name, dtype = self.number()
        if dtype not in COMPUTING:
            dtype = self.rng.choice(COMPUTING)
            name = self.cast(name, dtype)
        return name, dtype

    def add_size(self):
        self.dims.append(self.dim(self.matrix()))
        self.numbers.append((self.dims[-1], "int64"))

    def add_wide_size(self):
        self.numbers.append((self.dim(self.rng.choice(self.wide)), "int64"))

    def add_wide_cut(self):
        ends = (0, 1, -1, -5, 10**9, 2**31 - 1, 2**63 - 1, -(2**31), -(2**63) + 1)
        start, end = (self.ints(self.rng.choice(ends)) for _ in range(2))
        step = self.ints(self.rng.choice((1, 1, 2, -1)))
        self.wide.append(self.node("Slice", "wide", start, end, self.ints(1), step))
        self.numbers.append((self.node("Shape<start=1>", self.wide[-1]), "int64"))

    def add_cast(self):
        dtype = self.rng.choice(TYPES)
        name = self.number()[0]
        if self.rng.random() < 0.15:
            name = self.cast(name, "bool")
        self.numbers.append((self.cast(name, dtype), dtype))

    def add_arithmetic(self):
        name, dtype = self.computing()
        operator = self.rng.choice(("Add", "Sub", "Mul", "Mul", "Div", "Mod", "Min", "Max", "Abs"))
        operands = [name, self.operand(dtype)]
        if operator in ("Div", "Mod"):
            operands[1] = self.cast(self.ints(self.rng.choice((2, 3, -3, 7, 10))), dtype)
        if operator == "Mod" and (dtype.startswith(("float", "double")) or self.rng.random() < 0.4):
            operator = "Mod<fmod=1>"
        self.numbers.append(
            (self.node(operator, *operands[: 1 if operator == "Abs" else 2]), dtype)
        )

    def add_reduction(self):
        dtype = self.rng.choice(("int32", "int64"))
        pair = self.node("Concat<axis=0>", self.operand(dtype), self.operand(dtype))
        operator = self.rng.choice(("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"))
        self.numbers.append((self.node(operator, pair), dtype))

    def condition(self):
        name, dtype = self.computing()
        return self.node(self.rng.choice(("Equal", "Less", "Greater")), name, self.operand(dtype))

    def add_comparison(self):
        self.outputs.append(self.condition())

    def add_guard(self):
        test, first, second, tag = self.condition(), self.matrix(), self.matrix(), len(self.lines)
        branches = (
            f"<then_branch = a () => (p{tag}) {{ p{tag} = Neg({first}) }}, else_branch = b () => "
            f"(q{tag}) {{ d{tag} = Shape({second}) q{tag} = Expand({second}, d{tag}) }}>"
        )
        self.matrices.append(self.node("If", test, after=branches))
        self.outputs.append(self.matrices[-1])

    def add_broadcast(self):
        self.matrices.append(self.node("Add", self.matrix(), self.matrix()))

    def add_scaling(self):
        scaled = self.node("Mul", self.matrix(), "s")
        self.outputs.append(self.node("Shape", scaled))

    def add_concat(self):
        """Only the shape counts, as onnxruntime may leave the place of an empty part unwritten."""
        joined = self.node("Concat<axis=1>", self.matrix(), self.matrix())
        self.outputs += self.dim(joined), self.dim(self.matrix())

    def add_reshape(self):
        source = self.matrix()
        rows, columns = self.node("Shape<end=1>", source), self.node("Shape<start=1>", source)
        parts = self.rng.choice(
            [
                (rows, columns),
                (columns, rows),
                (self.node("Mul", rows, columns), self.ints(1)),
                (self.small(), self.ints(-1)),
                (self.small(), columns),
            ]
        )
        operator = self.rng.choice(("Reshape", "Reshape<allowzero=1>"))
        self.matrices.append(self.node(operator, source, self.node("Concat<axis=0>", *parts)))

    def add_expand(self):
        target = self.node("Concat<axis=0>", self.small(), self.ints(1))
        self.matrices.append(self.node("Expand", self.matrix(), target))

    def add_fill(self):
        target = self.node("Concat<axis=0>", self.small(), self.small())
        self.matrices.append(self.node("ConstantOfShape<value=float[1] {2}>", target))

    def add_cut(self):
        start = self.ints(self.rng.choice((0, 1, -1)))
        self.matrices.append(self.node("Slice", self.matrix(), start, self.small(), self.ints(0)))

    def add_lookup(self):
        self.matrices.append(self.node("Gather", self.matrix(), "ids"))

    def add_search(self):
        self.dims.append(self.node("Shape<start=1>", self.node("NonZero", self.matrix())))
        self.numbers.append((self.dims[-1], "int64"))

    def add_transposes(self):
        turned = self.node(self.rng.choice(("Relu", "Abs")), self.node("Transpose", self.matrix()))
        self.matrices.append(self.node("Transpose<perm=[1,0]>", turned))

    def add_loop(self):
        trips = self.node("Squeeze", self.small(), self.ints(0))
        source, tag = self.matrix(), len(self.lines)
        body = (
            f"<body = b (int64 i{tag}, bool c{tag}) => (g{tag}, r{tag}) {{"
            f" g{tag} = Identity(c{tag})"
            f" d{tag} = Shape({source}) r{tag} = Expand({source}, d{tag}) }}>"
        )
        if self.rng.random() < 0.3:  # more would leave little to fold
            self.outputs.append(self.node("Loop", trips, '""', after=body))
