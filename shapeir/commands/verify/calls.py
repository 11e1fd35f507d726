"""`verify`, with all its stages."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.shapes import Inference
from shapeir.commands.extract.folder import Folder
from shapeir.commands.extract.reproducers import Runs, with_reproducers
from shapeir.commands.verify.backends.choosing import Backend, backend_named
from shapeir.commands.verify.cut_reference import same_piece
from shapeir.commands.verify.figures import Figures
from shapeir.commands.verify.peak import judge_peak
from shapeir.commands.verify.real_inputs import Arrays, Inputs, given_inputs, ranks_of
from shapeir.commands.verify.reference import error_trace
from shapeir.commands.verify.runtime import RunError, new_runtime, runtime_version
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Track, quietly
from shapeir.commands.verify.value_checks import Function, Numbers
from shapeir.commands.verify.verifier import COMPLETED, Verification, Verifier
from shapeir.errors import OptionError, UnreadableModelError
from shapeir.files import ModelSource, read_model
from shapeir.findings import Finding
from shapeir.findings.runs import RUN_FAILED
from shapeir.graph import Graph
from shapeir.graph.provenance import source_of
from shapeir.session.calls import analyse
from shapeir.session.gate import Judged, Verdict
from shapeir.session.options import Keywords, Options
from shapeir.session.paths import PathLike
from shapeir.session.report import Report
from shapeir.session.settings import Settings
from shapeir.session.spellings import parse_bytes, texts_of
from shapeir.session.verdicts import faults_of, verdict_on
from shapeir.wording import suggestion


@dataclass(frozen=True)
class Request:
    """What `verify` is asked, beyond the options of a check."""

    inputs: Inputs | Iterable[Inputs] = ()
    against: ModelSource | Function | None = None
    precision: str | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)
    reproducer: PathLike | None = None
    runtime: str | None = None
    wants_trace: bool = False  # record the error along the graph, even if the models agree

    def __post_init__(self) -> None:
        if self.precision not in (None, "float16"):
            raise OptionError(f"there is no precision {self.precision!r} to test: use 'float16'")
        tolerance = self.tolerance
        if self.against is not None and self.runtime is not None:
            raise OptionError(
                "--against compares with another model, and --runtime with the CPU: "
                "run verify once for each"
            )
        is_compared = self.against is not None or self.runtime is not None
        if not is_compared and (tolerance.outputs or tolerance.min_cosine is not None):
            raise OptionError(
                "--outputs and --min-cosine need a reference: give it with --against, "
                "or give --runtime"
            )


@dataclass(frozen=True)
class Verified(Judged):
    """The result of `verify`."""

    verification: Verification
    verdict: Verdict

    @property
    def node_block_list(self) -> list[str] | None:
        """The nodes to keep in float32, or None if no `precision` was tested."""
        precision = self.verification.precision
        return precision.node_block_list if precision else None

    @property
    def figures(self) -> Mapping[str, Figures]:
        """How far each output is from the reference, or with `runtime` from the CPU."""
        runtime = self.verification.runtime
        against = runtime.agreement if runtime else self.verification.against
        return against.figures if against else {}

    def __repr__(self) -> str:
        return f"<Verified {self._summary()}>"


def verify(
    model: ModelSource,
    against: ModelSource | Function | None = None,
    *,
    inputs: Inputs | Iterable[Inputs] = (),
    precision: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    outputs: str | Iterable[str] = (),
    min_cosine: float | None = None,
    reproducer: PathLike | None = None,
    runtime: str | None = None,
    **options: Unpack[Keywords],
) -> Verified:
    """Run a model in onnxruntime, and test its shapes and its numbers.

    `against` is another model, a PyTorch module, or a function from a dict of arrays to the
    outputs. `inputs` is a dict of arrays, a file or a folder, or a list of those. The keywords are
    the command's flags.
    """
    runtime_version()
    tolerance = Tolerance(rtol, atol, min_cosine=min_cosine, outputs=(*texts_of(outputs),))
    request = Request(inputs, against, precision, tolerance, reproducer, runtime)
    file = read_model(model)
    chosen = Settings.of(options).options_for_one(file.path)
    return verified(analyse(file, chosen), chosen, request)


def verified(
    report: Report, options: Options, request: Request, track: Track = quietly
) -> Verified:
    """Run the model of a report, unless that has errors."""
    folder = None if request.reproducer is None else Folder(request.reproducer)
    real = given_inputs(request.inputs, report.inference)
    chosen = chosen_outputs(request.tolerance.outputs, report.inference.graph.main.outputs)
    request = replace(request, tolerance=replace(request.tolerance, outputs=chosen))
    reference = _reference(request.against, options, report.inference)
    backend = None if request.runtime is None else backend_named(request.runtime)
    if errors := faults_of(report):
        verification = Verification.none(errors)
    else:
        verification = _run(report, options, real, reference, backend, request, track)
        if options.budget is not None:
            tensor_bytes, budget = report.passes.result("cost").memory, parse_bytes(options.budget)
            peak, over = judge_peak(report.inference, tensor_bytes, budget, real)
            verification = replace(
                verification, findings=[*verification.findings, *over], peak=peak
            )
    findings = [_with_source(finding, report.inference.graph) for finding in verification.findings]
    verdict = verdict_on(findings, report)
    if folder:
        limits = {name: getattr(request.tolerance, name) for name in ("rtol", "atol", "min_cosine")}
        keywords = {name: limit for name, limit in limits.items() if limit is not None}
        runs = Runs(verify, keywords, reference if isinstance(reference, Inference) else None)
        verdict = with_reproducers(verdict, report, options, folder, runs)
    return Verified(replace(verification, findings=findings), verdict)


def _with_source(finding: Finding, graph: Graph) -> Finding:
    """Add the source of a finding's node. A weight has that of the first node that reads it."""
    if finding.source or finding.node not in graph.by_key:
        return finding
    node = graph.node(finding.node)
    readers = (reader for tensor in node.outputs for reader in graph.readers(tensor))
    sources = map(source_of, [node] if node.is_operator else readers)
    return replace(finding, source=next(filter(None, sources), None))


def chosen_outputs(given: Sequence[str], outputs: Sequence[str]) -> tuple[str, ...]:
    """Return the outputs in some lists with commas. A name may have a comma of its own."""
    lists = ([text] if text in outputs else map(str.strip, text.split(",")) for text in given)
    names = tuple(name for names in lists for name in names)
    for name in names:
        if name not in outputs:
            raise OptionError(f"the model has no output '{name}': {suggestion(name, outputs)}")
    return names


def _reference(
    against: ModelSource | Function | None, options: Options, inference: Inference
) -> Inference | Function | None:
    if against is None or callable(against):
        return against
    try:
        file = read_model(against)
    except UnreadableModelError as error:
        name = os.fspath(against) if isinstance(against, str | os.PathLike) else "the reference"
        raise UnreadableModelError(f"{name}: {error}") from None
    plain = Options(plugin=options.plugin)  # the given sizes go by the names of the first model
    other = analyse(file, plain).inference
    piece = same_piece(inference, other)
    return analyse(piece, plain).inference if piece else other


def _run(
    report: Report,
    options: Options,
    real: Sequence[Arrays],
    reference: Inference | Function | None,
    backend: Backend | None,
    request: Request,
    track: Track,
) -> Verification:
    inference = report.inference.with_ranks(ranks_of(real))
    with new_runtime() as runtime, new_runtime() as deployed:
        shapes = Verifier(inference, runtime, track).verify(real)
        ran = (run for run in shapes.runs if run.result in COMPLETED)
        trials = [run.trial for run in ran if run.trial.kind is not SampleKind.OUTSIDE]
        if not trials:
            return shapes
        numbers = Numbers(inference, runtime, trials, track)
        precision = numbers.watch_values(for_precision=request.precision is not None)
        try:
            optimised = numbers.optimised(deployed)
        except RunError as error:  # the copies that ran have none of its declared shapes
            refusal = RUN_FAILED.at(None, f"the model does not load: {error}")
            return replace(shapes, findings=[refusal, *shapes.findings, *numbers.findings])
        rows = numbers.rows(report, request.tolerance)
        properties = numbers.properties(report, options, request.tolerance)
        against = None if reference is None else numbers.against(reference, request.tolerance)
        deployed.close()  # frees its weights
        on_backend = numbers.on_backend(backend, request.tolerance) if backend else None
    trace = None
    if request.wants_trace and against and isinstance(reference, Inference):
        trace = error_trace(inference, reference, against, numbers.divergence)
    findings = [*shapes.findings, *numbers.findings]
    return replace(
        shapes,
        findings=findings,
        optimised=optimised,
        rows=rows,
        properties=properties,
        against=against,
        runtime=on_backend,
        precision=precision,
        divergence=numbers.divergence,
        trace=trace,
    )
