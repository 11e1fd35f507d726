"""The values of tensors that no input decides, and whether their rows are equal."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from shapeir.commands.fix.dynamic.frozen import Frozen
from shapeir.graph import Node
from shapeir.inference import Use, Whole

_MAX_ELEMENTS = 1 << 25


class Constants:
    """Computes constants on request, each once."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self._values: dict[str, NDArray[Any] | None] = {"": None}

    def value(self, tensor: str) -> NDArray[Any] | None:
        """Return the elements of a tensor, or None if they cannot be computed at a fair cost."""
        pending = [tensor]
        while pending:
            name = pending[-1]
            if name in self._values:
                pending.pop()
            elif (node := self._settle(name)) is not None:
                sources = node.bodies[""].outputs if node.is_function_call else node.inputs
                if missing := [source for source in sources if source not in self._values]:
                    pending += missing
                elif node.is_function_call:
                    self._values.update(zip(node.outputs, map(self._values.get, sources)))
                else:
                    self._values.update(dict.fromkeys(node.outputs) | self._run(node))
                self._values[""] = None  # an omitted output has no value
        return self._values[tensor]

    def is_uniform(self, tensor: str, axis: int) -> bool:
        """Return whether a tensor is made by repeating one slice all along an axis."""
        frozen, pending, seen = self.frozen, [(tensor, axis)], set()
        while pending:
            name, axis = pair = pending.pop()
            if pair in seen or frozen.dims(name)[axis] == 1:
                continue
            seen.add(pair)
            node = frozen.graph.producers[name]
            axes = frozen.axes(node) if node.is_operator else None
            if axes is None or isinstance(term := axes.output(node.outputs.index(name)), Whole):
                return False
            links = axes.sources(node.outputs.index(name), axis)
            if term[axis].label is None or any(link.use is not Use.KEPT for link in links):
                return False
            pending += [(node.inputs[link.input], link.axis) for link in links]
        return True

    def _settle(self, tensor: str) -> Node | None:
        """Store a value that needs no operator to run. Otherwise return that operator."""
        frozen, node = self.frozen, self.frozen.graph.producers[tensor]
        shape = frozen.value(tensor).shape
        dims = [dim for dim in frozen.dims(tensor) if isinstance(dim, int)]
        is_small = shape.has_rank and len(dims) == shape.rank and prod(dims) <= _MAX_ELEMENTS
        is_fixed = frozen.dependence.is_from_sizes(tensor)
        if node.is_function_call:
            return node
        if not is_small or not is_fixed or node.bodies or node.domain:
            self._values[tensor] = None
        elif frozen.graph.tensor(tensor).is_constant:
            self._values[tensor] = frozen.graph.constant(tensor)
        elif (numbers := frozen.numbers(tensor)) is not None:
            dtype = helper.tensor_dtype_to_np_dtype(shape.dtype)
            self._values[tensor] = np.array(numbers).astype(dtype).reshape(dims)
        else:
            return node
        return None

    def _run(self, node: Node) -> dict[str, NDArray[Any]]:
        from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

        feeds = {
            own: self._values[name] for own, name in zip(node.proto.input, node.inputs) if name
        }
        if any(value is None for value in feeds.values()):
            return {}
        try:
            evaluator = ReferenceEvaluator(node.proto, opsets=dict(node.body.opsets))
            with np.errstate(all="ignore"):  # a model may well take the logarithm of 0
                return dict(zip(node.outputs, map(np.asarray, evaluator.run(None, feeds))))
        except Exception:  # the evaluator lacks many cases, and has no error type of its own
            return {}
