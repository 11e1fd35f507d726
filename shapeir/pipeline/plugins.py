"""Loading plugins: from a file, by module name, or through an entry point."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

from shapeir.collector import plugin_code
from shapeir.errors import PluginError
from shapeir.files.names import checked_path, special_kind
from shapeir.files.signatures import LFS_POINTER, is_lfs_pointer
from shapeir.inference import Rule
from shapeir.pipeline.passes import Pass
from shapeir.pipeline.settings import with_defaults

ENTRY_POINTS = "shapeir.plugins"
_OURS = ("shapeir", "shapeir_passes")

Plugin: TypeAlias = str | os.PathLike[str] | ModuleType | Rule[..., Any] | Pass[Any] | type
_T = TypeVar("_T")
_importing = RLock()


@dataclass(frozen=True)
class Source:
    """One plugin, and the passes, codes, rules and so on that it holds."""

    origin: str
    members: tuple[object, ...]
    file: Path | None = None
    imports: tuple[Path, ...] = ()  # the files of the modules that loading it imported
    _by_kind: dict[type, list[Any]] = field(default_factory=dict)

    def find(self, kind: type[_T]) -> list[_T]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [member for member in self.members if isinstance(member, kind)]
        return self._by_kind[kind]


def installed() -> Iterator[Source]:
    """Yield the plugins that installed packages announce."""
    for origin, point in _entry_points(tuple(sys.path)):
        yield _source(origin, point.load)


def any_installed() -> bool:
    """Return whether an installed package announces a plugin, without loading it."""
    return bool(_entry_points(tuple(sys.path)))


@lru_cache(maxsize=1)
def _entry_points(path: tuple[str, ...]) -> list[tuple[str, EntryPoint]]:
    """Read every package's metadata, which takes too long to repeat while `path` is the same."""
    points = sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.value)
    return [
        (f"{point.value} of {point.dist.name}" if point.dist else point.value, point)
        for point in points
    ]


def named(plugins: Iterable[Plugin]) -> Iterator[Source]:
    """Yield the plugins that one call asks for. Files are run afresh, and then forgotten."""
    for folder, neighbours in groupby(plugins, _folder_of):
        with _importing, _importing_from(folder):
            sources = [_named(plugin) for plugin in neighbours]
        yield from sources


def is_file(plugin: Plugin) -> bool:
    """Return whether a plugin is given by its path."""
    if isinstance(plugin, str):
        return plugin.endswith(".py") or not all(map(str.isidentifier, plugin.split(".")))
    return isinstance(plugin, os.PathLike)


def _folder_of(plugin: Plugin) -> Path | None:
    if not isinstance(plugin, str | os.PathLike):
        return None
    return _file(plugin).parent if is_file(plugin) else Path.cwd()


def _file(plugin: str | os.PathLike[str]) -> Path:
    path = os.path.realpath(os.path.expanduser(checked_path(plugin, "a plugin")))  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113 (these never raise)
        reason = "no such file"
        if os.path.exists(path):  # noqa: PTH110
            reason = f"is {special_kind(Path(path)) or 'a folder'}; name a .py file"
        raise PluginError(f"plugin {os.fspath(plugin)}: {reason}")
    if is_lfs_pointer(Path(path)):
        raise PluginError(f"plugin {os.fspath(plugin)}: {LFS_POINTER}")
    return Path(path)


@contextmanager
def _importing_from(folder: Path | None) -> Iterator[None]:
    """Let plugins import the modules in `folder`, and then forget those modules."""
    if folder is None:
        yield
        return
    path, before = sys.path[:], {*sys.modules}
    is_installed = any(Path(entry).resolve() == folder for entry in path)
    sys.path.append(str(folder))  # last, so that a neighbour hides no installed package
    try:
        yield
    finally:
        new = [name for name in sys.modules if name not in before]
        local = {name for name in new if _is_local(sys.modules[name], folder, is_installed)}
        for name in new:
            if name in local or name.partition(".")[0] in local:
                del sys.modules[name]
        sys.path[:] = path
        if not is_installed:
            sys.path_importer_cache.pop(str(folder), None)


def _is_local(module: ModuleType, folder: Path, is_installed: bool) -> bool:
    """Return whether a module is a plugin's file, or could be imported only for a plugin."""
    own = getattr(module, "__dict__", {})
    if own.get("__spec__") and (is_installed or "." in own["__spec__"].name):
        return False
    places = own.get("__path__") or [own.get("__file__") or ""]
    return any(Path(place).parent == folder for place in places)


def _named(plugin: Plugin) -> Source:
    if isinstance(plugin, ModuleType):
        return _source(plugin.__name__, lambda: plugin)
    if not isinstance(plugin, str | os.PathLike):
        return _source(getattr(plugin, "origin", None) or "given", lambda: plugin)
    name = os.fspath(plugin)
    if is_file(plugin):
        return _source(name, partial(_run_file, name, _file(plugin)))
    return _source(name, partial(_import, name))


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise PluginError(f"plugin {name}: no such module; a file's name ends in .py")


def _run_file(name: str, path: Path) -> ModuleType:
    """Run a file as the module `name`, so that messages call it what the user did."""
    for known in (name, path.stem):
        if known in sys.modules and _file_of(sys.modules[known]) == path:
            return sys.modules[known]
    module = ModuleType(name)
    module.__file__, module.__package__ = str(path), ""
    is_importable = path.stem.isidentifier() and path.stem not in sys.modules
    if is_importable and (spec := find_spec(path.stem)) and spec.origin == str(path):
        sys.modules[path.stem] = module  # or a neighbour that imports it would run it again
    sys.modules.setdefault(name, module)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _file_of(module: object) -> Path | None:
    file = getattr(module, "__file__", None) if isinstance(module, ModuleType) else None
    return Path(file).resolve() if file else None


def module_files(modules: Iterable[object]) -> list[Path]:
    """Return the files that modules were loaded from, without waking a module that is lazy."""
    loaded = (module for module in modules if issubclass(type(module), ModuleType))
    files = (object.__getattribute__(module, "__dict__").get("__file__") for module in loaded)
    return [Path(file) for file in files if isinstance(file, str)]


def _source(origin: str, load: Callable[[], object]) -> Source:
    before = {*sys.modules}
    with plugin_code(f"the plugin {origin} failed to load", PluginError):
        loaded = load()
        found = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
        members = members_of(item for value in found for item in _items(value))
    for member in members:
        if isinstance(member, Rule) and not inspect.signature(member.function).parameters:
            raise PluginError(f"the rule for {member.op_types[0]} in {origin} must take an Op")
    if not members:
        raise PluginError(
            f"the plugin {origin} defines nothing for shapeir: a function needs @as_pass or @rule"
        )
    imports = module_files(sys.modules.get(name) for name in {*sys.modules} - before)
    return Source(origin, members, _file_of(loaded), tuple(imports))


def _items(value: object) -> Iterable[object]:
    return value if type(value) in (list, tuple) and isinstance(value, Iterable) else [value]


def members_of(values: Iterable[object]) -> tuple[object, ...]:
    """Return the values that are of shapeir's types, with a pass in place of each class of one."""
    values = [*values]
    classes = [value for value in values if isinstance(value, type) and issubclass(value, Pass)]
    given = {type(value) for value in values}
    bases = {base for kind in classes for base in kind.__mro__[1:]}
    members: list[object] = []
    for value in values:
        if not isinstance(value, type):
            if _is_ours(type(value)):
                members.append(value)
        elif value not in classes or value in given or value is Pass:
            continue
        elif not inspect.isabstract(value):
            members.append(with_defaults(value))
        elif value not in bases:
            raise TypeError(f"the pass {value.__name__} needs a method run(self, context)")
    return tuple(members)


def _is_ours(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] in _OURS for base in kind.__mro__)
