"""Changes to the lists of a model's inputs and outputs."""

from __future__ import annotations

from dataclasses import dataclass, field

import onnx


@dataclass
class Signature:
    """The inputs and outputs of the main graph after the edits so far."""

    outputs: list[str]  # their names, in step with the tensors that the end of the graph reads
    added_inputs: dict[str, onnx.TypeProto] = field(default_factory=dict)
    removed_inputs: set[str] = field(default_factory=set)
    added_outputs: dict[str, onnx.TypeProto] = field(default_factory=dict)
    removed_slots: list[int] = field(default_factory=list)  # each counted after those before it

    def __bool__(self) -> bool:
        inputs = self.added_inputs or self.removed_inputs
        return bool(inputs or self.added_outputs or self.removed_slots)

    def extend(self, graph: onnx.GraphProto) -> None:
        """Write the new inputs and the changes to the outputs. Removed inputs go with the dead."""
        for name, kind in self.added_inputs.items():
            graph.input.add(name=name, type=kind)
        for name, kind in self.added_outputs.items():
            graph.output.add(name=name, type=kind)
        for slot in self.removed_slots:
            del graph.output[slot]
