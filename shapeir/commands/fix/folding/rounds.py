"""Folding again and again, until nothing more can be folded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy

from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.result import sweep_shapes
from shapeir.collector import collection_paused
from shapeir.commands.fix.changes import Change, RepairError
from shapeir.commands.fix.folding.empty_loops import known_at_load, refuse_change, unfoldable
from shapeir.commands.fix.folding.pinning import (
    declare_outputs,
    drop_dynamic_annotations,
    pin_inputs,
)
from shapeir.commands.fix.folding.planning import FoldPlanner
from shapeir.commands.fix.folding.scalars import check_scalars, unchecked_scalars
from shapeir.commands.fix.folding.steps import (
    FoldEdit,
    Reuse,
    SetConstant,
    SetTarget,
    TakeBranch,
    make,
    own_nodes,
)
from shapeir.findings import Severity
from shapeir.graph import Body, Graph, Node
from shapeir.graph.editing import Editor
from shapeir.graph.editing.functions import function_as_graph
from shapeir.graph.functions import FunctionId, callee
from shapeir.graph.loading import build
from shapeir.inference import RuleBook
from shapeir.tensor.containers import innermost
from shapeir.wording import counted

_MOST_ROUNDS = 100
_EXACT = Sizes(exact=True)


def fold(given: Inference) -> list[Change]:
    """Fold the shape arithmetic of a graph in place, once the `given` sizes are declared in it.

    Folding itself sees only the file, and only what a runtime enforces of that.
    """
    _refuse_failure(given)
    graph, rules = given.graph, given.rules
    counts: Counter[str] = Counter()
    nodes_before = _count_nodes(graph)
    with collection_paused():
        declared = _pin(given) if given.sizes else []
        inference, changes = _rounds(graph, rules, counts)
        if (
            declared
            and (scalars := unchecked_scalars(inference))
            and _checks_stay(inference, scalars)
        ):
            checks = check_scalars(graph, scalars)
            inference, more = _rounds(graph, rules, counts)
            changes += (*checks, *more)
        if declared:
            declared += _declare_results(inference)
    return [*declared, *changes, *_summary(counts, nodes_before, _count_nodes(graph))]


def _pin(pinned: Inference) -> list[Change]:
    editor = Editor(pinned.graph)
    if not (changes := [*pin_inputs(pinned, editor)]):
        return changes
    collects = any(pinned.control.of(node).collected for node in pinned.control.owners)
    before = known_at_load(pinned.replay(_EXACT)) if collects else {}
    if not before:
        drop_dynamic_annotations(pinned, editor)
    editor.apply()
    if before:
        refuse_change(before, known_at_load(pinned.replay(_EXACT)))
    return changes


def _rounds(graph: Graph, rules: RuleBook, counts: Counter[str]) -> tuple[Inference, list[Change]]:
    """Fold until nothing changes. Return the last sweep, and the changes that name a node."""
    changes: list[Change] = []
    inference = sweep_shapes(graph, rules, _EXACT)
    for _ in range(_MOST_ROUNDS):
        if inference.fails:  # on every input, so the check of the copy reports it
            break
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
        inference = inference.replay(_EXACT)
    return inference, changes


def _checks_stay(exact: Inference, scalars: Sequence[str]) -> bool:
    """Return whether checks of these inputs outlast the folds that rely on them."""
    trial = build(deepcopy(exact.graph.file))
    check_scalars(trial, scalars)
    _rounds(trial, exact.rules, Counter())
    return all(map(trial.readers, scalars))


def _declare_results(exact: Inference) -> list[Change]:
    """Declare the sizes of the outputs that follow from the pins."""
    graph, editor = exact.graph, Editor(exact.graph)
    # A runtime only believes the declaration of an output that a node reads.
    is_read = any(node.is_operator for name in graph.main.outputs for node in graph.readers(name))
    is_static = all(innermost(kind).is_static for kind in graph.declared.values())
    plain = Sizes(may_be_padded=True)
    has_defaults = not graph.stored.keys().isdisjoint(graph.declared)
    inference = exact.replay(plain) if is_static and not (is_read or has_defaults) else exact
    if changes := [*declare_outputs(inference, editor)]:
        editor.apply()
    return changes


def _refuse_failure(inference: Inference) -> None:
    if inference.fails:
        errors = (finding for finding in inference.findings if finding.severity is Severity.ERROR)
        reason = next((f": {error.node}: {error.message}" for error in errors), "")
        raise RepairError(f"cannot fold a model that does not run{reason}")


def _edit(
    inference: Inference, editor: Editor
) -> Iterator[tuple[Sequence[Node], Sequence[FoldEdit]]]:
    """Give one round of edits to the editor. Yield those of the main graph and of each function."""
    graph, spared = inference.graph, unfoldable(inference)
    nodes, steps = [*own_nodes(graph.main)], FoldPlanner(inference, graph.main, spared).steps()
    make(steps, nodes, editor)
    editor.drop_dead()
    yield nodes, steps
    for function, calls in _calls(graph).items():
        plans = [FoldPlanner(inference, call, spared).steps() for call in calls]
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
