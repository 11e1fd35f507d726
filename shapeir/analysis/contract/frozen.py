"""Finding the axes that are declared dynamic, but are not free in the way that users expect."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from shapeir.analysis.causes.choices import with_choices
from shapeir.analysis.causes.diagnosis import Trail, cause_of, culprits_of, elements_of, suspects
from shapeir.analysis.contract.phrasing import phrase
from shapeir.analysis.contract.search import nearest
from shapeir.analysis.contract.terms import Terms
from shapeir.analysis.shapes import Inference
from shapeir.dims import Origin, Symbol, symbols_in
from shapeir.dims.conditions import Relation, comparisons
from shapeir.dims.facts import Facts
from shapeir.dims.printing import display_name
from shapeir.dims.sets import IntegerSet
from shapeir.findings import Finding
from shapeir.findings.inputs import BATCH_OF_ONE, FROZEN_DIM
from shapeir.findings.operators import BROADCAST_MISMATCH
from shapeir.inference import Requirement, Trait
from shapeir.wording import listed


def frozen_dims(inference: Inference, terms: Terms) -> Iterator[Finding]:
    """Yield a finding for each dim left with one size or a narrow band, and for a batch without 1.

    Each is at the first requirement that limits the dim in that way.
    """
    frozen = {unknown for unknown in terms.domains if _only_sizes(inference.facts, unknown)}
    banded = {unknown for unknown in terms.domains if _band(inference.facts, unknown)} - frozen
    named = (axis.dim.name for axis in inference.batch_axes if isinstance(axis.dim, Symbol))
    batch = terms.symbols.get(next(named, ""))
    if batch and batch not in frozen | banded:
        yield from _batch_of_one(inference, terms, batch)
    facts = terms.facts()
    for requirement in inference.requirements:
        if not frozen and not banded:
            return
        facts.assume(requirement.holds)
        for unknown in sorted(symbols_in(requirement.holds), key=lambda unknown: unknown.name):
            if unknown in frozen and _only_sizes(facts, unknown):
                frozen.remove(unknown)
                yield _one_size(inference, unknown, requirement, unknown == batch)
            elif unknown in banded and (band := _band(facts, unknown)):
                banded.remove(unknown)
                is_all = band == facts.values_of(unknown)
                if is_all or requirement.code is BROADCAST_MISMATCH:
                    yield _narrow_band(inference, unknown, requirement)


def frozen_counts(inference: Inference) -> Iterator[Finding]:
    """Yield a finding for each search of the data whose number of results a node fixes."""
    seen: set[Symbol] = set()
    for requirement in inference.requirements:
        counts = [dim for dim in symbols_in(requirement.holds) if dim.origin is Origin.DATA]
        if len(counts) != 1 or (count := counts[0]) in seen:
            continue
        search, node = inference.maker(count), requirement.node
        is_equation = any(x.relation is Relation.EQ for x in comparisons(requirement.holds))
        if not (is_equation and search and Trait.SEARCH in inference.traits(search)):
            continue
        facts = Facts([count])
        facts.assume(requirement.holds)
        if sizes := _only_sizes(facts, count):
            seen.add(count)
            yield FROZEN_DIM.at(
                node.key,
                f"the data decides how many results {search.op_type} gives, but {node.op_type} "
                f"needs that number to be {listed(sizes, 'or')}",
                related=[search.key],
                cause=f"it needs {requirement.need}, and gets a size from {search.key}",
                culprits=[node.key],
                help="check the axis of the node, and take its sizes from the tensor's shape",
            )


def _only_sizes(facts: Facts, unknown: Symbol) -> list[int]:
    """Return the one size left to a dim, and 1 if broadcasting also lets that through."""
    sizes = list(islice(facts.values_of(unknown), 3))
    is_frozen = len(sizes) == 1 or (len(sizes) == 2 and sizes[0] == 1 and sizes[1] > 2)
    return sizes[::-1] if is_frozen else []


def _band(facts: Facts, unknown: Symbol) -> IntegerSet | None:
    """Return the sizes of a dim if the largest is less than twice the least.

    A few sizes from 1 on do not count, as they may run only because they become a 1 and broadcast.
    """
    sizes = facts.values_of(unknown)
    if sizes.high is None or sizes.high < 2:
        return None
    band, below = sizes.between(sizes.high // 2 + 1, None), sizes.between(0, sizes.high // 2)
    if below.is_empty or (below.low <= 1 and 4 * (below.high or 0) < band.low):
        return band
    return None


def _one_size(
    inference: Inference, unknown: Symbol, requirement: Requirement, is_batch: bool
) -> Finding:
    size, *others = _only_sizes(inference.facts, unknown)
    trails = _trails(inference, requirement)
    baked_in = [trail for trail in trails if trail.steps[0].dim == size]
    needs = f"needs it to be {size}{', or 1' if others else ''}"
    other_way = "try `shapeir fix --dynamic-batch`" if is_batch else f"declare {unknown} as {size}"
    choices = inference.diagnosis.choices.that_free(requirement)
    culprits = [*(choice.culprit for choice in choices), *culprits_of(baked_in or trails)]
    finding = FROZEN_DIM.at(
        requirement.node.key,
        f"{unknown} is declared dynamic, but {requirement.node.op_type} {needs}",
        related=[*(choice.node.key for choice in choices), *_related(trails)],
        cause=with_choices(cause_of(baked_in or trails), choices),
        culprits=culprits or [requirement.node.key],
        help=f"take the size from the input's shape when exporting, or {other_way}",
    )
    return replace(finding, elements=elements_of(baked_in or trails))


def _narrow_band(inference: Inference, unknown: Symbol, requirement: Requirement) -> Finding:
    band = _band(inference.facts, unknown)
    assert band is not None
    name, trails = display_name(unknown.name), _trails(inference, requirement)
    return FROZEN_DIM.at(
        requirement.node.key,
        f"{name} is declared dynamic, but {requirement.node.op_type} needs it to be {phrase(band)}",
        related=_related(trails),
        cause=cause_of(trails),
        culprits=culprits_of(trails),
        help=f"take the size from the input's shape when exporting, or give {name} a fixed size",
    )


def _trails(inference: Inference, requirement: Requirement) -> list[Trail]:
    """Return where the numbers of a requirement come from, if not from an input."""
    found: list[Trail] = []
    for trail in inference.diagnosis.trails(requirement):
        is_number = trail.steps and isinstance(trail.steps[0].dim, int)
        found += [trail] if is_number else inference.diagnosis.divisors(trail)
    return [trail for trail in found if trail.origin and trail.origin.node.op_type != "input"]


def _related(trails: list[Trail]) -> list[str]:
    origins = (trail.origin.node for trail in trails if trail.origin)
    return [node.key for node in (*origins, *suspects(trails))]


def _batch_of_one(inference: Inference, terms: Terms, batch: Symbol) -> Iterator[Finding]:
    sizes = {batch.name: 1}
    if not any(batch in clause.symbols for clause in terms.clauses):
        return
    if (clause := terms.broken_by(sizes)) is None or clause.is_given:
        return
    requirement = next(
        needed for needed in inference.requirements if needed.holds is clause.condition
    )
    name, near = display_name(batch.name), nearest(terms, sizes, batch.name)
    yield BATCH_OF_ONE.at(
        clause.node,
        f"{name} is declared dynamic, but at {name}=1 {requirement.node.op_type} fails: "
        f"it needs {clause.need}",
        culprits=culprits_of(_trails(inference, requirement)),
        help=f"the nearest that works: {name}={near[-1]}" if near else None,
        sizes=sizes.items(),
    )
