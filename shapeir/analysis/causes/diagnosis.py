"""Turning faults into findings: naming their causes, and dropping those that follow from others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, zip_longest

from shapeir.analysis.causes.choices import Choice, Choices, fitting_with, with_choices
from shapeir.analysis.causes.dim_tracer import DimTracer
from shapeir.analysis.causes.lineage import Lineage, Role, TraceStep
from shapeir.analysis.causes.type_tracer import TypeTracer
from shapeir.dims import Dim, Expr, Symbol, symbols_in, symbols_of
from shapeir.findings import Culprit, Finding
from shapeir.findings.operators import (
    AT_LOAD,
    AXIS_RANGE,
    BROADCAST_MISMATCH,
    DIM_MISMATCH,
    DTYPE_MISMATCH,
    INVALID_PERMUTATION,
    RANK_MISMATCH,
)
from shapeir.graph import Node
from shapeir.graph.attributes import DTYPE_ATTRIBUTES
from shapeir.inference.records import Fault, Requirement
from shapeir.wording import listed

_MOST_TRACED = 8
_MOST_RIVALS = 2
_MANY_FAULTS, _SHORT_REACH = 200, 16
_DOUBT = {Role.MAKES: 0.0, Role.HOLDS: 0.25, Role.KEEPS: 1.5}
_DOUBT_OF_AN_INPUT = 2.0
_RANK_ATTRIBUTES = ("keepdims", "axes")


@dataclass(frozen=True)
class Trail:
    """The way back from one offending dim, rank or dtype."""

    subject: str  # such as "the 384"
    steps: Sequence[TraceStep]
    attributes: Sequence[str] = ()  # those that set such a thing, if it is no dim

    @property
    def prime(self) -> TraceStep | None:
        """The nearest node that decided it."""
        return next((step for step in self.steps if step.role >= Role.MAKES), None)

    @property
    def origin(self) -> TraceStep | None:
        """The node to name: the prime one, or the input or constant that it takes the size from."""
        prime = self.prime
        if prime is None or prime is self.steps[-1]:
            return prime
        *between, last = self.steps[self.steps.index(prime) + 1 :]
        if prime.applies_weight and between and between[0].axis is not None:
            return Trail(self.subject, [*between, last]).origin or prime
        if last.node.op_type == "input":
            makers = (step for step in (prime, *between) if step.role is Role.MAKES)
            # A dim on the wrong axis is the fault of the node that put it there, not the input's.
            is_carried = all(
                step.takes and not (step.transposes or step.node.op_type == "Reshape")
                for step in makers
            )
            return last if is_carried and last.dim is not None else prime
        is_direct = all(step.axis is None or step.role is Role.PASSES for step in between)
        takes_it = not prime.transposes and prime.takes
        return last if is_direct and last.role is Role.HOLDS and takes_it else prime

    @property
    def blamed_steps(self) -> Sequence[TraceStep]:
        """The steps, but for those before a Transpose that only misplaced a sound dim."""
        origin = self.origin
        return (
            self.steps[: self.steps.index(origin)] if origin and origin.transposes else self.steps
        )

    @property
    def culprit(self) -> Culprit | None:
        """The origin, with its attribute if just one can have decided the matter."""
        if (origin := self.origin) is None:
            return None
        key, spelled = origin.node.key, origin.node.attributes
        if origin.transposes:
            return Culprit(key, "perm")
        return Culprit(key, next((name for name in self.attributes if name in spelled), None))


class Diagnosis:
    def __init__(
        self,
        lineage: Lineage,
        dims: DimTracer,
        types: TypeTracer,
        choices: Choices,
        requirements: Sequence[Requirement],
    ) -> None:
        self._lineage, self.choices = lineage, choices
        self._dims, self._types = dims, types
        self._requirements = requirements
        self._blamed: dict[Node, dict[Node, frozenset[Dim]]] = {}  # suspects, with their victims
        self._failed: dict[Node, tuple[Fault, list[TraceStep]]] = {}  # with where its dims enter

    def findings(self, faults: Sequence[Fault]) -> Iterator[Finding]:
        seen: set[tuple[Node, str]] = set()
        failed = {fault.node for fault in faults if fault.is_error}
        for fault in faults:
            stops_the_node = fault.is_error and fault.code not in AT_LOAD  # so one is enough
            identity = fault.node, "" if stops_the_node else fault.message
            if fault.silent or identity in seen:
                continue
            seen.add(identity)
            if len(seen) == _MANY_FAULTS:
                self._lineage.reach = _SHORT_REACH
            trails = self.trails(fault)
            if not fault.is_error or not self._follows_from_another(fault, trails):
                is_about_shapes = stops_the_node and fault.code is not DTYPE_MISMATCH
                mends = self.choices.that_mend(fault, failed) if is_about_shapes else []
                yield self._finding(fault, trails, mends)

    def trails(self, fault: Fault | Requirement) -> list[Trail]:
        """Return the way back from each thing that a fault or a requirement is about."""
        node, types = fault.node, self._types
        slots = fault.operands if isinstance(fault, Fault) else ()
        tensors = [node.inputs[slot] for slot in slots]
        if fault.code is DTYPE_MISMATCH:
            return [
                Trail(f"the {types.dtype(name)}", types.of_dtype(name), DTYPE_ATTRIBUTES)
                for name in tensors
            ]
        if fault.code in (RANK_MISMATCH, AXIS_RANGE) or (tensors and not fault.dims):
            return [
                Trail("the rank", types.of_rank(name), _RANK_ATTRIBUTES)
                for name in tensors or node.inputs[:1]
            ]
        lined_up = fault.code is BROADCAST_MISMATCH or self._lineage.joins(node)
        found = self._dims.of_dims(fault, lined_up, tensors)
        return [Trail(f"the {dim}", steps) for dim, steps in found]

    def divisors(self, trail: Trail) -> list[Trail]:
        """Return the way back from each number of a Reshape's target that decided a trail's dim."""
        found = self._dims.of_divisors(trail.prime) if trail.prime else ()
        return [Trail(f"the {dim}", steps) for dim, steps in found]

    def _follows_from_another(self, fault: Fault, trails: Sequence[Trail]) -> bool:
        """Return whether a node that an earlier fault points to also explains this one."""
        dims = frozenset(fault.dims)
        follows = any(self._leads_to_another(fault, trail) for trail in trails)
        self._failed[fault.node] = fault, [trail.steps[0] for trail in trails if trail.steps]
        if follows:
            return True
        for prime in (trail.prime for trail in trails):
            if prime and (self._lineage.rearranges(prime.node) or prime.node.op_type == "Cast"):
                self._blamed.setdefault(prime.node, {})[fault.node] = dims
        return False

    def _leads_to_another(self, fault: Fault, trail: Trail) -> bool:
        passed: set[Node] = set()
        for step, before in zip_longest(trail.steps, trail.steps[1:]):
            victims = {} if step.role is Role.PASSES else self._blamed.get(step.node, {})
            if step is trail.prime and frozenset(fault.dims) in victims.values():
                return True
            if not passed.isdisjoint(victims):
                return True
            earlier, refused = self._failed.get(step.node, (None, []))
            if earlier and earlier.message != fault.message:  # or each layer has the same fault
                is_remade = step.role is Role.MAKES and self._lineage.rearranges(step.node)
                if is_remade or before in refused:
                    return True
                passed.add(step.node)
        return False

    def _finding(self, fault: Fault, trails: list[Trail], mends: Sequence[Choice]) -> Finding:
        rivals = self._rivals(fault, trails)
        cause = cause_of(trails)
        ranked = suspects(trails)
        culprits = [*culprits_of(self._likeliest(fault, trails)), *_own_parts(fault, trails)]
        if rivals:
            others = listed(f"{rival.node.key} needs {rival.holds}" for rival in rivals)
            cause = f"no size works for both this node and earlier ones: {others}"
            theirs = suspects([trail for rival in rivals for trail in self.trails(rival)])
            culprits = [*(Culprit(rival.node.key) for rival in rivals), *culprits]
            ranked = [rivals[0].node, *_interleaved(theirs, ranked)]
        blamed = {culprit.node for culprit in culprits}
        cleared = {culprit.node for culprit in culprits_of(trails)} - blamed
        mends = [choice for choice in mends if choice.node.key not in cleared]
        advice = fault.help
        if unnamed := [choice for choice in mends if choice.node.key not in blamed]:
            cause = with_choices(cause, mends)
            ranked = [*ranked[:2], *(choice.node for choice in unnamed), *ranked[2:]]
        elif mends and not advice:
            advice = fitting_with(mends)
        vague = {Culprit(choice.node.key) for choice in mends}
        culprits = [*(choice.culprit for choice in mends), *(c for c in culprits if c not in vague)]
        firsts = (trail.steps[0] for trail in trails if trail.steps)
        finding = fault.code.at(
            fault.node.key,
            fault.message,
            related=(node.key for node in ranked),
            cause=cause,
            culprits=culprits,
            help=advice,
            severity=fault.severity,
            marks=((step.tensor, step.axis) for step in firsts if step.axis is not None),
        )
        return replace(finding, elements=elements_of(trails))

    def _likeliest(self, fault: Fault, trails: Sequence[Trail]) -> Sequence[Trail]:
        """Leave out the side of a clash that the rest of the model speaks for."""
        origins = [(trail, trail.origin) for trail in trails if trail.origin]
        if fault.code is DTYPE_MISMATCH and any(step.role is Role.MAKES for _, step in origins):
            return [trail for trail, step in origins if step.node.op_type != "input"]
        if fault.code is AXIS_RANGE:
            return [trail for trail, step in origins if self._lineage.rearranges(step.node)]
        if len(origins) == 2 and all(step.transposes for _, step in origins):
            # A model orders its axes in a few ways, again and again.
            uses = [self._lineage.count_alike(step.node) for _, step in origins]
            return [trail for (trail, _), count in zip(origins, uses) if count == min(uses)]
        return trails

    def _rivals(self, fault: Fault, trails: Sequence[Trail]) -> list[Requirement]:
        """Return earlier requirements that rule out the sizes at which this node would run."""
        symbols = symbols_in(fault.condition)
        dims = (step.dim for trail in trails for step in trail.steps if isinstance(step.dim, Expr))
        symbols |= symbols_of(*(dim for dim in dims if self._dims.is_settled(dim)))
        places = {i for symbol in symbols for i in self._by_symbol.get(symbol, [])[:_MOST_TRACED]}
        return [self._requirements[place] for place in sorted(places, reverse=True)[:_MOST_RIVALS]]

    @cached_property
    def _by_symbol(self) -> dict[Symbol, list[int]]:
        found: dict[Symbol, list[int]] = {}
        for place, requirement in enumerate(self._requirements):
            for symbol in symbols_in(requirement.holds):
                found.setdefault(symbol, []).append(place)
        return found


def suspects(trails: Sequence[Trail]) -> list[Node]:
    """Return the nodes on the trails that could have gone wrong, the likeliest first."""
    doubts: dict[Node, float] = {}
    for trail in trails:
        distance = 0.0
        for step in trail.steps:
            if step.role is not Role.PASSES:
                doubt = distance + _DOUBT[step.role]
                if step.node.op_type == "input":
                    doubt += _DOUBT_OF_AN_INPUT
                doubts[step.node] = min(doubt, doubts.get(step.node, doubt))
                distance += 1 if step.role is Role.MAKES else 0.5
    return sorted(doubts, key=doubts.__getitem__)


def cause_of(trails: Sequence[Trail]) -> str | None:
    """Return a phrase such as `the 30 comes from Constant_3, and the 32 from Transpose_1`."""
    named = {(trail.subject, trail.origin.node.key): None for trail in trails if trail.origin}
    phrases = [
        f"{subject} {'from' if index else 'comes from'} {key}"
        for index, (subject, key) in enumerate(islice(named, 2))
    ]
    return ", and ".join(phrases) or None


def culprits_of(trails: Sequence[Trail]) -> list[Culprit]:
    """Return the origins of the trails. An input is not to blame for a size that may vary."""
    found = (
        trail.culprit
        for trail in trails
        if (origin := trail.origin)
        and not (origin.node.op_type == "input" and isinstance(origin.dim, Expr))
    )
    return [*filter(None, found)]


def elements_of(trails: Sequence[Trail]) -> tuple[tuple[str, int], ...]:
    """Return the tensor and position of each element of a shape vector on the trails."""
    steps = (step for trail in trails for step in trail.blamed_steps)
    return tuple((step.tensor, step.element) for step in steps if step.element is not None)


def _own_parts(fault: Fault, trails: Sequence[Trail]) -> list[Culprit]:
    """Return the operands or attributes that a node is refused for."""
    if fault.code is DTYPE_MISMATCH:
        return [Culprit(fault.node.key, operand=slot) for slot in fault.operands]
    spelled = fault.node.attributes
    is_scaled = {trail.steps[0].dim for trail in trails if trail.steps} != {*fault.dims}
    names = [name for name in fault.attributes if name in spelled]
    if fault.code is AXIS_RANGE:
        names = [name for name in ("axis", "axes") if name in spelled]
    elif fault.code is INVALID_PERMUTATION:
        names = [name for name in ("perm",) if name in spelled]
    elif fault.code is DIM_MISMATCH and is_scaled and spelled.get("group", 1) != 1:
        names = ["group"]
    return [Culprit(fault.node.key, name) for name in names]


def _interleaved(first: Sequence[Node], second: Sequence[Node]) -> list[Node]:
    ranked = [*enumerate(first), *enumerate(second)]
    return [node for _, node in sorted(ranked, key=lambda pair: pair[0])]
