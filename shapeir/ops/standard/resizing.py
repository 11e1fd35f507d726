"""Operators that resample an image."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import cast

import numpy as np

from shapeir.dims import Dim, all_of, any_of, divisible, eq, ge, lt, maximum, minimum, ne, select
from shapeir.findings.operators import DIM_MISMATCH, INVALID_OPERAND
from shapeir.graph.declarations import MAX_RANK
from shapeir.inference import AxisMap, Element, Op, Ratio, Trait, Whole, rule
from shapeir.ops import floats
from shapeir.ops.alignment import mixing
from shapeir.ops.ranges import selections
from shapeir.tensor import DType, TensorShape

_CHOICES = {
    "mode": ("nearest", "linear", "cubic"),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "coordinate_transformation_mode": (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
        *("align_corners", "asymmetric", "tf_crop_and_resize"),
    ),
}
_LARGEST_DENOMINATOR = 100
_FLOAT32_TELLS_APART = 1 << 22
_LONGEST_SIGNAL = 1 << 23
_LONGEST_IMAGE_SIDE = 1 << 15


def _resize_axes(op: Op, x: TensorShape, *, axes: Sequence[int] = ()) -> AxisMap:
    """An axis is kept if its scale is exactly 1, and none of it is cropped."""
    chosen = op.axes(axes, x) if axes else range(x.rank)
    sizes, scales = op.value("sizes"), op.floats("scales")
    if sizes and not sizes.shape.is_empty:
        stretches = op.attribute("keep_aspect_ratio_policy", "stretch") == "stretch"
        kept = {axis for axis in chosen if stretches and op.proves(eq(x[axis], op.result[axis]))}
        terms = [Whole.SIZES, Whole.SIZES if stretches else Whole.DATA]
    else:
        kept = {axis for axis, scale in zip(chosen, scales or ()) if _is_one(op, scale)}
        terms = [Whole.SIZES if scales and None not in scales else Whole.DATA]
    roi_term = Whole.SHAPE
    if op.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        roi, roi_term = op.floats("roi") or (), Whole.DATA
        kept &= {axis for axis, *ends in zip(chosen, roi, roi[len(chosen) :]) if ends == [0, 1]}
    has_roi_slot = op.op_type != "Upsample" and op.opset >= 11
    return mixing(x, set(chosen) - kept, *[roi_term][:has_roi_slot], *terms)


def _is_one(op: Op, scale: Element) -> bool:
    if isinstance(scale, Ratio):
        return op.proves(eq(scale.numerator, scale.denominator))
    return scale == 1


@rule("Upsample", since=7, axes=_resize_axes, ranges=selections.resampled)
def upsample(op: Op, x: TensorShape, scales: TensorShape | None = None) -> TensorShape:
    if any(isinstance(scale, float) and scale < 1 for scale in op.floats("scales") or ()):
        op.fail("scales of 1 or more", code=INVALID_OPERAND)
    return resize(op, x, None, scales or TensorShape([len(op.attribute("scales", ()))]))


@rule("Resize", until=10, axes=_resize_axes, ranges=selections.resampled)
def resize_by_scales(op: Op, x: TensorShape, scales: TensorShape) -> TensorShape:
    return resize(op, x, None, scales)


@rule("Resize", since=11, traits=Trait.TAKES_SIZES, axes=_resize_axes, ranges=selections.resampled)
def resize(
    op: Op,
    x: TensorShape,
    roi: TensorShape | None = None,
    scales: TensorShape | None = None,
    sizes: TensorShape | None = None,
    *,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> TensorShape:
    for attribute, choices in _CHOICES.items():
        op.require_choice(attribute, op.attribute(attribute, choices[0]), choices)
    name, operand = _target(op, scales, sizes)
    if name == "scales" and keep_aspect_ratio_policy != "stretch":
        need = f"sizes for the policy '{keep_aspect_ratio_policy}', but has scales"
        op.fail(need, blame="keep_aspect_ratio_policy")
    if name == "scales" and _crops(op):
        op.warn("scales the whole input in onnxruntime, and only its region by the spec")
    count = operand.elements() if operand.has_rank else op.unknown()
    if not x.has_rank and not axes and isinstance(count, int) and count <= MAX_RANK:
        x = op.ranked(x, count)
    chosen = op.axes(axes, x) if axes else range(x.rank)
    need = f"as many {name} as axes, but gets {{}} for {len(chosen)}"
    op.require(eq(count, len(chosen)), need, count, code=DIM_MISMATCH)
    old = [x[axis] for axis in chosen]
    new = _by_sizes(op, old, keep_aspect_ratio_policy) if name == "sizes" else _by_scales(op, old)
    changed = dict(zip(chosen, new))
    return x.with_dims(*(changed.get(axis, dim) for axis, dim in enumerate(x)))


def _target(
    op: Op, scales: TensorShape | None, sizes: TensorShape | None
) -> tuple[str, TensorShape]:
    """Return the one operand that says what to resize to. The other is omitted or empty."""
    if sizes and not sizes.is_empty:
        if scales and scales.has_rank:
            count = scales.elements()
            op.require(eq(count, 0), "scales or sizes, but has both", count, code=INVALID_OPERAND)
        return "sizes", sizes
    if not scales or scales.is_empty:
        op.fail("scales or sizes, but has neither", code=INVALID_OPERAND)
    return "scales", scales


def _crops(op: Op) -> bool:
    is_cropping = op.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    return is_cropping and any(end not in (0, 1, None) for end in op.floats("roi") or ())


def _by_scales(op: Op, old: Sequence[Dim]) -> list[Dim]:
    scales = op.floats("scales")
    if scales is None:
        return [op.fresh() for _ in old]
    is_image = sum(scale != 1 for scale in scales) > 1
    longest = _LONGEST_IMAGE_SIDE if is_image else _LONGEST_SIGNAL
    return [_scaled(op, size, scale, longest) for size, scale in zip(old, scales)]


def _scaled(op: Op, size: Dim, scale: Element, longest: int) -> Dim:
    """Return the floor of a product in float32, for sizes below `longest` before and after."""
    if isinstance(scale, float) and not 0 < scale < math.inf:
        op.fail(f"scales above 0, but gets {scale:g}", code=INVALID_OPERAND)
    if isinstance(scale, float) and isinstance(size, int):
        product = floats.computed(np.multiply, DType.FLOAT, size, scale)
        return int(product) if product is not None and product < 1 << 63 else op.unknown()
    if op.is_exact:  # float32 rounds a large size, even at a scale of 1
        return op.unknown()
    factor = floats.as_factor(scale, DType.FLOAT) or _just_below(scale)
    if factor and factor.rounded:
        factor = _cancelled(op, factor)
    if factor is None:
        return op.unknown()
    op.require(ge(factor.numerator, 1), "scales above 0", factor.numerator, code=INVALID_OPERAND)
    scaled = size * factor.numerator // factor.denominator
    if isinstance(scale, float):
        simple = Fraction(scale).limit_denominator(cast("int", factor.denominator))
        limit = floats.drift_limit(scale, simple)
        is_exact = lt(size * simple.numerator, limit)
        if limit < longest * min(simple.numerator, simple.denominator) and not op.proves(is_exact):
            return select(is_exact, scaled, op.unknown())
    return scaled


def _cancelled(op: Op, quotient: Ratio) -> Ratio | None:
    """Return a quotient of sizes, such as `2*height / height`, if float32 holds it exactly."""
    for denominator in (1, 2, 4, 8):
        numerator = quotient.numerator * denominator
        if op.proves(divisible(numerator, quotient.denominator)):
            return Ratio(numerator // quotient.denominator, denominator)
    return None


def _just_below(scale: Element) -> Ratio | None:
    """Return 3/5 for 0.6, whose float32 is a little more, and so never floors to one less."""
    if not isinstance(scale, float):
        return None
    simple = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
    is_rounded_up = simple <= scale == float(np.float32(float(simple)))
    return Ratio(simple.numerator, simple.denominator) if is_rounded_up else None


def _by_sizes(op: Op, old: Sequence[Dim], policy: str) -> Sequence[Dim]:
    new = op.ints("sizes") or [op.fresh() for _ in old]
    takes_largest = policy == "not_smaller" and len(old) > 1
    for before, after in zip(old, new):
        is_filled = all_of(ge(before, 1), takes_largest or ge(after, 1))
        fits = before == after or any_of(is_filled, all_of(eq(before, 0), eq(after, 0)))
        need = "sizes of 1 or more, but would resize {} to {}"
        op.require(fits, need, before, after, code=INVALID_OPERAND)
    if policy == "stretch" or len(old) == 1:
        return new
    # onnxruntime gives an empty axis the ratio 1.
    ratios = [
        (op.simplify(select(eq(before, 0), 1, after)), op.simplify(maximum(before, 1)))
        for before, after in zip(old, new)
    ]
    if takes_largest:
        has_scale = any_of(*(ge(after, 1) for after, _ in ratios))
        op.require(has_scale, "at least one size of 1 or more", *new, code=INVALID_OPERAND)
    if not all(isinstance(size, int) for size in (*old, *new)):
        extreme = minimum if policy == "not_larger" else maximum
        return [extreme(*(_rounded(op, size, *ratio) for ratio in ratios)) for size in old]
    want, have = np.array(ratios, np.float32).T
    scale = (want / have).min() if policy == "not_larger" else (want / have).max()
    return [math.floor(float(size) + 0.5) for size in np.array(old, np.float32) * scale]


def _rounded(op: Op, size: Dim, numerator: Dim, denominator: Dim) -> Dim:
    """Return `size` times a ratio, to the nearest. Only float32 itself can settle a close call."""
    if op.is_exact:
        return op.unknown()
    if size == denominator:
        return numerator
    twice, step = 2 * size * numerator + denominator, 2 * denominator
    is_clear = all_of(ne(twice % step, 0), lt(twice, _FLOAT32_TELLS_APART))
    return select(is_clear, twice // step, op.unknown())
