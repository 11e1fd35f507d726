"""Following the elements of an input to the axes on which they pick positions."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from shapeir.analysis.axes import indexed_axes
from shapeir.analysis.contract.routes import Route
from shapeir.analysis.dependence import Dependence
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Origin, bounds, origin_of
from shapeir.graph import Node
from shapeir.graph.tensors import TensorUse
from shapeir.inference import Trait, Use, Whole
from shapeir.inference.control import Transfer
from shapeir.tensor import DType

_UNSIGNED = (DType.UINT8, DType.UINT16, DType.UINT32, DType.UINT64)
_MOST_ROUTES = 8
"""How many different offsets of one input are followed through the same tensor."""


@dataclass(frozen=True)
class Lookup:
    """An axis of the input `table` of a node, on which the elements of an input pick positions."""

    node: Node
    table: int
    size: Dim
    route: Route
    is_strict: bool  # whether a value outside the axis makes the node fail
    is_write: bool

    @property
    def is_limit(self) -> bool:
        """Whether it limits the values, in a way that the sizes of the inputs decide."""
        offsets = (self.route.offset, *(bend.offset for bend in self.route.bends))
        return self.is_strict and origin_of(self.size, *offsets) is Origin.INPUT


class IndexFlow:
    """Where the elements of one input go, through copies, casts, offsets and control flow."""

    def __init__(self, inference: Inference, name: str) -> None:
        self._inference, self._graph, self._name = inference, inference.graph, name

    @cached_property
    def uses(self) -> list[tuple[Node, int, Route]]:
        """Each node and slot that the elements reach."""
        return [
            (node, slot, route)
            for tensor, routes in self._routes.items()
            for node, slot in self._readers(tensor)
            for route in routes
        ]

    @property
    def is_complete(self) -> bool:
        """Whether the elements reach the tensors that they were followed to in no other way."""
        inference = self._inference
        for tensor in self._routes:
            node, sources = self._graph.producers[tensor], inference.control.into(tensor)
            read = [transfer.source for transfer in sources]
            read += () if sources else (node.inputs[slot] for slot in inference.data_slots(node))
            if any(name not in self._routes and self.is_influenced(name) for name in read):
                return False
        return True

    @cached_property
    def _routes(self) -> Mapping[str, Sequence[Route]]:
        found = {self._name: [Route()]}
        waiting = deque([(self._name, Route())])
        while waiting:
            for tensor, route in self._steps(*waiting.popleft(), found):
                routes = found.setdefault(tensor, [])
                if route not in routes and len(routes) <= _MOST_ROUTES:
                    is_last = len(routes) == _MOST_ROUTES  # which stands for all that are dropped
                    routes.append(replace(route, is_guarded=True) if is_last else route)
                    waiting.append((tensor, routes[-1]))
        return found

    def _readers(self, tensor: str) -> list[TensorUse]:
        uses = self._inference.control.direct_uses(tensor)
        return [use for use in uses if use.node.is_operator and not use.node.bodies]

    def _steps(
        self, tensor: str, route: Route, found: Mapping[str, Sequence[Route]]
    ) -> Iterator[tuple[str, Route]]:
        for node, slot in self._readers(tensor):
            if onward := self._through(node, slot, route):
                yield from ((output, onward) for output in node.outputs if output)
        for transfer in self._inference.control.out_of(tensor):
            if onward := self._across(transfer, route, found):
                yield transfer.target, onward

    def _across(
        self, transfer: Transfer, route: Route, found: Mapping[str, Sequence[Route]]
    ) -> Route | None:
        """Return how the elements cross the border of a body, if they do."""
        inference = self._inference
        owner = transfer.body.owner if transfer.body else self._graph.producers[transfer.target]
        assert owner
        control = inference.control.of(owner)
        trips = control.trips.number if control.trips else None
        if transfer.body is None:  # it passes a loop that makes no trip
            is_entered = control.trips and control.trips.is_exact and bounds(trips or 0)[0] > 0
            return None if is_entered else replace(route, is_guarded=route.is_guarded or trips != 0)
        if trips == 0:
            return None
        is_guarded = route.is_guarded or any(map(self.is_influenced, control.deciders))
        for state in control.carried:
            if transfer.source != state.result or transfer.target not in (
                state.argument,
                state.final,
            ):
                continue
            # What each trip changes depends on the number of trips.
            is_fed = any(other.argument in found for other in control.carried)
            is_kept = route in found.get(state.argument, ())
            is_guarded |= not is_kept and (is_fed or transfer.target == state.argument)
        is_moved = transfer.scanned is not None or transfer.stacked is not None
        if is_moved and route.columns is not None:
            route = replace(route, columns=range(0))
        return replace(route, is_guarded=is_guarded)

    def lookups(self) -> Iterator[Lookup]:
        """Yield each axis that the elements index."""
        inference = self._inference
        for node, slot, route in self.uses:
            is_integer = inference.value(node.inputs[slot]).shape.dtype.is_integer
            if not is_integer or Trait.ELEMENTWISE in inference.traits(node):
                continue
            axes = inference.axes(node)
            for table, index, axis in indexed_axes(axes):
                if not axes or axis.by != slot:
                    continue
                is_ours = axis.column is None or route.columns is None
                if route.columns and not is_ours and axis.column not in route.columns:
                    continue
                # An axis without a label is cut from a start, and a start is clamped.
                is_strict = axis.use is Use.INDEXED and axis.label is not None
                is_strict &= is_ours or bool(route.columns)
                is_strict = is_strict and not route.is_guarded and not self._is_avoided(node)
                size = inference.value(node.inputs[table]).shape[index]
                yield Lookup(node, table, size, route, is_strict, bool(axes.targets(table, index)))

    def _through(self, node: Node, slot: int, route: Route) -> Route | None:
        """Return how the elements in a slot arrive in the outputs of a node, if they do."""
        inference = self._inference
        traits, source = inference.traits(node), inference.value(node.inputs[slot]).shape
        if not node.outputs:
            return None
        result = inference.value(node.outputs[0]).shape
        if Trait.VIEW in traits or Trait.COPIES in traits:
            return self._copied(node, slot, route)
        if node.domain:
            return None
        if Trait.CASTS in traits and slot == 0:
            if not (result.dtype.is_integer or result.dtype.is_float):
                return None
            is_narrow = result.dtype.bits < min(source.dtype.bits, 32)
            loses_sign = result.dtype in _UNSIGNED and source.dtype not in _UNSIGNED
            return replace(route, is_guarded=True) if is_narrow or loses_sign else route
        if not source.dtype.is_integer:
            return None
        if node.op_type == "Where" and slot:
            return route if self._is_free(node.inputs[0]) else replace(route, is_guarded=True)
        if node.op_type in ("Clip", "ReduceMax") and slot == 0:
            return replace(route, is_guarded=True)
        if node.op_type in ("Neg", "Abs"):
            return route.after(node.op_type, slot)
        if node.op_type in ("Add", "Sub", "Mul", "Div") and len(node.inputs) == 2:
            other = inference.value(node.inputs[1 - slot]).span
            if other and other.low == other.high:
                return route.after(node.op_type, slot, other.low)
        return None

    def _is_free(self, condition: str) -> bool:
        """Return whether a condition may go either way, whatever the elements are."""
        inference = self._inference
        if self.is_influenced(condition):
            return False
        if (span := inference.value(condition).span) is None:
            return True
        flags = inference.dependence.inputs(condition)
        are_open = all(
            inference.value(name).shape.dtype is DType.BOOL
            and name not in inference.sizes.value_ranges
            for name in flags
        )
        return bool(flags) and are_open and bounds(span.low)[0] < bounds(span.high)[1]

    def _copied(self, node: Node, slot: int, route: Route) -> Route | None:
        source = self._inference.value(node.inputs[slot]).shape
        # Of floats, only ids that are fed as floats and cast at once are of interest.
        if source.dtype.is_float and Trait.VIEW not in self._inference.traits(node):
            return None
        is_among_others = route.columns is not None
        if Trait.VIEW in self._inference.traits(node):
            return None if slot else replace(route, columns=range(0)) if is_among_others else route
        axes = self._inference.axes(node)
        if joined := [link for link in (axes.joined if axes else ()) if link.input == slot]:
            start, width = -joined[0].start, source[-1]
            is_placed = joined[0].axis == source.rank - 1 and not is_among_others
            if is_placed and isinstance(start, int) and isinstance(width, int):
                return replace(route, columns=range(start, start + width))
            return replace(route, columns=range(0))
        if slot or not is_among_others:
            return None if slot else route
        # A node that takes a part of joined tensors may leave out all of this input.
        term = axes.input(0) if axes else Whole.DATA
        links = [link for link in (axes.links if axes else ()) if link.input == 0]
        keeps_all = not isinstance(term, Whole) and len(links) >= len(term)
        keeps_all = keeps_all and all(link.use in (Use.KEPT, Use.REPEATED) for link in links)
        return replace(route, columns=range(0), is_guarded=route.is_guarded or not keeps_all)

    def _is_avoided(self, node: Node) -> bool:
        """Return whether the values themselves decide if the branch or loop of a node runs."""
        controls = map(self._inference.control.of, node.owners)
        return any(self.is_influenced(name) for control in controls for name in control.deciders)

    def is_influenced(self, tensor: str) -> bool:
        """Return whether a tensor may depend on the elements, and not just on their number."""
        return self._dependence.depends_on(tensor, self._name)

    @cached_property
    def _dependence(self) -> Dependence:
        inference = self._inference
        if self._graph.producers[self._name] not in self._graph.stored:
            return inference.dependence
        return Dependence(inference.definitions, [self._name])
