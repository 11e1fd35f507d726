"""The stages of `fix`, in their order: plain repairs, dynamic sizes, folding, and other types."""

from __future__ import annotations

from collections.abc import Container, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

from shapeir.analysis.batch import HAS_ERRORS
from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.tracing import suspicions
from shapeir.commands.fix import declarations
from shapeir.commands.fix.changes import Change, Kept, RepairError
from shapeir.commands.fix.plain import Repairer
from shapeir.commands.fix.wanted import WantedAxis, frozen_axes
from shapeir.errors import OptionError
from shapeir.files import ModelFile
from shapeir.findings import Finding, Severity
from shapeir.findings.structure import EXTERNAL_DATA
from shapeir.graph import Graph, branches
from shapeir.graph.annotation import annotate
from shapeir.graph.loading import build
from shapeir.graph.type_writer import TypeWriter
from shapeir.session.options import Options
from shapeir.session.pinning import only_pins, pin_implied, refusal
from shapeir.tensor import DType

if TYPE_CHECKING:
    from shapeir.commands.fix.dynamic import BatchRepair, Length, LengthRepair
    from shapeir.commands.fix.float16 import Conversion
    from shapeir.commands.verify.real_inputs import Arrays, Inputs
    from shapeir.commands.verify.tolerance import Tolerance

_MOST_NARROWINGS = 3
"""Narrowing can leave more to fold, such as two equal Casts, and that more to narrow."""

_Traced: TypeAlias = frozenset[str] | None
"""If some dims were pinned, the nodes that seemed to hold a traced size before that."""


@dataclass(frozen=True)
class Request:
    """What `fix` is asked, beyond the options of a check."""

    dynamic_batch: bool = False
    fold: bool = False
    dynamic: Sequence[WantedAxis] = ()
    float16: bool = False
    int32: bool = False
    pins: Sizes = field(default_factory=Sizes)  # from the flags of this call, never from a config
    verify: Tolerance | None = None
    inputs: Sequence[Inputs] = ()  # real ones, for the runs


@dataclass(frozen=True)
class Fixed:
    """A repaired model that is not written yet."""

    graph: Graph
    changes: Sequence[Change]
    batch: BatchRepair | None
    verified: Sequence[str]  # what real runs have shown
    traced: _Traced = None
    lengths: Sequence[Length] = ()
    float16: Conversion | None = None
    kept: Sequence[Kept] = ()  # what stays in a type that was to be narrowed


def fixed(file: ModelFile, options: Options, request: Request) -> Fixed:
    """Repair the model of `file`, which is changed. Raise `RepairError` if that cannot be done."""

    def snapshot() -> ModelFile:
        return deepcopy(graph.file) if request.verify else graph.file

    graph = build(replace(file, is_copy=True))
    original, repairer = snapshot(), Repairer(graph, options)
    changes = repairer.repair()
    changes += _mend_casts(repairer) if request.float16 and repairer.errors() else ()
    real = _real_inputs(repairer, request.inputs)
    repaired, known = snapshot(), {error.code for error in repairer.errors()}
    batch, batched, sizes = None, None, replace(options.sizes(), batch=())
    lengths: Sequence[Length] = ()
    if request.dynamic:
        wanted = frozen_axes(request.dynamic, repairer.infer(Sizes()).contract)
        request = replace(request, dynamic=wanted)
        repairer.start_over()
    if request.dynamic_batch or request.dynamic:
        resized, batch = _make_dynamic(repairer, options, request)
        lengths = resized.lengths
        changes += (*resized.changes, *(batch.changes if batch else ()), *repairer.repair())
        batched = snapshot()
    before_folding, traced = len(changes), None
    if request.fold:
        folds, traced = _fold(repairer, request.pins)
        changes += folds
    kept: list[Kept] = []
    if request.int32:
        narrowed, kept = _narrow_integers(repairer, request.fold)
        changes += narrowed
    _refuse_new_faults(repairer, known)
    verified = []
    if request.verify and (changes or not request.float16):
        from shapeir.commands.fix.verifying import Comparer

        _refuse_faults(repairer, "verify")
        comparer = Comparer(original, repaired, repairer.registry.rules, request.verify)
        if batch and batched:
            verified.append(comparer.rows(batched, batch, sizes, bool(options.batch), lengths))
        if lengths and batched:
            verified += [] if batch else [comparer.old_size(batched, sizes, lengths)]
            verified.append(comparer.new_sizes(batched, sizes, lengths))
        if not batched or changes[before_folding:]:
            verified.append(comparer.outputs(graph.file, sizes, batched))
        if real:
            verified.append(comparer.given(graph.file, real))
    result = Fixed(graph, changes, batch, verified, traced, lengths, kept=kept)
    return _in_float16(result, repairer, request, real, sizes) if request.float16 else result


def _refuse_faults(repairer: Repairer, action: str, but: Container[str] = ()) -> None:
    for error in repairer.errors():
        if repairer.registry.is_own_code(error.code) and error.code not in but:
            raise RepairError(f"cannot {action}: a fault is left{_at(error)}: {error.message}")


def _refuse_new_faults(repairer: Repairer, known: Container[str]) -> None:
    for error in repairer.errors():
        if error.code not in known:
            raise RepairError(f"the result would have a new fault{_at(error)}: {error.message}")


def _real_inputs(repairer: Repairer, inputs: Sequence[Inputs]) -> Sequence[Arrays]:
    if not inputs:
        return ()
    from shapeir.commands.verify.real_inputs import given_inputs

    return given_inputs(inputs, Inference(repairer.graph, repairer.registry.rules, Sizes()))


def _mend_casts(repairer: Repairer) -> list[Change]:
    """Take the float16 out of a model with faults, as a converter may have made them."""
    from shapeir.commands.fix.float16 import UNDONE, widened

    if not (wide := widened(repairer.graph)):
        return []
    build(wide, repairer.graph)
    repairer.start_over()
    return [UNDONE, *repairer.repair()]


def _in_float16(
    result: Fixed, repairer: Repairer, request: Request, real: Sequence[Arrays], sizes: Sizes
) -> Fixed:
    """Convert last, so that the runs see the sizes and the nodes that the copy has."""
    from shapeir.commands.fix.float16 import difference, to_float16
    from shapeir.commands.fix.verifying import Comparer

    _refuse_faults(repairer, "convert to float16")
    known = {error.code for error in repairer.errors()}
    verified = [f"before float16, {line}" for line in result.verified]
    if request.pins:  # the inputs now declare them
        sizes = Sizes(value_ranges=sizes.value_ranges)
    conversion = to_float16(repairer, real, sizes)
    build(conversion.file, repairer.graph)
    repairer.start_over()
    made = (change for change in conversion.changes if change not in result.changes)
    changes = [*result.changes, *made, *repairer.repair()]
    _refuse_new_faults(repairer, known)
    if tolerance := request.verify:
        wide, rules = conversion.wide, repairer.registry.rules
        differs = (
            tolerance.allowing([DType.FLOAT16]).difference if tolerance.is_given else difference
        )
        comparer = Comparer(wide, wide, rules, tolerance)
        verified.append(comparer.rounding(result.graph.file, sizes, conversion.real, differs))
    kept = [*result.kept, *conversion.kept]
    return replace(result, changes=changes, verified=verified, kept=kept, float16=conversion)


def _at(finding: Finding) -> str:
    return f" at {finding.node}" if finding.node else ""


def _make_dynamic(
    repairer: Repairer, options: Options, request: Request
) -> tuple[LengthRepair, BatchRepair | None]:
    from shapeir.commands.fix.dynamic import make_dynamic

    sizes, errors = Sizes(batch=options.sizes().batch), repairer.errors()
    rows = sizes if request.dynamic_batch else None
    resized, batch = make_dynamic(repairer.graph, repairer.registry.rules, request.dynamic, rows)
    undecided = batch and batch.undecided
    if errors and undecided == HAS_ERRORS:  # real runs would not get past them either
        raise RepairError(
            f"cannot make the batch dynamic: a fault is left{_at(errors[0])}: {errors[0].message}"
        )
    if undecided and not request.verify:
        raise RepairError(
            f"cannot prove that the rows stay independent: {undecided}; "
            "add --verify to settle that by real runs"
        )
    repairer.start_over()
    if resized.changes or (batch and batch.changes):
        _annotate_again(repairer)
    return resized, batch


def _fold(repairer: Repairer, pins: Sizes) -> tuple[list[Change], _Traced]:
    """Fold at the sizes of this call."""
    from shapeir.commands.fix.folding import fold

    graph = repairer.graph
    pinned, traced = _pinned(repairer, pins), None
    if pins and not all(isinstance(size, int) for size in pinned.dims.values()):
        found = Analyses.of(pinned).at(Sizes()).get(suspicions)
        traced = frozenset(entry.node.key for entry in found if entry.kind == "size")
    declared = [*graph.declared.values()]
    changes = fold(pinned)
    repairer.start_over()
    if "If" in graph.by_type and declared != [*graph.declared.values()]:
        _shield_branches(repairer)
    # A fold can bring two Transposes together, and without those there may be more to fold.
    while repairs := repairer.repair():
        changes += (*repairs, *fold(_pinned(repairer, Sizes())))
        repairer.start_over()
    return changes, traced


def _narrow_integers(repairer: Repairer, folds: bool) -> tuple[list[Change], list[Kept]]:
    from shapeir.commands.fix.int32 import narrow_integers

    _refuse_faults(repairer, "narrow to int32", but=[EXTERNAL_DATA.name])
    changes: list[Change] = []
    for _ in range(_MOST_NARROWINGS):
        narrowed, kept = narrow_integers(repairer.infer(Sizes()).inference)
        repairer.start_over()
        changes += (*narrowed, *repairer.repair())
        if not (narrowed and folds and (folded := _fold(repairer, Sizes())[0])):
            break
        changes += folded
    return changes, kept


def _pinned(repairer: Repairer, pins: Sizes) -> Inference:
    """Return the model at the sizes that are pinned, and at those that follow from them."""
    report = repairer.infer(pins)
    if not pins:
        return report.inference
    reason = refusal(report)
    pinned = report.inference if reason else pin_implied(only_pins(report.inference))
    errors = (found for found in pinned.findings if found.severity is Severity.ERROR)
    if reason := reason or (next(errors) if pinned.fails else None):
        raise OptionError(
            f"the model does not work at the given sizes{_at(reason)}: {reason.message}"
        )
    return pinned


def _shield_branches(repairer: Repairer) -> None:
    """Hide the pinned sizes from each branch that would stop the load if it knew them."""
    repairer.infer(Sizes())
    if hazards := [*branches.hazards(repairer.graph, TypeWriter().proto)]:
        branches.shield(repairer.graph, hazards)
    repairer.start_over()


def _annotate_again(repairer: Repairer) -> None:
    """Bring the annotations that the model has in line with its new inputs."""
    graph, main = repairer.graph, repairer.graph.main
    repairer.infer(Sizes())
    declarations.forget_unconfirmed_sizes(graph)
    annotate(graph, adds=False)
    if graph.main is not main:  # a branch had to be shielded from the new sizes
        repairer.start_over()
