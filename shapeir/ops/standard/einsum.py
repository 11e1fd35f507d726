"""Einstein summation."""

import re
from collections import Counter

from shapeir.dims import Dim
from shapeir.findings.operators import RANK_MISMATCH, WRONG_ARITY
from shapeir.inference import Op, rule
from shapeir.ops import macs
from shapeir.ops.ranges import sums
from shapeir.tensor import TensorShape
from shapeir.wording import counted, listed

_ELLIPSIS = "."
_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


def _einsum_axes(op: Op, *, equation: str) -> str:
    terms, result = _parsed(op, equation)
    notation = f"{', '.join(map(' '.join, terms))} -> {' '.join(result)}"
    return notation.replace(_ELLIPSIS, "...")


@rule("Einsum", axes=_einsum_axes, ranges=sums.einsum, macs=macs.einsum)
def einsum(op: Op, *operands: TensorShape, equation: str) -> TensorShape:
    terms, result = _parsed(op, equation)
    if len(terms) != len(operands):
        need = f"{counted(len(terms), 'input')} for '{equation}', but has {len(operands)}"
        op.fail(need, code=WRONG_ARITY)
    spare = {x.rank - len(term) + 1 for term, x in zip(terms, operands) if _ELLIPSIS in term}
    if len(spare) > 1 and min(spare) >= 0:
        need = (
            "each '...' to stand for the same number of axes, but they stand for "
            f"{listed(sorted(spare))}"
        )
        op.fail(need, code=RANK_MISMATCH)
    if any(count > 0 for count in spare) and _ELLIPSIS not in result:
        need = f"a '...' in its output for the one in its inputs, but has '{equation}'"
        op.fail(need, blame="equation")
    sizes: dict[str, tuple[Dim, ...]] = {}
    for term, x in zip(terms, operands):
        for label, dims in _labelled(op, term, x).items():
            sizes[label] = op.broadcast(sizes.get(label, dims), dims)
    return operands[0].with_dims(*(dim for label in result for dim in sizes.get(label, ())))


def _parsed(op: Op, equation: str) -> tuple[list[str], str]:
    """Return the term of each input and of the output, with one character for an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    if not all(map(_TERM.fullmatch, (*left.split(","), right))):
        need = f"an equation of letters and at most one '...' in each term, but it is {equation!r}"
        op.fail(need, blame="equation")
    terms = left.replace("...", _ELLIPSIS).split(",")
    uses = Counter("".join(terms).replace(_ELLIPSIS, ""))
    if not arrow:
        return terms, _ELLIPSIS + "".join(sorted(label for label in uses if uses[label] == 1))
    letters = right.replace("...", "")
    if len(set(letters)) < len(letters) or not set(letters) <= uses.keys():
        op.fail(
            "output labels that are distinct and appear in its inputs, but the equation is "
            f"'{equation}'",
            blame="equation",
        )
    return terms, right.replace("...", _ELLIPSIS)


def _labelled(op: Op, term: str, x: TensorShape) -> dict[str, tuple[Dim, ...]]:
    """Return the dim that each letter of a term stands for, and the dims of its ellipsis."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    name = f"input for '{term.replace(_ELLIPSIS, '...')}'"
    if ellipsis:
        op.require_rank(x, at_least=len(term) - 1, name=name)
    else:
        x = op.ranked(x, len(term), name)
    end = x.rank - len(after)
    found = {_ELLIPSIS: x[len(before) : end]}
    for label, dim in (*zip(before, x), *zip(after, x[end:])):
        (earlier,) = found.get(label, (dim,))
        found[label] = (op.require_equal(earlier, dim, "sizes on a diagonal"),)
    return found
