"""The value of a dim in any tool's notation, worked out with fractions and none of shapeir."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.And: all,
    ast.Or: any,
}


def _broadcast(*sizes: int) -> int:
    stretched_to = set(sizes) - {1} or {1}
    return stretched_to.pop() if len(stretched_to) == 1 else -1  # no run agrees with a clash


# In lower case, since sympy writes `Max` where Python writes `max`.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "broadcast": _broadcast,
    "ceiling": math.ceil,
    "floor": math.floor,
    "max": max,
    "min": min,
    "mod": operator.mod,
    "sign": lambda value: (value > 0) - (value < 0),
}


def evaluate(text: str, sizes: Mapping[str, int]) -> int | None:
    """Return the size that `text` stands for, or None if it is no formula of these names.

    A fraction is rounded down, as the peers write `n/2` for an integer division.
    """
    if text in sizes:
        return sizes[text]
    try:
        return math.floor(Fraction(_value(_parsed(text), sizes)))
    except (KeyError, SyntaxError, ZeroDivisionError):
        return None


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Any:
    def of(part: ast.expr) -> Any:
        return _value(part, sizes)

    match node:
        case ast.Name(id=name):
            return Fraction(sizes[name])
        case ast.Constant(value=int() | float() as number):
            # onnxruntime prints a scale of 1/300 as 0.00333333.
            return Fraction(number).limit_denominator(10_000)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _FUNCTIONS[name.lower()](*map(of, arguments))
        case ast.UnaryOp():
            return _OPERATORS[type(node.op)](of(node.operand))
        case ast.BinOp():
            return _OPERATORS[type(node.op)](of(node.left), of(node.right))
        case ast.BoolOp():
            return _OPERATORS[type(node.op)](map(of, node.values))
        case ast.Compare(ops=[relation], comparators=[right]):
            return _OPERATORS[type(relation)](of(node.left), of(right))
        case ast.IfExp():
            return of(node.body if of(node.test) else node.orelse)
    raise SyntaxError(f"{type(node).__name__} is no part of a formula")
