"""Dims that the user ties to others with a formula."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from shapeir.dims import Condition, Dim, all_of, eq, evaluate, ge, le, parse_dim, symbol, symbols_of
from shapeir.dims.parsing import ZeroDivisorError
from shapeir.dims.printing import is_plain_name
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.wording import suggestion

MAX_FORMULA = 1000
"""How many characters the formula of a tie may have."""

_MAX_SIZE = 2000
_ENCLOSURES = (("(", ")"), ('"', '"'), ("'", "'"), ("`", "`"))


def read_ties(ties: Mapping[str, str | Dim], dims: Mapping[str, Dim]) -> dict[str, Dim]:
    """Return the formula of each tied dim in what `dims` has for those that are not tied."""
    written: dict[str, Dim] = {}
    for spelt, formula in ties.items():
        name = known_name(spelt, dims)
        written[name] = _parse(name, formula, dims) if isinstance(formula, str) else formula
    uses = {name: sorted(dim.name for dim in symbols_of(tie)) for name, tie in written.items()}
    try:
        order = [*TopologicalSorter(uses).static_order()]
    except CycleError as error:
        circle = " needs ".join(f"'{name}'" for name in reversed(error.args[1]))
        raise OptionError(
            f"the formulas of these dims depend on each other in a cycle: {circle}"
        ) from None
    known = dict(dims)
    for name in filter(written.__contains__, order):
        known[name] = evaluate(written[name], known)
        if getattr(known[name], "size", 1) > _MAX_SIZE:
            raise OptionError(f"the tie of '{name}' has more than {_MAX_SIZE:,} parts in all")
    return {name: known[name] for name in written}


def known_name(spelt: str, names: Collection[str]) -> str:
    """Return the dim that `spelt` names, bare or in the marks that a formula puts around it."""
    if spelt in names:
        return spelt
    if (spelt[:1], spelt[-1:]) in _ENCLOSURES and spelt[1:-1] in names:
        return spelt[1:-1]
    raise OptionError(f"the inputs have no dim '{spelt}': {suggestion(spelt, sorted(names))}")


def among(dim: Dim, sizes: IntegerSet) -> Condition:
    """Return the condition that `dim` is in a range with a step."""
    below = sizes.high is None or le(dim, sizes.high)
    return all_of(ge(dim, sizes.low), below, eq((dim - sizes.low) % sizes.period, 0))


def _parse(tied: str, text: str, names: Collection[str]) -> Dim:
    """Return a formula over symbols that may be 0, so that no range is taken for granted."""
    if len(text) > MAX_FORMULA:
        raise OptionError(f"the tie of '{tied}' is longer than {MAX_FORMULA:,} characters")
    odd = [name for name in names if name in text and not is_plain_name(name)]
    aliases = {f"_dim_{index}_": name for index, name in enumerate(odd)}
    spellings = {}
    for alias, name in aliases.items():
        is_formula = _is_formula(name, names)
        for left, right in _ENCLOSURES[is_formula and name == tied :]:
            spellings[f"{left}{name}{right}"] = alias
        if not (is_formula or name in ("if", "else", "and", "or")):
            spellings[name] = alias
    source = text
    if spellings:
        choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        source = re.sub(rf"(?<!\w)(?:{choices})(?!\w)", lambda at: spellings[at[0]], text)
    words = set(re.findall(r"\w+", source))
    try:
        formula = parse_dim(source, [symbol(word, 0) for word in words if is_plain_name(word)])
    except ZeroDivisorError:
        raise OptionError(f"cannot tie '{tied}' to '{text}', as that divides by 0") from None
    except (ValueError, ArithmeticError):
        raise OptionError(
            f"cannot read '{text}' for the dim '{tied}': write a size like 8, 1..512 or "
            "32..1024:32, or a formula of other dims like past+sequence or height//8"
        ) from None
    used = sorted(dim.name for dim in symbols_of(formula))
    try:
        meant = {word: known_name(aliases.get(word, word), names) for word in used}
    except OptionError as error:
        raise OptionError(f"cannot tie '{tied}' to '{text}', as {error}") from None
    return evaluate(formula, {word: symbol(name, 0) for word, name in meant.items()})


def _is_formula(name: str, names: Collection[str]) -> bool:
    """Return whether a name also reads as a number, or as a formula of other dims."""
    try:
        used = [dim.name for dim in symbols_of(parse_dim(name))]
    except (ValueError, ArithmeticError):
        return False
    return all(other in names and other != name for other in used)
