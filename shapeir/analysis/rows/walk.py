"""One walk over the nodes, those in subgraphs and functions included."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from shapeir.analysis.rows.containers import is_empty_sequence, without_axes
from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.states import Dataless, Rows, State, Trouble, worst
from shapeir.analysis.rows.steps import Step
from shapeir.dims import symbols_of
from shapeir.graph import Body, Node
from shapeir.inference import AxisMap, numbered

_MAX_ROUNDS = 8
"""How often a loop body is walked before its carried states must have settled."""

_SPARE_STEPS = 20_000
"""Nodes that may be walked again, beyond eight times the model's own, before loops are given up."""


class Walk:
    """Gives each tensor its state. Identical nodes with the same input states share the work."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._states = scene, scene.states
        self._results: dict[Hashable, Sequence[State]] = {}
        self._steps_left = _SPARE_STEPS + _MAX_ROUNDS * len(scene.inference.graph.by_key)

    def run(self, body: Body, inputs: Sequence[State] = ()) -> list[State]:
        """Walk a body, and return the states of its outputs."""
        states, results, value = self._states, self._results, self._scene.inference.values.get
        states.update(zip((node.outputs[0] for node in body.inputs), inputs))
        self._steps_left -= len(body.nodes)
        for node in body.nodes:
            found = [*map(states.get, node.inputs)]
            if node.bodies:
                outcome = self._started_at(node, self._through_bodies(node, found))
            elif not any(found):
                continue
            else:
                key = (node.operation, *found, *map(value, node.inputs), *map(value, node.outputs))
                outcome = results.get(key) or self._step(node, found, key)
            for name, state in zip(node.outputs, outcome):
                if name:
                    states[name] = state
        return [*map(states.get, body.outputs)]

    def _step(self, node: Node, found: Sequence[State], key: Hashable) -> Sequence[State]:
        scene = self._scene
        scene.node = node
        if all(map(scene.is_known, node.outputs)):
            outcome: Sequence[State] = [
                Dataless.EVEN if scene.varying_axes(name) else None for name in node.outputs
            ]
        elif axes := scene.inference.axes(node):
            if (node.domain, node.op_type) == ("", "Dropout"):  # places decide only random numbers
                kept = numbered(len(scene.dims(node.inputs[0])))
                axes = AxisMap([kept], [kept, kept])
            outcome = Step(scene, node, axes, found).results()
        else:
            outcome = [without_axes(scene, node, found)] * len(node.outputs)
        # A new trouble belongs to this node, and an offset rests on the nodes before it.
        is_new = any(isinstance(state, Trouble) and not state.node for state in outcome)
        if not is_new and not any(isinstance(state, Rows) and state.counts_rows for state in found):
            self._results[key] = outcome
        return self._started_at(node, outcome)

    @staticmethod
    def _started_at(node: Node, outcome: Sequence[State]) -> Sequence[State]:
        return [
            replace(state, node=node) if isinstance(state, Trouble) and not state.node else state
            for state in outcome
        ]

    def _through_bodies(self, node: Node, found: Sequence[State]) -> Sequence[State]:
        self._scene.node = node
        if not any(found) and not any(map(self._states.get, node.captures)):
            return ()
        if node.is_function_call:
            return self.run(next(iter(node.bodies.values())))
        kind = "" if node.domain else node.op_type
        if kind == "If":
            return self._branches(node, found[0])
        if kind == "Loop" and "body" in node.bodies:
            return self._loop(node, found)
        if kind == "Scan" and "body" in node.bodies and (node.opset or 9) >= 9:
            return self._scan(node, found)
        return [
            worst(*found) or Trouble("has a subgraph that shapeir cannot trace the batch through")
        ] * len(node.outputs)

    def _branches(self, node: Node, condition: State) -> Sequence[State]:
        if isinstance(condition, Trouble):
            return [condition] * len(node.outputs)
        if condition:
            return [Trouble("chooses its branch by the size of the batch")] * len(node.outputs)
        taken = self._scene.inference.control.bodies(node) or [*node.bodies.values()]
        states = [self.run(body) for body in taken]
        tensors = [body.outputs for body in taken]
        return [*map(self._scene.one_of, zip(*tensors), zip(*states))]

    def _loop(self, node: Node, found: Sequence[State]) -> Sequence[State]:
        body, scene = node.bodies["body"], self._scene
        if any(found[:2]):
            reason = "repeats a number of times that depends on the batch"
            return [_undecided(*found[:2]) or Trouble(reason)] * len(node.outputs)
        counter = scene.inference.value(body.inputs[0].outputs[0]).integers if body.inputs else ()
        scene.shared_symbols |= symbols_of(*counter or ())
        carried, (goes_on, *results) = self._settle(body, node.inputs[2:], [None, None], [], 1)
        if goes_on:
            reason = "stops at a point that depends on the batch"
            return [_undecided(goes_on) or Trouble(reason)] * len(node.outputs)
        collected = zip(results[len(carried) :], node.outputs[len(carried) :])
        return [*carried, *(self._stacked(state, name, 0) for state, name in collected)]

    def _scan(self, node: Node, found: Sequence[State]) -> Sequence[State]:
        count = node.attribute("num_scan_inputs", 0)
        kept, slices = len(found) - count, []
        axes = node.attribute("scan_input_axes") or [0] * count
        for name, state, axis in zip(node.inputs[kept:], found[kept:], axes):
            axis %= len(self._scene.dims(name)) or 1
            if state and (axis in self._scene.varying_axes(name) or _is_irregular(state)):
                return [worst(*found) or Trouble("scans the batch", tensor=name)] * len(
                    node.outputs
                )
            is_behind = isinstance(state, Rows) and axis < state.first
            slices.append(
                state.at(state.first - 1) if isinstance(state, Rows) and is_behind else state
            )
        carried, results = self._settle(node.bodies["body"], node.inputs[:kept], [], slices, 0)
        places = node.attribute("scan_output_axes") or [0] * len(node.outputs)
        return [*carried, *map(self._stacked, results[kept:], node.outputs[kept:], places)]

    def _settle(
        self, body: Body, names: Sequence[str], before: list[State], after: list[State], skip: int
    ) -> tuple[list[State], list[State]]:
        """Walk a body until the states of the tensors that it carries no longer change.

        Return those states, and those of all outputs. The first `skip` outputs are not carried.
        """
        carried = [*map(self._states.get, names)]
        for _ in range(_MAX_ROUNDS):
            results = self.run(body, [*before, *carried, *after])
            wider = [*map(self._widened, names, body.outputs[skip:], carried, results[skip:])]
            if wider == carried:
                return carried, results
            if self._steps_left < 0:
                break
            carried = wider
            self._scene.start_again(body)
            self._results.clear()
        trouble: list[State] = [Trouble("carries states that could not be followed")]
        return trouble * len(names), trouble * len(body.outputs)

    def _widened(self, start: str, result: str, old: State, new: State) -> State:
        """Return the state of a carried tensor that begins as `start` and goes on as `result`."""
        if isinstance(old, Trouble) and not (isinstance(new, Trouble) and new.mixes > old.mixes):
            return old
        if old is None and is_empty_sequence(self._scene, start):
            return new
        return self._scene.one_of((start, result), (old, new))

    def _stacked(self, state: State, tensor: str, axis: int) -> State:
        """Return the state of the results of all iterations, which lie along a new `axis`."""
        if not isinstance(state, Rows):
            return state
        axis %= len(self._scene.dims(tensor)) or 1
        if _is_irregular(state):
            return Trouble("collects results whose batch could not be followed")
        return state.at(state.first + 1) if axis <= state.first else state


def _is_irregular(state: State) -> bool:
    return isinstance(state, Rows) and (state.is_cut or bool(state.columns))


def _undecided(*states: State) -> Trouble | None:
    """Return the trouble behind a number of trips. Extra trips may well change nothing."""
    trouble = worst(*states)
    return trouble and trouble.undecided()
