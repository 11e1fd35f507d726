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
    "extract",
    "fix",
    "infer",
    "load",
    "save",
    "verify",
]

if TYPE_CHECKING:
    from shapeir.analysis.contract import Contract
    from shapeir.commands.diff.calls import diff
    from shapeir.commands.extract.calls import extract
    from shapeir.commands.fix.calls import fix
    from shapeir.commands.verify.calls import verify
    from shapeir.errors import ShapeirError
    from shapeir.findings import Finding, Severity
    from shapeir.graph import load
    from shapeir.pipeline import EnumMask, Pass
    from shapeir.reports.notebook import check
    from shapeir.session.calls import infer, save
    from shapeir.session.many_models import check_all
    from shapeir.session.pass_manager import PassManager
    from shapeir.session.report import Report
    from shapeir.tensor import DType, Layout, Permutation, TensorShape
else:
    # Each name is imported on first use, so that `shapeir --help` does not import onnx.
    _HOMES = {
        "session.many_models": ("check_all",),
        "session.calls": ("infer", "save"),
        "session.pass_manager": ("PassManager",),
        "session.report": ("Report",),
        "analysis.contract": ("Contract",),
        "reports.notebook": ("check",),
        "errors": ("ShapeirError",),
        "findings": ("Finding", "Severity"),
        "graph": ("load",),
        "pipeline": ("EnumMask", "Pass"),
        "commands.diff.calls": ("diff",),
        "commands.extract.calls": ("extract",),
        "commands.fix.calls": ("fix",),
        "tensor": ("DType", "Layout", "Permutation", "TensorShape"),
        "commands.verify.calls": ("verify",),
    }

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
