"""Tensor data in files beside the model."""

import os
import stat
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Self

from onnx import TensorProto

from shapeir.files.signatures import MAX_POINTER_BYTES, is_lfs_pointer
from shapeir.wording import system_reason

_DESCRIPTORS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


class ExternalDataError(Exception):
    """External data cannot be had. The message continues "initializer 'w' ..."."""


class MissingDataError(ExternalDataError):
    """The reference is sound, but its file is not there."""


class PointerDataError(MissingDataError):
    """A Git LFS pointer stands in place of the file."""


class Reference(NamedTuple):
    """Where a tensor says that its data is."""

    location: str
    offset: int
    length: int | None
    odd_key: str | None
    """A key that onnxruntime does not know."""


class DataFile(NamedTuple):
    """A file of external data."""

    path: Path
    size: int


def reference_of(tensor: TensorProto) -> Reference:
    """Return a tensor's reference, or raise ExternalDataError if that is malformed."""
    location = offset = length = odd_key = None
    for entry in tensor.external_data[:]:
        key = entry.key
        if key == "location" and location is None:
            location = os.fsdecode(entry.value)  # Protobuf gives bytes for what is not UTF-8.
        elif key == "offset" and offset is None:
            offset = _byte_count(key, entry.value)
        elif key == "length" and length is None:
            length = _byte_count(key, entry.value)
        elif key in ("location", "offset", "length"):
            raise ExternalDataError(f"gives the {key} of its external data twice")
        elif key != "checksum" and not os.fsdecode(key).startswith("prepacked"):
            odd_key = key
    if not location:
        raise ExternalDataError("has external data but names no file")
    return Reference(location, offset or 0, length, odd_key)


def _byte_count(key: str, text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    raise ExternalDataError(f"has the external data {key} {text!r}, which is no number of bytes")


class DataFolder:
    """The folder of one model. It looks each data file up once."""

    def __init__(self, model: Path) -> None:
        self._model = model.absolute()
        self._found: dict[str, DataFile | ExternalDataError] = {}

    @classmethod
    def of(cls, model: Path) -> Self | None:
        """Return the folder of `model`, unless that came down a pipe and so has none."""
        return cls(model) if model.is_file() and model.parent not in _DESCRIPTORS else None

    @property
    def path(self) -> Path:
        return _real(self._model.parent)

    def find(self, location: str) -> DataFile:
        """Return the file at `location`, or raise ExternalDataError."""
        if (found := self._found.get(location)) is None:
            try:
                found = self._look_up(location)
            except ExternalDataError as error:
                found = error
            self._found[location] = found
        if isinstance(found, ExternalDataError):
            raise found.with_traceback(None)
        return found

    def resolve(self, location: str) -> Path:
        """Return the real path of `location`, or raise ExternalDataError if it is out of bounds."""
        if "\0" in location:
            raise ExternalDataError(f"has its data in {location!r}, which is no file name")
        if PureWindowsPath(location).root:
            raise ExternalDataError(f"has its data at the absolute path '{location}'")
        path = _real(self._model.parent / location)
        # In a Hugging Face cache, the model and its data are both links into one folder of blobs.
        if not any(map(path.is_relative_to, (self.path, _real(self._model).parent))):
            how = "is" if ".." in Path(location).parts else "is a link to"
            raise ExternalDataError(
                f"has its data in '{location}', which {how} a file outside the model's folder"
            )
        return path

    def _look_up(self, location: str) -> DataFile:
        found = self._plain(location) or _data_file(location, self.resolve(location))
        if found.size <= MAX_POINTER_BYTES and is_lfs_pointer(found.path):
            raise PointerDataError(f"has its data in '{location}', which is a Git LFS pointer")
        return found

    def _plain(self, location: str) -> DataFile | None:
        """Return the usual case, a file right beside the model, for one call to the system."""
        if "/" in location or "\\" in location or ":" in location:
            return None
        path = self._model.parent / location
        try:
            status = path.lstat()
        except (OSError, ValueError):
            return None
        return DataFile(path, status.st_size) if stat.S_ISREG(status.st_mode) else None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.


def _data_file(location: str, path: Path) -> DataFile:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise MissingDataError(f"has its data in '{location}', which is missing") from None
    except OSError as error:
        reason = f"cannot be read: {system_reason(error)}"
        raise ExternalDataError(f"has its data in '{location}', which {reason}") from None
    if not stat.S_ISREG(status.st_mode):
        raise ExternalDataError(f"has its data in '{location}', which is not a file")
    return DataFile(path, status.st_size)
