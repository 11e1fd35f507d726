"""Tensor data in files beside the model."""

import os
import stat
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from onnx import TensorProto


class ExternalDataError(Exception):
    """External data cannot be had. The message continues "initializer 'w' ..."."""


class MissingDataError(ExternalDataError):
    """The reference is sound, but its file is not there."""


class Reference(NamedTuple):
    """Where a tensor says that its data is."""

    location: str
    offset: int
    length: int | None


class DataFile(NamedTuple):
    """A file of external data, with its links resolved."""

    path: Path
    size: int


def reference_of(tensor: TensorProto) -> Reference:
    """Return a tensor's reference, or raise ExternalDataError if that is malformed."""
    location, offset, length = "", 0, None
    for entry in tensor.external_data:
        key = entry.key
        if key == "location":
            location = os.fsdecode(entry.value)  # Protobuf gives bytes for what is not UTF-8.
        elif key == "offset":
            offset = _byte_count(key, entry.value)
        elif key == "length":
            length = _byte_count(key, entry.value)
    if not location:
        raise ExternalDataError("has external data but names no file")
    return Reference(location, offset, length)


def _byte_count(key: str, text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    raise ExternalDataError(f"has the external data {key} {text!r}, which is no number of bytes")


class DataFolder:
    """The folder of one model. It looks each data file up once."""

    def __init__(self, model: Path) -> None:
        self._model = model.absolute()
        self._found: dict[str, DataFile | ExternalDataError] = {}

    def find(self, location: str) -> DataFile:
        """Return the file at `location`, or raise ExternalDataError."""
        if (found := self._found.get(location)) is None:
            try:
                found = _data_file(location, self.resolve(location))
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
        if not any(
            map(path.is_relative_to, (_real(self._model.parent), _real(self._model).parent))
        ):
            how = "is" if ".." in Path(location).parts else "is a link to"
            raise ExternalDataError(
                f"has its data in '{location}', which {how} a file outside the model's folder"
            )
        return path


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.


def _data_file(location: str, path: Path) -> DataFile:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise MissingDataError(f"has its data in '{location}', which is missing") from None
    except OSError as error:
        reason = f"cannot be read: {str(error.strerror).lower()}"
        raise ExternalDataError(f"has its data in '{location}', which {reason}") from None
    if not stat.S_ISREG(status.st_mode):
        raise ExternalDataError(f"has its data in '{location}', which is not a file")
    return DataFile(path, status.st_size)
