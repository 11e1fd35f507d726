"""Floor division. A remainder is `a - b*(a//b)`, so that paddings cancel as polynomials.

Dividing by a formula says nothing where that formula is 0: a rule must require that it is not.
"""

from math import gcd

from shapeir.dims.expr import Apply, Dim, Expr, Function, Monomial, apply, polynomial
from shapeir.dims.memoization import remembered
from shapeir.dims.proofs import prove_le, prove_lt

_MAX_QUOTIENT_TERMS = 256


def floordiv(a: Dim, b: Dim) -> Dim:
    """Return `a // b`, rounded down as in Python."""
    if isinstance(b, Expr):
        return _by_formula(a, b)
    if b == 0:
        return 0
    if isinstance(a, int):
        return a // b
    if b < 0:
        return floordiv(-a, -b)
    return a if b == 1 else _by_number(a, b)


def ceildiv(a: Dim, b: Dim) -> Dim:
    """Return `a / b` rounded up, for a positive `b`."""
    return floordiv(a + b - 1, b)


def round_up(a: Dim, multiple: Dim) -> Dim:
    """Return the least multiple of `multiple` that is at least `a`."""
    return ceildiv(a, multiple) * multiple


@remembered
def _by_number(a: Expr, divisor: int) -> Dim:
    whole = polynomial({m: c // divisor for m, c in a.terms if c % divisor == 0})
    whole += a.constant // divisor
    rest = polynomial({m: c for m, c in a.terms if c % divisor}, a.constant % divisor)
    return whole if isinstance(rest, int) else whole + _proper(rest, divisor)


def _proper(a: Expr, divisor: int) -> Dim:
    """Divide a sum of which no term is a multiple of `divisor`."""
    common = gcd(divisor, content(a))
    if common > 1:
        reduced = polynomial({m: c // common for m, c in a.terms}, a.constant // common)
        return floordiv(reduced, divisor // common)
    if a.terms[0][1] < 0:
        return -floordiv(divisor - 1 - a, divisor)
    inner = [(m, c) for m, c in a.terms if len(m) == 1 and as_quotient(m[0])]
    if len(inner) == 1 and inner[0][1] == 1 and (nested := as_quotient(inner[0][0][0])):
        numerator, denominator = nested
        return floordiv(numerator + denominator * (a - inner[0][0][0]), denominator * divisor)
    atom = apply(Function.FLOORDIV, a, divisor)
    guess = atom.probes[0]
    if atom.probes == (guess,) * 3 and _lies_in(a, guess * divisor, divisor):
        return guess
    return atom


def _lies_in(a: Dim, start: Dim, length: Dim) -> bool:
    return prove_le(start, a) and prove_lt(a, start + length)


@remembered
def _by_formula(a: Dim, b: Expr) -> Dim:
    if isinstance(a, Expr):
        scale = gcd(content(b), b.constant)
        primitive = polynomial({m: c // scale for m, c in b.terms}, b.constant // scale)
        if (quotient := exact_quotient(a, primitive)) is not None:
            return floordiv(quotient, scale)
        shared = _shared(common_atoms(a), common_atoms(b))
        factor = gcd(scale, content(a), a.constant)
        if shared or factor > 1:
            return floordiv(without(a, shared, factor), without(b, shared, factor))
    return 0 if a == 0 or _lies_in(a, 0, b) else apply(Function.FLOORDIV, a, b)


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """Return the polynomial `q` with `a == q*b`, or None if there is none."""
    lead, lead_factor = b.terms[0] if isinstance(b, Expr) else ((), b)
    quotient: Dim = 0
    for _ in range(_MAX_QUOTIENT_TERMS):
        if a == 0:
            return quotient
        monomial, factor = a.terms[0] if isinstance(a, Expr) else ((), a)
        if factor % lead_factor or len(_shared(lead, monomial)) < len(lead):
            return None
        rest = _remove(monomial, lead)
        step = polynomial({rest: factor // lead_factor}) if rest else factor // lead_factor
        quotient, a = quotient + step, a - step * b
    return None


def as_quotient(dim: Dim) -> tuple[Dim, int] | None:
    """Return the two sides of `dim` if it is one floor division by a number."""
    if isinstance(dim, Apply) and dim.function is Function.FLOORDIV:
        numerator, denominator = dim.arguments
        if isinstance(denominator, int):
            return numerator, denominator
    return None


def content(expr: Expr) -> int:
    """Return the greatest common divisor of the coefficients, leaving out the constant."""
    return gcd(*dict(expr.terms).values())


def common_atoms(expr: Expr) -> Monomial:
    """Return the atoms that divide every term."""
    if expr.constant:
        return ()
    shared = expr.terms[0][0]
    for monomial, _ in expr.terms[1:]:
        if shared:
            shared = _shared(shared, monomial)
    return shared


def without(expr: Expr, atoms: Monomial, factor: int = 1) -> Dim:
    """Divide `expr` by `atoms` and a `factor` that all of its terms have."""
    coefficients = {_remove(m, atoms): c // factor for m, c in expr.terms}
    constant = coefficients.pop((), expr.constant // factor)
    return polynomial(coefficients, constant)


def _shared(a: Monomial, b: Monomial) -> Monomial:
    """Return the atoms that both have, each as often as both have it."""
    return tuple([atom for index, atom in enumerate(a) if a[:index].count(atom) < b.count(atom)])


def _remove(monomial: Monomial, atoms: Monomial) -> Monomial:
    rest = list(monomial)
    for atom in atoms:
        rest.remove(atom)
    return tuple(rest)
