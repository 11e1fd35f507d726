"""Recording each operator that a module runs, with its submodule and its line."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, takewhile
from traceback import walk_stack
from types import FrameType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.pytorch.signature import leaves
from shapeir.commands.verify.real_inputs import numpy_dtype
from shapeir.commands.verify.recording import Observed, Recording
from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.graph import Graph
from shapeir.graph.provenance import Frame
from shapeir.tensor import DType


class PlainMode(TorchFunctionMode):  # type: ignore[misc]
    """Like an export, any mode turns off `nn.Transformer`'s fast path, which zeroes padding."""

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return call(*args, **(kwargs or {}))

    def kept(self, result: Any) -> Any:
        """Return what stands for one of the module's results after the run."""
        return _array(result).copy()


@dataclass(frozen=True)
class Call:
    """How a tensor was made."""

    submodule: str  # empty for the module itself
    operator: str
    reads: Sequence[Observed]
    frames: Sequence[Frame]


class Watcher(PlainMode):
    """Records each operator's results at once, before another operator can write to them."""

    def __init__(self, module: torch.nn.Module, recording: Recording) -> None:
        super().__init__()
        self.module, self.recording = module, recording
        self.calls: dict[Observed, Call] = {}
        self.weights: set[Observed] = set()
        self._stored = {
            t: name for name, t in (*module.named_buffers(), *module.named_parameters())
        }
        self._newest = WeakIdKeyDictionary()  # the entry of each tensor that is alive
        self._running = [""]
        self._counts: Counter[str] = Counter()

    def hook(self) -> None:
        for name, part in self.module.named_modules():
            if not isinstance(part, torch.jit.ScriptModule):
                part.register_forward_pre_hook(partial(self._enter, name), prepend=True)
                part.register_forward_hook(self._leave, always_call=True)

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        reads = [*filter(None, map(self.kept, _tensors([args, kwargs])))]
        result = call(*args, **(kwargs or {}))
        operator, submodule = getattr(call, "__name__", "call").strip("_"), self._running[-1]
        for tensor in _tensors(args[0] if operator == "setitem" else result):
            if entry := self._add(f"{submodule}/{operator}".lstrip("/"), tensor):
                self.calls[entry] = Call(submodule, operator, reads, _frames())
        return result

    def kept(self, result: Any) -> Observed | None:
        """Return a tensor's entry. One that no operator made is a weight or an input."""
        tensor = torch.as_tensor(result) if not torch.is_tensor(result) else result
        if tensor not in self._newest:
            entry = self._add(self._stored.get(tensor, "input"), tensor)
            self.weights.update([entry] if entry and tensor in self._stored else ())
        newest: Observed | None = self._newest[tensor]
        return newest

    def _add(self, name: str, tensor: torch.Tensor) -> Observed | None:
        count = self._counts[name]
        self._counts[name] += 1
        array = _array(tensor)
        if tensor.dtype is torch.bfloat16 and DType.BFLOAT16 in ARRAY_DTYPES:
            array = array.astype(numpy_dtype(DType.BFLOAT16))  # its rounding is no fault
        entry = self.recording.add(f"{name}_{count}" if count else name, array)
        self._newest[tensor] = entry
        return entry

    def _enter(self, name: str, *_: object) -> None:
        self._running.append(name)

    def _leave(self, *_: object) -> None:
        self._running.pop()


class ModuleFlow(Dataflow):
    """A module has no graph, but its run shows what each tensor was made from."""

    def __init__(self, watcher: Watcher, output: Observed | None, graph: Graph) -> None:
        self.calls, self._weights = watcher.calls, watcher.weights
        self._operators = {_plain(node.op_type): node.operator for node in graph.operators()}
        super().__init__(watcher.recording)
        self._reads.update((entry, call.reads) for entry, call in self.calls.items())
        self.ends = [output] if isinstance(output, Observed) else []

    def operator(self, entry: Observed) -> str | None:
        """Return the operator of the model that has the name of torch's, if there is one."""
        call = self.calls.get(entry)
        return self._operators.get(_plain(call.operator), call.operator) if call else None

    def is_weight(self, entry: Observed) -> bool:
        return entry in self._weights


def _plain(operator: str) -> str:
    """Return what `layer_norm` shares with `LayerNormalization`, or `conv2d` with `Conv`."""
    return re.sub(r"_|\dd|alization", "", operator.lower())


def _tensors(values: Any) -> list[torch.Tensor]:
    return [value for _, value in leaves(values) if torch.is_tensor(value) and not value.is_meta]


def _frames() -> list[Frame]:
    """Return the frames between the operator and the call of the module, innermost first."""
    stack = dropwhile(_is_ours, walk_stack(inspect.currentframe()))
    inside = takewhile(lambda place: not _is_ours(place), stack)
    return [(frame.f_code.co_filename, line) for frame, line in inside]


def _is_ours(place: tuple[FrameType, int]) -> bool:
    return place[0].f_globals.get("__package__") == __package__


def _array(value: Any) -> NDArray[Any]:
    """Return a value as an array, which may share its memory."""
    if not torch.is_tensor(value):
        return np.asarray(value)
    value = value.dequantize() if value.is_quantized else value.to_dense()
    if value.is_floating_point() and value.dtype not in (torch.float16, torch.float64):
        value = value.float()  # numpy has no bfloat16
    return np.asarray(value.numpy(force=True))
