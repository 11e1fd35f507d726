"""Measuring a model, converting it, and testing the copy until it is right."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference, Sizes, infer_shapes
from shapeir.commands.fix.changes import Change, Kept, RepairError, grouped
from shapeir.commands.fix.float16.errors import Judge, Miss, suspects
from shapeir.commands.fix.float16.magnitudes import Magnitudes
from shapeir.commands.fix.float16.masks import FILL, raised_fills
from shapeir.commands.fix.float16.needs import Reason, needs_float32
from shapeir.commands.fix.float16.samples import Sample, Samples
from shapeir.commands.fix.float16.widening import widened
from shapeir.commands.fix.plain import Repairer
from shapeir.commands.fix.retyping import Plan, retyped
from shapeir.commands.verify.fills import find_fills
from shapeir.commands.verify.floats import Floats
from shapeir.commands.verify.real_inputs import Arrays, given_inputs, ranks_of
from shapeir.commands.verify.runtime import RunError, Runtime, new_runtime
from shapeir.commands.verify.sessions import model_run, rounded_run
from shapeir.files import ModelFile
from shapeir.findings import Finding
from shapeir.graph import Graph, Node
from shapeir.graph.loading import build
from shapeir.inference import Trait
from shapeir.inference.control import closure
from shapeir.pipeline import Pipeline
from shapeir.tensor import DType
from shapeir.wording import counted

KIND = "float16"

UNDONE = Change(KIND, None, "undid the float16 that the model had, with its Casts")

_MOST_ROUNDS = 8
_FEW_NODES = 32
"""More than this may stay for the error of the outputs only while most nodes are float16."""

_MOST_BRANCH_RUNS = 8

_KERNEL_CODES = ("no-kernel", "unsupported-form")


@dataclass(frozen=True)
class Conversion:
    """A model in float16, and what the choice rests on."""

    file: ModelFile
    wide: ModelFile  # what was meant: the model with float32 in place of any float16
    changes: Sequence[Change]
    kept: Sequence[Kept]
    real: Sequence[Arrays]  # the user's inputs, as the copy takes them
    left_out: Sequence[str]  # the inputs that those lack
    generated: int  # how many runs had generated inputs
    error: float  # of the worst output, as a share of its root mean square
    has_float16: bool  # whether any node computes in it


@dataclass(frozen=True)
class _Copy:
    """A model with float16 in it. Nodes go by their keys in the model in float32."""

    inference: Inference
    narrow: Set[str]  # the nodes that compute in float16
    reasons: Mapping[str, str] = field(default_factory=dict)  # why others do not
    fills: Sequence[str] = ()  # the constants that were raised


def to_float16(repairer: Repairer, real: Sequence[Arrays], sizes: Sizes) -> Conversion:
    """Return a converted copy, or raise `RepairError`. `sizes` guide the generated inputs."""
    with new_runtime() as runtime:
        return _Converter(repairer, real, sizes, runtime).converted()


class _Converter:
    def __init__(
        self, repairer: Repairer, real: Sequence[Arrays], sizes: Sizes, runtime: Runtime
    ) -> None:
        self._registry, self._runtime = repairer.registry, runtime
        self._given = self._inferred(repairer.graph.file)
        declared = self._given.declared  # folding may have removed an input
        real = [{name: arrays[name] for name in arrays if name in declared} for arrays in real]
        self._real = given_inputs(real, self._given)
        wide = widened(self._given.graph)
        self._wide = self._inferred(wide) if wide else self._given
        nodes = self._wide.graph.operators()
        self._float_nodes = [node for node in nodes if _computes(self._wide, node, DType.FLOAT)]
        sized = self._wide.replay(sizes) if sizes else self._wide
        self._sized = sized.with_ranks(ranks_of(real))
        self._magnitudes = Magnitudes(self._wide, runtime)
        self._samples = self._measured()
        self._floats = Floats(self._wide, self._magnitudes.of)
        self._masks = find_fills(self._floats)
        self._kept = needs_float32(self._floats, self._masks)
        self._kept |= dict.fromkeys(self._not_run(), Reason.NOT_RUN)
        self._known = {warning.code for warning in self._warnings(self._wide.graph)}
        self._error = 0.0

    def converted(self) -> Conversion:
        # A model that is right in float16 already changes only if that gains much.
        given = self._as_given()
        if given and 2 * len(given.narrow) >= len({*self._float_nodes} - {*self._kept}):
            return self._conversion(given, [])
        copy = self._right_copy()
        if given and copy.narrow <= given.narrow:
            return self._conversion(given, [])
        return self._conversion(copy, [*self._changes(copy)])

    def _right_copy(self) -> _Copy:
        misses = 0
        while True:
            copy = self._narrowed()
            if self._keep_warned(copy):
                continue
            if not (miss := self._miss(copy)):
                return copy
            self._keep_suspects(copy, miss, misses)
            misses += 1

    def _measured(self) -> list[Sample]:
        """Measure the model on ordinary samples. Return those, and a few at the edges."""
        try:
            maker = Samples(self._sized, model_run(self._runtime, self._wide.graph))
        except RunError as error:
            raise RepairError(
                f"cannot convert to float16: the model does not load: {error}"
            ) from None
        samples = maker.given(self._real) if self._real else maker.generated()
        for sample in samples:
            self._magnitudes.measure(sample.feeds)
        others, runs = maker.others(), 0
        while (missing := len(self._not_run())) and runs < _MOST_BRANCH_RUNS:
            if (other := next(others, None)) is None:
                break
            runs += 1
            self._magnitudes.measure(other.feeds, only_new=True)
            if len(self._not_run()) < missing:
                samples.append(other)
        return [*samples, *maker.edges(samples[0])]

    def _narrowed(self) -> _Copy:
        source, fills = self._wide, raised_fills(self._wide.graph, self._masks.fills)
        kept = {node.key: reason.value for node, reason in self._kept.items()}
        kept |= {node.key: "it is an input" for node in source.graph.declared}
        plan = Plan(source, DType.FLOAT, DType.FLOAT16, lambda each: kept.get(each.node.key))
        reasons = {node.key: reason for node, reason in plan.kept.items()}
        narrow = {
            node.key
            for node in self._float_nodes
            if DType.FLOAT16 in map(plan.dtype, filter(None, node.outputs))
        }
        return _Copy(self._inferred(retyped(plan, _rounded, fills)), narrow, reasons, [*fills])

    def _not_run(self) -> list[Node]:
        return [n for n in self._float_nodes if self._magnitudes.seen.isdisjoint(n.outputs)]

    def _as_given(self) -> _Copy | None:
        """Return the model itself, if it computes in float16 and passes every test of a copy."""
        given = self._given
        if given is self._wide or _has_round_trip(given):
            return None
        pairs = zip(_without_casts(given.graph), _without_casts(self._wide.graph))
        copy = _Copy(given, {twin.key for n, twin in pairs if _computes(given, n, DType.FLOAT16)})
        if not copy.narrow or any(node.key in copy.narrow for node in self._kept):
            return None
        with suppress(RepairError):  # it does not load
            if not self._new_warnings(copy) and not self._miss(copy):
                return copy
        return None

    def _new_warnings(self, copy: _Copy) -> list[Finding]:
        found = self._warnings(copy.inference.graph)
        return [warning for warning in found if warning.code not in self._known]

    def _keep_warned(self, copy: _Copy) -> bool:
        """Keep the nodes of any new warning in float32. Return whether there were any."""
        count = len(self._kept)
        for found in self._new_warnings(copy):
            reason = Reason.KERNEL if found.code in _KERNEL_CODES else Reason.WARNING
            for key in (found.node, *found.related):
                if key and key in copy.narrow:
                    self._kept.setdefault(self._wide.graph.node(key), reason)
        return len(self._kept) > count

    def _miss(self, copy: _Copy) -> Miss | None:
        with new_runtime() as runtime:  # its folder may get a copy of the weights
            try:
                model_run(runtime, copy.inference.graph, optimised=True)
                judge = Judge(self._wide, rounded_run(runtime, copy.inference))
            except RunError as error:
                raise RepairError(f"the copy in float16 does not load: {error}") from None
            miss = next(filter(None, map(judge.miss, self._samples)), None)
        self._error = judge.worst
        return miss

    def _keep_suspects(self, copy: _Copy, miss: Miss, misses: int) -> None:
        """Keep in float32 where the error starts, and more of what leads there each time."""
        worst = suspects(self._wide, copy.inference, miss.sample, self._runtime)[: 2**misses]
        floats, producers = self._floats, self._wide.graph.producers

        def makers(node: Node) -> Iterator[Node]:
            return (producers[name] for name in floats.operands(node))

        leading = (node for node in closure(worst, makers) if node.key in copy.narrow)
        added = [node for node in leading if node not in self._kept][: 3 * 2**misses]
        blamed = len(added) + [*self._kept.values()].count(Reason.ERROR)
        is_futile = blamed > max(_FEW_NODES, len(copy.narrow) - len(added))
        read = {name for node in worst for name in floats.operands(node)}
        met = [fill for fill, region in self._masks.fills.items() if not read.isdisjoint(region)]
        if not (added or met) or is_futile or misses == _MOST_ROUNDS:
            start = f"; the error starts at {worst[0].key}" if worst else ""
            raise RepairError(f"cannot convert to float16: {miss.message}{start}")
        self._kept |= dict.fromkeys(() if met else added, Reason.ERROR)
        for fill in met:  # its exact value matters after all
            self._kept |= dict.fromkeys(floats.around(self._masks.fills.pop(fill)), Reason.MASK)

    def _conversion(self, copy: _Copy, changes: Sequence[Change]) -> Conversion:
        wide = (node for node in self._float_nodes if node.key not in copy.narrow)
        why = {n: str(self._kept.get(n) or copy.reasons.get(n.key, Reason.GIVEN)) for n in wide}
        generated = len(self._samples) - len(self._real)
        files = copy.inference.graph.file, self._wide.graph.file
        kept = grouped(DType.FLOAT, why)
        needed = (node.outputs[0] for node in self._given.graph.inputs)
        left_out = [name for name in needed if any(name not in arrays for arrays in self._real)]
        return Conversion(
            *files, changes, kept, self._real, left_out, generated, self._error, bool(copy.narrow)
        )

    def _changes(self, copy: _Copy) -> Iterator[Change]:
        if self._wide is not self._given:
            yield UNDONE
        if copy.narrow:
            every = counted(len(self._float_nodes), "float node")
            yield Change(KIND, None, f"float16 in {len(copy.narrow):,} of {every}")
        before, after = _float32_bytes(self._wide), _float32_bytes(copy.inference)
        if after < before:
            yield Change(KIND, None, f"halved {1 - after / before:.1%} of the float32 weights")
        for name in copy.fills:
            key = self._wide.graph.producers[name].key
            yield Change(KIND, key, f"the fill of a mask is now {FILL:g}")

    def _warnings(self, graph: Graph) -> list[Finding]:
        """Return what `check` fears. Its notes count too, since data can make them come true."""
        return [*Pipeline(self._registry, ["numerics", "runtime-support"]).run(graph).findings]

    def _inferred(self, file: ModelFile) -> Inference:
        """Return the shapes of a copy of a model."""
        return infer_shapes(build(deepcopy(file)), self._registry.rules, Sizes())


def _rounded(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float16)


def _computes(inference: Inference, node: Node, dtype: DType) -> bool:
    """Return whether a node works out a tensor of that type. A Cast or a Constant does not."""
    if node.bodies or node.operator == "Constant" or Trait.CASTS in inference.traits(node):
        return False
    return any(inference.value(name).shape.dtype is dtype for name in node.outputs if name)


def _without_casts(graph: Graph) -> Iterator[Node]:
    return (node for node in graph.operators() if node.operator != "Cast")


def _has_round_trip(inference: Inference) -> bool:
    """Return whether a Cast to float32 undoes a Cast from float32."""
    graph = inference.graph
    for cast in graph.operators("Cast"):
        first = graph.producers[cast.inputs[0]]
        names = (*first.inputs, *cast.inputs, *cast.outputs)
        dtypes = [inference.value(name).shape.dtype for name in names]
        if first.op_type == "Cast" and dtypes == [DType.FLOAT, DType.FLOAT16, DType.FLOAT]:
            return True
    return False


def _float32_bytes(inference: Inference) -> int:
    graph = inference.graph
    shapes = (graph.shape(name) for name in graph.producers if graph.tensor(name).is_constant)
    wide = (shape for shape in shapes if shape.dtype is DType.FLOAT and shape.is_static)
    return sum(4 * prod(dim for dim in shape if isinstance(dim, int)) for shape in wide)
