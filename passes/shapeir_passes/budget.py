"""Holds a model's memory against a limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from shapeir.plugin import (
    Analyses,
    Code,
    Context,
    Costs,
    Finding,
    OptionError,
    Pass,
    WorstCase,
    byte_size,
    evaluate,
    listed,
    maximum,
    worst_case,
)

OVER_BUDGET = Code(
    "over-budget",
    "The model needs more memory than `--budget` allows.",
    reason="`check` and `cost` count tensors only: the parameters and the peak of activations, at "
    "the worst of the given sizes. A runtime needs more, and `verify --budget` measures how much.",
    fix="Give smaller sizes: `shapeir cost --budget SIZE --largest DIM` finds the largest that "
    "fits. Or store weights and activations in a narrower type.",
)
UNDECIDED_BUDGET = Code(
    "undecided-budget",
    "The memory that a model needs could not be compared with `--budget`.",
    reason="A dim has no upper limit, or some tensor's size is unknown or depends on data. The "
    "check could not be made, so the command exits with 2. `verify` also reports it if the tensors "
    "would take more than half of the machine's memory, the run fails, or the system is not Linux.",
    fix="Pin or bound every dim with `--dim`, use `--value` for inputs whose values are sizes, "
    "and add a rule for each operator that has none.",
    unchecked=True,
)


@dataclass(frozen=True)
class Budget(Pass[bool]):
    """Checks that the parameters and the peak of activations fit in a number of bytes."""

    limit: int | None = None

    requires = ("cost", "input-contract")
    by_default = False

    def run(self, context: Context) -> bool:
        """Return whether they are proven to fit."""
        if self.limit is None:
            raise OptionError("the pass budget needs a limit, such as --budget 2GiB")
        if context.inference.fails:
            return False
        costs: Costs = context.result("cost")
        worst = worst_case(context.contract, costs.memory)
        reached = maximum(0, *(peak.bytes for peak in costs.peaks if peak.is_reached))
        is_tight = all(peak.is_reached for peak in costs.peaks)
        sure = worst if is_tight else worst_case(context.contract, costs.parameter_bytes + reached)
        if sure.reached > self.limit:
            _report_excess(context, costs, sure, self.limit)
        elif worst.bound > self.limit or costs.left_out:
            message = f"the model could not be proven to fit in {byte_size(self.limit)}"
            advice = (
                f"pin it, or bound it as in --dim {worst.open_dims[0]}=1..8"
                if worst.open_dims
                else None
            )
            context.report(
                UNDECIDED_BUDGET, None, f"{message}: {_doubt(costs, worst)}", help=advice
            )
        else:
            return True
        return False

    def left_unchecked(self, analyses: Analyses, has_run: bool) -> Iterator[Finding]:
        if has_run and analyses.inference.fails:
            message = "the budget was not checked: an error is ignored or in the baseline"
            yield UNDECIDED_BUDGET.at(None, message)


def _report_excess(context: Context, costs: Costs, worst: WorstCase, limit: int) -> None:
    sizes = listed(
        f"{name}={size}" for name, size in {**context.inference.pinned, **worst.sizes}.items()
    )
    levels = [evaluate(peak.bytes, worst.sizes) for peak in costs.peaks]
    lows = [level if isinstance(level, int) else level.bounds[0] for level in levels]
    context.report(
        OVER_BUDGET,
        costs.peaks[lows.index(max(lows))].node,
        f"the tensors alone need {byte_size(worst.reached)}{f' at {sizes}' if sizes else ''}, "
        f"which is {byte_size(worst.reached - limit)} over the budget of {byte_size(limit)}",
        cause=f"the parameters take {byte_size(costs.parameter_bytes)}, and the activations "
        f"{byte_size(worst.reached - costs.parameter_bytes)} at their peak",
    )


def _doubt(costs: Costs, worst: WorstCase) -> str:
    if worst.open_dims and worst.bound == inf:
        return f"there is no upper limit for {listed(worst.open_dims)}"
    reasons = [caveat.reason for caveat in costs.left_out or costs.caveats_on_memory]
    most = [f"it may need up to {byte_size(int(worst.bound))}"] if worst.bound < inf else []
    return "; ".join(reasons if costs.left_out else [*most, *reasons])
