"""The contract of one model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from shapeir.contract import ranges, search
from shapeir.contract.frozen import frozen_dims
from shapeir.contract.lines import Line, Writer
from shapeir.contract.reasons import reason_for
from shapeir.contract.terms import Clause, Terms, format_sizes
from shapeir.dims import Origin, Symbol
from shapeir.dims.sets import IntegerSet
from shapeir.findings import Finding
from shapeir.findings.inputs import INPUT_SIZE, UNDECIDED_RANGE
from shapeir.inference import Inference, Requirement, Sizes
from shapeir.tensor import TensorShape
from shapeir.wording import counted, listed

_MAX_REPLAYED_NODES = 1 << 19
"""How many nodes may be replayed in all, to settle a range that formulas do not."""


class Contract:
    """The input sizes at which a model works, within any sizes that were given."""

    def __init__(self, inference: Inference) -> None:
        self._given = inference
        self._reasons: dict[tuple[str, str], tuple[str, str]] = {}

    def accepts(self, shapes: Mapping[str, Sequence[int]]) -> bool:
        """Return False if these shapes of some or all inputs are proven not to work."""
        sizes = self.terms.bind(shapes)
        if sizes is None or self.is_empty or not self.terms.admits(sizes):
            return False
        if not self.is_partial:
            return True
        pinned = {
            name: tuple(map(_only, shape))
            for name, shape in shapes.items()
            if isinstance(self.terms.inputs[name], TensorShape)
        }
        before = self._inference.sizes
        replayed = self._inference.replay(replace(before, shapes={**before.shapes, **pinned}))
        return not replayed.fails

    @property
    def is_empty(self) -> bool:
        """Whether the model has an error at every size."""
        return self._inference.fails

    @cached_property
    def is_partial(self) -> bool:
        """Whether a size that it accepts may yet fail, for a reason that could not be followed."""
        return bool(self.undecided or self._inference.unchecked or self._inference.is_lossy)

    @cached_property
    def undecided(self) -> list[Clause]:
        """The conditions that rest on data, or on sizes that are unknown."""
        return [each for each in self.terms.clauses if each.origin > Origin.VALUE]

    @cached_property
    def lines(self) -> list[Line]:
        """What each dim must satisfy."""
        if self.is_empty:
            return []
        dims = self._inference.dims
        pinned = [Line((name,), str(size)) for name, size in dims.items() if isinstance(size, int)]
        return pinned + Writer(self.terms, self._explain, self._fails_at).lines()

    @cached_property
    def assumptions(self) -> list[str]:
        """What is taken for granted."""
        terms, found = self.terms, []
        shapes = (each for each in terms.inputs.values() if isinstance(each, TensorShape))
        uses = Counter(dim for shape in shapes if shape.has_rank for dim in shape)
        if shared := [each.name for each in terms.domains if uses[each] > 1]:
            found.append(f"equal names mean equal sizes ({listed(shared)})")
        if any(each.name not in self._inference.given for each in terms.domains):
            empty = [each.name for each, sizes in terms.domains.items() if sizes.low == 0]
            but = f", but {listed(empty)} may be 0" if empty else ""
            found.append(f"input dims are 1 or more{but}")
        if count := len(terms.optional):
            found.append(f"the default value holds for {counted(count, 'input')} with one")
        return found

    @cached_property
    def terms(self) -> Terms:
        """The contract as data."""
        inference, graph = self._inference, self._inference.graph
        symbols = (dim for dim in inference.dims.values() if isinstance(dim, Symbol))
        return Terms(
            {name: inference.value(name).type for name in inference.declared},
            {node.inputs[0]: inference.final_type(node.inputs[0]) for node in graph.outputs},
            {
                each: inference.given.get(each.name) or IntegerSet(int(each.bounds[0]))
                for each in symbols
            },
            [Clause(each.holds, each.node.key, each.need) for each in inference.requirements],
            frozenset(node.outputs[0] for node in graph.declared if node in graph.stored),
        )

    def example(
        self, fixed: Mapping[str, int] | None = None, near: Mapping[str, int] | None = None
    ) -> dict[str, int] | None:
        """Return a working size for each dim: those `fixed`, and others small or `near` one."""
        return None if self.is_empty else search.example(self.terms, fixed or {}, near)

    def sizes_of(self, dim: str) -> IntegerSet:
        """Return the sizes of one dim that are not ruled out whatever the others are."""
        return self._inference.facts.values_of(self.terms.symbols[dim])

    @cached_property
    def advice(self) -> str | None:
        """The sizes nearest to given ones that fail, if the model works at any."""
        if self._inference is self._given:
            return None
        return self._instead({name: sizes.low for name, sizes in self._given.given.items()})

    def findings(self) -> Iterator[Finding]:
        """Yield the given ranges that do not all work, and the dims that work at one size only."""
        if self._given.fails:
            return
        given = {self._given.dims[name]: sizes for name, sizes in self._given.given.items()}
        if not given:
            if self._given.requirements:
                yield from frozen_dims(self._given, self.terms)
            return
        for part in self.terms.parts():
            if asked := {each: given[each] for each in part.domains if each in given}:
                yield from self._judge(part, asked)
        if asked := {each: sizes for each, sizes in given.items() if isinstance(each, Symbol)}:
            yield from self._enumerate(asked)

    @cached_property
    def _inference(self) -> Inference:
        """The sweep that it is about: without the given sizes, if those are what fails."""
        if self._given.fails and self._given.given and not self._unbounded.fails:
            return self._unbounded
        return self._given

    @cached_property
    def _unbounded(self) -> Inference:
        return self._given.replay(Sizes(values=self._given.sizes.values))

    def _judge(self, part: Terms, asked: ranges.Ranges) -> Iterator[Finding]:
        try:
            sizes = ranges.counter_example(part, asked)
        except search.GaveUpError:
            clause = part.clauses[-1]
            message = f"cannot tell whether {clause.condition} holds for all the given sizes"
            yield UNDECIDED_RANGE.at(clause.node, message, help="give narrower ranges, or a step")
            return
        if sizes is not None:
            yield self._refusal(sizes, part.broken_by(sizes) or part.clauses[-1])

    def _enumerate(self, asked: ranges.Ranges) -> Iterator[Finding]:
        """Replay the rules at each given size, where a formula had to give way to a symbol."""
        inference = self._given
        blind = [each for each in self.undecided if inference.hides_a_formula(each.symbols)]
        if not blind:
            return
        most = max(2, _MAX_REPLAYED_NODES // (len(inference.graph) + 100))
        try:
            for sizes in ranges.combinations(asked, most):
                if self.terms.admits(sizes) and self._fails_at(sizes):
                    yield self._refusal(sizes, blind[0])
                    return
        except search.GaveUpError:
            message = f"cannot tell whether this node gets {blind[0].need} at all the given sizes"
            yield UNDECIDED_RANGE.at(blind[0].node, message, help="give narrower ranges, or a step")

    def _refusal(self, sizes: Mapping[str, int], clause: Clause) -> Finding:
        seen = _first_error(self._at(sizes))
        detail = seen.message if seen else f"it needs {clause.need} ({clause.condition})"
        pinned = {name: size for name, size in self._given.dims.items() if isinstance(size, int)}
        return INPUT_SIZE.at(
            seen.node if seen else clause.node,
            f"the model fails at {format_sizes(sizes)}: {detail}",
            related=(self._explain(clause)[1], *(seen.related if seen else ())),
            cause=seen.cause if seen else None,
            help=Contract(self._unbounded)._instead({**pinned, **sizes}),
            marks=seen.marks if seen else (),
        )

    def _instead(self, sizes: Mapping[str, int]) -> str | None:
        """Return the nearest sizes that work, changing one dim, or else as few as will do."""
        terms = self.terms
        sizes = {name: size for name, size in sizes.items() if name in terms.symbols}
        options = []
        for part in (each for each in terms.parts() if not each.admits(sizes)):
            own = {name: size for name, size in sizes.items() if name in part.symbols}
            for name in [*own][:8]:
                if found := search.nearest(part, own, name):
                    options.append(f"{name}={listed(found, 'or')}")
                    break
            else:
                if near := search.example(part, {}, own):
                    options.append(format_sizes({name: near[name] for name in own}))
        return f"the nearest that work: {'; '.join(options)}" if options else None

    def _explain(self, clause: Clause) -> tuple[str, str]:
        key = (clause.node, clause.need)
        if key not in self._reasons:
            self._reasons[key] = reason_for(self._inference, self._requirements[key])
        return self._reasons[key]

    @cached_property
    def _requirements(self) -> Mapping[tuple[str, str], Requirement]:
        return {(each.node.key, each.need): each for each in reversed(self._inference.requirements)}

    def _fails_at(self, sizes: Mapping[str, int]) -> bool:
        return self._at(sizes).fails

    def _at(self, sizes: Mapping[str, int]) -> Inference:
        """Replay the rules with some dims, and the elements of some small inputs, as numbers."""
        inference = self._inference
        values = {
            name: tuple(sizes[each.name] for each in elements)
            for name, elements in inference.input_elements.items()
            if all(each.name in sizes for each in elements)
        }
        dims = {name: _only(size) for name, size in sizes.items() if name in inference.dims}
        before = inference.sizes
        return inference.replay(
            Sizes(before.shapes, {**inference.given, **dims}, {**before.values, **values})
        )


def _first_error(inference: Inference) -> Finding | None:
    if not inference.errors:
        return None
    key = inference.errors[0].node.key
    return next((each for each in inference.findings if each.node == key), None)


def _only(size: int) -> IntegerSet:
    return IntegerSet(int(size), int(size))
