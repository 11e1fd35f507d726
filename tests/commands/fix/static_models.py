"""Random graphs at a fixed batch, with masks, lengths, casts, guards, squeezes and indices."""

import random

import numpy as np
import onnx

from tests import oracle

LENGTH, WIDTH = 5, 4
HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
INDICES = [*range(-LENGTH, LENGTH), -1, -1, 0, LENGTH - 1]
FAR_INDICES = [LENGTH, 2 * LENGTH - 1, -LENGTH - 1, 2**31, -(2**63), 2**63 - 1]


def ints(*values):
    return f"Constant<value=int64[{len(values)}] {{{','.join(map(str, values))}}}>()"


def number(value):
    return f"Constant<value_{type(value).__name__}={value}>()"


def rows(chance, count, is_wild=False):
    """Make up rows that differ in every input. Wild ones have an index that is out of range."""
    lengths = chance.integers(0 if is_wild else 1, LENGTH + 1, count)
    picks = chance.choice(INDICES, (count, 3))
    if is_wild:
        picks[chance.integers(count), chance.integers(3)] = chance.choice(FAR_INDICES)
    return {
        "x": chance.standard_normal((count, LENGTH, WIDTH), np.float32),
        "mask": (np.arange(LENGTH) < lengths[:, None]).astype(np.int64),
        "lengths": lengths,
        "picks": picks,
    }


def is_joined(whole, parts, step):
    """Return whether `whole` is the results of `step` rows each, with an axis for the rows."""
    sizes = enumerate(parts[0].shape)
    axes = [axis for axis, size in sizes if size == step or (step > 1 and axis == 0)]
    layouts = [np.concatenate(parts, axis) for axis in axes] or [np.stack(parts)]
    return any(y.shape == whole.shape and np.allclose(whole, y, 1e-4, 1e-4) for y in layouts)


class Builder:
    """Adds a few nodes at a time. In a template, `$a` and `$b` are floats, and `$i` is indices."""

    def __init__(self, seed, batch):
        self.random, self.batch, self.lines = random.Random(seed), batch, []
        self.floats = {"x": (batch, LENGTH, WIDTH)}
        self.indices = {"lengths": (batch,), "picks": (batch, 3)}
        self.last = "x"
        # No index is beyond the shortest axis, so that a line is kept wherever it can run.
        self.feeds = rows(np.random.default_rng(seed), batch)
        self.feeds["picks"] %= 2
        self.feeds["lengths"] = self.feeds["lengths"] % 2 + 1

    def text(self, lines=(), last=None):
        n = self.batch
        inputs = f"float[{n},{LENGTH},{WIDTH}] x, int64[{n},{LENGTH}] mask, int64[{n}] lengths"
        body = "\n".join([*self.lines, *lines, f"y = Identity({last or self.last})"])
        return f"{HEADER} g ({inputs}, int64[{n},3] picks) => (y) {{\n{body} }}"

    def grow(self):
        pick = self.random.choice
        a = self.last if self.random.random() < 0.85 else pick([*self.floats])
        b, i = pick([*self.floats]), pick([*self.indices])
        kind = pick([self.plain, self.masked, self.indexed, self.indexed, self.new_indices])
        prefix = f"t{len(self.lines)}_"
        line = pick(kind(self.floats[a], self.indices[i]))
        line = line.replace("$a", a).replace("$b", b).replace("$i", i).replace("$", prefix)
        outputs = oracle.run(onnx.parser.parse_model(self.text([line], f"{prefix}y")), self.feeds)
        if isinstance(outputs, Exception) or not 0 < outputs["y"].size < 2000:
            return
        self.lines.append(line)
        if kind == self.new_indices:
            self.indices[f"{prefix}y"] = outputs["y"].shape
        else:
            self.last, self.floats[f"{prefix}y"] = f"{prefix}y", outputs["y"].shape

    def axis(self, shape):
        """Return any axis, but seldom the first, which mostly has the batch."""
        return self.random.choice([0, *[*range(1, len(shape))] * 3])

    def plain(self, shape, _):
        pick, axis, rank = self.random.choice, self.axis(shape), len(shape)
        target = pick([(-1,), (-1, 2), (self.batch, -1), (-1, WIDTH), (-1, self.batch, 2), (1, -1)])
        repeats = [2 if at == self.random.randrange(rank) else 1 for at in range(rank)]
        return [
            f"$y = Transpose<perm={self.random.sample(range(rank), rank) or [0]}>($a)",
            f"$s = {ints(*target)} $y = Reshape($a, $s)",
            "$y = Squeeze($a)",
            f"$k = {number(0)} $y = Gather($a, $k)",
            f"$k = {ints(pick([0, axis, rank]))} $y = Unsqueeze($a, $k)",
            f"$y = {pick(['Add', 'Mul', 'Max', 'MatMul'])}($a, $b)",
            f"$k = {ints(axis)} $y = ReduceSum<keepdims={pick([0, 1])}>($a, $k)",
            f"$y = Softmax<axis={axis}>($a)",
            f"$m = ReduceMax($a) $d = Sub($a, $m) $y = Softmax<axis={axis}>($d)",
            f"$n = Neg($a) $y = Concat<axis={pick([0, axis])}>($a, $n)",
            f"$y = Concat<axis={axis}>($a, $b)",
            f"$k = {ints(*repeats or [1])} $y = Tile($a, $k)",
            f"$h = Cast<to={pick([6, 7, 9, 11])}>($a) $y = Cast<to=1>($h)",
            f"$p = {ints(1)} $q = {ints(3)} $k = {ints(axis)} $y = Slice($a, $p, $q, $k)",
            f"$k = {ints(*(pick([0, 0, 1]) for _ in range(2 * rank or 2)))} $y = Pad($a, $k)",
        ]

    def masked(self, shape, _):
        pick = self.random.choice
        steps = f"$r = {ints(*range(LENGTH))}"
        mask = pick(
            [
                "$m = Cast<to=9>(mask)",
                "$w = Squeeze(mask) $m = Cast<to=9>($w)",
                f"$t = {ints(2, 1)} $w = Tile(mask, $t) $m = Cast<to=9>($w)",
                f"{steps} $e = {ints(1)} $w = Unsqueeze(lengths, $e) $m = Less($r, $w)",
                f"{steps} $e = {ints(0)} $w = Unsqueeze($r, $e) $m = Less($w, lengths)",
                f"{steps} $w = Squeeze(lengths) $m = Less($r, $w)",
            ]
        )
        mask += f" $k = {ints(pick([-1, -1, 1, 0]))} $u = Unsqueeze($m, $k) $z = {number(0.5)}"
        length = pick(["Identity(lengths)", "Squeeze(lengths)", "Unsqueeze(lengths, $k)"])
        length = f"$k = {ints(*range(1, len(shape)) or [0])} $n = {length} $f = Cast<to=1>($n)"
        branch = "() => ($t{0}) {{ $t{0} = {1}($a) }}"
        choice = (
            f"<then_branch=p {branch.format(1, 'Neg')}, else_branch=q {branch.format(2, 'Abs')}>"
        )
        unpad = "$m = Cast<to=9>(mask) $f = NonZero($m) $p = Transpose($f) $v = GatherND($a, $p)"
        unpad += f" $k = {ints(2)} $u = Unsqueeze({pick(['$m', '$m', 'mask'])}, $k) $s = Shape($a)"
        unpad += " $e = Expand($u, $s) $g = NonZero($e) $j = Transpose($g) $n = Shape<end=1>($j)"
        unpad += f" $l = {ints(-1)} $w = Reshape($v, $l) $o = {ints(0)} $c = Slice($w, $o, $n)"
        return [
            f"{unpad} $z = ConstantOfShape($s) $y = ScatterND({pick(['$z', '$b'])}, $j, $c)",
            *[f"{mask} $y = Where({pick(['$u', '$u', '$m'])}, $a, $z)"] * 4,
            f"{length} $o = {number(1.0)} $g = Max($f, $o) $y = Div($a, $g)",
            f"{length} $o = {number(2.0)} $g = Greater($f, $o) $y = Where($g, $a, $o)",
            f"$n = Squeeze(lengths) $o = {number(2)} $c = Greater($n, $o) $y = If($c) {choice}",
            f"$n = Shape<end=1>($a) $o = {ints(1)} $c = Greater($n, $o) $y = If($c) {choice}",
            f"$o = {ints(0)} $k = {ints(1)} $y = Slice($a, $o, lengths, $k)",
        ]

    def new_indices(self, shape, indices):
        pick, axis = self.random.choice, self.axis(shape)
        return [
            f"$o = {number(1)} $y = Sub(lengths, $o)",
            f"$k = {ints(1)} $n = ReduceSum<keepdims=0>(mask, $k) $y = Sub($n, $k)",
            "$y = Squeeze($i)",
            "$y = Neg($i)",
            "$y = Cast<to=6>($i)",
            f"$k = {number(0)} $y = Gather<axis={self.axis(indices)}>($i, $k)",
            f"$k = {ints(pick([0, -1]))} $y = Unsqueeze($i, $k)",
            f"$l = {number(0)} $h = {number(2)} $y = Clip($i, $l, $h)",
            f"$y = ArgMax<axis={axis}, keepdims={pick([0, 1])}>($a)",
            f"$k = {ints(2)} $v, $y = TopK<axis={axis}>($a, $k)",
            f"$y = {ints(*(pick([0, 0, 1, -1]) for _ in range(pick([1, 2, 3]))))}",
        ]

    def indexed(self, shape, indices):
        """Pick and write, also as exporters write `a[arange(batch), i]`."""
        pick, axis, n = self.random.choice, self.axis(shape), self.batch
        column = ",".join(map(str, [n, *[1] * (len(indices) - 1)]))

        def counting(stride):
            values = ",".join(str(row * stride) for row in range(n))
            return f"$r = Constant<value=int64[{column}] {{{values}}}>() $j = Cast<to=7>($i)"

        flat = f"$s = {ints(-1, *shape[2:])} $f = Reshape($a, $s) {counting((*shape, 1, 1)[1])}"
        flat += f" $g = Add($j, $r) $e = {ints(-1)} $l = Reshape($g, $e) $u = Unsqueeze($l, $e)"
        pairs = f"{counting(1)} $s = Shape($j) $w = Expand($r, $s) $e = {ints(-1)}"
        pairs += " $p = Unsqueeze($w, $e) $q = Unsqueeze($j, $e) $u = Concat<axis=-1>($p, $q)"
        add = '$n = Neg($v) $y = ScatterND<reduction="add">'
        beams = ints(*np.repeat(range(n), 3))
        return [
            *[f"$y = Gather<axis={axis}>($a, $i)"] * 2,
            f"{flat} $y = Gather($f, {pick(['$g', '$l'])})",
            f"{flat} $y = GatherND($f, $u)",
            f"{flat} $v = GatherND($f, $u) {add}($f, $u, $n)",
            f"{pairs} $y = GatherND($a, $u)",
            f"{pairs} $v = GatherND($a, $u) {add}($a, $u, $n)",
            f"$e = {ints(-1)} $u = Unsqueeze($i, $e) $y = GatherElements<axis={axis}>($a, $u)",
            f"$y = GatherElements<axis={axis}>($a, $i)",
            f"$v = GatherElements<axis={axis}>($a, $i) "
            f'$y = ScatterElements<axis={axis}, reduction="add">($a, $i, $v)',
            f"$k = {beams} $y = Gather($a, $k)",
        ]


def static_model(seed, batch):
    builder = Builder(seed, batch)
    for _ in range(builder.random.randrange(2, 12)):
        builder.grow()
    return builder.text()
