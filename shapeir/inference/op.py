"""The context in which a rule states what must hold."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NoReturn

from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    any_of,
    broadcast,
    eq,
    ge,
    ne,
    origin_of,
    symbols_in,
)
from shapeir.dims.expr import Apply, size
from shapeir.findings import Code, Severity
from shapeir.findings.operators import (
    AXIS_RANGE,
    BROADCAST_MISMATCH,
    DIM_MISMATCH,
    DTYPE_MISMATCH,
    INVALID_ATTRIBUTE,
    INVALID_SIZE,
    RANK_MISMATCH,
    RESHAPE_SIZE,
    RUNTIMES_DIFFER,
)
from shapeir.inference.operands import Operands
from shapeir.inference.records import Fault, Requirement
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.broadcasting import aligned, broadcastable
from shapeir.tensor.notation import format_dims
from shapeir.wording import listed

_ALWAYS_CHECKED = (BROADCAST_MISMATCH, RESHAPE_SIZE)


class StopError(Exception):
    """The rule cannot go on, and has recorded why."""


class UndecidedError(Exception):
    """The ranks of a node's outputs depend on a condition that the rest of the graph may settle."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


class Op(Operands):
    """One node, as its rule sees it.

    A requirement that is proven vanishes, one that is disproven is an error, and an open one joins
    the contract. Its `need` is a noun phrase that follows "Conv needs". What follows ", but" in it
    is shown only in an error, with the offending `dims` in place of each `{}`.
    """

    results: Sequence[TensorShape]
    """For a fold: the shapes of the outputs."""

    _failed = False
    _poisoned = False  # whether no dim of the outputs can be trusted
    _may_look_ahead = True

    @property
    def result(self) -> TensorShape:
        return self.results[0]

    def proves(self, condition: Condition) -> bool:
        """Return whether `condition` holds at every size that is still accepted."""
        return self._scope.facts.proves(condition)

    def is_filled(self, x: TensorShape) -> bool:
        """Return whether a tensor is proven to have elements."""
        return x.has_rank and all(self.proves(ge(dim, 1)) for dim in x)

    def excludes(self, first: Condition, second: Condition) -> bool:
        """Return whether two conditions are proven never to hold together."""
        facts = self._scope.facts.given(first)
        return facts is None or facts.given(second) is None

    def simplify(self, dim: Dim) -> Dim:
        return self._scope.facts.simplify(dim)

    def named(self, dim: Dim) -> Dim:
        """Return a symbol for a size such as `max(x, 0)` that data alone decides, or else `dim`."""
        dim = self.simplify(dim)
        if not isinstance(dim, Apply) or {part.origin for part in dim.symbols} != {Origin.DATA}:
            return dim
        new = self.fresh()
        self._scope.facts.assume(eq(dim, new))
        return new

    def decide(self, condition: Condition) -> bool | None:
        """Return whether a condition that decides a rank holds, or None if both cases can run."""
        reduced = self._scope.facts.reduce(condition)
        if isinstance(reduced, bool):
            return reduced
        self._cacheable = False
        if self._may_look_ahead and origin_of(*symbols_in(reduced)) is Origin.INPUT:
            raise UndecidedError(reduced)
        return None

    def require(
        self,
        condition: Condition,
        need: str,
        *dims: Dim,
        code: Code = INVALID_SIZE,
        affects_dims: bool = True,
        error: Callable[[], tuple[str, str | None]] | None = None,
        operand: TensorShape | None = None,
    ) -> bool:
        """State that `condition` must hold. Return False if it cannot; the rule may go on.

        After a failure the dims of the outputs are unknown, if the condition `affects_dims`.
        An `error` words the failure itself: a phrase that follows the operator's name, and help.
        An `operand` is the input that is at fault, which has the first of the `dims`.
        """
        if condition is True or self._demand(condition, need, dims, code):
            return True
        if error:
            phrase, help = error()
            self._amend(message=f"{self.op_type} {phrase}", help=help)
        if operand:
            self._amend(operands=self._slots_of(operand))
        self._poisoned |= affects_dims
        return False

    def require_equal(self, a: Dim, b: Dim, what: str) -> Dim:
        """Require two sizes, together called `what`, to be equal, and return that size."""
        if a == b:
            return a
        if self.is_exact and self._may_go_unchecked and not self.proves(eq(a, b)):
            return self.unknown()
        if not self._demand(eq(a, b), f"equal {what}", (a, b), DIM_MISMATCH):
            return self._mint(0, None, Origin.FAULT)
        return min(a, b, key=lambda dim: (origin_of(dim), size(dim)))

    def require_shape(self, x: TensorShape | None, dims: Sequence[Dim | None], name: str) -> None:
        """Require the input `name` to have `dims`, unless it is omitted. None allows any size."""
        if x is None or not x.has_rank or x.dims == dims:
            return
        if x.rank != len(dims):
            self._record(RANK_MISMATCH, _rank_need(x, str(len(dims)), name), operand=x)
            return
        for axis, (actual, wanted) in enumerate(zip(x.dims, dims)):
            need = f"the right shape for its {name}, but axis {axis} has size {{}} instead of {{}}"
            if wanted is None:
                continue
            if not self._demand(eq(actual, wanted), need, (actual, wanted), DIM_MISMATCH):
                return

    def ranked(self, x: TensorShape, rank: int, name: str = "input") -> TensorShape:
        """Require `x` to have `rank` and return it, with unknown dims if it had no known rank."""
        if not x.has_rank:
            return x.with_dims(*(self.unknown() for _ in range(rank)))
        self.require_rank(x, rank, name=name)
        return x

    def require_rank(
        self, x: TensorShape | None, *ranks: int, at_least: int | None = None, name: str = "input"
    ) -> None:
        """Stop the rule unless `x` has one of `ranks`, or `at_least` one, or is omitted."""
        if x is None or not x.has_rank or x.rank in ranks:
            return
        if at_least is None or x.rank < at_least:
            wanted = listed(ranks, "or") if at_least is None else f"{at_least} or more"
            self._record(RANK_MISMATCH, _rank_need(x, wanted, name), operand=x)
            raise StopError

    def require_single(self, x: TensorShape | None, name: str) -> None:
        """Require the input `name` to have one element, at any rank, unless it is omitted."""
        if x is not None and x.has_rank and x.dims:
            count = x.elements()
            self.require(eq(count, 1), f"its {name} to have one element", count)

    def require_dtype(self, x: TensorShape | None, *dtypes: DType, name: str = "input") -> None:
        """Require one of `dtypes`. For an operator with an ONNX schema, this is done already."""
        if x is not None and x.dtype and all(dtypes) and x.dtype not in dtypes:
            message = f"needs its {name} to be {listed(dtypes, 'or')}, but gets {x.dtype}"
            self._record(DTYPE_MISMATCH, message, operand=x)

    def require_choice(self, name: str, value: object, choices: Container[object]) -> None:
        """Stop the rule unless the attribute `name` is among `choices`."""
        if value not in choices:
            options = listed(choices, "or", 8) if isinstance(choices, Iterable) else "another"
            self.fail(f"'{name}' to be {options}, but it is {value!r}", blame=name)

    def require_at_least(self, least: int, **attributes: int) -> None:
        """Stop the rule unless each attribute is `least` or more."""
        for name, value in attributes.items():
            if value < least:
                self.fail(f"'{name}' to be {least} or more, but it is {value}", blame=name)

    def broadcast(self, *shapes: Sequence[Dim] | TensorShape) -> tuple[Dim, ...]:
        """Require that shapes can be broadcast together, and return the dims of the result."""
        distinct = {dims: None for shape in shapes if (dims := tuple(shape[:]))}
        if len(distinct) < 2:
            return next(iter(distinct), ())
        return tuple([reduce(self._broadcast, sizes) for sizes in aligned([*distinct])])

    def _broadcast(self, a: Dim, b: Dim) -> Dim:
        if a == b or b == 1:
            return a
        if a == 1:
            return b
        if origin_of(a, b) is Origin.FAULT:
            return min(a, b, key=origin_of)
        if origin_of(a, b) is Origin.UNKNOWN and not (isinstance(a, int) or isinstance(b, int)):
            known = min(a, b, key=origin_of)
            return known if self.proves(ne(known, 1)) else self.unknown()
        need = "sizes that broadcast, but gets {} and {}"
        if self._demand(broadcastable(a, b), need, (a, b), BROADCAST_MISMATCH):
            return broadcast(a, b)
        return self._mint(0, None, Origin.FAULT)

    def require_stretches(self, x: TensorShape | None, dims: Sequence[Dim], name: str) -> None:
        """Require the input `name` to broadcast to `dims` in one direction, unless omitted."""
        if x is None or not x.has_rank:
            return
        if x.rank > len(dims):
            self._record(RANK_MISMATCH, _rank_need(x, f"{len(dims)} or less", name), operand=x)
            return
        for actual, wanted in aligned([x.dims, dims]):
            fits = actual in (1, wanted) or any_of(eq(actual, wanted), eq(actual, 1))
            need = (
                f"its {name} to be broadcastable, but it has size {{}} where 1 or {{}} is expected"
            )
            if not self._demand(fits, need, (actual, wanted), BROADCAST_MISMATCH):
                return

    def axis(self, axis: int, of: TensorShape | int, name: str = "axis") -> int:
        """Return an axis of a shape or a rank, counted from the front, or stop the rule."""
        rank = of if isinstance(of, int) else of.rank
        if not -rank <= axis < rank:
            subject = f"rank {rank}" if isinstance(of, int) else f"{of}, which has rank {rank}"
            self._record(AXIS_RANGE, f"has {name} {axis}, out of range for {subject}", operand=of)
            raise StopError
        return axis % rank

    def axes(self, axes: Iterable[int], of: TensorShape | int) -> list[int]:
        """Return distinct axes, each counted from the front, or stop the rule."""
        found = [self.axis(axis, of) for axis in axes]
        if len(set(found)) < len(found):
            self.fail(f"distinct axes, but gets {found}", code=AXIS_RANGE)
        return found

    def fail(
        self, need: str, *dims: Dim, code: Code = INVALID_ATTRIBUTE, blame: str | Iterable[str] = ()
    ) -> NoReturn:
        """Stop the rule with an error that holds at every size, and `blame` attributes for it."""
        self._demand(False, need, dims, code)
        if blame:
            self._amend(attributes=(blame,) if isinstance(blame, str) else (*blame,))
        raise StopError

    def give_up(self, code: Code) -> NoReturn:
        """Stop the rule over a fault that an earlier pass has reported."""
        self._cacheable, self._failed = False, True
        self._scope.record(Fault(code, self._node, f"{self.op_type} cannot run", silent=True))
        raise StopError

    def warn(self, phrase: str, code: Code = RUNTIMES_DIFFER) -> None:
        """Record a warning. The phrase follows the operator's name."""
        self._cacheable = False
        message = f"{self.op_type} {phrase}"
        self._scope.record(Fault(code, self._node, message, severity=Severity.WARNING))

    @cached_property
    def _may_go_unchecked(self) -> bool:
        """Whether an input may be empty in an exact sweep. Many kernels then skip their checks."""
        shapes = (value.shape for value in self._values if value)
        return not all(map(self.is_filled, shapes))

    def _demand(self, condition: Condition, need: str, dims: tuple[Dim, ...], code: Code) -> bool:
        reduced = self._scope.facts.reduce(condition)
        if reduced is True or origin_of(*symbols_in(condition)) is Origin.FAULT:
            return True
        if self.is_exact and code not in _ALWAYS_CHECKED and self._may_go_unchecked:
            if reduced is False:
                raise StopError
            return True
        phrase, but, detail = need.partition(", but")
        if self._scope.learn(Requirement(reduced, self._node, code, phrase, dims)):
            return True
        if dims and not but:
            but, detail = ", but", f" gets {listed('{}' for _ in dims)}"
        for dim in dims:
            detail = detail.replace("{}", str(dim), 1)
        self._cacheable, self._failed = False, True
        message = f"{self.op_type} needs {phrase}{but}{detail}"
        self._scope.record(Fault(code, self._node, message, dims, (), condition, need=phrase))
        return False

    def _amend(self, **details: Any) -> None:
        self._scope.errors[-1] = replace(self._scope.errors[-1], **details)

    def _slots_of(self, operand: object) -> tuple[int, ...]:
        return tuple(i for i, value in enumerate(self._values) if value and value.type is operand)

    def _record(self, code: Code, phrase: str, operand: object = None) -> None:
        self._cacheable, self._failed = False, True
        fault = Fault(code, self._node, f"{self.op_type} {phrase}", (), self._slots_of(operand))
        is_rank = code in (RANK_MISMATCH, AXIS_RANGE)
        self._scope.record(replace(fault, need="an input of a valid rank") if is_rank else fault)


def _rank_need(x: TensorShape, wanted: str, name: str) -> str:
    return f"needs its {name} to have rank {wanted}, but gets {format_dims(x.dims)}"
