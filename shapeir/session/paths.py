"""Finding models in folders, and naming them the same from any working directory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from shapeir.files.names import MODEL_SUFFIXES, checked_path, special_kind
from shapeir.wording import system_reason

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Found:
    """A model's path, or a folder's with why it gave no model."""

    path: Path
    error: str | None = None


def find_models(paths: Iterable[PathLike]) -> list[Found]:
    """Return each file, and the models in each folder in sorted order, none of them twice."""
    found: dict[str, Found] = {}
    for path in (checked_path(given, "a model") for given in paths):
        inside = [*_search(path, _is_wanted)] if os.path.isdir(path) else [Found(path)]  # noqa: PTH112
        for model in inside or [Found(path, "holds no model: no file in it ends in .onnx")]:
            found.setdefault(str(model.path.absolute()), model)
    return [*found.values()]


def any_file_matches(pattern: str, folder: Path) -> bool:
    """Return whether a pattern that is relative to `folder` covers a file of any kind."""
    anchored = pattern.replace("\\", "/").rstrip("/")
    parts = anchored.split("/") if "/" in anchored else []
    root = folder.joinpath(*takewhile(lambda part: {*part}.isdisjoint("*?["), parts))
    files = _search(root, lambda path: path.name != ".git" and not _is_environment(path))
    names = (name_from(folder, found.path) for found in files if os.path.lexists(found.path))
    return any(matches(pattern, name) for name in names)


def _search(root: Path, is_wanted: Callable[[Path], bool]) -> Iterator[Found]:
    pending, seen = [root], set()
    while pending:
        path = pending.pop()
        try:
            if not path.is_dir():
                kind = special_kind(path)  # opening a pipe would wait for a writer for ever
                yield Found(path, kind and f"is {kind}, not a model's file")
            elif (real := path.resolve()) not in seen:
                seen.add(real)
                pending += sorted(filter(is_wanted, path.iterdir()), reverse=True)
        except OSError as error:
            yield Found(path, f"cannot be read: {system_reason(error)}")


def _is_wanted(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    if os.path.isdir(path):  # noqa: PTH112
        return not _is_environment(path)  # it holds the thousands of test models that onnx ships
    return path.suffix.lower() in MODEL_SUFFIXES


def _is_environment(path: Path) -> bool:
    return os.path.lexists(path / "pyvenv.cfg")


def name_from(folder: Path, path: Path) -> str:
    """Return `path` as seen from `folder`, with forward slashes. A link keeps its own name."""
    folder, path = Path(os.path.abspath(folder)), Path(os.path.abspath(path))  # noqa: PTH100
    if not path.is_relative_to(folder):
        folder, path = folder.resolve(), path.parent.resolve() / path.name
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()


def with_slashes(path: str) -> str:
    """Return a path that was written on any system in the form that `name_from` gives."""
    return Path(path.replace("\\", "/")).as_posix()


def matches(pattern: str, name: str) -> bool:
    """Return whether a pattern covers a name or a folder above it, much as in `.gitignore`."""
    pattern = pattern.replace("\\", "/").rstrip("/")
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    return _match(parts if "/" in pattern else ["**", *parts], name.split("/"))


def _match(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    ends = {0}
    for piece in pattern:
        if piece == "**":
            ends = {*range(min(ends, default=len(parts) + 1), len(parts) + 1)}
        else:
            inside = (end for end in ends if end < len(parts))
            ends = {
                end + 1 for end in inside if piece == parts[end] or fnmatchcase(parts[end], piece)
            }
    return bool(ends)
