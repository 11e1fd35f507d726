"""Fourier transforms, and the windows and filters that go with them."""

from shapeir.dims import Dim, any_of, eq, ge, maximum
from shapeir.findings.operators import AXIS_RANGE, INVALID_OPERAND
from shapeir.inference import AxisMap, Op, Whole, rule
from shapeir.ops.alignment import mixing
from shapeir.ops.ranges import selections
from shapeir.ops.standard.quantization import dtype_named
from shapeir.tensor import TensorShape


def _dft_axes(op: Op, x: TensorShape) -> AxisMap | None:
    given = op.scalar("axis", -2 if op.opset >= 20 else 1)
    if not isinstance(given, int):
        return None
    return mixing(x, [op.axis(given, x), -1], Whole.DATA, Whole.SIZES)


@rule("DFT", axes=_dft_axes)
def dft(
    op: Op,
    x: TensorShape,
    dft_length: TensorShape | None = None,
    axis: TensorShape | None = None,
    *,
    inverse: int,
    onesided: int,
) -> TensorShape:
    op.require_rank(x, at_least=2)
    makes_real = bool(inverse and onesided)
    _require_parts(op, x[-1], 2 if makes_real else None)
    if onesided and not inverse and x[-1] == 2:
        op.warn("keeps one side of a complex signal, which only onnxruntime allows")
    parts = 1 if makes_real else 2
    given = op.scalar("axis", -2 if op.opset >= 20 else 1)
    if not isinstance(given, int):
        kept = not (onesided or dft_length)
        return x.with_dims(*(dim if kept else op.fresh() for dim in x[:-1]), parts)
    chosen = op.axis(given, x)
    if chosen == x.rank - 1:
        op.fail("an axis other than the last, which holds the complex parts", code=AXIS_RANGE)
    length = 2 * (x[chosen] - 1) if makes_real else x[chosen]
    if dft_length:
        length = _size(op, dft_length, "dft_length", 1)
    bins = length // 2 + 1 if onesided and not inverse else length
    return x.with_dim(chosen, bins).with_dim(-1, parts)


@rule("STFT", axes="n _... -> n _ _ _")
def stft(
    op: Op,
    signal: TensorShape,
    frame_step: TensorShape,
    window: TensorShape | None = None,
    frame_length: TensorShape | None = None,
    *,
    onesided: int,
) -> TensorShape:
    # The spec asks for rank 3, but onnxruntime runs rank 2, and published models rely on that.
    op.require_rank(signal, 2, 3, name="signal")
    if not signal.has_rank:
        signal = op.ranked(signal, 2)
    if signal.rank == 3:
        _require_parts(op, signal[2], None)
    step = _size(op, frame_step, "frame_step", 1)
    length = op.ranked(window, 1, "window")[0] if window else signal[1]
    if frame_length:
        stated = _size(op, frame_length, "frame_length", 1)
        length = op.require_equal(length, stated, "window and frame lengths") if window else stated
    need = "a signal no shorter than a frame, but gets {} for a frame of {}"
    op.require(ge(signal[1], length), need, signal[1], length)
    frames = (signal[1] - length) // maximum(step, 1) + 1
    return signal.with_dims(signal[0], frames, length // 2 + 1 if onesided else length, 2)


@rule("BlackmanWindow", "HammingWindow", "HannWindow", axes="# -> _", ranges=selections.window)
def cosine_window(op: Op, size: TensorShape, *, output_datatype: int) -> TensorShape:
    dtype = dtype_named(op, "output_datatype", output_datatype)
    return TensorShape([_size(op, size, "size", 1)], dtype)


@rule("MelWeightMatrix", axes="* -> _ _")
def mel_weight_matrix(
    op: Op, num_mel_bins: TensorShape, dft_length: TensorShape, *, output_datatype: int
) -> TensorShape:
    bins = _size(op, dft_length, "dft_length", 0) // 2 + 1
    dtype = dtype_named(op, "output_datatype", output_datatype)
    return TensorShape([bins, _size(op, num_mel_bins, "num_mel_bins", 0)], dtype)


def _size(op: Op, operand: TensorShape, name: str, least: int) -> Dim:
    op.require_single(operand, name)
    size = op.scalar(name)
    op.require(ge(size, least), f"a {name} of {least} or more", size, code=INVALID_OPERAND)
    return size


def _require_parts(op: Op, parts: Dim, wanted: int | None) -> None:
    """Require the last axis to hold a real or a complex number, or just the one `wanted`."""
    fits = eq(parts, wanted) if wanted else any_of(eq(parts, 1), eq(parts, 2))
    need = f"a last axis of {wanted or '1 or 2'} for the parts of each number"
    op.require(fits, need, parts, affects_dims=False)
