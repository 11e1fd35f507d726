"""The data that decides which nodes need float32."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.verify.real_inputs import Arrays
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sampling import reference_trials
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.trials import Planner, Trial
from shapeir.commands.verify.variations import ORDINARY, Variation
from shapeir.commands.verify.variety import Variety
from shapeir.errors import OptionError

_MAX_ROOMY_BYTES = 1 << 28
"""What all tensors together may take at a size that is larger than it must be."""

_MAX_OTHER_TRIALS = 40

_EDGES = (Variation.ZEROS, Variation.LEFT_PADDED, Variation.EMPTY_MASKS)


@dataclass(frozen=True)
class Sample:
    """The feeds of one run, and the outputs in float32."""

    trial: Trial
    feeds: Tensors
    outputs: Tensors
    is_edge: bool = False  # such as a row of padding: its results need only stay finite


class Samples:
    """Makes samples with `run`, which is the model in float32."""

    def __init__(self, inference: Inference, run: Run) -> None:
        self._inference, self._run, self._planner = inference, run, Planner(inference)
        self._failure = "no size was found that can be run"

    def given(self, real: Sequence[Arrays]) -> list[Sample]:
        """Return a sample for each of the user's runs."""
        samples, variety = [], Variety(self._inference, ())
        for trial in map(self._planner.given, real):
            feeds = next(variety.cases(trial)).feeds
            try:
                samples.append(Sample(trial, feeds, self._run(feeds)))
            except RunError as error:
                raise RepairError(
                    f"the model fails on the given inputs{trial.where}: {error}"
                ) from None
        if not any(array.size for arrays in real for array in arrays.values()):
            raise RepairError("cannot convert to float16: the given inputs are empty")
        if all(_is_all_nan(sample.outputs) for sample in samples):
            raise RepairError("cannot convert to float16: the given inputs make every output NaN")
        return samples

    def generated(self) -> list[Sample]:
        """Return ordinary samples at a small size, and at a larger one if that is cheap."""
        planner, sampler = self._planner, self._planner.sampler
        small = [sizes for sizes in sampler.small if self._is_cheap(sizes)] or sampler.small[:1]
        roomy = [sample.sizes for sample in sampler.roomy() if self._is_cheap(sample.sizes)]
        sizes = [each for each in (*small[-1:], *roomy) if not planner.excess(each, is_least=True)]
        trials = [Trial(SampleKind.SMALL, each, is_thorough=True) for each in sizes]
        samples = [*self._made(trials[:1], (*ORDINARY, Variation.RESERVED))]
        samples += self._made(trials[1:], [Variation.VARIED])
        if samples := samples or [*islice(self.others(), 2)]:
            return samples
        raise RepairError(
            f"cannot convert to float16 without a run; give real inputs with --inputs: "
            f"{self._failure}"
        )

    def others(self) -> Iterator[Sample]:
        """Yield ordinary samples at other sizes and values, which may take other branches."""
        trials = (trial for trial in reference_trials(self._inference) if not trial.unusual)
        cheap = (trial for trial in trials if self._is_cheap(trial.sizes))
        return self._made(islice(cheap, _MAX_OTHER_TRIALS), ORDINARY)

    def edges(self, like: Sample) -> list[Sample]:
        """Return samples with zeros and with rows of padding, at the sizes of another."""
        trial = Trial(SampleKind.SMALL, like.trial.sizes, is_thorough=True)
        return [*self._made([trial], _EDGES)]

    def _made(self, trials: Iterable[Trial], variations: Sequence[Variation]) -> Iterator[Sample]:
        variety = Variety(self._inference, variations)
        for trial in trials:
            with suppress(OptionError):  # only the user can give such an input
                for case in variety.cases(trial):
                    if case.variation not in variations:
                        continue
                    try:
                        outputs = self._run(case.feeds)
                    except RunError as error:
                        self._failure = f"the model fails on generated inputs{trial.where}: {error}"
                        continue
                    yield Sample(trial, case.feeds, outputs, case.variation in _EDGES)

    def _is_cheap(self, sizes: Tensors) -> bool:
        return self._planner.tensor_bytes(sizes)[1] <= _MAX_ROOMY_BYTES


def _is_all_nan(outputs: Tensors) -> bool:
    arrays = (output for output in outputs.values() if isinstance(output, np.ndarray))
    floats = [array for array in arrays if array.dtype.kind == "f" and array.size]
    return bool(floats) and all(np.isnan(array).all() for array in floats)
