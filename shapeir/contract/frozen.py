"""Finding the axes that are declared dynamic but work at one size."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from shapeir.contract.terms import Terms
from shapeir.dims import Symbol, symbols_in
from shapeir.dims.facts import Facts
from shapeir.findings import Finding
from shapeir.findings.inputs import FROZEN_DIM
from shapeir.inference import Inference, Requirement
from shapeir.inference.diagnosis import cause_of, suspects


def frozen_dims(inference: Inference, terms: Terms) -> Iterator[Finding]:
    """Yield a finding for each such dim, at the first requirement that leaves it no other size."""
    pending = {each for each in terms.domains if _only_sizes(inference.facts, each)}
    if not pending:
        return
    facts = terms.facts()
    for requirement in inference.requirements:
        facts.assume(requirement.holds)
        for unknown in sorted(symbols_in(requirement.holds), key=lambda each: each.name):
            if unknown in pending and _only_sizes(facts, unknown):
                pending.remove(unknown)
                yield _finding(inference, unknown, requirement)


def _only_sizes(facts: Facts, unknown: Symbol) -> list[int]:
    """Return the one size left to a dim, and 1 if broadcasting also lets that through."""
    sizes = list(islice(facts.values_of(unknown), 3))
    is_frozen = len(sizes) == 1 or (len(sizes) == 2 and sizes[0] == 1 and sizes[1] > 2)
    return sizes[::-1] if is_frozen else []


def _finding(inference: Inference, unknown: Symbol, culprit: Requirement) -> Finding:
    size, *others = _only_sizes(inference.facts, unknown)
    numbers = [dim for dim in (size, *culprit.dims) if isinstance(dim, int)]
    found = inference.diagnosis.trails(replace(culprit, dims=(*dict.fromkeys(numbers),)))
    trails = [each for each in found if each.origin and each.origin.node.op_type != "input"]
    origins = (each.origin.node for each in trails if each.origin)
    baked_in = [each for each in trails if each.steps[0].dim == size]
    needs = f"needs it to be {size}{', or 1' if others else ''}"
    return FROZEN_DIM.at(
        culprit.node.key,
        f"{unknown} is declared dynamic, but {culprit.node.op_type} {needs}",
        related=(node.key for node in (*origins, *suspects(trails))),
        cause=cause_of(baked_in or trails),
        help=f"take the size from the input's shape when exporting, or declare {unknown} as {size}",
    )
