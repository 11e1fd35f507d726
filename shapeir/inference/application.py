"""Applying a rule to one node: all the plumbing that rules leave out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

from shapeir.collector import collection_resumed
from shapeir.dims import Dim, Expr, Origin, origin_of
from shapeir.dims.expr import size
from shapeir.errors import InternalError, ShapeirError, crash
from shapeir.findings.operators import DTYPE_MISMATCH, RANK_MISMATCH, WRONG_ARITY
from shapeir.graph.declarations import MAX_RANK
from shapeir.inference.axes import Trait, vet_axes
from shapeir.inference.binding import Binding
from shapeir.inference.exactness import exact_contents
from shapeir.inference.fallback import infer_without_rule
from shapeir.inference.op import Op, StopError, UndecidedError
from shapeir.inference.records import Scope
from shapeir.inference.rules import AnyFold, AnyRule, Parameters
from shapeir.inference.values import (
    MAX_FLOATS,
    UNKNOWN,
    Columns,
    Contents,
    Span,
    Unpadded,
    Value,
    has_at_most,
    map_elements,
)
from shapeir.inference.vetting import vet_types, vetted_contents
from shapeir.tensor import AxisError, DType, TensorShape, Type, UnknownRankError, describe
from shapeir.tensor.containers import map_dims, map_formulas
from shapeir.tensor.shape import NegativeSizeError
from shapeir.wording import counted, printable

MAX_FORMULA_SIZE = 200
"""A new formula with more parts than this, and 8 for each input, gives way to a symbol."""

_CANNOT_OVERFLOW = frozenset(
    {"Shape", "Size", "Where", "Min", "Max", "Clip", "Div", "Mod", "Range"}
)
"""Their integers are sizes that exist, or are no larger than their operands."""


class Application(Op):
    """Runs the rule of a node, and makes values of what it returns."""

    def outcome(self, may_look_ahead: bool) -> tuple[tuple[Value, ...], bool]:
        """Return a value for each output, and whether they may be cached for identical nodes.

        What the node needs or lacks is recorded in its scope.
        """
        self._may_look_ahead = may_look_ahead
        kinds = [value and value.type for value in self._values]
        typing = self._binding.typing(kinds, len(self._node.outputs))
        returned: Sequence[Type | Value | None] = ()
        for code, phrase, attributes in self._binding.faults:
            self._record(code, phrase)
            self._amend(attributes=attributes)
        if not self._failed:
            if typing.need:
                self._record(DTYPE_MISMATCH, f"needs {typing.need}")
                self._amend(operands=typing.culprits)
            returned = self._infer(kinds)
        values = []
        for slot, dtype in enumerate(typing.outputs):
            values.append(self._finish(returned[slot] if slot < len(returned) else None, dtype))
        if self._binding.fold and values and not self._failed:
            self._fold(self._binding.fold, values)
        elif self._binding.replaced and not self._failed:
            self._fold_as(self._binding.replaced, values)
        for slot, value in enumerate(values):
            values[slot] = self._sweep.intern(self._with_symbols(value))
        return tuple(values), self._cacheable and not self._node.bodies

    def ask(self, function: Callable[..., Any], results: Sequence[TensorShape]) -> tuple[Any, bool]:
        """Call a function that takes what a rule takes, for a node whose `results` are known.

        Return its answer, or None for a faulty node, and whether identical nodes may reuse that.
        """
        self.results, self._may_look_ahead = results, False
        parameters, rule = Parameters.of(function), self._binding.rule
        if self._binding.faults or rule is None:
            return None, True
        operands = _fit([value and value.shape for value in self._values], parameters)
        try:
            answer = self._call(function, operands, self._binding.arguments_for(parameters))
            if not self._binding.is_builtin:
                vet_axes(answer)
        except (StopError, UnknownRankError, AxisError):
            return None, False
        except Exception as error:
            self._crashed(rule, error)
            return None, False
        return answer, self._cacheable

    def _infer(self, kinds: Sequence[Type | None]) -> Sequence[Type | Value | None]:
        rule = self._binding.rule
        if rule is None:
            return infer_without_rule(self)
        if not rule.containers:
            for kind in kinds:
                if kind and not isinstance(kind, TensorShape):
                    if not self._failed:
                        self._record(DTYPE_MISMATCH, f"needs a tensor, not a {describe(kind)}")
                    return ()
        if rule.unofficial and rule not in self._sweep.announced:
            self._sweep.announced.add(rule)
            self.warn(f"is onnxruntime's own operator: opset {self.opset} of ONNX does not have it")
        try:
            operands = _fit(kinds, rule.parameters)
            return self._returned(self._call(rule.function, operands, self._binding.arguments))
        except (StopError, UnknownRankError):
            pass
        except AxisError as error:
            if not self._failed:
                self._record(RANK_MISMATCH, f"needs an input of higher rank: {error}")
        except NegativeSizeError as error:  # from a number in a damaged model, if the rule is ours
            if not self._binding.is_builtin:
                self._crashed(rule, error)
        except (UndecidedError, ShapeirError, KeyboardInterrupt):
            raise
        except BaseException as error:
            self._crashed(rule, error)
        return ()

    def _call(
        self, function: Callable[..., Any], operands: Sequence[Any], attributes: Mapping[str, Any]
    ) -> Any:
        if self._binding.is_builtin:
            return function(self, *operands, **attributes)
        with collection_resumed():
            return function(self, *operands, **attributes)

    def _returned(self, result: object) -> Sequence[Type | Value | None]:
        results = result if isinstance(result, (tuple, list)) else (result,)
        if not self._binding.is_builtin:
            vet_types(results)
        outputs = self._node.outputs
        if len(outputs) > len(results) and any(outputs[len(results) :]) and not self._failed:
            most = counted(len(results), "output")
            self._record(
                WRONG_ARITY,
                f"has {self.output_count} outputs, but the operator produces only {most}",
            )
        return results

    def _crashed(self, rule: AnyRule | AnyFold, error: BaseException) -> None:
        if self._failed:  # it went on from a requirement that does not hold
            return
        if not self._binding.is_builtin:
            subject = f"the rule for {self.op_type} in {rule.origin}"
            raise crash(f"{subject} failed at {self._node.key}", error) from error
        if isinstance(error, MemoryError) or not isinstance(error, Exception):
            raise error
        subject = f"the rule for {self.op_type} failed at {self._node.key}"
        raise InternalError(printable(f"{subject}: {type(error).__name__}: {error}")) from error

    def _finish(self, found: Type | Value | None, dtype: DType | None) -> Value:
        kind, contents = (found.type, found.contents) if isinstance(found, Value) else (found, None)
        kind = kind or UNKNOWN
        if isinstance(kind, TensorShape):
            kind = kind.with_dtype(dtype) if dtype else kind
            if kind.has_rank and kind.rank > MAX_RANK:
                kind = TensorShape(None, kind.dtype)
        if self._failed:
            return Value(self._salvage(kind))
        first = self._values[0] if self._values else None
        is_settled = first and first.type is kind  # as for every operator that keeps its shape
        return Value(kind if is_settled else map_formulas(kind, self._settle), contents)

    def _salvage(self, kind: Type) -> Type:
        """Return what can still be known of an output of a node that cannot run."""
        if self._scope.errors[-1].code is DTYPE_MISMATCH and isinstance(kind, TensorShape):
            kind = kind.with_dtype(DType.UNDEFINED)
        return (
            map_dims(kind, lambda _: self._mint(0, None, Origin.FAULT)) if self._poisoned else kind
        )

    def _settle(self, dim: Dim) -> Dim:
        """Return `dim` simplified, or a symbol in place of a formula that has grown too large."""
        if isinstance(dim, int):
            return dim
        if dim.size > MAX_FORMULA_SIZE:
            return dim if self._may_keep(dim) else self._stand_in(dim)
        return self._scope.facts.simplify(dim)

    def _may_keep(self, dim: Expr) -> bool:
        if dim.size <= MAX_FORMULA_SIZE + 8 * (len(self._values) - 1) or dim in self._sweep.kept:
            self._sweep.kept.add(dim)
            return True
        return False

    def _stand_in(self, dim: Expr) -> Dim:
        if dim not in self._sweep.stand_ins:
            low = int(max(dim.bounds[0], -(1 << 63)))
            origin = max(origin_of(dim), Origin.UNKNOWN)
            self._sweep.stand_ins[dim] = self._mint(low, None, origin)
        return self._sweep.stand_ins[dim]

    def _fold(self, fold: AnyFold, values: list[Value]) -> None:
        if not (fold.from_shapes or [v for v in self._values if v and v.contents is not None]):
            return
        shape = values[0].shape
        if not shape.has_rank or (shape.dtype.is_float and not has_at_most(shape, MAX_FLOATS)):
            return
        self.results = [value.shape for value in values]
        try:
            operands = _fit(self._values, fold.parameters)
            found = self._call(fold.function, operands, self._binding.fold_arguments)
            if not self._binding.is_builtin:
                found = vetted_contents(found, self.results)
        except (StopError, UnknownRankError, OverflowError):
            return
        except Exception as error:
            self._crashed(fold, error)
            return
        contents: Sequence[Contents] = found if isinstance(found, list) else (found,)
        for value, found_contents in zip(values, contents):
            value.contents = (
                map_elements(found_contents, self._settle)
                if isinstance(found_contents, tuple)
                else _slim(found_contents)
            )
            if self.is_exact and not self._copies(value):
                may_overflow = self.op_type not in _CANNOT_OVERFLOW
                value.contents = exact_contents(
                    self, value.contents, value.shape.dtype, may_overflow
                )

    def _copies(self, result: Value) -> bool:
        """Return whether an output holds only elements of the inputs."""
        rule, keys = self._binding.rule, (value.key for value in self._values if value)
        return bool(rule and Trait.COPIES in rule.traits) or result.key in keys

    def _fold_as(self, replaced: Binding, values: list[Value]) -> None:
        """Take the contents that an overridden rule folds, if it agrees with the override.

        A fold relies on all that its own rule requires, so that rule runs too, leaving no trace.
        """
        sweep, scope = copy(self._sweep), Scope(self._scope.facts.copy())
        sweep.minted, sweep.makers, sweep.from_sizes, sweep.announced = [], {}, set(), set()
        folded, is_cacheable = Application(
            sweep, scope, self._node, replaced, self._values
        ).outcome(False)
        if scope.errors or scope.requirements or sweep.minted:
            return
        self._cacheable &= is_cacheable
        for value, original in zip(values, folded):
            if value.contents is None and value.type == original.type:
                value.contents = original.contents


def _slim(contents: Span | Columns | Unpadded | None) -> Contents:
    """Drop bounds that have grown into formulas from which nothing will follow."""
    if isinstance(contents, Span) and not contents.is_small:
        return None
    if isinstance(contents, Unpadded) and size(contents.last or 0) > MAX_FORMULA_SIZE:
        return None
    return contents


def _fit(operands: Sequence[Any], parameters: Parameters) -> Sequence[Any]:
    """Return one operand for each parameter. A rule need not name those that it does not read."""
    count = len(parameters.inputs)
    if len(operands) >= count:
        return operands if len(operands) == count or parameters.variadic else operands[:count]
    last = max(parameters.without_default, default=-1)
    return [*operands, *[None] * (last + 1 - len(operands))]
