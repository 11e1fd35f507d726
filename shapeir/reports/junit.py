"""The result of a check as JUnit XML, with a test case for each model."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shapeir.reports.findings import finding_lines
from shapeir.reports.terminal import inert, plain
from shapeir.reports.text import outcome, particulars, summary_rows
from shapeir.session.summary import Summary


def render(summaries: Sequence[Summary]) -> str:
    counts = Counter(map(outcome, summaries))
    attributes = {
        "name": "shapeir",
        "tests": str(len(summaries)),
        "failures": str(counts["failed"]),
        "errors": str(counts["not checked"]),
    }
    root = Element("testsuites", attributes)
    SubElement(root, "testsuite", attributes).extend(map(_case, summaries))
    indent(root)
    # In ASCII, it is what it says that it is, whatever the encoding of the terminal.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root).decode()}\n'


def _case(summary: Summary) -> Element:
    case = Element("testcase", classname="shapeir", name=inert(summary.path.as_posix()))
    if not summary.ok:
        message = inert(outcome(summary) + particulars(summary))
        SubElement(case, "failure" if summary.checked else "error", message=message).text = plain(
            line
            for finding in summary.verdict.failures
            for line in (*finding_lines(finding, f"{finding.severity}[{finding.code}]: "), "")
        )
    SubElement(case, "system-out").text = plain(summary_rows(summary))
    return case
