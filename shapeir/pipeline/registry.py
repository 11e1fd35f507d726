"""All that the built-in passes and the plugins of one call define."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from shapeir.errors import OptionError, PluginError
from shapeir.findings import Code, inputs, operators, passes, releases, runs, structure, triton
from shapeir.inference import Dialect, Rule, RuleBook
from shapeir.ops import rule_book
from shapeir.pipeline.passes import Pass
from shapeir.pipeline.plugins import Plugin, Source, installed, members_of, named
from shapeir.pipeline.repairs import Repair
from shapeir.pipeline.settings import configured, is_default
from shapeir.wording import suggestion

BUILT_IN = "built in"

_T = TypeVar("_T")


class Registry:
    """The objects that plugin modules hold. Nothing is registered anywhere else."""

    def __init__(
        self, built_in: Iterable[ModuleType], plugins: Plugin | Iterable[Plugin] = ()
    ) -> None:
        if isinstance(plugins, str) or not isinstance(plugins, Iterable):
            plugins = [plugins]
        added = {plugin.file or id(plugin): plugin for plugin in [*installed(), *named(plugins)]}
        self._sources = [_built_in(*built_in), *added.values()]
        self.passes = self._passes()
        if added:  # so that a clash is an error whatever the model
            _ = self.codes, self.rules, self.repairs

    def find(self, kind: type[_T]) -> list[_T]:
        """Return every object of a type that a plugin holds, such as `Layout`."""
        found = (member for source in self._sources for member in source.find(kind))
        return [*{id(member): member for member in found}.values()]

    def files(self) -> dict[Path, str]:
        """Return the files that the plugins were loaded from, each with what it is."""
        imports = (file for source in self._sources for file in source.imports)
        plugins = (source.file for source in self._sources if source.file)
        return dict.fromkeys(imports, "a plugin's module") | dict.fromkeys(plugins, "a plugin")

    def origin(self, member: object) -> str:
        """Return the plugin that brings `member`. A pass may have other options there."""
        is_pass = isinstance(member, Pass)
        for source in self._sources:
            for known in source.members:
                if known is member or (is_pass and type(known) is type(member)):
                    return source.origin
        return "given"

    def is_built_in(self, source: Pass[Any]) -> bool:
        """Return whether a pass is one of shapeir's own, whatever its options."""
        return type(source) in self._own_passes

    @cached_property
    def _own_passes(self) -> set[type]:
        return {*map(type, self._sources[0].find(Pass))}  # type: ignore[type-abstract]

    def require(self, name: str) -> Pass[Any]:
        """Return the pass of that name, or say that there is none."""
        if name not in self.passes:
            raise OptionError(f"there is no pass '{name}': {suggestion(name, self.passes)}")
        return self.passes[name]

    def configure(self, options: Mapping[str, Mapping[str, Any]]) -> None:
        """Set the options of passes, from a table for each by its name."""
        if not isinstance(options, Mapping):
            raise OptionError("options must be a table for each pass, by its name")
        for name, settings in options.items():
            self.passes[name] = configured(self.require(name), settings)

    def _passes(self) -> dict[str, Pass[Any]]:
        found: dict[str, Pass[Any]] = {}
        for source in self.find(Pass):  # type: ignore[type-abstract]
            first = found.setdefault(source.name, source)
            if type(first) is not type(source):
                raise self._clash("a pass", source.name, first, source)
            if first is not source and not is_default(source):
                found[source.name] = source
        return found

    @cached_property
    def codes(self) -> dict[str, Code]:
        found: dict[str, Code] = {}
        for code in self.find(Code):
            if (first := found.setdefault(code.name, code)) is not code and first != code:
                raise self._clash("a code", code.name, first, code)
        return found

    def is_own_code(self, name: str) -> bool:
        """Return whether a code is one of shapeir's own, and so no matter of a plugin's taste."""
        return any(code.name == name for code in self._sources[0].find(Code))

    @cached_property
    def repairs(self) -> dict[str, Repair]:
        """The repair for each code that has one."""
        found: dict[str, Repair] = {}
        for repair in self.find(Repair):
            for name in repair.codes:
                if name not in self.codes:
                    subject = f"the plugin {self.origin(repair)} repairs '{name}', which is no code"
                    raise PluginError(f"{subject}: {suggestion(name, self.codes)}")
                if (first := found.setdefault(name, repair)) is not repair:
                    raise self._clash("a repair of", name, first, repair)
        return found

    @cached_property
    def rules(self) -> RuleBook:
        return rule_book(self.find(Rule), self.find(Dialect))

    def _clash(self, noun: str, name: str, *members: object) -> PluginError:
        first, second = map(self.origin, members)
        other = {second: "itself", BUILT_IN: "shapeir"}.get(first, first)
        return PluginError(f"the plugin {second} has {noun} '{name}', as {other} has: rename it")


@cache
def _built_in(*given: ModuleType) -> Source:
    modules = (structure, operators, inputs, passes, releases, runs, triton, *given)
    members = (member for module in modules for member in members_of(_own_values(module)))
    return Source(BUILT_IN, tuple(members))


def _own_values(module: ModuleType) -> list[object]:
    """Return what a module holds, less the classes that it imports, which come in their turn."""
    values = vars(module).values()
    return [
        value
        for value in values
        if not isinstance(value, type) or value.__module__.startswith(module.__name__)
    ]
