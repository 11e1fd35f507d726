"""The files of a reproducer, and their names. No file that is there is ever replaced."""

from __future__ import annotations

import filecmp
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from shapeir.commands.extract.drafts import Draft
from shapeir.errors import OptionError
from shapeir.files.atomic import claim, explaining_failure
from shapeir.files.names import checked_path
from shapeir.files.repacking import write_piece
from shapeir.files.termination import cleanup_on_termination
from shapeir.findings import Reproducer
from shapeir.session.config import Config
from shapeir.session.paths import PathLike
from shapeir.wording import printable

Keywords = Mapping[str, Any]
"""Keywords of `check` or `verify`. Each has a flag of its name, and a list repeats that flag."""

_LONGEST_PART = 60
_FILES = {"against": ".reference.onnx", "inputs": ".npz", "config": ".toml"}


class Folder:
    """Where reproducers go. It is made once there is one to try."""

    def __init__(self, given: PathLike) -> None:
        self._shown = checked_path(given, "the folder for reproducers")
        self._path = self._shown.absolute()
        if os.path.lexists(self._path) and not self._path.is_dir():
            raise OptionError(printable(f"cannot write reproducers to {given}: it is not a folder"))

    @contextmanager
    def staged(self, draft: Draft, *parts: str) -> Iterator[Staged]:
        """Write a draft where it can be tried, under a name made of `parts`."""
        safe = (re.sub(r"[^A-Za-z0-9-]+", "_", part)[-_LONGEST_PART:].strip("_-") for part in parts)
        with explaining_failure(self._shown):
            self._path.mkdir(parents=True, exist_ok=True)
            stage = TemporaryDirectory(prefix=".shapeir-", dir=self._path)
        with cleanup_on_termination(), stage as name:
            yield Staged(draft, Path(name), ".".join(filter(None, safe)), self._shown)


class Staged:
    """The files of a draft, in a temporary folder inside the one that they are meant for."""

    def __init__(self, draft: Draft, stage: Path, stem: str, shown: Path) -> None:
        self._stage, self._stem, self._shown = stage, stem, shown
        self.model = stage / f"{stem}.onnx"
        self.files: dict[str, Path] = {}  # by keyword
        write_piece(draft.model, self.model)
        if draft.reference:
            write_piece(draft.reference, self._add("against"))
        if draft.feeds:
            with explaining_failure(shown):
                _write_arrays(self._add("inputs"), draft.feeds)

    def publish(self, command: str, keywords: Keywords) -> Reproducer:
        """Move the files into place, with a number in their names if others have those."""
        with explaining_failure(self._shown):
            if Config.find():  # the command would read it, and its sizes are not the piece's
                self._add("config").write_text("# The piece needs none of the project's config.\n")
            for data in self._stage.glob("*.data"):  # their names follow from their content
                claim(data, self._stage.parent / data.name)
            stems = (self._stem if number == 1 else f"{self._stem}-{number}" for number in count(1))
            return next(filter(None, (self._publish_as(stem, command, keywords) for stem in stems)))

    def _add(self, keyword: str) -> Path:
        self.files[keyword] = self._stage / f"{self._stem}{_FILES[keyword]}"
        return self.files[keyword]

    def _publish_as(self, stem: str, command: str, keywords: Keywords) -> Reproducer | None:
        model = self._shown / f"{stem}.onnx"
        others = {name: self._shown / f"{stem}{_FILES[name]}" for name in self.files}
        words = [*_flags(others), *_flags(keywords)]
        line = shlex.join(["shapeir", command, _not_a_flag(str(model)), *words])
        script = self._stage / f"{stem}.sh"
        script.write_bytes(os.fsencode(f"{line}\n"))
        names = [model.name, *(path.name for path in others.values()), script.name]
        sources = [self.model, *self.files.values(), script]
        pairs = [(source, self._stage.parent / name) for source, name in zip(sources, names)]
        if any(os.path.lexists(target) and not _same(source, target) for source, target in pairs):
            return None
        # Another process may be writing the pieces of another model of the same name.
        if not all(claim(source, target) or _same(source, target) for source, target in pairs):
            return None
        return Reproducer(line, tuple(self._shown / name for name in names))


def _flags(keywords: Keywords) -> Iterator[str]:
    for name, given in keywords.items():
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield flag
            else:
                yield from [f"{flag}={value}"] if str(value).startswith("-") else (flag, str(value))


def _not_a_flag(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _same(source: Path, target: Path) -> bool:
    return target.is_file() and filecmp.cmp(source, target, shallow=False)


def _write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file. `numpy.savez` would refuse an input named `file`, and pickle strings."""
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            member = ZipInfo(f"{name}.npy")
            member.compress_type = ZIP_DEFLATED
            if array.dtype == object or array.dtype.isbuiltin == 2:  # strings, or such as bfloat16
                array = array.astype(str if array.dtype == object else np.float32)
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
