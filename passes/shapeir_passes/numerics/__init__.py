"""Finds numbers that float16 or a quantised type cannot hold, and sources of NaN."""

from dataclasses import dataclass, replace

from shapeir.plugin import Code, Context, Finding, Pass, Severity, counted
from shapeir_passes.numerics import (
    constants,
    epsilons,
    masked_rows,
    non_finite,
    quantisers,
    round_trips,
    shared_scales,
    squares,
    zero_times_inf,
)
from shapeir_passes.numerics.model import Model

MODULES = (
    constants,
    zero_times_inf,
    epsilons,
    squares,
    round_trips,
    masked_rows,
    non_finite,
    shared_scales,
    quantisers,
)

_MOST_RELATED = 5


@dataclass(frozen=True)
class Numerics(Pass[None]):
    """Finds overflow in float16, sources of NaN, and values that quantisation turns into 0."""

    def run(self, context: Context) -> None:
        has_gaps = any(finding.code == "undefined-tensor" for finding in context.graph.findings)
        if context.inference.errors or has_gaps:
            return
        model = Model(context)
        found = [*non_finite.check(model), *masked_rows.check(model)]
        found += quantisers.check(model)
        found += shared_scales.check(model)
        if model.has_float16:
            for module in (constants, epsilons, squares, round_trips):
                found += module.check(model)
        repeats: dict[tuple[object, ...], dict[str | None, Finding]] = {}
        for finding in _without_effects(found):
            kind = (finding.code, finding.severity, finding.message)
            repeats.setdefault(kind, {}).setdefault(finding.node, finding)
        for by_node in repeats.values():
            context.add(_merged(*by_node.values()))


def _without_effects(found: list[Finding]) -> list[Finding]:
    """Leave out the findings at nodes that a more telling one already names."""

    def named_by(*codes: Code) -> set[str | None]:
        names = [code.name for code in codes]
        causes = (one for one in found if one.code in names and one.severity is Severity.WARNING)
        return {key for one in causes for key in (one.node, *one.related)}

    product, general = zero_times_inf.ZERO_TIMES_INF, non_finite.NON_FINITE_VALUE
    by_epsilon = named_by(epsilons.FLOAT16_EPSILON)
    hidden = {
        # A product that is NaN makes a later mask irrelevant.
        masked_rows.MASKED_ROW_IS_NAN.name: named_by(product),
        constants.FLOAT16_CONSTANT.name: named_by(product) | by_epsilon,
        general.name: named_by(product, squares.FLOAT16_SQUARE, round_trips.FLOAT16_ROUND_TRIP),
    }
    warned = {one.node for one in found if one.severity is Severity.WARNING}
    kept: dict[tuple[str, str | None], Finding] = {}
    for one in found:
        is_echo = one.code == general.name and one.severity is Severity.INFO
        if one.node not in hidden.get(one.code, ()) and not (is_echo and warned & {*one.related}):
            kept.setdefault((one.code, one.node), one)
    return [*kept.values()]


def _merged(first: Finding, *others: Finding) -> Finding:
    """Return one finding for a fault that repeats, as it does in each layer of a model."""
    if not others:
        return first
    related = dict.fromkeys([*first.related, *(other.node for other in others if other.node)])
    repeats = f"the same happens at {counted(len(others), 'more node')}"
    cause = f"{first.cause}; {repeats}" if first.cause else repeats
    return replace(first, cause=cause, related=(*related,)[:_MOST_RELATED])
