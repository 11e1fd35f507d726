"""Writing a polynomial as a product."""

from math import gcd

from shapeir.dims.division import content, exact_quotient
from shapeir.dims.expr import Dim, Expr, atoms_of, split


def factors(dim: Dim) -> list[Dim]:
    """Return formulas whose product is `dim`, each but the last linear in one atom."""
    if isinstance(dim, Expr) and len(dim.terms[0][0]) > 1:
        for atom in atoms_of(dim):
            cofactor, rest = split(dim, atom)
            scale = gcd(content(cofactor), cofactor.constant) if isinstance(cofactor, Expr) else 0
            shift = exact_quotient(rest, cofactor // scale) if scale else None
            if shift is not None:
                return [scale * atom + shift, *factors(cofactor // scale)]
    return [dim]
