"""The operators that stand between two models, and state what a fed input declares."""

import onnx

from shapeir.dims import eq
from shapeir.findings.operators import DIM_MISMATCH, DTYPE_MISMATCH, RANK_MISMATCH
from shapeir.graph.declarations import fixed_type
from shapeir.inference.values import Contents, Value
from shapeir.plugin import Op, TensorShape, Trait, rule
from shapeir.tensor import MapType, OptionalType, SequenceType, Type, describe
from shapeir.tensor.containers import VARIES, innermost

DOMAIN = "shapeir.chain"
_WRAPPERS = (SequenceType, OptionalType)


def _same_contents(op: Op, x: Value) -> Contents:
    return x.contents


@rule(
    "Connection",
    domain=DOMAIN,
    containers=True,
    traits=Trait.ELEMENTWISE | Trait.VIEW,
    axes="... -> ...",
    fold=_same_contents,
)
def connection(op: Op, x: Type, *, declared: str, source: str, target: str) -> Type:
    """Require an output to fit an input, whose TypeProto is `declared` in hexadecimal."""
    wanted = fixed_type(onnx.TypeProto.FromString(bytes.fromhex(declared)))
    is_wrapped = isinstance(wanted, OptionalType) and not isinstance(x, OptionalType)
    if isinstance(wanted, OptionalType) and is_wrapped:
        wanted = wanted.element
    given, needed = innermost(x), innermost(wanted)
    but = f"for {target}, but {source} is {describe(x)}"
    if x == TensorShape(None) and not isinstance(wanted, TensorShape):
        return x
    if not _are_held_alike(x, wanted):
        op.fail(f"{describe(wanted)} {but}", code=DTYPE_MISMATCH)
    if given.dtype and needed.dtype and given.dtype != needed.dtype:
        op.fail(f"{needed.dtype} {but}", code=DTYPE_MISMATCH)
    if given.has_rank and needed.has_rank and given.rank != needed.rank:
        op.fail(f"rank {needed.rank} {but}", code=RANK_MISMATCH)
    if needed.has_rank and isinstance(x, TensorShape):
        x = given = op.ranked(x, needed.rank)
    if needed.has_rank and given.has_rank:
        for axis, (size, fixed) in enumerate(zip(given, needed)):
            if fixed is not VARIES and size is not VARIES:
                need = f"{fixed} on axis {axis} of {target}, but {source} has {{}}"
                op.require(eq(size, fixed), need, size, code=DIM_MISMATCH)
    return OptionalType(x) if is_wrapped else x


def _are_held_alike(given: Type, wanted: Type) -> bool:
    """Return whether two types have the same containers around their tensors."""
    if isinstance(given, MapType) and isinstance(wanted, MapType):
        return given.key == wanted.key and _are_held_alike(given.value, wanted.value)
    if isinstance(given, _WRAPPERS) and isinstance(wanted, _WRAPPERS):
        return type(given) is type(wanted) and _are_held_alike(given.element, wanted.element)
    is_unknown = given == TensorShape(None)  # it need not even be a tensor
    return is_unknown or type(given) is type(wanted)


@rule("SharedDim", domain=DOMAIN, containers=True, axes="-, - -> ")
def shared_dim(op: Op, x: Type, other: Type, *, axis: int, other_axis: int, need: str) -> Type:
    """Require two inputs of one model to agree on a dim that both name."""
    first, second = innermost(x), innermost(other)
    if first.has_rank and second.has_rank and axis < first.rank and other_axis < second.rank:
        sizes = first[axis], second[other_axis]
        op.require(eq(*sizes), need, *sizes, code=DIM_MISMATCH)
    return TensorShape((), first.dtype)


RULES = (connection, shared_dim)
