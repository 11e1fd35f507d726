"""The piece of a reference that does the work of a piece of the model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from shapeir.commands.extract.drafts import Draft, RecordedRun
from shapeir.graph import Node
from shapeir.graph.cutting import needed_nodes
from shapeir.graph.functions import nested_nodes, subgraphs
from shapeir.graph.naming import free

_MOST_ERROR = 0.1
"""A tensor of the reference stands for one of the model only below this relative error."""

_ROUNDING = 1e-6


class Reference:
    """Cuts a model and its reference at tensors that held the same values."""

    def __init__(self, ours: RecordedRun, theirs: RecordedRun, ends: Mapping[str, str]) -> None:
        """`ends` gives the reference's tensor for each one at which a piece may end."""
        self._ours, self._theirs, graph = ours, theirs, theirs.inference.graph
        outer = {name for name, node in graph.producers.items() if node.body is graph.main}
        self._ends = {name: twin for name, twin in ends.items() if twin in outer}
        self._twins: dict[str, list[str]] = {}

    def draft(self, nodes: Collection[Node]) -> Draft | None:
        """Return both pieces, unless the reference's needs more than the model's is fed."""
        own, graph = self._ours.inference.graph, self._theirs.inference.graph
        paired = [node for node in nodes if not self._ends.keys().isdisjoint(node.outputs)]
        earlier = needed_nodes(own, (), (name for node in paired for name in node.reads))
        last = (name for node in paired if node not in earlier for name in node.outputs)
        ends = {self._ends[name]: name for name in last if name in self._ends}
        needed = needed_nodes(own, (), ends.values())
        draft = self._ours.draft([node for node in nodes if node in needed], [*ends.values()])
        if draft is None:
            return None
        # The fault may be that the model ignores an input, which its piece must then take too.
        ignored = [node.outputs[0] for node in own.inputs if node not in needed]
        feeds = {name: self._ours.feeds[name] for name in ignored if name in self._ours.feeds}
        feeds |= draft.feeds
        twins = {twin: name for name in feeds for twin in self._twins_of(name) if twin not in ends}
        needed = needed_nodes(graph, twins, ends)
        if not needed.isdisjoint(graph.inputs):
            return None
        read = {tensor for node in needed for tensor in node.reads}
        twins = {twin: name for twin, name in twins.items() if twin in read}
        file = self._theirs.cut({twin: feeds[name] for twin, name in twins.items()}, [*ends])
        _rename(file.proto.graph, twins | ends, graph.producers)
        feeds = {name: feeds[name] for name in (*draft.feeds, *twins.values())}
        return Draft(self._ours.cut(feeds, [*ends.values()]), feeds, file)

    def _twins_of(self, tensor: str) -> list[str]:
        """Return the tensors of the reference whose values are the nearest to one of the model."""
        theirs, graph = self._theirs, self._theirs.inference.graph
        if tensor in self._ours.feeds:
            return [tensor] if tensor in theirs.feeds else []
        if tensor not in self._twins:
            array = self._ours.value(tensor)
            errors = {
                name: _error(array, theirs.value(name))
                for name, entry in theirs.entries.items()
                if entry.shape == array.shape and graph.producers[name].body is graph.main
            }
            limit = min(max(2 * min(errors.values(), default=0), _ROUNDING), _MOST_ERROR)
            self._twins[tensor] = [name for name, error in errors.items() if error <= limit]
        return self._twins[tensor]


def _error(ours: Any, theirs: Any) -> float:
    if np.array_equal(ours, theirs):
        return 0.0
    with np.errstate(all="ignore"):
        first, second = (np.nan_to_num(array).astype(np.float64) for array in (ours, theirs))
        error = np.linalg.norm(first - second) / np.linalg.norm(second)
    return float(np.nan_to_num(error, nan=np.inf))


def _rename(piece: onnx.GraphProto, wanted: Mapping[str, str], taken: Collection[str]) -> None:
    """Rename tensors, and move aside those that have one of the new names."""
    names = {name: free(f"{name}_reference", taken) for name in wanted.values()} | dict(wanted)
    nodes = [*nested_nodes(piece.node)]
    for body in (piece, *subgraphs(nodes)):
        named: Sequence[Any] = (*body.input, *body.output, *body.value_info, *body.initializer)
        for value in named:
            if value.name in names:
                value.name = names[value.name]
    for tensors in (side for node in nodes for side in (node.input, node.output)):
        for slot, name in enumerate(tensors):
            if name in names:
                tensors[slot] = names[name]
    first = {value.name: index for index, value in reversed([*enumerate(piece.input)])}
    for index in reversed(range(len(piece.input))):
        if first[piece.input[index].name] != index:
            del piece.input[index]
