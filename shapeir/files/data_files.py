"""The data files beside a written model. No model may end up with the weights of another."""

import errno
import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from onnx import ModelProto, TensorProto

from shapeir.errors import ShapeirError, UnreadableModelError
from shapeir.files.atomic import claim, creating, draft_beside, explaining_failure
from shapeir.files.external import DataFolder, ExternalDataError, MissingDataError, reference_of
from shapeir.files.names import MODEL_SUFFIXES, file_identity
from shapeir.files.payloads import CHUNK_BYTES
from shapeir.files.reading import read_model
from shapeir.files.tensors import tensors_in
from shapeir.wording import printable


class _PendingFile(NamedTuple):
    location: str
    path: Path
    replaces: bool
    """Whether it may replace what has its name, because no weights are lost that way."""


class DataFiles:
    """The data files that the model `out` needs. Each is drafted, and then all get their names.

    Another run may write to the folder at the same time, so a name is claimed, never assumed free.
    """

    def __init__(self, out: Path, drafts: ExitStack, undo: ExitStack) -> None:
        self._out = out
        self._cleanup = drafts
        self._undo = undo
        self._drafts: dict[Path, _PendingFile] = {}
        self._named_by_content: set[Path] = set()

    def copy(self, folder: DataFolder, locations: Mapping[str, str]) -> None:
        """Draft a copy of each file of `folder` that is needed, and is not beside the model yet."""
        for location, tensor in locations.items():
            source = self._source(folder, location, tensor)
            if source and self._lacks(location, source):
                target = self._out.parent / location
                with explaining_failure(target):
                    _copy(source, self._draft(location, replaces=target.is_symlink()))

    def add(self, location: str, chunks: Iterable[bytes]) -> None:
        """Draft a new file, whose name follows from its content."""
        target = self._out.parent / location
        draft = self._draft(location, replaces=os.path.lexists(target))
        with explaining_failure(target), creating(draft) as stream:
            stream.writelines(chunks)
        self._named_by_content.add(target)

    def publish(self) -> None:
        """Give the drafts their names, or raise ShapeirError if another run took one meanwhile."""
        self._refuse_adoption()
        for target, draft in self._drafts.items():
            if draft.replaces:
                draft.path.replace(target)
            elif claim(draft.path, target):
                self._undo.callback(target.unlink)
            elif not _same_content(draft.path, target):
                raise self._taken(draft.location)

    def _source(self, folder: DataFolder, location: str, tensor: str) -> Path | None:
        """Return the original's file, or None if the copy can do without it as well."""
        try:
            return folder.find(location).path
        except ExternalDataError as error:
            if folder.path == DataFolder(self._out).path:
                return None
            if not isinstance(error, MissingDataError):
                raise refusal(self._out, f"tensor '{tensor}' {error}") from error
            # A graph is often fetched without its weights, and is still worth annotating.
            if not os.path.lexists(self._out.parent / location):
                return None
            raise refusal(
                self._out,
                f"tensor '{tensor}' {error}, and the copy would read the '{location}' that is "
                "already there; put the weights beside the original, or choose another folder",
            ) from error

    def _lacks(self, location: str, source: Path) -> bool:
        """Return whether `source` must be copied. Refuse if something else is in its place."""
        target = self._out.parent / location
        try:
            folder = DataFolder(self._out)
            is_inside = folder.resolve(location).is_relative_to(folder.path)
        except ExternalDataError as error:
            raise self._outside(location) from error
        if not is_inside and not target.is_symlink():
            raise self._outside(location)
        if target.exists() and not _same_content(source, target):
            raise self._taken(location)
        # In a Hugging Face cache, a link into the blobs works only while the model is one too.
        return not (is_inside and target.exists())

    def _refuse_adoption(self) -> None:
        """Refuse to make a file that another model of the folder misses, and would then read."""
        new = [path for path in self._drafts.keys() - self._named_by_content if not path.exists()]
        for model in models_in(self._out.parent) if new else ():
            for target in data_among(model, new) if model.name != self._out.name else ():
                if not target.exists():  # or another run has just written both
                    raise refusal(
                        self._out,
                        f"{model.name} there lacks its '{target.name}', and would read this "
                        "model's weights; remove it, or choose another folder",
                    )

    def _draft(self, location: str, *, replaces: bool) -> Path:
        target = self._out.parent / location
        for folder in reversed(target.parents):
            if not folder.exists():
                with suppress(FileExistsError):
                    folder.mkdir()
                    self._undo.callback(_remove_if_empty, folder)
        path = self._cleanup.enter_context(draft_beside(target))
        self._drafts[target] = _PendingFile(location, path, replaces)
        return path

    def _taken(self, location: str) -> ShapeirError:
        reason = f"a different '{location}' is already there"
        return refusal(self._out, f"{reason}; choose another folder")

    def _outside(self, location: str) -> ShapeirError:
        reason = f"'{location}' there leads out of the folder, which runtimes refuse"
        return refusal(self._out, f"{reason}; choose another folder")


def refusal(out: Path, reason: str) -> ShapeirError:
    return ShapeirError(printable(f"cannot write {out}: {reason}"))


def data_locations(proto: ModelProto) -> dict[str, str]:
    """Return each file of external data, with the name of a tensor that is in it."""
    locations: dict[str, str] = {}
    for tensor in tensors_in(proto):
        if tensor.data_location == TensorProto.EXTERNAL:
            with suppress(ExternalDataError):
                locations.setdefault(reference_of(tensor).location, tensor.name)
    return locations


def models_in(folder: Path) -> list[Path]:
    """Return the files of a folder that have the name of a model."""
    try:
        return sorted(file for file in folder.iterdir() if file.suffix.lower() in MODEL_SUFFIXES)
    except OSError:
        return []


def data_among(model: Path, paths: Iterable[Path]) -> list[Path]:
    """Return the `paths` that a model names as external data, even where no runtime would look."""
    if not os.path.isfile(model):  # noqa: PTH113 (a pipe can be read only once, and has no folder)
        return []
    try:
        locations = data_locations(read_model(model).proto)
    except UnreadableModelError:
        return [path for path in paths if _mentions(model, os.fsencode(path.resolve().name))]
    folders = {model.parent, model.resolve().parent}
    named = {file_identity(folder / name) for folder in folders for name in locations} - {None}
    return [path for path in paths if file_identity(path) in named]


def _mentions(damaged: Path, name: bytes) -> bool:
    """Return whether a model that does not parse still has `name` as a location of its data."""
    with (
        suppress(OSError, ValueError),  # an empty file cannot be mapped
        damaged.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return bool(re.search(rb"(?s)location.{1,200}?" + re.escape(name), content))
    return False


def _copy(source: Path, draft: Path) -> None:
    with source.open("rb", buffering=0) as original, creating(draft) as copy:
        for position, chunk in _stored_chunks(original):
            copy.seek(position)
            copy.write(chunk)
        copy.truncate(os.fstat(original.fileno()).st_size)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _same_content(first: Path, second: Path) -> bool:
    if first.samefile(second):
        return True
    if not second.is_file() or first.stat().st_size != second.stat().st_size:
        return False
    with first.open("rb", buffering=0) as one, second.open("rb", buffering=0) as other:
        return _holds(one, other) and _holds(other, one)


def _holds(whole: BinaryIO, part: BinaryIO) -> bool:
    """Whether `whole` has the bytes of `part` wherever that has no hole."""
    for position, chunk in _stored_chunks(part):
        whole.seek(position)
        if whole.read(len(chunk)) != chunk:
            return False
    return True


def _stored_chunks(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield a file's content with its positions, leaving out the holes of a sparse file."""
    position = 0
    while (start := _next_data(stream, position)) is not None:
        if not (chunk := stream.read(CHUNK_BYTES)):
            return
        yield start, chunk
        position = start + len(chunk)


def _next_data(stream: BinaryIO, position: int) -> int | None:
    try:
        return stream.seek(position, getattr(os, "SEEK_DATA", os.SEEK_SET))
    except OSError as error:
        # Any other error is from a file system that does not know of holes.
        return None if error.errno == errno.ENXIO else stream.seek(position)
