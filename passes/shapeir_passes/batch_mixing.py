"""Warns when one row of a batch can change the result of another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from shapeir.plugin import (
    Batch,
    Code,
    Context,
    Culprit,
    Finding,
    Graph,
    Node,
    Pass,
    Severity,
    listed,
)

BATCH_MIXING = Code(
    "batch-mixing",
    "A row gives a different result in a batch than when it runs alone.",
    Severity.WARNING,
    is_property=True,
    reason="A server puts requests from different users into one batch. If a node reduces, indexes "
    "or regroups the batch axis, a row's result depends on the other rows or on its place among "
    "them. Nothing fails, and a test with a batch of 1 shows nothing. If `check` finds it, the "
    "warning stays even when the runs of `verify` agree.",
    example="g (float[batch,6] x) => (float[batch,6] y) { y = Softmax<axis = 0>(x) }",
    fix="Correct the axis at that node, or the Reshape or Transpose before it. If the rows are "
    "meant to affect each other, serve one request at a time and say so with `--dim batch=1`. If "
    "another dim is the batch, name it with `--batch`.",
)
UNDECIDED_BATCH = Code(
    "undecided-batch",
    "The rows of the batch could not be proven independent, nor shown to mix.",
    Severity.WARNING,
    reason="It is reported only under `--strict`, and only if `--batch` was given. The message "
    "says what prevents the proof, such as a fixed batch size or an operator with unknown axes.",
    fix="Export with a dynamic batch, or give a custom operator's rule its `axes`.",
    unchecked=True,
)

_MOST_MOVES = 3
_MOST_STEPS_TO_A_SCALE = 8
_ONE_SCALE = (
    "takes one quantisation scale from the whole batch, so a row's result depends on the others",
    "dynamic quantisation does this by design: quantise statically or only the weights, "
    "or run one row at a time",
)
_BATCH_STATISTICS = (
    "is in training mode, so it normalises each row with the mean and variance of the whole batch",
    "training does this by design: call model.eval() before exporting",
)


@dataclass(frozen=True)
class BatchMixing(Pass[Batch]):
    """Proves that the rows of a batch are independent, or finds where they mix."""

    def run(self, context: Context) -> Batch:
        batch = context.batch
        if batch.independent is False and not batch.is_one:
            context.add(_finding(batch, context.graph))
        return batch


def _finding(batch: Batch, graph: Graph) -> Finding:
    message = batch.reason or ""
    cure = (
        "check the axes of this node and the nodes before it; if the mixing is intended, run one "
        "row at a time"
    )
    if batch.node and (design := _by_design(node := graph.node(batch.node), graph)):
        message, cure = f"{node.op_type} {design[0]}", design[1]
    path = batch.path
    moves = [at + 1 for at, (old, new) in enumerate(pairwise(path)) if old[1:] != new[1:]]
    moves = moves[-_MOST_MOVES:]
    suspects = (path[at].tensor for at in (*reversed(moves), *reversed(range(len(path)))))
    shown = sorted({0, *moves, len(path) - 1}) if path else []
    return BATCH_MIXING.at(
        batch.node,
        message,
        related=(graph.producers[name].key for name in suspects if name in graph.producers),
        cause=_route(batch, shown, graph) if path else None,
        culprits=_culprits(batch, graph),
        help=cure,
        marks=((step.tensor, step.axis) for step in path),
    )


def _culprits(batch: Batch, graph: Graph) -> Iterator[Culprit]:
    """Yield the node that last took the batch to another axis, and the one that mixes it."""
    moved = [new.tensor for old, new in pairwise(batch.path) if old.axis != new.axis]
    movers = [graph.producers[name] for name in moved[-1:] if name in graph.producers]
    for node in (*movers, *([graph.node(batch.node)] if batch.node else ())):
        spelled = (name for name in ("perm", "axis", "axes", "equation") if name in node.attributes)
        yield Culprit(node.key, next(spelled, None))


def _route(batch: Batch, shown: Sequence[int], graph: Graph) -> str:
    """Return in words how the batch gets to the node, by the `shown` positions in its path."""
    parts = []
    for at in shown:
        tensor, axis, size = batch.path[at]
        place = f"axis {axis} of '{tensor}'"
        if size != batch.path[0].size:
            place += f" (of size {size})"
        if at == 0:
            parts.append(f"the batch is {place}")
        elif batch.path[at - 1][1:] != (axis, size) and tensor in graph.producers:
            parts.append(f"{graph.producers[tensor].op_type} takes it to {place}")
        else:
            parts.append(f"it arrives here as {place}")
    return ", and ".join(parts) if len(parts) == 2 else listed(parts)


def _by_design(node: Node, graph: Graph) -> tuple[str, str] | None:
    """Return what a node does and the cure, if it is of a kind that is made to couple rows."""
    if node.op_type.startswith("DynamicQuantize") or _sets_a_scale(node, graph):
        return _ONE_SCALE
    if node.op_type == "BatchNormalization":
        is_training = node.attribute("training_mode") or any(node.outputs[1:])
        return _BATCH_STATISTICS if is_training else None
    return None


def _sets_a_scale(node: Node, graph: Graph) -> bool:
    """Return whether a node finds the range for dynamic quantisation that is written out."""
    tensors = set(node.outputs) if node.op_type in ("ReduceMax", "ReduceMin") else set()
    for _ in range(_MOST_STEPS_TO_A_SCALE):
        readers = {use.node for name in tensors if name for use in graph.tensor(name).uses}
        quantisers = (reader for reader in readers if reader.op_type == "QuantizeLinear")
        if any(tensors.intersection(reader.inputs[1:]) for reader in quantisers):
            return True
        tensors = {name for reader in readers for name in reader.outputs}
    return False
