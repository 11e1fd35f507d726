"""Folding again and again, until nothing more can be folded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.result import sweep_shapes
from shapeir.collector import collection_paused
from shapeir.findings import Severity
from shapeir.graph import Body, Graph, Node
from shapeir.graph.editing import Editor
from shapeir.graph.editing.functions import function_as_graph
from shapeir.graph.functions import FunctionId, callee
from shapeir.inference import RuleBook
from shapeir.repairs.changes import Change, RepairError
from shapeir.repairs.folding.pinning import declare_pinned
from shapeir.repairs.folding.planning import Planner
from shapeir.repairs.folding.steps import (
    Reuse,
    SetConstant,
    SetTarget,
    Step,
    TakeBranch,
    make,
    own_nodes,
)
from shapeir.wording import counted

_MOST_ROUNDS = 100


def fold(graph: Graph, rules: RuleBook, sizes: Sizes) -> list[Change]:
    """Fold the shape arithmetic of a graph in place, and declare the sizes that are pinned."""
    sizes = replace(sizes, may_be_padded=True, may_override_defaults=True)
    changes: list[Change] = []
    counts: Counter[str] = Counter()
    nodes_before = _count_nodes(graph)
    with collection_paused():
        inference = sweep_shapes(graph, rules, sizes)
        for _ in range(_MOST_ROUNDS):
            _refuse_failure(inference)
            editor = Editor(graph)
            for nodes, steps in _edit(inference, editor):
                counts.update(type(step).__name__ for step in steps)
                changes += (
                    Change("fold", nodes[step.place].key, f"replaced it by its {step.branch}")
                    for step in steps
                    if isinstance(step, TakeBranch)
                )
            if not editor:
                break
            editor.apply()
            inference = inference.replay(sizes)  # which keeps in mind the caches that may be empty
        # This comes last, as `sizes` may name dims that it removes.
        editor = Editor(graph)
        declared = [*declare_pinned(inference, editor)] if sizes else []
        if editor:
            editor.apply()
    return [*declared, *changes, *_summary(counts, nodes_before, _count_nodes(graph))]


def _refuse_failure(inference: Inference) -> None:
    if inference.fails:
        errors = (finding for finding in inference.findings if finding.severity is Severity.ERROR)
        reason = next((f": {error.node}: {error.message}" for error in errors), "")
        raise RepairError(f"cannot fold a model that does not run{reason}")


def _edit(inference: Inference, editor: Editor) -> Iterator[tuple[Sequence[Node], Sequence[Step]]]:
    """Give one round of edits to the editor. Yield those of the main graph and of each function."""
    graph = inference.graph
    nodes, steps = [*own_nodes(graph.main)], Planner(inference, graph.main).steps()
    make(steps, nodes, editor)
    editor.drop_dead()
    yield nodes, steps
    for function, calls in _calls(graph).items():
        plans = [Planner(inference, call).steps() for call in calls]
        agreed = set(plans[0]).intersection(*plans[1:])
        steps = [step for step in plans[0] if step in agreed]
        twin = function_as_graph(graph, function)
        twin_editor = Editor(twin)
        make(steps, [*own_nodes(twin.main)], twin_editor)
        twin_editor.drop_dead()
        if twin_editor:
            twin_editor.apply()
            editor.set_function(function, twin)
            yield [*own_nodes(calls[0])], steps


def _calls(graph: Graph) -> dict[FunctionId, list[Body]]:
    calls: dict[FunctionId, list[Body]] = {}
    for body in graph.bodies:
        if body.owner and body.owner.is_function_call:
            calls.setdefault(callee(body.owner.proto), []).append(body)
    return calls


def _count_nodes(graph: Graph) -> tuple[int, int]:
    """Count the operators and initializers in the file, where each function stands once."""
    roots = [graph.main, *(calls[0] for calls in _calls(graph).values())]
    return sum(1 for root in roots for _ in own_nodes(root)), len(graph.stored)


def _summary(
    counts: Counter[str], before: tuple[int, int], after: tuple[int, int]
) -> Iterator[Change]:
    for kind, noun, message in (
        (SetConstant, "computed tensor", "replaced {} by constants"),
        (SetTarget, "computed target", "wrote {} of Reshape or Expand with constants"),
        (Reuse, "tensor", "replaced {} by equal ones that are computed earlier"),
    ):
        if count := counts[kind.__name__]:
            yield Change("fold", None, message.format(counted(count, noun)))
    if after[0] < before[0]:
        dropped = counted(before[0] - after[0], "node")
        yield Change("fold", None, f"dropped {dropped} of {before[0]}, which nothing needs")
    if after[1] < before[1]:
        yield Change("fold", None, f"kept {counted(after[1], 'initializer')} of {before[1]}")
