"""shapeir's built-in passes. Each is a plugin like any other."""

from importlib import import_module
from types import ModuleType

from shapeir_passes.broadcast_inference import BroadcastInference
from shapeir_passes.budget import Budget
from shapeir_passes.cost import Cost
from shapeir_passes.declared_types import DeclaredTypes
from shapeir_passes.default_order import DefaultOrder
from shapeir_passes.input_contract import InputContract
from shapeir_passes.layout_advice import LayoutAdvice
from shapeir_passes.layout_padding import LayoutPadding
from shapeir_passes.load_inference import LoadInference
from shapeir_passes.permutation_validity import PermutationValidity
from shapeir_passes.remove_transposes import RemoveTransposes
from shapeir_passes.runtime_support import RuntimeSupport
from shapeir_passes.shape_inference import ShapeInference
from shapeir_passes.sparse import SparseNetworks
from shapeir_passes.targets import TargetSupport
from shapeir_passes.unused_inputs import UnusedInputs

__all__ = [
    "BroadcastInference",
    "Budget",
    "Cost",
    "DeclaredTypes",
    "DefaultOrder",
    "InputContract",
    "LayoutAdvice",
    "LayoutPadding",
    "LoadInference",
    "PermutationValidity",
    "RemoveTransposes",
    "RuntimeSupport",
    "ShapeInference",
    "SparseNetworks",
    "TargetSupport",
    "UnusedInputs",
]

_IN_ORDER = (
    "permutation_validity",
    "shape_inference",
    "default_order",
    "broadcast_inference",
    "layout_padding",
    "declared_types",
    "load_inference",
    "input_contract",
    "unused_inputs",
    "sparse",
    "sparse.codes",
    "remove_transposes",
    "targets",
    "targets.codes",
    "runtime_support",
    "cost",
    "budget",
    "layout_advice",
)


def modules() -> list[ModuleType]:
    """Return the plugin modules, in the order that their passes run."""
    return [import_module(f"{__name__}.{name}") for name in _IN_ORDER]
