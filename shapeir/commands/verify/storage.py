"""Values that wait in files. The process of onnxruntime uses this too, so it imports little."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any, NamedTuple

MAX_BYTES = 16 << 30
"""How much of the temporary folder one recording may take."""

NO_TENSOR, STRING = 0, 8
"""The dtypes of what is pickled. Numbers are kept as the raw data of ONNX."""


class StorageError(Exception):
    """A value cannot be kept."""


class Stored(NamedTuple):
    """Where a value is."""

    path: Path
    offset: int
    size: int
    dtype: int
    shape: tuple[int, ...]

    @property
    def is_numeric(self) -> bool:
        return self.dtype not in (NO_TENSOR, STRING)

    def read(self) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            return stream.read(self.size)

    def read_into(self, buffer: Any) -> None:
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            stream.readinto(buffer)

    def unpickled(self) -> Any:
        return pickle.loads(self.read())


def store(path: Path, data: Any, dtype: int, shape: tuple[int, ...]) -> Stored:
    """Add the bytes of a value to the end of a file."""
    try:
        with path.open("ab") as stream:
            if (offset := stream.tell()) + len(data) > MAX_BYTES:
                raise StorageError(
                    f"the tensors of the run take more than the limit of {MAX_BYTES / 2**30:g} GiB "
                    "on disk; give smaller inputs"
                )
            stream.write(data)
    except OSError as error:
        raise StorageError(
            f"the temporary folder cannot take the tensors of the run: {error.strerror}"
        ) from None
    return Stored(path, offset, len(data), dtype, shape)


def store_pickled(path: Path, value: Any) -> Stored:
    """Add a tensor of strings, a sequence, a map or an empty optional."""
    dtype, shape = (STRING, value.shape) if hasattr(value, "shape") else (NO_TENSOR, ())
    return store(path, pickle.dumps(value), dtype, shape)
