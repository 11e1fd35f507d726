"""Masks of the lowest float, which need no float32: a smaller fill hides a position as well."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnx import SparseTensorProto

from shapeir.analysis.masks import Marks, all_masks
from shapeir.commands.verify.floats import Floats
from shapeir.commands.verify.magnitude import LARGE
from shapeir.graph.tensors import TensorUse, stored_value
from shapeir.inference import Trait
from shapeir.tensor import DType

_LARGEST_SCORE = 4096
"""Beside larger values, a fill that float16 holds would not hide a position for certain."""

_CARRY = frozenset({"Add", "Sum", "Sub", "Mul", "Div", "Where", "Min", "Max", "Clip", "ReduceMax"})
_FORGET = frozenset({"Softmax", "Exp", "Sigmoid", "Tanh", "Relu"})
"""These give the same result for every value that is very low."""


@dataclass
class Masks:
    """The very low constants of a model, and the tensors that they may reach."""

    fills: dict[str, list[str]] = field(default_factory=dict)  # those that may be raised
    harmless: set[str] = field(default_factory=set)  # the tensors whose low values are those
    kept: set[str] = field(default_factory=set)  # those whose low values must stay as they are
    filled: set[str] = field(default_factory=set)  # all that a mask reaches, raised or not


def find_fills(floats: Floats) -> Masks:
    """Sort the very low constants by whether their exact value can matter."""
    masks = Masks()
    lows = (name for name in floats if floats[name].low < -LARGE and floats.is_stored(name))
    regions = {name: _region(floats, name) for name in lows if not _is_bound(floats, name)}
    kept = {name for name, region in regions.items() if not _is_mask(floats, name, region)}
    # The caller chooses the fill of an input, and it may be lower than in any run.
    added = [mask.name for mask in all_masks(floats.inference) if mask.marks is Marks.ADDED]
    masks.kept.update(*(_region(floats, name) for name in added if name in floats))
    masks.filled.update(masks.kept, *(regions[name] for name in regions.keys() - kept))
    masks.kept.update(*(regions[name] for name in kept if _is_sentinel(floats, name)))
    for name, region in regions.items():
        if name not in kept and masks.kept.isdisjoint(region):
            masks.fills[name] = region
            masks.harmless.update(region)
    return masks


def _region(floats: Floats, fill: str) -> list[str]:
    return floats.after([fill], lambda use: _carries(floats, use))


def _carries(floats: Floats, use: TensorUse) -> bool:
    node = use.node
    if not node.is_operator:
        return False
    copies = floats.inference.traits(node) & (Trait.COPIES | Trait.VIEW)
    return bool(copies) or node.op_type in (*_CARRY, "Cast", "CastLike")


def _is_bound(floats: Floats, constant: str) -> bool:
    """Return whether a constant only stands for "no limit"."""
    return all(use.node.op_type in ("Max", "Clip") for use in floats.uses(constant))


def _is_sentinel(floats: Floats, constant: str) -> bool:
    """Return whether a constant is chosen by the data, so that no run need have shown it."""
    uses = floats.uses(constant)
    return floats[constant].low <= -1e9 or any(use.node.op_type == "Where" for use in uses)


def _is_mask(floats: Floats, constant: str, region: list[str]) -> bool:
    """Return whether a constant meets only small values, until a node forgets how low it was."""
    maker = floats.graph.producers[constant]
    if isinstance(stored_value(maker), SparseTensorProto) or constant in floats.inference.declared:
        return False
    for tensor in region:
        if floats[tensor].unmasked > _LARGEST_SCORE:
            return False
        for use in floats.uses(tensor):
            if not (_carries(floats, use) or _forgets(floats, use)):
                return False
    return True


def _forgets(floats: Floats, use: TensorUse) -> bool:
    node = use.node
    if not node.is_operator:
        return False
    is_test = all(floats.inference.value(name).shape.dtype is DType.BOOL for name in node.outputs)
    return is_test or node.op_type in _FORGET or "Attention" in node.op_type
