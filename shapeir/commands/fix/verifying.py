"""Running a repaired model beside the model that it came from.

Wherever the original runs, the copy must give the same numbers or refuse the input, and it may
refuse only unusual input. So only what the copy itself enforces narrows what is tried.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any

from shapeir.analysis.contract.terms import format_sizes
from shapeir.analysis.shapes import Inference, Sizes, infer_shapes
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.verify.agreement import IS_RANDOM, Agreement, Comparison, varies
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.real_inputs import Arrays, ranks_of
from shapeir.commands.verify.reference import converted_feeds
from shapeir.commands.verify.rows import decided, row_comparison
from shapeir.commands.verify.runtime import RunError, new_runtime
from shapeir.commands.verify.sampling import new_batch_trials, new_length_trials, reference_trials
from shapeir.commands.verify.sessions import Run, Tensors, rounded_run
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Planner, Trial
from shapeir.commands.verify.variations import MEANINGFUL, ORDINARY, Variation
from shapeir.commands.verify.variety import Variety
from shapeir.dims import Dim
from shapeir.dims.sets import IntegerSet
from shapeir.files import ModelFile
from shapeir.graph import Graph
from shapeir.graph.loading import build
from shapeir.inference import RuleBook
from shapeir.tensor import TensorShape, Type
from shapeir.wording import counted, listed

if TYPE_CHECKING:
    from shapeir.commands.fix.dynamic import BatchRepair, Length
    from shapeir.commands.verify.runtime import Runtime

_STAND_IN = "the original as repaired to load"

_FOR_ROWS = (*MEANINGFUL, Variation.INTEGERS)
"""A batch rounds in its own way, which a row that is all padding would magnify."""

_ENOUGH_TO_VARY = 64
"""Among about this many random numbers, some differ in every run."""

_MAX_NAMED_SIZES = 4


@dataclass(frozen=True)
class Comparer:
    """Each method returns what the runs have shown, or raises `RepairError`.

    The given `sizes` add runs, for a model that needs them to run at all. They take none away.
    """

    original: ModelFile
    repaired: ModelFile  # after the plain repairs; it stands in for an original that does not load
    rules: RuleBook
    tolerance: Tolerance

    def rows(
        self,
        batched: ModelFile,
        batch: BatchRepair,
        sizes: Sizes,
        is_chosen: bool,
        lengths: Sequence[Length] = (),
    ) -> str:
        """Compare a batch with its rows. `is_chosen` says that the user named the batch axes."""
        graph, before = build(batched), infer_shapes(build(self.repaired), self.rules, Sizes())
        values = Sizes(values=sizes.values, value_ranges=sizes.value_ranges)  # the batch stays free
        old = Sizes(dims={dim.name: IntegerSet(dim.size, dim.size) for dim in lengths})
        plans = self._plans(graph, old, replace(values, dims=old.dims))
        old_batch = batch.step if batch.changes else None
        with self._runs(graph, None) as (run, reference, name):
            comparison = row_comparison(
                plans[0], [batch.dim], run, reference, self.tolerance, old_batch
            )
            for inference in plans:
                variety = Variety(inference, _FOR_ROWS, before)
                found = comparison.on(variety, new_batch_trials(inference, batch.dim, batch.step))
            shown = _shown(decided(found), f"{name}, row by row,")
            if batch.undecided and found.left_out:
                raise RepairError(
                    f"cannot verify that the rows stay independent: {batch.undecided}, and "
                    f"output '{next(iter(found.left_out))}' {IS_RANDOM}"
                )
            if old_batch == 1 and not is_chosen:
                _refuse_shared_rows(variety, found.compared, batch, run, self.tolerance)
        return shown

    def old_size(self, resized: ModelFile, sizes: Sizes, lengths: Sequence[Length]) -> str:
        """Compare a model that has new lengths with the original, which takes only the old ones."""
        names = {length.name for length in lengths}
        inputs = {name for length in lengths for name, _ in length.axes}
        others = replace(
            sizes,
            shapes={name: shape for name, shape in sizes.shapes.items() if name not in inputs},
            dims={name: size for name, size in sizes.dims.items() if name not in names},
            ties={},
        )
        return self._compared(resized, build(self.repaired), Sizes(), others, None)

    def new_sizes(self, resized: ModelFile, sizes: Sizes, lengths: Sequence[Length]) -> str:
        """Run a model at other lengths that its contract accepts. Nothing has its numbers there."""
        old = {length.name: length.size for length in lengths}
        plans = [free := self._inferred(build(resized)), *([free.replay(sizes)] if sizes else [])]
        ran: set[tuple[Dim, ...]] = set()
        with new_runtime() as runtime:
            run = _loaded(runtime, free, "the result")
            for inference in plans:
                planner, feeder = Planner(inference), Feeder(inference)
                if inference.fails or not planner.sampler.small:
                    raise RepairError(
                        "cannot verify: the result does not take the given sizes; "
                        "leave them out to see those that it takes"
                    )
                for trial in new_length_trials(planner, old):
                    try:
                        run(feeder.feeds(trial.sizes, {}))
                    except RunError as error:
                        raise RepairError(f"the result fails{trial.where}: {error}") from None
                    known = {**inference.dims, **trial.sizes}
                    ran.add(tuple(known[name] for name in old))
        ran.discard((*old.values(),))
        others = [" ".join(f"{name}={n}" for name, n in zip(old, at)) for at in sorted(ran)]
        if not others:
            raise RepairError(f"cannot verify: no size but {format_sizes(old)} can be run")
        return (
            f"the result also runs at {listed(others, most=len(others))}; "
            "the original does not, so those numbers were not compared"
        )

    def outputs(self, result: ModelFile, sizes: Sizes, batched: ModelFile | None) -> str:
        """Compare the result with the model that has the new dims, or else with the original."""
        source = build(batched or self.repaired)
        enforced = _enforced(build(result), source, sizes)
        return self._compared(result, source, enforced, sizes, batched)

    def _compared(
        self,
        result: ModelFile,
        source: Graph,
        enforced: Sizes,
        sizes: Sizes,
        batched: ModelFile | None,
    ) -> str:
        plans = self._plans(source, enforced, sizes)
        difference = self.tolerance.following(plans[0]).difference
        with self._runs(build(result), batched) as (run, reference, name):
            comparison = Comparison(run, reference, lambda _, a, b: difference(a, b), is_copy=True)
            for inference in plans:
                trials = reference_trials(inference)
                found = comparison.on(Variety(inference, [*Variation]), trials)
            if not found.mismatch:
                _refuse_lost_randomness(inference, trials, found, run, reference)
        if name == _STAND_IN and result.proto == self.repaired.proto and found.agrees:
            runs = counted(len(found.compared), "size")
            return f"the result runs at {runs}; the original does not load, so nothing was compared"
        return _shown(found, name)

    def given(self, result: ModelFile, real: Sequence[Arrays]) -> str:
        """Run the result on the user's inputs, and compare it wherever the original runs too."""
        source = self._inferred(build(self.repaired)).with_ranks(ranks_of(real))
        difference, copy = self.tolerance.following(source).difference, build(result)
        planner, feeder, compared = Planner(self._inferred(copy)), Feeder(source), 0
        with self._runs(copy, None) as (run, reference, name):
            for arrays in real:
                trial = planner.given({k: v for k, v in arrays.items() if k in _inputs(copy)})
                feeds = feeder.feeds(trial.sizes, arrays)
                try:
                    actual = run(feeds)
                except RunError as error:
                    raise RepairError(f"the result fails on the given inputs: {error}") from None
                with suppress(RunError):  # the original does not take a size that is new
                    for key, expected in reference(feeds).items():
                        is_random = source.dependence.is_random(key)
                        if phrase := not is_random and difference(actual[key], expected):
                            raise RepairError(
                                f"the result differs from {name} on the given inputs: "
                                f"output '{key}' {phrase}"
                            )
                    compared += 1
        return (
            f"the result runs on {counted(len(real), 'set')} of given inputs, and agrees with "
            f"{name} on the {compared:,} that this takes"
        )

    def rounding(
        self,
        result: ModelFile,
        sizes: Sizes,
        real: Sequence[Arrays],
        difference: Callable[[Any, Any], str | None],
    ) -> str:
        """Compare a result in float16 with the model in float32, on ordinary data."""
        inference = infer_shapes(build(self.repaired), self.rules, sizes).with_ranks(ranks_of(real))
        trials = [*map(Planner(inference).given, real), *reference_trials(inference)]
        with self._runs(build(result), None) as (run, reference, _):
            comparison = Comparison(run, reference, lambda _, a, b: difference(a, b))
            found = comparison.on(
                Variety(inference, ORDINARY), (t for t in trials if not t.unusual)
            )
        return _shown(found, "the model in float32")

    def _plans(self, graph: Graph, enforced: Sizes, given: Sizes) -> list[Inference]:
        """Return the model at all sizes that the copy takes, and at the given ones if fewer."""
        free = infer_shapes(graph, self.rules, enforced)
        if not given:
            return [free]
        narrow = free.replay(given)
        is_taken = all(narrow.dims.get(name) == size for name, size in free.pinned.items())
        if not is_taken:
            narrow = free.replay(
                replace(enforced, values=given.values, value_ranges=given.value_ranges)
            )
        is_same = narrow.dims == free.dims and narrow.sizes.values == enforced.values
        return [free] if is_same and not given.value_ranges else [free, narrow]

    @contextmanager
    def _runs(self, result: Graph, batched: ModelFile | None) -> Iterator[tuple[Run, Run, str]]:
        """Give the result, its reference, and what to call that."""
        with new_runtime() as ours, new_runtime() as theirs:
            run = _loaded(ours, self._inferred(result), "the result")
            if batched:
                name = "the model with the new dims"
                reference = _loaded(theirs, self._inferred(build(batched)), name)
            else:
                try:
                    original = self._inferred(build(self.original))
                    reference, name = rounded_run(theirs, original), "the original"
                except RunError:
                    repaired = self._inferred(build(self.repaired))
                    reference, name = _loaded(theirs, repaired, _STAND_IN), _STAND_IN
            yield run, reference, name

    def _inferred(self, graph: Graph) -> Inference:
        return infer_shapes(graph, self.rules, Sizes())


def _inputs(graph: Graph) -> dict[str, Type]:
    return {node.outputs[0]: kind for node, kind in graph.declared.items()}


def _enforced(copy: Graph, source: Graph, given: Sizes) -> Sizes:
    """Return the sizes that only the copy declares, and the values of the inputs that it lacks."""
    ours, theirs = _inputs(copy), _inputs(source)
    shapes = {
        name: tuple(IntegerSet(dim, dim) if isinstance(dim, int) else None for dim in kind)
        for name, kind in ours.items()
        if isinstance(kind, TensorShape) and kind.has_rank and kind != theirs.get(name, kind)
    }
    values = {name: numbers for name, numbers in given.values.items() if name not in ours}
    return Sizes(shapes=shapes, values=values)


def _loaded(runtime: Runtime, inference: Inference, name: str) -> Run:
    """Return the run of a model, which is fed only the inputs that it has, in their types."""
    try:
        run = rounded_run(runtime, inference)
    except RunError as error:
        raise RepairError(f"cannot verify: {name} does not load: {error}") from None
    return lambda feeds: run(converted_feeds(feeds, inference))


def _refuse_lost_randomness(
    inference: Inference, trials: Sequence[Trial], found: Agreement, run: Run, reference: Run
) -> None:
    """Refuse a copy whose output is always the same, where that of the original is random."""
    random = [name for name, reason in found.left_out.items() if reason == IS_RANDOM]
    ordinary = [trial.sizes for trial in trials if not trial.unusual]
    if not random or not ordinary:
        return
    sizes = min(ordinary, key=lambda sizes: abs(prod(sizes.values()) - _ENOUGH_TO_VARY))
    feeds = Feeder(inference).feeds(sizes, {})
    try:
        actual, expected = run(feeds), reference(feeds)
    except RunError:
        return
    for name in random:
        always_varies = all(
            Tolerance().difference(reference(feeds)[name], expected[name]) for _ in range(4)
        )
        if always_varies and not varies(run, feeds, name, actual):
            raise RepairError(f"output '{name}' is random in the original, but not in the result")


def _refuse_shared_rows(
    variety: Variety, trials: Sequence[Trial], batch: BatchRepair, run: Run, tolerance: Tolerance
) -> None:
    """Refuse a copy in which all rows share an input that looks like the data of one row.

    Such an input has a first axis of 1, and changes the numbers in the outputs but not their
    shapes. A single float is taken for a setting.
    """
    inference, batched = variety.inference, {name for name, _ in batch.axes}
    suspects = [
        name
        for name, kind in inference.declared.items()
        if name not in batched and isinstance(kind, TensorShape) and kind.has_rank and kind.rank
        if kind[0] == 1 and (kind.rank > 1 or not kind.dtype.is_float)
    ]
    for trial in [trial for trial in trials if trial.is_thorough][-1:]:
        for name in suspects:
            elements = {element.name for element in inference.input_elements.get(name, ())}
            sizes = {key: size for key, size in trial.sizes.items() if key not in elements}
            usual, *cases = variety.cases(replace(trial, sizes=sizes))
            others = (case.changed[name] for case in cases if name in case.changed)
            if any(_matters(run, usual.feeds, {name: array}, tolerance) for array in others):
                axes = " ".join(f"--batch {key}:{axis}" for key, axis in batch.axes)
                raise RepairError(
                    f"input '{name}' stays at a batch of 1 in the result, though each row depends "
                    f"on it; if all rows are meant to share it, give {axes}"
                )


def _matters(run: Run, feeds: Tensors, change: Tensors, tolerance: Tolerance) -> bool:
    """Return whether a change to the feeds gives other numbers in outputs of the same shapes."""
    try:
        before, after = run(feeds), run({**feeds, **change})
    except RunError:
        return False
    if any(getattr(before[name], "shape", 0) != getattr(after[name], "shape", 0) for name in after):
        return False
    changed = (name for name in after if tolerance.difference(after[name], before[name]))
    return any(not varies(run, feeds, name, before) for name in changed)


def _shown(found: Agreement, reference: str) -> str:
    left_out = listed(f"'{name}' {reason}" for name, reason in found.left_out.items())
    if found.agrees is True:
        sizes = {frozenset(trial.sizes.items()) for trial in found.compared}
        parts = [f"the result agrees with {reference} at {counted(len(sizes), 'size')}"]
        parts[0] += f", up to {largest}" if (largest := _largest(found.compared)) else ""
        parts += [f"tried with {', '.join([Variation.USUAL, *found.tried])}"]
        parts += [f"only the result refuses some {listed(found.refused)}"] * bool(found.refused)
        parts += [f"not compared: {left_out}"] * bool(left_out)
        return "; ".join(parts)
    if mismatch := found.mismatch:
        name = reference.rstrip(",")
        raise RepairError(f"the result differs from {name}{mismatch.where}: {mismatch.message}")
    if found.failure:
        raise RepairError(f"the result fails{found.failure.where}: {found.failure.message}")
    if found.shaped:
        runs = counted(len({frozenset(trial.sizes.items()) for trial in found.shaped}), "size")
        return f"the result has the shapes of {reference} at {runs}; not compared: {left_out}"
    if found.failed:
        trial, message = found.failed[0]
        raise RepairError(
            f"cannot verify: the original fails on generated inputs{trial.where} (--dim and "
            f"--value choose others): {message}"
        )
    raise RepairError(f"cannot verify: {left_out or 'no size was found that can be run'}")


def _largest(trials: Sequence[Trial]) -> str:
    """Return the largest size that each of the first dims had."""
    ordinary: list[Mapping[str, int]] = [trial.sizes for trial in trials if not trial.unusual]
    names = [*dict.fromkeys(name for sizes in ordinary for name in sizes)][:_MAX_NAMED_SIZES]
    return listed(f"{name}={max(s[name] for s in ordinary if name in s)}" for name in names)
