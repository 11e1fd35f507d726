"""A place that a model may be deployed to."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from shapeir.collector import plugin_code
from shapeir.errors import ShapeirError
from shapeir.pipeline import Context


@dataclass(frozen=True, eq=False)
class Target:
    """What `--target NAME` checks. A plugin adds one by holding it at module level.

    `check` reports findings. It is called once a model, with those of `versions` that were asked
    for, oldest first.
    """

    name: str
    summary: str
    check: Callable[[Context, Sequence[str]], None]
    versions: Iterable[str] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", self.name):
            raise ValueError(f"'{self.name}' is no name for a target: write it like 'acme-npu'")

    def run(self, context: Context, versions: Sequence[str]) -> None:
        """Call `check`. A crash becomes a `PluginError`, so that it never counts as a pass."""
        with plugin_code(f"the target {self.name} failed", ShapeirError):
            self.check(context, versions)
