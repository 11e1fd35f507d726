"""Inputs that the user gives. Nothing in a file is ever unpickled."""

import os
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias, cast
from zipfile import BadZipFile, ZipFile

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from shapeir.analysis.shapes import Inference
from shapeir.errors import OptionError
from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.files.signatures import LFS_POINTER, is_lfs_pointer
from shapeir.graph.attributes import text
from shapeir.tensor import DType, OptionalType, TensorShape, describe
from shapeir.wording import suggestion, system_reason

MAX_BYTES = 1 << 32

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

Inputs: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]

ASK_FOR_INPUTS = "if the generated inputs are the cause, give real ones with --inputs"

_TOO_LARGE = f"holds more than the limit of {MAX_BYTES >> 30} GiB"
_HOW = "write it with numpy.savez(FILE, input_name=array)"


def each_of(given: Inputs | Iterable[Inputs]) -> list[Inputs]:
    """Return the dicts and paths that the keyword `inputs` holds, and refuse anything else."""
    is_one = isinstance(given, Mapping | str | np.ndarray) or not isinstance(given, Iterable)
    items: list[Any] = [given] if is_one else [*cast(Iterable[Inputs], given)]
    for item in items:
        if not isinstance(item, Mapping | str | os.PathLike):
            raise OptionError(
                "inputs= takes a dict of arrays by input name, a path, or a list of those, "
                f"not {type(item).__name__}"
            )
    return items


def input_files(given: Inputs | Iterable[Inputs]) -> dict[Path, str]:
    """Return the files that `given_inputs` may read, in the form that `Output.protect` takes."""
    paths = [Path(item) for item in each_of(given) if not isinstance(item, Mapping)]
    patterns = ("input_*.pb", "test_data_set_*/input_*.pb")
    inner = (file for path in paths for pattern in patterns for file in path.glob(pattern))
    return dict.fromkeys((*paths, *inner), "a file of inputs")


def given_inputs(given: Inputs | Iterable[Inputs], inference: Inference) -> list[Arrays]:
    """Return the arrays of each run, from dicts, files or folders.

    An .npy file holds one input, so such files make one run until an input comes again.
    """
    runs: list[Arrays] = []
    singles: dict[str, NDArray[Any]] = {}
    for item in each_of(given):
        if isinstance(item, Mapping):
            runs.append({k: _converted(k, a, inference) for k, a in item.items()})
        elif (path := Path(item)).is_dir():
            folders = sorted(path.glob("test_data_set_*"), key=_number) or [path]
            runs += (_read(folder, _in_folder, inference) for folder in folders)
        elif path.suffix.lower() == ".npy":
            arrays = _read(path, _in_npy, inference)
            if not singles or arrays.keys() & singles.keys():
                runs.append(singles := {})
            singles.update(arrays)
        else:
            runs.append(_read(path, lambda path, _: _in_npz(path), inference))
    return runs


def _read(path: Path, reader: Callable[[Path, Inference], Arrays], inference: Inference) -> Arrays:
    """Return the arrays at a path, each in the dtype of its input."""
    try:
        arrays = reader(path, inference)
        return {name: _converted(name, array, inference) for name, array in arrays.items()}
    except OSError as error:
        raise OptionError(f"{path}: cannot be read: {system_reason(error)}") from None
    except OptionError as error:
        raise OptionError(f"{path}: {error}") from None


def _needed(inference: Inference) -> list[str]:
    """Return the inputs that an array without a name may be meant for."""
    return [node.outputs[0] for node in inference.graph.inputs] or [*inference.declared]


def _number(path: Path) -> tuple[int, str]:
    return len(path.name), path.name  # 10 comes after 9


def _require_small(paths: Iterable[Path]) -> None:
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise OptionError(_TOO_LARGE)


def _in_npy(path: Path, inference: Inference) -> Arrays:
    """Return the array for the input that a file is named after, or for the only input."""
    if is_lfs_pointer(path):
        raise OptionError(LFS_POINTER)
    _require_small([path])
    with path.open("rb") as stream:
        array = _array(stream, path.name, "write it with numpy.save(FILE, array)")
    needed = _needed(inference)
    is_named = path.stem in inference.declared or len(needed) != 1
    return {path.stem if is_named else needed[0]: array}


def _in_folder(folder: Path, inference: Inference) -> Arrays:
    """Return the tensors of one of onnx's test data sets. Those without a name go by number."""
    paths = [path for path in folder.glob("input_*.pb") if path.stem[6:].isdecimal()]
    if not paths:
        raise OptionError("holds no input_0.pb, and no test_data_set_* folder")
    _require_small(paths)
    arrays, needed = {}, _needed(inference)
    for path in paths:
        name, array = _tensor(path)
        if (number := int(path.stem[6:])) < len(needed) and not name:
            name = needed[number]
        arrays[name or path.stem] = array
    return arrays


def _tensor(path: Path) -> tuple[str, NDArray[Any]]:
    if is_lfs_pointer(path):
        raise OptionError(f"{path.name} {LFS_POINTER}")
    try:
        tensor = TensorProto.FromString(path.read_bytes())
        if tensor.data_location != tensor.EXTERNAL:
            return text(tensor.name), numpy_helper.to_array(tensor)
    except (DecodeError, ValueError, TypeError, KeyError):
        pass
    raise OptionError(f"{path.name} is not an ONNX tensor that holds its own data")


def _in_npz(path: Path) -> Arrays:
    if is_lfs_pointer(path):
        raise OptionError(LFS_POINTER)
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise OptionError(_TOO_LARGE)
            if not members:
                raise OptionError(f"holds no arrays; {_HOW}")
            arrays = {}
            for name in archive.namelist():
                with archive.open(name) as stream:
                    arrays[name.removesuffix(".npy")] = _array(stream, name, _HOW)
            return arrays
    except (BadZipFile, zlib.error, EOFError, RuntimeError):
        raise OptionError(f"is not an .npz file, or is damaged; {_HOW}") from None


def _array(stream: IO[bytes], member: str, how: str) -> NDArray[Any]:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        if "allow_pickle" in str(error):
            reason = "holds pickled objects, which are never loaded; save strings with dtype=str"
            raise OptionError(f"'{member}' {reason}") from None
        raise OptionError(f"'{member}' is not an array; {how}") from None


def _converted(name: str, value: Any, inference: Inference) -> NDArray[Any]:
    declared = inference.declared
    if name not in declared:
        hint = _HOW if name.startswith("arr_") else suggestion(name, declared)
        raise OptionError(f"the model has no input '{name}': {hint}")
    kind = declared[name]
    kind = kind.element if isinstance(kind, OptionalType) else kind
    if not isinstance(kind, TensorShape) or not kind.dtype:
        raise OptionError(f"input '{name}' is {describe(kind)}, which an array cannot give")
    try:
        array = np.asarray(value)
    except ValueError:
        raise OptionError(f"input '{name}' takes an array, but its rows differ in length") from None
    if kind.dtype is DType.STRING:
        if array.dtype.kind in "UO":
            return array.astype(object)
    elif array.dtype.kind in "biuf" or array.dtype.isbuiltin == 2:  # such as bfloat16
        with np.errstate(all="ignore"):
            converted = array.astype(numpy_dtype(kind.dtype), order="C")
        if kind.dtype.is_float:
            if (lost := array[np.isfinite(array) & ~np.isfinite(converted)]).size:
                raise OptionError(f"input '{name}' is {kind.dtype}, which cannot hold {lost[0]!s}")
            return converted
        if np.array_equal(converted, array):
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
