"""One walk over the nodes, those in subgraphs and functions included."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from shapeir.analysis.rows.containers import is_empty_sequence, without_axes
from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.operators import NodeRows
from shapeir.analysis.rows.shortcuts import usual_state
from shapeir.analysis.rows.states import Dataless, Obstacle, Rows, State, worst
from shapeir.dims import symbols_of
from shapeir.graph import Body, Node
from shapeir.inference.control import Carried, Control, Transfer

_MAX_ROUNDS = 8
"""How often a loop body is walked before its carried states must have settled."""

_SPARE_STEPS = 20_000
"""Nodes that may be walked again, beyond eight times the model's own, before loops are given up."""

_UNTRACED = "has a subgraph that shapeir cannot trace the batch through"


class Walk:
    """Gives each tensor its state. Identical nodes with the same input states share the work."""

    def __init__(self, context: RowContext) -> None:
        self._context, self._states = context, context.states
        self._results: dict[Hashable, Sequence[State]] = {}
        self._steps_left = _SPARE_STEPS + _MAX_ROUNDS * len(context.inference.graph.by_key)

    def run(self, body: Body) -> None:
        states, results, value = self._states, self._results, self._context.inference.values.get
        self._steps_left -= len(body.nodes)
        state_of = states.get
        for node in body.nodes:
            inputs, outputs = node.inputs, node.outputs
            if node.bodies:
                outcome = self._started_at(node, self._through_bodies(node))
            elif states.keys().isdisjoint(inputs) or not any(found := [*map(state_of, inputs)]):
                continue
            else:
                key = (node.operation, *found, *map(value, inputs), *map(value, outputs))
                outcome = results.get(key) or self._step(node, found, key)
            if len(outcome) == 1 and outputs[0]:
                states[outputs[0]] = outcome[0]
            else:
                states.update(pair for pair in zip(outputs, outcome) if pair[0])

    def _step(self, node: Node, found: Sequence[State], key: Hashable) -> Sequence[State]:
        context = self._context
        context.node = node
        if all(map(context.is_known, node.outputs)):
            outcome: Sequence[State] = [
                Dataless.UNIFORM if context.varying_axes(name) else None for name in node.outputs
            ]
        elif len(node.outputs) == 1 and (state := usual_state(context, node, found)):
            outcome = self._results[key] = (state,)
            return outcome
        elif axes := context.flow.axes(node):
            outcome = NodeRows(context, node, axes, found).results()
        else:
            outcome = [without_axes(context, node, found)] * len(node.outputs)
        # A new obstacle belongs to this node, and an offset rests on the nodes before it.
        is_new = any(isinstance(state, Obstacle) and not state.node for state in outcome)
        if not is_new and not any(isinstance(state, Rows) and state.counts_rows for state in found):
            self._results[key] = outcome
        return self._started_at(node, outcome)

    @staticmethod
    def _started_at(node: Node, outcome: Sequence[State]) -> Sequence[State]:
        return [
            replace(state, node=node) if isinstance(state, Obstacle) and not state.node else state
            for state in outcome
        ]

    def _through_bodies(self, node: Node) -> Sequence[State]:
        self._context.node, found = node, [*map(self._states.get, node.inputs)]
        if not any(found) and not any(map(self._states.get, node.captures)):
            return ()
        control = self._context.inference.control.of(node)
        # What comes from outside is asked first, as the body need not be walked if that differs.
        obstacle = self._against(control, node.inputs) or self._enter(node, control, found)
        if obstacle is None:
            finals = self._settle(node, control)
            obstacle = self._against(control, control.deciders)
        if obstacle:
            return [obstacle] * len(node.outputs)
        return [finals[name] if name in finals else self._left(name) for name in node.outputs]

    def _against(self, control: Control, tensors: Sequence[str]) -> Obstacle | None:
        """Return why not all rows take the same way, as far as some of the deciders show it."""
        deciders = [name for name in control.deciders if name in tensors]
        states = [*map(self._states.get, deciders)]
        if not any(states):
            return None
        obstacle = worst(*states)
        if not control.repeats:
            return obstacle or Obstacle("chooses its branch by the size of the batch")
        if not control.is_described:
            return obstacle or Obstacle(_UNTRACED)
        # Extra trips may well change nothing.
        reason = "repeats a number of times that depends on the batch"
        return obstacle.undecided() if obstacle else Obstacle(reason)

    def _enter(self, node: Node, control: Control, found: Sequence[State]) -> Obstacle | None:
        """Give their states to the inputs of a body that are not carried."""
        context = self._context
        if not control.is_described:
            return Obstacle(_UNTRACED)
        context.shared_symbols |= symbols_of(
            *context.inference.value(control.counter).integers or ()
        )
        for entry in control.entries:
            state = self._states.get(entry.source)
            if entry.scanned is None:  # of a sequence, whose length only rows leave as it is
                is_along = not isinstance(state, Rows)
            else:
                is_along = entry.scanned in context.varying_axes(entry.source)
            if state and (is_along or _is_irregular(state)):
                return worst(*found) or Obstacle("scans the batch", tensor=entry.source)
            self._states[entry.target] = _across(entry, state)
        return None

    def _settle(self, node: Node, control: Control) -> dict[str, State]:
        """Walk the bodies until the carried states no longer change, and return the final ones."""
        states, carried = self._states, control.carried
        bodies = self._context.inference.control.bodies(node)
        current = [states.get(value.initial) for value in carried]
        for _ in range(_MAX_ROUNDS):
            states.update(zip((value.argument for value in carried), current))
            for body in bodies:
                self.run(body)
            wider = [*map(self._widened, carried, current)]
            if wider == current:
                return dict(zip((value.final for value in carried), current))
            if self._steps_left < 0:
                break
            current = wider
            for body in bodies:
                self._context.start_again(body)
            self._results.clear()
        return dict.fromkeys(node.outputs, Obstacle("carries states that could not be followed"))

    def _widened(self, value: Carried, old: State) -> State:
        """Return the state of a carried tensor, after one more trip."""
        new = self._states.get(value.result)
        if isinstance(old, Obstacle) and not (isinstance(new, Obstacle) and new.mixes > old.mixes):
            return old
        if old is None and is_empty_sequence(self._context, value.initial):
            return new
        return self._context.one_of((value.initial, value.result), (old, new))

    def _left(self, tensor: str) -> State:
        """Return the state of an output that the bodies return or collect."""
        exits = self._context.inference.control.into(tensor)
        if not exits:
            return Obstacle(_UNTRACED)
        states = [_across(way, self._states.get(way.source)) for way in exits]
        return self._context.one_of([way.source for way in exits], states)


def _across(transfer: Transfer, state: State) -> State:
    if not isinstance(state, Rows) or (transfer.scanned is None and transfer.stacked is None):
        return state
    axis = transfer.axis_in_target(state.axis)
    if axis is None or _is_irregular(state):
        return Obstacle("collects results whose batch could not be followed")
    return state.at(axis)


def _is_irregular(state: State) -> bool:
    return isinstance(state, Rows) and (state.is_cut or bool(state.columns))
