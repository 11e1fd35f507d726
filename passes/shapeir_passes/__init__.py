"""shapeir's built-in passes. Each is a plugin like any other."""

from shapeir_passes import (
    batch_mixing,
    broadcast_inference,
    budget,
    constant_outputs,
    cost,
    declared_types,
    default_order,
    input_contract,
    layout_advice,
    layout_padding,
    load_inference,
    numerics,
    permutation_validity,
    remove_transposes,
    runtime_support,
    shape_inference,
    sparse,
    structure_repairs,
    targets,
    tracing,
    unused_inputs,
    weight_values,
)
from shapeir_passes.batch_mixing import BatchMixing
from shapeir_passes.broadcast_inference import BroadcastInference
from shapeir_passes.budget import Budget
from shapeir_passes.constant_outputs import ConstantOutputs
from shapeir_passes.cost import Cost
from shapeir_passes.declared_types import DeclaredTypes
from shapeir_passes.default_order import DefaultOrder
from shapeir_passes.input_contract import InputContract
from shapeir_passes.layout_advice import LayoutAdvice
from shapeir_passes.layout_padding import LayoutPadding
from shapeir_passes.layouts import codes as layouts_codes
from shapeir_passes.load_inference import LoadInference
from shapeir_passes.numerics import Numerics
from shapeir_passes.permutation_validity import PermutationValidity
from shapeir_passes.remove_transposes import RemoveTransposes
from shapeir_passes.runtime_support import RuntimeSupport
from shapeir_passes.shape_inference import ShapeInference
from shapeir_passes.sparse import SparseNetworks
from shapeir_passes.sparse import codes as sparse_codes
from shapeir_passes.targets import TargetSupport
from shapeir_passes.targets import codes as targets_codes
from shapeir_passes.tracing import Tracing
from shapeir_passes.unused_inputs import UnusedInputs
from shapeir_passes.weight_values import WeightValues

__all__ = [
    "BatchMixing",
    "BroadcastInference",
    "Budget",
    "ConstantOutputs",
    "Cost",
    "DeclaredTypes",
    "DefaultOrder",
    "InputContract",
    "LayoutAdvice",
    "LayoutPadding",
    "LoadInference",
    "Numerics",
    "PermutationValidity",
    "RemoveTransposes",
    "RuntimeSupport",
    "ShapeInference",
    "SparseNetworks",
    "TargetSupport",
    "Tracing",
    "UnusedInputs",
    "WeightValues",
]

MODULES = (
    structure_repairs,
    permutation_validity,
    shape_inference,
    default_order,
    broadcast_inference,
    layout_padding,
    declared_types,
    load_inference,
    input_contract,
    unused_inputs,
    constant_outputs,
    batch_mixing,
    numerics,
    *numerics.MODULES,
    weight_values,
    sparse,
    sparse_codes,
    tracing,
    remove_transposes,
    targets,
    targets_codes,
    runtime_support,
    cost,
    budget,
    layout_advice,
    layouts_codes,
)
"""The modules that hold the passes and their codes, in the order that the passes run."""
