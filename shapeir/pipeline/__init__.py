"""Passes, the manager that runs them, and the plugins that bring more."""

from shapeir.pipeline.context import Context
from shapeir.pipeline.manager import Pipeline
from shapeir.pipeline.mask import EnumMask
from shapeir.pipeline.passes import Pass, as_pass
from shapeir.pipeline.registry import Registry
from shapeir.pipeline.state import PassState

__all__ = ["Context", "EnumMask", "Pass", "PassState", "Pipeline", "Registry", "as_pass"]
