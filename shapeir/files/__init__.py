"""Reading and writing ONNX files without loading their weights."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapeir.files.atomic import write_atomically

if TYPE_CHECKING:
    from shapeir.files.model_file import ModelFile
    from shapeir.files.reading import ModelSource, read_model
    from shapeir.files.writing import restore_weights, write_model
else:
    # Imported on first use, so that writing a report does not import onnx.
    _MODULES = {
        "ModelFile": "model_file",
        "ModelSource": "reading",
        "read_model": "reading",
        "restore_weights": "writing",
        "write_model": "writing",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


__all__ = [
    "ModelFile",
    "ModelSource",
    "read_model",
    "restore_weights",
    "write_atomically",
    "write_model",
]
