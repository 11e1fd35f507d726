"""The shape of one tensor."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NoReturn, TypeAlias, overload

from shapeir.dims import Dim, Expr, ceildiv, product, prove_lt, round_up
from shapeir.tensor.axes import normalize_axis
from shapeir.tensor.broadcasting import broadcast_dims
from shapeir.tensor.dtypes import DType
from shapeir.tensor.layouts import Layout
from shapeir.tensor.notation import format_dims, parse_dims
from shapeir.tensor.permutations import Permutation
from shapeir.wording import listed

Padding: TypeAlias = tuple[tuple[Dim, Dim], ...]

_IMAGE_RANK = 4
_NDARRAY = Layout.NDARRAY
_DIM_TYPES = frozenset({int, *Expr.__subclasses__()})


class UnknownRankError(ValueError):
    """The dims of a shape were asked for, but not even their number is known."""


class NegativeSizeError(ValueError):
    """A shape was made with a dim below 0."""


class TensorShape:
    """Dims, a dtype, a layout, and leading and trailing padding for each axis. Immutable.

    `dims=None` is an unknown rank, `()` is a scalar, and a dim of 0 makes an empty tensor.
    Indexing gives dims: `shape[-1]` is one, and `shape[:-2]` is a tuple.
    """

    __slots__ = ("_dims", "_dtype", "_layout", "_padding")

    def __init__(
        self,
        dims: Iterable[Dim] | None,
        dtype: DType = DType.FLOAT,
        layout: Layout = _NDARRAY,
    ) -> None:
        if dims is not None:
            dims = _as_dims(dims)
            for dim in dims:
                if type(dim) is int and dim < 0:
                    raise NegativeSizeError(
                        f"a dim must be a formula or an int of 0 or more, not {dim}"
                    )
        if not isinstance(layout, Layout):
            raise TypeError(f"a layout must be a Layout, not {layout!r}")
        self._dims = dims
        self._dtype = dtype if type(dtype) is DType else _as_dtype(dtype)
        self._layout = layout
        self._padding: Padding | None = None  # only where it differs from the layout's own

    @staticmethod
    def unchecked(
        dims: tuple[Dim, ...] | None, dtype: DType, layout: Layout = _NDARRAY
    ) -> TensorShape:
        """Return a shape as it is given. A damaged file may hold a negative dim, for a finding."""
        new = object.__new__(TensorShape)
        new._dims, new._dtype, new._layout, new._padding = dims, dtype, layout, None
        return new

    @classmethod
    def parse(
        cls,
        text: str,
        dtype: DType = DType.FLOAT,
        *,
        image_order: bool = False,
        rank: int | None = None,
        fill: int = 1,
    ) -> TensorShape:
        """Read `1x3x224x224` or `[batch, 3]`.

        In `image_order` the text gives w, h, c, n, and the rank is 4. Axes that the text leaves
        out at its end, up to `rank`, take the size `fill`.
        """
        dims = parse_dims(text)
        if dims is None:
            return cls(None, dtype)
        if rank is None:
            rank = _IMAGE_RANK if image_order else len(dims)
        if len(dims) > rank:
            raise ValueError(f"'{text}' has more than {rank} axes")
        if any(prove_lt(dim, 0) for dim in dims):
            raise ValueError(f"'{text}' has a negative size")
        dims += (fill,) * (rank - len(dims))
        return cls(dims[::-1] if image_order else dims, dtype)

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self._dims if self._dims is not None else _unknown_rank()

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def has_rank(self) -> bool:
        return self._dims is not None

    @property
    def rank(self) -> int:
        return len(self._dims) if self._dims is not None else _unknown_rank()

    @property
    def is_scalar(self) -> bool:
        return self._dims == ()

    @property
    def is_empty(self) -> bool:
        """Whether it is known to have no elements."""
        return self._dims is not None and 0 in self._dims

    @property
    def is_static(self) -> bool:
        """Whether every dim is a number."""
        return self._dims is not None and all(map(isinstance, self._dims, repeat(int)))

    @property
    def padding(self) -> Padding:
        """The leading and the trailing padding of each axis."""
        if self._padding is not None:
            return self._padding
        multiples = self._layout.multiples(self.rank, self._dtype)
        return tuple((0, round_up(d, m) - d if m > 1 else 0) for d, m in zip(self.dims, multiples))

    @property
    def padded_dims(self) -> tuple[Dim, ...]:
        if self._layout is _NDARRAY and self._padding is None:
            return self.dims
        return tuple(sum(pads, dim) for dim, pads in zip(self.dims, self.padding))

    def axis(self, axis: int) -> int:
        """Return `axis` counted from the front, or raise `AxisError`."""
        return normalize_axis(axis, self.rank, self)

    def with_dims(self, *dims: Dim) -> TensorShape:
        """Return this shape with other dims, padded afresh by its layout."""
        if dims == self._dims:
            return self
        return self.unchecked(_as_dims(dims), self._dtype, self._layout)

    def _with_formulas(self, change: Callable[[Dim], Dim]) -> TensorShape:
        """Return this shape with `change` applied to each dim that is no number."""
        dims = tuple([dim if type(dim) is int else change(dim) for dim in self._dims or ()])
        return self.with_dims(*dims) if dims and dims != self._dims else self

    def with_dim(self, axis: int, dim: Dim) -> TensorShape:
        axis = self.axis(axis)
        return self.with_dims(*self.dims[:axis], dim, *self.dims[axis + 1 :])

    def with_dtype(self, dtype: DType) -> TensorShape:
        return self if dtype is self._dtype else self._replace(_as_dtype(dtype), self._padding)

    def with_layout(self, layout: Layout) -> TensorShape:
        """Return this shape in `layout`. Padding set by hand stays only if that is no change."""
        if not isinstance(layout, Layout):
            raise TypeError(f"a layout must be a Layout, not {layout!r}")
        return self if layout == self._layout else self.unchecked(self._dims, self._dtype, layout)

    def with_padding(self, axis: int, leading: Dim = 0, trailing: Dim = 0) -> TensorShape:
        """Return this shape with the padding of one axis set by hand."""
        if prove_lt(leading, 0) or prove_lt(trailing, 0):
            raise ValueError("padding cannot be negative")
        axis, old = self.axis(axis), self.padding
        padding = (*old[:axis], (leading, trailing), *old[axis + 1 :])
        natural = self._replace(self._dtype, None)
        return natural if padding == natural.padding else self._replace(self._dtype, padding)

    def _replace(self, dtype: DType, padding: Padding | None) -> TensorShape:
        new = self.unchecked(self._dims, dtype, self._layout)
        new._padding = padding
        return new

    def permuted(self, order: Sequence[int]) -> TensorShape:
        """Return this shape with its axes in `order`, which must be a permutation of them."""
        if self._dims is None:
            Permutation(order)
            return self
        return self.with_dims(*Permutation(order, self.rank).apply(self._dims))

    def broadcast(self, *others: TensorShape) -> TensorShape:
        """Return the shape that all broadcast to, or raise `ValueError` if they never can."""
        shapes = (self, *others)
        dims = broadcast_dims([shape.dims for shape in shapes if shape.has_rank])
        if dims is None:
            raise ValueError(f"{listed(shapes)} cannot be broadcast together")
        if all(shape.has_rank for shape in shapes):
            return self.with_dims(*dims)
        return TensorShape(None, self._dtype, self._layout)

    def elements(self, start: int = 0, stop: int | None = None, *, padded: bool = False) -> Dim:
        """Return the number of elements: of the whole, from axis `start`, or before axis `stop`."""
        dims = self.padded_dims if padded else self.dims
        if start == 0 and stop is None:
            return product(dims)
        for axis in (start, stop):
            if axis is not None and axis != len(dims):
                self.axis(axis)
        return product(dims[start:stop])

    def bytes(self, start: int = 0, stop: int | None = None, *, padded: bool = False) -> Dim:
        """Return the size of `elements`, with packed types rounded up to a whole byte."""
        if not self._dtype.bits:
            raise ValueError(f"{self._dtype} elements have no fixed size")
        count, bits = self.elements(start, stop, padded=padded), self._dtype.bits
        return ceildiv(count * bits, 8) if bits % 8 else count * (bits // 8)

    @property
    def strides(self) -> tuple[Dim, ...]:
        """The elements in memory between neighbours on each axis, or between channel blocks."""
        strides: list[Dim] = [0] * self.rank
        step: Dim = 1
        for axis, extent, _ in reversed(self._storage()):
            strides[axis], step = step, step * extent
        return tuple(strides)

    def coordinates(self, index: int, *, padded: bool = False) -> tuple[int, ...]:
        """Return the coordinates at a flat index: in row-major order, or if `padded` in memory.

        A place in the padding has a coordinate below 0 or past the end of its axis.
        """
        levels = self._storage() if padded else [(i, dim, 1) for i, dim in enumerate(self.dims)]
        count = self.elements(padded=padded)
        if not isinstance(count, int) or not 0 <= index < count:
            raise IndexError(f"{self} has no element that is known to be number {index}")
        found: list[Any] = [-leading if padded else 0 for leading, _ in self.padding]
        rest: Dim = index
        for axis, extent, weight in reversed(levels):
            found[axis] += rest % extent * weight
            rest //= extent
        return tuple(found)

    def _storage(self) -> list[tuple[int, Dim, int]]:
        """Return the levels in memory, outermost first: axis, extent, and what one step counts."""
        levels = [(axis, dim, 1) for axis, dim in enumerate(self.padded_dims)]
        channels, block = self._layout.channel_axis(self.rank), self._layout.multiple
        if channels is not None and self._layout.channels_last:
            levels.append(levels.pop(channels))
        elif channels is not None and block > 1:
            levels[channels] = (channels, ceildiv(levels[channels][1], block), block)
            levels.append((channels, block, 1))
        return levels

    @overload
    def __getitem__(self, key: int) -> Dim: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Dim, ...]: ...
    def __getitem__(self, key: int | slice) -> Dim | tuple[Dim, ...]:
        try:
            return (self._dims or self.dims)[key]
        except IndexError:
            assert not isinstance(key, slice)
            return self.dims[self.axis(key)]

    def __iter__(self) -> Iterator[Dim]:
        return iter(self.dims)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TensorShape)
            and self._dims == other._dims
            and self._dtype == other._dtype
            and (self._layout is other._layout or self._layout == other._layout)
            and self._padding == other._padding
        )

    @property
    def _key(self) -> Hashable:
        """What equal shapes share. A tuple is faster to hash and to compare than the shape."""
        is_plain = self._padding is None and (self._layout is _NDARRAY or self._layout == _NDARRAY)
        return (self._dims, self._dtype) if is_plain else self

    def __hash__(self) -> int:
        return hash((self._dims, self._dtype))

    def __str__(self) -> str:
        return format_dims(self._dims)

    def __repr__(self) -> str:
        layout = "" if self._layout == _NDARRAY else f" {self._layout}"
        padding = "" if self._padding is None else f" padding {list(self._padding)}"
        return f"<TensorShape {self._dtype} {self}{layout}{padding}>"


def _as_dims(given: Iterable[Any]) -> tuple[Dim, ...]:
    try:
        dims = tuple(given)
    except TypeError as error:
        if isinstance(given, Iterable):
            raise
        raise TypeError(f"dims must be a list such as [1, 3], not {given!r}") from error
    return dims if _DIM_TYPES.issuperset(map(type, dims)) else tuple(map(_as_dim, dims))


def _as_dim(dim: Any) -> Dim:
    if isinstance(dim, Expr):
        return dim
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        advice = "; TensorShape.parse reads text" if isinstance(dim, str) else ""
        raise TypeError(f"a dim must be a formula or an int of 0 or more, not {dim!r}{advice}")
    return int(operator.index(dim))


def _as_dtype(dtype: Any) -> DType:
    """Return a dtype that may be given by its ONNX number."""
    if isinstance(dtype, bool) or not isinstance(dtype, int):
        raise TypeError(f"a dtype must be a DType, not {dtype!r}")
    return dtype if isinstance(dtype, DType) else DType(dtype)


def _unknown_rank() -> NoReturn:
    raise UnknownRankError("the rank of this tensor is not known")
