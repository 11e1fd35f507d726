"""Finding the baked batch, having it rewritten, and checking the result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain, islice

from onnx import helper

from shapeir.analysis.batch import Batch, batch, few_sizes
from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.batch import InputAxis, first_axis, input_axes
from shapeir.commands.fix.changes import Change, RepairError
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch, refusal
from shapeir.commands.fix.dynamic.batch.rewriting import KIND, Rewriter
from shapeir.commands.fix.dynamic.batch.search import Placement, place_batch
from shapeir.commands.fix.dynamic.batch.softmax import take_maxima_by_row
from shapeir.commands.fix.dynamic.functions import inline_functions
from shapeir.dims import Dim, Symbol, evaluate, symbol, symbols_in, symbols_of
from shapeir.dims.sets import IntegerSet
from shapeir.graph import Graph
from shapeir.graph.declarations import Names
from shapeir.graph.loading import build
from shapeir.inference import RuleBook

_CANNOT = "cannot make the batch dynamic"


@dataclass(frozen=True)
class BatchRepair:
    """What was done to give a model a dynamic batch."""

    changes: tuple[Change, ...]
    axes: tuple[tuple[str, int], ...]  # each an input and its batch axis
    dim: str
    step: int  # the size that was baked in, or 1 if the batch was dynamic already
    undecided: str | None  # why the rows of the result are not proven independent


def make_batch_dynamic(
    graph: Graph, rules: RuleBook, sizes: Sizes, name: str | None = None
) -> BatchRepair:
    """Edit a graph so that it takes any number of rows. After a `RepairError` it is of no use."""
    inference = Inference(graph, rules, Sizes(batch=sizes.batch))
    _require_working(inference, "fails in the original")
    starts = _starting_axes(inference)
    inputs = {found.input: found.axis for found in starts}
    names = [*dict.fromkeys(found.dim.name for found in starts if isinstance(found.dim, Symbol))]
    baked = {found.dim for found in starts if isinstance(found.dim, int)}
    if len(baked) > 1 or 0 in baked:
        raise RepairError(f"{_CANNOT}: its axes have the sizes {sorted(baked)}")
    step = next(iter(baked), None)
    if names:
        verdict = _judge(graph, rules, inputs)
        names = [*dict.fromkeys((*names, *verdict.tied))]
        named = [found for found in input_axes(inference.declared) if _is_among(found.dim, names)]
        inputs |= {found.input: found.axis for found in named}
        if (step := step or _only_size(inference, names)) is None:
            return BatchRepair((), (*inputs.items(),), names[0], 1, _undecided(verdict))
        pinned = dict.fromkeys(names, IntegerSet.stepping(step, step))
        inference = inference.replay(Sizes(dims=pinned))
        _require_working(inference, f"fails with a batch of {step}")
    assert step is not None
    name = names[0] if names else name or Names(inference.dims).claim("batch")
    if not sizes.batch and (held := _held_at(inference, step)):
        pinned = dict.fromkeys((*names, *held), IntegerSet.stepping(step, step))
        inference = inference.replay(Sizes(dims=pinned))
    message = "now takes the maximum of each row, which cancels in the softmax all the same"
    maxima = [
        Change(KIND, key, message) for key in take_maxima_by_row(FrozenBatch(inference, step))
    ]
    if _copy_stored_outputs(graph, step) or maxima:
        inference = Inference(graph, rules, inference.sizes)
    repair = _rewrite(FrozenBatch(inference, step), rules, inputs, name, may_add=not sizes.batch)
    return replace(repair, changes=(*maxima, *repair.changes))


def _copy_stored_outputs(graph: Graph, step: int) -> bool:
    """Put an Identity after each initializer that is an output with rows, so that it can change."""
    stored = {
        node.outputs[0]
        for node in graph.main.initializers
        if node.outputs[0] in graph.main.outputs and not node.declared
        if node.proto.dims[:1] == [step]
    }
    if stored:
        model = deepcopy(graph.file.proto)
        names = Names(chain(graph.producers, *(body.names for body in graph.bodies)))
        for tensor in model.graph.initializer:
            if (name := tensor.name) in stored:
                tensor.name = names.claim(name)
                model.graph.node.insert(0, helper.make_node("Identity", [tensor.name], [name]))
        graph.file = replace(graph.file, proto=model, is_copy=True)
        build(graph.file, graph)
    return bool(stored)


def _rewrite(
    frozen: FrozenBatch, rules: RuleBook, inputs: Mapping[str, int], name: str, may_add: bool
) -> BatchRepair:
    graph, placement = frozen.graph, place_batch(frozen, inputs, may_add)
    rewriter = Rewriter(frozen, placement, symbol(name))
    is_declared_only = _computes_its_sizes(frozen, rules, placement, name)
    rewriter.declare(is_declared_only)
    if not is_declared_only:
        rewriter.run()
    owners = (owner for node in rewriter.in_functions for owner in node.owners)
    if calls := [owner for owner in owners if owner.is_function_call]:
        message = "is replaced by the nodes of its function, which has the batch size in it"
        inlined = [Change(KIND, call.key, message) for call in dict.fromkeys(calls)]
        count = len(graph.file.proto.functions)
        inline_functions(graph, calls)
        if len(graph.file.proto.functions) == count:
            raise refusal(calls[0], "has the batch size in a function that cannot be inlined")
        again = FrozenBatch(Inference(graph, rules, frozen.inference.sizes), frozen.step)
        repair = _rewrite(again, rules, inputs, name, may_add)
        return replace(repair, changes=(*inlined, *repair.changes))
    return _finish(frozen, rules, placement, rewriter)


def _computes_its_sizes(
    frozen: FrozenBatch, rules: RuleBook, placement: Placement, name: str
) -> bool:
    """Return whether it is enough to declare the batch dynamic, as after a tool has pinned it."""
    graph = frozen.graph
    if frozen.inference.given or DROPPED in placement.places.values():
        return False
    if not any(frozen.measures(node) for name in placement.places for node in graph.readers(name)):
        return False
    twin = FrozenBatch(Inference(graph.copy(), rules, frozen.inference.sizes), frozen.step)
    rewriter = Rewriter(twin, placement, symbol(name))
    rewriter.declare(is_all=True)
    try:
        return _finish(twin, rules, placement, rewriter).undecided is None
    except RepairError:
        return False


def _finish(
    frozen: FrozenBatch, rules: RuleBook, placement: Placement, rewriter: Rewriter
) -> BatchRepair:
    """Make the edits, and check the result."""
    graph, name = frozen.graph, rewriter.sizes.batch.name
    places = {**placement.places}
    for tensor in places.keys() & graph.main.outputs:
        places[tensor] = frozen.place_in_output(tensor, places[tensor])
    expected = {
        tensor: frozen.grown(tensor, place, rewriter.sizes.batch)
        for tensor, place in places.items()
        if not graph.producers[tensor].owner
    }
    order = [node.outputs[0] for node in graph.declared]
    axes = {tensor: placement.inputs[tensor] for tensor in order if tensor in placement.inputs}
    rewriter.editor.apply()
    analyses = Analyses(graph, rules, _with_batch(axes))
    _require_working(analyses.inference, "fails with other batch sizes")
    _require_shapes(analyses.inference, expected, name)
    undecided = _undecided(analyses.get(batch))
    if undecided and (node := rewriter.operands.counting):
        raise refusal(node, "reads a constant that differs from row to row")
    return BatchRepair((*rewriter.changes,), (*axes.items(),), name, frozen.step, undecided)


def _starting_axes(inference: Inference) -> Sequence[InputAxis]:
    """Return the axes that the user gave, or else axis 0 of the first input."""
    first = first_axis(inference.graph, inference.declared)
    starts = inference.batch_axes or ([first] if first else [])
    if not starts or any(found.dim is None for found in starts):
        raise RepairError(f"{_CANNOT}: the input declares no axis for it; name one with --batch")
    if len({found.input for found in starts}) < len(starts):
        raise RepairError(f"{_CANNOT}: an input can have it on one axis only")
    return starts


def _is_among(dim: Dim | None, names: Sequence[str]) -> bool:
    return isinstance(dim, Symbol) and dim.name in names


def _only_size(inference: Inference, names: Sequence[str]) -> int | None:
    """Return the one size at which a batch that is declared dynamic works, if there is one."""
    if names[1:]:
        inference = inference.replay(Sizes(ties=dict.fromkeys(names[1:], symbol(names[0], 0))))
    dim = inference.dims[names[0]]
    assert isinstance(dim, Symbol)
    sizes = few_sizes(inference, dim)
    return sizes[-1] if sizes else None


def _held_at(inference: Inference, step: int) -> list[str]:
    """Return the dims on axis 0 of an input that only look dynamic, and work at `step` alone."""
    firsts = (found.dim for found in input_axes(inference.declared) if found.axis == 0)
    names = dict.fromkeys(dim.name for dim in firsts if isinstance(dim, Symbol))
    free = (name for name in names if isinstance(inference.dims.get(name), Symbol))
    return [name for name in free if _only_size(inference, [name]) == step]


def _with_batch(inputs: Mapping[str, int]) -> Sizes:
    return Sizes(batch=tuple(f"{name}:{axis}" for name, axis in inputs.items()))


def _judge(graph: Graph, rules: RuleBook, inputs: Mapping[str, int]) -> Batch:
    return Analyses(graph, rules, _with_batch(inputs)).get(batch)


def _undecided(verdict: Batch) -> str | None:
    """Return what stands in the way of a proof, or raise an error if the rows mix."""
    if verdict.independent:
        return None
    reason = f"{verdict.reason} (at '{verdict.node}')" if verdict.node else str(verdict.reason)
    if verdict.independent is False:
        raise RepairError(f"{_CANNOT}: {reason}")
    return reason


def _require_working(inference: Inference, problem: str) -> None:
    for fault in inference.errors:
        raise refusal(fault.node, f"{problem}; `shapeir check` shows why")


def _require_shapes(inference: Inference, expected: Mapping[str, Sequence[Dim]], name: str) -> None:
    """Raise an error unless the batch is free, and each tensor has grown just where it should."""
    dim, result = inference.dims[name], FrozenBatch(inference, 1)
    assert isinstance(dim, Symbol)
    is_free = [size for size in islice(inference.facts.values_of(dim), 4) if size][:3] == [1, 2, 3]
    for requirement in () if is_free else inference.requirements:
        if dim in symbols_in(requirement.condition):
            raise refusal(requirement.node, "still works with some batch sizes only")
    for tensor, dims in expected.items():
        if (node := inference.graph.producers.get(tensor)) is None:
            continue
        found = result.dims(tensor)
        # Formulas of other dims may be written in another way than before, and still be equal.
        plain = [pair for pair in zip(found, dims) if {*map(str, symbols_of(*pair))} <= {str(dim)}]
        differs = (
            evaluate(a, {name: n}) != evaluate(b, {name: n}) for a, b in plain for n in (1, 7)
        )
        if len(found) != len(dims) or any(differs):
            raise refusal(node, f"would give {list(found)} in place of {list(dims)}")
