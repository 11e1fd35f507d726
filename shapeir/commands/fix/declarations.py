"""Making what a model declares follow a change of its inputs."""

from __future__ import annotations

from shapeir.dims import Origin, origin_of
from shapeir.graph import Graph
from shapeir.graph.attributes import text
from shapeir.graph.naming import resolve


def forget_unconfirmed_sizes(graph: Graph) -> None:
    """Clear each declared size that inference cannot tell, since it may hold the old batch."""
    for body, proto in graph.graph_protos():
        for value in (*(proto.input if body.owner else ()), *proto.value_info, *proto.output):
            shape, dims = graph.shape(resolve(body, text(value.name))), value.type.tensor_type.shape
            is_ranked = shape.has_rank and shape.rank == len(dims.dim)
            for axis, dim in enumerate(dims.dim):
                if not is_ranked or origin_of(shape[axis]) >= Origin.UNKNOWN:
                    dim.ClearField("dim_value")
