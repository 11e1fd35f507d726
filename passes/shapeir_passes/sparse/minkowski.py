"""MinkowskiEngine's algebra of keys, for the rules of operators that wrap its layers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from shapeir.plugin import Dim, Op, TensorShape, total
from shapeir_passes.sparse.codes import SPARSE_COORDINATES, SPARSE_GRID
from shapeir_passes.sparse.coordinates import Coordinates, CoordinateSet, Rulebook, require_same
from shapeir_passes.sparse.keys import Axes, CoordinateKey, Kernel, KernelMapKey, Region, spelt

__all__ = ["CoordinateKey", "Kernel", "Minkowski", "Region"]


class Minkowski:
    """The layers, for one call of a rule. Each takes and returns shapes of [rows, channels]."""

    def __init__(self, op: Op, dimension: int = 3) -> None:
        self._op, self._rank = op, dimension
        self._known = op.notes(Coordinates)

    def key(self, x: TensorShape) -> CoordinateKey:
        return self._points(x).key

    def kernel(
        self,
        size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        dilation: int | Sequence[int] = 1,
        region: Region | str = Region.CUBE,
    ) -> Kernel:
        """Return a geometry. One number stands for every axis."""
        self._op.require_choice("region", region, [known.value for known in Region])
        axes = map(self._axes, ("kernel size", "stride", "dilation"), (size, stride, dilation))
        found = Kernel(next(axes), next(axes), next(axes), Region(region))
        if found.region is Region.CROSS and not all(width % 2 for width in found.size):
            self._op.fail(f"an odd kernel for a cross, but it is {spelt(found.size)}")
        return found

    def convolution(
        self,
        x: TensorShape,
        weight: TensorShape,
        kernel: Kernel,
        bias: TensorShape | None = None,
        *,
        transposed: bool = False,
        expand: bool = False,
        onto: TensorShape | None = None,
    ) -> TensorShape:
        """`expand` makes every coordinate in reach, as a generative layer does.

        `onto` is a tensor whose coordinates the output takes.
        """
        op, source = self._op, self._points(x)
        is_pointwise = kernel.volume == 1 and set(kernel.stride) == {1}
        weight = op.ranked(weight, 2 if is_pointwise else 3, "weight")
        op.require_shape(weight, (*(() if is_pointwise else [kernel.volume]), None, None), "weight")
        op.require_equal(op.ranked(x, 2)[1], weight[-2], "channels in its input and its weights")
        op.require_shape(bias, (1, weight[-1]), "bias")
        if is_pointwise:  # a matrix product, with no kernel map
            return x.with_dims(source.rows, weight[-1])
        target = self._points(onto) if onto else self._target(source, kernel, transposed, expand)
        self._map(source, target, kernel, transposed, pooling=False)
        return x.with_dims(target.rows, weight[-1])

    def pooling(self, x: TensorShape, kernel: Kernel, *, transposed: bool = False) -> TensorShape:
        source = self._points(x)
        target = self._target(source, kernel, transposed, expand=False)
        self._map(source, target, kernel, transposed, pooling=True)
        return self._on(target, x)

    def global_pooling(self, x: TensorShape) -> TensorShape:
        """Return one row for each item of the batch."""
        return self._on(self._batch(self._points(x)), x)

    def broadcast(self, x: TensorShape, pooled: TensorShape, *, cat: bool = False) -> TensorShape:
        """Add or multiply a row for each item of the batch, or with `cat` append it."""
        op, batch = self._op, self._batch(self._points(x))
        what = "its second input and a global pooling"
        require_same(op, self._points(pooled), batch, what, SPARSE_COORDINATES)
        x, extra = op.ranked(x, 2), op.ranked(pooled, 2)[1]
        return x.with_dim(1, x[1] + extra if cat else op.require_equal(x[1], extra, "channels"))

    def prune(self, x: TensorShape) -> TensorShape:
        source = self._points(x)
        return self._on(self._new(source, source.key.stride, source.rows, "pruned"), x)

    def union(self, first: TensorShape, *others: TensorShape) -> TensorShape:
        sets = [*map(self._points, (first, *others))]
        stride = tuple(map(min, zip(*(points.key.stride for points in sets))))
        target = self._new(
            sets[0], stride, total(points.rows for points in sets), self._op.node.key
        )
        return first.with_dims(target.rows, self._channels(first, *others))

    def add(self, a: TensorShape, b: TensorShape, *, in_place: bool = False) -> TensorShape:
        """`a + b` is silently a union where the keys differ, and `a += b` is an error there."""
        if self.key(a) != self.key(b) and not in_place:
            return self.union(a, b)
        return a.with_dims(self._shared_rows(a, b), self._channels(a, b))

    def cat(self, first: TensorShape, *others: TensorShape) -> TensorShape:
        channels = total(self._op.ranked(x, 2)[1] for x in (first, *others))
        return first.with_dims(self._shared_rows(first, *others), channels)

    def _axes(self, name: str, given: int | Sequence[int]) -> Axes:
        axes = (given,) * self._rank if isinstance(given, int) else tuple(given)
        if len(axes) != self._rank or min(axes) < 1:
            self._op.fail(f"its {name} to be {self._rank} numbers of 1 or more, but it is {given}")
        return axes

    def _points(self, x: TensorShape) -> CoordinateSet:
        return self._known.of(self._op, self._op.ranked(x, 2)[0], self._rank)

    def _on(self, points: CoordinateSet, x: TensorShape) -> TensorShape:
        return self._op.ranked(x, 2).with_dim(0, points.rows)

    def _channels(self, *operands: TensorShape) -> Dim:
        sizes = (self._op.ranked(x, 2)[1] for x in operands)
        return reduce(lambda a, b: self._op.require_equal(a, b, "channels"), sizes)

    def _shared_rows(self, first: TensorShape, *others: TensorShape) -> Dim:
        points = self._points(first)
        for other in others:
            require_same(self._op, points, self._points(other), "its inputs", SPARSE_COORDINATES)
        return points.rows

    def _target(
        self, source: CoordinateSet, kernel: Kernel, transposed: bool, expand: bool
    ) -> CoordinateSet:
        pairs = [*zip(source.key.stride, kernel.stride)]
        if transposed and any(have % step for have, step in pairs):
            strides = f"{spelt(kernel.stride)} on a tensor stride of {spelt(source.key.stride)}"
            need = f"a stride that divides its input's, but has {strides}"
            self._op.fail(need, code=SPARSE_GRID)
        stride = tuple(have // step if transposed else have * step for have, step in pairs)
        reach = source.rows * kernel.volume
        if expand:
            return self._new(source, stride, reach, source.root)
        name, most = (source.root, reach) if transposed else (source.key.id, source.rows)
        return self._existing(stride, name) or self._new(source, stride, most, name)

    def _batch(self, source: CoordinateSet) -> CoordinateSet:
        stride = (0,) * self._rank
        return self._existing(stride, source.root) or self._new(
            source, stride, source.rows, source.root
        )

    def _existing(self, stride: Axes, name: str) -> CoordinateSet | None:
        return self._known.by_key.get(CoordinateKey(stride, name))

    def _new(self, source: CoordinateSet, stride: Axes, most: Dim, name: str) -> CoordinateSet:
        """Return a new set, with the id `name` if that is unused, and else a fresh one."""
        node, taken = self._op.node, self._existing(stride, name)
        key = CoordinateKey(stride, node.key if taken and taken.maker is not node else name)
        return self._known.add(CoordinateSet(key, self._op.fresh(0, most), node, root=source.root))

    def _map(
        self,
        source: CoordinateSet,
        target: CoordinateSet,
        kernel: Kernel,
        transposed: bool,
        pooling: bool,
    ) -> None:
        """Find the layer's kernel map in the cache. A transposed one reverses a forward one."""
        key, known = KernelMapKey(source.key, target.key, kernel, transposed, pooling), self._known
        forward = known.rulebooks.get(key.reversed()) if transposed else None
        book = forward or known.rulebooks.setdefault(
            key, Rulebook(key, source, target, self._op.node)
        )
        known.layers[self._op.node] = book
