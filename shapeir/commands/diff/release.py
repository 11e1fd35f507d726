"""All that a caller may rely on, as data that outlives the model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from shapeir.analysis.contract import Contract, Terms
from shapeir.analysis.contract.samples import Sampler, with_values_as_dims
from shapeir.analysis.contract.value_limits import value_limits
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.commands.diff.values import FormulaRange, formula_ranges, within_given
from shapeir.dims import Dim, Origin, Symbol, symbols_in, symbols_of
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.graph.declarations import stated_size
from shapeir.inference import Trait
from shapeir.session.baseline import Entry
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import innermost

_MAX_WITNESSES = 8

NumericShape = tuple[int | None, ...]
"""The dims of a tensor, with None for one that is no number."""


@dataclass(frozen=True)
class Witness:
    """Sizes at which the rules, replayed on numbers, did not fail, and the outputs they gave."""

    sizes: Mapping[str, int]
    outputs: Mapping[str, NumericShape]


@dataclass(frozen=True)
class Release:
    """A contract with the rest of a model's interface.

    The elements of small inputs that anything rests on are among the dims of its `terms`.
    """

    terms: Terms
    elements: Mapping[str, Sequence[Symbol]] = field(default_factory=dict)  # by input
    values: Mapping[str, tuple[int | float, ...]] = field(default_factory=dict)  # those given
    declared: Mapping[str, tuple[Dim | None, ...]] = field(default_factory=dict)  # of outputs
    opsets: Mapping[str, int] = field(default_factory=dict)
    ir_version: int = 0
    cost: Mapping[str, Dim] = field(default_factory=dict)  # the totals that are known
    works: bool = True  # False if no size does
    witnesses: Sequence[Witness] | None = None  # only where formulas do not tell all
    errors: Sequence[Entry] = ()  # those that `check` gave, which are no break in a later model
    independent_along: Sequence[tuple[str, int]] = ()  # the inputs and axes of a proven batch
    ranges: Mapping[str, range] = field(default_factory=dict)  # the values that inputs may hold
    # The lowest and highest values that rest on dims. None if it was saved before those were.
    formula_ranges: Sequence[FormulaRange] | None = None
    knows_data: bool = True  # False if it was saved before values and padding were followed

    @classmethod
    def of(cls, inference: Inference) -> Release:
        """Return what the model promises at the sizes that `inference` was given."""
        terms, elements = with_elements(Contract(inference).terms, inference)
        graph = inference.graph
        domains = {node.domain for node in graph.operators()}  # tools import many more
        return cls(
            terms,
            elements,
            inference.sizes.values,
            dict(_declared_outputs(inference)),
            {name: graph.main.opsets[name] for name in sorted(domains & {*graph.main.opsets})},
            graph.file.proto.ir_version,
            works=not inference.fails,
        )

    @classmethod
    def in_full(
        cls, inference: Inference, cost: Mapping[str, Dim], errors: Sequence[Entry]
    ) -> Release:
        """Like `of`, with all that a comparison needs once the model is gone."""
        ranges = within_given(Contract(inference).values, inference.sizes)
        formulas = [*formula_ranges(value_limits(inference))]
        release = replace(
            cls.of(inference), ranges=ranges, formula_ranges=formulas, cost=cost, errors=errors
        )
        if release.works and needs_replays(inference):
            return replace(release, witnesses=[*_witnesses(release, inference)])
        return release

    @property
    def fed(self) -> dict[str, Type]:
        """The inputs that decide sizes: those with no default, or with open dims or elements."""
        return {
            name: kind
            for name, kind in self.terms.inputs.items()
            if name not in self.terms.optional
            or name in self.elements
            or not innermost(kind).is_static
        }

    def shapes_at(self, sizes: Mapping[str, int]) -> dict[str, NumericShape]:
        """Return the shape of each tensor that a caller feeds, where it has a rank."""
        return {
            name: numbers(kind, sizes)
            for name, kind in self.fed.items()
            if isinstance(kind, TensorShape) and kind.has_rank
        }

    def call_at(self, sizes: Mapping[str, int]) -> Sizes:
        """Return `sizes` by input and axis, so that they apply to a model with other dim names."""
        shapes = {
            name: tuple(None if size is None else IntegerSet(size, size) for size in shape)
            for name, shape in self.shapes_at(sizes).items()
        }
        values = {
            name: tuple(sizes[unknown.name] for unknown in symbols)
            for name, symbols in self.elements.items()
        }
        return Sizes(shapes, {}, {**self.values, **values}, may_be_padded=not self.knows_data)


def needs_replays(inference: Inference) -> bool:
    """Return whether the rules may tell more on numbers than they do in formulas.

    A size that is rounded in floats, or chosen by a flag, has a symbol as if the data decided it.
    """
    used = _symbols_of_types(inference.outputs()).union(
        *(symbols_in(requirement.holds) for requirement in inference.requirements)
    )
    makers = filter(None, map(inference.maker, used))
    is_hidden = any(Trait.SEARCH not in inference.traits(node) for node in makers)
    return is_hidden or inference.is_lossy or bool(inference.unchecked)


def _symbols_of_types(kinds: Iterable[Type]) -> frozenset[Symbol]:
    return symbols_of(*(dim for shape in map(innermost, kinds) if shape.has_rank for dim in shape))


def with_elements(terms: Terms, inference: Inference) -> tuple[Terms, dict[str, Sequence[Symbol]]]:
    """Return terms whose dims include each small input that they or a branch rest on, and those."""
    control, elements = inference.control, inference.input_elements
    used = _symbols_of_types(terms.outputs.values()).union(
        *(clause.symbols for clause in terms.clauses),
        *(symbols_of(control.condition(node) or 0) for node in control.owners),
    )
    kept = {name: symbols for name, symbols in elements.items() if not used.isdisjoint(symbols)}
    terms = with_values_as_dims(terms, [*chain.from_iterable(kept.values())])
    return terms, {name: [terms.symbols[s.name] for s in symbols] for name, symbols in kept.items()}


def numbers(shape: TensorShape, sizes: Mapping[str, int]) -> NumericShape:
    dims = map(Substitution(lambda unknown: sizes.get(unknown.name, unknown)), shape)
    return tuple(dim if isinstance(dim, int) else None for dim in dims)


def outputs_of(inference: Inference) -> dict[str, NumericShape]:
    """Return the numbers in the shape of each output that is a tensor with a rank."""
    names = (node.inputs[0] for node in inference.graph.outputs)
    kinds: dict[str, Type] = {name: inference.final_type(name) for name in names}
    return {
        name: numbers(kind, {})
        for name, kind in kinds.items()
        if isinstance(kind, TensorShape) and kind.has_rank
    }


def _declared_outputs(inference: Inference) -> Iterator[tuple[str, tuple[Dim | None, ...]]]:
    for node in inference.graph.outputs:
        if node.declared and node.declared.type.tensor_type.HasField("shape"):
            stated = map(stated_size, node.declared.type.tensor_type.shape.dim)
            dims = (inference.dims.get(size) if isinstance(size, str) else size for size in stated)
            yield node.inputs[0], tuple(dims)


def _witnesses(release: Release, inference: Inference) -> Iterator[Witness]:
    sampler = Sampler(release.terms)
    for sample in (*sampler.inside()[:_MAX_WITNESSES], *sampler.roomy()):
        call = release.call_at(sample.sizes)
        replayed = inference.replay(replace(call, shapes={**inference.sizes.shapes, **call.shapes}))
        if not replayed.fails:
            yield Witness(sample.sizes, outputs_of(replayed))


def is_known(*dims: Dim) -> bool:
    """Return whether the inputs alone decide `dims`."""
    return all(unknown.origin is Origin.INPUT for unknown in symbols_of(*dims))
