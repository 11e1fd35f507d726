"""Applying a rule to one node: all the plumbing that rules leave out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shapeir.dims import Dim, Expr, Origin, origin_of
from shapeir.errors import PluginError, ShapeirError
from shapeir.findings.operators import (
    DTYPE_MISMATCH,
    RANK_MISMATCH,
    UNCHECKED_OPERATOR,
    WRONG_ARITY,
)
from shapeir.graph.declarations import MAX_RANK
from shapeir.inference.fallback import infer_without_rule
from shapeir.inference.op import Op, StopError, UndecidedError
from shapeir.inference.rules import AnyRule, Parameters
from shapeir.inference.values import MAX_FLOATS, UNKNOWN, Contents, Value, has_at_most, map_contents
from shapeir.tensor import AxisError, DType, TensorShape, Type, UnknownRankError, describe
from shapeir.tensor.containers import innermost, map_dims
from shapeir.wording import counted

MAX_FORMULA_SIZE = 200
"""A new formula with more parts than this, and 8 for each input, gives way to a symbol."""


class Application(Op):
    """Runs the rule of a node, and makes values of what it returns."""

    def outcome(self) -> tuple[Value, ...]:
        """Return a value for each output, and record what the node needs or lacks."""
        kinds = [value and value.type for value in self._values]
        returned: Sequence[Type | Value | None] = ()
        for code, phrase in self._binding.faults:
            self._record(code, phrase)
        if not self._failed:
            self._check_dtypes(kinds)
            returned = self._infer(kinds)
        slots = range(self.output_count)
        returned = [*returned, *[None] * (len(slots) - len(returned))]
        values = [self._finish(slot, returned[slot], kinds) for slot in slots]
        if not self._failed and values:
            self._fold(values)
        return tuple([self._sweep.intern(self._with_symbols(value)) for value in values])

    def _check_dtypes(self, kinds: Sequence[Type | None]) -> None:
        if self._binding.schema:
            for need, slots in self._binding.schema.mismatches(kinds):
                self._record(DTYPE_MISMATCH, f"needs {need}")
                self._amend(operands=slots)
                return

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
        if rule.unofficial:
            self.warn(f"is onnxruntime's own operator: opset {self.opset} of ONNX does not have it")
        try:
            return self._returned(
                rule(self, *_fit(kinds, rule.parameters), **self._binding.arguments)
            )
        except (StopError, UnknownRankError):
            pass
        except AxisError as error:
            if not self._failed:
                self._record(RANK_MISMATCH, f"needs an input of higher rank: {error}")
        except (UndecidedError, ShapeirError):
            raise
        except Exception as error:
            self._crashed(rule, error)
        return ()

    def _returned(self, result: object) -> Sequence[Type | Value | None]:
        results = result if isinstance(result, tuple | list) else (result,)
        if not self._sweep.rules.is_builtin(self._rule):
            _vet(results)
        if any(self._node.outputs[len(results) :]) and not self._failed:
            most = counted(len(results), "output")
            self._record(WRONG_ARITY, f"has {self.output_count} outputs, but makes {most}")
        return results

    @property
    def _rule(self) -> AnyRule:
        assert self._binding.rule
        return self._binding.rule

    def _crashed(self, rule: AnyRule, error: Exception) -> None:
        if self._failed:  # it went on from a requirement that does not hold
            return
        reason = f"{type(error).__name__}: {error}"
        if not self._sweep.rules.is_builtin(rule):
            subject = f"the rule for {self.op_type} in {rule.origin}"
            raise PluginError(f"{subject} failed at {self._node.key}: {reason}") from error
        self.warn(f"could not be analysed ({reason})", UNCHECKED_OPERATOR)

    def _finish(self, slot: int, found: Type | Value | None, kinds: Sequence[Type | None]) -> Value:
        kind, contents = (found.type, found.contents) if isinstance(found, Value) else (found, None)
        kind = kind or UNKNOWN
        if isinstance(kind, TensorShape):
            schema = self._binding.schema
            if schema and not self._binding.faults:
                kind = kind.with_dtype(schema.output_dtype(slot, kinds) or kind.dtype)
            if kind.has_rank and kind.rank > MAX_RANK:
                kind = TensorShape(None, kind.dtype)
        if self._failed:
            return Value(self._salvage(kind))
        return Value(map_dims(kind, self._settle), contents)

    def _salvage(self, kind: Type) -> Type:
        """Return what can still be known of an output of a node that cannot run."""
        if self._scope.errors[-1].code is DTYPE_MISMATCH and isinstance(kind, TensorShape):
            kind = kind.with_dtype(DType.UNDEFINED)
        return map_dims(kind, lambda _: self._mint(0, None, Origin.FAULT)) if self._spoilt else kind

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

    def _fold(self, values: list[Value]) -> None:
        fold, self.results = self._binding.fold, [value.shape for value in values]
        if not fold or not self.result.has_rank:
            return
        if self.result.dtype.is_float and not has_at_most(self.result, MAX_FLOATS):
            return
        if not fold.from_shapes and all(not each or each.contents is None for each in self._values):
            return
        try:
            found = fold(self, *_fit(self._values, fold.parameters), **self._binding.fold_arguments)
        except (UnknownRankError, OverflowError):
            return
        contents: Sequence[Contents] = found if isinstance(found, list) else (found,)
        for value, each in zip(values, contents):
            value.contents = map_contents(each, self._settle)


def _fit(operands: Sequence[Any], parameters: Parameters) -> Sequence[Any]:
    """Return one operand for each parameter. A rule need not name those that it does not read."""
    count = len(parameters.inputs)
    if len(operands) >= count:
        return operands if parameters.variadic else operands[:count]
    last = max(parameters.without_default, default=-1)
    return [*operands, *[None] * (last + 1 - len(operands))]


def _vet(results: Sequence[object]) -> None:
    """Refuse what a plugin's rule returned unless it is types of sound dims."""
    for result in results:
        kind = result.type if isinstance(result, Value) else result
        if not isinstance(kind, Type):
            raise TypeError(f"a rule must return TensorShapes, not {result!r}")
        shape = innermost(kind)
        if not isinstance(shape.dtype, DType):
            raise TypeError(f"a dtype must be a DType, not {shape.dtype!r}")
        for dim in shape.dims if shape.has_rank else ():
            if not isinstance(dim, Expr) and (type(dim) is not int or dim < 0):
                raise TypeError(f"a dim must be a formula or an int of 0 or more, not {dim!r}")
