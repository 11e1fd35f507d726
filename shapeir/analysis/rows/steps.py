"""Following the batch through one operator, by what its definition says of its axes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from shapeir.analysis.rows import indices
from shapeir.analysis.rows.dataless import without_rows
from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.searches import cut_to_same_length, found_in
from shapeir.analysis.rows.states import Dataless, Rows, State, Trouble, has_data, worst
from shapeir.analysis.rows.views import through_view
from shapeir.dims import Condition, eq, total
from shapeir.graph import Node
from shapeir.inference import Axis, AxisMap, Ratio, Trait, Use, Whole

_COMBINES = "combines the rows of the batch"
_BY_SIZE = "uses the size of the batch, or the number of a row, as data"


class Step:
    """One node, and the states of its inputs."""

    def __init__(self, scene: Scene, node: Node, axes: AxisMap, states: Sequence[State]) -> None:
        self.scene, self.node, self.axes, self.states = scene, node, axes, [*states]
        self.data = {
            slot: state
            for slot, state in enumerate(states)
            if state and axes.input(slot) not in (Whole.SIZES, Whole.SHAPE)
        }
        self.has_data = any(map(has_data, self.data.values()))
        self.written: Rows | None = None  # the state of the output, if indices write to the batch

    def results(self) -> list[State]:
        """Return the state of each output."""
        if trouble := worst(*self.data.values()):
            is_certain = trouble.mixes and not self._may_restore_order()
            return [trouble if is_certain else trouble.undecided()] * len(self.node.outputs)
        found = self._results()
        # Sizes that the rows decide are harmless if they do not show in the result.
        if trouble := self._behind_sizes():
            is_lost = (state is Dataless.SIZED or isinstance(state, Trouble) for state in found)
            return [trouble if lost else state for lost, state in zip(is_lost, found)]
        return found

    def _results(self) -> list[State]:
        if trouble := self._sized():
            return [trouble] * len(self.node.outputs)
        first = self.states[0]
        is_search = self.node.op_type == "NonZero" and not self.node.domain
        if is_search and isinstance(first, Rows):
            return [found_in(self.scene, self.node, first) or self._trouble(_COMBINES)]
        if Trait.VIEW in self.scene.inference.traits(self.node):
            assert not isinstance(first, Trouble)
            return [through_view(self.scene, self.node, self.axes, first)]
        if trouble := self._follow_indices():
            return [trouble] * len(self.node.outputs)
        return [self._result(slot) if name else None for slot, name in enumerate(self.node.outputs)]

    def _trouble(
        self, reason: str, slot: int = 0, mixes: bool = False, harmless: Condition = False
    ) -> State:
        if not self.has_data:
            return Dataless.SIZED
        if Trait.SEARCH in self.scene.inference.traits(self.node):
            reason, mixes = "puts the results from all rows into one list", False
        carriers = {at: rows for at, rows in self.data.items() if isinstance(rows, Rows)}
        slot = max(
            carriers,
            key=lambda at: (carriers[at].has_data, carriers[at].is_cut, at == slot),
            default=slot,
        )
        return Trouble(reason, mixes, self.node.inputs[slot], harmless)

    def _behind_sizes(self) -> Trouble | None:
        """Return the trouble of an input that gives sizes, if the data of the rows decides it."""
        for slot, state in enumerate(self.states):
            if self.axes.input(slot) is Whole.SIZES and isinstance(state, Trouble):
                return state.undecided()  # it may only decide how much padding there is
            if self.axes.input(slot) is Whole.SIZES and has_data(state):
                return Trouble(
                    "computes a size from the data in the rows", tensor=self.node.inputs[slot]
                )
        return None

    def _may_restore_order(self) -> bool:
        """Return whether it reorders the batch, as after sorting the rows by their lengths."""
        scene, node = self.scene, self.node
        for slot in self.data:
            term = self.axes.input(slot)
            for index in () if isinstance(term, Whole) else scene.varying_axes(node.inputs[slot]):
                assert not isinstance(term, Whole)
                by = term[index].by
                if by is not None and isinstance(self.data.get(by), Trouble):
                    return True
                if any(link.step != 1 for link in self.axes.targets(slot, index)):
                    return True
        return False

    def _sized(self) -> State:
        """Return the trouble of a node that computes with the size of the batch."""
        scene, node = self.scene, self.node
        for slot, state in self.data.items():
            if state is Dataless.SIZED:
                (number, *others) = scene.inference.value(node.inputs[slot]).elements or (None,)
                is_factor = isinstance(number, Ratio) and not others and node.op_type != "Reshape"
                is_plain = Trait.ELEMENTWISE in scene.inference.traits(node)
                return self._trouble(_BY_SIZE, mixes=is_factor and is_plain)
        for link in self.axes.links:
            is_moved = scene.varies(link.start) or scene.varies(link.step)
            if is_moved and not scene.varies(scene.dims(node.inputs[link.input])[link.axis]):
                return self._trouble(_BY_SIZE)
        # The links do not say how far a Pad that repeats elements moves them.
        is_pad = node.op_type == "Pad" and any(self.states[1:2])
        if is_pad and any(link.use is Use.MIXED for link in self.axes.links):
            return self._trouble(_BY_SIZE)
        return None

    def _follow_indices(self) -> State:
        """Settle an input whose batch is indexed. Only indices that count the rows keep it."""
        scene, node = self.scene, self.node
        for slot, state in [*self.data.items()]:
            term, varying = self.axes.input(slot), scene.varying_axes(node.inputs[slot])
            axis = None if isinstance(term, Whole) or not varying else term[varying[0]]
            if axis is None or axis.by is None or axis.use is not Use.INDEXED:
                continue
            picks = self.states[axis.by]
            if not isinstance(picks, Rows):
                if state is Dataless.EVEN and not self.has_data:
                    continue
                return self._trouble("picks fixed rows of the batch", slot, mixes=True)
            offset = indices.offset_for(scene, node.inputs[axis.by], picks, axis)
            size = scene.dims(node.inputs[slot])[varying[0]]
            is_outermost = len(varying) == 1 and not (isinstance(state, Rows) and state.outer != 1)
            if not (offset and is_outermost and scene.equal(size, offset.stride * scene.batch)):
                return self._trouble("picks rows of the batch by computed indices", slot)
            if isinstance(state, Rows) and (state.counts_rows or state.is_cut or state.finds):
                return self._trouble(_BY_SIZE, slot)
            if not (stays := indices.stays_in_row(scene, offset)):
                reason = "has indices that can reach into another row of the batch"
                return self._trouble(reason, slot, mixes=stays is False)
            del self.data[slot]
            self.states[slot] = None
            picks = Rows(picks.first, picks.last, picks.outer, self.has_data, finds=picks.finds)
            self.data[axis.by] = self.states[axis.by] = picks
            if self.axes.targets(slot, varying[0]):
                self.written = Rows(varying[0], varying[0], 1, self.has_data)
        return None

    def _result(self, output: int) -> State:
        scene, node = self.scene, self.node
        carriers = {slot: state for slot, state in self.data.items() if isinstance(state, Rows)}
        if not carriers:
            return without_rows(scene, node, self.axes, self.states, output)
        slot, rows = max(carriers.items(), key=lambda item: item[1].has_data)
        term = self.axes.input(slot)
        if isinstance(term, Whole):
            return self._trouble(_COMBINES, slot, mixes=True)
        links = [link for link in self.axes.targets(slot, rows.first) if link.output == output]
        if not rows.is_cut and links and links[0].use in (Use.SHIFTED, Use.REPEATED):
            found = self._along_batch(slot, rows, output)
        else:
            found = self._lined_up(slot, rows, term[rows.axes]) or self._kept(slot, rows, output)
        if not isinstance(found, Rows):
            return found
        if not {*scene.varying_axes(node.outputs[output])} <= {*range(found.first, found.last + 1)}:
            return self._trouble("has another axis whose size depends on the batch", slot)
        if any(state.counts_rows for state in carriers.values()):
            counting = indices.carried(scene, node, self.axes, self.states, found, output)
            return counting or self._trouble(_BY_SIZE, slot)
        return found

    def _lined_up(self, lead: int, rows: Rows, held: Sequence[Axis]) -> State:
        """Return the trouble of an input that does not meet each row with that row's own data."""
        scene, node = self.scene, self.node
        labels: list[Hashable] = [axis.label for axis in held]
        if any(axis.label is None or axis.use is not Use.KEPT for axis in held):
            return self._trouble(_COMBINES, lead, mixes=True)
        sizes = scene.dims(node.inputs[lead])[rows.axes]
        for slot, (name, state) in enumerate(zip(node.inputs, self.states)):
            term = self.axes.input(slot)
            if slot == lead or not name or (isinstance(term, Whole) and slot not in self.data):
                continue
            if isinstance(term, Whole):
                return self._trouble(_COMBINES, slot, mixes=has_data(state))
            if isinstance(state, Rows):
                reason = "pairs each row of the batch with other rows"
                if [(a.label, a.use) for a in term[state.axes]] != [(a.label, a.use) for a in held]:
                    return self._trouble(reason, slot, mixes=state.has_data)
                if not scene.equal(state.outer, rows.outer):
                    return self._trouble(reason, slot, state.has_data, eq(state.outer, rows.outer))
                is_alike = all(map(scene.equal, scene.dims(name)[state.axes], sizes))
                if not is_alike or state.finds != rows.finds:
                    return self._trouble(_BY_SIZE, slot)
                continue
            for axis, size in zip(term, scene.dims(name)):
                is_even = state is Dataless.EVEN and scene.varies(size)
                if axis.label in labels and (
                    axis.use is not Use.KEPT or not (is_even or size == 1)
                ):
                    return self._trouble(
                        "treats each row differently, depending on its position in the batch",
                        lead,
                        mixes=rows.is_cut,
                    )
                if is_even and axis.label not in labels:
                    return self._trouble(_BY_SIZE, lead)
        return None

    def _kept(self, slot: int, rows: Rows, output: int) -> State:
        """Return the state of an output, given that all inputs have their rows lined up."""
        if self.written:
            return self.written
        places = [
            [link.to for link in links if link.output == output and link.use is Use.KEPT]
            for links in (self.axes.targets(slot, at) for at in range(rows.first, rows.last + 1))
        ]
        first = places[0][0] if places[0] else 0
        if places != [[first + index] for index in range(len(places))]:
            return self._trouble(_COMBINES, slot, mixes=True)
        found = Rows(first, first + len(places) - 1, rows.outer, self.has_data, finds=rows.finds)
        old = self.scene.dims(self.node.inputs[slot])[rows.axes]
        new = self.scene.dims(self.node.outputs[output])[found.axes]
        return found if all(map(self.scene.equal, old, new)) else self._trouble(_BY_SIZE, slot)

    def _along_batch(self, slot: int, rows: Rows, output: int) -> State:
        """Join, cut or repeat the axis of the batch. That is harmless in whole copies of it."""
        scene, node = self.scene, self.node
        link = next(link for link in self.axes.targets(slot, rows.first) if link.output == output)
        old, new = (
            scene.dims(node.inputs[slot])[link.axis],
            scene.dims(node.outputs[output])[link.to],
        )
        is_prefix = link.use is Use.SHIFTED and link.start == 0 and link.step == 1
        is_cut_list = rows.finds and is_prefix and len(self.data) == 1 and not self.axes.joined
        if is_cut_list and (whole := cut_to_same_length(scene, rows, old, new)):
            return whole.at(link.to)
        block = old // rows.outer
        copies = scene.times(new, block)
        parts = self.axes.sources(output, link.to)
        term = self.axes.input(slot)
        if not isinstance(term, Whole) and term[link.axis].use is Use.SHIFTED:  # a part of a join
            sizes = [scene.dims(node.inputs[part.input])[part.axis] for part in parts]
            for part, size in zip(parts, sizes):
                state, count = self.states[part.input], scene.times(size, block)
                if count is None or state not in (
                    Dataless.EVEN,
                    *(Rows(part.axis, part.axis, count, data) for data in (True, False)),
                ):
                    copies = None
            if len(parts) == 1 and not scene.equal(link.start, 0):  # padded here, and cut there
                return self._trouble("moves the rows to other places in the batch", slot)
            if copies is None or not scene.equal(total(sizes), new):
                return self._trouble("joins the batch axis with an axis of another size", slot)
        elif copies is None or link.step != 1 or scene.times(link.start, block) is None:
            reason = "takes some rows of the batch, or reorders them"
            mixes = link.use is Use.SHIFTED and not self._is_one_of_chunks(slot)
            return self._trouble(reason, slot, mixes, link.step == 1 and eq(old, new))
        if copies is None or len(self.data) > len(parts) or rows.counts_rows or rows.finds:
            return self._trouble(_BY_SIZE, slot)
        return Rows(link.to, link.to, copies, self.has_data)

    def _is_one_of_chunks(self, slot: int) -> bool:
        """Return whether other parts of the batch are cut too, and may be joined to it later."""
        graph, node = self.scene.inference.graph, self.node
        cuts = [
            other for other in graph.readers(node.inputs[slot]) if other.op_type == node.op_type
        ]
        is_roll = any(other.op_type == "Concat" for other in graph.readers(node.outputs[0]))
        return len(node.outputs) > 1 or (len(cuts) > 1 and not is_roll)
