"""Joining the pipeline, which knows no pass, with the built-in passes."""

from collections.abc import Iterable

from shapeir.pipeline import Pipeline, Registry
from shapeir.pipeline.manager import Passes
from shapeir.pipeline.passes import Names
from shapeir.pipeline.plugins import Plugin
from shapeir.session.options import BUILT_IN


class PassManager(Pipeline):
    """Runs built-in passes and those of plugins, and skips those that are still valid."""

    def __init__(
        self,
        passes: Passes | None = None,
        plugins: Plugin | Iterable[Plugin] | Registry = (),
        skip: Names = (),
    ) -> None:
        """Take the default passes, or else `passes`, and whatever they require."""
        registry = plugins if isinstance(plugins, Registry) else Registry(BUILT_IN, plugins)
        super().__init__(registry, passes, skip)
