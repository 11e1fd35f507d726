"""All that the built-in passes and the plugins of one call define."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

from shapeir.errors import PluginError
from shapeir.findings import Code, inputs, operators, structure
from shapeir.inference import Rule, RuleBook
from shapeir.ops import rule_book
from shapeir.pipeline.passes import Pass

Plugin: TypeAlias = str | os.PathLike[str] | ModuleType
BUILT_IN = "built in"

_T = TypeVar("_T")


@dataclass(frozen=True)
class Source:
    origin: str
    members: tuple[object, ...]


class Registry:
    """The objects that plugin modules hold. Nothing is registered anywhere else."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        builtin = importlib.import_module("shapeir_passes").modules()
        self.sources = [
            Source(BUILT_IN, tuple(_members(module)))
            for module in (structure, operators, inputs, *builtin)
        ]
        self.sources += [Source(_name(each), tuple(_members(_load(each)))) for each in plugins]

    def find(self, kind: type[_T]) -> list[_T]:
        """Return every object of a type that a plugin holds, such as `Layout`."""
        found = (each for source in self.sources for each in source.members)
        return [*{id(each): each for each in found if isinstance(each, kind)}.values()]

    def origin(self, member: object) -> str:
        """Return the plugin that brings `member`."""
        holders = (s for s in self.sources if any(type(m) is type(member) for m in s.members))
        return next((source.origin for source in holders), "given")

    @cached_property
    def passes(self) -> dict[str, Pass[Any]]:
        return {each.name: each for each in self.find(Pass)}  # type: ignore[type-abstract]

    @cached_property
    def codes(self) -> dict[str, Code]:
        return {each.name: each for each in self.find(Code)}

    @cached_property
    def rules(self) -> RuleBook:
        return rule_book(self.find(Rule))


def _members(module: ModuleType) -> Iterator[object]:
    for member in vars(module).values():
        if not (inspect.isclass(member) and issubclass(member, Pass)):
            yield member
        elif member.__module__ == module.__name__ and not inspect.isabstract(member):
            yield member()


def _name(plugin: Plugin) -> str:
    return plugin.__name__ if isinstance(plugin, ModuleType) else os.fspath(plugin)


def _load(plugin: Plugin) -> ModuleType:
    if isinstance(plugin, ModuleType):
        return plugin
    name = _name(plugin)
    try:
        return _run_file(Path(name)) if name.endswith(".py") else importlib.import_module(name)
    except Exception as error:
        raise PluginError(f"the plugin {name} failed to load: {error}") from error


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"shapeir_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        del sys.modules[spec.name]
    return module
