"""The rules that a data file can name, each followed there by its arguments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from shapeir.plugin import Dim, Inference, eq, evaluate, le, listed
from shapeir_passes.targets.candidate import Candidate, Rule, Rules, UndecidedError, are_fixed

Kinds: TypeAlias = Mapping[str, Callable[..., Iterator[str]]]


def by_name(*kinds: Callable[..., Iterator[str]]) -> Kinds:
    return {kind.__name__.lstrip("_"): kind for kind in kinds}


def rule_of(limit: Sequence[Any], kinds: Kinds) -> Rule:
    """Return the rule that an entry such as `["rank", "X", 4]` states."""
    name, *arguments = limit
    return lambda candidate: kinds[name](candidate, *arguments)


def rules_of(limits: Mapping[str, Sequence[Sequence[Any]]], written: Rules) -> Rules:
    """Return the rules of each operator: the `limits` of a data file, then those in code."""
    return {
        op_type: (
            *(rule_of(limit, LIMITS) for limit in limits.get(op_type, ())),
            *written.get(op_type, ()),
        )
        for op_type in (*limits, *written)
    }


def _rank(candidate: Candidate, name: str, *ranks: int) -> Iterator[str]:
    if candidate.input(name) and (rank := len(candidate.dims(name))) not in ranks:
        yield f"{name} to have rank {listed(ranks, 'or')}, not {rank}"


def _spatial(candidate: Candidate, *counts: int) -> Iterator[str]:
    if (count := len(candidate.dims()) - 2) not in counts:
        yield f"{listed(counts, 'or')} spatial axes, not {count}"


def _static(candidate: Candidate, name: str) -> Iterator[str]:
    if not are_fixed(candidate.dims(name)):
        yield "a static shape"


def _static_axis(candidate: Candidate) -> Iterator[str]:
    if not are_fixed(candidate.axis_dim(1 if (candidate.node.opset or 13) < 13 else -1)):
        yield "a static size on its axis"


def _dtype(candidate: Candidate, name: str, wanted: str) -> Iterator[str]:
    if candidate.input(name) and str(candidate.dtype(name)) != wanted:
        yield f"{name} to be {wanted}"


def _omitted(candidate: Candidate, name: str) -> Iterator[str]:
    if candidate.input(name):
        yield f"its input {name} to be omitted"


def _one_output(candidate: Candidate) -> Iterator[str]:
    if any(candidate.node.outputs[1:]):
        yield "all outputs but its first to be omitted"


def _attribute(candidate: Candidate, name: str, *allowed: object) -> Iterator[str]:
    given = candidate.node.attribute(name, ())
    values = given if isinstance(given, tuple) else (given,)
    if values and not allowed:
        yield f"its attribute {name} to be omitted"
    elif any(item not in allowed for item in values):
        yield f"{name} to be {listed(allowed, 'or')}, not {'x'.join(map(str, values))}"


def _constant(candidate: Candidate, name: str) -> Iterator[str]:
    if candidate.varies(name):
        yield f"{name} to be constant"


def _zero(candidate: Candidate, name: str) -> Iterator[str]:
    yield from _constant(candidate, name)
    if any(candidate.numbers(name)):
        yield f"{name} to be 0"


def is_within(size: Dim, limit: int, inference: Inference) -> bool | None:
    """Return whether a size keeps to a limit at all the given sizes, or None if that is open."""
    settled = inference.facts.reduce(le(size, limit))
    if isinstance(settled, bool):
        return settled
    largest = {
        name: sizes.high for name, sizes in inference.given.items() if sizes.high is not None
    }
    passes_it = largest and inference.facts.reduce(le(evaluate(size, largest), limit)) is False
    return False if passes_it else None


def _top_k(candidate: Candidate, ceiling: int) -> Iterator[str]:
    for count in candidate.output_dims[candidate.node.attribute("axis", -1) :][:1]:
        if (fits := is_within(count, ceiling - 1, candidate.context.inference)) is None:
            raise UndecidedError(f"K may reach the limit of {ceiling}")
        if not fits:
            yield f"K to be less than {ceiling}"


def _symmetric_pads(candidate: Candidate) -> Iterator[str]:
    if not _halves_agree(candidate.node.attribute("pads", ())):
        yield "the same padding at both ends of an axis"


def _same_activations(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    is_two_way = attribute("direction") == "bidirectional"
    if is_two_way and not _halves_agree(attribute("activations", ())):
        yield "the same activations in both directions"


def _halves_agree(values: Sequence[object]) -> bool:
    return values[: len(values) // 2] == values[len(values) // 2 :]


def _scaled_axes(candidate: Candidate) -> Iterator[str]:
    axes = candidate.node.attribute("axes")
    if axes and candidate.varies("scales") and [*axes] != [*range(len(candidate.dims()))]:
        yield "constant scales, or axes that list every axis in order"


def _real_signal(candidate: Candidate) -> Iterator[str]:
    if candidate.dims()[2:] == (2,):
        yield "a real signal, not a complex one"


def _branch_ranks(candidate: Candidate) -> Iterator[str]:
    for pair in zip(*(body.outputs for body in candidate.node.bodies.values())):
        if len(ranks := sorted({len(candidate.dims_of(name)) for name in pair})) > 1:
            yield f"its branches to return the same rank, not {listed(ranks)}"
            return


def _branch_names(candidate: Candidate) -> Iterator[str]:
    pairs = zip(*(body.proto.output for body in candidate.node.bodies.values()))
    if any(len({getattr(output, "name", output) for output in pair}) == 1 for pair in pairs):
        yield "its branches to give their outputs different names"


def _carried_shapes(candidate: Candidate) -> Iterator[str]:
    node, facts = candidate.node, candidate.context.inference.facts
    body = node.bodies["body"]
    is_sure = True
    for initial, entering, leaving in zip(node.inputs[2:], body.inputs[2:], body.outputs[1:]):
        after = candidate.dims_of(leaving)
        for before in map(candidate.dims_of, (initial, entering.outputs[0])):
            answers = [facts.reduce(eq(*pair)) for pair in zip(before, after)]
            if len(before) != len(after) or any(answer is False for answer in answers):
                yield "each loop-carried value to keep its shape"
                return
            is_sure &= all(answer is True for answer in answers)
    if not is_sure:
        raise UndecidedError("a loop-carried value may change its shape")


def _scan_length(candidate: Candidate) -> Iterator[str]:
    node = candidate.node
    scanned = filter(None, node.outputs[max(len(node.inputs) - 2, 0) :])
    if not all(are_fixed(candidate.dims_of(name)[:1]) for name in scanned):
        yield "scan outputs of a fixed length"


LIMITS = by_name(
    *(_rank, _spatial, _static, _static_axis, _dtype, _omitted, _one_output, _attribute),
    *(_constant, _zero, _top_k, _symmetric_pads, _same_activations, _scaled_axes, _real_signal),
    *(_branch_ranks, _branch_names, _carried_shapes, _scan_length),
)
