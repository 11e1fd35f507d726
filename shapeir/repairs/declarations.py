"""Making what a model declares follow a change of its inputs."""

from __future__ import annotations

from dataclasses import replace
from difflib import get_close_matches

from shapeir.api.options import Options
from shapeir.api.spellings import by_name
from shapeir.dims import Origin, origin_of
from shapeir.graph import Graph
from shapeir.graph.annotation import reserved_names
from shapeir.graph.attributes import text
from shapeir.graph.naming import resolve
from shapeir.tensor import TensorShape


def without_spent_dims(options: Options, graph: Graph) -> Options:
    """Leave out the dims that an earlier run has pinned, whose names are gone from the model.

    Such a dim has the size of a static input axis. One that is named almost like an open dim is
    more likely a typo, and stays to be refused.
    """
    shapes = (kind for kind in graph.declared.values() if isinstance(kind, TensorShape))
    static = {dim for shape in shapes if shape.has_rank for dim in shape if isinstance(dim, int)}
    names = reserved_names(graph)
    spent = {
        name
        for name, given in options.sizes().dims.items()
        if given.low == given.high and given.low in static and not get_close_matches(name, names)
    }
    if not spent:
        return options
    dims = {name: size for name, size in by_name("dim", options.dim).items() if name not in spent}
    return replace(options, dim=dims)


def forget_unconfirmed_sizes(graph: Graph) -> None:
    """Clear each declared size that inference cannot tell, since it may hold the old batch."""
    for body, proto in graph.graph_protos():
        for value in (*(proto.input if body.owner else ()), *proto.value_info, *proto.output):
            shape, dims = graph.shape(resolve(body, text(value.name))), value.type.tensor_type.shape
            is_ranked = shape.has_rank and shape.rank == len(dims.dim)
            for axis, dim in enumerate(dims.dim):
                if not is_ranked or origin_of(shape[axis]) >= Origin.UNKNOWN:
                    dim.ClearField("dim_value")
