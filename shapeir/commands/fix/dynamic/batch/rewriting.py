"""Rewriting what was frozen, once the batch has a place in every tensor."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import onnx

from shapeir.analysis.axes import Factor, quotient
from shapeir.commands.fix.changes import Change
from shapeir.commands.fix.dynamic.batch import dropped
from shapeir.commands.fix.dynamic.batch.assignments import Assignment
from shapeir.commands.fix.dynamic.batch.bodies import Crossing
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch, refusal
from shapeir.commands.fix.dynamic.batch.indices import IndexWriter, indexed_axis
from shapeir.commands.fix.dynamic.batch.operands import Operands
from shapeir.commands.fix.dynamic.batch.search import Placement
from shapeir.commands.fix.dynamic.batch.sizes import BatchSizes
from shapeir.commands.fix.dynamic.frozen import listed_axes, operator_of
from shapeir.commands.fix.dynamic.sizes import int64
from shapeir.dims import Dim, Symbol, product
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor
from shapeir.graph.tensors import TensorUse
from shapeir.inference import Trait
from shapeir.wording import bracketed

KIND = "dynamic-batch"


class Rewriter:
    """Collects the edits. Whatever holds no rows keeps the value that it had at the baked size."""

    def __init__(self, frozen: FrozenBatch, placement: Placement, batch: Symbol) -> None:
        self.editor, self.changes = Editor(frozen.graph), list[Change]()
        self._frozen, self._placement, self._places = frozen, placement, placement.places
        self.sizes = BatchSizes(frozen, self.editor, batch, placement.places)
        self.in_functions: list[Node] = []  # those that need an edit, which all calls would share
        self.operands = Operands(frozen, self.sizes)
        self._indices = IndexWriter(frozen, self.sizes, self.operands)

    def declare(self, is_all: bool = False) -> None:
        """Change the declared shapes. If that `is_all`, computed sizes follow the batch too."""
        frozen, placement = self._frozen, self._placement
        for node in frozen.graph.declared:
            if (axis := self._placement.inputs.get(node.outputs[0])) is not None:
                self._declare(node, node.outputs[0], frozen.factor(axis))
                self._note(node, f"axis {axis} is now '{self.sizes.batch.name}'")
        for node in frozen.graph.outputs:
            if frozen.dependence.is_from_sizes(node.inputs[0]):
                self._constant_output(node, is_all)
            else:
                self._output(node)
        # Annotations may then have the batch on tensors that hold no rows, as with a pinned dim.
        is_anywhere = is_all or frozen.inference.given
        stale = {*(frozen.graph.producers if is_anywhere else placement.places)}
        stale.update(placement.unplaced)
        idle = (node for node in frozen.graph.operators() if not frozen.inference.runs(node))
        stale.update(tensor for node in idle for tensor in node.outputs)
        self.editor.drop_annotations(stale)

    def run(self) -> None:
        frozen = self._frozen
        starts = [step for step in self._placement.assignments if isinstance(step, Crossing)]
        steps: list[Node | Crossing] = [*starts, *frozen.graph.main.walk()]
        for step in steps:
            node = step.owner if isinstance(step, Crossing) else step
            try:
                self._rewrite(step)
            except ValueError:
                if self.editor.allows(node):
                    raise
                self.in_functions.append(node)
            if step is node and not node.owner:
                for name in (name for name in node.outputs if name in self._places):
                    self.sizes.remember(name)

    def _rewrite(self, step: Node | Crossing) -> None:
        assignment = self._placement.assignments.get(step)
        if isinstance(step, Crossing):
            if assignment and step.slot is not None:
                self._fit(step.owner, step.slot, assignment.inputs[0])
        elif assignment and assignment.is_gather_by_row:
            self._gather_by_row(step, assignment)
        elif assignment:
            (self._view if self._frozen.is_view(step) else self._operator)(step, assignment)
        elif self._frozen.measures(step) and step.inputs[0] in self._places:
            self._keep_baked_sizes(step)

    def _fit(self, node: Node, slot: int, place: Factor | None) -> None:
        """Make an input that holds no rows serve any number of them, where it meets the batch."""
        if place is None or (name := node.inputs[slot]) in self._places:
            return
        if (operand := self.operands.for_each_row(node, name, place)) is not None:
            self.editor.set_input(node, slot, operand)
            self._note(node, f"'{name}' now serves any number of rows")

    def _note(self, node: Node, message: str) -> None:
        self.changes.append(Change(KIND, node.key, message))

    def _declare(self, node: Node, tensor: str, place: Factor) -> None:
        assert node.declared is not None
        kind = deepcopy(node.declared.type)
        dims, batch = kind.tensor_type.shape.dim, self.sizes.batch
        if not kind.tensor_type.HasField("shape") or len(dims) != len(self._frozen.dims(tensor)):
            return
        if place == DROPPED:
            dims.insert(0, onnx.TensorShapeProto.Dimension(dim_param=batch.name))
        else:
            count = quotient(self._frozen.grown(tensor, place, batch)[place.axis], batch)
            dim = dims[place.axis]
            dim.ClearField("value")
            if isinstance(count, int):
                dim.dim_param = batch.name if count == 1 else f"{count}*{batch.name}"
        self.editor.declare(node, kind)

    def _output(self, node: Node) -> None:
        name, frozen = node.inputs[0], self._frozen
        if name in self._placement.unplaced and node.declared:
            kind = deepcopy(node.declared.type)
            for dim in kind.tensor_type.shape.dim:
                dim.ClearField("value")
            self.editor.declare(node, kind)
        if (place := self._places.get(name)) is None:
            return
        if (own := frozen.place_in_output(name, place)) != place:
            moved = self.sizes.moved(frozen.graph.producers[name], name, place, own)
            self.editor.rewire(name, moved, node)
            wanted = bracketed(frozen.grown(name, own, self.sizes.batch))
            self._note(node, f"is now {wanted}, so that the rows have an axis of their own")
        self._declare(node, name, own)

    def _constant_output(self, node: Node, sizes_follow: bool) -> None:
        """Repeat a constant that has the old batch on axis 0. The rows share any other."""
        name, frozen = node.inputs[0], self._frozen
        dims, place, maker = frozen.dims(name), frozen.factor(0), frozen.graph.producers[name]
        if [*dims[:1]] != [frozen.step] or frozen.measures(maker):
            return
        if not maker.is_operator:
            raise refusal(maker, "is an output with the old batch that cannot be repeated")
        if self.operands.is_uniform(name):
            row = self.sizes.insert(maker, "Gather", name, int64(0))
            self.editor.rewire(name, self.operands.repeated(maker, row, dims, place), node)
            self._note(node, "holds no data of the rows, and is now repeated for each row")
            self._declare(node, name, place)
        elif not sizes_follow or frozen.dependence.is_constant(name):
            raise refusal(maker, "gives a constant output that may differ from row to row")

    def _keep_baked_sizes(self, node: Node) -> None:
        """Have a Shape give what it gave. Sizes that must follow the batch are written anew."""
        frozen, source, result = self._frozen, node.inputs[0], node.outputs[0]
        dims, place = frozen.dims(source), self._places[source]
        if not frozen.dims(result):  # the number of elements
            size = self.sizes.vector(node, [product(dims)])
            self.editor.replace(node, "Reshape", [size, int64()])
            return
        taken = range(len(dims))[node.attribute("start", 0) : node.attribute("end")]
        if place != DROPPED:
            picks = (self._picked(use, taken) for use in frozen.graph.uses(result))
            if all(place.axis not in axes for axes in picks):
                return
        # The result keeps its name, by which later edits read it.
        sizes = self.sizes.vector(node, [dims[axis] for axis in taken])
        if isinstance(sizes, str):
            self.editor.replace(node, "Identity", [sizes])
        else:
            self.editor.replace(node, "Constant", [], value=sizes)

    def _picked(self, use: TensorUse, axes: range) -> Sequence[int]:
        """Return the axes whose sizes a reader takes from the result of a Shape."""
        reader, slot = use
        if slot != 0:
            return axes
        operands = [self._frozen.numbers(name) for name in reader.inputs[1:]]
        if operator_of(reader) == "Gather" and operands[0] is not None:
            return [axes[index] for index in operands[0]]
        if operator_of(reader) == "Slice" and len(operands) in (2, 3):
            starts, ends = operands[:2]
            return axes[starts[0] : ends[0]] if starts and ends else axes
        return axes

    def _view(self, node: Node, assignment: Assignment) -> None:
        frozen, sizes, source, result = self._frozen, self.sizes, node.inputs[0], node.outputs[0]
        start, end = self._places[source], self._places[result]
        old, new = frozen.before(source, start), frozen.before(result, end)
        wanted = sizes.dims(result)
        if old != new:
            source = sizes.reordered(node, source, product(frozen.dims(source)), old, new)
        elif self._gives(node, start, end):
            return
        self.editor.replace(node, "Reshape", [source, sizes.target(node, wanted)])
        verb = "gives" if node.op_type == "Reshape" else "is now a Reshape to"
        self._note(node, f"{verb} {bracketed(wanted)} in place of {bracketed(frozen.dims(result))}")

    def _gives(self, node: Node, start: Factor, end: Factor) -> bool:
        """Return whether a view gives the wanted shape as it is."""
        frozen, operator = self._frozen, operator_of(node)
        old, new = self.sizes.dims(node.inputs[0]), self.sizes.dims(node.outputs[0])
        if DROPPED in (start, end):
            return False
        if operator == "Flatten":
            axis = node.attribute("axis", 1)
            return [product(old[:axis]), product(old[axis:])] == new
        if operator == "Reshape":
            target = frozen.value(node.inputs[-1]).integers if node.inputs[1:] else None
            return target is not None and all(
                size in (-1, dim) or (size == 0 and old[axis : axis + 1] == [dim])
                for axis, (size, dim) in enumerate(zip(target, new))
            )
        axes = frozen.axes(node)
        if operator == "Squeeze" and not (node.attribute("axes") or any(node.inputs[1:])):
            return False
        links = axes.targets(0, start.axis) if axes else ()
        return any(link.to == end.axis and link.use == 0 for link in links)

    def _gather_by_row(self, node: Node, assignment: Assignment) -> None:
        frozen, sizes, result = self._frozen, self.sizes, node.outputs[0]
        picked = self._indices.gathered_by_row(node, assignment)
        count, before = product(frozen.dims(result)), frozen.before(result, self._places[result])
        target = sizes.target(node, sizes.dims(result))
        ordered = sizes.reordered(node, picked, count, 1, before)
        self.editor.replace(node, "Reshape", [ordered, target])
        self._note(node, "is now a GatherElements, in which each row has its own indices")

    def _operator(self, node: Node, assignment: Assignment) -> None:
        operator, place = operator_of(node), next(filter(None, assignment.outputs))
        operands = [*node.inputs]
        for slot in assignment.restored:
            wanted = assignment.inputs[slot] or DROPPED
            operands[slot] = self.sizes.moved(node, operands[slot], DROPPED, wanted)
            self.editor.set_input(node, slot, operands[slot])
            self._note(node, f"reads '{node.inputs[slot]}' with the batch on axis {wanted.axis}")
        by = None if assignment.indexed is None else self._count_rows(node, assignment, operands)
        for slot, meeting in enumerate(assignment.inputs):
            if slot != by:
                self._fit(node, slot, meeting)
        if DROPPED in (*assignment.inputs, place):
            self._new_axis(node, assignment, place)
        if operator == "Expand":
            self._expand(node, place)
        elif place == DROPPED:
            return
        elif operator == "Slice":
            self._slice(node, place, assignment.is_along)
        elif operator == "Split" and assignment.is_along:
            self._split(node, place)
        elif Trait.TAKES_SIZES in self._frozen.traits(node):
            self._output_sizes(node, place)

    def _count_rows(self, node: Node, assignment: Assignment, operands: Sequence[str]) -> int:
        """Make the indices into an input count the rows, and return their slot."""
        axis = indexed_axis(self._frozen, node, assignment)
        assert axis.by is not None
        counting = self._indices.counting_rows(node, assignment, operands[axis.by])
        self.editor.set_input(node, axis.by, counting)
        self._note(node, f"the indices '{node.inputs[axis.by]}' now stay within their own row")
        return axis.by

    def _new_axis(self, node: Node, assignment: Assignment, place: Factor) -> None:
        frozen, sizes = self._frozen, self.sizes
        slots = [slot for slot, name in enumerate(node.inputs) if name in self._places]
        is_changed = place == DROPPED and dropped.shift_axes(frozen, self.editor, node, slots)
        is_product = node.op_type == "MatMul" and all(frozen.dims(name)[1:] for name in node.inputs)
        if frozen.is_elementwise(node) or is_product or node.op_type in ("Expand", "Tile"):
            rank = len(frozen.dims(node.outputs[0])) - place.axis - 1  # after the batch
            for slot in slots:
                dims = frozen.dims(node.inputs[slot])
                if len(dims) < rank if assignment.inputs[slot] == DROPPED else place == DROPPED:
                    padded = [sizes.batch, *[1] * (rank - len(dims)), *dims]
                    name = node.inputs[slot]
                    rows = sizes.in_order(node, name, self._places[name], DROPPED)
                    self.editor.set_input(node, slot, sizes.reshaped(node, rows, padded))
                    is_changed = True
        if is_changed:
            self._note(node, "now has a first axis for the batch, which the export had dropped")

    def _expand(self, node: Node, place: Factor) -> None:
        dims, target = self._frozen.dims(node.outputs[0]), node.inputs[1]
        given = self._frozen.value(target).integers
        if place == DROPPED or dims[place.axis] == 1:
            return
        index = place.axis - len(dims)
        if given is None or (-index <= len(given) and given[index] != 1):
            wanted = [1 if axis == place.axis else dim for axis, dim in enumerate(dims)]
            self.editor.set_input(node, 1, self.sizes.vector(node, wanted))
            self._note(node, f"leaves the batch on axis {place.axis} as it is")

    def _output_sizes(self, node: Node, place: Factor) -> None:
        slot = len(self._frozen.inference.definitions.input_names(node)) - 1
        if not any(node.inputs[slot : slot + 1]) or self._frozen.dims(node.inputs[slot]) == (0,):
            return
        wanted: Sequence[Dim] = self.sizes.dims(node.outputs[0])
        if node.op_type == "AffineGrid":  # its sizes are those of an image, with channels
            wanted = [wanted[0], 1, *wanted[1:-1]]
        elif listed := node.attribute("axes"):
            if place.axis not in [axis % len(wanted) for axis in listed]:
                return
            wanted = [wanted[axis] for axis in listed]
        self.editor.set_input(node, slot, self.sizes.vector(node, wanted))
        self._note(node, f"takes the sizes {bracketed(wanted)}")

    def _split(self, node: Node, place: Factor) -> None:
        parts = [self.sizes.dims(name)[place.axis] for name in node.outputs]
        if (node.opset or 0) >= 13:
            self.editor.set_attribute(node, "num_outputs", None)
            self.editor.set_input(node, 1, self.sizes.vector(node, parts))
        elif len({*parts}) == 1:
            self.editor.set_attribute(node, "split", None)
        else:
            raise refusal(node, "has unequal sizes in an attribute, which needs opset 13 to vary")
        self._note(node, f"takes the sizes {bracketed(parts)}")

    def _slice(self, node: Node, place: Factor, is_along: bool) -> None:
        frozen, sizes = self._frozen, self.sizes
        rank, axes = len(frozen.dims(node.inputs[0])), frozen.axes(node)
        listed = [axis % rank for axis in listed_axes(frozen, node) or ()]
        if place.axis not in listed or axes is None:
            return
        index, is_old = listed.index(place.axis), len(node.inputs) == 1
        dtype = np.int64 if is_old else dropped.index_type(frozen, node.inputs[1])
        ends: list[Dim] = [0, int(np.iinfo(dtype).max)]
        if is_along:
            start = (quotient(axes.targets(0, place.axis)[0].start, frozen.step) or 0) * sizes.batch
            ends = [start, start + sizes.dims(node.outputs[0])[place.axis]]
        for slot, (name, end) in enumerate(zip(("starts", "ends"), ends), 1):
            old = node.attribute(name) if is_old else frozen.value(node.inputs[slot]).integers
            if old is None or (is_old and is_along):
                raise refusal(node, "cuts the axis of the batch at places that cannot be rewritten")
            if old[index] == end:
                continue
            new = [*old[:index], end, *old[index + 1 :]]
            if is_old:
                self.editor.set_attribute(node, name, new)
                continue
            operand = sizes.vector(node, new)
            if dtype is np.int32:
                operand = sizes.insert(node, "Cast", operand, to=onnx.TensorProto.INT32)
            self.editor.set_input(node, slot, operand)
        self._note(node, f"its range on axis {place.axis} now depends on the batch size")
