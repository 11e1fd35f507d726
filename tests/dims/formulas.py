"""Random formulas as trees, which are built as dims or computed with plain integers."""

import operator

from hypothesis import strategies as st

from shapeir import dims

SYMBOLS = {"a": dims.symbol("a"), "b": dims.symbol("b", 0), "c": dims.symbol("c", 2, 9)}
POINTS = [
    {"a": a, "b": b, "c": c}
    for a in (1, 2, 3, 7, 12, 33)
    for b in (0, 1, 2, 5, 12)
    for c in (2, 3, 9)
]

_SYMBOLIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": dims.minimum,
    "max": dims.maximum,
    "if": dims.select,
    "==": dims.eq,
    "!=": dims.ne,
    "<=": dims.le,
    ">": dims.gt,
    "and": dims.all_of,
    "or": dims.any_of,
}
_PLAIN = _SYMBOLIC | {
    "min": min,
    "max": max,
    "if": lambda test, a, b: a if test else b,
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">": operator.gt,
    "and": operator.and_,
    "or": operator.or_,
}


def _comparisons(sides):
    return st.tuples(st.sampled_from(["==", "!=", "<=", ">"]), sides, sides)


def trees(names="abc", leaves=6):
    positive = [name for name in names if name != "b"]
    divisors = st.sampled_from([2, 3, 4, 6, 8, -2, *positive])

    def extend(inner):
        return st.one_of(
            st.tuples(st.sampled_from(["+", "-", "*", "min", "max"]), inner, inner),
            st.tuples(st.sampled_from(["//", "%"]), inner, divisors),
            st.tuples(st.just("*"), st.integers(2, 8), inner),
            st.tuples(st.just("if"), _comparisons(inner), inner, inner),
        )

    leaf = st.sampled_from(names) | st.sampled_from(names) | st.integers(-4, 12)
    return st.recursive(leaf, extend, max_leaves=leaves)


def conditions(names="abc"):
    simple = _comparisons(trees(names, leaves=3))
    return simple | st.tuples(st.sampled_from(["and", "or"]), simple, simple)


def _fold(tree, functions, values):
    if isinstance(tree, tuple):
        return functions[tree[0]](*(_fold(part, functions, values) for part in tree[1:]))
    return values.get(tree, tree)


def build(tree):
    return _fold(tree, _SYMBOLIC, SYMBOLS)


def compute(tree, point):
    return _fold(tree, _PLAIN, point)
