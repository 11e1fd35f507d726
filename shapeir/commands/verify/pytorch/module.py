"""Running a PyTorch module on a model's feeds."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.pytorch.signature import (
    CACHE,
    USE_A_FUNCTION,
    Tree,
    bindings,
    leaves,
    matched,
)
from shapeir.commands.verify.pytorch.state import state_kept
from shapeir.commands.verify.pytorch.watching import ModuleFlow, PlainMode, Watcher
from shapeir.commands.verify.recording import Recording
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.findings import Finding
from shapeir.findings.runs import NOT_VERIFIED
from shapeir.tensor import DType
from shapeir.wording import counted, listed

_ANY_SIGNATURE = inspect.signature(lambda *inputs: None)
_HALVES = {torch.float16: DType.FLOAT16, torch.bfloat16: DType.BFLOAT16}


class ModuleReference:
    """Runs a module in eval mode and without gradients, each time from the same state."""

    def __init__(self, module: torch.nn.Module, inference: Inference) -> None:
        self.module = module = _unwrapped(module)
        self._graph = graph = inference.graph
        inputs = [node.outputs[0] for node in graph.inputs]
        self._outputs = {name: inference.value(name).type for name in graph.main.outputs}
        self._signature = _signature(module)
        self._bindings = bindings(self._signature, inputs)
        weights = [*module.parameters()] or [*module.buffers()]
        floats = [weight.dtype for weight in weights if weight.is_floating_point()]
        self._float = floats[0] if floats else None
        self._device = next((weight.device for weight in weights if not weight.is_meta), "cpu")
        self._may_train = any(part.training for part in module.modules())
        self._has_run = False
        self.dtypes = {_HALVES[dtype] for dtype in floats if dtype in _HALVES}
        self.findings: list[Finding] = []

    def run(self, feeds: Tensors) -> Tensors:
        results = self._results(feeds, PlainMode())
        outputs = matched(results, self._outputs)
        missing = listed([f"'{name}'" for name in self._outputs if name not in outputs])
        unmatched = (
            f"no match for {missing} is clear among the module's {counted(len(results), 'result')}"
        )
        if not outputs:
            raise RunError(f"{unmatched}: {USE_A_FUNCTION}")
        if not self._has_run:
            self._has_run = True
            if missing:
                message = f"some outputs were not compared, because {unmatched}"
                self.findings.append(NOT_VERIFIED.at(None, message, help=USE_A_FUNCTION))
            if self._may_train and self._trains(feeds, results):
                message = (
                    "the module is in training mode, which changes its outputs, "
                    "so it was compared in eval mode"
                )
                help = "call module.eval() before you export it and before you verify it"
                self.findings.append(NOT_VERIFIED.at(None, message, help=help))
        return outputs

    def watched(self, feeds: Tensors, output: str, recording: Recording) -> ModuleFlow:
        """Run the module once more, and keep all that it computes."""
        watcher = Watcher(self.module, recording)
        with state_kept(self.module):  # which removes the hooks
            watcher.hook()
            results = self._results(feeds, watcher)
        return ModuleFlow(watcher, matched(results, self._outputs).get(output), self._graph)

    def _trains(self, feeds: Tensors, results: Tensors) -> bool:
        """Return whether the mode that the module is in gives other results than eval mode."""
        try:
            with torch.random.fork_rng(devices=[]):
                found = self._results(feeds, PlainMode(), in_eval_mode=False)
        except RunError:  # as a BatchNorm does on one row
            return True
        return Tolerance().difference([*found.values()], [*results.values()]) is not None

    def _results(self, feeds: Tensors, mode: PlainMode, in_eval_mode: bool = True) -> Tensors:
        errors = []
        for binding in self._bindings:
            with state_kept(self.module), torch.no_grad():
                for part in self.module.modules() if in_eval_mode else ():
                    part.training = False  # `eval()` may be overridden to do more
                try:
                    args, kwargs = self._arguments(binding, feeds)
                    with mode:
                        result = self.module(*args, **kwargs)
                    results = {path: mode.kept(value) for path, value in leaves(result)}
                except Exception as error:
                    errors.append(error)
                    continue
            self._bindings = [binding]
            return results
        call = ", ".join(f"{name}={tree!r}" for name, tree in self._bindings[0].items())
        call = "" if self._has_run else f" in forward({call})"
        message = f"the module raised {type(errors[0]).__name__}{call}: {errors[0]}"
        raise RunError(message) from errors[0]

    def _arguments(
        self, binding: Mapping[str, Tree], feeds: Tensors
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        bound = self._signature.bind_partial()
        bound.arguments.update((name, self._filled(tree, feeds)) for name, tree in binding.items())
        if CACHE in binding and "Cache" in str(self._signature.parameters[CACHE].annotation):
            bound.arguments[CACHE] = _cache(bound.arguments[CACHE])
        return bound.args, bound.kwargs

    def _filled(self, tree: Tree, feeds: Tensors) -> Any:
        if isinstance(tree, dict):
            return {key: self._filled(branch, feeds) for key, branch in tree.items()}
        if isinstance(tree, tuple):
            return tuple(self._filled(branch, feeds) for branch in tree)
        feed = feeds[tree]
        return [*map(self._tensor, feed)] if isinstance(feed, list) else self._tensor(feed)

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        """Return a copy, which the module may write to."""
        tensor = torch.from_numpy(array.copy())
        if tensor.is_floating_point():
            return tensor.to(self._device, self._float)
        is_narrowed = tensor.dtype is torch.int32  # many of torch's operators need int64
        return tensor.to(self._device, torch.int64 if is_narrowed else None)


def _unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """Return the module inside `torch.compile` and `DataParallel`, which hide its parameters."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    return _unwrapped(module._orig_mod) if "_orig_mod" in dict(module.named_children()) else module


def _signature(module: torch.nn.Module) -> inspect.Signature:
    try:
        return inspect.signature(module.forward)
    except ValueError:  # a traced module has none
        return _ANY_SIGNATURE


def _cache(layers: Sequence[Sequence[torch.Tensor]]) -> Any:
    """Return the cache of Hugging Face that holds the keys and the values of some layers."""
    if not (transformers := sys.modules.get("transformers")):
        return layers
    own, cross = transformers.DynamicCache(), transformers.DynamicCache()
    for index, (key, value, *encoded) in enumerate(layers):
        own.update(key, value, index)
        if encoded:
            cross.update(*encoded, index)
    return transformers.EncoderDecoderCache(own, cross) if len(cross) else own
