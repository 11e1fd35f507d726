"""Operators that keep the elements and their order, and change only the shape."""

from collections.abc import Sequence

from shapeir.dims import (
    Dim,
    Origin,
    all_of,
    any_of,
    divisible,
    eq,
    ge,
    maximum,
    origin_of,
    product,
    select,
)
from shapeir.findings.operators import DIM_MISMATCH, INVALID_OPERAND, RESHAPE_SIZE
from shapeir.graph.declarations import MAX_RANK
from shapeir.inference import (
    Axis,
    AxisMap,
    Contents,
    Op,
    Trait,
    Value,
    Whole,
    folds,
    numbered,
    rule,
)
from shapeir.inference.axes import regrouped
from shapeir.ops.elements import reshaped
from shapeir.ops.ranges import selections
from shapeir.tensor import DType, TensorShape, Type
from shapeir.tensor.notation import format_dims

_SAME_COUNT = "as many elements as its target holds"


@rule("Identity", containers=True, traits=Trait.ELEMENTWISE | Trait.VIEW, axes="... -> ...")
def identity(op: Op, x: Type) -> Type:
    return x


@rule("Shape", axes="- -> _", ranges=selections.counts)
def shape_of(op: Op, x: TensorShape, *, start: int = 0, end: int | None = None) -> TensorShape:
    return TensorShape([len(x[start:end]) if x.has_rank else op.unknown()], DType.INT64)


@folds("Shape", from_shapes=True)
def dims_of(op: Op, x: Value, *, start: int = 0, end: int | None = None) -> Contents:
    return x.shape[start:end]


@rule("Size", axes="- ->", ranges=selections.counts)
def size_of(op: Op, x: TensorShape) -> TensorShape:
    return TensorShape((), DType.INT64)


@folds("Size", from_shapes=True)
def count_of(op: Op, x: Value) -> Contents:
    return (x.shape.elements(),)


@rule("Reshape", traits=Trait.VIEW)
def reshape(
    op: Op, x: TensorShape, shape: TensorShape | None = None, *, allowzero: int = 0
) -> TensorShape:
    op.require_rank(shape, 1, name="target")
    target = op.ints("shape")
    if target is None:
        return TensorShape(None, x.dtype)
    if target.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in target):
        need = f"a target with at most one -1 and no other negative size, but gets {list(target)}"
        op.fail(need, *(size for size in target if size == -1), code=INVALID_OPERAND)
    if not x.has_rank:
        plain = (size if op.proves(ge(size, 1 - allowzero)) else op.unknown() for size in target)
        return x.with_dims(*plain)
    dims = [_target_dim(op, x, target, axis, allowzero) for axis in range(len(target))]
    open_axes = [axis for axis, dim in enumerate(dims) if dim is None]
    known = [dim for dim in dims if dim is not None]
    if len(open_axes) > 1:
        return _undecided(op, x, target, dims)
    have, want, shared = _cancelled(x.dims, known)
    baked = [1 for size, dim in zip(target, x) if size == 1 and dim in have]  # as a batch often is
    clashing = (*want[:1], *have, *baked[:1], *want[1:])

    def error() -> tuple[str, str | None]:
        meant = (dim if size == 0 and dim is not None else size for size, dim in zip(target, dims))
        return f"cannot turn {x} into {format_dims([*meant])}", _help(have, want, bool(open_axes))

    if not open_axes:
        same = any_of(eq(product(have), product(want)), *(eq(dim, 0) for dim in shared))
        op.require(same, _SAME_COUNT, *clashing, code=RESHAPE_SIZE, error=error)
        return x.with_dims(*known)
    (axis,) = open_axes
    if target[axis] != -1 and not op.proves(all_of(*(ge(dim, 1) for dim in known))):
        return _undecided(op, x, target, dims)
    # onnxruntime lets `allowzero` keep an empty input empty, unless it sees the 0 at load.
    may_be_empty = bool(allowzero) and not (0 in target and op.array("shape") is not None)
    for dim in known:
        fits = any_of(ge(dim, 1), may_be_empty and any_of(*(eq(size, 0) for size in x)))
        may_be_empty &= op.require(
            fits, "sizes of 1 or more next to the -1", dim, code=RESHAPE_SIZE, error=error
        )
    count, divisor = product(have), product(want)
    if may_be_empty and not op.proves(all_of(*(ge(dim, 1) for dim in known))):
        count, divisor = _counts_beside_zero(op, have, want, known)
    op.require(divisible(count, divisor), _SAME_COUNT, *clashing, code=RESHAPE_SIZE, error=error)
    rest = count // divisor if divisor != 0 else 0
    if op.is_counter(size := target[axis]):
        copied = not allowzero and axis < x.rank and all_of(eq(size, 0), eq(x[axis], rest))
        fits = any_of(eq(size, -1), all_of(eq(size, rest), ge(size, 1 - allowzero)), copied)
        op.require(fits, _SAME_COUNT, size, code=RESHAPE_SIZE, error=error)
    return x.with_dims(*known[:axis], rest, *known[axis:])


def _counts_beside_zero(
    op: Op, have: Sequence[Dim], want: Sequence[Dim], known: Sequence[Dim]
) -> tuple[Dim, Dim]:
    """Return two counts whose quotient is the -1. Beside a 0, both leave out empty axes."""
    has_zero = any_of(*(eq(dim, 0) for dim in known))
    if op.proves(has_zero):
        op.warn("has both a 0 and a -1 in its target with 'allowzero', which the spec forbids")
    count, divisor = (
        product(op.simplify(maximum(dim, 1)) for dim in dims) for dims in (have, want)
    )
    return select(has_zero, count, product(have)), divisor


def _undecided(
    op: Op, x: TensorShape, target: Sequence[Dim], dims: Sequence[Dim | None]
) -> TensorShape:
    """Return a result with a symbol for each size that may or may not be the -1."""
    mint = op.unknown if all(map(op.is_counter, target)) else op.fresh
    return x.with_dims(*(mint() if dim is None else dim for dim in dims))


def _target_dim(
    op: Op, x: TensorShape, target: Sequence[Dim], axis: int, allowzero: int
) -> Dim | None:
    """Return what one size of a target stands for, or None if that is whatever is left."""
    size = target[axis]
    if isinstance(size, int) and size:
        return size if size > 0 else None
    if (axis < x.rank and size == x[axis]) or op.proves(ge(size, 1)):
        return size
    if -1 in target and origin_of(size) is Origin.INPUT:
        op.require(ge(size, 0), "a target with just one -1", size, code=INVALID_OPERAND)
    elif not op.proves(ge(size, 0)):
        return None
    if allowzero:
        return size
    if axis >= x.rank or (size != 0 and _cannot_copy(op, x, target, axis)):
        op.require(
            ge(size, 1), "an input axis for each 0 in its target shape", size, code=RESHAPE_SIZE
        )
        return size
    return select(eq(size, 0), x[axis], size)


def _cannot_copy(op: Op, x: TensorShape, target: Sequence[Dim], axis: int) -> bool:
    """Return whether the counts must differ where a size of the target is 0, and so is copied."""
    others = [size for index, size in enumerate(target) if index != axis]
    if not all(op.proves(ge(size, 1)) for size in others):
        return False
    return op.excludes(eq(target[axis], 0), eq(product(others) * x[axis], x.elements()))


def _cancelled(have: Sequence[Dim], want: Sequence[Dim]) -> tuple[list[Dim], list[Dim], list[Dim]]:
    """Return the dims that only the input has, those that only the target has, and the rest."""
    left = [dim for dim in have if dim != 1]
    right, shared = [], []
    for dim in want:
        if dim in left:
            left.remove(dim)
            shared.append(dim)
        elif dim != 1:
            right.append(dim)
    return left, right[::-1], shared


def _help(have: Sequence[Dim], want: Sequence[Dim], has_rest: bool) -> str | None:
    count, wanted = product(have), product(want)
    if has_rest:
        return f"{count} is not a multiple of {wanted}" if wanted != 0 else None
    for index in range(len(want)):
        others = product((*want[:index], *want[index + 1 :]))
        if len(want) > 1 and others != 0 and divisible(count, others) is True:
            return f"{count} / {others} is {count // others}"
    return f"apart from the sizes they share, the input has {count} and the target {wanted}"


@rule("Flatten", traits=Trait.VIEW)
def flatten(op: Op, x: TensorShape, *, axis: int) -> TensorShape:
    if not x.has_rank:
        return x.with_dims(1 if axis == 0 else op.unknown(), op.unknown())
    axis = axis if axis == x.rank else op.axis(axis, x)
    return x.with_dims(product(x[:axis]), product(x[axis:]))


def _squeeze_axes(op: Op, x: TensorShape) -> AxisMap:
    if not (given := op.numbers("axes")):
        return regrouped(x.dims, op.result.dims)
    axes, dropped = numbered(x.rank), {op.axis(axis, x) for axis in given}
    return AxisMap([axes, Whole.SIZES], [[axis for axis in axes if axis.label not in dropped]])


@rule("Squeeze", traits=Trait.VIEW, axes=_squeeze_axes)
def squeeze(op: Op, x: TensorShape, axes: TensorShape | None = None) -> TensorShape:
    op.require_rank(axes, 1, name="axes")
    given = op.numbers("axes")
    if given is None and axes:
        return _of_rank(op, x, x.rank - 1 if axes[0] == 1 else op.unknown())  # axes may repeat
    if not given:
        ones = [op.decide(eq(dim, 1)) for dim in x]
        kept = (dim for dim, is_one in zip(x, ones) if not is_one)
        return TensorShape(None if None in ones else kept, x.dtype)
    dropped = {op.axis(axis, x) for axis in given}
    if len(dropped) < len(given):
        op.warn(f"names an axis twice in {list(given)}, which other runtimes refuse")
    for axis in sorted(dropped):
        need = f"size 1 on each axis that it removes, but axis {axis} has {{}}"
        op.require(eq(x[axis], 1), need, x[axis], code=DIM_MISMATCH)
    return x.with_dims(*(dim for axis, dim in enumerate(x) if axis not in dropped))


def _unsqueeze_axes(op: Op, x: TensorShape) -> AxisMap:
    if (given := op.numbers("axes")) is None:
        return regrouped(x.dims, op.result.dims)
    result = numbered(x.rank)
    for axis in sorted(op.axes(given, op.result)):
        result.insert(axis, Axis())
    return AxisMap([numbered(x.rank), Whole.SIZES], [result])


@rule("Unsqueeze", traits=Trait.VIEW, axes=_unsqueeze_axes)
def unsqueeze(op: Op, x: TensorShape, axes: TensorShape | None = None) -> TensorShape:
    op.require_rank(axes, 0, 1, name="axes")
    given = op.numbers("axes")
    if given is None:
        return _of_rank(op, x, x.rank + axes.elements() if axes else op.unknown())
    dims = list(x.dims)
    for axis in sorted(op.axes(given, x.rank + len(given))):
        dims.insert(axis, 1)
    return x.with_dims(*dims)


def _of_rank(op: Op, x: TensorShape, rank: Dim) -> TensorShape:
    """Return a shape of which only the rank can be known, as data picks the axes."""
    if not isinstance(rank, int) or not 0 <= rank <= MAX_RANK:
        return TensorShape(None, x.dtype)
    return x.with_dims(*(op.fresh() for _ in range(rank)))


@folds("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
def same_elements(op: Op, x: Value) -> Contents:
    return reshaped(x, op.result)
