"""What a schema would check, and other requirements that many of onnxruntime's operators share.

Inputs are named by the rule's parameters, with spaces between them. Omitted ones are skipped.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from shapeir.dims import Dim, all_of, any_of, divisible, eq, ge
from shapeir.findings.operators import DIM_MISMATCH, WRONG_ARITY
from shapeir.inference import Op, rule
from shapeir.ops.standard.indexing import require_picks
from shapeir.ops.standard.quantization import require_scale
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.notation import format_dims
from shapeir.wording import listed

contrib = partial(rule, domain="com.microsoft")
"""`rule`, for what onnxruntime calls its contrib operators."""
FLOAT = (DType.FLOAT,)
FLOATS = (DType.FLOAT, DType.FLOAT16, DType.BFLOAT16, DType.DOUBLE)
BYTES = (DType.UINT8, DType.INT8)
UINT8 = (DType.UINT8,)
INT32 = (DType.INT32,)
INT64 = (DType.INT64,)
INDICES = (DType.INT32, DType.INT64)

Operand = TensorShape | None
"""An input that may be omitted."""

Outputs = tuple[TensorShape, ...]


def given(op: Op, names: str) -> Iterator[tuple[str, TensorShape]]:
    """Yield the name and the shape of each of these inputs that the node has."""
    for name in names.split():
        if value := op.value(name):
            yield name, value.shape


def one_type(op: Op, allowed: Sequence[DType], names: str) -> DType:
    """Require inputs to share one of the `allowed` types, and return it."""
    for name, x in given(op, names):
        op.require_dtype(x, *allowed, name=name)
        if x.dtype and x.dtype not in allowed:
            return DType.UNDEFINED
        allowed = (x.dtype,) if x.dtype else allowed
    return allowed[0] if len(allowed) == 1 else DType.UNDEFINED


def require_single(op: Op, names: str) -> None:
    """Require each input to be a scalar, or a vector of one element."""
    for name, x in given(op, names):
        require_scale(op, x, name)


def require_shapes(op: Op, dims: Sequence[Dim | None], names: str) -> None:
    for name, x in given(op, names):
        op.require_shape(x, dims, name)


def require_any_shape(op: Op, x: Operand, name: str, *shapes: Sequence[Dim]) -> None:
    """Require an input to have one of several shapes."""
    if x is None or not x.has_rank:
        return
    op.require_rank(x, *sorted({len(dims) for dims in shapes}), name=name)
    first, *others = options = [*dict.fromkeys(tuple(s) for s in shapes if len(s) == x.rank)]
    if not others:
        op.require_shape(x, first, name)
        return
    fits = any_of(*(all_of(*map(eq, x.dims, dims)) for dims in options))
    wanted = listed(map(format_dims, options), "or")
    op.require(
        fits, f"the right shape for its {name}, but gets {x} instead of {wanted}", code=DIM_MISMATCH
    )


def require_elements(op: Op, x: Operand, count: Dim, name: str) -> None:
    """Require an input to have `count` elements, in any shape."""
    if x and x.has_rank:
        need = f"the right size for its {name}, but it has {{}} elements instead of {{}}"
        op.require(eq(x.elements(), count), need, x.elements(), count, code=DIM_MISMATCH)


def require_together(op: Op, names: str) -> bool:
    """Stop the rule unless the node has all of these inputs or none. Return whether it has them."""
    found = len([*given(op, names)])
    if 0 < found < len(names.split()):
        op.fail(f"{listed(names.split())} together, or not at all", code=WRONG_ARITY)
    return found > 0


def share(op: Op, size: Dim, parts: int, what: str = "heads") -> Dim:
    """Require `size` to divide evenly among `parts`, and return the size of one."""
    need = f"a size that is a multiple of the number of its {what}, but gets {{}} for {{}}"
    op.require(divisible(size, parts), need, size, parts)
    return size // parts


def require_rows(op: Op, indices: str, table: str) -> None:
    """Require what is known of the input `indices` to select rows of the input `table`."""
    picks, rows = op.value(indices), op.value(table)
    if picks and rows and picks.shape.has_rank and rows.shape.has_rank:
        require_picks(op, picks, picks.shape.elements(), rows.shape[0])


def count_sequences(op: Op, starts: TensorShape, tokens: Dim) -> Dim:
    """Return how many sequences are packed into `tokens`, given their cumulative lengths."""
    one_type(op, INT32, "starts")
    count = op.ranked(starts, 1, "cumulative sequence lengths")[0] - 1
    op.require(ge(count, 1), "at least one sequence")
    if known := op.numbers("starts"):
        op.require_equal(tokens, known[-1], "numbers of tokens in the input and in its sequences")
    return count
