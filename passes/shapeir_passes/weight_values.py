"""Reads all weights, and reports those that hold NaN or inf."""

from collections.abc import Iterator
from dataclasses import dataclass

from shapeir.plugin import Code, Context, Node, Pass, Severity, Trait, survey

NON_FINITE_WEIGHT = Code(
    "non-finite-weight",
    "A weight holds NaN or inf. Only `--weights` reports this.",
    Severity.WARNING,
    reason="The model runs, but a sum that meets such an element is NaN or inf, and that spreads. "
    "A constant that looks like a mask is only an info: no node multiplies it, and either its "
    "finite elements are all equal, or an eighth or more of it is -inf. A single number that "
    "serves as a bound or a filler is not reported.",
    fix="NaN comes from training that diverged, or from a damaged file: export an earlier "
    "checkpoint. In float16, inf is a weight above 65504: keep its layer in float32.",
)
UNREAD_WEIGHT = Code(
    "unread-weight",
    "`--weights` could not read a weight.",
    Severity.WARNING,
    reason="Its data is missing or damaged, or the installed onnx cannot read its type. So it may "
    "hold NaN or inf.",
    fix="Check the model by its path, with its data files beside it. For bfloat16 and float8, "
    "install onnx 1.19 or later.",
    unchecked=True,
)

_LEAST_MASKED = 1 / 8
_MULTIPLIERS = ("Mul", "Gemm", "Conv", "Einsum", "Norm", "uantize", "LSTM", "GRU", "RNN")
"""Parts of the names of the operators, of any domain, that multiply by their constants."""


@dataclass(frozen=True)
class WeightValues(Pass[None]):
    """Reads every weight, and finds NaN and inf in them."""

    by_default = False

    def run(self, context: Context) -> None:
        graph = context.graph
        unread: list[tuple[Node, str]] = []
        for tensor, node in graph.producers.items():
            if not graph.tensor(tensor).is_constant or not graph.readers(tensor):
                continue
            if not context.shape(tensor).dtype.is_float:
                continue
            found = context.analyses.get(survey, tensor)
            if found and found.fault:
                unread.append((node, f"'{tensor}' {found.fault}"))
            elif found and not found.interval.is_finite:
                _report(context, node, tensor)
        if unread:
            (node, reason), others = unread[0], len(unread) - 1
            more = f"; {others:,} more could not be read either" if others else ""
            context.report(UNREAD_WEIGHT, node, f"the weight {reason}{more}")


def _report(context: Context, node: Node, tensor: str) -> None:
    found = context.analyses.get(survey, tensor)
    assert found
    values, users = found.interval, [*_users(context, tensor)]
    multipliers = [user for user in users if any(part in user.op_type for part in _MULTIPLIERS)]
    spreads = values.nan and any(user.op_type in ("Add", "Sub", "Div") for user in users)
    if found.size == 1 and not (multipliers or spreads):
        return
    is_pattern = not values.plus_inf and found.infinities >= found.size * _LEAST_MASKED
    is_mask = not (values.nan or multipliers) and (values.low >= values.high or is_pattern)
    infinity = "-inf" if not values.plus_inf else "±inf" if values.minus_inf else "inf"
    counts = {"NaN": found.nans, infinity: found.infinities}
    held = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    message = f"'{tensor}' holds {held}"
    if found.size > 1:
        message += f" among its {found.size:,} elements"
    if is_mask:
        message += ", and looks like a mask"
    elif found.first and found.size > 1:
        message += f", the first at {list(found.first)}"
    severity = Severity.INFO if is_mask else None
    context.report(
        NON_FINITE_WEIGHT,
        node,
        message,
        related=(multipliers or users)[:1],
        culprits=node,
        severity=severity,
    )


def _users(context: Context, tensor: str) -> Iterator[Node]:
    """Yield the nodes that compute with a constant, past those that only copy or cast it."""
    seen, waiting = set(), [tensor]
    while waiting:
        for node in context.graph.readers(waiting.pop()):
            if node in seen or not node.is_operator or node.bodies:
                continue
            seen.add(node)
            if Trait.COPIES not in context.inference.traits(node) and "Cast" not in node.op_type:
                yield node
            else:
                waiting += filter(None, node.outputs)
