"""A model or a Python function, as something that turns feeds into named outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, TypeAlias

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.rounding import round_float16
from shapeir.commands.verify.runtime import RunError, Runtime
from shapeir.graph import Graph

Tensors: TypeAlias = Mapping[str, Any]

Run: TypeAlias = Callable[[Tensors], Tensors]
"""Returns the outputs for some feeds, or raises `RunError`."""


def model_run(runtime: Runtime, graph: Graph, optimised: bool = False) -> Run:
    """Load a model as it is. The result is good until `runtime` loads another."""
    runtime.load_unchanged(graph.file, optimised)
    return runtime.outputs


def rounded_run(runtime: Runtime, inference: Inference) -> Run:
    """Like `model_run` without optimisation, but every float16 tensor is rounded, as on a GPU."""
    file = inference.graph.file
    model = deepcopy(file.proto)
    round_float16(inference, model)
    runtime.load(file, model)
    return runtime.outputs


def function_run(function: Callable[[dict[str, Any]], Any], names: Sequence[str]) -> Run:
    """Wrap a function that returns a dict, a sequence in the order of `names`, or one array."""

    def run(feeds: Tensors) -> Tensors:
        try:
            results = function(deepcopy(dict(feeds)))  # it may write to its inputs
        except Exception as error:
            raise RunError(f"the function raised {type(error).__name__}: {error}") from error
        if isinstance(results, Mapping):
            return results
        if results is None:
            raise RunError("the function returned None")
        results = results if isinstance(results, list | tuple) else [results]
        if len(results) != len(names):
            raise RunError(
                f"the model has {len(names)} outputs and the function returned {len(results)}; "
                "return a dict to compare only some"
            )
        return dict(zip(names, results))

    return run
