"""The guard that every writer passes, so that no run destroys a file that it reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from shapeir.errors import OptionError, UnreadableModelError
from shapeir.files import read_model
from shapeir.files.data_files import data_among, models_in
from shapeir.files.names import MODEL_SUFFIXES, checked_path, is_same_file, special_kind
from shapeir.files.signatures import HEAD_BYTES, onnx_format
from shapeir.pipeline.plugins import module_files
from shapeir.session.paths import PathLike
from shapeir.wording import printable

_recordings: list[set[str]] = []
"""For each block that is being watched, the files that have been opened for reading."""


@dataclass(frozen=True)
class Output:
    """A file that a run is going to write. Each `protect` method raises OptionError on a clash."""

    path: Path
    is_model: bool = False  # a model may replace a model, but a report may not

    @classmethod
    def of(cls, given: PathLike, *, is_model: bool = False) -> Output:
        return cls(checked_path(given, "the output"), is_model)

    def protect(self, files: Mapping[Path, str]) -> None:
        """Refuse to replace any of `files`. Each is given with what it is, such as "the config"."""
        if special_kind(self.path):  # writing to a pipe or a terminal replaces nothing
            return
        for file, role in files.items():
            if is_same_file(self.path, file):
                raise self._refusal(f"that is {role}, which this run reads")

    def protect_models(self, models: Iterable[Path]) -> None:
        """Refuse to replace the weights of `models`, and to put a report in place of any model."""
        models = [*models]
        if not self.is_model:
            self.protect(dict.fromkeys(models, "the model itself"))
            if _holds_model(self.path):
                raise self._refusal("a report would replace the model that is there")
            if self.path.suffix.lower() in MODEL_SUFFIXES:
                raise self._refusal("that is a name for a model, and the output is a report")
        if not os.path.isfile(self.path):  # noqa: PTH113 (this one never raises)
            return
        for model in dict.fromkeys([*models, *_possible_owners(self.path)]):
            if data_among(model, [self.path]):
                raise self._refusal(f"it holds the weights of {model.name}")

    def protect_modules(self) -> None:
        """Refuse to replace a module that is imported, as by a plugin's pass while it ran."""
        if os.path.isfile(self.path):  # noqa: PTH113
            self.protect(dict.fromkeys(module_files([*sys.modules.values()]), "a Python module"))

    @contextmanager
    def protect_opened(self) -> Iterator[None]:
        """Refuse, after the block, to replace a file that Python code in it has read or imported.

        This adds an audit hook, which a process can never remove. So it is for the commands only.
        """
        opened: set[str] = set()
        if os.path.isfile(self.path):  # noqa: PTH113
            _add_audit_hook()
        _recordings.append(opened)
        try:
            yield
        finally:
            _recordings.pop()
        self.protect(dict.fromkeys(map(Path, opened), "a plugin's file"))
        self.protect_modules()

    def _refusal(self, reason: str) -> OptionError:
        return OptionError(printable(f"cannot write {self.path}: {reason}"))


def _holds_model(path: Path) -> bool:
    """Return whether a file is a model under any name, even a damaged one."""
    if not os.path.isfile(path):  # noqa: PTH113
        return False
    try:
        with path.open("rb") as stream:
            return bool(onnx_format(stream.read(HEAD_BYTES)) or read_model(path))
    except (OSError, UnreadableModelError):
        return path.resolve().suffix.lower() in MODEL_SUFFIXES


def _possible_owners(path: Path) -> list[Path]:
    """Return the models beside a file that may be weights, as it is neither text nor a model."""
    try:
        with path.open("rb") as stream:
            head = stream.read(HEAD_BYTES)
        is_text = b"\0" not in head and "\ufffd" not in head.decode(errors="replace")[:-1]
    except OSError:
        return []
    return [] if is_text or onnx_format(head) else models_in(path.parent)


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_record_open)


def _record_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _recordings:
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & os.O_WRONLY:
            _recordings[-1].add(os.fsdecode(path))
