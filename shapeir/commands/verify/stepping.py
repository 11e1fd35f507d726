"""Running a model one node at a time, with every value on disk.

Only one node's tensors are ever in memory, and no node is fused with another or hands it float32
in place of float16. Bodies are stepped through as their `Control` describes them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.lone_nodes import lone_node
from shapeir.commands.verify.runtime import Ending, RunError, Runtime, SessionError
from shapeir.commands.verify.storage import NO_TENSOR, Stored
from shapeir.commands.verify.stored_arrays import store_value, store_weight, value_of
from shapeir.graph import Body, Node
from shapeir.inference.control import Control, Transfer, arguments
from shapeir.tensor import TensorShape

MAX_TRIPS = 100
"""How many trips of one run of a loop are seen. Its outputs are always those of all its trips."""

MAX_STEPS = 50_000
"""After this many nodes have run, no further trip of any loop is seen."""

TripNumbers: TypeAlias = tuple[int, ...]
Watcher: TypeAlias = Callable[[str, TripNumbers, Stored], object]


class Stepper:
    """One run. It adds values to the file at `path`, and shows each to `watch`.

    With a `backend`, only the nodes that it cannot run alone are run by `runtime`.
    """

    def __init__(
        self,
        inference: Inference,
        runtime: Runtime,
        path: Path,
        watch: Watcher,
        backend: Runtime | None = None,
    ) -> None:
        self._inference, self._graph, self._runtime = inference, inference.graph, runtime
        self._path, self._watch, self._backend = path, watch, backend
        self._values: dict[str, Stored] = {}  # the latest of each tensor
        self._steps = 0
        self.refusals: dict[Node, SessionError] = {}  # of the backend

    def run(self, feeds: Mapping[str, Any]) -> None:
        """Raise `RunError` or `StorageError` if the run does not reach its end."""
        for name, value in feeds.items():
            self._set(name, (), store_value(self._path, value))
        for name in (node.outputs[0] for node in self._graph.stored):
            if name not in feeds:
                self._set(name, (), store_weight(self._path, self._graph, name))
        self._body(self._graph.main, ())

    def _body(self, body: Body, trips: TripNumbers) -> None:
        for node in body.nodes:
            if node.bodies:
                self._owner(node, self._inference.control.of(node), trips)
            elif node.outputs and (name := node.outputs[0]) and self._is_constant(name):
                known = self._values.get(name)
                self._set(name, trips, known or store_weight(self._path, self._graph, name))
            else:
                self._node(node, trips)

    def _owner(self, node: Node, control: Control, trips: TripNumbers) -> None:
        if not control.is_described:
            self._node(node, trips)
        elif control.repeats:
            with suppress(RunError):  # the whole loop fails too, in the runtime's own words
                self._loop(node, control, trips)
            self._node(node, trips)
        else:
            bodies = control.branches or [*node.bodies.values()]
            body = bodies[0 if self._are_true(control.deciders) else 1]
            self._body(body, trips)
            for transfer in control.exits:
                if transfer.body is body and transfer.target:
                    self._set(transfer.target, trips, self._get(transfer.source))

    def _loop(self, node: Node, control: Control, trips: TripNumbers) -> None:
        (body,) = node.bodies.values()
        for trip, given in enumerate(self._arguments(body, control)):
            if trip >= MAX_TRIPS or self._steps >= MAX_STEPS:
                return
            for name in arguments(body):
                self._set(name, (*trips, trip), given[name])
            self._body(body, (*trips, trip))

    def _arguments(self, body: Body, control: Control) -> Iterator[dict[str, Stored]]:
        """Yield the inputs of a body for each trip. It must run before the next is asked for."""
        slices = {entry.target: self._slices(entry) for entry in control.entries}
        counts = [len(parts) for parts in slices.values() if parts is not None]
        counts += [self._read(control.limit).item()] if control.limit else []
        conditions = [name for name in control.deciders if name != control.limit]
        first = [name for name in conditions if name in body.owner.inputs] if body.owner else []
        later = [name for name in conditions if name in body.outputs]
        given = {state.argument: self._get(state.initial) for state in control.carried}
        given |= {entry.target: self._get(entry.source) for entry in control.entries}
        others = [name for name in arguments(body) if name not in given]  # counter and condition
        trip = 0
        while all(trip < count for count in counts) and self._are_true(later if trip else first):
            for name, parts in slices.items():
                if parts is not None:
                    given[name] = store_value(self._path, parts[trip])
            for name in others:
                shape = self._inference.value(name).shape
                scalar = np.int64(trip) if name == control.counter else np.True_
                is_vector = shape.has_rank and shape.rank == 1
                given[name] = store_value(self._path, scalar.reshape([1] * is_vector))
            yield given
            given |= {state.argument: self._get(state.result) for state in control.carried}
            trip += 1

    def _slices(self, entry: Transfer) -> Any:
        """Return what a transfer gives to each trip, or None if it gives the same to all."""
        if entry.scanned is None:
            return self._read(entry.source) if self._get(entry.source).dtype == NO_TENSOR else None
        slices = np.moveaxis(self._read(entry.source), entry.scanned, 0)
        slices = slices[::-1] if entry.is_reversed else slices
        return [slices[trip, ...] for trip in range(min(len(slices), MAX_TRIPS + 1))]

    def _node(self, node: Node, trips: TripNumbers) -> None:
        if not (outputs := [*filter(None, node.outputs)]):
            return
        self._steps += 1
        try:
            results = self._on_backend(node) or self._on_cpu(node)
        except SessionError as error:
            raise RunError(f"at {node.key}: {error}") from None
        for name, stored in zip(outputs, results):
            self._set(name, trips, stored)

    def _on_backend(self, node: Node) -> list[Stored] | None:
        kinds = (self._inference.value(name).type for name in (*node.inputs, *node.outputs) if name)
        has_only_tensors = all(isinstance(kind, TensorShape) for kind in kinds)
        if self._backend and has_only_tensors and node not in self.refusals:
            try:
                return self._step(self._backend, node, is_specific=True)
            except SessionError as error:
                self.refusals[node] = error
        return None

    def _on_cpu(self, node: Node) -> list[Stored]:
        try:
            # The runtime's own operators may choose their kernel by what is constant.
            return self._step(self._runtime, node, is_specific=bool(node.domain))
        except SessionError as error:
            if error.ending is not Ending.ERROR or node.domain:
                raise
        return self._step(self._runtime, node, is_specific=True)  # it may need known shapes to load

    def _step(self, runtime: Runtime, node: Node, is_specific: bool) -> list[Stored]:
        model, inputs = lone_node(self._inference, node, self._get, is_specific)
        is_seeded = node.attribute("seed") is not None  # its session would go on to other numbers
        return runtime.step(self._graph.file, model, inputs, self._path, not is_seeded)

    def _is_constant(self, tensor: str) -> bool:
        return self._graph.tensor(tensor).is_constant

    def _are_true(self, tensors: Iterable[str]) -> bool:
        return all(self._read(name).all() for name in tensors)

    def _read(self, tensor: str) -> Any:
        return value_of(self._get(tensor))

    def _get(self, tensor: str) -> Stored:
        if tensor not in self._values:
            raise RunError(f"'{tensor}' has no value")
        return self._values[tensor]

    def _set(self, tensor: str, trips: TripNumbers, stored: Stored) -> None:
        self._values[tensor] = stored
        self._watch(tensor, trips, stored)
