"""Operators on the bits in which numbers are stored."""

from collections.abc import Sequence

from shapeir.dims import Dim, ceildiv, product
from shapeir.inference import AxisMap, Op, Trait, Whole, rule
from shapeir.ops.alignment import mixing
from shapeir.ops.ranges import selections
from shapeir.ops.standard.quantization import dtype_named
from shapeir.ops.standard.rearranging import require_sizes
from shapeir.ops.windows import per_axis
from shapeir.tensor import DType, TensorShape

_GGUF_BYTES = {  # of a block, by the number of its elements
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
    | {"iq4_nl": 18, "mxfp4": 17},
    64: {"nvfp4": 36, "q2_0": 18},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
    | {"iq1_s": 50, "iq1_m": 56, "iq2_xxs": 66, "iq2_xs": 74, "iq2_s": 82}
    | {"iq3_xxs": 98, "iq3_s": 110, "iq4_xs": 136, "tq1_0": 54, "tq2_0": 66},
}
_BLOCKS = {
    f"gguf:{name}": (elements, size)
    for elements, formats in _GGUF_BYTES.items()
    for name, size in formats.items()
}


@rule("BitCast", traits=Trait.ELEMENTWISE, ranges=selections.any_bits)
def bit_cast(op: Op, x: TensorShape, *, to: int) -> TensorShape:
    dtype = dtype_named(op, "to", to)
    if x.dtype and x.dtype.bits != dtype.bits:
        op.fail(f"a type as wide as {x.dtype}, but 'to' is {dtype}", blame="to")
    return x.with_dtype(dtype)


def _packing_axes(op: Op, x: TensorShape, *, axis: int) -> AxisMap:
    return mixing(x, [op.axis(axis, x)], Whole.SIZES)


@rule("Pack", axes=_packing_axes)
def pack(op: Op, x: TensorShape, *, axis: int, output_type: int) -> TensorShape:
    op.require_choice("output_type", output_type, (DType.UINT8.value, DType.UINT32.value))
    y = x.with_dtype(DType(output_type))
    return y.with_dim(axis, _words(op, x[op.axis(axis, x)], y.dtype)) if x.has_rank else y


@rule("Unpack", axes=_packing_axes)
def unpack(op: Op, x: TensorShape, count: TensorShape, *, axis: int) -> TensorShape:
    op.require_rank(count, 0, name="count")
    axis, codes = op.axis(axis, x), op.scalar("count")
    require_sizes(op, [codes], "a count")
    if x.dtype.bits:
        op.require_equal(x[axis], _words(op, codes, x.dtype), "numbers of words given and needed")
    return x.with_dim(axis, codes).with_dtype(DType.UINT8)


def _words(op: Op, codes: Dim, word: DType) -> Dim:
    """Return the number of words that hold so many codes."""
    bits, radix, group = map(op.attribute, ("bits", "radix", "group_size"))
    if (radix is None) != (group is None) or (bits is None) == (radix is None):
        need = "either 'bits', or both 'radix' and 'group_size'"
        op.fail(need, blame=("bits", "radix", "group_size"))
    if bits is not None:
        op.require_choice("bits", bits, range(1, 9))
        return ceildiv(codes * bits, word.bits)
    if not (2 <= radix <= 256 and 1 <= group < 63 and radix**group < 1 << 63):
        need = f"a radix of 2 to 256 in groups that fit int64, but has {group} of {radix}"
        op.fail(need, blame=("radix", "group_size"))
    return ceildiv(ceildiv(codes, group) * (radix**group - 1).bit_length(), word.bits)


@rule("DequantizePacked", axes="_ -> _...")
def dequantize_packed(
    op: Op, x: TensorShape, *, format: str, shape: Sequence[int], output_dtype: int
) -> TensorShape:
    op.require_choice("format", format, _BLOCKS)
    elements, size = _BLOCKS[format]
    dims = per_axis(op, "shape", len(shape) or 1, 0)
    if dims[-1] % elements:
        op.fail(f"a last axis in whole blocks of {elements}, but it is {dims[-1]}", blame="shape")
    op.require_shape(x, [product(dims) // elements * size], "payload")
    return TensorShape(dims, dtype_named(op, "output_dtype", output_dtype))
