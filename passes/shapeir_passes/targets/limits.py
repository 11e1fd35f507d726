"""The limits that a data file can put on an operator. Each returns what it needs and lacks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shapeir.plugin import Context, Node, TensorShape, eq, listed
from shapeir_passes.targets.bounds import is_within
from shapeir_passes.targets.calls import onnx_schema
from shapeir_passes.targets.codes import TARGET_LIMIT, TARGET_UNCHECKED
from shapeir_passes.targets.operands import Origins
from shapeir_passes.targets.survey import UNRANKED, UNTYPED, Objection

Limits = Mapping[str, Sequence[Sequence[Any]]]
"""For each operator, the names of its limits, each followed by its arguments."""


class _UndecidedError(Exception):
    def __init__(self, doubt: Objection | str) -> None:
        self.doubt = Objection(TARGET_UNCHECKED, doubt) if isinstance(doubt, str) else doubt


@dataclass(frozen=True)
class Site:
    """A node, with its inputs by the names that the spec gives them."""

    context: Context
    origins: Origins
    node: Node

    def input(self, name: str) -> str:
        schema = onnx_schema(self.node.domain, self.node.op_type, self.node.opset)
        formals = zip(schema.inputs if schema else (), self.node.inputs)
        return next((tensor for formal, tensor in formals if formal.name == name), "")

    def ranked(self, tensor: str) -> TensorShape:
        if not (shape := self.context.shape(tensor)).has_rank:
            raise _UndecidedError(UNRANKED)
        return shape


def breaches(
    site: Site, limits: Limits, extra: Mapping[str, Callable[..., str | None]] | None = None
) -> Iterator[Objection]:
    """Yield each limit that a node goes past, or that cannot be judged. `extra` adds kinds."""
    for name, *arguments in limits.get(site.node.op_type, ()):
        try:
            if need := ((extra or {}).get(name) or _LIMITS[name])(site, *arguments):
                yield Objection(TARGET_LIMIT, f"{site.node.op_type} needs {need}")
        except _UndecidedError as undecided:
            yield undecided.doubt


def _rank(site: Site, name: str, *ranks: int) -> str | None:
    if not (tensor := site.input(name)) or (rank := site.ranked(tensor).rank) in ranks:
        return None
    return f"{name} to have rank {listed(ranks, 'or')}, not {rank}"


def _spatial(site: Site, *counts: int) -> str | None:
    count = site.ranked(site.node.inputs[0]).rank - 2
    return None if count in counts else f"{listed(counts, 'or')} spatial axes, not {count}"


def _static(site: Site, name: str) -> str | None:
    return None if site.ranked(site.input(name)).is_static else "a static shape"


def _static_axis(site: Site) -> str | None:
    shape = site.ranked(site.node.inputs[0])
    axis = site.node.attribute("axis", 1 if (site.node.opset or 13) < 13 else -1)
    return (
        None
        if all(isinstance(dim, int) for dim in shape[axis:][:1])
        else "a static size on its axis"
    )


def _dtype(site: Site, name: str, wanted: str) -> str | None:
    if not (tensor := site.input(name)):
        return None
    if not (dtype := site.context.shape(tensor).dtype):
        raise _UndecidedError(UNTYPED)
    return None if str(dtype) == wanted else f"{name} to be {wanted}"


def _omitted(site: Site, name: str) -> str | None:
    return f"its input {name} to be omitted" if site.input(name) else None


def _one_output(site: Site) -> str | None:
    return "all outputs but its first to be omitted" if any(site.node.outputs[1:]) else None


def _attribute(site: Site, name: str, *allowed: object) -> str | None:
    given = site.node.attribute(name, ())
    values = given if isinstance(given, tuple) else (given,)
    if all(item in allowed for item in values):
        return None
    if not allowed:
        return f"its attribute {name} to be omitted"
    return f"{name} to be {listed(allowed, 'or')}, not {'x'.join(map(str, values))}"


def _constant(site: Site, name: str) -> str | None:
    tensor = site.input(name)
    return f"{name} to be constant" if tensor and tensor not in site.origins.constant else None


def _zero(site: Site, name: str) -> str | None:
    if not (tensor := site.input(name)) or _constant(site, name):
        return _constant(site, name)
    array = site.context.graph.small_constant(tensor)
    elements = site.context.value(tensor).elements
    if array is None and elements is None:
        raise _UndecidedError(f"the value of {name} is not known")
    is_set = (
        any(element != 0 for element in elements or ())
        if array is None
        else array.astype(float).any()
    )
    return f"{name} to be 0" if is_set else None


def _top_k(site: Site, ceiling: int) -> str | None:
    shape = site.ranked(site.node.outputs[0])
    for count in shape[site.node.attribute("axis", -1) :][:1]:
        if (fits := is_within(count, ceiling - 1, site.context.inference)) is None:
            raise _UndecidedError(f"K may reach the limit of {ceiling}")
        return None if fits else f"K to be less than {ceiling}"
    return None


def _symmetric_pads(site: Site) -> str | None:
    pads = site.node.attribute("pads", ())
    return None if _halves_agree(pads) else "the same padding at both ends of an axis"


def _same_activations(site: Site) -> str | None:
    direction, activations = (
        site.node.attribute("direction"),
        site.node.attribute("activations", ()),
    )
    if direction != "bidirectional" or _halves_agree(activations):
        return None
    return "the same activations in both directions"


def _halves_agree(values: Sequence[object]) -> bool:
    return values[: len(values) // 2] == values[len(values) // 2 :]


def _scaled_axes(site: Site) -> str | None:
    axes = site.node.attribute("axes")
    if axes is None or not _constant(site, "scales"):
        return None
    is_every_axis = list(axes) == list(range(site.ranked(site.node.inputs[0]).rank))
    return None if is_every_axis else "constant scales, or axes that list every axis in order"


def _real_signal(site: Site) -> str | None:
    return (
        "a real signal, not a complex one" if site.ranked(site.node.inputs[0])[2:] == (2,) else None
    )


def _branch_ranks(site: Site) -> str | None:
    for pair in zip(*(body.outputs for body in site.node.bodies.values())):
        if len(ranks := sorted({site.ranked(name).rank for name in pair})) > 1:
            return f"its branches to return the same rank, not {listed(ranks)}"
    return None


def _branch_names(site: Site) -> str | None:
    for pair in zip(*(body.proto.output for body in site.node.bodies.values())):
        if len({getattr(output, "name", output) for output in pair}) == 1:
            return "its branches to give their outputs different names"
    return None


def _carried_shapes(site: Site) -> str | None:
    body, facts = site.node.bodies["body"], site.context.inference.facts
    is_sure = True
    for initial, entering, leaving in zip(site.node.inputs[2:], body.inputs[2:], body.outputs[1:]):
        after = site.ranked(leaving)
        for before in map(site.ranked, (initial, entering.outputs[0])):
            answers = [facts.reduce(eq(*pair)) for pair in zip(before, after)]
            if before.rank != after.rank or any(answer is False for answer in answers):
                return "each loop-carried value to keep its shape"
            is_sure &= all(answer is True for answer in answers)
    if not is_sure:
        raise _UndecidedError("a loop-carried value may change its shape")
    return None


def _scan_length(site: Site) -> str | None:
    scanned = filter(None, site.node.outputs[max(len(site.node.inputs) - 2, 0) :])
    is_fixed = all(isinstance(dim, int) for name in scanned for dim in site.ranked(name)[:1])
    return None if is_fixed else "scan outputs of a fixed length"


_LIMITS: Mapping[str, Callable[..., str | None]] = {
    test.__name__.lstrip("_"): test
    for test in (
        *(_rank, _spatial, _static, _static_axis, _dtype, _omitted, _one_output, _attribute),
        *(_constant, _zero, _top_k, _symmetric_pads, _same_activations, _scaled_axes, _real_signal),
        *(_branch_ranks, _branch_names, _carried_shapes, _scan_length),
    )
}
