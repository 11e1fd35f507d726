"""What stands behind each output: its twin in a reference, and the tensors that it comes from."""

from __future__ import annotations

from functools import cache

from shapeir.analysis.shapes import Inference
from shapeir.dims import Origin, origin_of
from shapeir.inference.control import closure


def output_names(inference: Inference, other: Inference) -> dict[str, str]:
    """Return the outputs of `other`, by the names that they have in the model."""
    ours, theirs = inference.graph.main.outputs, other.graph.main.outputs
    by_position = len(ours) == len(theirs) and not {*ours} & {*theirs}
    return dict(zip(ours if by_position else theirs, theirs))


def upstream_of_outputs(inference: Inference) -> dict[str, list[str]]:
    """Return for each output the tensors whose values it may depend on, with itself."""
    graph, control = inference.graph, inference.control

    def is_sized_by_data(tensor: str) -> bool:
        shape = inference.value(tensor).shape
        return not shape.has_rank or origin_of(*shape) > Origin.INPUT

    @cache
    def made_from(tensor: str) -> list[str]:
        node = graph.producers[tensor]
        if node.bodies:
            names = [*control.of(node).deciders]
        else:
            measured = inference.definitions.measured_slots(node) if node.is_operator else ()
            slots = ((slot, name) for slot, name in enumerate(node.inputs) if name)
            names = [name for slot, name in slots if slot not in measured or is_sized_by_data(name)]
        names += (transfer.source for transfer in control.into(tensor))
        return [name for name in names if name in graph.producers]

    return {name: closure([name], made_from) for name in graph.main.outputs}
