"""Random convolutional networks, from the layers that real ones are made of."""

from random import Random

from tests.passes.layouts.nchwc import with_weights

_WIDTHS = (3, 8, 12, 16, 16, 17, 18, 20, 24, 32, 32, 32, 35, 48, 64)
_ACTIVATIONS = "Relu Relu Sigmoid Tanh LeakyRelu HardSigmoid HardSwish Gelu Elu Identity"
_SCALARS = "float k0 = {0}, float k3 = {3}, float k6 = {6}, float[4] twice = {1, 1, 2, 2}"


class Network:
    def __init__(self, seed):
        self.random = Random(seed)
        self.lines, self.weights = [], {}
        self.sizes = {"x": (self.random.choice(_WIDTHS), 16)}  # channels, and height or width

    def model(self):
        choice, x = self.random.choice, "x"
        layers = [self.conv] * 4 + [self.activation] * 3 + [self.depthwise, self.grouped]
        layers += [self.normalise, self.scale, self.pool, self.join, self.join, self.concat]
        layers += [self.excite, self.gate, self.resize, self.padded, self.channels_last]
        for _ in range(self.random.randint(4, 14)):
            x = choice(layers)(x if self.random.random() < 0.9 else choice([*self.sizes]))
        read = {word for line in self.lines for word in line[2]}
        ends = [name for name in self.sizes if name not in read or self.random.random() < 0.05]
        outputs = ", ".join(f"float[?,?,?,?] {name}" for name in ends if name != "x")
        body = "\n".join(f"{y} = {op}({', '.join(inputs)})" for y, op, inputs in self.lines)
        batch, sides = choice((("1", "16,16"), ("N", "16,16"), ("N", "H,W")))
        source = f"float[{batch},{self.sizes['x'][0]},{sides}] x"
        pads = "int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}"
        text = f"g ({source}) => ({outputs}) <{_SCALARS}, {pads}> {{\n{body}\n}}"
        return with_weights(text, self.weights, choice((20, 21, 22)))

    def add(self, op, *inputs, channels=None, side=None):
        name, (old_channels, old_side) = f"t{len(self.lines)}", self.sizes[inputs[0]]
        self.lines.append((name, op, inputs))
        self.sizes[name] = (channels or old_channels, side or old_side)
        return name

    def weight(self, *dims):
        self.weights[name := f"w{len(self.weights)}"] = dims
        return name

    def conv(self, x, channels=None, groups=1):
        channels, kernel = channels or self.random.choice(_WIDTHS), self.random.choice((1, 3))
        w = self.weight(channels, self.sizes[x][0] // groups, kernel, kernel)
        bias = [self.weight(channels)] * self.random.randint(0, 1)
        op = f"Conv<group={groups}, pads={[kernel // 2] * 4}>"
        return self.add(op, x, w, *bias, channels=channels)

    def depthwise(self, x):
        return self.conv(x, self.sizes[x][0], self.sizes[x][0])

    def grouped(self, x):
        groups = self.random.choice([n for n in (1, 2, 3, 4) if self.sizes[x][0] % n == 0])
        return self.conv(x, groups * self.random.choice((4, 8, 16)), groups)

    def activation(self, x):
        if self.random.random() < 0.2:
            return self.add("Clip", x, "k0", "k6")
        return self.add(self.random.choice(_ACTIVATIONS.split()), x)

    def normalise(self, x):
        statistics = (self.weight(self.sizes[x][0]) for _ in range(4))
        return self.add("BatchNormalization", x, *statistics)

    def scale(self, x):
        factor = self.weight(self.sizes[x][0], 1, 1) if self.random.random() < 0.7 else "k3"
        return self.add(self.random.choice(("Mul", "Add", "Sub")), x, factor)

    def pool(self, x):
        op, side = self.random.choice(("MaxPool", "AveragePool")), self.sizes[x][1]
        window = "<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>"
        return self.add(op + window, x, side=(side + 1) // 2)

    def join(self, x):
        branch = self.conv(self.activation(self.conv(x)), self.sizes[x][0])
        return self.add(self.random.choice(("Add", "Add", "Sum", "Mul")), branch, x)

    def concat(self, x):
        other = self.random.choice([k for k, v in self.sizes.items() if v[1] == self.sizes[x][1]])
        channels = self.sizes[x][0] + self.sizes[other][0]
        op = f"Concat<axis={self.random.choice((1, 1, -3))}>"
        return self.add(op, x, other, channels=channels)

    def excite(self, x):
        squeezed = self.conv(self.add("GlobalAveragePool", x, side=1))
        gate = self.add("Sigmoid", self.conv(self.add("Relu", squeezed), self.sizes[x][0]))
        return self.add(self.random.choice(("Mul", "Add")), x, gate)

    def gate(self, x):
        return self.add("Mul", x, self.add(self.random.choice(("Sigmoid", "HardSigmoid")), x))

    def resize(self, x):
        floor = '<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
        op = "Resize" + self.random.choice((floor, '<mode="linear">', '<mode="cubic">', ""))
        return self.add(op, x, '""', "twice", side=2 * self.sizes[x][1])

    def padded(self, x):
        return self.conv(self.add("Pad", x, "pads", side=self.sizes[x][1] + 2))

    def channels_last(self, x):
        inside = [self.add("Transpose<perm=[0,2,3,1]>", x)]
        op = self.random.choice(("Relu", "LayerNormalization", "Add"))
        operands = [self.weight(self.sizes[x][0])] * (op != "Relu")
        inside.append(self.add(op, inside[0], *operands))
        y = self.add("Transpose<perm=[0,3,1,2]>", inside[1])
        for name in inside:
            del self.sizes[name]
        return y
