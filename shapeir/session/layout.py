"""`report.layout`: each tensor's padding, and the reorders between layouts."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from shapeir.analysis.layout.plan import Plan
from shapeir.analysis.schedule import Schedule
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, total
from shapeir.findings import Finding
from shapeir.session.scale import Scale
from shapeir.tensor import Layout, TensorShape
from shapeir.wording import counted


class StoredTensor(NamedTuple):
    """What a tensor takes. Its bytes are None if its rank or its element size is not known."""

    name: str
    shape: TensorShape
    bytes: Dim | None
    padded_bytes: Dim | None
    wasted_bytes: Dim


class TensorCopy(NamedTuple):
    """A reorder: the copy of a tensor into the layout that a node needs."""

    tensor: str
    node: str
    source: Layout
    target: Layout
    bytes: Dim | None


class LayoutReport:
    """What `shapeir layout` prints: tensors computed from the inputs, and reorders, worst first."""

    def __init__(self, inference: Inference, plan: Plan, findings: Sequence[Finding]) -> None:
        self.plan, self.findings, graph = plan, findings, inference.graph
        scale, sizes, schedule = Scale(), cache(_sizes), Schedule(inference)
        nodes = (node for body in graph.bodies for node in (*body.inputs, *body.nodes))
        tensors = (
            StoredTensor(name, kind, *sizes(kind))
            for node in nodes
            if inference.runs(node)
            for name, kind in zip(node.outputs, node.shapes)
            if isinstance(kind, TensorShape) and name not in schedule.constants
        )
        self.tensors = tuple(sorted(tensors, key=lambda tensor: -scale(tensor.wasted_bytes)))
        copies = (
            TensorCopy(
                reorder.tensor,
                reorder.node.key,
                reorder.source.layout,
                reorder.target.layout,
                sizes(reorder.target)[1],
            )
            for reorder in plan.reorders
        )
        self.reorders = tuple(sorted(copies, key=lambda reorder: -scale(reorder.bytes or 0)))
        own = [
            tensor for tensor in self.tensors if not graph.producers[tensor.name].is_function_call
        ]
        self.unsized = sum(tensor.bytes is None for tensor in own)
        self.exact = not self.unsized
        self.bytes = total(tensor.bytes or 0 for tensor in own)
        self.padded_bytes = total(tensor.padded_bytes or 0 for tensor in own)

    def __repr__(self) -> str:
        tensors, reorders = len(self.tensors), len(self.reorders)
        return f"<LayoutReport {counted(tensors, 'tensor')}, {counted(reorders, 'reorder')}>"


def _sizes(shape: TensorShape) -> tuple[Dim | None, Dim | None, Dim]:
    """Return the bytes without padding, with it, and of the padding alone."""
    if not (shape.has_rank and shape.dtype.bits):
        return None, None, 0
    plain, padded = shape.bytes(), shape.bytes(padded=True)
    return plain, padded, padded - plain
