"""Holding a size against a limit, where the size may be a formula."""

from shapeir.plugin import Dim, Inference, evaluate, le


def is_within(size: Dim, limit: int, inference: Inference) -> bool | None:
    """Return whether a size keeps to a limit at all the given sizes, or None if that is open."""
    settled = inference.facts.reduce(le(size, limit))
    if isinstance(settled, bool):
        return settled
    largest = {
        name: sizes.high for name, sizes in inference.given.items() if sizes.high is not None
    }
    passes_it = largest and inference.facts.reduce(le(evaluate(size, largest), limit)) is False
    return False if passes_it else None
