"""What is still not static in a model written at given sizes."""

from collections.abc import Iterator

from shapeir.analysis.shapes import Inference
from shapeir.dims import Origin
from shapeir.session.pinning import loose_dims
from shapeir.wording import listed

_REASONS = {
    Origin.INPUT: "pin with --dim",
    Origin.VALUE: "decided by the value of an input",
    Origin.DATA: "decided by data",
    Origin.UNKNOWN: "could not be inferred",
}


def loose_rows(inference: Inference) -> Iterator[str]:
    symbols, unranked = loose_dims(inference)
    for origin, reason in _REASONS.items():
        makers = {dim.name: inference.maker(dim) for dim in symbols if dim.origin is origin}
        if names := [f"{name} at {node.key}" if node else name for name, node in makers.items()]:
            yield f"not static: {listed(names)} ({reason})"
    if unranked:
        yield f"not static: {listed(unranked)} (unknown rank)"
