"""Finding the one reading of the file that works at other sizes, and checking the result."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from shapeir.analysis.contract import Contract
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.batch import input_axes
from shapeir.commands.fix.changes import Change, RepairError
from shapeir.commands.fix.dynamic.constants import Constants
from shapeir.commands.fix.dynamic.frozen import Frozen
from shapeir.commands.fix.dynamic.functions import inline_functions
from shapeir.commands.fix.dynamic.lengths.demands import InFunctionError
from shapeir.commands.fix.dynamic.lengths.meetings import SameLengthError
from shapeir.commands.fix.dynamic.lengths.plan import DoubtError, Factors, OldSizes, Plan, refusal
from shapeir.commands.fix.dynamic.lengths.planning import Planner
from shapeir.commands.fix.dynamic.lengths.rewriting import KIND, Rewriter
from shapeir.commands.fix.wanted import WantedAxis
from shapeir.dims import Dim, Symbol, symbol
from shapeir.dims.sets import IntegerSet
from shapeir.graph import Graph
from shapeir.graph.declarations import Names
from shapeir.inference import RuleBook

_MOST_READINGS = 64


@dataclass(frozen=True)
class Length:
    """A dim that was made dynamic."""

    name: str
    size: int  # in the original
    axes: tuple[tuple[str, int], ...]  # each an input and an axis that is declared with the name


@dataclass(frozen=True)
class LengthRepair:
    """What was done to make some axes dynamic."""

    changes: tuple[Change, ...]  # a constant that became a formula has the kind "formula"
    lengths: tuple[Length, ...]


def make_lengths_dynamic(
    graph: Graph, rules: RuleBook, wanted: Sequence[WantedAxis]
) -> LengthRepair:
    """Edit a graph so that it takes other sizes. After a `RepairError` it is of no use."""
    frozen = _frozen(graph, rules, wanted)
    named = _named(frozen, wanted)
    try:
        plan, rewriter = _with_equal_lengths(Constants(frozen), named)
    except InFunctionError:
        inlined = _inline(graph)
        repair = make_lengths_dynamic(graph, rules, wanted)
        return replace(repair, changes=(*inlined, *repair.changes))
    inputs = [node.outputs[0] for node in graph.inputs]
    lengths = [
        Length(name, size, (*_axes_of(plan, inputs, symbol(name)),))
        for name, size in plan.old.sizes.items()
    ]
    main = [name for name in plan.orders if not graph.producers[name].owner]
    expected = {name: plan.dims(name) for name in main}
    rewriter.editor.apply()
    _require_shapes(graph, rules, plan.old, expected, inputs)
    return LengthRepair((*rewriter.changes,), (*lengths,))


def _frozen(graph: Graph, rules: RuleBook, wanted: Sequence[WantedAxis]) -> Frozen:
    """Return the model at its old sizes, also those of dims that only look dynamic."""
    inference = Inference(graph, rules, Sizes())
    dims = (inference.value(axis.input).shape[axis.axis] for axis in wanted)
    if names := [dim.name for dim in dims if isinstance(dim, Symbol)]:
        found = Contract(inference)
        inference = inference.replay(Sizes(dims={name: found.sizes_of(name) for name in names}))
    for fault in inference.errors:
        raise refusal(fault.node, "fails in the original; `shapeir check` shows why")
    return Frozen(inference)


def _named(frozen: Frozen, wanted: Sequence[WantedAxis]) -> list[WantedAxis]:
    """Return the axes in the order of the inputs, and each with a name."""
    inputs, declared = [node.outputs[0] for node in frozen.graph.inputs], frozen.inference.declared
    names = Names([*frozen.inference.dims, *(axis.name for axis in wanted if axis.name)])
    old = {found[:2]: found.dim for found in input_axes(declared)}
    named: dict[tuple[str, int], str] = {}
    for given in wanted:
        dims = frozen.dims(given.input)
        if given.input not in inputs:
            raise RepairError(f"cannot make {given} dynamic: its default value has a fixed size")
        if dims[given.axis] in (0, 1):
            raise RepairError(
                f"cannot make {given} dynamic: at a size of {dims[given.axis]}, the file does not "
                "show where the axis goes; export the model at a larger size"
            )
        if isinstance(own := old[given[:2]], Symbol):
            alike = (axis for axis, dim in old.items() if dim == own and axis[0] in inputs)
            named |= dict.fromkeys(alike, given.name or own.name)
        else:
            named[given[:2]] = given.name or names.claim(_usual_name(len(dims), given.axis))
    return [WantedAxis(*axis, named[axis]) for axis in old if axis in named]


def _usual_name(rank: int, axis: int) -> str:
    return ("height", "width")[axis - 2] if rank == 4 and axis > 1 else "length"


def _axes_of(plan: Plan, inputs: Sequence[str], dim: Dim) -> list[tuple[str, int]]:
    return [(name, at) for name in inputs for at, own in enumerate(plan.dims(name)) if own == dim]


def _with_equal_lengths(constants: Constants, named: Sequence[WantedAxis]) -> tuple[Plan, Rewriter]:
    """Find the reading, and give one name to the axes that turn out to be the same."""
    while True:
        try:
            return _only_reading(constants, named)
        except SameLengthError as error:
            kept, dropped = dict.fromkeys(axis.name for axis in named if axis.name in error.names)
            named = [axis._replace(name=kept) if axis.name == dropped else axis for axis in named]


def _only_reading(constants: Constants, named: Sequence[WantedAxis]) -> tuple[Plan, Rewriter]:
    """Try each way to answer the open questions. Just one may lead to a model that works."""
    sizes: dict[str, int] = {}
    starts: dict[str, dict[int, Factors]] = {}
    for axis in named:
        size = constants.frozen.dims(axis.input)[axis.axis]
        assert axis.name and isinstance(size, int)
        if sizes.setdefault(axis.name, size) != size:
            raise RepairError(
                f"cannot make {axis} dynamic: it is {size}, and '{axis.name}' is {sizes[axis.name]}"
            )
        starts.setdefault(axis.input, {})[axis.axis] = (symbol(axis.name),)
    pending: list[dict[Hashable, int]] = [{}]
    found: tuple[Plan, Rewriter, Mapping[Hashable, int]] | None = None
    errors, old = list[Exception](), OldSizes(sizes)
    for _ in range(_MOST_READINGS):
        answers = pending.pop()
        planner = Planner(constants, old, starts, answers)
        try:
            plan = planner.plan()
            rewriter = Rewriter(plan)
            rewriter.run()
        except (RepairError, SameLengthError) as error:
            errors.append(error)
        else:
            if found and found[1].changes != rewriter.changes:
                for key, choice in planner.choices.items():
                    if answers.get(key, 0) != found[2].get(key, 0):
                        raise refusal(choice.node, choice.question)
            found = found or (plan, rewriter, answers)
        settled = {**answers}
        for key, choice in planner.choices.items():
            if key not in settled:
                pending += [{**settled, key: answer} for answer in range(1, choice.readings)]
                settled[key] = 0
        if not pending:
            break
    else:
        choice = next(iter(planner.choices.values()))
        raise refusal(choice.node, choice.question)
    doubts = [error for error in errors if isinstance(error, DoubtError)]
    if found is None or doubts:
        raise (doubts or errors)[0]
    return found[:2]


def _inline(graph: Graph) -> list[Change]:
    calls = [node for node in graph.main.walk() if node.is_function_call]
    message = "is replaced by the nodes of its function, so that their sizes can change"
    changes = [Change(KIND, call.key, message) for call in calls if not call.body.in_function]
    inline_functions(graph, calls)
    for node in graph.main.walk():
        if node.is_function_call:
            raise refusal(node, "has a size in a function that cannot be inlined")
    return changes


def _require_shapes(
    graph: Graph,
    rules: RuleBook,
    old: OldSizes,
    expected: Mapping[str, Sequence[Dim]],
    inputs: Sequence[str],
) -> None:
    """Infer the copy at the old sizes and at others. Where it runs, its shapes are as planned."""
    for sample in (old.of, *old.samples[1:]):
        declared = {dim for name in inputs for dim in expected.get(name, ()) if old.grows(dim)}
        sizes = {str(dim): size for dim in declared if isinstance(size := sample(dim), int)}
        if min(sizes.values()) < 1:
            continue
        dims = {name: IntegerSet.stepping(size, size) for name, size in sizes.items()}
        copy = Frozen(Inference(graph, rules, Sizes(dims=dims)))
        if errors := copy.inference.errors:
            if sample is old.of:
                raise refusal(errors[0].node, f"would fail: {errors[0].message}")
            continue
        for name, planned in expected.items():
            wanted, found = [*map(sample, planned)], [*copy.dims(name)]
            pairs = zip(wanted, found)
            if any(isinstance(a, int) and isinstance(b, int) and 0 < a != b for a, b in pairs):
                raise refusal(graph.producers[name], f"would give {found} in place of {wanted}")
        if sample is not old.of:
            return
