"""The shapes that the copy is to have, and the edits that give them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.constants import Constants
from shapeir.commands.fix.dynamic.frozen import Frozen
from shapeir.dims import Condition, Dim, Expr, product, symbol, symbols_of
from shapeir.dims.substitution import Substitution
from shapeir.graph import Node
from shapeir.inference import Value
from shapeir.tensor import TensorShape

Factors: TypeAlias = tuple[Dim, ...]
"""The size of an axis, as the sizes that were merged into it, from the outermost."""

Wanted: TypeAlias = Mapping[int, Factors]
"""The axes of a tensor that must grow."""

Operand: TypeAlias = tuple[Node, int]

COMMON_SIZE = 3
"""Axes up to this size are so common that they are no sign of a length."""

_ROUND = 2**10 * 3**2 * 5**2 * 7
"""Adding this to a size keeps its remainder by any usual stride."""


class DoubtError(RepairError):
    """A reading is not disproved, but has a number that may or may not be a size."""


def refusal(node: Node, reason: str, kind: type[RepairError] = RepairError) -> RepairError:
    return kind(f"cannot make the size dynamic: {node.op_type} '{node.key}' {reason}")


def doubt(node: Node, number: object, dim: Dim) -> RepairError:
    reason = f"has the number {number}, which may follow {dim} or be a coincidence"
    return refusal(node, reason, DoubtError)


def is_share(number: int, size: Dim) -> bool:
    """Return whether a number is a half, a third or a quarter of a size, and not just 1 or 2."""
    return number > 2 and size in (2 * number, 3 * number, 4 * number)


def lacks(factors: Factors, wanted: Factors) -> bool:
    """Return whether a size has yet to follow a dim, as `seq + 9` has where `seq + past` is due."""
    return symbols_of(*factors) < symbols_of(*wanted)


class OldSizes:
    """The size that each new dim has in the original."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes, self.symbols = sizes, [symbol(name) for name in sizes]
        self.of = Substitution.of(sizes)
        changes: Sequence[Callable[[int], int]] = (
            lambda size: size + _ROUND,
            lambda size: size * 2,
            lambda size: size // 2,
            lambda size: (size + 1) // 2,
        )
        self.samples = [
            Substitution.of({name: change(size) for name, size in sizes.items()})
            for change in changes
        ]

    def grows(self, dim: object) -> bool:
        """Return whether a dim depends on a new one."""
        return isinstance(dim, Expr) and not dim.symbols.isdisjoint(self.symbols)

    def leaves_room(self, condition: Condition) -> bool:
        """Return whether a condition may also hold far from the old sizes."""
        return any(sample.condition(condition) is not False for sample in self.samples)


class Choice(NamedTuple):
    """A place where the file allows several readings."""

    node: Node
    question: str
    readings: int


@dataclass
class Demands:
    """What must grow though no dynamic axis leads to it, since it meets one later."""

    inputs: dict[str, dict[int, Factors]] = field(default_factory=dict)
    tables: dict[Operand, dict[int, Factors]] = field(default_factory=dict)
    results: dict[Node, dict[int, Factors]] = field(default_factory=dict)  # set by an operand
    guessed: set[tuple[Node, int]] = field(default_factory=set)  # axes that no node has asked for

    @property
    def count(self) -> int:
        """A measure that rises with each demand."""
        kinds: list[Mapping[Any, Wanted]] = [self.inputs, self.tables, self.results]
        axes = (axis for kind in kinds for wanted in kind.values() for axis in wanted.values())
        return sum(len(symbols_of(*factors)) for factors in axes)


class Number(NamedTuple):
    """A constant that becomes `scale * numerator / denominator + offset`."""

    numerator: Dim
    denominator: Dim = 1
    scale: Any = 1
    offset: Any = 0


@dataclass
class Edits:
    """What is to change in the nodes, apart from the tables."""

    sizes: dict[Operand, Sequence[Dim]] = field(default_factory=dict)
    numbers: dict[Operand, Number] = field(default_factory=dict)
    guards: dict[Node, Sequence[Dim]] = field(default_factory=dict)  # for the first input
    reductions: dict[Node, Sequence[int]] = field(default_factory=dict)  # pools over whole axes


class Plan:
    """What one pass over the nodes has found."""

    def __init__(
        self,
        constants: Constants,
        old: OldSizes,
        demands: Demands,
        answers: Mapping[Hashable, int],
    ) -> None:
        self.constants, self.old, self.demands, self._answers = constants, old, demands, answers
        self.frozen: Frozen = constants.frozen
        self.values: dict[str, Value] = {}  # of the tensors that a new dim may affect
        self.orders: dict[str, dict[int, Factors]] = {}  # of the axes that grow
        self.edits = Edits()
        self.choices: dict[Hashable, Choice] = {}
        self.wholes: dict[Dim, Dim] = {}  # such as 4*(n//4), which is n once it has been split
        self.fixed: set[Dim] = set()  # the sizes that stay, such as the width of a head
        self.pulled: set[Hashable] = set()
        self._known: dict[Dim, dict[Dim, set[Factors]]] = {}  # by the old size

    def value(self, tensor: str) -> Value:
        return self.values.get(tensor) or self.frozen.value(tensor)

    def dims(self, tensor: str) -> Sequence[Dim]:
        value = self.values.get(tensor)
        return value.shape.dims if value and value.shape.has_rank else self.frozen.dims(tensor)

    def grown(self, tensor: str) -> Wanted:
        return self.orders.get(tensor, {})

    def grow(self, tensor: str, grown: Wanted, value: Value | None = None) -> None:
        self.values[tensor] = self.grown_value(tensor, grown, value)
        self.orders[tensor] = {**grown}
        self.fixed.update(self.dims(tensor))
        for axis, factors in grown.items():
            self.remember(self.dims(tensor)[axis], factors)

    def grown_value(self, tensor: str, grown: Wanted, value: Value | None = None) -> Value:
        """Return the value of a tensor of the original, once some of its axes have grown."""
        kind = self.frozen.value(tensor).type
        if not isinstance(kind, TensorShape) or not kind.has_rank:
            return value or Value(kind)
        # Bounds on the elements may rest on a number that is rewritten.
        return Value(kind.with_dims(*self.grown_dims(tensor, grown)), value and value.elements)

    def grown_dims(self, tensor: str, grown: Wanted) -> list[Dim]:
        dims = [*self.frozen.dims(tensor)]
        for axis, factors in grown.items():
            dims[axis] = self.wholes.get(product(factors), product(factors))
        return dims

    def frozen_numbers(self, tensor: str) -> list[int] | None:
        """Return the elements of a small tensor, unless the graph computes them from a new dim."""
        elements = self.value(tensor).integers
        if elements is None or not all(isinstance(element, int) for element in elements):
            return None
        return self.frozen.numbers(tensor)

    def remember(self, dim: Dim, factors: Factors = ()) -> None:
        orders = self._known.setdefault(self.old.of(dim), {}).setdefault(dim, set())
        orders.update([factors] if factors[1:] else ())

    def known(self, size: Dim, like: Dim) -> list[Dim]:
        """Return the formulas so far that were `size`, and have no other dims than `like`."""
        allowed = like.symbols if isinstance(like, Expr) else frozenset()
        found = self._known.get(size, ())
        return [dim for dim in found if isinstance(dim, Expr) and dim.symbols <= allowed]

    def all_known(self) -> Iterator[Dim]:
        return (dim for found in self._known.values() for dim in found)

    def factors(self, dim: Dim) -> Factors:
        """Return the factors of a size, if all axes of that size were merged in one order."""
        orders = self._known.get(self.old.of(dim), {}).get(dim, ())
        return next(iter(orders)) if len(orders) == 1 else (dim,)

    def pasts(self, dims: Sequence[Dim]) -> list[Dim]:
        """Return the other sizes to which the model adds one of `dims`, as it does to a cache."""
        lengths = [dim for dim in dims if self.old.grows(dim)]
        others = [item for item in self.old.symbols if item not in symbols_of(*dims)]
        return [
            other
            for other in others
            if any(other + dim in self._known.get(self.old.of(other + dim), ()) for dim in lengths)
        ]

    def choose(self, node: Node, question: str, options: Sequence[Any]) -> Any:
        """Return one of several readings. The others are tried in plans of their own."""
        options = [*dict.fromkeys(options)]
        if len(options) == 1:
            return options[0]
        key = (question, *options)
        self.choices.setdefault(key, Choice(node, question, len(options)))
        return options[self._answers.get(key, 0)]
