"""onnxruntime in a process of its own, so that a crash or a hang is only a result."""

from __future__ import annotations

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from importlib import metadata, util
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from shapeir.errors import ShapeirError
from shapeir.files import ModelFile, write_model
from shapeir.files.external import ExternalDataError, reference_of
from shapeir.files.tensors import tensors_in

MAX_SECONDS = 300
"""How long one load or one run may take."""

_NODE = re.compile(r"Name:'(.*?)' Status Message|Node \((.*?)\) Op \(")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|cpp|h):\d+ (?:.*? was false\. )?"
)


class Ending(Enum):
    DONE = auto()
    ERROR = auto()
    CRASH = auto()
    TIMEOUT = auto()


@dataclass(frozen=True)
class Answer:
    ending: Ending
    trace: Sequence[int] = ()
    message: str = ""

    @property
    def node(self) -> str | None:
        """The name of the innermost node that the message blames."""
        return next((a or b for a, b in reversed(_NODE.findall(self.message))), None)


def runtime_version() -> str:
    """Return the installed onnxruntime's version, or raise with how to install it."""
    if util.find_spec("onnxruntime") is None:
        raise ShapeirError("verify needs onnxruntime: pip install 'shapeir[runtime]'")
    names = ("onnxruntime", "onnxruntime-gpu")
    found = (each.version for name in names for each in metadata.distributions(name=name))
    return next(found, "")


class Runtime:
    """Holds one model at a time. It writes only in `folder`, and starts again after a crash."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "model.onnx"
        self._data_folder = folder
        self._process: subprocess.Popen[bytes] | None = None

    def load(self, file: ModelFile, proto: onnx.ModelProto) -> Answer:
        """Load `proto`, which is an edited copy of the model in `file` and is changed here."""
        self._data_folder = _point_at_real_files(file, proto) or self._path.parent
        write_model(replace(file, folder=None), proto, self._path)
        return self._reload()

    def run(self, output: str, feeds: Mapping[str, Any]) -> Answer:
        if self._process is None and (loaded := self._reload()).ending is not Ending.DONE:
            return loaded
        arrays = {name: each for name, each in feeds.items() if isinstance(each, np.ndarray)}
        foreign = {
            name: helper.np_dtype_to_tensor_dtype(each.dtype)
            for name, each in arrays.items()
            if each.dtype.isbuiltin == 2  # added to numpy by a package, as bfloat16 is
        }
        return self._ask("run", output, dict(feeds), foreign)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()
            self._process = None

    def _reload(self) -> Answer:
        return self._ask("load", str(self._path), str(self._data_folder))

    def _ask(self, *request: object) -> Answer:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        timer = threading.Timer(MAX_SECONDS, process.kill)
        timer.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            trace, error = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            if timer.finished.wait(0.1):
                return Answer(Ending.TIMEOUT, message=f"it takes more than {MAX_SECONDS} seconds")
            return Answer(Ending.CRASH, message=f"onnxruntime crashed ({_cause_of_death(status)})")
        finally:
            timer.cancel()
        if error is None:
            return Answer(Ending.DONE, trace)
        return Answer(Ending.ERROR, message=" ".join(_NOISE.sub("", error).split()))

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
        )


def _cause_of_death(status: int) -> str:
    return (signal.strsignal(-status) or "").lower() if status < 0 else f"exit status {status}"


def _point_at_real_files(file: ModelFile, proto: onnx.ModelProto) -> Path | None:
    """Name external data by where its links lead, and return the folder that those are in."""
    external = [each for each in tensors_in(proto) if each.data_location == each.EXTERNAL]
    if not external or file.folder is None:
        return None
    paths = []
    for tensor in external:
        try:
            paths.append(file.folder.find(reference_of(tensor).location).path.resolve())
        except ExternalDataError as error:
            raise ShapeirError(f"cannot run the model: tensor '{tensor.name}' {error}") from None
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    for tensor, path in zip(external, paths):
        entry = next(each for each in tensor.external_data if each.key == "location")
        entry.value = path.relative_to(folder).as_posix()
    return folder
