"""What a sweep writes down as it goes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from shapeir.dims import Condition, Dim, all_of, any_of, negate
from shapeir.dims.facts import Facts
from shapeir.findings import Code, Severity
from shapeir.graph import Node
from shapeir.inference.values import Value


@dataclass(frozen=True)
class Requirement:
    """A condition on sizes that a node needs, wherever `guard` lets the node run.

    It is reduced under the requirements before it, so it means something only with them.
    """

    condition: Condition
    node: Node
    code: Code
    need: str  # a noun phrase, such as "equal inner dimensions"
    dims: tuple[Dim, ...] = ()  # those that it is about
    guard: Condition = True

    @property
    def holds(self) -> Condition:
        """The condition, or that the node does not run."""
        return any_of(negate(self.guard), self.condition)

    def guarded(self, guard: Condition) -> Requirement:
        return replace(self, guard=all_of(guard, self.guard))


@dataclass(frozen=True)
class Fault:
    """Something wrong with a node, whose cause is not yet traced."""

    code: Code
    node: Node
    message: str
    dims: tuple[Dim, ...] = ()  # the offending ones
    operands: tuple[int, ...] = ()  # the slots of the offending inputs
    condition: Condition = False  # if open, earlier requirements rule it out
    help: str | None = None
    severity: Severity | None = None
    need: str = "valid inputs"  # for the contract, if its branch can be avoided
    silent: bool = False  # reported already, by the loader or by an earlier pass
    attributes: tuple[str, ...] = ()  # the names of the offending ones

    @property
    def is_error(self) -> bool:
        return (self.severity or self.code.severity) is Severity.ERROR


@dataclass
class Scope:
    """The part of a run that one conjunction of conditions leads to."""

    facts: Facts
    requirements: list[Requirement] = field(default_factory=list)
    errors: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    memo: dict[Hashable, tuple[Value, ...]] = field(default_factory=dict)
    refined: dict[Value, Value] = field(default_factory=dict)
    refined_at: int = 0  # the count of facts that `refined` reflects

    def given(self, condition: Condition) -> Scope | None:
        """Return an empty scope in which `condition` holds too, or None if it cannot."""
        facts = self.facts.given(condition)
        return None if facts is None else Scope(facts)

    def record(self, fault: Fault) -> None:
        (self.errors if fault.is_error else self.warnings).append(fault)

    def learn(self, requirement: Requirement) -> bool:
        """Keep `requirement` unless it is proven. Return False if it cannot be met."""
        if self.facts.proves(requirement.holds):
            return True
        if not self.facts.assume(requirement.holds):
            return False
        self.requirements.append(requirement)
        return True
