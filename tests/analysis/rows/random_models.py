"""Random graphs that move, cut, index and combine the axes of a batch, and their real runs."""

import random

import numpy as np

from tests.notation import check, model
from tests.oracle import run

SIZES = [(3, 2), (2, 5), (5, 3), (7, 4)]  # of the batch and the length
HEADER = "g (float[batch,T,4] x, float[batch,T] m) => (y) {"


def ints(*values):
    return f"Constant<value=int64[{len(values)}] {{{','.join(map(str, values))}}}>()"


class Builder:
    """Adds a few nodes at a time. In a template, `$a` and `$b` are tensors and `$0`.. new ones."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.tensors = {"x": 3, "m": 2}  # with their ranks
        self.last = "x"

    def text(self, lines=(), last=None):
        return "\n".join([HEADER, *self.lines, *lines, f"y = Identity({last or self.last}) }}"])

    def grow(self):
        pick = self.random.choice
        a = self.last if self.random.random() < 0.8 else pick([*self.tensors])
        b = pick([*self.tensors])
        line = pick(self.templates(self.tensors[a], self.tensors[b]))
        prefix = f"t{len(self.lines)}_"
        line = line.replace("$a", a).replace("$b", b).replace("$", prefix)
        report = check(self.text([line], f"{prefix}y"), passes="shape-inference")
        shape = report.graph.shape("y")
        accepted = ({"x": [n, t, 4]} for size, t in SIZES for n in (1, size))
        is_useful = report.ok and shape.has_rank and 0 < shape.rank < 5 and not shape.is_empty
        if is_useful and all(map(report.contract.accepts, accepted)):
            self.lines.append(line)
            self.last, self.tensors[f"{prefix}y"] = f"{prefix}y", shape.rank

    def templates(self, rank, other):
        pick, axis = self.random.choice, self.random.randrange(rank)
        order = self.random.sample(range(rank), rank)
        size = f"$n = Shape<start={axis},end={axis + 1}>($a)"
        count = f"{size} $s = Squeeze($n) $z = Constant<value_int=0>() $o = Constant<value_int=1>()"
        count += " $r = Range($z, $s, $o)"
        found = "$l = Constant<value_float=0.0>() $c = Greater($a, $l) $f = NonZero($c)"
        branch = "() => ($t{0}) {{ $t{0} = {1} }}"
        return [
            *[f"$y = Transpose<perm={order}>($a)"] * 3,
            *["$s = Shape($b) $y = Reshape($a, $s)"] * 3,
            *[f"$y = {pick(['Add', 'Mul', 'MatMul'])}($a, $b)"] * 3,
            f"$y = Flatten<axis={axis}>($a)",
            f"$s = {ints(*pick([(-1,), (-1, 2), (2, -1), (0, -1), (-1, 4), (0, 2, -1)]))} "
            "$y = Reshape($a, $s)",
            f"$k = {ints(axis)} $y = Unsqueeze($a, $k)",
            f"$k = {ints(axis)} $y = ReduceSum<keepdims={pick([0, 1])}>($a, $k)",
            f"$y = Softmax<axis={axis}>($a)",
            f"$k = Constant<value_int={axis}>() $y = CumSum($a, $k)",
            "$y = Trilu($a)",
            f"$y = Concat<axis={axis}>($a, {pick(['$a', '$b'])})",
            f"$k = {ints(*(pick([1, 1, 2]) for _ in range(rank)))} $y = Tile($a, $k)",
            f"$k = Constant<value_int={pick([0, 1, -1])}>() $y = Gather<axis={axis}>($a, $k)",
            f"$i = {ints(pick([0, 1, -1]))} $j = {ints(pick([1, 2, 99, -99]))} $k = {ints(axis)} "
            f"$d = {ints(pick([1, 1, 2, -1]))} $y = Slice($a, $i, $j, $k, $d)",
            f"$y, $u = Split<axis={axis}, num_outputs=2>($a)",
            f"$k = {ints(*(pick([0, 0, 0, 1]) for _ in range(2 * rank)))} $y = Pad($a, $k)",
            "$s = Shape($b) $y = Expand($a, $s)",
            "$s = Shape($a) $y = ConstantOfShape<value=float[1] {2}>($s)",
            f"$w = Constant<value=float[2] {{1, 3}}>() {size} $y = Tile($w, $n)",
            f"{size} $f = Cast<to=1>($n) $y = Div($a, $f)",
            f"{size} $i = {ints(0)} $k = {ints(self.random.randrange(other))} "
            "$y = Slice($b, $i, $n, $k)",
            f"{count} $y = Cast<to=1>($r)",
            f"{count} $y = Gather<axis={self.random.randrange(other)}>($b, $r)",
            f"{count} $k = Constant<value_int={pick([0, 1, 2])}>() "
            f"$i = {pick(['Sub', 'Mul'])}($r, $k) $y = Gather<axis={axis}>($a, $i)",
            f"{count} $k = {ints(1)} $i = Unsqueeze($r, $k) $y = ScatterND($a, $i, $b)",
            f"{count} $k = {ints(1)} $i = Unsqueeze($r, $k) $y = GatherND($b, $i)",
            f"$i = ArgMax<axis={axis}>($a) $y = GatherElements<axis={axis}>($b, $i)",
            f"{found} $i = Transpose($f) $v = GatherND($a, $i) $w = "
            f"{pick(['Neg', 'Softmax'])}($v) $y = ScatterND($a, $i, $w)",
            f"{found} $k = Constant<value_int={axis}>() $i = Gather($f, $k) "
            f"$e = {ints(1)} $j = Unsqueeze($i, $e) $v = Gather($b, $i) "
            '$y = ScatterND<reduction="add">($b, $j, $v)',
            f"{size} $k = {ints(pick([1, 2]))} $c = Greater($n, $k) $y = If($c) <"
            f"then_branch=p {branch.format(1, 'Neg($a)')}, "
            f"else_branch=q {branch.format(2, 'Identity($b)')}>",
            f'{size} $s = Squeeze($n) $y = Loop($s, "", $a) <body=p (int64 $i, bool $c, $v) => '
            "(bool $d, $w) { $d = Identity($c) $w = Add($v, $b) }>",
        ]


def random_model(seed):
    builder = Builder(seed)
    for _ in range(builder.random.randrange(2, 12)):
        builder.grow()
    return builder.text()


def rows_agree(text):
    """Return whether batches give what their rows give alone, or None if nothing could be run."""
    chance, proto, verdicts = np.random.default_rng(0), model(text), []
    for batch, length in SIZES:
        x = chance.standard_normal((batch, length, 4), np.float32)
        m = chance.standard_normal((batch, length), np.float32)
        parts = [slice(None), *(slice(row, row + 1) for row in range(batch))]
        runs = [run(proto, {"x": x[part], "m": m[part]}) for part in parts]
        if not any(isinstance(outputs, Exception) for outputs in runs):
            verdicts.append(is_stack(*(outputs["y"] for outputs in runs)))
    return all(verdicts) if verdicts else None


def is_stack(whole, *rows):
    """Return whether `whole` is the rows joined along one axis, or equals every one of them."""
    grown = [axis for axis, size in enumerate(rows[0].shape) if whole.shape[axis:][:1] != (size,)]
    if len(grown) > 1 or len({row.shape for row in rows}) > 1 or whole.ndim != rows[0].ndim:
        return False
    expected = [np.concatenate(rows, grown[0])] if grown else rows
    return all(x.shape == whole.shape and np.allclose(whole, x, 1e-3, 1e-4) for x in expected)
