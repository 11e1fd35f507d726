"""The stages of `fix`, in their order: plain repairs, a dynamic batch, folding, and real runs."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from shapeir.analysis.batch import HAS_ERRORS
from shapeir.analysis.shapes import Sizes
from shapeir.api.options import Options
from shapeir.api.pinning import pin_implied, refusal
from shapeir.errors import OptionError
from shapeir.files import ModelFile
from shapeir.findings import Finding
from shapeir.graph import Graph
from shapeir.graph.annotation import annotate
from shapeir.graph.loading import build
from shapeir.repairs import declarations
from shapeir.repairs.changes import Change, RepairError
from shapeir.repairs.plain import Repairer

if TYPE_CHECKING:
    from shapeir.repairs.batching import BatchRepair
    from shapeir.verification.tolerance import Tolerance


@dataclass(frozen=True)
class Request:
    """What `fix` is asked, beyond the options of a check."""

    dynamic_batch: bool = False
    fold: bool = False
    verify: Tolerance | None = None


@dataclass(frozen=True)
class Fixed:
    """A repaired model that is not written yet."""

    graph: Graph
    changes: Sequence[Change]
    batch: BatchRepair | None
    verified: Sequence[str]  # what real runs have shown


def fixed(file: ModelFile, options: Options, request: Request) -> Fixed:
    """Repair the model of `file`, which is changed. Raise `RepairError` if that cannot be done."""

    def snapshot() -> ModelFile:
        return deepcopy(graph.file) if request.verify else graph.file

    graph = build(replace(file, is_copy=True))
    original, repairer = snapshot(), Repairer(graph, options)
    changes = repairer.repair()
    repaired, known = snapshot(), {error.code for error in repairer.errors()}
    batch, batched, sizes = None, None, replace(options.sizes(), batch=())
    if request.dynamic_batch:
        batch = _make_batch_dynamic(repairer, options, request)
        changes += (*batch.changes, *repairer.repair())
        batched = snapshot()
    before_folding = len(changes)
    if request.fold:
        sizes, folds = _fold(repairer, options)
        changes += folds
    for error in repairer.errors():
        if error.code not in known:
            raise RepairError(f"the result would have a new fault{_at(error)}: {error.message}")
    verified = []
    if request.verify:
        from shapeir.repairs.verifying import Comparer

        for error in repairer.errors():
            if repairer.registry.is_own_code(error.code):
                raise RepairError(f"cannot verify: a fault is left{_at(error)}: {error.message}")
        comparer = Comparer(original, repaired, repairer.registry.rules, request.verify)
        if batch and batched:
            verified.append(comparer.rows(batched, batch, sizes, is_chosen=bool(options.batch)))
        if not batch or changes[before_folding:]:
            verified.append(comparer.outputs(graph.file, sizes, batched))
    return Fixed(graph, changes, batch, verified)


def _at(finding: Finding) -> str:
    return f" at {finding.node}" if finding.node else ""


def _make_batch_dynamic(repairer: Repairer, options: Options, request: Request) -> BatchRepair:
    from shapeir.repairs.batching import make_batch_dynamic

    sizes, errors = Sizes(batch=options.sizes().batch), repairer.errors()
    batch = make_batch_dynamic(repairer.graph, repairer.registry.rules, sizes)
    if errors and batch.undecided == HAS_ERRORS:  # real runs would not get past them either
        raise RepairError(
            f"cannot make the batch dynamic: a fault is left{_at(errors[0])}: {errors[0].message}"
        )
    if batch.undecided and not request.verify:
        raise RepairError(
            f"cannot prove that the rows stay independent: {batch.undecided}; "
            "add --verify to settle that by real runs"
        )
    repairer.start_over()
    if batch.changes:
        _annotate_again(repairer, is_pinned=False)
    return batch


def _fold(repairer: Repairer, options: Options) -> tuple[Sizes, list[Change]]:
    """Fold at the given sizes, and return those with the changes."""
    from shapeir.repairs.folding import fold

    graph, rules = repairer.graph, repairer.registry.rules
    sizes, declared = _given_sizes(repairer, options), [*graph.declared.values()]
    changes = fold(graph, rules, sizes)
    if changes and (limits := _undeclared(sizes)):
        changes.append(Change("fold", None, f"the result holds only for the given {limits}"))
    repairer.start_over()
    if sizes and declared != [*graph.declared.values()]:
        _annotate_again(repairer, is_pinned=True)
    # A fold can bring two Transposes together, and without those there may be more to fold.
    while repairs := repairer.repair():
        changes += (*repairs, *fold(graph, rules, _given_sizes(repairer, options)))
        repairer.start_over()
    return sizes, changes


def _given_sizes(repairer: Repairer, options: Options) -> Sizes:
    """Return the given sizes with those that follow from them."""
    options = declarations.without_spent_dims(replace(options, batch=()), repairer.graph)
    if not options.sizes():
        return Sizes()
    report = repairer.infer(options)
    if reason := refusal(report):
        raise OptionError(
            f"the model does not work at the given sizes{_at(reason)}: {reason.message}"
        )
    return pin_implied(report).sizes


def _undeclared(sizes: Sizes) -> str:
    """Return the kinds of given sizes that folding relies on, and that no input can declare."""
    given = [*sizes.dims.values(), *(size for shape in sizes.shapes.values() for size in shape)]
    kinds = {
        "ranges": any(size is not None and size.low != size.high for size in given),
        "ties": sizes.ties,
        "values": sizes.values or sizes.value_ranges,
    }
    return " and ".join(kind for kind, is_given in kinds.items() if is_given)


def _annotate_again(repairer: Repairer, is_pinned: bool) -> None:
    """Bring the annotations that the model has in line with its new inputs."""
    graph, main = repairer.graph, repairer.graph.main
    repairer.infer(Options())
    if not is_pinned:
        declarations.forget_unconfirmed_sizes(graph)
    annotate(graph, pinned=is_pinned, adds=False)
    if graph.main is not main:  # a branch had to be shielded from the new sizes
        repairer.start_over()
