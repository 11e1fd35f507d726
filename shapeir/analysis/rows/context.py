"""What the walk asks about tensors and sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, reduce

from shapeir.analysis.axes import Factor, quotient
from shapeir.analysis.rows.states import Dataless, Obstacle, Rows, State, either
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Symbol, eq, symbols_of
from shapeir.graph import Body, Node
from shapeir.inference import Ratio, Span, Trait, Value, Whole
from shapeir.inference.intervals import Interval

IntervalOf = Callable[[str], Interval]


class RowContext:
    """The finished shapes, the batch dim, and the state of each tensor that has been reached."""

    def __init__(self, inference: Inference, batch: Symbol, interval: IntervalOf) -> None:
        self.interval = interval
        self.inference, self.batch, self.facts = inference, batch, inference.facts
        self.flow, self.dims = inference.axis_flow, inference.axis_flow.dims
        self.states: dict[str, State] = {}
        self.node: Node | None = None  # the one that the walk is at
        self.shared_symbols: set[Symbol] = set()  # counters of loops that all rows run alike
        self._earlier: dict[str, Rows] = {}
        self._varies: dict[Dim, bool] = {}
        self._varying: dict[Value, list[int]] = {}

    def start_again(self, body: Body) -> None:
        """Drop the answers that rest on states, before a loop body is walked again."""
        self._varies.clear()
        self._varying.clear()
        for name in (name for node in (*body.inputs, *body.nodes) for name in node.outputs):
            if isinstance(state := self.states.get(name), Rows):
                self._earlier[name] = state

    def rows_of(self, tensor: str) -> Rows | None:
        """Return where a tensor has the batch, or had it before a later iteration mixed it."""
        state = self.states.get(tensor)
        return state if isinstance(state, Rows) else self._earlier.get(tensor)

    def rows_on(self, axis: int, outer: Dim = 1, has_data: bool = True) -> Rows:
        return Rows(Factor(axis, self.batch, outer), has_data)

    def sizes(self, tensor: str, factor: Factor) -> Sequence[Dim]:
        """Return the sizes of the axes that hold a factor."""
        return self.dims(tensor)[factor.axis : factor.axis + factor.width]

    def varies(self, dim: Dim) -> bool:
        """Return whether a size may be another in a batch than for a row alone."""
        if isinstance(dim, int):
            return False
        if dim not in self._varies:
            self._varies[dim] = any(map(self._symbol_varies, symbols_of(self.facts.simplify(dim))))
        return self._varies[dim]

    def varying_axes(self, tensor: str) -> list[int]:
        value = self.inference.value(tensor)
        if (found := self._varying.get(value)) is None:
            dims = enumerate(self.dims(tensor))
            found = self._varying[value] = [axis for axis, dim in dims if self.varies(dim)]
        return found

    def varies_only_in(self, tensor: str, factor: Factor) -> bool:
        return all(map(factor.axes.__contains__, self.varying_axes(tensor)))

    def regrouped(self, source: str, rows: Rows, result: str) -> State:
        """Return the state of a view of a tensor."""
        old, new = self.dims(source), self.dims(result)
        keeps_columns = rows.column_axis == len(old) - 1 and old[-1:] == new[-1:]
        for factor in self.flow.across_view(source, rows.factor, result):
            # Each row has another number of finds, so nothing may stand before them.
            is_split_list = rows.is_list and (factor.outer, factor.width) != (1, 1)
            if is_split_list or self.varies(factor.outer) or (rows.columns and not keeps_columns):
                break
            if self.varies_only_in(result, factor):
                return rows._replace(factor=factor, column_axis=len(new) - 1 if rows.columns else 0)
        if not rows.has_data:
            return Dataless.FROM_SIZE
        return Obstacle("gives sizes in which the batch could not be found", tensor=source)

    def is_known(self, tensor: str) -> bool:
        """Return whether formulas give every element of a tensor, with no use of the batch."""
        value = self.inference.value(tensor)
        if value.elements is None:
            span = value.contents
            if not isinstance(span, Span):
                return 0 in self.dims(tensor)
            return span.low == span.high and not self.varies(span.low)
        for element in value.elements:
            parts = (element.numerator, element.denominator) if isinstance(element, Ratio) else None
            for part in parts or (element,):
                if part is None or (not isinstance(part, float | Ratio) and self.varies(part)):
                    return False
        return True

    def one_of(self, tensors: Sequence[str], states: Sequence[State]) -> State:
        """Return the state of one of several tensors, by a choice that all rows share."""
        rows = next((state for state in states if isinstance(state, Rows)), None)
        fitting = (
            Dataless.FROM_SIZE
            if rows and state is Dataless.UNIFORM and not self._has_room_for(rows, tensor)
            else state
            for tensor, state in zip(tensors, states)
        )
        return reduce(either, fitting)

    def _has_room_for(self, rows: Rows, tensor: str) -> bool:
        """Return whether a tensor grows with the batch just where and how `rows` says."""
        if rows.is_cut or self.varying_axes(tensor) != [rows.axis]:
            return False
        block = self.facts.simplify(rows.factor.outer * rows.factor.size)
        return self.times(self.dims(tensor)[rows.axis], block) is not None

    def equal(self, a: Dim, b: Dim) -> bool:
        return a == b or self.facts.proves(eq(a, b))

    def times(self, whole: Dim, part: Dim) -> Dim | None:
        """Return how often `part` goes into `whole`, if that is the same at every batch size."""
        found = quotient(self.facts.simplify(whole), part)
        return None if found is None or self.varies(found) else found

    @cached_property
    def _order(self) -> dict[Node, int]:
        """The place of each node in the walk, which reaches an owner before its bodies."""
        order: dict[Node, int] = {}
        pending = self.inference.graph.main.nodes[::-1]
        while pending:
            order[node := pending.pop()] = len(order)
            for body in reversed([*node.bodies.values()]):
                pending += reversed(body.nodes)
        return order

    def _symbol_varies(self, unknown: Symbol) -> bool:
        maker = self.inference.maker(unknown)
        if maker is None or unknown in self.shared_symbols:
            return unknown is self.batch
        if self.node and self._order.get(maker, 0) > self._order.get(self.node, 0):
            return True  # an equation has put it in place of an earlier size
        slots = [slot for slot, name in enumerate(maker.inputs) if self.states.get(name)]
        if any(map(self.states.get, maker.captures)):
            return True
        return bool(slots) and not self._is_size_of_other_axis(unknown, maker, slots)

    def _is_size_of_other_axis(self, unknown: Symbol, maker: Node, slots: list[int]) -> bool:
        """Return whether shared inputs decide a size that has no formula, as in a Resize."""
        axes, traits = self.inference.axes(maker), self.inference.traits(maker)
        if axes is None or traits & (Trait.SEARCH | Trait.VIEW):
            return False
        if any(isinstance(axes.input(slot), Whole) for slot in slots):
            return False
        return any(
            unknown in symbols_of(dim)
            and (links := axes.sources(slot, axis))
            and not any(self.varies(self.dims(maker.inputs[to.input])[to.axis]) for to in links)
            for slot, name in enumerate(maker.outputs)
            for axis, dim in enumerate(self.dims(name))
        )
