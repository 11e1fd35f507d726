"""The variants of functions whose calls need other types."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, count

import onnx

from shapeir.graph.attributes import text
from shapeir.graph.functions import FunctionId, all_nodes, callee, id_of, nested_nodes
from shapeir.inference.control import closure


class Variants:
    """Calls that need the same nodes share a variant. The first may take the function's place."""

    def __init__(self, model: onnx.ModelProto, suffix: str) -> None:
        self._suffix = suffix
        self._taken = {text(function.name) for function in model.functions}
        self._uncalled = {*map(id_of, model.functions)} - {*_reached(model, ())}
        self._names: dict[bytes, str] = {}
        self._variants: dict[FunctionId, list[onnx.FunctionProto]] = {}

    def name_of(self, function: onnx.FunctionProto) -> str:
        """Return the name by which to call an edited copy of a function."""
        content = function.SerializeToString()
        if content not in self._names:
            self._variants.setdefault(id_of(function), []).append(function)
            stem = text(function.name).encode(errors="backslashreplace").decode()
            numbered = (f"{stem}_{self._suffix}_{number}" for number in count(2))
            names = chain([f"{stem}_{self._suffix}"], numbered)
            function.name = next(name for name in names if name not in self._taken)
            self._names[content] = function.name
            self._taken.add(function.name)
        return self._names[content]

    def write(self, model: onnx.ModelProto) -> None:
        """Add the variants to the model that calls them, and drop what they replace."""
        model.functions.extend(each for variants in self._variants.values() for each in variants)
        replaced = self._variants.keys() - {*_reached(model, self._uncalled)}
        names = {id_of(self._variants[old][0]): old[1] for old in replaced}
        for index in reversed(range(len(model.functions))):
            if id_of(model.functions[index]) in replaced:
                del model.functions[index]
        for node in all_nodes(model) if names else ():
            if callee(node) in names:
                node.op_type = names[callee(node)]
        for function in model.functions:
            if id_of(function) in names:
                function.name = names[id_of(function)]


def _reached(model: onnx.ModelProto, others: Iterable[FunctionId]) -> list[FunctionId]:
    """Return all that the main graph and some other functions call."""
    nodes = {id_of(function): function.node for function in model.functions}
    first = (*map(callee, nested_nodes(model.graph.node)), *others) if nodes else ()
    return closure(first, lambda name: map(callee, nested_nodes(nodes.get(name, ()))))
