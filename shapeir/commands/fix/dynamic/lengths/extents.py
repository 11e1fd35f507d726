"""Kernels, scales and fixed sizes along an axis, which may have been computed from its length."""

from __future__ import annotations

from fractions import Fraction
from math import isclose

from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths.plan import COMMON_SIZE, Plan, doubt, is_share
from shapeir.dims import product
from shapeir.graph import Node

_USUAL_DENOMINATOR = 4

_USUAL_SQUARE = 15
"""Detectors pool small feature maps with padded square windows up to this width."""


def refuse_extents(plan: Plan, node: Node) -> None:
    """Refuse a node that is told how far to reach along an axis, in numbers that fit its length."""
    operator = operator_of(node)
    if operator not in _RULES:
        return
    source, result = plan.dims(node.inputs[0]), plan.dims(node.outputs[0])
    for axis, (dim, new) in enumerate(zip(source, result)):
        size, count = plan.old.of(dim), plan.old.of(new)
        if not isinstance(size, int) or not isinstance(count, int):
            continue
        if plan.old.grows(dim):
            if size > COMMON_SIZE and (number := _RULES[operator](plan, node, axis, size)):
                raise doubt(node, f"{number:g}", dim)
        elif (
            isinstance(new, int)
            and count > COMMON_SIZE
            and _stretches(plan, node, axis, size, count)
        ):
            for length in plan.known(count, product(plan.old.symbols))[:1]:
                raise doubt(node, count, length)


def _stretches(plan: Plan, node: Node, axis: int, size: int, count: int) -> bool:
    """Return whether a node takes a fixed axis to a size that no usual factor explains."""
    if node.op_type in ("CenterCropPad", "DFT"):
        return count != size
    is_scaled = _scale(plan, node, axis) != 1
    return is_scaled and (size == 1 or not _is_usual(Fraction(count, size)))


def _window(plan: Plan, node: Node, axis: int, size: int) -> float | None:
    """Return a kernel that spans the axis, from one position or from each, or a step that does."""
    if axis < 2 or node in plan.edits.reductions:
        return None
    kernel = node.attribute("kernel_shape")
    padding = sum(node.attribute("pads", ())[axis - 2 :: len(kernel)])
    width: int = kernel[axis - 2]
    is_square = len(kernel) > 1 and {*kernel} == {width}
    is_usual = (
        is_square and width <= _USUAL_SQUARE and {*node.attribute("pads", ())} == {width // 2}
    )
    if width in (size, size + padding, 2 * size - 1, 2 * size + 1) and not is_usual:
        return width
    steps = (node.attribute(name, ())[axis - 2 : axis - 1] for name in ("strides", "dilations"))
    return size if any(size in step for step in steps) else None


def _ratio(plan: Plan, node: Node, axis: int, size: int) -> float | None:
    """Return a scale that looks like a wanted size divided by the length."""
    scale = _scale(plan, node, axis)
    count = round(scale * size)
    is_exact = isclose(scale * size, count, rel_tol=1e-6)
    return scale if is_exact and (count == 1 or not _is_usual(Fraction(count, size))) else None


def _target(plan: Plan, node: Node, axis: int, size: int) -> float | None:
    """Return the size to which an axis is cut or padded, if it may come from the length."""
    if plan.old.grows(plan.dims(node.outputs[0])[axis]) or not any(node.inputs[1:2]):
        return None
    for number in plan.frozen_numbers(node.inputs[1]) or ():
        if node.op_type == "CenterCropPad" and number != plan.dims(node.outputs[0])[axis]:
            continue  # it is for another axis
        is_near = any(abs(number - times * size) <= 2 for times in (1, 2))
        is_rounded_up = (
            node.op_type == "DFT" and number.bit_count() == 1 and size < number < 4 * size
        )
        if is_near or is_rounded_up or is_share(number, size) or is_share(size, number):
            return number
    return None


def _scale(plan: Plan, node: Node, axis: int) -> float:
    """Return the stored scale of a Resize along an axis, or 1 if it has none."""
    names = plan.frozen.inference.definitions.input_names(node)
    scales = node.attribute("scales", ())
    if (tensor := dict(zip(names, node.inputs)).get("scales")) and tensor not in plan.values:
        array = plan.constants.value(tensor)
        scales = () if array is None else array.tolist()
    rank = len(plan.dims(node.inputs[0]))
    axes = (listed % rank for listed in node.attribute("axes") or range(rank))
    return float(dict(zip(axes, scales)).get(axis, 1))


def _is_usual(scale: Fraction) -> bool:
    """Return whether people write such a scale themselves, as they do 2, 1.5 and 1/8."""
    is_halving = scale.numerator == 1 and scale.denominator.bit_count() == 1
    return is_halving or scale.denominator <= _USUAL_DENOMINATOR


_RULES = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _window),
    **dict.fromkeys(("Resize", "Upsample"), _ratio),
    **dict.fromkeys(("CenterCropPad", "DFT"), _target),
}
