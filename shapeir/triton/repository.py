"""What Triton needs of the folder that holds a config: its name, its versions and its files."""

import posixpath
import re
from collections.abc import Iterator
from math import prod
from pathlib import Path

from onnx.helper import tensor_dtype_to_np_dtype

from shapeir.errors import OptionError
from shapeir.findings import Finding
from shapeir.triton.config import refusal
from shapeir.triton.schema import DATA_TYPES, Message
from shapeir.triton.warmup import warmups
from shapeir.wording import listed, system_reason

MODEL_FILE = "model.onnx"
_VERSION = re.compile("0|[1-9][0-9]*")
_ITEM_BYTES = {
    name: tensor_dtype_to_np_dtype(dtype).itemsize
    for dtype, name in DATA_TYPES.items()
    if name != "TYPE_STRING"
}


def model_folder(config: Path, top: Message) -> Path | None:
    """Return the model's folder, or None if the config is a loose file.

    In a model repository, the config has its usual place, beside a version that holds a model.
    """
    path = config.resolve() if ".." in config.parts else config.absolute()
    if path.parent.name != "configs" and path.name != "config.pbtxt":
        return None
    folder = path.parent if path.name == "config.pbtxt" else path.parent.parent
    for version in _versions(folder):
        place = folder / str(version)
        if any(place.glob("*.onnx")) or _model_file(place, top).exists():
            return folder
    return None


def folder_faults(top: Message, folder: Path) -> list[Finding]:
    try:
        return [*_faults(top, folder)]
    except OSError as error:
        reason = f"cannot be read: {system_reason(error)}"
        raise OptionError(f"a file that the Triton config names {reason}") from None


def _faults(top: Message, folder: Path) -> Iterator[Finding]:
    if top.name not in ("", folder.name, folder.resolve().name):
        fault = f"is '{top.name}', and must be that of the model's folder, '{folder.name}'"
        yield refusal("the config's name", fault, "leave it out, or rename the folder")
    if top.model_repository_agents.agents:
        return  # An agent may give Triton other files.
    yield from _version_faults(top, folder)
    for item in top.output:
        setting, name = f"label_filename of output '{item.name}'", item.label_filename
        if posixpath.normpath(f"{folder.name}/{name}").partition("/")[0] != folder.name:
            yield refusal(setting, f"names {name}, which is outside the model's folder")
        elif name:
            yield from _file_faults(setting, folder, name)
    for label, sample in warmups(top):
        for name, data in sample.mapping("inputs").items():
            if "input_data_file" in data:
                setting, file = f"input '{name}' of {label}", f"warmup/{data.input_data_file}"
                yield from _file_faults(setting, folder, file, _byte_count(data))
    for state in top.sequence_batching.state:
        for data in state.initial_state:
            if "data_file" in data:
                setting = f"the initial_state of '{state.input_name}'"
                file = f"initial_state/{data.data_file}"
                yield from _file_faults(setting, folder, file, _byte_count(data))


def _versions(folder: Path) -> list[int]:
    """Return the versions, the latest first. Triton ignores a name with a leading 0."""
    names = (path.name for path in folder.glob("[0-9]*") if path.is_dir())
    return sorted((int(name) for name in names if _VERSION.fullmatch(name)), reverse=True)


def _model_file(version: Path, top: Message) -> Path:
    path: Path = version / (top.default_model_filename.lstrip("/") or MODEL_FILE)
    return path / MODEL_FILE if path.is_dir() else path


def _version_faults(top: Message, folder: Path) -> Iterator[Finding]:
    policy, versions = top.version_policy, _versions(folder)
    if wanted := policy.specific.versions:
        served = [version for version in versions if version in wanted]
        if not served:
            fault = f"selects {listed(wanted)}, and the model's folder has {listed(versions)}"
            yield refusal("version_policy", fault)
    elif "latest" in policy:
        served = versions[: policy.latest.num_versions]
    else:
        served = versions if "version_policy" in top else versions[:1]
    for version in served:
        file = _model_file(folder / str(version), top)
        if not (top.cc_model_filenames or file.exists()):  # those depend on the GPU
            fault = f"lacks {file.relative_to(folder).as_posix()}"
            advice = "put the model there, or name its file in default_model_filename"
            yield refusal(f"version {version} in the model's folder", fault, advice)


def _file_faults(setting: str, folder: Path, name: str, least: int = 0) -> Iterator[Finding]:
    path = folder / name.lstrip("/")  # Triton joins even an absolute path to the folder.
    if not path.is_file():
        yield refusal(setting, f"names {name}, which is not in the model's folder")
    elif (size := path.stat().st_size) < least:
        yield refusal(setting, f"needs {least:,} bytes, and {name} has {size:,}")


def _byte_count(data: Message) -> int:
    return int(prod(data.dims)) * _ITEM_BYTES.get(data.data_type, 0)
