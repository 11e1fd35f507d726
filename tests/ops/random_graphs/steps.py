"""Random operators on tensors, whose operands are computed from sizes."""

from tests.ops.random_graphs.program import END
from tests.ops.random_graphs.sizes import SizeBuilder


class TensorBuilder(SizeBuilder):
    """Each `step_` method applies an operator to `x`. A second name doubles its odds."""

    def step_slice(self, x):
        start, end = (
            self.some(0, 0, 1, 2, -1, -3, -END, END),
            self.some(END, END, -1, -2, 3, 0, -END),
        )
        step = (
            self.const(self.pick(1, 1, 1, 2, 3, -1, -2)) if self.rng.random() < 0.9 else self.size()
        )
        return self.op("Slice", x, start, end, self.const(self.axis(x)), step)

    step_slice_again = step_slice

    def step_reshape(self, x):
        parts = [
            self.pick(lambda: self.some(0, 0, 1, 2, 3), lambda: self.dim(x))()
            for _ in range(self.pick(1, 1, 2, 3))
        ]
        if self.rng.random() < 0.8:
            parts.insert(self.rng.randint(0, len(parts)), self.const(-1))
        zero = {"allowzero": 1} if self.program.opset >= 14 and self.rng.random() < 0.25 else {}
        return self.op("Reshape", x, self.vector(parts), **zero)

    step_reshape_again = step_reshape

    def step_pad(self, x):
        pads = [self.const(0)] * (2 * self.rank(x))
        for _ in range(self.pick(1, 2)):
            pads[self.rng.randrange(len(pads))] = self.some(1, 2, 3, -1, -2)
        modes = ("constant", "constant", "reflect", "edge", *["wrap"][: self.program.opset >= 19])
        return self.op("Pad", x, self.vector(pads), mode=self.pick(*modes))

    def step_tile(self, x):
        repeats = [self.const(1)] * self.rank(x)
        repeats[self.axis(x)] = self.some(0, 2, 3)
        return self.op("Tile", x, self.vector(repeats))

    def step_expand(self, x):
        return self.op(
            "Expand", x, self.vector([self.some(1, 1, 2) for _ in range(self.pick(1, 2, 3))])
        )

    def step_range(self, x):
        bounds = [self.some(0, 0, 1, -2), self.size(), self.operand(1, 1, 2, 3, -1, -2)]
        if self.rng.random() < 0.3:
            bounds = [self.op("Cast", bound, to=1) for bound in bounds[:2]]
            bounds.append(self.real(self.pick(1, 0.5, 0.1, 0.3, 2, -1, 1.5)))
            return self.op("Range", *map(self.scalar, bounds))
        found = self.op("Range", *map(self.scalar, bounds))
        if self.rng.random() < 0.5:
            return self.op("Cast", found, to=1)
        if self.rng.random() < 0.6:
            found = self.op(
                self.pick("Add", "Sub", "Mul", "Div", "Min", "Max"), found, self.some(1, 2, -1, 3)
            )
        if self.rng.random() < 0.3:
            ends = self.some(0, 1, -1), self.some(END, -1, 3, -END)
            found = self.op("Slice", found, *ends, self.const(0), self.const(self.pick(1, 2, -1)))
        return self.op("Gather", x, found, axis=self.axis(x))

    def step_gather(self, x):
        index = self.some(0, -1, 1, 3, -4)
        return self.op("Gather", x, self.pick(index, self.scalar(index)), axis=self.axis(x))

    def step_fill(self, x):
        return self.op(
            "ConstantOfShape", self.vector([self.size() for _ in range(self.pick(1, 2))])
        )

    def step_split(self, x):
        axis, count = self.axis(x), self.pick(2, 2, 3, 4)
        if self.rng.random() < 0.5:
            extra = {"num_outputs": count} if self.program.opset >= 18 else {}
            return self.op("Split", x, outputs=count, axis=axis, **extra)
        first = self.some(1, 2)
        parts = self.vector([first, self.op("Sub", self.dim(x, axis), first)])
        return self.op("Split", x, parts, outputs=2, axis=axis)

    def step_resize(self, x):
        rank, mode = self.rank(x), self.pick("nearest", "nearest", "linear")
        if self.rng.random() < 0.5:
            last = self.pick(0.5, 2, 1.5, 0.7, 1 / 3, 0.6, 1.1, 3)
            return self.op("Resize", x, '""', self.real(*[1] * (rank - 1), last), mode=mode)
        if self.rng.random() < 0.3:
            scale = self.op(
                "Div", *(self.op("Cast", n, to=1) for n in (self.some(4, 7), self.dim(x, -1)))
            )
            scales = self.vector([*(self.real(1) for _ in range(rank - 1)), scale])
            return self.op("Resize", x, '""', scales, mode=mode)
        if self.program.opset >= 18 and rank > 1 and self.rng.random() < 0.5:
            policy = self.pick("not_larger", "not_smaller", "stretch")
            sizes = self.vector([self.some(3, 8), self.some(5, 8)])
            return self.op(
                "Resize",
                x,
                '""',
                '""',
                sizes,
                axes=[rank - 2, rank - 1],
                keep_aspect_ratio_policy=policy,
            )
        sizes = self.vector([*(self.dim(x, at) for at in range(rank - 1)), self.size()])
        return self.op("Resize", x, '""', '""', sizes, mode=mode)

    def step_window(self, x):
        if self.rank(x) < 3:
            x, rank = self.op("Unsqueeze", x, self.const(0, 1)), self.rank(x)
        else:
            rank = self.rank(x) - 2
        kernel = [self.pick(1, 2, 3, 3, 5) for _ in range(rank)]
        given = {"kernel_shape": kernel, "strides": [self.pick(1, 2, 2, 3) for _ in kernel]}
        if self.rng.random() < 0.3:
            given["auto_pad"] = self.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        else:
            given["pads"] = [self.rng.randrange(length) for length in kernel * 2]
        name = self.pick("MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose")
        if "Conv" in name:
            channels = [self.const(1), self.dim(x, 1)][:: 1 if name == "Conv" else -1]
            weight = self.op("ConstantOfShape", self.vector([*channels, self.const(*kernel)]))
            return self.op(name, x, weight, dilations=[self.pick(1, 1, 2) for _ in kernel], **given)
        if name != "LpPool" or self.program.opset >= 18:
            given["ceil_mode"] = self.pick(0, 1)
        if name == "MaxPool" or self.program.opset >= 19:
            given["dilations"] = [self.pick(1, 1, 2) for _ in kernel]
        return self.op(name, x, **given)

    def step_join(self, x):
        name, other = self.pick("Add", "Mul", "Concat", "MatMul"), self.rng.choice(self.data)
        return self.op(name, x, other, **({"axis": self.axis(x)} if name == "Concat" else {}))

    def step_other(self, x):
        match self.pick("Transpose", "Flatten", "Squeeze", "TopK", "Reduce", "Blocks", "Sequence"):
            case "Transpose":
                return self.op(
                    "Transpose", x, perm=self.rng.sample(range(self.rank(x)), self.rank(x))
                )
            case "Flatten":
                return self.op("Flatten", x, axis=self.axis(x))
            case "Squeeze":
                return self.op("Squeeze", x, *self.pick([], [self.const(self.axis(x))]))
            case "TopK":
                return self.op("TopK", x, self.some(1, 3), outputs=2, axis=self.axis(x))[0]
            case "Reduce":
                found = self.op("ArgMax", x, axis=self.axis(x), keepdims=self.pick(0, 1))
                return self.op("Cast", found, to=1)
            case "Blocks":
                return self.op(self.pick("SpaceToDepth", "DepthToSpace"), x, blocksize=2)
        chunk, position = (
            self.scalar(self.some(1, 2, 3)),
            self.scalar(self.const(self.pick(0, 1, -1))),
        )
        # The sequence shares a statement with its reader, as only tensors are compared.
        made = self.emit(f"SequenceAt(s{self.count}, {position})")
        self.pending[-1] += f" <- s{made[1:]} = SplitToSequence<axis={self.axis(x)}>({x}, {chunk})"
        return made
