"""The dims that onnxruntime knows once it has folded constants and the targets of Reshapes."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir_passes.targets.loader import Dims, Loader

_NEVER_FOLDED = {"DequantizeLinear"}  # onnxruntime keeps it, to fuse it with what follows


class FoldingLoader(Loader):
    """A load in which a node is a constant if all its inputs are. Its value is the sweep's."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        graph = inference.graph
        self._constants = {node.outputs[0] for node in graph.stored if not node.declared}
        self._arrays: dict[str, NDArray[Any]] = {}
        super().__init__(graph, believes_annotations=True)

    def _visit(self, node: Node) -> None:
        if node.op_type == "Reshape" and (target := self._fused_target(node)):
            self._arrays[node.inputs[1]] = np.array(target, np.int64)
        super()._visit(node)
        if self._folds(node):
            for name in filter(None, node.outputs):
                self._fold(name)

    def _fold(self, name: str) -> None:
        self._constants.add(name)
        value = self._inference.value(name)
        shape, elements = value.shape, value.elements
        if not shape.has_rank or not all(isinstance(dim, int) for dim in shape):
            return
        dims = self._dims[name] = cast("tuple[int, ...]", shape.dims)
        if elements is not None and all(isinstance(element, int | float) for element in elements):
            dtype = helper.tensor_dtype_to_np_dtype(shape.dtype)
            self._arrays[name] = np.array(elements).astype(dtype).reshape(dims)

    def _fused_target(self, reshape: Node) -> list[int] | None:
        """Return the constant by which onnxruntime replaces a target that a Concat puts together.

        It writes 0 for a size that is read from the same axis, and -1 for one other size.
        """
        concat = self._maker(reshape.inputs[-1], "Concat")
        if not concat or reshape.attribute("allowzero") or concat.outputs[0] in self._constants:
            return None
        if len(self._graph.uses(concat.outputs[0])) > 1:
            return None
        target: list[int] = []
        for part in concat.inputs:
            if (array := self._array(part)) is not None:
                target += map(int, array.flat)
            elif self.dims(part) == (1,):
                target.append(0 if self._is_size_of(part, reshape.inputs[0], len(target)) else -1)
            else:
                return None
        return target if target.count(-1) < 2 else None

    def _is_size_of(self, part: str, data: str, axis: int) -> bool:
        """Return whether `part` is read from an axis that onnxruntime knows `data` to share."""
        for op_type in ("Unsqueeze", "Gather", "Shape"):
            if (node := self._maker(part, op_type)) is None:
                return False
            if op_type == "Gather":
                index = self._array(node.inputs[-1])
                if index is None or index.tolist() != axis:
                    return False
            part = node.inputs[0]
        theirs, ours = ((self.dims(name) or ())[axis : axis + 1] for name in (part, data))
        if theirs == ours and any(ours):
            return True
        bias = self._maker(data, "Add")
        products = (self._maker(name, "MatMul") for name in (bias.inputs if bias else ()))
        return part == data or any(node and node.inputs[0] == part for node in products)

    def _maker(self, tensor: str, op_type: str) -> Node | None:
        node = self._graph.producers.get(tensor)
        return node if node and node.op_type == op_type and node not in self._graph.broken else None

    def _folds(self, node: Node) -> bool:
        if node.bodies or node.op_type in _NEVER_FOLDED:
            return False
        if node.op_type == "Shape":
            dims = self.dims(node.inputs[0])
            return dims is not None and all(isinstance(dim, int) for dim in dims)
        is_random = Trait.RANDOM in self._inference.traits(node)
        return not is_random and self._constants.issuperset(filter(None, node.inputs))

    def _returned(self, node: Node) -> Sequence[Dims]:
        """An If on a constant is replaced by the branch that it takes."""
        test = self._array(node.inputs[0]) if node.op_type == "If" and node.inputs else None
        if test is None or test.size != 1 or len(node.bodies) != 2:
            return super()._returned(node)
        branch = node.bodies["then_branch" if test.item() else "else_branch"]
        return [*map(self.dims, branch.outputs)]

    def _operand(self, name: str) -> Hashable:
        array = self._arrays.get(name)
        return super()._operand(name), None if array is None else array.tobytes()

    def _array(self, name: str) -> NDArray[Any] | None:
        return self._arrays[name] if name in self._arrays else super()._array(name)
