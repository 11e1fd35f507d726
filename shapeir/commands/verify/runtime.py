"""onnxruntime in a process of its own, so that a crash or a hang is only a result."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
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
from shapeir.graph.attributes import text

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


class RunError(ShapeirError):
    """A model did not load or run, or a function raised."""


class Ending(Enum):
    ERROR = auto()
    CRASH = auto()
    TIMEOUT = auto()


@dataclass(eq=False)
class SessionError(RunError):
    """The runtime did not do what it was asked."""

    ending: Ending
    message: str  # in full

    @property
    def node(self) -> str:
        """The name of the innermost node that the message blames, if any."""
        return next((a or b for a, b in reversed(_NODE.findall(self.message))), "")

    def __str__(self) -> str:
        """Return the runtime's message, less the nodes that only passed a failure on."""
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
    """Holds one model at a time. It writes only in `folder`, and starts again after a crash.

    A request that fails raises `SessionError`.
    """

    def __init__(self, folder: Path, provider: str = "") -> None:
        """With the `provider` of a backend, every model runs on that and not on the CPU."""
        self._provider = provider
        self._path = folder / f"{folder.name}.onnx"  # a name that no file of weights has
        self._data_folder: str | None = None
        self._outputs: Sequence[str] = ()
        self._optimised = self._is_loaded = False
        self._child: processes.Child | None = None

    def load(self, file: ModelFile, proto: onnx.ModelProto, optimised: bool = False) -> None:
        """Load `proto`, which is an edited copy of the model in `file` and is changed here."""
        self._write(file, proto, in_place=not self._provider)
        self._outputs = [text(value.name) for value in proto.graph.output]
        self._optimised, self._is_loaded = optimised, False
        self._ensure_loaded()

    def load_unchanged(self, file: ModelFile, optimised: bool = False) -> None:
        self.load(file, deepcopy(file.proto), optimised)

    def trace(self, output: str, feeds: Mapping[str, Any]) -> list[Any]:
        """Run the model for one output, and return its elements."""
        return self._run(feeds, "trace", output)

    def outputs(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self._outputs, self._run(feeds, "outputs")))

    def providers(self) -> list[list[str]]:
        """Return the providers that are installed, and all that onnxruntime knows."""
        return self._ask("providers")

    def assignment(self, feeds: Mapping[str, Any]) -> list[tuple[str, str, str]]:
        """Run the model on a provider. Return each node's provider, operator and name."""
        return self._run(feeds, "assignment")

    def measure(self, file: ModelFile, feeds: Mapping[str, Any]) -> list[int]:
        """Run the model as it is. Return the process's peak in bytes, before and after."""
        self._write(file, deepcopy(file.proto))
        idle = self._ask("idle")
        inputs = (dict(feeds), _foreign_arrays(feeds))
        return idle + self._ask("measure", str(self._path), self._data_folder, *inputs)

    def step(
        self,
        file: ModelFile,
        proto: onnx.ModelProto,
        inputs: Mapping[str, Stored],
        path: Path,
        may_keep: bool,
    ) -> list[Stored]:
        """Run one node of `file`, beside the loaded model. Return where its outputs are.

        The session is kept for like nodes, unless it holds weights.
        """
        folder = _point_at_real_files(file, proto)
        restore_weights(file, proto)
        model = proto.SerializeToString()
        is_kept = may_keep and folder is None and len(model) <= _MAX_KEPT_BYTES
        return self._ask("step", model, folder and str(folder), inputs, path, is_kept)

    def save_optimised(self, file: ModelFile) -> Path:
        """Write the model as default optimisation leaves it."""
        self._write(file, deepcopy(file.proto))
        target = self._path.with_name("optimised.onnx")
        self._ask("optimise", str(self._path), self._data_folder, str(target))
        return target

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

    def _run(self, feeds: Mapping[str, Any], *request: str) -> list[Any]:
        self._ensure_loaded()
        return self._ask(*request, dict(feeds), _foreign_arrays(feeds))

    def _ensure_loaded(self) -> None:
        if not self._is_loaded:
            self._ask("load", str(self._path), self._data_folder, self._optimised)
            self._is_loaded = True

    def _ask(self, *request: object) -> list[Any]:
        if self._child is None:
            variables = {"ORT_DISABLE_TELEMETRY": "1", "SHAPEIR_BACKEND": self._provider}
            self._child = processes.start(_ANSWER, is_quiet=True, **variables)
        try:
            results, error = self._child.ask(request, MAX_SECONDS)
        except TimeoutError:
            self.close()
            message = f"it takes more than {MAX_SECONDS} seconds"
            raise SessionError(Ending.TIMEOUT, message) from None
        except processes.DiedError as death:
            self.close()
            name = OPENVINO if self._provider == OPENVINO else "onnxruntime"
            raise SessionError(Ending.CRASH, f"{name} crashed: its process {death}") from None
        if error is not None:
            raise SessionError(Ending.ERROR, " ".join(_NOISE.sub("", error).split()))
        return [*results]


@contextmanager
def new_runtime(provider: str = "") -> Iterator[Runtime]:
    """Give a runtime whose process and folder are gone when the block ends."""
    with (
        TemporaryDirectory(prefix="shapeir-") as folder,
        closing(Runtime(Path(folder), provider)) as runtime,
    ):
        yield runtime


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
