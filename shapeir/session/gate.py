"""Which findings count, and whether they fail a model.

A finding that says a check could not be made is never dropped in silence. If it is an error, the
user asked for that check, and nothing hides it. Under `strict` only a baseline can accept one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shapeir.errors import OptionError
from shapeir.files.names import readable_path
from shapeir.findings import Code, Finding, Severity
from shapeir.session.baseline import Baseline, accepted_by
from shapeir.session.options import Options
from shapeir.wording import counted, suggestion

FINDING_LISTS = ("findings", "failures", "accepted", "ignored", "undecided")
"""The fields of a `Verdict` that hold findings."""


@dataclass(frozen=True)
class Verdict:
    """A model's findings, sorted by what becomes of them."""

    findings: Sequence[Finding] = ()  # those to show, errors first
    failures: Sequence[Finding] = ()  # those among them that fail the model
    accepted: Sequence[Finding] = ()  # by the baseline
    ignored: Sequence[Finding] = ()  # by `select` or `ignore`
    unused_entries: int = 0  # of the baseline
    undecided: Sequence[Finding] = ()  # the failures that say a check asked for was not made
    caveat: str | None = None  # what a warning that is shown says against a model that passes

    @property
    def is_undecided(self) -> bool:
        """Whether the model has no fault, yet cannot be said to pass."""
        return 0 < len(self.undecided) == len(self.failures)

    def only(self, is_kept: Callable[[Finding], bool]) -> Verdict:
        """Return it with only some of its findings."""
        lists = {name: [*filter(is_kept, getattr(self, name))] for name in FINDING_LISTS}
        return replace(self, **lists)  # type: ignore[arg-type]

    def accepting_all(self) -> Verdict:
        """Return the verdict that a baseline of all these findings would give."""
        undecided = {*self.undecided}
        new = (finding for finding in self.findings if finding not in undecided)
        left = self.undecided
        return Verdict(left, left, (*self.accepted, *new), self.ignored, 0, left)


class Judged:
    """The result of a call from Python, which shows its verdict."""

    verdict: Verdict

    @property
    def findings(self) -> Sequence[Finding]:
        """Errors first, without those that are ignored or accepted."""
        return self.verdict.findings

    @property
    def ok(self) -> bool:
        """Whether the model passed: no finding is an error, or as severe as `fail_on`."""
        return not self.verdict.failures

    def _summary(self) -> str:
        return f"{'ok' if self.ok else 'failed'}, {counted(len(self.findings), 'finding')}"


@dataclass(frozen=True)
class Gate:
    codes: Mapping[str, Code] = field(default_factory=dict)
    select: frozenset[str] = frozenset()  # if empty, all
    ignore: frozenset[str] = frozenset()
    fail_on: Severity = Severity.ERROR
    strict: bool = False
    baseline: Baseline | None = None

    @classmethod
    def of(cls, options: Options, codes: Mapping[str, Code]) -> Gate:
        with options.naming_config():
            select, ignore = _known(options.select, codes), _known(options.ignore, codes)
            for code in (codes[name] for name in sorted(ignore)):
                if code.unchecked and code.severity is Severity.ERROR:
                    raise OptionError(
                        f"'{code.name}' cannot be ignored, as it says that a check was not made"
                    )
            if (fail_on := str(options.fail_on).strip().lower()) not in [*Severity]:
                advice = suggestion(fail_on, Severity)
                raise OptionError(f"there is no severity '{options.fail_on}' to fail on: {advice}")
        baseline = options.baseline
        if not isinstance(baseline, Baseline | None):
            baseline = Baseline.read(readable_path(baseline, "the baseline"))
        return cls(codes, select, ignore, Severity(fail_on), options.strict, baseline)

    def judge(self, findings: Sequence[Finding], model: Path | None) -> Verdict:
        undecided = [*filter(self._is_undecided, findings)]
        others = [self._raised(finding) for finding in findings if not self._is_undecided(finding)]
        entries = self.baseline.entries(model) if self.baseline else ()
        accepted, unused = accepted_by(entries, others) if entries else (set(), 0)
        new = [finding for at, finding in enumerate(others) if at not in accepted]
        shown = [*self._without_superseded([*filter(self.shows, new)]), *undecided]
        shown.sort(key=lambda finding: finding.severity.order)
        failures = [finding for finding in shown if finding.severity.at_least(self.fail_on)]
        return Verdict(
            shown,
            failures,
            [others[at] for at in sorted(accepted)],
            [finding for finding in new if not self.shows(finding)],
            unused,
            undecided,
            None if failures else self._caveat(shown),
        )

    def shows(self, finding: Finding) -> bool:
        """Return whether `select` and `ignore` leave a finding in."""
        if self.strict and self.is_unchecked(finding):
            return True
        return finding.code not in self.ignore and finding.code in (self.select or {finding.code})

    def is_unchecked(self, finding: Finding) -> bool:
        return finding.code in self.codes and self.codes[finding.code].unchecked

    def _is_undecided(self, finding: Finding) -> bool:
        return finding.severity is Severity.ERROR and self.is_unchecked(finding)

    def _raised(self, finding: Finding) -> Finding:
        fails = self.strict and self.is_unchecked(finding)
        return replace(finding, severity=Severity.ERROR) if fails else finding

    def _without_superseded(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        known = (finding for finding in findings if finding.code in self.codes)
        needless = {(self.codes[finding.code].supersedes, finding.node) for finding in known}
        return [finding for finding in findings if (finding.code, finding.node) not in needless]

    def _caveat(self, findings: Sequence[Finding]) -> str | None:
        """Return the caveat of the first code that has one and is among `findings`."""
        names = {finding.code for finding in findings}
        return next(
            (code.caveat for code in self.codes.values() if code.caveat and code.name in names),
            None,
        )


def code_names(given: str | Iterable[str]) -> list[str]:
    """Return the names in a list, each item of which may hold several with commas between."""
    texts = [given] if isinstance(given, str) else given
    return [name for text in texts for name in text.replace(",", " ").split()]


def _known(given: str | Iterable[str], codes: Mapping[str, Code]) -> frozenset[str]:
    names = code_names(given)
    for name in names:
        if name not in codes:
            raise OptionError(f"there is no code '{name}': {suggestion(name, sorted(codes))}")
    return frozenset(names)
