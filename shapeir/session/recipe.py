"""What it takes to compute a report's results again in another process."""

import os
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple, Self

from shapeir.inference import Rule
from shapeir.pipeline import Pass, PassState, Registry
from shapeir.pipeline.plugins import Plugin, is_file
from shapeir.session.settings import plugins_in


class _RuleName(str):
    """Where a rule is defined. Its decorator took its function's name, so pickle cannot find it."""


class Recipe(NamedTuple):
    """The built-in analyses that ran, and the plugins that they may need."""

    passes: list[Pass[Any]]
    references: list[Plugin]

    @classmethod
    def of(cls, state: PassState, registry: Registry, plugins: Plugin | Iterable[Plugin]) -> Self:
        valid = (outcome for name, outcome in state.outcomes.items() if name in state.valid)
        passes = [outcome.source for outcome in valid if not outcome.edited]
        needed = (plugin for plugin in plugins_in(plugins) if not isinstance(plugin, Pass | type))
        return cls([*filter(registry.is_built_in, passes)], [*map(_reference, needed)])

    def plugins(self) -> list[Plugin]:
        return [resolve_name(r) if isinstance(r, _RuleName) else r for r in self.references]


def _reference(plugin: Plugin) -> Plugin:
    if isinstance(plugin, ModuleType):
        return plugin.__name__
    if isinstance(plugin, Rule) and "<" not in plugin.function.__qualname__:
        return _RuleName(f"{plugin.origin}:{plugin.function.__qualname__}")
    if isinstance(plugin, str | os.PathLike) and is_file(plugin):
        return Path(plugin).expanduser().absolute()
    return plugin
