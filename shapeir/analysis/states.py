"""Which output a caller feeds back to which input, as names, shapes and use suggest."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set

from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference
from shapeir.dims import symbols_of
from shapeir.graph import Node
from shapeir.inference import Trait, Whole
from shapeir.inference.control import closure
from shapeir.tensor import Type
from shapeir.tensor.containers import innermost

_BEFORE = frozenset({"in", "input", "past", "prev", "previous", "old", "init", "initial"})
_AFTER = frozenset({"present", "next", "new", "updated", "final", "n"})
_RETURNED = frozenset({"out", "output", "last"})  # which results that are no state are called too
_STATE = frozenset({"state", "states", "cache", "hidden", "cell", "memory", "h", "c"})
_CARRIED = (_STATE | {"past", "prev", "previous", "cached"}) - {"memory"}
_INITIAL = ("initial_h", "initial_c")  # the parameters that take a node's outputs 1 and 2

WRITTEN_ONCE = re.compile(r"(?i)encoder|cross")  # the keys and values of cross-attention


def fed_back(analyses: Analyses) -> Mapping[str, str]:
    """Return the input to which each output that is a state goes in the next call."""
    inference, found = analyses.inference, dict(analyses.get(fed_back_by_name))
    outputs = inference.graph.main.outputs
    for guess in (_continued, _alike):
        free = {*inference.declared} - {*found.values()}
        claims: dict[str, list[str]] = {}
        for output in outputs if len(free) > 1 else ():
            if output not in found and len(states := {*guess(inference, output, free)}) == 1:
                claims.setdefault(states.pop(), []).append(output)
        found.update({claim[0]: state for state, claim in claims.items() if len(claim) == 1})
    return found


def fed_back_by_name(analyses: Analyses) -> Mapping[str, str]:
    """Return the states whose names pair up, whatever the model does with them."""
    graph, value = analyses.graph, analyses.inference.value
    by_stem: dict[tuple[str, ...], list[str]] = {}
    for node in graph.inputs:
        stem = tuple(word for word in _words(node.outputs[0]) if word not in _BEFORE)
        by_stem.setdefault(stem, []).append(node.outputs[0])
    found = {}
    for output in (node.inputs[0] for node in graph.outputs):
        words = _words(output)
        stem = tuple(word for word in words if word not in _AFTER and word not in _RETURNED)
        fitting = [x for x in by_stem.get(stem, ()) if can_feed(value(output).type, value(x).type)]
        if len(fitting) != 1 or len(stem) == len(words):
            continue
        are_both_marked = stem and _BEFORE.intersection(_words(fitting[0]))
        if are_both_marked or _AFTER.intersection(words) or _STATE.intersection(stem):
            found[output] = fitting[0]
    return found


def is_named_as_state(name: str) -> bool:
    """Return whether the name of an input says that an earlier call made it."""
    words = _words(name)
    is_activation = "hidden" in words and "states" in words
    return bool(_CARRIED.intersection(words)) and not (is_activation or WRITTEN_ONCE.search(name))


def initial_states(inference: Inference, node: Node) -> list[str]:
    """Return the tensors from which a recurrent node starts, in the order of its final states."""
    rule = inference.rules.rule(node.domain, node.op_type, node.opset or 1)
    given = dict(zip(rule.parameters.inputs, node.inputs)) if rule else {}
    return [given[name] for name in _INITIAL if name in given]


def copied_from(inference: Inference, tensor: str) -> list[str]:
    """Return the tensors of which a tensor holds copies or casts."""
    producers = inference.graph.producers

    def earlier(name: str) -> Sequence[str]:
        node = producers.get(name)
        if node is None or node.bodies or not node.is_operator:
            return [transfer.source for transfer in inference.control.into(name)]
        copies = inference.traits(node) & (Trait.CASTS | Trait.COPIES | Trait.VIEW)
        if not copies:
            return ()
        axes, slots = inference.axes(node), inference.data_slots(node)
        data = (slot for slot in slots if not axes or axes.input(slot) is not Whole.SIZES)
        return [node.inputs[slot] for slot in data]

    reached = closure([tensor], earlier)
    return [name for name in reached if name in producers and not earlier(name)]


def _continued(inference: Inference, output: str, free: Set[str]) -> Iterator[str]:
    """Yield the inputs that an output extends, or from which its recurrent node starts."""
    dims, origins = inference.axis_flow.dims, copied_from(inference, output)
    extended = [name for name in origins if name in free and _extends(inference, output, name)]
    yield from filter(is_named_as_state, extended) if extended[1:] else extended
    for origin in origins:
        node = inference.graph.producers[origin]
        initial = initial_states(inference, node) if node.is_operator else ()
        if start := dict(zip(node.outputs[1:], initial)).get(origin):
            sources = copied_from(inference, start)
            yield from (name for name in sources if name in free and dims(name) == dims(output))


def _extends(inference: Inference, output: str, cache: str) -> bool:
    """Return whether an output is an input made longer, which some other output reads."""
    dims, value = inference.axis_flow.dims, inference.value
    changed = [(old, new) for old, new in zip(dims(cache), dims(output)) if old != new]
    if len(changed) != 1 or not can_feed(value(output).type, value(cache).type):
        return False
    old, new = changed[0]
    return (
        frozenset() < symbols_of(old) <= symbols_of(new)
        and not inference.dependence.depends_only_on(output, cache)
        and inference.dependence.reaches_several_outputs(cache)
    )


def _alike(inference: Inference, output: str, free: Set[str]) -> Iterator[str]:
    """Yield the inputs that are named as states, and have the type of an output made from them."""
    dims, value = inference.axis_flow.dims, inference.value
    if len(inference.graph.main.outputs) == 1:
        return
    for name in filter(is_named_as_state, free & {*inference.dependence.inputs(output)}):
        if dims(name) == dims(output) and can_feed(value(output).type, value(name).type):
            yield name


def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)key_?values?", "", name)
    name = re.sub(r"(?<![A-Za-z])([hc])_?[0n](?![A-Za-z0-9])", _spelled_out, name)
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _spelled_out(match: re.Match[str]) -> str:
    return f"{match[1]}_{'initial' if match[0].endswith('0') else 'final'}"


def can_feed(output: Type, state: Type) -> bool:
    """Return whether an output can be fed to an input. A cache grows on one axis."""
    a, b = innermost(output), innermost(state)
    if a.dtype != b.dtype or not (a.has_rank and b.has_rank):
        return a.dtype == b.dtype
    differing = (isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a, b))
    return a.rank == b.rank and sum(differing) <= 1
