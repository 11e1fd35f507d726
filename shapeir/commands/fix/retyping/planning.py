"""Deciding the type in which each node computes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from math import prod

import onnx

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.retyping.operands import Operands, Signatures
from shapeir.files.payloads import LARGE_BYTES
from shapeir.graph import Body, Node
from shapeir.graph.tensors import stored_value
from shapeir.inference import Trait
from shapeir.inference.control import closure
from shapeir.tensor import DType


class Plan:
    """The type of every operand that has the `wide` type now. The graph is left as it is.

    `keep` gives the reason why some operands must stay wide, or None. It is also asked about each
    input of the model, each constant, and the result of each Cast. A narrow node reads a narrow
    copy of a constant whatever the answer. The outputs of the model keep their types.
    """

    def __init__(
        self,
        inference: Inference,
        wide: DType,
        narrow: DType,
        keep: Callable[[Operands], str | None],
    ) -> None:
        self.inference, self.graph = inference, inference.graph
        self.wide, self.narrow = wide, narrow
        self._signatures = Signatures(inference, wide, narrow)
        self.old_dtype = self._signatures.dtype
        nodes = [node for body in self.graph.bodies for node in body.initializers]
        nodes += (*self.graph.inputs, *self.graph.operators())
        self.casts = {node for node in nodes if self._is_cast(node)}
        self.constants = {node for node in nodes if self._is_constant(node)}
        self.operands = {node: found for node in nodes if (found := self._operands_of(node))}
        every = [operands for found in self.operands.values() for operands in found]
        self._makers = {name: operands for operands in every for name in operands.outputs}
        self._results = {result: operands for operands in every for result in operands.results}
        self._slots = {(each.node, slot): each for each in every for slot in each.slots}
        self._readers: dict[str, list[Operands]] = {}
        for operands in every:
            for name in operands.inputs:
                self._readers.setdefault(self._origin(name), []).append(operands)
        reasons = ((operands, operands.obstacle or keep(operands)) for operands in every)
        self._reasons = {operands: reason for operands, reason in reasons if reason}
        self._settle()
        self._avoid_round_trips(every)
        self._avoid_needless_casts(every)
        self._settle()

    @property
    def kept(self) -> dict[Node, str]:
        """The inputs and the nodes that still compute in the wide type, each with the reason."""
        return {
            node: self._reasons[operands]
            for node, found in self.operands.items()
            for operands in sorted(found, key=lambda operands: bool(operands.outputs))
            if operands in self._reasons and not self.gives_both(node)
        }

    @property
    def narrowed(self) -> list[Node]:
        """The inputs and the nodes of which some operands become narrow."""
        changed = (node for node, found in self.operands.items() if self._narrow_among(found))
        return [node for node in changed if not self.gives_both(node)]

    def gives_both(self, node: Node) -> bool:
        """Return whether a node can give its result in each type that is read, with no Cast."""
        return node in self.casts or node in self.constants

    def dtype(self, tensor: str) -> DType:
        """Return the type in which a tensor is computed."""
        return self._chosen(self._makers.get(self._origin(tensor)), tensor)

    def input_dtype(self, node: Node, slot: int) -> DType:
        """Return the type in which a node reads an input."""
        tensor = node.inputs[slot]
        if node in self.casts:
            return self._before_cast(tensor, self.old_dtype(node.outputs[0]))
        operands = self._slots.get((node, slot))
        return self._chosen(operands, tensor) if operands else self.dtype(tensor)

    def result_dtype(self, body: Body, tensor: str) -> DType:
        """Return the type in which a body returns a tensor."""
        return self._chosen(self._results.get((body, tensor)), tensor)

    def _before_cast(self, tensor: str, target: DType) -> DType:
        """Return the type in which a Cast of the model reads a tensor."""
        origin = self._origin(tensor)
        source = self.graph.producers.get(origin)
        if source and self.gives_both(source):
            would_round = self.narrow.is_float and target != self.narrow
            if would_round and not self._widens(source):
                return self.old_dtype(tensor)
        elif target is self.narrow and self._narrow_among(self._readers.get(origin, ())):
            return self.narrow  # which the new Cast for those readers gives
        return self.dtype(tensor)

    def _chosen(self, operands: Operands | None, tensor: str) -> DType:
        is_narrow = operands and operands not in self._reasons
        return self.narrow if is_narrow else self.old_dtype(tensor)

    def _narrow_among(self, found: Iterable[Operands]) -> list[Operands]:
        return [operands for operands in found if operands not in self._reasons]

    def _is_cast(self, node: Node) -> bool:
        if not node.is_operator or Trait.CASTS not in self.inference.traits(node):
            return False
        dtypes = [*map(self.old_dtype, (*node.inputs[:1], *node.outputs))]
        return len(dtypes) == 2 and all(dtypes) and self.wide in dtypes

    def _is_constant(self, node: Node) -> bool:
        """Return whether a node is a wide constant whose data can be converted."""
        if node.declared or [*map(self.old_dtype, node.outputs)] != [self.wide]:
            return False
        return self.graph.tensor(node.outputs[0]).is_constant and self._is_readable(node)

    def _is_readable(self, node: Node) -> bool:
        value, file = stored_value(node), self.graph.file
        tensor = value.values if isinstance(value, onnx.SparseTensorProto) else value
        if not isinstance(tensor, onnx.TensorProto):
            return tensor is not None
        fault = file.data_fault(tensor, prod(tensor.dims), tensor.data_type)
        is_out_of_reach = tensor.data_location == tensor.EXTERNAL and file.folder is None
        return not is_out_of_reach and not (fault and fault.fatal)

    def _widens(self, node: Node) -> bool:
        """Return whether a node is a Cast from a type that is no larger than the narrow one."""
        return node in self.casts and 0 < self.old_dtype(node.inputs[0]).bits <= self.narrow.bits

    def _origin(self, tensor: str) -> str:
        """Return the tensor before any Casts from the wide type to itself."""
        while (node := self.graph.producers.get(tensor)) and node in self.casts:
            if self.old_dtype(node.inputs[0]) != self.old_dtype(tensor):
                break
            tensor = node.inputs[0]
        return tensor

    def _operands_of(self, node: Node) -> list[Operands]:
        if node.bodies:
            return [*self._signatures.of_borders(node)]
        is_source = not node.is_operator or (node.op_type == "Constant" and not node.domain)
        if not is_source and node not in self.casts:
            found = self._signatures.of_operator(node)
            if any(operands.attribute for operands in found) or node.attribute("dtype"):
                return found
            # A node that only measures a tensor takes it as it comes.
            return [each for each in found if each.obstacle or not self._only_measures(each)]
        if not node.outputs or self.old_dtype(node.outputs[0]) is not self.wide:
            return []
        obstacle = None
        if node.declared and node.outputs[0] in node.body.outputs:
            obstacle = "it is also an output, which keeps its type"
        elif node.declared and node.owner:
            obstacle = "it is the default of a subgraph's input"
        elif is_source and node not in self.graph.inputs and not self._is_readable(node):
            obstacle = "its data cannot be read"
        return [Operands(node, outputs=node.outputs, obstacle=obstacle)]

    def _only_measures(self, operands: Operands) -> bool:
        node = operands.node
        reads = (self.inference.reads_data(node, slot) for slot in operands.slots)
        return not operands.outputs and not any(reads)

    def _settle(self) -> None:
        """Keep wide what onnxruntime has no kernel for, and what shares a container with that."""
        count = -1
        while count != len(self._reasons):
            count = len(self._reasons)
            for node, found in self.operands.items():
                if node.is_operator and not node.bodies and not self.gives_both(node):
                    self._fit_kernel(node, self._narrow_among(found))
            outputs = filter(self._signatures.is_container, self.graph.main.outputs)
            for maker in filter(None, map(self._makers.get, outputs)):
                self._reasons.setdefault(maker, "it gives an output that is no tensor")
            for operands in closure(self._reasons, self._sharing_containers):
                self._reasons.setdefault(operands, f"a sequence at it must hold {self.wide}")

    def _fit_kernel(self, node: Node, wanted: list[Operands]) -> None:
        if wanted and (reason := self._signatures.refusal(node, wanted)):
            sizes = reversed(range(1, len(wanted)))
            fewer = (some for size in sizes for some in combinations(wanted, size))
            taken = next((some for some in fewer if not self._signatures.refusal(node, some)), ())
            self._reasons.update({each: reason for each in wanted if each not in taken})

    def _sharing_containers(self, operands: Operands) -> Iterator[Operands]:
        """No Cast takes a sequence or an optional, so its maker and its readers must agree."""
        for name in filter(self._signatures.is_container, operands.tensors):
            yield from filter(None, (self._makers.get(name), *self._readers.get(name, ())))

    def _avoid_round_trips(self, every: list[Operands]) -> None:
        """Keep wide the nodes that only copy elements from a wide node to another."""
        copies = dict.fromkeys(each for each in self._narrow_among(every) if each.only_copies)

        def before(operands: Operands) -> Iterator[Operands]:
            makers = (self._makers.get(self._origin(name)) for name in operands.inputs)
            return (maker for maker in makers if maker and maker in copies)

        def after(operands: Operands) -> Iterator[Operands]:
            readers = (self._readers.get(name, ()) for name in operands.outputs)
            return (reader for found in readers for reader in found if reader in copies)

        wanted = self._read_wide()
        first = [each for each in copies if any(map(self._is_made_wide, each.inputs))]
        outputs = {*map(self._origin, self.graph.main.outputs)}
        for operands in copies:  # a last copy of an output needs no second Cast
            is_last = not any(self._readers.get(name) for name in operands.outputs)
            if is_last and outputs.issuperset(map(self._origin, operands.inputs)):
                first.append(operands)
        last = (each for each in copies if not wanted.isdisjoint(each.outputs))
        for operands in {*closure(first, after)} & {*closure(last, before)}:
            self._reasons[operands] = f"it only copies elements between nodes that need {self.wide}"

    def _read_wide(self) -> set[str]:
        """Return the tensors that are needed in the wide type, or are cast to a third."""
        names = [name for operands in self._reasons for name in operands.inputs]
        for cast in self.casts:
            if self.old_dtype(cast.outputs[0]) not in (self.wide, self.narrow):
                names.append(cast.inputs[0])
        return {*map(self._origin, (*names, *self.graph.main.outputs))}

    def _is_made_wide(self, tensor: str) -> bool:
        """Return whether a tensor is best left wide. A weight is not, as it takes much room."""
        node = self.graph.producers.get(self._origin(tensor))
        if node and node in self.constants:
            dims = self.inference.value(tensor).shape.dims
            return prod(dim for dim in dims if isinstance(dim, int)) < LARGE_BYTES // 4
        if node and node in self.casts:
            return not self._widens(node)
        return self.dtype(tensor) is self.wide

    def _avoid_needless_casts(self, every: list[Operands]) -> None:
        """Keep wide what would only add a Cast, after a new tensor or before its last reader."""
        wanted = self._read_wide()
        for operands in self._narrow_among(each for each in every if each.attribute):
            readers = self._readers.get(operands.outputs[0], ())
            if operands.outputs[0] in wanted and not self._narrow_among(readers):
                self._reasons[operands] = f"its result is read only as {self.wide}"
        for operands in self._narrow_among(every):
            sources = {name: self.graph.producers[self._origin(name)] for name in operands.inputs}
            computed = [name for name, node in sources.items() if node not in self.constants]
            are_wide = (self.dtype(name) is self.wide for name in computed)
            # Floats of two types at one node may lack a kernel, unlike indices beside data.
            related = self.operands[operands.node] if self.narrow.is_float else [operands]
            if computed and all(are_wide) and not any(each.outputs for each in related):
                self._reasons[operands] = f"it reads a tensor that stays {self.wide}"
