"""Checking a chain: each model alone, and then what only the whole can show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shapeir.analysis.shapes import Inference, Sizes
from shapeir.collector import collection_paused
from shapeir.commands.connect.composing import Composition
from shapeir.commands.connect.connections import Member, read_connections
from shapeir.commands.connect.rules import DOMAIN, RULES
from shapeir.commands.connect.runs import Owned, Stage, stages_of
from shapeir.dims import Origin, Symbol, symbol, symbols_in
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError, UnreadableModelError
from shapeir.files import read_model
from shapeir.findings import Finding
from shapeir.findings.operators import DIM_MISMATCH, UNDECIDED_CONDITION, UNRESOLVED_TENSOR
from shapeir.findings.passes import PASS_NOT_RUN
from shapeir.graph.loading import build
from shapeir.graph.naming import SEPARATOR
from shapeir.inference import RuleBook
from shapeir.session.coverage import OpenQuestion
from shapeir.session.gate import FINDING_LISTS, Gate, Verdict
from shapeir.session.many_models import Job
from shapeir.session.options import Options
from shapeir.session.report import Report
from shapeir.session.settings import plugins_in
from shapeir.session.spellings import by_name, texts_of
from shapeir.session.summary import Summary
from shapeir.tensor.containers import innermost
from shapeir.wording import listed

_GAPS = (UNDECIDED_CONDITION.name, UNRESOLVED_TENSOR.name)
"""A model may leave these open alone, and have them decided by what feeds it."""

_OPTIONS_OF_THE_WHOLE = (
    *("shape", "dim", "value", "batch", "budget", "layout", "engine", "options"),
    *("select", "ignore", "fail_on", "strict", "baseline"),
)


@dataclass(frozen=True)
class Chain:
    """Some models, and the stages in which they run."""

    members: Sequence[Member]
    stages: Sequence[Stage]

    @classmethod
    def read(cls, jobs: Sequence[Job], connect: Iterable[str]) -> "Chain":
        """Read the models without their weights. Raise `ShapeirError` for a wrong connection."""
        members, names = [], [job.found.path.name for job in jobs]
        for job, name in zip(jobs, names):
            path = job.found.path
            if job.found.error:
                raise UnreadableModelError(f"{path}: {job.found.error}")
            if path.is_fifo():
                raise OptionError(f"{path} is a pipe, but --connect reads each model twice")
            try:
                file = read_model(job.location)
            except UnreadableModelError as error:
                raise UnreadableModelError(f"{path}: {error}") from None
            members.append(Member(name if names.count(name) == 1 else path.as_posix(), path, file))
        return cls(members, stages_of(members, read_connections(connect, members)))

    @property
    def path(self) -> Path:
        """What reports and baselines call the chain."""
        return Path(" + ".join(member.label for member in self.members))

    def check(self, options: Options, alone: Sequence[Summary]) -> Summary:
        """Return the contract of the whole, and the findings that no model has `alone`."""
        passes = ["shape-inference", "input-contract", *["batch-mixing"] * bool(options.batch)]
        plugins = [*plugins_in(options.plugin), *RULES]
        kept = {name: getattr(options, name) for name in _OPTIONS_OF_THE_WHOLE}
        options = Options(plugin=plugins, passes=passes, **kept)
        with collection_paused():
            whole = Composition(self.stages, self._same_dims(options.manager().registry.rules))
            manager = self._with_names_of(whole, options).manager()
            gate, graph = Gate.of(options, manager.registry.codes), build(whole.file)
            report = Report(
                graph, manager.run(graph), replace(gate, baseline=None), manager.registry
            )
            summary = Summary.of(report, self.path)
        known = {
            (member, finding.code, finding.severity, finding.node)
            for member, own in zip(self.members, alone)
            for finding in (*own.findings, *own.verdict.accepted, *own.verdict.ignored)
        }
        inputs = {f"input:{name}": key for key, name in whole.inputs.names.items()}
        new = []
        misfits = {finding.node: finding for finding in _only_when_empty(report)}
        others = (*report.findings, *report.verdict.ignored)
        for finding in (*misfits.values(), *(f for f in others if f.node not in misfits)):
            if finding.code == PASS_NOT_RUN.name:  # the other passes have run on each model
                continue
            if finding.node in inputs:
                stage, name = inputs[finding.node]
                finding = replace(finding, node=f"{stage.label}{SEPARATOR}input:{name}")
            member, node = self._place(finding.node)
            owners = [member] if member else self.members
            if not any((owner, finding.code, finding.severity, node) in known for owner in owners):
                new.append(replace(finding, fixable=False, stands_for=()))
        return replace(summary, verdict=gate.judge(new, self.path))

    def as_one(self, alone: Sequence[Summary], whole: Summary) -> Summary:
        """Return one summary of everything, in which each node has its model before it."""
        verdicts = [_labelled(own.verdict, m.label) for m, own in zip(self.members, alone)]
        codes = {code.name: code for summary in (*alone, whole) for code in summary.codes}
        verdict = _joined([*verdicts, whole.verdict])
        return replace(whole, verdict=verdict, codes=[*codes.values()])

    def by_file(self, alone: Sequence[Summary], whole: Summary) -> list[Summary]:
        """Return a summary for each model, with the chain's findings at its nodes."""
        return [self._share(member, own, whole) for member, own in zip(self.members, alone)]

    def _share(self, member: Member, own: Summary, whole: Summary) -> Summary:
        def is_here(found: Finding | OpenQuestion) -> bool:
            return (self._place(found.node)[0] or self.stages[-1].member) is member

        verdict = replace(whole.verdict.only(is_here), unused_entries=0, caveat=None)
        questions = [*filter(is_here, whole.open_questions)]
        return replace(
            own,
            verdict=_joined([own.verdict, verdict]),
            codes=[*{code.name: code for code in (*own.codes, *whole.codes)}.values()],
            is_partial=bool(questions),
            open_questions=questions,
        )

    def _place(self, key: str | None) -> tuple[Member | None, str | None]:
        """Return the model that a node of the chain is in, and the node's key there."""
        kind = "initializer:" if key and key.startswith("initializer:") else ""
        label, _, rest = (key or "").removeprefix(kind).partition(SEPARATOR)
        for stage in self.stages:
            if stage.label == label:
                return stage.member, kind + rest or None
        return None, key

    def _same_dims(self, rules: RuleBook) -> Mapping[Owned, Owned]:
        """Return the dims of inputs that a connection makes equal to a dim of an earlier stage."""
        apart = Composition(self.stages, {})
        inference = Inference(build(apart.file), rules, Sizes())
        owners = {name: key for key, name in apart.dims.names.items()}
        same: dict[Owned, Owned] = {}
        for stage in self.stages:
            for name, axis, dim in stage.axes:
                if name not in stage.feeds or (stage, dim) not in apart.dims.names:
                    continue
                shape = innermost(inference.value(apart.tensor(stage, name)).type)
                if shape.has_rank and isinstance(size := shape[axis], Symbol):
                    owner = owners.get(size.name)
                    if owner and owner[0] is not stage:
                        same.setdefault((stage, dim), same.get(owner, owner))
        return same

    def _with_names_of(self, whole: Composition, options: Options) -> Options:
        """Return the options with each input and dim named as the chain names it."""
        renamed: dict[str, dict[str, object]] = {}
        for option in ("shape", "dim", "value"):
            names = whole.dims if option == "dim" else whole.inputs
            found: dict[str, object] = {}
            for spelt, given in by_name(option, getattr(options, option)).items():
                name = names.resolve(spelt, self.members)
                if found.setdefault(name, given) != given:
                    raise OptionError(
                        f"'{spelt}' is '{name}', which is given twice, with different values"
                    )
            renamed[option] = found
        batch = [whole.dims.resolve(dim, self.members) for dim in texts_of(options.batch or ())]
        return replace(options, batch=batch, **renamed)  # type: ignore[arg-type]


def without_gaps(summary: Summary) -> Summary:
    """Return the summary of a model alone, less what `--strict` is to ask of the whole chain."""
    return replace(summary, verdict=summary.verdict.only(lambda found: found.code not in _GAPS))


def _only_when_empty(report: Report) -> Iterator[Finding]:
    """Yield each connection that fits only if a dim is 0, as a cache that outgrows its input."""
    inference, seen = report.inference, set()
    for needed in inference.requirements:
        if needed.node.domain != DOMAIN or needed.guard is not True:
            continue
        filled = {
            dim.name: symbol(dim.name)
            for dim in symbols_in(needed.condition)
            if dim.origin is Origin.INPUT and dim.name not in inference.given
        }
        fits = Substitution.of(filled).condition(needed.condition)
        if fits is False and needed.condition not in seen:
            seen.add(needed.condition)
            message = (
                f"the connection needs {needed.need}, but gets {listed(needed.dims)}, "
                "so it fits only when an input is empty"
            )
            yield DIM_MISMATCH.at(needed.node.key, message)


def _labelled(verdict: Verdict, label: str) -> Verdict:
    lists = {
        name: [
            replace(finding, node=SEPARATOR.join(filter(None, (label, finding.node))))
            for finding in getattr(verdict, name)
        ]
        for name in FINDING_LISTS
    }
    return replace(verdict, **lists)  # type: ignore[arg-type]


def _joined(verdicts: Sequence[Verdict]) -> Verdict:
    def gathered(name: str) -> list[Finding]:
        found = (finding for verdict in verdicts for finding in getattr(verdict, name))
        return sorted(found, key=lambda finding: finding.severity.order)

    findings, failures, accepted, ignored, undecided = map(gathered, FINDING_LISTS)
    unused = sum(verdict.unused_entries for verdict in verdicts)
    caveat = None if failures else next((v.caveat for v in verdicts if v.caveat), None)
    return Verdict(findings, failures, accepted, ignored, unused, undecided, caveat)
