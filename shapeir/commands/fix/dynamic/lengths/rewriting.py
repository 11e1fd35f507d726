"""Making the edits of a plan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from shapeir.commands.fix.changes import Change
from shapeir.commands.fix.dynamic.lengths.plan import Number, Plan, Wanted, refusal
from shapeir.commands.fix.dynamic.sizes import SizeWriter, int64
from shapeir.commands.fix.dynamic.tables import TableError, recompute
from shapeir.dims import Dim, Symbol, product, symbols_of
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor, Operand
from shapeir.tensor import DType
from shapeir.wording import bracketed

KIND, FORMULA = "dynamic", "formula"


class Rewriter:
    """Collects the edits, or raises `RepairError`. The graph stays as it is until they are made."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._frozen, graph = plan, plan.frozen, plan.frozen.graph
        self.editor, self.changes = Editor(graph), list[Change]()
        sources: dict[str, tuple[str, int]] = {}
        for name in (node.outputs[0] for node in graph.inputs):
            own = plan.value(name).shape
            for axis, dim in enumerate(own.dims if own.has_rank else ()):
                if isinstance(dim, Symbol):
                    sources.setdefault(dim.name, (name, axis))
        self._sizes = SizeWriter(self.editor, sources)

    def run(self) -> None:
        plan, graph = self._plan, self._frozen.graph
        for node in graph.inputs:
            name = node.outputs[0]
            self._declare(node, name)
            for axis in sorted(plan.grown(name)):
                self._note(node, f"axis {axis} is now '{plan.dims(name)[axis]}'")
        for node in graph.outputs:
            self._declare(node, node.inputs[0])
        for (node, slot), wanted in plan.demands.tables.items():
            self._table(node, slot, wanted)
        for (node, slot), dims in plan.edits.sizes.items():
            self._operand(node, slot, dims)
        for (node, slot), number in plan.edits.numbers.items():
            self._number(node, slot, number)
        for node, dims in plan.edits.guards.items():
            self._guard(node, dims)
        for node, axes in plan.edits.reductions.items():
            self._reduction(node, axes)
        idle = (node for node in graph.operators() if not self._frozen.inference.runs(node))
        self.editor.drop_annotations([*plan.values, *(n for node in idle for n in node.outputs)])

    def _note(self, node: Node, message: str, kind: str = KIND) -> None:
        self.changes.append(Change(kind, node.key, message))

    def _declare(self, node: Node, tensor: str) -> None:
        if node.declared is None or not (grown := self._plan.grown(tensor)):
            return
        kind = onnx.TypeProto()
        kind.CopyFrom(node.declared.type)
        dims = kind.tensor_type.shape.dim
        for axis in grown if len(dims) == len(self._plan.dims(tensor)) else ():
            dims[axis].dim_param = str(self._plan.dims(tensor)[axis])
        self.editor.declare(node, kind)

    def _vector(self, node: Node, dims: Sequence[Dim]) -> Operand:
        """Return a list of sizes. One that the data decides is read from the node's own input."""
        for axis, dim in enumerate(self._plan.dims(node.inputs[0])):
            if isinstance(dim, Symbol) and self._frozen.inference.maker(dim):
                self._sizes.sources[dim.name] = (node.inputs[0], axis)
        return self._sizes.vector(node, dims)

    def _table(self, node: Node, slot: int, wanted: Wanted) -> None:
        plan, name = self._plan, node.inputs[slot]
        dims = plan.grown_dims(name, wanted)
        if (array := plan.constants.value(name)) is None:
            raise refusal(node, f"reads '{name}', which must grow and whose values are not known")
        orders = {product(factors): factors for factors in wanted.values() if factors[1:]}
        try:
            tensor, what = recompute(
                array,
                dims,
                plan.old.sizes,
                self._sizes,
                node,
                plan.pasts(dims),
                lambda dim: orders.get(dim) or plan.factors(dim),
            )
        except TableError as error:
            raise refusal(node, f"reads '{name}', which {error}") from None
        self.editor.set_input(node, slot, tensor)
        self._note(node, f"'{name}' is now {what}, of shape {bracketed(dims)}", FORMULA)

    def _operand(self, node: Node, slot: int, dims: Sequence[Dim]) -> None:
        if node.op_type == "Split" and (node.opset or 0) < 13:
            self._split_by_slices(node, dims)
        elif node.op_type == "Split":
            self.editor.set_attribute(node, "num_outputs", None)
            self.editor.set_input(node, slot, self._vector(node, dims))
        elif slot < len(node.inputs):
            operand = self._vector(node, dims)
            if (dtype := self._plan.value(node.inputs[slot]).shape.dtype) is not DType.INT64:
                operand = self._sizes.insert(node, "Cast", operand, to=int(dtype))
            self.editor.set_input(node, slot, operand)
        elif node.op_type == "Slice" and not symbols_of(*dims):
            self.editor.set_attribute(node, ("starts", "ends")[slot - 1], [*dims])
        else:
            raise refusal(node, "has its sizes in an attribute, which needs a later opset to vary")
        names = self._frozen.inference.definitions.input_names(node)
        name = names[slot] if slot < len(names) else "sizes"
        self._note(node, f"takes the {name} {bracketed(dims)}")

    def _guard(self, node: Node, wanted: Sequence[Dim]) -> None:
        """Check each axis by a Reshape of its own, so that the contract has a line for each."""
        source, dims = self.editor.inputs_of(node)[0], self._plan.dims(node.inputs[0])
        for axis in (axis for axis, dim in enumerate(dims) if dim != wanted[axis]):
            target = self._vector(node, [*dims[:axis], wanted[axis], *dims[axis + 1 :]])
            # Without the Abs, onnxruntime puts -1 in place of the size, and so drops the check.
            target = self._sizes.insert(node, "Abs", target)
            source = self._sizes.insert(node, "Reshape", source, target)
        self.editor.set_input(node, 0, source)
        self._note(node, "has two readings, so it fails at the sizes where they differ")

    def _reduction(self, node: Node, axes: Sequence[int]) -> None:
        op_type = "ReduceMax" if node.op_type == "MaxPool" else "ReduceMean"
        if (node.opset or 0) < 18:
            self.editor.replace(node, op_type, axes=axes)
        else:
            self.editor.replace(node, op_type, [*self.editor.inputs_of(node), int64(*axes)])
        self._note(node, f"is now a {op_type}, as its kernel was all of the axes {bracketed(axes)}")

    def _split_by_slices(self, node: Node, parts: Sequence[Dim]) -> None:
        if (node.opset or 0) < 10:
            raise refusal(node, "has its sizes in an attribute, which needs a later opset to vary")
        start: Dim = 0
        source, axis = self.editor.inputs_of(node)[0], int64(node.attribute("axis", 0))
        for name, part in zip(node.outputs, parts):
            bounds = (self._vector(node, [bound]) for bound in (start, start + part))
            self.editor.rewire(name, self._sizes.insert(node, "Slice", source, *bounds, axis))
            start += part

    def _number(self, node: Node, slot: int, number: Number) -> None:
        sizes, name = self._sizes, node.inputs[slot]
        shape = self._plan.value(name).shape
        # A ratio is worked out in double, as Python did before the export.
        dtype = TensorProto.DOUBLE if shape.dtype.is_float else TensorProto.INT64
        result = sizes.scalar(node, number.numerator, dtype)
        if number.denominator != 1:
            result = sizes.insert(
                node, "Div", result, sizes.scalar(node, number.denominator, dtype)
            )
        formula = str(number.numerator)
        if number.denominator != 1:
            formula = f"({formula}) / ({number.denominator})"
        if isinstance(number.scale, np.ndarray):
            result = sizes.insert(node, "Mul", result, number.scale.astype(np.int64))
            formula = f"{formula} times the number of the row"
        elif isinstance(number.offset, np.ndarray):
            offset = number.offset.astype(helper.tensor_dtype_to_np_dtype(dtype))
            result = sizes.insert(node, "Add", result, offset)
            formula = f"the position after {formula} tokens"
        elif shape.rank:
            result = sizes.insert(node, "Reshape", result, int64(*[1] * shape.rank))
        self.editor.set_input(node, slot, sizes.insert(node, "Cast", result, to=int(shape.dtype)))
        self._note(node, f"'{name}' is now {formula}", FORMULA)
