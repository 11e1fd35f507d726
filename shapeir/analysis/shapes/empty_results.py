"""Finding the nodes that fail when a search of the data, such as NonZero, finds nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from shapeir.dims import Condition, Dim, Origin, Symbol, symbols_in, symbols_of
from shapeir.dims.conditions import Relation, comparisons
from shapeir.dims.substitution import Substitution
from shapeir.findings import Finding
from shapeir.findings.operators import FAILS_ON_EMPTY
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.inference.records import Requirement

_NOTHING_FOUND = {"NonMaxSuppression": "finds no boxes", "Compress": "keeps nothing"}
_MOST_SEARCHES = 16
"""How many searches are tried as the cause of one requirement."""


def empty_result_findings(
    requirements: Iterable[Requirement],
    makers: Mapping[Symbol, Node],
    traits: Callable[[Node], Trait],
) -> Iterator[Finding]:
    """Yield a warning for each requirement that asks a search to find at least something."""
    for requirement in requirements:
        condition = requirement.holds
        if not _is_least_count(requirement.condition):
            continue
        for count in _counts_behind(condition):
            node, search = requirement.node, makers.get(count)
            # Unique is empty only if its input is, so the cause lies further back.
            if not search or search.op_type == "Unique" or Trait.SEARCH not in traits(search):
                continue
            if _without(count).condition(condition) is False:
                nothing = _NOTHING_FOUND.get(search.op_type, "finds nothing")
                yield FAILS_ON_EMPTY.at(
                    node.key,
                    f"{node.op_type} fails when {search.op_type} {nothing}",
                    related=[search.key],
                    cause=f"it needs {requirement.need}, and gets a size from {search.key}",
                    culprits=[search.key],
                )
                break


def _is_least_count(condition: Condition) -> bool:
    """Return whether a condition only sets a lower limit on sizes that the data decides.

    An exact count, such as one end token in each row, is a demand on the data and not an oversight.
    """
    if {unknown.origin for unknown in symbols_in(condition)} != {Origin.DATA}:
        return False
    return all(part.relation is not Relation.EQ for part in comparisons(condition))


def _counts_behind(condition: Condition) -> Iterator[Symbol]:
    """Yield the symbols that are in `condition` or limit it, the nearest first."""
    found = sorted(symbols_in(condition), key=lambda unknown: unknown.name)
    for unknown in found:
        yield unknown
        if len(found) < _MOST_SEARCHES:
            limits = symbols_of(unknown.at_most or 0).difference(found)
            found += sorted(limits, key=lambda limit: limit.name)


def _without(count: Symbol) -> Substitution:
    """Return the substitution of 0 for `count`, and for each size that cannot exceed it."""

    def size_of(unknown: Symbol) -> Dim:
        is_empty = unknown is count or (unknown.at_most and substitute(unknown.at_most) == 0)
        return 0 if is_empty and unknown.bounds[0] == 0 else unknown

    substitute = Substitution(size_of)
    return substitute
