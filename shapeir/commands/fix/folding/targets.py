"""Constant targets that turn one shape into another at every size that works."""

from collections.abc import Callable, Mapping

from shapeir.dims import Dim, ge
from shapeir.dims.facts import Facts
from shapeir.tensor import TensorShape
from shapeir.tensor.containers import VARIES

_Target = tuple[int, ...] | None


def _reshape_target(source: TensorShape, result: TensorShape, facts: Facts) -> _Target:
    """Write 0 for a dim that stays on its axis, and -1 for the one other dim that is no number."""
    if not result.has_rank:
        return None
    before, after = _dims(source, facts), _dims(result, facts)
    target = [
        dim if isinstance(dim, int) and dim > 0 else 0 if _is_at(dim, before, axis) else -1
        for axis, dim in enumerate(after)
    ]
    if target.count(-1) > 1:
        return None
    copied = (dim for dim, size in zip(after, target) if size == 0)
    if -1 in target and not all(facts.proves(ge(dim, 1)) for dim in copied):
        return None  # beside an empty axis, any size would fit the -1
    return tuple(target)


def _expand_target(source: TensorShape, result: TensorShape, facts: Facts) -> _Target:
    """Write 1 for a dim that is no number and that the source has already."""
    if not source.has_rank or not result.has_rank:
        return None
    before, after = _dims(source, facts), _dims(result, facts)
    before[:0] = [1] * (len(after) - len(before))
    if all(isinstance(dim, int) or _is_at(dim, before, axis) for axis, dim in enumerate(after)):
        return tuple(dim if isinstance(dim, int) else 1 for dim in after)
    return None


def _dims(shape: TensorShape, facts: Facts) -> list[Dim]:
    return [*map(facts.simplify, shape.dims)] if shape.has_rank else []


def _is_at(dim: Dim, dims: list[Dim], axis: int) -> bool:
    return dim is not VARIES and dim in dims[axis : axis + 1]


TARGETS: Mapping[str, Callable[[TensorShape, TensorShape, Facts], _Target]] = {
    "Reshape": _reshape_target,
    "Expand": _expand_target,
}
