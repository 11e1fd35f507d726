"""Which output a caller feeds back to which input, as the names and the shapes suggest."""

import re
from collections.abc import Mapping

from shapeir.analysis.manager import Analyses
from shapeir.tensor import Type
from shapeir.tensor.containers import innermost

_BEFORE = frozenset({"in", "input", "past", "prev", "previous", "old", "init", "initial"})
_AFTER = frozenset({"present", "next", "new", "updated", "final", "n"})
_RETURNED = frozenset({"out", "output", "last"})  # which results that are no state are called too
_STATE = frozenset({"state", "states", "cache", "hidden", "cell", "memory", "h", "c"})


def fed_back(analyses: Analyses) -> Mapping[str, str]:
    """Return the input to which each output that is a state goes in the next call."""
    graph, value = analyses.graph, analyses.inference.value
    by_stem: dict[tuple[str, ...], list[str]] = {}
    for node in graph.inputs:
        stem = tuple(word for word in _words(node.outputs[0]) if word not in _BEFORE)
        by_stem.setdefault(stem, []).append(node.outputs[0])
    found = {}
    for output in (node.inputs[0] for node in graph.outputs):
        words = _words(output)
        stem = tuple(word for word in words if word not in _AFTER and word not in _RETURNED)
        fitting = [x for x in by_stem.get(stem, ()) if _fits(value(output).type, value(x).type)]
        if len(fitting) != 1 or len(stem) == len(words):
            continue
        are_both_marked = stem and _BEFORE.intersection(_words(fitting[0]))
        if are_both_marked or _AFTER.intersection(words) or _STATE.intersection(stem):
            found[output] = fitting[0]
    return found


def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)key_?values?", "", name)
    name = re.sub(r"(?<![A-Za-z])([hc])_?[0n](?![A-Za-z0-9])", _spelled_out, name)
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _spelled_out(match: re.Match[str]) -> str:
    return f"{match[1]}_{'initial' if match[0].endswith('0') else 'final'}"


def _fits(output: Type, state: Type) -> bool:
    """Return whether an output can be fed to an input. A cache grows on one axis."""
    a, b = innermost(output), innermost(state)
    if a.dtype != b.dtype or not (a.has_rank and b.has_rank):
        return a.dtype == b.dtype
    differing = (isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a, b))
    return a.rank == b.rank and sum(differing) <= 1
