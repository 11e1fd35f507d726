"""onnxruntime in a process of its own, so that a crash or a hang is only a result."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from importlib import metadata, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from shapeir import processes
from shapeir.commands.verify.backends import OPENVINO
from shapeir.commands.verify.storage import Stored
from shapeir.commands.verify.stored_arrays import as_raw_data
from shapeir.errors import ShapeirError
from shapeir.files import ModelFile, write_model
from shapeir.files.external import ExternalDataError, reference_of
from shapeir.files.tensors import tensors_in
from shapeir.files.writing import has_new_data_file, restore_weights

MAX_SECONDS = 300
"""How long one load or one run may take."""

_ANSWER = "shapeir.commands.verify.child:answer"
_MAX_MESSAGE = 400
_MAX_KEPT_BYTES = 1 << 16
_MIN_MAPPED_ELEMENTS = 1 << 16
_NODE = re.compile(r"Name:'(.*?)' Status Message|Node \((.*?)\) Op \(")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|cpp|h):\d+ (?:.*? was false\. )?"
    r"|(?:Exception from|Check '.*?' failed at) \S+:\d+:"  # OpenVINO's
    r"|(?s:FrontEnd API failed with .*Summary:\s*-- )|To facilitate the conversion of (?s:.*)"
)


class Ending(Enum):
    DONE = auto()
    ERROR = auto()
    CRASH = auto()
    TIMEOUT = auto()


@dataclass(frozen=True)
class Answer:
    ending: Ending
    trace: Sequence[Any] = ()
    message: str = ""

    @property
    def node(self) -> str | None:
        """The name of the innermost node that the message blames."""
        return next((a or b for a, b in reversed(_NODE.findall(self.message))), None)

    @property
    def brief_message(self) -> str:
        """The runtime's message, less the nodes that only passed a failure on."""
        message = self.message.rpartition("Status Message: ")[2]
        return message if len(message) <= _MAX_MESSAGE else f"{message[:_MAX_MESSAGE]}..."


def runtime_version(user: str = "verify") -> str:
    """Return the installed onnxruntime's version, or raise with how to install it."""
    if util.find_spec("onnxruntime") is None:
        raise ShapeirError(f"{user} needs onnxruntime: pip install onnxruntime")
    names = ("onnxruntime", "onnxruntime-gpu")
    found = (package.version for name in names for package in metadata.distributions(name=name))
    return next(found, "")


class Runtime:
    """Holds one model at a time. It writes only in `folder`, and starts again after a crash."""

    def __init__(self, folder: Path, provider: str = "") -> None:
        """With the `provider` of a backend, every model runs on that and not on the CPU."""
        self._provider = provider
        self._path = folder / f"{folder.name}.onnx"  # a name that no file of weights has
        self._data_folder: str | None = None
        self._optimised = self._is_loaded = False
        self._child: processes.Child | None = None

    def load(self, file: ModelFile, proto: onnx.ModelProto, optimised: bool = False) -> Answer:
        """Load `proto`, which is an edited copy of the model in `file` and is changed here."""
        self._write(file, proto, in_place=not self._provider)
        self._optimised = optimised
        return self._reload()

    def load_unchanged(self, file: ModelFile, optimised: bool = False) -> Answer:
        return self.load(file, copy_of(file.proto), optimised)

    def run(self, output: str, feeds: Mapping[str, Any]) -> Answer:
        return self._run(feeds, "run", output)

    def outputs(self, feeds: Mapping[str, Any]) -> Answer:
        """Run the model. The trace is its outputs, in their order."""
        return self._run(feeds, "outputs")

    def providers(self) -> Answer:
        """The trace is the providers that are installed, and all that onnxruntime knows."""
        return self._ask("providers")

    def assignment(self, feeds: Mapping[str, Any]) -> Answer:
        """Run the model on a provider. The trace has each node's provider, operator and name."""
        return self._run(feeds, "assignment")

    def measure(self, file: ModelFile, feeds: Mapping[str, Any]) -> Answer:
        """Run the model as it is. The trace is the process's peak in bytes, before and after."""
        self._write(file, copy_of(file.proto))
        if (idle := self._ask("idle")).ending is not Ending.DONE:
            return idle
        inputs = (dict(feeds), _foreign_arrays(feeds))
        answer = self._ask("measure", str(self._path), self._data_folder, *inputs)
        return replace(answer, trace=(*idle.trace, *answer.trace))

    def step(
        self,
        file: ModelFile,
        proto: onnx.ModelProto,
        inputs: Mapping[str, Stored],
        path: Path,
        may_keep: bool,
    ) -> Answer:
        """Run one node of `file`, beside the loaded model. The trace is where its outputs are.

        The session is kept for like nodes, unless it holds weights.
        """
        folder = _point_at_real_files(file, proto)
        restore_weights(file, proto)
        model = proto.SerializeToString()
        is_kept = may_keep and folder is None and len(model) <= _MAX_KEPT_BYTES
        return self._ask("step", model, folder and str(folder), inputs, path, is_kept)

    def save_optimised(self, file: ModelFile) -> Path | None:
        """Write the model as default optimisation leaves it, if that works."""
        self._write(file, copy_of(file.proto))
        target = self._path.with_name("optimised.onnx")
        answer = self._ask("optimise", str(self._path), self._data_folder, str(target))
        return target if answer.ending is Ending.DONE else None

    def close(self) -> None:
        self._is_loaded = False
        if self._child:
            self._child.stop()
            self._child = None

    def _write(self, file: ModelFile, proto: onnx.ModelProto, in_place: bool = False) -> None:
        if has_new_data_file(file):
            self._data_folder = None
            write_model(file, proto, self._path)
            return
        folder = _point_at_real_files(file, proto)
        if in_place and folder is None:
            folder = _point_at_own_file(file, proto)
        self._data_folder = str(folder) if folder else None
        write_model(replace(file, folder=None), proto, self._path)

    def _run(self, feeds: Mapping[str, Any], *request: str) -> Answer:
        if not self._is_loaded and (loaded := self._reload()).ending is not Ending.DONE:
            return loaded
        return self._ask(*request, dict(feeds), _foreign_arrays(feeds))

    def _reload(self) -> Answer:
        answer = self._ask("load", str(self._path), self._data_folder, self._optimised)
        self._is_loaded = answer.ending is Ending.DONE
        return answer

    def _ask(self, *request: object) -> Answer:
        if self._child is None:
            variables = {"ORT_DISABLE_TELEMETRY": "1", "SHAPEIR_BACKEND": self._provider}
            self._child = processes.start(_ANSWER, is_quiet=True, **variables)
        try:
            trace, error = self._child.ask(request, MAX_SECONDS)
        except TimeoutError:
            self.close()
            return Answer(Ending.TIMEOUT, message=f"it takes more than {MAX_SECONDS} seconds")
        except processes.DiedError as death:
            self.close()
            name = OPENVINO if self._provider == OPENVINO else "onnxruntime"
            return Answer(Ending.CRASH, message=f"{name} crashed: its process {death}")
        if error is None:
            return Answer(Ending.DONE, trace)
        return Answer(Ending.ERROR, message=" ".join(_NOISE.sub("", error).split()))


@contextmanager
def new_runtime(provider: str = "") -> Iterator[Runtime]:
    """Give a runtime whose process and folder are gone when the block ends."""
    with (
        TemporaryDirectory(prefix="shapeir-") as folder,
        closing(Runtime(Path(folder), provider)) as runtime,
    ):
        yield runtime


def copy_of(proto: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    return copy


def _foreign_arrays(feeds: Mapping[str, Any]) -> dict[str, tuple[Any, int]]:
    """Return the bytes and type of each array whose dtype numpy lacks, such as bfloat16."""
    return {
        name: as_raw_data(array)
        for name, array in feeds.items()
        if isinstance(array, np.ndarray) and array.dtype.isbuiltin == 2
    }


def _point_at_real_files(file: ModelFile, proto: onnx.ModelProto) -> Path | None:
    """Name external data by where its links lead, and return the folder that those are in."""
    external = [tensor for tensor in tensors_in(proto) if tensor.data_location == tensor.EXTERNAL]
    if not external:
        return None
    if file.folder is None:
        raise ShapeirError(
            f"cannot run the model: tensor '{external[0].name}' has external data that is not "
            "loaded; give the path of the model's file, or load the model with its data"
        )
    paths = []
    for tensor in external:
        try:
            paths.append(file.folder.find(reference_of(tensor).location).path.resolve())
        except ExternalDataError as error:
            raise ShapeirError(f"cannot run the model: tensor '{tensor.name}' {error}") from None
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    for tensor, path in zip(external, paths):
        entry = next(item for item in tensor.external_data if item.key == "location")
        entry.value = path.relative_to(folder).as_posix()
    return folder


def _point_at_own_file(file: ModelFile, proto: onnx.ModelProto) -> Path | None:
    """Name large inline weights as external data in the model's file, and return its folder.

    The runtime then maps them, and reads only the parts that it needs.
    """
    folder = None
    for tensor in proto.graph.initializer:
        if file.payloads is None or math.prod(tensor.dims) < _MIN_MAPPED_ELEMENTS:
            continue
        place = file.payloads.place_of(tensor.raw_data)
        if place and str(place[0]).isprintable():  # protobuf takes only names in UTF-8
            path, offset = place
            folder, tensor.data_location = path.parent, tensor.EXTERNAL
            tensor.ClearField("raw_data")
            tensor.ClearField("external_data")
            tensor.external_data.add(key="location", value=path.name)
            tensor.external_data.add(key="offset", value=str(offset))
    return folder
