"""Reads what `printing` writes. The text is parsed, never executed."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from shapeir.dims.choices import broadcast, maximum, minimum, select
from shapeir.dims.conditions import Condition, eq, ge, gt, junction, le, lt, ne
from shapeir.dims.division import floordiv
from shapeir.dims.expr import Dim, Symbol, combine
from shapeir.dims.printing import is_plain_name
from shapeir.dims.symbols import symbol

_T = TypeVar("_T")

_OPERATORS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Mult: operator.mul,
    ast.FloorDiv: floordiv,
    ast.Mod: lambda a, b: a - b * floordiv(a, b),
}
_COMPARISONS: dict[type, Callable[[Dim, Dim], Condition]] = {
    ast.Eq: eq,
    ast.NotEq: ne,
    ast.Lt: lt,
    ast.LtE: le,
    ast.Gt: gt,
    ast.GtE: ge,
}
_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}
_GROUP = re.compile(r"(?<!\w)\(([^()]+)\)")
_BRACKET_OR_SIGN = re.compile(r"[()]| [+-] ")
_RUN = 100
_PLACEHOLDER = "\N{GREEK SMALL LETTER XI}"  # starts no plain name, as those are ASCII


class ZeroDivisorError(ValueError):
    """A formula divides by 0. The algebra would give a value for that, which nobody means."""


def parse_dim(text: str, symbols: Iterable[Symbol] = ()) -> Dim:
    """Return the dim that `text` spells. A name not among `symbols` is a new input dim.

    Raises `ValueError` for text that is no formula.
    """
    reader = _Reader(text, symbols)
    return reader.symbols.get(text) or reader.read(reader.dim)


def parse_condition(text: str, symbols: Iterable[Symbol] = ()) -> Condition:
    """Return the condition that `text` spells, with names as in `parse_dim`."""
    reader = _Reader(text, symbols)
    return reader.read(reader.condition)


class _Reader:
    def __init__(self, text: str, symbols: Iterable[Symbol]) -> None:
        self.text = text
        self.symbols = {unknown.name: unknown for unknown in symbols}
        self.hidden: dict[str, str] = {}

    def read(self, build: Callable[[ast.expr], _T]) -> _T:
        try:
            return build(self.tree())
        except (RecursionError, OverflowError):
            raise self._refusal() from None

    def tree(self) -> ast.expr:
        source = self.text.strip()
        for name in sorted(self.symbols, key=len, reverse=True):
            if not is_plain_name(name):
                source = source.replace(f"({name})", self._hide(name))
        tree = _syntax(_GROUP.sub(self._hide_unless_formula, source))
        if tree is None:
            raise self._refusal()
        return tree

    def _hide(self, name: str) -> str:
        placeholder = f"{_PLACEHOLDER}{len(self.hidden)}"
        self.hidden[placeholder] = name
        return placeholder

    def _hide_unless_formula(self, group: re.Match[str]) -> str:
        tree = _syntax(group[1])
        is_name = tree is None or isinstance(tree, ast.Name | ast.Attribute | ast.Subscript)
        return self._hide(group[1]) if is_name else group[0]

    def dim(self, node: ast.expr) -> Dim:
        match node:
            case ast.Constant(int(number)):
                return int(number)
            case ast.Name(name):
                name = self.hidden.get(name, name)
                return self.symbols.get(name) or symbol(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.dim(operand)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.BitOr()):
                return self._sum(node)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                first, second = self.dim(left), self.dim(right)
                if second == 0 and not isinstance(op, ast.Mult):
                    raise ZeroDivisorError(f"{self.text!r} divides by 0")
                return _OPERATORS[type(op)](first, second)
            case ast.Call(ast.Name(name), [a, b], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self.dim(a), self.dim(b))
            case ast.IfExp(test, then, otherwise):
                return select(self.condition(test), self.dim(then), self.dim(otherwise))
        raise self._refusal()

    def _sum(self, node: ast.expr) -> Dim:
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.BitOr):
            terms.append((self.dim(node.right), -1 if isinstance(node.op, ast.Sub) else 1))
            node = node.left
        return combine([*terms, (self.dim(node), 1)])

    def condition(self, node: ast.expr) -> Condition:
        match node:
            case ast.Constant(bool(value)):
                return value
            case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
                return _COMPARISONS[type(op)](self.dim(left), self.dim(right))
            case ast.BoolOp(op, parts):
                return junction(isinstance(op, ast.And), [*map(self.condition, parts)])
        raise self._refusal()

    def _refusal(self) -> ValueError:
        return ValueError(f"{self.text!r} is not a formula of sizes")


def _in_runs(source: str) -> str:
    """Cut each long sum into runs, joined by `|`, which binds less tightly and is read as `+`.

    Python nests a sum one level for each term, and refuses a tree that is thousands deep.
    """
    counts = [0]  # the signs so far, within each open bracket

    def cut(token: re.Match[str]) -> str:
        if token[0] == "(":
            counts.append(0)
        elif token[0] == ")":
            del counts[max(1, len(counts) - 1) :]
        else:
            counts[-1] += 1
            if counts[-1] % _RUN == 0:
                return f" | 0{token[0]}"
        return token[0]

    return _BRACKET_OR_SIGN.sub(cut, source)


def _syntax(source: str) -> ast.expr | None:
    if "|" in source:
        return None
    try:
        return ast.parse(_in_runs(source), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
