"""Checks sparse convolution networks. Only a model with their operators loads the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shapeir.plugin import Context, Dialect, Graph, Pass, TensorShape, Type

if TYPE_CHECKING:
    from shapeir_passes.sparse.network import Network


def _with_symbolic_rows(graph: Graph) -> dict[str, Type]:
    """NVIDIA's exporter traces one voxel, so the 1 of an input [1, C] stands for any number."""
    corrected: dict[str, Type] = {}
    for node in graph.inputs:
        shape = graph.declared[node]
        if isinstance(shape, TensorShape) and shape.has_rank and shape[:-1] == (1,):
            (rows,) = TensorShape.parse(f"[voxels_num{len(corrected) or ''}]")
            corrected[node.outputs[0]] = shape.with_dim(0, rows)
    return corrected


NVIDIA = Dialect(
    ("SparseConvolution", "ScatterDense"), f"{__name__}.nvidia", inputs=_with_symbolic_rows
)
AUTOWARE = Dialect(
    (
        "GetIndicePairsImplicitGemm",
        "ImplicitGemm",
        "GetIndicePairs",
        "IndiceConv",
        "QuickCumsumCuda",
    ),
    f"{__name__}.autoware",
    domain="autoware",
)


@dataclass(frozen=True)
class SparseNetworks(Pass["Network"]):
    """Checks the joins and the parser's traps of a sparse network, and lists its kernel maps."""

    def applies(self, graph: Graph) -> bool:
        if not graph.notes:
            return NVIDIA.is_spoken(graph)
        from shapeir_passes.sparse.coordinates import Coordinates

        return Coordinates in graph.notes or NVIDIA.is_spoken(graph)

    def run(self, context: Context) -> Network:
        from shapeir_passes.sparse import joins, parser, summary
        from shapeir_passes.sparse.network import Network

        network = Network(context.inference)
        joins.check(context, network)
        if NVIDIA.is_spoken(context.graph):
            parser.check(context)
        if not context.inference.errors:
            summary.report(context, network)
        return network
