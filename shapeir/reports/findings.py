"""Findings as text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from shapeir.findings import Finding, Severity
from shapeir.reports.terminal import Row, Styled, faint, heading
from shapeir.wording import counted, listed

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.INFO: "bold blue"}
_MOST_OF_A_CODE = 5
"""How many entries a code gets, unless they are errors."""

_QUOTED = re.compile(r"'[^']*'")


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Gather the findings that say the same of different nodes, as in each layer of a model."""
    groups: dict[tuple[str, Severity, str, bool], list[Finding]] = {}
    for finding in findings:
        pattern = _QUOTED.sub(lambda name: re.sub(r"\d+", "#", name[0]), finding.message)
        pattern = finding.message if finding.node is None else pattern
        key = (finding.code, finding.severity, pattern, finding.fixable)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def finding_rows(findings: Iterable[Finding]) -> Iterator[Row]:
    """Yield an entry for each group of findings, with an empty row after it."""
    shown: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    for group in grouped(findings):
        code = group[0].code
        shown[code] += 1
        if group[0].severity is Severity.ERROR or shown[code] <= _MOST_OF_A_CODE:
            yield from _entry(group)
        else:
            left_out[code] += len(group)
    for code, count in left_out.items():
        yield faint(f"and {count:,} more of {code}, which --format json lists")
        yield ""


def _entry(group: Sequence[Finding]) -> Iterator[Row]:
    first = group[0]
    label = Styled(f"{first.severity}[{first.code}]", _STYLES[first.severity])
    yield label, heading(f": {first.message}")
    yield from ((faint(f"  {name:<7}"), text) for name, text in _details(first, place(group)))
    yield ""


def finding_lines(finding: Finding, label: str = "", with_node: bool = True) -> list[str]:
    """Return the message and its details, for a format that has lines but no columns."""
    details = _details(finding, finding.node if with_node else None)
    return [label + finding.message, *(f"{name}: {text}" for name, text in details)]


def place(group: Sequence[Finding]) -> str | None:
    """Return the first node of a group, and how many more there are."""
    first, count = group[0].node, len(group)
    if not first or count == 1:
        return first
    return f"{first}, and {count - 1:,} more like it ({count:,} in all)"


def _details(finding: Finding, at: str | None) -> list[tuple[str, str]]:
    details = {
        "at": at,
        "source": finding.source,
        "cause": finding.cause,
        "see": others_to_see(finding),
        "help": finding.help,
        "fix": "`shapeir fix` repairs this" if finding.fixable else None,
    }
    if reproducer := finding.reproducer:
        details["repeat"] = reproducer.command or f"there is no reproducer: {reproducer.reason}"
    return [(name, text) for name, text in details.items() if text]


def others_to_see(finding: Finding) -> str:
    """Return the related nodes that the words of the cause do not name already."""
    cause = finding.cause or ""
    return ", ".join(
        key
        for key in finding.related
        if not re.search(rf"(?<!\S){re.escape(key)}[,;]?(?!\S)", cause)
    )


def tally(findings: Iterable[Finding]) -> str:
    """Return `2 errors and 1 warning`, or nothing if there are no findings."""
    counts = Counter(finding.severity for finding in findings)
    nouns = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
    return listed(counted(counts[level], noun) for level, noun in nouns.items() if counts[level])
