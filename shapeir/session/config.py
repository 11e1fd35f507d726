"""Reading `shapeir.toml`, or `[tool.shapeir]` in `pyproject.toml`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

from shapeir.errors import OptionError
from shapeir.files.names import path_fault, readable_path
from shapeir.pipeline.plugins import is_file
from shapeir.session.options import Options
from shapeir.session.paths import PathLike, matches, name_from, with_slashes
from shapeir.session.spellings import texts_of
from shapeir.validation import validated
from shapeir.wording import suggestion, system_reason

VERSION = 1

Layer: TypeAlias = Mapping[str, Any]
"""Some of the keywords of `Options`, and in a config `EXTEND_TARGET`."""

EXTEND_TARGET = "extend_target"

_OWN_FILE, _PROJECT_FILE = "shapeir.toml", "pyproject.toml"
_SLASHES = "write a path with / or in 'single quotes'"


@dataclass(frozen=True)
class Override:
    patterns: Sequence[str]
    options: Layer


@dataclass(frozen=True)
class Config:
    path: Path
    options: Layer
    overrides: Sequence[Override]

    @classmethod
    def find(cls) -> Config | None:
        """Return the nearest config at or above the working directory, within its repository.

        A config can load plugins, so none is ever looked for beside a model.
        """
        for folder in (Path.cwd(), *Path.cwd().parents):
            for path in (folder / _OWN_FILE, folder / _PROJECT_FILE):
                readable_path(path, "the config", pipes=False)
                if (path.is_symlink() or path.exists()) and (config := cls._read(path)):
                    return config
            if (folder / ".git").exists():
                break
        return None

    @classmethod
    def read(cls, given: PathLike) -> Config:
        path = readable_path(given, "the config")
        if config := cls._read(path):
            return config
        raise OptionError(f"{path}: has no [tool.shapeir] table")

    def layers(self, model: Path | None) -> list[Layer]:
        """Return the settings for a model, each of which wins over those before it."""
        covering = (entry for entry in self.overrides if model and self.covers(entry, model))
        return [self.options, *(entry.options for entry in covering)]

    def covers(self, override: Override, model: Path) -> bool:
        name = name_from(self.path.parent, model)
        return any(matches(pattern, name) for pattern in override.patterns)

    @classmethod
    def _read(cls, path: Path) -> Config | None:
        try:
            table = _table(path)
            return None if table is None else cls._of(table, path.absolute())
        except (OptionError, ValueError) as error:
            raise OptionError(f"{path}: {error}") from None

    @classmethod
    def _of(cls, table: dict[str, Any], path: Path) -> Config:
        if (version := str(table.pop("version", VERSION))) != str(VERSION):
            raise OptionError(f"it is of version {version}, and this shapeir reads {VERSION}")
        overrides = _setting("overrides", table.pop("overrides", []), list[dict[str, Any]])
        options = _layer(table, path.parent, "version", "overrides")
        return cls(path, options, [_override(override, path.parent) for override in overrides])


def _table(path: Path) -> dict[str, Any] | None:
    import tomllib

    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        repr(data)  # refuses a number in hexadecimal that is too long for Python to print
    except FileNotFoundError:
        raise OptionError("no such file") from None
    except OSError as error:
        raise OptionError(f"cannot be read: {system_reason(error)}") from None
    except UnicodeDecodeError:
        raise OptionError("is not UTF-8 text, which TOML must be; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        advice = f"; {_SLASHES}" if re.search("escape|hex value", str(error)) else ""
        raise OptionError(f"is not valid TOML: {error}{advice}") from None
    tools = data.get("tool")
    table = tools.get("shapeir") if isinstance(tools, dict) else None
    if table is not None:
        validated(table, dict, "tool.shapeir")
    if path.name == _PROJECT_FILE:
        return table
    if table is not None and path.name == _OWN_FILE and len(data) > 1:
        raise OptionError("has settings both inside [tool.shapeir] and outside it")
    return data if table is None else table


def _override(table: dict[str, Any], folder: Path) -> Override:
    patterns = _setting("models", table.pop("models", []), _Texts)
    options = _layer(table, folder, "models")
    if not patterns:
        raise OptionError('each override needs its models, as in models = ["nlp/*.onnx"]')
    return Override([*map(_unescaped, texts_of(patterns))], options)


def _layer(table: Mapping[str, Any], folder: Path, *others: str) -> Layer:
    defaults = {option.name: option.default for option in fields(Options)}
    defaults[EXTEND_TARGET] = ()
    layer: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in defaults:
            known = [*(option.replace("_", "-") for option in defaults), *others]
            raise OptionError(f"there is no setting '{key}': {suggestion(key, known)}")
        if name in layer:
            raise OptionError(f"'{key}' is given twice")
        layer[name] = _setting(
            key, value, _FORMS.get(name, _Texts if defaults[name] == () else str)
        )
    if "baseline" in layer:
        layer["baseline"] = _located(layer["baseline"], folder)
        readable_path(layer["baseline"], "the baseline", pipes=False)
    if "triton" in layer:
        layer["triton"] = _located(layer["triton"], folder)
    if "plugin" in layer:
        names = texts_of(layer["plugin"])
        layer["plugin"] = [_located(n, folder) if is_file(n) else n for n in names]
    return layer


def _located(path: str, folder: Path) -> str:
    return str(folder / os.path.expanduser(with_slashes(_unescaped(path))))  # noqa: PTH111


def _unescaped(path: str) -> str:
    """Refuse a path such as "ci\\baseline.json", in which TOML has read a backspace."""
    if not path:
        raise OptionError("a path or a pattern is empty")
    if fault := path_fault(path):
        raise OptionError(f"the path {fault}")
    if re.search(r"[\b\t\n\f\r]", path):
        raise OptionError(f"a backslash in the path {path!r} was read as an escape; {_SLASHES}")
    return path


def _setting(key: str, value: Any, form: Any) -> Any:
    """Return a value if it has a type like `str | list[str]`."""
    try:
        if isinstance(value, dict) and key in _TABLES:  # so that the message names the entry
            for name, entry in value.items():
                validated({name: entry}, form, f"{key}.{name}")
        return validated(value, form, key)
    except ValueError as error:
        example = f"; write it like {_EXAMPLES[key]}" if key in _EXAMPLES else ""
        raise OptionError(f"{error}{example}") from None


_Size: TypeAlias = int | str
_Number: TypeAlias = int | float | bool | str
_Texts: TypeAlias = str | list[str]
_TABLES = {
    "shape": _Texts | dict[str, str | list[_Size]],
    "dim": _Texts | dict[str, _Size],
    "value": _Texts | dict[str, _Number | list[_Number]],
    "options": dict[str, dict[str, Any]],
}
_FORMS = {**_TABLES, "budget": _Size, "strict": bool, "weights": bool}
_EXAMPLES = {
    "shape": '{ "input.1" = "1x3x224x224" }',
    "dim": '{ batch = 8, sequence = "1..512" }',
    "overrides": "[[overrides]]",
}
