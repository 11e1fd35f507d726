"""A divergence in the words of a finding, and as JSON."""

from __future__ import annotations

from dataclasses import replace
from math import inf

from shapeir.commands.verify.divergence.locating import Divergence, Step
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.findings import Culprit, Finding
from shapeir.graph import Node
from shapeir.tensor.notation import format_dims
from shapeir.wording import listed

MOST_RELATED = 5
_ROUNDING = 1e-5


def placed(finding: Finding, divergence: Divergence | None, other: str = "reference") -> Finding:
    """Return a finding about an output, moved to the node where the difference starts."""
    if divergence is None:
        return finding
    first, *rest = (node.key for node in divergence.nodes[: 1 + MOST_RELATED])
    cause = _cause(divergence, other)
    cause = f"in the submodule {divergence.submodule}, {cause}" if divergence.submodule else cause
    if finding.evidence:
        steps = divergence.steps
        since = steps[steps.index(divergence.start) :] if divergence.start else steps
        pairs = {step.pair.ours.tensor: step.pair.theirs.tensor for step in since}
        finding = replace(finding, evidence=replace(finding.evidence, counterparts=pairs))
    moved = replace(finding, source=divergence.source, stands_for=(finding,))
    return replace(moved, node=first, related=(*rest,), cause=cause, culprits=_culprits(divergence))


def _culprits(divergence: Divergence) -> tuple[Culprit, ...]:
    """Return the nodes that may be at fault, each with the weight that differs, if it reads one."""
    weight = divergence.weight.pair.ours.tensor if divergence.weight else None
    return tuple(
        Culprit(node.key, operand=node.inputs.index(weight) if weight in node.inputs else None)
        for node in divergence.nodes[:MOST_RELATED]
        if divergence.start  # an error that grows gradually is no node's fault
    )


def _cause(divergence: Divergence, other: str) -> str:
    nodes, start, weight = divergence.nodes, divergence.start, divergence.weight
    keys = listed(node.key for node in nodes)
    if start is None:
        return gradual(divergence)
    if divergence.is_from_piece:
        how = f"only when {keys} run together, as in a fused kernel"
        how = how if len(nodes) > 1 else "in the model, though not when the node runs alone"
        return f"{_difference(start.pair, other)} {how}"
    where = f" from {_named(start.twin_node)}" if start.twin_node else ""
    seen = f"{_difference(start.pair, other)}{where}; before it, {earlier(start.before)}"
    if weight:
        return f"the weight {_difference(weight.pair, other)}, and so {seen}"
    if len(nodes) > 1:
        return f"{seen}; values do not tell which of {keys} is at fault"
    return seen


def gradual(divergence: Divergence) -> str:
    keys = listed(node.key for node in divergence.nodes)
    return f"the error has no single start, as with rounding; it grows most at {keys}"


def _named(node: Node) -> str:
    """The key of a node that has no name of its own already says its operator."""
    return node.key if f"{node.op_type}:" in node.key else f"{node.op_type} {node.key}"


def earlier(error: float) -> str:
    if error > _ROUNDING:
        return f"the error is {share(error)}"
    return "the two agree up to rounding" if error else "the two are equal"


def _difference(pair: Pair, other: str) -> str:
    ours, theirs = pair.ours, pair.theirs
    name, twin = f"'{ours.tensor}'", f"the {other}'s '{theirs.tensor}'"
    if ours.trips:
        name += f" in trip {', '.join(map(str, ours.trips))}"
    return f"{name} {relation(pair)} {twin}"


def relation(pair: Pair) -> str:
    """Return the words that stand between the name of a tensor and that of its twin."""
    ours, theirs = pair.ours, pair.theirs
    if not pair.error:
        return "equals"
    if pair.error < inf and ours.dtype.kind == "b":
        return "has other truth values than"
    if pair.error < inf:
        return f"is {share(pair.error)} off"
    if ours.shape == theirs.shape:
        return "has NaN or inf in other places than"
    shape, other_shape = (format_dims(entry.shape) or "a scalar" for entry in (ours, theirs))
    return f"is {shape}, not {other_shape} like"


def share(error: float) -> str:
    return f"{error:,.0%}" if 0.1 <= error < 1e3 else f"{100 * error:.2g}%"


def as_json(divergence: Divergence) -> dict[str, object]:
    start, weight = divergence.start, divergence.weight
    return {
        "nodes": [node.key for node in divergence.nodes],
        "start": start and _step_json(start),
        "weight": weight and _pair_json(weight.pair),
        "steps": [*map(_step_json, divergence.steps)],
    }


def _step_json(step: Step) -> dict[str, object]:
    return {
        "node": step.node.key,
        "reference_node": step.twin_node and step.twin_node.key,
        "trips": step.pair.ours.trips,
        **_pair_json(step.pair),
        "error_before": _number(step.before),
    }


def _pair_json(pair: Pair) -> dict[str, object]:
    return {
        "tensor": pair.ours.tensor,
        "reference_tensor": pair.theirs.tensor,
        "error": _number(pair.error),
    }


def _number(error: float) -> float | None:
    return error if error < inf else None
