"""A model's nodes and tensors as columns of numbers."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from shapeir.analysis.shapes import Inference
from shapeir.dims import Symbol
from shapeir.graph import Node
from shapeir.graph.nodes import Body, Operation
from shapeir.graph.provenance import module_path
from shapeir.reports.page.tables import Choice, Table, Tables
from shapeir.reports.page.values import attribute_rows, value_fields
from shapeir.tensor import TensorShape, Type

_DEEPEST_MODULE = 32
_BRANCHES = {"then_branch": "then", "else_branch": "else"}


class Structure:
    """Numbers the nodes in running order, and the tensors in the order of their producers."""

    def __init__(self, inference: Inference) -> None:
        self._inference, graph = inference, inference.graph
        self._nodes = [*dict.fromkeys((*_walk(graph.main), *graph.by_key.values()))]
        self.nodes = {node.key: number for number, node in enumerate(self._nodes)}
        self._made = [
            (name, number)
            for number, node in enumerate(self._nodes)
            for name in node.outputs
            if name
        ]
        self.tensors = {name: number for number, (name, _) in enumerate(self._made)}

    def start_of(self, node: Node) -> int:
        """Return the number of the first node inside this one, or else its own."""
        inner = (inner for body in node.bodies.values() for inner in _walk(body))
        return self.nodes[next(inner, node).key]

    def choices(self) -> Iterator[Choice]:
        """Yield each size that an If leaves open, as its branches give different ones."""
        value, maker = self._inference.value, self._inference.maker
        for node in self._nodes:
            results = [body.outputs for _, body in _branches_of(node)]
            if len(results) < 2 or not node.inputs or not (test := value(node.inputs[0]).integers):
                continue
            for names in zip(node.outputs, *results):
                kinds = [value(name).type for name in names]
                shapes = [kind for kind in kinds if isinstance(kind, TensorShape) and kind.has_rank]
                for size, *either in zip(*shapes) if len(shapes) == len(names) else ():
                    if isinstance(size, Symbol) and maker(size) is node and size not in either:
                        yield Choice(size, test[0], *either)

    def fields(self, tables: Tables) -> dict[str, Any]:
        modules: Table[tuple[str, ...]] = Table(lambda path: [*map(tables.text, path)])
        settings: Table[Operation | None] = Table(lambda each: attribute_rows(each, tables))
        nodes, inference = self._nodes, self._inference
        names = [name for name, _ in self._made]
        return {
            "nodes": {
                "names": [part for node in nodes for part in tables.name(node.key)],
                "operators": [tables.text(node.op_type) for node in nodes],
                "modules": [modules(_module_of(node)) for node in nodes],
                "attributes": [settings(_operation_of(node)) for node in nodes],
                "reads": [self._reads(node) for node in nodes],
            },
            "tensors": {
                "names": [part for name in names for part in tables.name(name)],
                "producers": [producer for _, producer in self._made],
                "types": [*map(tables.type, self._types())],
                # Before the contract simplifies them, types rest on earlier requirements alone.
                "early": [tables.type(inference.value(name).type) for name in names],
            },
            "modules": modules.rows,
            "attributes": settings.rows,
            "branches": [*self._branches(tables)],
            **value_fields(map(inference.value, names), tables),
        }

    def _branches(self, tables: Tables) -> Iterator[dict[str, Any]]:
        """Yield each branch of each If, with the nodes directly in it and its results."""
        for node in self._nodes:
            for side, body in _branches_of(node):
                condition = self._inference.control.condition(node)
                inside = [self.nodes[inner.key] for inner in _walk(body)]
                yield {
                    "owner": self.nodes[node.key],
                    "side": side,
                    "condition": None if condition is None else tables.formula(condition),
                    "span": (inside[0], inside[-1] + 1) if inside else (0, 0),
                    "nodes": [self.nodes[inner.key] for inner in (*body.initializers, *body.nodes)],
                    "results": [self.tensors.get(name) for name in body.outputs],
                }

    def _types(self) -> Iterator[Type]:
        # `Graph.type_of` searches a node's outputs, which is quadratic for a wide Split.
        unknown = self._inference.graph.type_of("")
        for node in self._nodes:
            kinds = dict(zip(node.outputs, node.shapes))
            yield from (kinds.get(name) or unknown for name in node.outputs if name)

    def _reads(self, node: Node) -> list[int]:
        # A drawing shows only the first few, so the results of the branches take turns.
        returned = chain(*zip_longest(*(body.outputs for body in node.bodies.values())))
        names = dict.fromkeys((*node.inputs, *returned, *node.captures))
        return [self.tensors[name] for name in names if name in self.tensors]


def _operation_of(node: Node) -> Operation | None:
    """The value of a Constant is shown on its wire."""
    return None if node.op_type == "Constant" else node.operation


def _branches_of(node: Node) -> list[tuple[str, Body]]:
    return [(side, node.bodies[name]) for name, side in _BRANCHES.items() if name in node.bodies]


def _module_of(node: Node) -> tuple[str, ...]:
    """Return the path of a node in the outline, where a branch of an If is a module too."""
    path = module_path(node)
    if node.owner and path:
        sides = (side for side, body in _branches_of(node.owner) if body is node.body)
        name = next((f"{side} branch of {path[-1]}" for side in sides), path[-1])
        path = (*_module_of(node.owner), name)
    return path[:_DEEPEST_MODULE]


def _walk(body: Body) -> Iterator[Node]:
    yield from body.inputs
    yield from body.initializers
    for node in body.nodes:
        for inner in node.bodies.values():
            yield from _walk(inner)
        yield node
