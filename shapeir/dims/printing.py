"""Formulas as text, in Python's syntax."""

from __future__ import annotations

import re
from collections.abc import Callable, Container
from enum import IntEnum
from keyword import iskeyword
from math import gcd
from typing import TYPE_CHECKING

from shapeir.dims.division import content, exact_quotient
from shapeir.dims.expr import Apply, Dim, Expr, Function, Symbol, atoms_of, polynomial, size, split
from shapeir.dims.factoring import factors

if TYPE_CHECKING:
    from shapeir.dims.conditions import Condition


class _Binding(IntEnum):
    CONDITIONAL = 0
    SUM = 1
    QUOTIENT = 2
    PRODUCT = 3
    ATOM = 4


_Text = tuple[str, _Binding]
_MAX_REMAINDER_TERMS = 32
_WORD = re.compile(r"[^\W\d][\w.]*")
_QUALIFIED = re.compile(r"[\w./-]+(:\w+)+")  # a chain's `next:n`, spelt as in shapes and messages


def format_dim(dim: Dim, reserved: Container[str] = ()) -> str:
    """Return `dim` as text. A name that is no identifier stands in parentheses.

    No part is spelt like one of the `reserved` names, since exporters call a free dim
    `past + sequence`, and equal text must mean equal size.
    """
    return Printer(reserved).text(dim)[0]


def format_size(dim: Dim, reserved: Container[str] = ()) -> int | str:
    """Return `dim` as a model or JSON holds it: a number, a bare name or a formula."""
    if isinstance(dim, int):
        return dim
    return dim.name if isinstance(dim, Symbol) else format_dim(dim, reserved)


def format_condition(condition: Condition, reserved: Container[str] = ()) -> str:
    """Return `condition` as text, such as `past + sequence <= 128`."""
    return Printer(reserved).condition(condition)


def display_dim(dim: Dim) -> str:
    """Return `dim` for people to read, with names as `display_name` gives them."""
    return Printer((), display_name).text(dim)[0]


def display_condition(condition: Condition) -> str:
    """Return `condition` for people to read, with names as `display_name` gives them."""
    return Printer((), display_name).condition(condition)


def display_name(name: str) -> str:
    """Return the name of a dim, in quotes if it could be taken for a formula or a number."""
    if _WORD.fullmatch(name) and not iskeyword(name):
        return name
    if _QUALIFIED.fullmatch(name):
        return _as_operand(name)
    return '"{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"'))


def is_plain_name(name: str) -> bool:
    return name.isidentifier() and name.isascii() and not iskeyword(name)


def _as_operand(name: str) -> str:
    return name if is_plain_name(name) else f"({name})"


class Printer:
    def __init__(self, reserved: Container[str], spell: Callable[[str], str] = _as_operand) -> None:
        self.reserved, self.spell = reserved, spell

    def condition(self, condition: Condition) -> str:
        return str(condition) if isinstance(condition, bool) else condition.text(self)

    def text(self, dim: Dim) -> _Text:
        if isinstance(dim, int):
            return str(dim), _Binding.ATOM if dim >= 0 else _Binding.SUM
        if isinstance(dim, Symbol):
            return self.spell(dim.name), _Binding.ATOM
        text, binding = self._function(dim) if isinstance(dim, Apply) else self._sum(dim)
        if text in self.reserved and text.replace(" + ", "+") not in self.reserved:
            return text.replace(" + ", "+"), binding
        while text in self.reserved:
            text, binding = f"{text} + 0", min(binding, _Binding.SUM)
        return text, binding

    def operand(self, dim: Dim, binding: _Binding) -> str:
        text, actual = self.text(dim)
        return text if actual >= binding else f"({text})"

    def comparison(self, sign: str, difference: Expr) -> str:
        left, right = _sides(difference)
        if isinstance(left, int) or (sign != ">=" and 0 < size(right) < size(left)):
            left, right, sign = right, left, sign.replace(">", "<")
            offset = left.constant if isinstance(left, Expr) and not _remainder_in(left) else 0
            left, right = left - offset, right - offset
        return f"{self.operand(left, _Binding.SUM)} {sign} {self.operand(right, _Binding.SUM)}"

    def _function(self, atom: Apply) -> _Text:
        a, b = atom.arguments[-2:]
        if atom.function is Function.FLOORDIV:
            return self._divided(a, "//", b), _Binding.QUOTIENT
        if atom.function < Function.IF_ZERO:
            name = atom.function.name.lower()
            return f"{name}({self.text(a)[0]}, {self.text(b)[0]})", _Binding.ATOM
        test = atom.arguments[0]
        assert isinstance(test, Expr)
        sign = "==" if atom.function is Function.IF_ZERO else ">="
        then, otherwise = self.operand(a, _Binding.SUM), self.operand(b, _Binding.SUM)
        return f"{then} if {self.comparison(sign, test)} else {otherwise}", _Binding.CONDITIONAL

    def _divided(self, a: Dim, sign: str, b: Dim) -> str:
        return f"{self.operand(a, _Binding.PRODUCT)}{sign}{self.operand(b, _Binding.ATOM)}"

    def _sum(self, expr: Expr) -> _Text:
        if factored := _factored(expr):
            scale, *formulas = factored
            assert isinstance(scale, int)
            return _term(scale, [*map(self.text, formulas)], False)
        terms: list[tuple[int, list[_Text]]] = []
        rest: Dim = expr
        while isinstance(rest, Expr) and (found := _remainder_in(rest)):
            factor, a, b, rest = found
            remainder = (self._divided(a, "%", b), _Binding.QUOTIENT)
            if isinstance(factor, int):
                terms.append((factor, [remainder]))
            else:
                terms.append((1, [self.text(factor), remainder]))
        if isinstance(rest, Expr):
            terms = [(c, [*map(self.text, monomial)]) for monomial, c in rest.terms] + terms
            rest = rest.constant
        terms += [(rest, [])] if rest else []
        terms.sort(key=lambda term: term[0] < 0)
        texts = [
            _term(abs(factor), parts, factor < 0 and not i)
            for i, (factor, parts) in enumerate(terms)
        ]
        if len(terms) == 1 and terms[0][0] > 0:
            return texts[0]
        joined = "".join(f" {'-+'[c > 0]} {text}" for (c, _), (text, _) in zip(terms, texts))
        return joined[3:] if terms[0][0] > 0 else f"-{joined[3:]}", _Binding.SUM


def _factored(expr: Expr) -> list[Dim] | None:
    """Return a positive number and formulas whose product is `expr`, if that reads shorter."""
    is_product = len(expr.terms[0][0]) > 1 and expr.terms[0][1] > 0
    if not is_product or not 1 < len(expr.terms) <= _MAX_REMAINDER_TERMS or _remainder_in(expr):
        return None
    scale = gcd(content(expr), expr.constant)
    found = factors(expr // scale)
    return [scale, *found] if sum(map(size, found)) < expr.size else None


def _sides(difference: Expr) -> tuple[Dim, Dim]:
    """Return two dims with that difference and few minus signs, keeping a remainder whole."""
    if found := _remainder_in(difference):
        factor, _, _, rest = found
        remainder = difference - rest
        return (rest, -remainder) if isinstance(factor, int) and factor < 0 else (remainder, -rest)
    left = polynomial({monomial: c for monomial, c in difference.terms if c > 0})
    return left, left - difference


def _term(factor: int, parts: list[_Text], after_unary_minus: bool) -> _Text:
    if factor != 1 or not parts:
        parts = [(str(factor), _Binding.ATOM), *parts]
    if len(parts) == 1 and parts[0][1] >= _Binding.QUOTIENT and not after_unary_minus:
        return parts[0]
    texts = [text if binding >= _Binding.PRODUCT else f"({text})" for text, binding in parts]
    return "*".join(texts), _Binding.PRODUCT


def _remainder_in(expr: Expr) -> tuple[Dim, Dim, Dim, Dim] | None:
    """Return `factor, a, b, rest` with `expr == factor*(a % b) + rest`, if that reads shorter."""
    if 1 < len(expr.terms) <= _MAX_REMAINDER_TERMS:
        for atom in atoms_of(expr):
            if isinstance(atom, Apply) and atom.function is Function.FLOORDIV:
                a, b = atom.arguments
                cofactor, others = split(expr, atom)
                factor = exact_quotient(-cofactor, b)
                if factor is not None and size(rest := others - factor * a) < size(others):
                    return factor, a, b, rest
    return None
