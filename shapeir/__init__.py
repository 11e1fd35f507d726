"""A type checker for ONNX models."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapeir.version import __version__ as __version__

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
    "diff",
    "fix",
    "infer",
    "load",
    "save",
    "verify",
]

if TYPE_CHECKING:
    from shapeir.analysis.contract import Contract
    from shapeir.api.batch import check_all
    from shapeir.api.calls import infer, save
    from shapeir.api.pass_manager import PassManager
    from shapeir.api.report import Report
    from shapeir.checking import check
    from shapeir.errors import ShapeirError
    from shapeir.findings import Finding, Severity
    from shapeir.graph import load
    from shapeir.pipeline import EnumMask, Pass
    from shapeir.releases.calls import diff
    from shapeir.repairs.calls import fix
    from shapeir.tensor import DType, Layout, Permutation, TensorShape
    from shapeir.verification.calls import verify
else:
    # Each name is imported on first use, so that `shapeir --help` does not import onnx.
    _HOMES = {
        "api.batch": ("check_all",),
        "api.calls": ("infer", "save"),
        "api.pass_manager": ("PassManager",),
        "api.report": ("Report",),
        "analysis.contract": ("Contract",),
        "checking": ("check",),
        "errors": ("ShapeirError",),
        "findings": ("Finding", "Severity"),
        "graph": ("load",),
        "pipeline": ("EnumMask", "Pass"),
        "releases.calls": ("diff",),
        "repairs.calls": ("fix",),
        "tensor": ("DType", "Layout", "Permutation", "TensorShape"),
        "verification.calls": ("verify",),
    }

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
