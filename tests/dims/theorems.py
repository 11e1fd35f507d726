"""Formulas as z3 terms: both what the algebra built, and the text that it was built from."""

import ast
import math
import operator

import z3
from hypothesis import assume

from shapeir import dims
from shapeir.dims.conditions import Compare
from shapeir.dims.expr import Apply, Function, Symbol
from tests.dims import formulas

SYMBOLS = [
    *formulas.SYMBOLS.values(),  # a from 1, b from 0, c from 2 to 9
    dims.symbol("n"),
    dims.symbol("k", 0, formulas.SYMBOLS["a"]),
    dims.symbol("z", -50),
]


def _floordiv(a, b):
    return z3.If(b > 0, a / b, -a / -b)  # z3 rounds down only for a positive divisor.


_FUNCTIONS = {
    Function.FLOORDIV: _floordiv,
    Function.MIN: lambda a, b: z3.If(a <= b, a, b),
    Function.MAX: lambda a, b: z3.If(a >= b, a, b),
    Function.BROADCAST: lambda a, b: z3.If(a == 1, b, a),
    Function.IF_ZERO: lambda test, a, b: z3.If(test == 0, a, b),
    Function.IF_NONNEGATIVE: lambda test, a, b: z3.If(test >= 0, a, b),
}
_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: _floordiv,
    ast.Mod: lambda a, b: a - b * _floordiv(a, b),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: z3.And,
    ast.Or: z3.Or,
}


def spelt(tree, **renamed):
    """Return a random tree of `formulas` as text."""
    if not isinstance(tree, tuple):
        return renamed.get(tree, str(tree))
    function, *parts = tree[0], *(spelt(part, **renamed) for part in tree[1:])
    if function == "if":
        return f"({parts[1]} if {parts[0]} else {parts[2]})"
    if function in ("min", "max"):
        return f"{function}({parts[0]}, {parts[1]})"
    return f"({parts[0]} {function} {parts[1]})"


def term(built):
    """Translate a dim or a condition."""
    if isinstance(built, int):
        return z3.BoolVal(built) if isinstance(built, bool) else z3.IntVal(built)
    if isinstance(built, Symbol):
        return z3.Int(built.name)
    if isinstance(built, Apply):
        return _FUNCTIONS[built.function](*map(term, built.arguments))
    if isinstance(built, dims.Expr):
        products = (math.prod(map(term, atoms), start=factor) for atoms, factor in built.terms)
        return sum(products, built.constant)
    if isinstance(built, Compare):
        return _RELATIONS[built.relation](term(built.difference), 0)
    return (z3.And if built.needs_all else z3.Or)(*map(term, built.parts))


class Theorem:
    """Premises, which start as the symbols' bounds, and what z3 can prove from them."""

    def __init__(self):
        self.premises = []
        for symbol in SYMBOLS:
            low, high = symbol.bounds
            self.premises.append(term(symbol) >= low)
            if symbol.at_most or high < math.inf:
                self.premises.append(term(symbol) <= term(symbol.at_most or high))

    def naive(self, text):
        """Translate `text` as it is written, and add what it needs in order to have a value."""
        return self._translate(ast.parse(text, mode="eval").body)

    def proves(self, claim):
        """Return whether z3 proves `claim`, and does not give up."""
        return self._verdict(claim, steps=2_000_000) == z3.unsat

    def require(self, claim):
        """Fail the test if `claim` is false. If z3 gives up, Hypothesis draws another example.

        It may with products of symbols. A test in which it always does fails as unsatisfiable.
        """
        assume(self._verdict(claim, steps=20_000) == z3.unsat)

    def _verdict(self, claim, steps):
        solver = z3.SimpleSolver()
        solver.set("rlimit", steps)  # Unlike a timeout, this gives one verdict on any machine.
        verdict = solver.check(*self.premises, z3.Not(claim))
        assert verdict != z3.sat, f"false at {solver.model()}"
        return verdict

    def _translate(self, node):
        match node:
            case ast.Constant(value):
                return term(value)
            case ast.Name(name):
                return z3.Int(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._translate(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                a, b = self._translate(left), self._translate(right)
                if isinstance(op, ast.FloorDiv | ast.Mod):
                    self.premises.append(b != 0)
                return _OPERATORS[type(op)](a, b)
            case ast.BoolOp(op, parts):
                return _OPERATORS[type(op)](*map(self._translate, parts))
            case ast.IfExp(test, then, otherwise):
                return z3.If(*map(self._translate, (test, then, otherwise)))
            case ast.Call(ast.Name(name), arguments):
                a, b = map(self._translate, arguments)
                if name == "broadcast":
                    self.premises += a >= 0, b >= 0, z3.Or(a == b, a == 1, b == 1)
                return _FUNCTIONS[Function[name.upper()]](a, b)
        raise AssertionError(ast.dump(node))
