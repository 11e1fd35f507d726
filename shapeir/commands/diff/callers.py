"""The sizes that an old release's callers use, and what is true of all of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle

from shapeir.analysis.contract import Clause, Terms
from shapeir.analysis.contract.samples import Sampler
from shapeir.analysis.contract.search import GaveUpError, complete
from shapeir.analysis.shapes import Sizes
from shapeir.analysis.shapes.ties import among, read_ties
from shapeir.commands.diff.interface import fits
from shapeir.commands.diff.matching import pairs
from shapeir.commands.diff.release import Release
from shapeir.commands.diff.values import within_given
from shapeir.dims import Condition, Dim, Symbol, eq, ge, lt
from shapeir.errors import OptionError
from shapeir.tensor import TensorShape, Type
from shapeir.wording import counted, suggestion

_MAX_SEARCHES = 256


class Callers:
    """The calls that a contract accepts. Each condition that is assumed leaves fewer."""

    def __init__(self, terms: Terms) -> None:
        self._terms = replace(terms, clauses=[])
        self._clauses: dict[Condition, Clause] = {}
        self._facts = terms.facts()
        self._searches = _MAX_SEARCHES
        self.exist = True
        for clause in terms.clauses:
            self.assume(clause.condition)

    @property
    def terms(self) -> Terms:
        return replace(self._terms, clauses=[*self._clauses.values()])

    def assume(self, condition: Condition) -> None:
        self._clauses[condition] = Clause(condition, "", "")
        self.exist = self.exist and self._facts.assume(condition)

    def proves(self, condition: Condition) -> bool:
        return not self.exist or condition in self._clauses or self._facts.proves(condition)

    def breaking(self, condition: Condition) -> dict[str, int] | None:
        """Return a call at which a condition on the dims is false, or None if there is none.

        Raises `GaveUpError`.
        """
        if self.proves(condition):
            return None
        self._searches -= 1
        if self._searches < 0:
            raise GaveUpError
        if self._facts.reduce(condition) is False:
            return complete(self.terms, {})
        return Sampler(self.terms).breaking(condition)


def restricted(release: Release, sizes: Sizes, new_inputs: Mapping[str, Type]) -> Release:
    """Return what `release` promises to callers that keep to `sizes`.

    A dim goes by its old name, or else by the name that `new_inputs` have for it.
    """
    if not sizes:
        return release
    terms = release.terms
    names = {**_new_names(terms, new_inputs), **terms.symbols}
    given = [
        Clause(condition, "", "")
        for condition in _conditions(release, sizes, names)
        if condition is not True
    ]
    terms = replace(terms, clauses=[*given, *terms.clauses])
    if not Callers(terms).exist:
        raise OptionError("the old model works at none of the given sizes")
    kept = release.witnesses and [w for w in release.witnesses if terms.admits(w.sizes)]
    return replace(release, terms=terms, witnesses=kept, ranges=within_given(release.ranges, sizes))


def _new_names(old: Terms, new_inputs: Mapping[str, Type]) -> dict[str, Dim]:
    found = (
        pair
        for name, kind in new_inputs.items()
        if name in old.inputs and fits(old.inputs[name], kind)
        for pair in pairs(name, old.inputs[name], kind)
    )
    return {pair.new.name: pair.old for pair in found if isinstance(pair.new, Symbol)}


def _conditions(release: Release, sizes: Sizes, names: Mapping[str, Dim]) -> Iterator[Condition]:
    terms = release.terms
    sizes = sizes.for_inputs(terms.inputs, terms.optional)
    for name in (*sizes.shapes, *sizes.values, *sizes.value_ranges):
        if name not in terms.inputs:
            hint = suggestion(name, terms.inputs)
            raise OptionError(f"the old model has no input '{name}': {hint}")
    for name, allowed in sizes.dims.items():
        if name not in names:
            hint = suggestion(name, names)
            raise OptionError(f"neither model has a dim '{name}': {hint}")
        yield among(names[name], allowed)
    yield from (eq(names[name], tie) for name, tie in read_ties(sizes.ties, names).items())
    for name, shape in sizes.shapes.items():
        kind = terms.inputs[name]
        if not (isinstance(kind, TensorShape) and kind.has_rank and kind.rank == len(shape)):
            raise OptionError(f"the old model does not declare '{name}' with rank {len(shape)}")
        yield from (among(dim, axis) for dim, axis in zip(kind, shape) if axis is not None)
    for name, numbers in sizes.values.items():
        yield from _holding(name, release.elements.get(name, ()), numbers)
    for name, values in within_given({}, sizes).items():
        for element in release.elements.get(name, ()):
            yield from (ge(element, values.start), lt(element, values.stop))


def _holding(
    name: str, elements: Sequence[Symbol], numbers: tuple[int | float, ...]
) -> Iterator[Condition]:
    if elements and (len(numbers) not in (1, len(elements)) or any(n % 1 for n in numbers)):
        raise OptionError(f"input '{name}' takes {counted(len(elements), 'whole number')}")
    return (eq(element, int(number)) for element, number in zip(elements, cycle(numbers)))
