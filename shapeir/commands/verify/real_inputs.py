"""Inputs that the user gives. Nothing in an .npz file is ever unpickled."""

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from shapeir.errors import OptionError
from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.files.signatures import LFS_POINTER, is_lfs_pointer
from shapeir.tensor import DType, OptionalType, TensorShape, Type, describe
from shapeir.wording import suggestion, system_reason

MAX_BYTES = 1 << 32

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

Inputs: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]

_HOW = "write it with numpy.savez(FILE, input_name=array)"


def given_inputs(given: Inputs | Iterable[Inputs], declared: Mapping[str, Type]) -> list[Arrays]:
    """Return the arrays of each run, from dicts or from files."""
    return [
        {name: _converted(name, np.asarray(array), declared) for name, array in item.items()}
        if isinstance(item, Mapping)
        else read_inputs(Path(item), declared)
        for item in ([given] if isinstance(given, Mapping | str | os.PathLike) else given)
    ]


def read_inputs(path: Path, declared: Mapping[str, Type]) -> Arrays:
    """Return the arrays in a file, each in the dtype of the input that it is named after."""
    try:
        arrays = _arrays(path)
        return {name: _converted(name, array, declared) for name, array in arrays.items()}
    except OptionError as error:
        raise OptionError(f"{path}: {error}") from None


def _arrays(path: Path) -> Arrays:
    if is_lfs_pointer(path):
        raise OptionError(LFS_POINTER)
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise OptionError(f"holds more than the limit of {MAX_BYTES >> 30} GiB")
            if not members:
                raise OptionError(f"holds no arrays; {_HOW}")
            return {
                member.filename.removesuffix(".npy"): _array(archive, member.filename)
                for member in members
            }
    except OSError as error:
        raise OptionError(f"cannot be read: {system_reason(error)}") from None
    except (BadZipFile, zlib.error, EOFError, RuntimeError):
        raise OptionError(f"is not an .npz file, or is damaged; {_HOW}") from None


def _array(archive: ZipFile, member: str) -> NDArray[Any]:
    try:
        with archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        if "allow_pickle" in str(error):
            reason = "holds pickled objects, which are never loaded; save strings with dtype=str"
            raise OptionError(f"'{member}' {reason}") from None
        raise OptionError(f"'{member}' is not an array; {_HOW}") from None


def _converted(name: str, array: NDArray[Any], declared: Mapping[str, Type]) -> NDArray[Any]:
    if name not in declared:
        hint = _HOW if name.startswith("arr_") else suggestion(name, declared)
        raise OptionError(f"the model has no input '{name}': {hint}")
    kind = declared[name]
    kind = kind.element if isinstance(kind, OptionalType) else kind
    if not isinstance(kind, TensorShape) or not kind.dtype:
        raise OptionError(f"input '{name}' is {describe(kind)}, which an array cannot give")
    if kind.dtype is DType.STRING:
        if array.dtype.kind in "UO":
            return array.astype(object)
    elif array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(numpy_dtype(kind.dtype), order="C")
        if kind.dtype.is_float or np.array_equal(converted, array):
            return converted
    raise OptionError(
        f"input '{name}' is {kind.dtype}, which cannot hold these {array.dtype} values"
    )


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """Return the dtype of an input's array. Before 1.19, onnx has none for bfloat16 and others."""
    if dtype not in ARRAY_DTYPES:
        raise OptionError(f"the installed onnx cannot make an input of {dtype}: upgrade onnx")
    return helper.tensor_dtype_to_np_dtype(dtype)


def ranks_of(real: Sequence[Arrays]) -> dict[str, int]:
    """Return the rank of each input that is given."""
    return {name: array.ndim for arrays in real for name, array in arrays.items()}
