"""Operators that work element by element."""

from shapeir.dims import Condition, all_of, any_of, divisible, eq, gt, lt, ne, negate
from shapeir.findings.operators import INVALID_OPERAND
from shapeir.inference import AxisMap, Op, Span, Trait, numbered, rule
from shapeir.ops.ranges import arithmetic, curves
from shapeir.ops.standard.quantization import dtype_named
from shapeir.tensor import DType, TensorShape

_UNARY = """
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round Selu
    Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
"""
_BINARY = """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less
    LessOrEqual Mul Or Pow Sub Xor
"""
_DIVISIONS = ("Div", "Mod")
_VARIADIC = ("Max", "Mean", "Min", "Sum")
UNARY = (*_UNARY.split(), "Cast", "Clip", "Identity")
BROADCASTING = (*_BINARY.split(), *_DIVISIONS, *_VARIADIC, "Where")


@rule(*_UNARY.split(), traits=Trait.ELEMENTWISE, ranges=curves.unary)
def unary(op: Op, x: TensorShape, *, approximate: str = "none") -> TensorShape:
    op.require_choice("approximate", approximate, ("none", "tanh"))
    return x


@rule(*_BINARY.split(), "Where", since=7, traits=Trait.ELEMENTWISE, ranges=arithmetic.elementwise)
def multidirectional(op: Op, first: TensorShape, *others: TensorShape) -> TensorShape:
    op.require_choice("direction", op.attribute("direction", "LEFT"), ("LEFT", "RIGHT"))
    return first.with_dims(*op.broadcast(first, *others))


variadic = rule(*_VARIADIC, since=8, traits=Trait.ELEMENTWISE, ranges=arithmetic.elementwise)(
    multidirectional
)


@rule(*_DIVISIONS, since=7, traits=Trait.ELEMENTWISE, ranges=arithmetic.elementwise)
def division(op: Op, dividend: TensorShape, divisor: TensorShape) -> TensorShape:
    """onnxruntime refuses an integer divisor that holds a 0, even if the result is empty."""
    op.require_choice("fmod", op.attribute("fmod", 0), (0, 1))
    is_floored = op.op_type == "Mod" and not op.attribute("fmod")
    if is_floored and dividend.dtype.is_float and op.opset < 28:
        op.fail(f"'fmod' to be 1 for {dividend.dtype} inputs", blame="fmod")
    value = op.value("divisor") if divisor.dtype.is_integer else None
    need = "an integer divisor other than 0"
    if value and value.integers is not None:
        for size in dict.fromkeys(value.integers):
            op.require(ne(size, 0), need, size, code=INVALID_OPERAND, affects_dims=False)
    elif value and (span := value.span) and span.attained and divisor.has_rank:
        is_safe = any_of(_lacks_zero(span), eq(divisor.elements(), 0))
        op.require(is_safe, need, code=INVALID_OPERAND, affects_dims=False)
    return multidirectional(op, dividend, divisor)


def _lacks_zero(span: Span) -> Condition:
    """Return the condition that no element which is known to occur is 0."""
    if span.step is None:
        return all_of(ne(span.low, 0), ne(span.high, 0))
    return any_of(gt(span.low, 0), lt(span.high, 0), negate(divisible(span.low, span.step)))


def _onto_first_axes(op: Op, a: TensorShape, b: TensorShape) -> AxisMap | None:
    """Before opset 7, the attribute `axis` says where the second input lines up."""
    axes, first = numbered(a.rank), op.attribute("axis", a.rank - b.rank)
    if not 0 <= first <= a.rank - b.rank:
        return None
    return AxisMap([axes, axes[first : first + b.rank]], [axes])


@rule(
    *_BINARY.split(),
    *_DIVISIONS,
    until=6,
    traits=Trait.ELEMENTWISE,
    ranges=arithmetic.elementwise,
    axes=_onto_first_axes,
)
def onto_first(op: Op, a: TensorShape, b: TensorShape) -> TensorShape:
    return a


@rule(*_VARIADIC, until=7, traits=Trait.ELEMENTWISE, ranges=arithmetic.elementwise)
def of_one_shape(op: Op, first: TensorShape, *others: TensorShape) -> TensorShape:
    for other in others:
        op.require_shape(other, first.dims, "second input")
    return first


def _prelu_axes(op: Op, x: TensorShape, slope: TensorShape) -> str:
    """Before opset 7, a list of slopes has one for each channel."""
    return "n c s..., c -> n c s..." if op.opset < 7 and slope.rank == 1 < x.rank else "... -> ..."


@rule("PRelu", traits=Trait.ELEMENTWISE, ranges=arithmetic.prelu, axes=_prelu_axes)
def prelu(op: Op, x: TensorShape, slope: TensorShape) -> TensorShape:
    return x if op.opset < 7 else x.with_dims(*op.broadcast(x, slope))


@rule("Clip", traits=Trait.ELEMENTWISE, ranges=arithmetic.clip, axes="..., *, * -> ...")
def clip(
    op: Op, x: TensorShape, low: TensorShape | None = None, high: TensorShape | None = None
) -> TensorShape:
    for bound in (low, high):
        op.require_rank(bound, 0, 1, name="bound")
        op.require_single(bound, "bound")
    return x


@rule("Cast", traits=Trait.ELEMENTWISE | Trait.CASTS, ranges=arithmetic.cast)
def cast(op: Op, x: TensorShape, *, to: int | str) -> TensorShape:
    if isinstance(to, str):  # before opset 6, a type goes by its name
        op.require_choice("to", to, DType.__members__)
        to = DType[to]
    return x.with_dtype(dtype_named(op, "to", to))


@rule(
    "CastLike", traits=Trait.ELEMENTWISE | Trait.CASTS, ranges=arithmetic.cast, axes="..., - -> ..."
)
def cast_like(op: Op, x: TensorShape, target: TensorShape) -> TensorShape:
    return x.with_dtype(target.dtype)
