"""The nodes at which a backend departs from the CPU, or fails.

Each node is run alone first. A fault of a fused kernel does not show then, so it is searched for
in pieces of the graph, which the backend compiles as it does the whole.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from math import inf, sqrt
from typing import Any

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.backends.choosing import Backend
from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import relative_error
from shapeir.commands.verify.divergence.locating import JUMP, Divergence, Step, locate, rounding_of
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.commands.verify.recording import Observed, Recording, record
from shapeir.commands.verify.runtime import Ending, RunError, Runtime, SessionError, new_runtime
from shapeir.commands.verify.sessions import Tensors
from shapeir.files import ModelFile
from shapeir.graph import Node
from shapeir.graph.cutting import cut, needed_nodes


def failing_node(
    inference: Inference, runtime: Runtime, feeds: Tensors, whole: SessionError
) -> Node | None:
    """Return the first node that fails alone in the way that the whole model does."""
    if whole.ending is Ending.TIMEOUT:
        return None
    with record(inference, feeds, backend=runtime) as recording:
        alike = (
            node
            for node, alone in recording.refusals.items()
            if alone.ending is whole.ending
            and (node.op_type in whole.message or str(alone) == str(whole))
        )
        return next(alike, None)


def divergence_on(
    backend: Backend, runtime: Runtime, inference: Inference, runs: Sequence[Tensors], output: str
) -> Divergence | None:
    """Return where the last of a session's `runs` departs from the CPU, on the way to `output`.

    Raises `RunError` if a run cannot be made again.
    """
    *earlier, feeds = runs
    result = in_new_session(runtime, inference.graph.file, runs)[output]
    with (
        new_runtime() as cpu,
        record(inference, feeds, cpu) as expected,
        record(inference, feeds, cpu, backend=runtime) as actual,
        ExitStack() as stack,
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
        known = [(fed, stack.enter_context(record(inference, fed, cpu))) for fed in earlier]
        pieces = _Pieces(inference, runtime, [*known, (feeds, expected)], output)
        return pieces.search(min(limit, whole / 2))


def in_new_session(runtime: Runtime, file: ModelFile, runs: Iterable[Tensors]) -> Tensors:
    """Load a model and run it on each of some feeds. Return the last outputs."""
    runtime.load_unchanged(file, optimised=True)
    outputs: Tensors = {}
    for feeds in runs:
        outputs = runtime.outputs(feeds)
    return outputs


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
        self,
        inference: Inference,
        runtime: Runtime,
        runs: Sequence[tuple[Tensors, Recording]],
        output: str,
    ) -> None:
        """Each piece makes all the `runs` in one session, and the last is compared."""
        self._inference, self._graph, self._runtime = inference, inference.graph, runtime
        self._runs, self._output, self._expected = runs, output, runs[-1][1]
        self._entries = {entry.tensor: entry for entry in self._expected if not entry.trips}
        needed = needed_nodes(self._graph, (), [output])
        self._nodes = [
            node
            for node in self._graph.main.nodes
            if node in needed and not all(map(inference.dependence.is_constant, node.outputs))
        ]

    def search(self, limit: float) -> Divergence | None:
        """Find the shortest start of the graph that is off by `limit`, and its shortest end."""

        def differing(first: int, ends: Sequence[str]) -> Pair | None:
            pairs = (pair for pair in self._pairs(first, ends) if pair.error >= limit)
            return max(pairs, key=lambda pair: pair.error, default=None)

        counts = range(len(self._nodes))
        stop = bisect_left(counts, True, 1, key=lambda n: bool(differing(0, self._live(n))))
        if not (pair := differing(0, self._live(stop))):
            return None
        ends = [pair.ours.tensor]
        first = bisect_left(range(stop), True, 1, key=lambda n: not differing(n, ends)) - 1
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
        read = _read_by(self._nodes[count:])
        return [name for name in self._made(count) if name in read or name == self._output]

    def _pairs(self, first: int, ends: Sequence[str]) -> Iterator[Pair]:
        """Run the nodes from `first` on that make `ends`. A piece that fails shows nothing."""
        made = self._made(first)
        read = _read_by(needed_nodes(self._graph, {*made}, ends))
        given = [name for name in made if name in read]
        file = cut(self._graph, given, ends, self._inference.final_type)
        fed = {value.name for value in file.proto.graph.input}
        runs = (
            {name: value for name, value in feeds.items() if name in fed}
            | {entry.tensor: values.array(entry) for entry in values if entry.tensor in given}
            for feeds, values in self._runs
        )
        with suppress(RunError):
            for name, result in in_new_session(self._runtime, file, runs).items():
                entry = self._entries[name]
                yield Pair(entry, entry, _error(result, self._expected.array(entry)))


def _read_by(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes for name in (*node.inputs, *node.captures)}
