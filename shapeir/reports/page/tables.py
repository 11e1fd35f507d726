"""Tables that hold each text, formula and type once, so that the rest of a page is numbers."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from shapeir.dims import Condition, Dim, Expr, Origin, Symbol
from shapeir.dims.conditions import Compare, Junction
from shapeir.dims.expr import Apply
from shapeir.reports.amounts import formula
from shapeir.tensor import TensorShape, Type, describe
from shapeir.tensor.containers import innermost
from shapeir.wording import printable

_K = TypeVar("_K", bound=Hashable)


class Table(Generic[_K]):
    """Numbers its keys. A row comes after any rows of the same table that it refers to."""

    def __init__(self, spell: Callable[[_K], Any]) -> None:
        self.rows: list[Any] = []
        self._spell = spell
        self._numbers: dict[_K, int] = {}

    def __call__(self, key: _K) -> int:
        if (number := self._numbers.get(key)) is None:
            self.rows.append(self._spell(key))
            number = self._numbers[key] = len(self.rows) - 1
        return number


class Choice(NamedTuple):
    """A size in the result of an If, which is known once the typed values choose a branch."""

    size: Symbol
    condition: Dim
    then: Dim
    otherwise: Dim


class Tables:
    def __init__(self, choices: Iterable[Choice]) -> None:
        self.text: Table[str] = Table(printable)
        self.formula: Table[Dim | Condition] = Table(self._formula)
        self.type: Table[Type] = Table(self._type)
        self._choices = {choice.size: choice for choice in choices}
        for size in self._choices:  # in running order, so a long chain of Ifs needs no recursion
            self.formula(size)

    def name(self, name: str) -> tuple[int, int]:
        """Return a name in two parts, since exporters repeat both the folder and what follows."""
        cut = name.rfind("/") + 1
        return self.text(name[:cut]), self.text(name[cut:])

    def fields(self) -> dict[str, Any]:
        return {"texts": self.text.rows, "formulas": self.formula.rows, "types": self.type.rows}

    def _formula(self, value: Dim | Condition) -> list[Any]:
        """Return a row for formulas.js. Numbers are text, as JSON's lose digits past 2**53."""
        match value:
            case Symbol() if choice := self._choices.get(value):
                arguments = (choice.condition, choice.otherwise, choice.then)
                return ["if_zero", *map(self.formula, arguments)]
            case Symbol():
                return ["given", value.name] if value.origin <= Origin.VALUE else ["open"]
            case Apply():
                return [value.function.name.lower(), *map(self.formula, value.arguments)]
            case Expr():
                terms = ([*map(self.formula, (factor, *atoms))] for atoms, factor in value.terms)
                return ["sum", [self.formula(value.constant)], *terms]
            case Compare():
                return [value.relation.name.lower(), self.formula(value.difference)]
            case Junction():
                return ["all" if value.needs_all else "any", *map(self.formula, value.parts)]
        return ["number", str(int(value))]

    def _type(self, kind: Type) -> list[Any]:
        """Return the dtype, each dim's formula and text, and the dims as stored if they differ."""
        shape = innermost(kind)
        dtype = str(shape.dtype or "?")
        if not isinstance(kind, TensorShape):
            dtype = describe(kind).removesuffix(describe(shape)) + dtype
        if not shape.has_rank:
            return [dtype, None, None, None]
        padded = shape.padded_dims
        return [
            dtype,
            [*map(self.formula, shape)],
            [self.text(formula(dim)) for dim in shape],
            None if padded == shape.dims else [*map(self.formula, padded)],
        ]
