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
    groups: dict[tuple[str, Severity, str], list[Finding]] = {}
    for finding in findings:
        pattern = _QUOTED.sub(lambda name: re.sub(r"\d+", "#", name[0]), finding.message)
        groups.setdefault((finding.code, finding.severity, pattern), []).append(finding)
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
    others = f", and {len(group) - 1:,} more like it ({len(group):,} in all)" if group[1:] else ""
    details = {
        "at": first.node and first.node + others,
        "source": first.source,
        "cause": first.cause,
        "see": ", ".join(key for key in first.related if key not in (first.cause or "")),
        "help": first.help,
    }
    yield from ((faint(f"  {name:<7}"), text) for name, text in details.items() if text)
    yield ""


def tally(findings: Iterable[Finding]) -> str:
    """Return `2 errors and 1 warning`, or nothing if there are no findings."""
    counts = Counter(finding.severity for finding in findings)
    nouns = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
    return listed(counted(counts[each], noun) for each, noun in nouns.items() if counts[each])
