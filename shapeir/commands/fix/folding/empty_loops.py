"""Loops that may make no trips.

Their scan outputs are then empty. onnxruntime gives each other dim the size that it inferred at
load, or else 0. So no fold and no pin may change what it can infer about them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import networkx as nx
import onnx

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.graph import Node
from shapeir.graph.declarations import stated_size
from shapeir.graph.loading import build

Known = Mapping[tuple[str, int], object]
"""What is known at load of each such output, by the key of its loop and its slot in the body."""


def unfoldable(exact: Inference) -> set[Node]:
    """Return the nodes from which a runtime may infer the dims of such outputs."""
    graph = exact.graph
    roots = {loop.outermost.key for loop, _ in _open_outputs(exact)}
    if not roots:
        return set()
    keys = roots.union(*(nx.ancestors(graph, key) for key in roots))
    return {node for node in graph.operators() if node.outermost.key in keys}


def known_at_load(exact: Inference) -> Known:
    """Return the sizes of those outputs that are numbers, for shapeir and for onnx."""
    found: dict[tuple[str, int], object] = {}
    if not (outputs := [*_open_outputs(exact)]):
        return found
    file = exact.graph.file
    annotated = onnx.shape_inference.infer_shapes(file.proto, data_prop=True)
    inferred = build(replace(file, proto=annotated))
    for loop, slot in outputs:
        shape = exact.value(loop.bodies["body"].outputs[slot]).shape
        ours = [dim if isinstance(dim, int) else None for dim in shape] if shape.has_rank else None
        found[loop.key, slot] = ours, _declared(inferred.node(loop.key), slot)
    return found


def refuse_change(before: Known, after: Known) -> None:
    """Refuse pins that tell a runtime more about an output that may still be empty."""
    for (key, slot), sizes in after.items():
        if before.get((key, slot), sizes) != sizes:
            raise RepairError(
                f"cannot pin these sizes at {key}: if the loop makes no trips, they change the "
                f"shape of its empty result; declare every dim of output {slot} of its body"
            )


def _open_outputs(exact: Inference) -> Iterator[tuple[Node, int]]:
    """Yield each scan output that may be empty and has a dim that its body does not declare."""
    for loop in filter(exact.runs, exact.control.owners):
        collected = exact.control.of(loop).collected
        for from_end, transfer in enumerate(collected, -len(collected)):
            if not transfer.target or exact.value(transfer.target).shape.has_rank:
                continue
            slot = len(loop.bodies["body"].outputs) + from_end
            row, declared = exact.value(transfer.source).shape, _declared(loop, slot)
            if not (row.has_rank and row.rank == 0) and (declared is None or None in declared):
                yield loop, slot


def _declared(loop: Node, slot: int) -> Sequence[int | None] | None:
    body = loop.bodies["body"].proto
    assert isinstance(body, onnx.GraphProto)
    kind = body.output[slot].type.tensor_type
    sizes = [size if isinstance(size, int) else None for size in map(stated_size, kind.shape.dim)]
    return sizes if kind.HasField("shape") else None
