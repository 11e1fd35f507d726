"""A type checker for ONNX models."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Contract",
    "DType",
    "EnumMask",
    "Finding",
    "Layout",
    "Pass",
    "PassManager",
    "Permutation",
    "Report",
    "Severity",
    "ShapeirError",
    "TensorShape",
    "check",
    "check_all",
    "infer",
    "load",
    "save",
]

if TYPE_CHECKING:
    from shapeir.analysis.contract import Contract
    from shapeir.api.batch import check_all
    from shapeir.api.calls import check, infer, save
    from shapeir.api.report import Report
    from shapeir.errors import ShapeirError
    from shapeir.findings import Finding, Severity
    from shapeir.graph import load
    from shapeir.pipeline import EnumMask, Pass, PassManager
    from shapeir.tensor import DType, Layout, Permutation, TensorShape
else:
    # Each name is imported on first use, so that `shapeir --help` does not import onnx.
    _HOMES = {
        "api.batch": ("check_all",),
        "api.calls": ("check", "infer", "save"),
        "api.report": ("Report",),
        "analysis.contract": ("Contract",),
        "errors": ("ShapeirError",),
        "findings": ("Finding", "Severity"),
        "graph": ("load",),
        "pipeline": ("EnumMask", "Pass", "PassManager"),
        "tensor": ("DType", "Layout", "Permutation", "TensorShape"),
    }

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
