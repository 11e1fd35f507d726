"""Following the batch through one operator, by what its definition says of its axes."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.axes import Copies, is_placed
from shapeir.analysis.rows import indices
from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.dataless import dataless_view, is_table_of_positions, without_rows
from shapeir.analysis.rows.searches import cut_to_same_length, found_in, lists_positions
from shapeir.analysis.rows.states import Dataless, Obstacle, Rows, State, has_data, is_sized, worst
from shapeir.dims import Condition, Dim, eq, ge
from shapeir.graph import Node
from shapeir.inference import AxisMap, Ratio, Trait, Use, Whole
from shapeir.inference.axes import Link

_COMBINES = "combines the rows of the batch"
_BY_SIZE = "uses the size of the batch, or the number of a row, as data"
_BY_POSITION = "treats each row differently, depending on its position in the batch"
_PAIRS = "pairs each row of the batch with other rows"


class NodeRows:
    """One node, and the states of its inputs."""

    def __init__(
        self, context: RowContext, node: Node, axes: AxisMap, states: Sequence[State]
    ) -> None:
        self.context, self.node, self.axes, self.states = context, node, axes, [*states]
        self.data = {
            slot: state
            for slot, state in enumerate(states)
            if state and axes.input(slot) not in (Whole.SIZES, Whole.SHAPE)
        }
        self.traits = context.inference.traits(node)
        self.has_data = any(map(has_data, self.data.values()))
        self.written: Rows | None = None  # the state of the output, if indices write to the batch

    def results(self) -> list[State]:
        """Return the state of each output."""
        if obstacle := worst(*self.data.values()):
            is_certain = obstacle.mixes and not self._may_restore_order()
            return [obstacle if is_certain else obstacle.undecided()] * len(self.node.outputs)
        found = self._results()
        # Sizes that the rows decide are harmless if they do not show in the result.
        if obstacle := self._behind_sizes():
            is_lost = (is_sized(state) or isinstance(state, Obstacle) for state in found)
            return [obstacle if lost else state for lost, state in zip(is_lost, found)]
        return found

    def _results(self) -> list[State]:
        if obstacle := self._sized():
            return [obstacle] * len(self.node.outputs)
        first = self.states[0]
        if isinstance(first, Rows) and lists_positions(self.context, self.node):
            return [found_in(self.context, self.node, first) or self._obstacle(_COMBINES)]
        if Trait.VIEW in self.traits:
            assert not isinstance(first, Obstacle)
            if isinstance(first, Rows):
                return [self.context.regrouped(self.node.inputs[0], first, self.node.outputs[0])]
            return [dataless_view(self.context, self.node, self.axes, first)]
        if obstacle := self._follow_indices():
            return [obstacle] * len(self.node.outputs)
        return [self._result(slot) if name else None for slot, name in enumerate(self.node.outputs)]

    def _obstacle(
        self, reason: str, slot: int = 0, mixes: bool = False, harmless: Condition = False
    ) -> State:
        if not self.has_data:
            return Dataless.FROM_SIZE
        if Trait.SEARCH in self.traits:
            reason, mixes = "puts the results from all rows into one list", False
        carriers = {at: rows for at, rows in self.data.items() if isinstance(rows, Rows)}
        slot = max(
            carriers,
            key=lambda at: (carriers[at].has_data, carriers[at].is_cut, at == slot),
            default=slot,
        )
        return Obstacle(reason, mixes, self.node.inputs[slot], harmless)

    def _behind_sizes(self) -> Obstacle | None:
        """Return the obstacle of an input that gives sizes, if the data of the rows decides it."""
        for slot, state in enumerate(self.states):
            if self.axes.input(slot) is Whole.SIZES and isinstance(state, Obstacle):
                return state.undecided()  # it may only decide how much padding there is
            if self.axes.input(slot) is Whole.SIZES and has_data(state):
                return Obstacle(
                    "computes a size from the data in the rows", tensor=self.node.inputs[slot]
                )
        return None

    def _may_restore_order(self) -> bool:
        """Return whether it reorders the batch, as after sorting the rows by their lengths."""
        context, node = self.context, self.node
        for slot in self.data:
            term = self.axes.input(slot)
            for index in () if isinstance(term, Whole) else context.varying_axes(node.inputs[slot]):
                assert not isinstance(term, Whole)
                by = term[index].by
                if by is not None and isinstance(self.data.get(by), Obstacle):
                    return not self._sorts_rows(slot, by)
                if any(link.step != 1 for link in self.axes.targets(slot, index)):
                    return True
        return False

    def _sorts_rows(self, slot: int, by: int) -> bool:
        """Return whether rows that were still in order are picked by their rank in the batch."""
        picks, data = self.data[by], self.data[slot]
        if not (isinstance(picks, Obstacle) and picks.node and has_data(data)):
            return False
        is_rank = Trait.POSITIONS in self.context.inference.traits(picks.node)
        return is_rank and len(self.data) == 2

    def _sized(self) -> State:
        """Return the obstacle of a node that computes with the size of the batch."""
        context, node = self.context, self.node
        for slot, state in self.data.items():
            if state is Dataless.BY_POSITION and self._passes_positions_on(slot):
                is_applied = Trait.ELEMENTWISE in self.traits
                return self._obstacle(_BY_POSITION, mixes=is_applied) if self.has_data else state
            if is_sized(state):
                (number, *others) = context.inference.value(node.inputs[slot]).elements or (None,)
                is_factor = isinstance(number, Ratio) and not others
                is_plain = Trait.ELEMENTWISE in self.traits
                return self._obstacle(_BY_SIZE, mixes=is_factor and is_plain)
        for link in self.axes.links:
            is_moved = context.varies(link.start) or context.varies(link.step)
            if is_moved and not context.varies(context.dims(node.inputs[link.input])[link.axis]):
                return self._obstacle(_BY_SIZE)
        # The links do not say how far a Pad that repeats elements moves them.
        is_pad = node.op_type == "Pad" and any(self.states[1:2])
        if is_pad and any(link.use is Use.MIXED for link in self.axes.links):
            return self._obstacle(_BY_SIZE)
        return None

    def _passes_positions_on(self, slot: int) -> bool:
        """Return whether floats that differ with the position of a row show in the result."""
        context, node = self.context, self.node
        for other, state in self.data.items():
            is_joined = state is Dataless.BY_POSITION and Trait.COPIES in self.traits
            may_cancel = is_sized(state) or (isinstance(state, Rows) and state.counts_rows)
            if other != slot and may_cancel and not is_joined:
                return False
        is_kept = all(
            any(link.use is Use.KEPT for link in self.axes.targets(slot, axis))
            for axis in context.varying_axes(node.inputs[slot])
        )
        return self._gives_floats() and (is_kept or Trait.VIEW in self.traits)

    def _gives_floats(self) -> bool:
        """Return whether there is one result, of floats. A remainder would undo a row's offset."""
        dtype = self.context.inference.value(self.node.outputs[0]).shape.dtype
        return dtype.is_float and len(self.node.outputs) == 1 and self.node.op_type != "Mod"

    def _follow_indices(self) -> State:
        """Settle an input whose batch is indexed. Only indices that count the rows keep it."""
        context, node = self.context, self.node
        for slot, state in [*self.data.items()]:
            term, varying = self.axes.input(slot), context.varying_axes(node.inputs[slot])
            axis = None if isinstance(term, Whole) or not varying else term[varying[0]]
            if axis is None or axis.by is None or axis.use is not Use.INDEXED:
                continue
            picks = self.states[axis.by]
            if not isinstance(picks, Rows):
                if state is Dataless.UNIFORM and not self.has_data:
                    continue
                return self._obstacle("picks fixed rows of the batch", slot, mixes=True)
            offset = indices.offset_for(context, node.inputs[axis.by], picks, axis)
            size = context.dims(node.inputs[slot])[varying[0]]
            is_inner = isinstance(state, Rows) and state.factor.outer != 1
            is_outermost = len(varying) == 1 and not is_inner
            if has_data(state) and not picks.counts_rows and Trait.COPIES in self.traits:
                reason = "has indices that do not count the rows, so all rows use the same one"
                return self._obstacle(reason, slot, mixes=True)
            if not (offset and is_outermost and context.equal(size, offset.stride * context.batch)):
                return self._obstacle("picks rows of the batch by computed indices", slot)
            if isinstance(state, Rows) and (state.counts_rows or state.is_cut or state.is_list):
                return self._obstacle(_BY_SIZE, slot)
            if not (stays := indices.stays_in_row(context, offset)):
                reason = "has indices that can reach into another row of the batch"
                return self._obstacle(reason, slot, mixes=stays is False)
            del self.data[slot]
            self.states[slot] = None
            picks = Rows(picks.factor, self.has_data, is_list=picks.is_list)
            self.data[axis.by] = self.states[axis.by] = picks
            if self.axes.targets(slot, varying[0]):
                self.written = context.rows_on(varying[0], 1, self.has_data)
        return None

    def _result(self, output: int) -> State:
        context, node = self.context, self.node
        carriers = {slot: state for slot, state in self.data.items() if isinstance(state, Rows)}
        if not carriers:
            return without_rows(context, node, self.axes, self.states, output)
        slot, rows = max(carriers.items(), key=lambda item: item[1].has_data)
        links = [link for link in self.axes.targets(slot, rows.axis) if link.output == output]
        if not rows.is_cut and links and links[0].use in (Use.SHIFTED, Use.REPEATED):
            found = self._along_batch(rows, links[0])
        else:
            found = self._row_by_row(slot, rows, output)
        if not isinstance(found, Rows):
            return found
        if not context.varies_only_in(node.outputs[output], found.factor):
            return self._obstacle("has another axis whose size depends on the batch", slot)
        if counting := [at for at, state in carriers.items() if state.counts_rows]:
            offsets = indices.carried(context, node, self.axes, self.states, found, output)
            return offsets or self._from_row_numbers(counting)
        return found

    def _from_row_numbers(self, slots: Sequence[int]) -> State:
        """Return the state of what is made from the numbers of the rows, and is no index."""
        context, state, table = self.context, self.data[slots[0]], self.axes.input(0)
        assert isinstance(state, Rows)
        is_rising = state.offset and context.facts.proves(ge(state.offset.stride, 1))
        if slots[1:] or not is_rising or not self._gives_floats():
            return self._obstacle(_BY_SIZE, slots[0])
        is_lookup = not isinstance(table, Whole) and any(
            axis.by == slots[0] and is_table_of_positions(context, self.node.inputs[0], index)
            for index, axis in enumerate(table)
        )
        if not (is_lookup or Trait.ELEMENTWISE in self.traits):
            return self._obstacle(_BY_SIZE, slots[0])
        if self.has_data:
            return self._obstacle(_BY_POSITION, slots[0], mixes=is_lookup)
        return Dataless.BY_POSITION

    def _row_by_row(self, lead: int, rows: Rows, output: int) -> State:
        """Return the state of an output, if each row meets only its own data in all inputs."""
        context, node = self.context, self.node
        if (aligned := self.axes.lined_up(lead, rows.factor.axes)) is None:
            return self._obstacle(_COMBINES, lead, mixes=True)
        for slot, name in enumerate(node.inputs):
            held = aligned.inputs.get(slot, ())
            if name and slot != lead and (obstacle := self._meeting(lead, rows, slot, held)):
                return obstacle
        if self.written:
            return self.written
        held = aligned.outputs.get(output)
        if not held or held != (*(factor := rows.factor._replace(axis=held[0])).axes,):
            return self._obstacle(_COMBINES, lead, mixes=True)
        old = context.sizes(node.inputs[lead], rows.factor)
        if not all(map(context.equal, old, context.sizes(node.outputs[output], factor))):
            return self._obstacle(_BY_SIZE, lead)
        return Rows(factor, self.has_data, is_list=rows.is_list)

    def _meeting(self, lead: int, rows: Rows, slot: int, held: Sequence[int] | None) -> State:
        """Return the obstacle in an input that lines up with the batch on the axes `held`."""
        context, name, state = self.context, self.node.inputs[slot], self.states[slot]
        if isinstance(self.axes.input(slot), Whole):
            return self._obstacle(_COMBINES, slot, has_data(state)) if slot in self.data else None
        if isinstance(state, Rows):
            own, other = state.factor, rows.factor
            if held != (*own.axes,) or own.width != other.width:
                return self._obstacle(_PAIRS, slot, mixes=state.has_data)
            if not context.equal(own.outer, other.outer):
                return self._obstacle(_PAIRS, slot, state.has_data, eq(own.outer, other.outer))
            sizes = context.sizes(name, own), context.sizes(self.node.inputs[lead], other)
            is_alike = own.size == other.size and all(map(context.equal, *sizes))
            return None if is_alike else self._obstacle(_BY_SIZE, slot)
        uniform = context.varying_axes(name) if state is Dataless.UNIFORM else ()
        if held is None or any(context.dims(name)[at] != 1 and at not in uniform for at in held):
            return self._obstacle(_BY_POSITION, lead, mixes=rows.is_cut)
        return None if all(at in held for at in uniform) else self._obstacle(_BY_SIZE, lead)

    def _along_batch(self, rows: Rows, link: Link) -> State:
        """Join, cut or repeat the axis of the batch. That is harmless in whole copies of it."""
        context, node, slot = self.context, self.node, link.input
        old = context.dims(node.inputs[slot])[link.axis]
        new = context.dims(node.outputs[link.output])[link.to]
        is_prefix = link.use is Use.SHIFTED and link.start == 0 and link.step == 1
        is_cut_list = rows.is_list and is_prefix and len(self.data) == 1 and not self.axes.joined
        if is_cut_list and (whole := cut_to_same_length(context, rows, old, new)):
            return whole.at(link.to)
        copies = context.flow.in_copies(node, link, rows.factor)
        if copies is None or not self._are_rows(copies):
            return self._broken_copies(link, old, new)
        if len(self.data) > len(copies.inputs) or rows.counts_rows or rows.is_list:
            return self._obstacle(_BY_SIZE, slot)
        return Rows(copies.output, self.has_data)

    def _are_rows(self, copies: Copies) -> bool:
        """Return whether each copy holds the rows, and their number is the same for any batch."""
        counts = (
            copies.skipped,
            *(part.outer for part in (copies.output, *copies.inputs.values())),
        )
        return not any(map(self.context.varies, counts)) and (
            len(copies.inputs) == 1
            or all(
                self.states[slot] in (Dataless.UNIFORM, Rows(part), Rows(part, has_data=False))
                for slot, part in copies.inputs.items()
            )
        )

    def _broken_copies(self, link: Link, old: Dim, new: Dim) -> State:
        """Return why a node does not keep whole copies of the batch along its axis."""
        context, slot = self.context, link.input
        if self.axes.joined or (is_placed(self.axes, link) and context.equal(link.start, 0)):
            return self._obstacle("joins the batch axis with an axis of another size", slot)
        if is_placed(self.axes, link):  # padded at one end, and perhaps cut at the other
            reason = "moves the rows to other places in the batch"
            return self._obstacle(reason, slot, context.equal(old, new), eq(link.start, 0))
        reason = "takes some rows of the batch, or reorders them"
        mixes = link.use is Use.SHIFTED and not self._is_one_of_chunks(slot)
        return self._obstacle(reason, slot, mixes, link.step == 1 and eq(old, new))

    def _is_one_of_chunks(self, slot: int) -> bool:
        """Return whether other parts of the batch are cut too, and may be joined to it later."""
        graph, node = self.context.inference.graph, self.node
        cuts = [
            other for other in graph.readers(node.inputs[slot]) if other.op_type == node.op_type
        ]
        is_roll = any(other.op_type == "Concat" for other in graph.readers(node.outputs[0]))
        return len(node.outputs) > 1 or (len(cuts) > 1 and not is_roll)
