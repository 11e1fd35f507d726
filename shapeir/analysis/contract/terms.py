"""A contract as plain data, which needs no model to be judged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import networkx as nx

from shapeir.dims import Condition, Dim, Origin, Symbol, origin_of, symbols_in
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.tensor import TensorShape, Type
from shapeir.wording import suggestion

_MANY_CLAUSES = 64


@dataclass(frozen=True)
class Clause:
    """A condition that the node with the key `node` needs. It presumes the clauses before it."""

    condition: Condition
    node: str
    need: str
    is_given: bool = False  # whether it is the user's tie, which the model does not need

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_in(self.condition)

    @property
    def origin(self) -> Origin:
        return origin_of(*self.symbols)

    def restated(self, condition: Condition) -> Clause:
        return self if condition is self.condition else replace(self, condition=condition)


@dataclass(frozen=True)
class Terms:
    """What the inputs must satisfy, and what the outputs then are."""

    inputs: Mapping[str, Type]
    outputs: Mapping[str, Type]
    domains: Mapping[Symbol, IntegerSet]  # the sizes that each input dim is assumed to have
    clauses: Sequence[Clause]
    optional: frozenset[str] = field(default_factory=frozenset)  # the inputs with a default
    ties: Mapping[str, Dim] = field(default_factory=dict)  # the formula of each tied dim

    @cached_property
    def symbols(self) -> Mapping[str, Symbol]:
        return {dim.name: dim for dim in self.domains}

    def bind(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, int] | None:
        """Return the size that `shapes` give each dim, or None if they break a declaration."""
        sizes: dict[str, int] = {}
        for name, shape in shapes.items():
            if name not in self.inputs:
                raise OptionError(
                    f"the model has no input '{name}': {suggestion(name, self.inputs)}"
                )
            declared = self.inputs[name]
            if not isinstance(declared, TensorShape) or not declared.has_rank:
                continue
            if declared.rank != len(shape):
                return None
            for dim, size in zip(declared, map(int, shape)):
                wanted = sizes.setdefault(dim.name, size) if isinstance(dim, Symbol) else dim
                if wanted != size:
                    return None
        return sizes

    def tied(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Return `sizes`, with each tied dim at the size that the others give it."""
        substitute = Substitution.of(sizes)
        found = {name: substitute(tie) for name, tie in self.ties.items() if name in self.symbols}
        return {**sizes, **{name: size for name, size in found.items() if isinstance(size, int)}}

    def admits(self, sizes: Mapping[str, int]) -> bool:
        """Return False if the sizes of some or all dims are proven not to work."""
        return self.within_domains(sizes) and self.broken_by(sizes) is None

    def within_domains(self, sizes: Mapping[str, int]) -> bool:
        named = (name for name in sizes if name in self.symbols)
        return all(sizes[name] in self.domains[self.symbols[name]] for name in named)

    def broken_by(self, sizes: Mapping[str, int]) -> Clause | None:
        """Return the first clause that cannot hold at `sizes`."""
        if len(self.clauses) > _MANY_CLAUSES:  # one set of sizes that works spares all the proofs
            lows = {dim.name: possible.low for dim, possible in self.domains.items()}
            least = Substitution.of({**lows, **sizes})
            if all(least.condition(clause.condition) is True for clause in self.clauses):
                return None
        facts, substitute = self.facts(), Substitution.of(sizes)
        for clause in self.clauses:
            if not facts.assume(substitute.condition(clause.condition)):
                return clause
        return None

    def facts(self, first: Iterable[Symbol] = ()) -> Facts:
        """Return what is assumed of the dims. Those that come `first` name any that equal them."""
        facts = Facts(dict.fromkeys((*first, *self.domains)))
        for unknown, sizes in self.domains.items():
            if sizes.period > 1:
                facts.restrict(unknown, sizes)
        return facts

    def parts(self) -> Sequence[Terms]:
        """Return the terms of each group of dims that clauses on input dims alone tie together."""
        return self._parts

    @cached_property
    def _parts(self) -> Sequence[Terms]:
        clauses = [c for c in self.clauses if c.origin is Origin.INPUT and c.symbols]
        groups: nx.utils.UnionFind[Symbol] = nx.utils.UnionFind()
        for clause in clauses:
            groups.union(*clause.symbols)
        tied: dict[Symbol, list[Clause]] = {}
        for clause in clauses:
            tied.setdefault(groups[next(iter(clause.symbols))], []).append(clause)
        domains: dict[Symbol, dict[Symbol, IntegerSet]] = {group: {} for group in tied}
        for unknown, sizes in self.domains.items():
            if groups[unknown] in domains:
                domains[groups[unknown]][unknown] = sizes
        return [Terms({}, {}, domains[group], tied[group]) for group in tied]


def format_sizes(sizes: Mapping[str, Dim]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
