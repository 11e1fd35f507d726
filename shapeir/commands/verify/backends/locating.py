"""The nodes at which a backend departs from the CPU, or fails.

Each node is run alone first. A fault of a fused kernel does not show then, so it is searched for
in pieces of the graph, which the backend compiles as it does the whole.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import Any

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.backends.choosing import Backend
from shapeir.commands.verify.divergence import Dataflow, Divergence, Pair, locate, relative_error
from shapeir.commands.verify.divergence.locating import JUMP, Step, rounding_of
from shapeir.commands.verify.recording import Observed, Recording, record
from shapeir.commands.verify.runtime import Answer, Ending, Runtime, new_runtime
from shapeir.commands.verify.sessions import RunError, Tensors
from shapeir.graph import Node
from shapeir.graph.cutting import cut, needed_nodes


def failing_node(
    inference: Inference, runtime: Runtime, feeds: Tensors, whole: Answer
) -> Node | None:
    """Return the first node that fails alone in the way that the whole model does."""
    if whole.ending is Ending.TIMEOUT:
        return None
    with record(inference, feeds, backend=runtime) as recording:
        alike = (
            node
            for node, alone in recording.refusals.items()
            if alone.ending is whole.ending
            and (node.op_type in whole.message or alone.brief_message == whole.brief_message)
        )
        return next(alike, None)


def divergence_on(
    backend: Backend, runtime: Runtime, inference: Inference, feeds: Tensors, output: str
) -> Divergence | None:
    """Return where the model that `runtime` holds departs from the CPU, on the way to `output`.

    Raises `RunError` if a run cannot be made again. The runtime may hold another model after it.
    """
    if (answer := runtime.outputs(feeds)).ending is not Ending.DONE:
        raise RunError(answer.brief_message)
    result = answer.trace[inference.graph.main.outputs.index(output)]
    with (
        new_runtime() as cpu,
        record(inference, feeds, cpu) as expected,
        record(inference, feeds, cpu, backend=runtime) as actual,
    ):
        if expected.failure:
            raise RunError(expected.failure)
        ours, theirs = (Dataflow(run, inference, output) for run in (actual, expected))
        rounding = rounding_of("float16" if backend.narrow_float else "float32")
        pairs = _pairs_by_name(ours, theirs)
        found = locate(ours, theirs, pairs, is_one_model=True, least_rounding=rounding)
        if found and found.start:  # each node has its own twin, so no other is in doubt
            found = replace(found, nodes=[found.start.node], weight=None)
        if [end.tensor for end in theirs.ends] != [output]:  # it is no tensor of numbers
            return found
        whole = _error(result, expected.array(theirs.ends[0]))
        alone = max((pairs[end].error for end in ours.ends if end in pairs), default=0.0)
        if found and alone / JUMP <= whole <= alone * JUMP:
            return found
        limit = sqrt(max(rounding, alone if alone < whole else 0.0) * min(whole, 1.0))
        return _Pieces(inference, runtime, theirs, feeds, min(limit, whole / 2)).search()


def _pairs_by_name(ours: Dataflow, theirs: Dataflow) -> dict[Observed, Pair]:
    twins = {(entry.tensor, entry.trips): entry for entry in theirs.computed}
    return {
        entry: Pair(entry, twin, _error(ours.recording.array(entry), theirs.recording.array(twin)))
        for entry in ours.computed
        if (twin := twins.get((entry.tensor, entry.trips)))
    }


def _error(actual: Any, expected: Any) -> float:
    return relative_error(actual, expected) if np.shape(actual) == expected.shape else inf


class _Pieces:
    """Runs stretches of the main graph on a backend, with the values of the CPU as their inputs."""

    def __init__(
        self, inference: Inference, runtime: Runtime, flow: Dataflow, feeds: Tensors, limit: float
    ) -> None:
        """A tensor differs if its error is over `limit`."""
        self._inference, self._graph, self._runtime = inference, inference.graph, runtime
        self._recording: Recording = flow.recording
        self._feeds, self._limit, self._output = feeds, limit, flow.ends[0].tensor
        self._entries = {entry.tensor: entry for entry in flow.recording if not entry.trips}
        needed = needed_nodes(self._graph, (), [self._output])
        self._nodes = [
            node
            for node in self._graph.main.nodes
            if node in needed and not all(map(inference.dependence.is_constant, node.outputs))
        ]

    def search(self) -> Divergence | None:
        """Find the shortest start of the graph that differs, and the shortest end of that."""
        count = len(self._nodes)
        stop = bisect_left(range(count), True, 1, key=lambda n: bool(self._worst(0, self._live(n))))
        if not (pair := self._worst(0, self._live(stop))):
            return None
        ends = [pair.ours.tensor]
        first = bisect_left(range(stop), True, 1, key=lambda n: not self._worst(n, ends)) - 1
        piece = needed_nodes(self._graph, self._made(first), ends)
        nodes = [node for node in reversed(self._nodes) if node in piece]
        start = Step(nodes[0], pair, None, 0.0)
        return Divergence([start], start, nodes, is_from_piece=True)

    def _made(self, count: int) -> list[str]:
        """Return the tensors of numbers that the first `count` nodes make."""
        made = (name for node in self._nodes[:count] for name in node.outputs)
        return [name for name in made if name in self._entries]

    def _live(self, count: int) -> list[str]:
        """Return what the first `count` nodes hand to the rest."""
        read = {name for node in self._nodes[count:] for name in (*node.inputs, *node.captures)}
        return [name for name in self._made(count) if name in read or name == self._output]

    def _worst(self, first: int, ends: Sequence[str]) -> Pair | None:
        """Run the nodes from `first` on that make `ends`. Return the end that differs most."""
        made = self._made(first)
        piece = needed_nodes(self._graph, {*made}, ends)
        read = {name for node in piece for name in (*node.inputs, *node.captures)}
        given = {name: self._expected(name) for name in made if name in read}
        file = cut(self._graph, [*given], ends, self._inference.final_type)
        if self._runtime.load_unchanged(file, optimised=True).ending is not Ending.DONE:
            return None
        fed = {value.name for value in file.proto.graph.input}
        feeds = {name: value for name, value in self._feeds.items() if name in fed}
        pairs = (
            Pair(self._entries[name], self._entries[name], _error(result, self._expected(name)))
            for name, result in zip(ends, self._runtime.outputs(feeds | given).trace)
        )
        differing = (pair for pair in pairs if pair.error >= self._limit)
        return max(differing, key=lambda pair: pair.error, default=None)

    def _expected(self, tensor: str) -> Any:
        return self._recording.array(self._entries[tensor])
