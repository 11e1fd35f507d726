"""One type for a tensor that comes from either of two places."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

from shapeir.dims import Dim
from shapeir.inference.values import UNKNOWN
from shapeir.tensor import MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost

Pick = Callable[[Dim, Dim], Dim]


def join(a: Type, b: Type, pick: Pick) -> Type:
    """Return a type that describes both. `pick` gives the dim where the two differ."""
    if a == b:
        return a
    if isinstance(a, TensorShape) and isinstance(b, TensorShape):
        dtype = a.dtype or b.dtype
        if not (a.has_rank and b.has_rank and a.rank == b.rank):
            return TensorShape(None, dtype)
        return TensorShape.unchecked(
            tuple(x if x == y else pick(x, y) for x, y in zip(a, b)), dtype
        )
    if isinstance(a, SequenceType) and isinstance(b, SequenceType):
        length = a.length
        if a.length != b.length:
            length = None if a.length is None or b.length is None else pick(a.length, b.length)
        filled = [kind.element for kind in (a, b) if kind.length != 0]
        return SequenceType(common(filled or [a.element]), length)
    if isinstance(a, MapType) and isinstance(b, MapType):
        return replace(a, value=common([a.value, b.value]))
    if isinstance(a, OptionalType) or isinstance(b, OptionalType):
        x, y = (
            kind if isinstance(kind, OptionalType) else OptionalType(kind, True) for kind in (a, b)
        )
        held = [kind.element for kind in (x, y) if kind.present is not False] or [x.element]
        present = x.present if x.present == y.present else None
        return OptionalType(join(held[0], held[-1], pick), present)
    return UNKNOWN


def shapeless(kind: Type) -> Type:
    """Return a type that describes `kind` at any shape."""
    if isinstance(kind, SequenceType):
        return SequenceType(shapeless(kind.element))
    return TensorShape(None, kind.dtype) if isinstance(kind, TensorShape) else UNKNOWN


def type_clash(a: Type, b: Type) -> tuple[str, str] | None:
    """Return two types in words if no join describes both. An optional joins with what it holds."""
    first, second = _name(a), _name(b)
    is_known = innermost(a).dtype and innermost(b).dtype
    return (first, second) if is_known and first != second else None


def _name(kind: Type) -> str:
    if isinstance(kind, OptionalType):
        return _name(kind.element)
    if isinstance(kind, SequenceType):
        return f"a sequence of {_name(kind.element)}"
    return f"a map to {_name(kind.value)}" if isinstance(kind, MapType) else str(kind.dtype)


def common(kinds: Iterable[Type]) -> Type:
    """Return the type that describes every element of a sequence."""
    return reduce(lambda a, b: join(a, b, lambda _, __: VARIES), kinds)
