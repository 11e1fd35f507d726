"""Shape rules and folds, and the book that finds the one for a node."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from onnx import AttributeProto

from shapeir.dims import Dim
from shapeir.errors import PluginError
from shapeir.inference.axes import AxisMap, Trait, parse_axes
from shapeir.inference.mac_op import MacOp

if TYPE_CHECKING:
    from shapeir.graph import Node
    from shapeir.inference.control import Control, ValueOf
    from shapeir.inference.dialects import Dialect
    from shapeir.inference.op import Op

Axes = str | Callable[..., str | AxisMap | None]
Macs = Callable[[MacOp], Dim | None]
_P = ParamSpec("_P")
_R = TypeVar("_R")

_ATTRIBUTE_TYPES = {
    "int": AttributeProto.INT,
    "bool": AttributeProto.INT,
    "float": AttributeProto.FLOAT,
    "str": AttributeProto.STRING,
    "Sequence int": AttributeProto.INTS,
    "Sequence float": AttributeProto.FLOATS,
    "Sequence str": AttributeProto.STRINGS,
}


@dataclass(frozen=True)
class Parameters:
    """What a function's signature says about an operator."""

    inputs: tuple[str, ...]
    required_inputs: frozenset[int]
    without_default: frozenset[int]
    variadic: bool
    attributes: Mapping[str, int | None]  # with the type that the annotation asks for
    required_attributes: tuple[str, ...]

    @classmethod
    @lru_cache(maxsize=1024)
    def of(cls, function: Callable[..., Any]) -> Parameters:
        _, *parameters = inspect.signature(function).parameters.values()
        inputs = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        attributes = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        return cls(
            tuple(p.name for p in inputs),
            frozenset(slot for slot, p in enumerate(inputs) if not _is_optional(p)),
            frozenset(slot for slot, p in enumerate(inputs) if p.default is p.empty),
            any(p.kind is p.VAR_POSITIONAL for p in parameters),
            {p.name: _attribute_type(p.annotation) for p in attributes},
            tuple(p.name for p in attributes if p.default is p.empty),
        )


def _is_optional(parameter: inspect.Parameter) -> bool:
    return parameter.default is not parameter.empty or "None" in str(parameter.annotation)


def _attribute_type(annotation: object) -> int | None:
    words = re.findall(r"\b(?:Sequence|int|bool|float|str)\b", str(annotation))
    return _ATTRIBUTE_TYPES.get(" ".join(words))


@dataclass(frozen=True, eq=False)
class _Definition(Generic[_P, _R]):
    function: Callable[_P, _R]
    op_types: tuple[str, ...]
    domain: str = ""

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.of(self.function)

    @property
    def origin(self) -> str:
        """The name of the module that defines it."""
        return self.function.__module__

    def __call__(self, /, *arguments: _P.args, **attributes: _P.kwargs) -> _R:
        return self.function(*arguments, **attributes)


@dataclass(frozen=True, eq=False)
class Rule(_Definition[_P, _R]):
    """The shape rule of some operators. Calling it calls its function."""

    since: int = 0
    until: int = sys.maxsize
    overrides: bool = False
    containers: bool = False
    unofficial: bool = False
    past: Mapping[str, int] = field(default_factory=dict)
    traits: Trait = Trait.NONE
    axes: Axes | None = None
    fold: AnyFold | None = None  # a plugin's own. The built-in ones stand beside their rules
    ranges: Callable[..., Any] | None = None
    node_traits: Callable[[Op], Trait] | None = None
    macs: Macs | None = None
    control: Callable[[Node, ValueOf], Control] | None = None


@dataclass(frozen=True, eq=False)
class Fold(_Definition[_P, _R]):
    """Works out the contents of an operator's outputs, once its rule has given their shapes."""

    from_shapes: bool = False


def rule(
    *op_types: str,
    domain: str = "",
    since: int = 0,
    until: int = sys.maxsize,
    overrides: bool = False,
    containers: bool = False,
    unofficial: bool = False,
    past: Mapping[str, int] | None = None,
    traits: Trait = Trait.NONE,
    axes: Axes | None = None,
    fold: Callable[..., Any] | None = None,
    ranges: Callable[..., Any] | None = None,
    node_traits: Callable[[Op], Trait] | None = None,
    macs: Macs | None = None,
    control: Callable[[Node, ValueOf], Control] | None = None,
) -> Callable[[Callable[_P, _R]], Rule[_P, _R]]:
    """Make a function the shape rule of operators, in the opsets from `since` to `until`.

    It takes an `Op`, then a `TensorShape` for each input (None where an optional one is omitted),
    then the attributes that it needs as keyword-only parameters. It returns the type of the
    output, or a sequence of them.

    `overrides` replaces another rule. `containers` lets sequences, maps and optionals in.
    `unofficial` marks an operator that onnxruntime adds to an ONNX domain. `past` gives the axis
    of each input that is a cache, which is empty in the first step.

    `axes` says where each axis goes, in the notation of `shapeir.inference.axes`. It may also be a
    function with the parameters of a rule, which returns that notation, an `AxisMap`, or None if
    it cannot tell. An elementwise operator or a view needs only its `traits`. `node_traits`
    takes an `Op`, and returns the traits that only some nodes have.

    `fold` takes what the rule takes, but a `Value` for each input. It returns the elements of the
    output, or None if they are not known. For several outputs it returns a list of these.

    `ranges` takes a `RangeOp`, an `Interval` for each input that it needs, and attributes. It
    returns the interval of the output or None, or a list of these. An operator that only copies
    needs none.

    `macs` takes a `MacOp`, and returns the multiply-accumulates, or None if it has no formula.

    `control` says what an operator does with its bodies, in the terms of `inference.control`.
    """
    if not op_types or not all(isinstance(name, str) for name in op_types):
        raise TypeError('a rule needs the name of its operator, as in @rule("MyOp")')
    domain = "" if domain == "ai.onnx" else domain
    if isinstance(axes, str):
        parse_axes(axes)
    if Trait.VIEW in traits:
        traits |= Trait.COPIES
    own_fold = Fold(fold, op_types, domain, from_shapes=True) if fold else None
    options = (since, until, overrides, containers, unofficial, past or {}, traits, axes, own_fold)
    return lambda function: Rule(
        _unwrapped(function), op_types, domain, *options, ranges, node_traits, macs, control
    )


def folds(
    *op_types: str, domain: str = "", from_shapes: bool = False
) -> Callable[[Callable[_P, _R]], Fold[_P, _R]]:
    """Make a function the fold of operators: like a rule, but from `Value`s to `Contents`.

    It runs only where an input has contents, unless it works `from_shapes`. For several outputs
    it returns a list.
    """
    return lambda function: Fold(function, op_types, domain, from_shapes)


def _unwrapped(function: Callable[_P, _R]) -> Callable[_P, _R]:
    return function.function if isinstance(function, Rule) else function


AnyRule = Rule[..., Any]
AnyFold = Fold[..., Any]
Catalogue = Callable[[str, str], Iterable[AnyRule | AnyFold]]
"""Gives the built-in definitions for a domain and an operator."""


class RuleBook:
    """The built-in rules, and those of plugins."""

    def __init__(
        self, builtin: Catalogue, added: Iterable[AnyRule] = (), dialects: Iterable[Dialect] = ()
    ) -> None:
        self.dialects = tuple(dialects)
        self._redefined: dict[tuple[str, str], list[AnyRule]] = {}
        self._builtin = builtin
        self._fitted: dict[tuple[str, str, int], list[AnyRule]] = {}
        self._added: dict[tuple[str, str], list[AnyRule]] = {}
        for new in sorted(added, key=lambda found: found.overrides):
            for op_type in new.op_types:
                self._add(new, op_type)

    def redefining(self, rules: Iterable[AnyRule]) -> RuleBook:
        """Return this book with `rules` in place of the built-in ones for their operators."""
        book = copy(self)
        book._redefined, book._added, book._fitted = {}, {}, {}
        for found in rules:
            for op_type in found.op_types:
                book._redefined.setdefault((found.domain, op_type), []).append(found)
        for (_, op_type), added in self._added.items():
            for found in reversed(added):
                book._add(found, op_type)
        return book

    def redefines(self, domain: str, op_type: str) -> bool:
        return (domain, op_type) in self._redefined

    def _add(self, new: AnyRule, op_type: str) -> None:
        for old in self._rules(new.domain, op_type):
            overlaps = old.since <= new.until and new.since <= old.until
            if overlaps and (old.overrides or not new.overrides):
                remedy = "only one may override" if new.overrides else "give one overrides=True"
                raise PluginError(
                    f"{old.origin} and {new.origin} both have a rule for {op_type}: {remedy}"
                )
        self._added.setdefault((new.domain, op_type), []).insert(0, new)

    def _rules(self, domain: str, op_type: str) -> list[AnyRule]:
        builtin = [found for found in self._builtin(domain, op_type) if isinstance(found, Rule)]
        key = (domain, op_type)
        return [*self._added.get(key, ()), *self._redefined.get(key, builtin)]

    def rule(self, domain: str, op_type: str, opset: int) -> AnyRule | None:
        rules = self._fitting(domain, op_type, opset)
        return rules[0] if rules else None

    def describing(self, domain: str, op_type: str, opset: int) -> AnyRule | None:
        """Return the rule that gives an operator's axes. An override need not repeat them."""
        rules = self._fitting(domain, op_type, opset)
        return next(
            (found for found in rules if found.axes or found.traits or found.node_traits), None
        )

    def ranges(self, domain: str, op_type: str, opset: int) -> Callable[..., Any] | None:
        """Return the function that gives an operator's ranges. An override need not repeat it."""
        rules = self._fitting(domain, op_type, opset)
        return next((found.ranges for found in rules if found.ranges), None)

    def macs(self, domain: str, op_type: str, opset: int) -> Macs | int | None:
        """Return what counts an operator's work, or 0 for a built-in one that does none."""
        builtin = [found for found in self._builtin(domain, op_type) if isinstance(found, Rule)]
        rules = (*self._fitting(domain, op_type, opset), *builtin)
        return next((found.macs for found in rules if found.macs), 0 if builtin else None)

    def control(
        self, domain: str, op_type: str, opset: int
    ) -> Callable[[Node, ValueOf], Control] | None:
        """Return the function that describes an operator's bodies."""
        rules = self._fitting(domain, op_type, opset)
        return next((found.control for found in rules if found.control), None)

    def _fitting(self, domain: str, op_type: str, opset: int) -> list[AnyRule]:
        if (key := (domain, op_type, opset)) not in self._fitted:
            rules = self._rules(domain, op_type)
            self._fitted[key] = [found for found in rules if found.since <= opset <= found.until]
        return self._fitted[key]

    def fold(self, domain: str, op_type: str, found: AnyRule | None) -> AnyFold | None:
        """Return the fold that goes with the rule that was `found` for an operator."""
        builtin = [*self._builtin(domain, op_type)]
        if found not in builtin:
            return found.fold if found else None
        return next((known for known in builtin if isinstance(known, Fold)), None)

    def beneath(self, override: AnyRule) -> RuleBook | None:
        """Return this book without a plugin's rule, if that may hide a rule that has a fold."""
        if override.fold or not override.overrides or self.is_builtin(override):
            return None
        book = copy(self)
        book._fitted = {}
        book._added = {
            key: [added for added in group if added is not override]
            for key, group in self._added.items()
        }
        return book if book._added != self._added else None

    def is_builtin(self, found: AnyRule) -> bool:
        key = (found.domain, found.op_types[0])
        return key not in self._redefined and found not in self._added.get(key, ())
