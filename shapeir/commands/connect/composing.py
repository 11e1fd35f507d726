"""One model in memory that runs all the stages of a chain.

Each stage is a call of a local function. So it keeps its own opsets and names, and the key of each
of its nodes starts with the stage's label.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper

from shapeir.commands.connect.rules import DOMAIN
from shapeir.commands.connect.runs import DynamicAxis, Namespace, Owned, Stage
from shapeir.files.model_file import MAX_CONSTANT_BYTES, DataFault, ModelFile
from shapeir.files.tensors import tensors_in
from shapeir.graph.attributes import text
from shapeir.graph.functions import all_nodes, callee, id_of, opsets_of
from shapeir.graph.naming import SEPARATOR


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _ChainFile(ModelFile):
    """Leaves data in the models' files. A tensor's `doc_string` is the index of its file."""

    files: Sequence[ModelFile] = ()

    def array(
        self, tensor: TensorProto, max_bytes: int | None = MAX_CONSTANT_BYTES
    ) -> NDArray[Any] | None:
        return self._home(tensor).array(tensor, max_bytes)

    def data_field(self, tensor: TensorProto) -> str:
        return self._home(tensor).data_field(tensor)

    def data_fault(self, tensor: TensorProto, size: int, dtype: int) -> DataFault | None:
        return self._home(tensor).data_fault(tensor, size, dtype)

    def _home(self, tensor: TensorProto) -> ModelFile:
        return self.files[int(tensor.doc_string or 0)]


class Composition:
    """The model of a chain. `same` maps a dim to the earlier one that it is connected to."""

    def __init__(self, stages: Sequence[Stage], same: Mapping[Owned, Owned]) -> None:
        self.stages = stages
        self.inputs = Namespace(
            (stage, name) for stage in stages for name in stage.inputs if name not in stage.feeds
        )
        left = (
            (stage, axis.dim)
            for stage in stages
            for axis in stage.axes
            if axis.input not in stage.feeds
        )
        self.dims = Namespace(left, same)
        self._model = onnx.ModelProto(ir_version=onnx.IR_VERSION)
        self._read = {feed for stage in stages for feed in stage.feeds.values()}
        opsets = {DOMAIN: 1}
        for index, stage in enumerate(stages):
            self._add(stage, index)
            opsets = opsets_of(stage.member.file.proto.opset_import) | opsets
        self._model.opset_import.extend(helper.make_opsetid(*pair) for pair in opsets.items())
        self.file = _ChainFile(self._model, files=[stage.member.file for stage in stages])

    def tensor(self, stage: Stage, name: str) -> str:
        """Return the tensor of the chain that a stage reads as an input or an initializer."""
        label = stage.label if name in stage.feeds else stage.member.label  # steps share weights
        return self.inputs.names.get((stage, name)) or f"{label}{SEPARATOR}{name}"

    def _add(self, stage: Stage, index: int) -> None:
        own, graph = onnx.ModelProto(), self._model.graph
        own.CopyFrom(stage.member.file.proto)
        for tensor in tensors_in(own):
            tensor.doc_string = str(index)
        _set_functions_apart(own, f"{index}:")
        self._declare(stage)
        self._store(stage, own.graph)
        graph.node.extend(self._connections(stage))
        graph.node.extend(self._shared_dims(stage))
        arguments = [*dict.fromkeys((*stage.inputs, *stage.stored))]
        results = [*dict.fromkeys(text(value.name) for value in own.graph.output)]
        function = self._model.functions.add(domain=DOMAIN, name=f"Model{index}", input=arguments)
        function.opset_import.extend(own.opset_import)
        function.node.extend(own.graph.node)
        for name in results:
            function.output.append(f"{name}{SEPARATOR}copy" if name in arguments else name)
            if name in arguments:  # a function cannot return its argument
                function.node.append(helper.make_node("Identity", [name], function.output[-1:]))
        self._model.functions.extend(own.functions)
        reads = [self.tensor(stage, name) for name in arguments]
        writes = [self._free(stage.output(name)) for name in results]
        graph.node.append(
            helper.make_node(function.name, reads, writes, stage.label, domain=DOMAIN)
        )
        for name, written in zip(results, writes):
            if (stage, name) not in self._read:
                graph.output.add(name=written)

    def _free(self, output: str) -> str:
        """Return a name for an output that no input has, as one that is passed through would."""
        return f"{output} (output)" if output in self.inputs.names.values() else output

    def _declare(self, stage: Stage) -> None:
        values = {}
        for name, value in stage.inputs.items():
            if name not in stage.feeds:
                values[name] = self._model.graph.input.add(name=self.tensor(stage, name))
                values[name].type.CopyFrom(value.type)
        for name, axis, dim in stage.axes:
            if name in values:
                kind = values[name].type
                kind = kind.optional_type.elem_type if kind.HasField("optional_type") else kind
                is_sparse = kind.HasField("sparse_tensor_type")
                shape = (kind.sparse_tensor_type if is_sparse else kind.tensor_type).shape
                shape.dim[axis].dim_param = self.dims.names[stage, dim]

    def _store(self, stage: Stage, own: onnx.GraphProto) -> None:
        graph = self._model.graph
        wanted = {*(stage.inputs if stage.is_next else stage.stored)} - {*stage.feeds}
        for tensor in own.initializer:
            if text(tensor.name) in wanted:
                tensor.name = self.tensor(stage, text(tensor.name))
                graph.initializer.append(tensor)
        for sparse in own.sparse_initializer:
            if text(sparse.values.name) in wanted:
                sparse.values.name = self.tensor(stage, text(sparse.values.name))
                graph.sparse_initializer.append(sparse)

    def _connections(self, stage: Stage) -> Iterator[NodeProto]:
        for name, (source, output) in stage.feeds.items():
            yield helper.make_node(
                "Connection",
                [self._free(source.output(output))],
                [self.tensor(stage, name)],
                f"{stage.label}{SEPARATOR}input:{name}",
                domain=DOMAIN,
                declared=stage.inputs[name].type.SerializeToString().hex(),
                source=f"output '{output}' of {source.member.label}",
                target=f"input '{name}' of {stage.label}",
            )

    def _shared_dims(self, stage: Stage) -> Iterator[NodeProto]:
        """Yield a node for each axis that is fed, and whose name an earlier axis has too."""
        firsts: dict[str, DynamicAxis] = {}
        for axis in stage.axes:
            first = firsts.setdefault(axis.dim, axis)
            if axis.input in stage.feeds and first != axis:
                key = f"{stage.label}{SEPARATOR}input:{axis.input}:{axis.axis}"
                yield helper.make_node(
                    "SharedDim",
                    [self.tensor(stage, axis.input), self.tensor(stage, first.input)],
                    [key],
                    key,
                    domain=DOMAIN,
                    axis=axis.axis,
                    other_axis=first.axis,
                    need=f"the same {axis.dim} in '{axis.input}' and '{first.input}'",
                )


def _set_functions_apart(model: onnx.ModelProto, mark: str) -> None:
    """Mark a model's functions and their calls, as another model may use the same names."""
    known = {id_of(f) for f in model.functions}
    for node in all_nodes(model) if known else ():
        if callee(node) in known:
            node.overload = mark + node.overload
    for function in model.functions:
        function.overload = mark + function.overload
