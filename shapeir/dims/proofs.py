"""Proofs from the bounds that symbols carry. False always means "not proven"."""

from operator import le

from shapeir.dims.expr import (
    Apply,
    Atom,
    Dim,
    Expr,
    Function,
    Symbol,
    atoms_of,
    bounds,
    probes,
    product,
    split,
    symbols_of,
    total,
)

_MAX_STEPS = 8
"""How many atoms one proof may eliminate in a row."""

_MAX_TERMS = 64


def prove_le(a: Dim, b: Dim) -> bool:
    """Return whether `a <= b` holds for every value of their symbols."""
    if a is b or bounds(a)[1] <= bounds(b)[0]:
        return True
    if _is_monotonic(a) and _is_monotonic(b) and symbols_of(a).isdisjoint(symbols_of(b)):
        return False  # each reaches its bounds, whatever the other is
    return all(map(le, probes(a), probes(b))) and prove_nonnegative(b - a)


def _is_monotonic(dim: Dim) -> bool:
    """Return whether `dim` is a free symbol, or a small min or max of such symbols."""
    if isinstance(dim, Apply) and dim.function in (Function.MIN, Function.MAX):
        return dim.size <= _MAX_TERMS and all(map(_is_monotonic, dim.arguments))
    return isinstance(dim, Symbol) and dim.at_most is None


def prove_lt(a: Dim, b: Dim) -> bool:
    """Return whether `a < b` holds for every value of their symbols."""
    return prove_le(a + 1, b)


def prove_eq(a: Dim, b: Dim) -> bool:
    """Return whether `a == b` holds for every value of their symbols."""
    return a == b or (prove_le(a, b) and prove_le(b, a))


def prove_nonnegative(dim: Dim, steps: int = _MAX_STEPS) -> bool:
    if isinstance(dim, int):
        return dim >= 0
    if dim.bounds[0] >= 0:
        return True
    if min(dim.probes) < 0 or steps == 0 or len(dim.terms) > _MAX_TERMS:
        return False
    if any(len(monomial) > 1 for monomial, _ in dim.terms) and _grows_from_corner(dim):
        return True
    atoms = [atom for atom in atoms_of(dim) if isinstance(atom, Apply) or atom.at_most]
    return bool(atoms) and _eliminate(dim, max(atoms, key=lambda atom: atom.size), steps - 1)


def _grows_from_corner(expr: Expr) -> bool:
    """Write each atom as its least value plus a rest: then `N*M - N` has no negative term."""
    if any(atom.bounds[0] < 0 for atom in atoms_of(expr)):
        return False
    shifted = expr.constant + total(
        coefficient * product(atom + int(atom.bounds[0]) for atom in monomial)
        for monomial, coefficient in expr.terms
    )
    if isinstance(shifted, int):
        return shifted >= 0
    return shifted.constant >= 0 and all(coefficient > 0 for _, coefficient in shifted.terms)


def _eliminate(expr: Expr, atom: Atom, steps: int) -> bool:
    """Prove `expr >= 0` by putting what bounds `atom` in its place."""
    factor, rest = split(expr, atom)
    rising = prove_nonnegative(factor, steps)
    falling = not rising and prove_nonnegative(-factor, steps)

    def holds_at(value: Dim, scale: Dim = 1) -> bool:
        # An integer above -1 is not negative, so its multiple may fall short by `scale - 1`.
        return prove_nonnegative(factor * value + scale * rest + (scale - 1), steps)

    if isinstance(atom, Symbol):
        return falling and atom.at_most is not None and holds_at(atom.at_most)
    a, b = atom.arguments[-2:]
    if atom.function is Function.FLOORDIV:
        return bounds(b)[0] >= 1 and (rising or falling) and holds_at(a - (b - 1) * rising, b)
    is_max = atom.function is Function.MAX or (
        atom.function is Function.BROADCAST and min(bounds(a)[0], bounds(b)[0]) >= 1
    )
    if (is_max and rising) or (atom.function is Function.MIN and falling):
        return holds_at(a) or holds_at(b)
    return holds_at(a) and holds_at(b)
