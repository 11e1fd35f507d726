"""Removes Transposes that do nothing, alone or together."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from shapeir.plugin import (
    UNARY,
    Code,
    Context,
    Finding,
    Node,
    Pass,
    Permutation,
    Severity,
    Trait,
    counted,
    repairs,
)
from shapeir_passes.default_order import CANCELLING_TRANSPOSES, IDENTITY_TRANSPOSE, DefaultOrder

TRANSPOSES_REMOVED = Code(
    "transposes-removed",
    "The pass remove-transposes has changed the graph.",
    Severity.INFO,
    reason="The other findings describe the model without those nodes. Its file is as it was.",
    fix="Save the result with `shapeir infer MODEL --passes remove-transposes -o OUT`.",
)

_MOST_STEPS = 256
"""How far back the Transposes that one undoes are looked for."""


@dataclass(frozen=True)
class RemoveTransposes(Pass[tuple[str, ...]]):
    """Removes identity Transposes, and those that cancel across elementwise work.

    The result is the keys of the nodes removed.
    """

    requires = ("default-order",)
    preserves = ("permutation-validity", "unused-inputs")
    by_default = False

    def run(self, context: Context) -> tuple[str, ...]:
        orders = context.result(DefaultOrder)
        failed = {fault.node for fault in context.inference.errors}
        removed: list[str] = []
        for node in context.graph.operators(domain=""):
            if node.op_type == "Transpose":
                path = _undone_by(_way_back(context, node, failed), orders.permutation)
                removed += _cancel(context, path)
        if removed:
            message = f"removed {counted(len(removed), 'Transpose')} that did nothing"
            context.report(TRANSPOSES_REMOVED, None, message, facts={"count": len(removed)})
        return tuple(removed)


@repairs(IDENTITY_TRANSPOSE, CANCELLING_TRANSPOSES)
def remove_needless(context: Context, finding: Finding) -> str | None:
    failed = {fault.node for fault in context.inference.errors}
    way_back = _way_back(context, context.graph.node(finding.node or ""), failed)
    removed = [*_cancel(context, _undone_by(way_back, context.result(DefaultOrder).permutation))]
    return f"removed {counted(len(removed), 'Transpose')} that did nothing" if removed else None


def _cancel(context: Context, path: list[Node]) -> Iterator[str]:
    """Remove the Transposes of a path that nothing else needs, and yield their keys."""
    edit = context.edit
    transposes = [node for node in path if node.op_type == "Transpose"]
    if _rests_on_assumed_rank(context, transposes):
        return
    is_private = all(edit.count_readers(node.outputs[0]) == 1 for node in path[1:])
    if not is_private and path == transposes:  # the others stay for their other readers
        edit.rewire(path[0].outputs[0], edit.inputs_of(path[-1])[0])
    for node in transposes:
        if is_private or (path == transposes and not edit.count_readers(node.outputs[0])):
            edit.remove(node)
            yield node.key


def _rests_on_assumed_rank(context: Context, transposes: list[Node]) -> bool:
    """Return whether an odd number of reversals does nothing only at a rank that is not certain."""
    if len(transposes) % 2 == 0 or any(node.attribute("perm") for node in transposes):
        return False
    return not context.analyses.exact_inference.value(transposes[0].inputs[0]).shape.has_rank


def _undone_by(
    way_back: Iterator[Node], permutation: Callable[[Node], Permutation | None]
) -> list[Node]:
    """Return the shortest start of `way_back` that leaves the axes in place, if there is one."""
    path, order = [], None
    for node in way_back:
        path.append(node)
        if node.op_type == "Transpose":
            step = permutation(node)
            if step is None or (order is not None and len(step) != len(order)):
                break
            order = step if order is None else step.then(order)
            if order.is_identity:
                return path
    return []


def _way_back(context: Context, last: Node, failed: Container[Node | None]) -> Iterator[Node]:
    """Yield `last` and the nodes before it, while they are Transposes or elementwise."""
    node: Node | None = last
    for _ in range(_MOST_STEPS):
        if node is None or node.body is not last.body or not context.edit.allows(node):
            return
        is_known = not node.domain and (node.op_type in UNARY or _ignores_order(context, node))
        is_whole = len(node.outputs) == 1 and all(node.outputs) and any(node.inputs[:1])
        if not is_known or not is_whole or node.bodies or node in failed:
            return
        yield node
        node = context.graph.producers.get(context.edit.inputs_of(node)[0])


def _ignores_order(context: Context, node: Node) -> bool:
    """Return whether a node is a Transpose, or treats each element alike, as Clip does."""
    is_random = Trait.RANDOM in context.inference.traits(node)
    return not is_random and context.result(DefaultOrder).hands_on_order(node)
