"""`shapeir explain`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from textwrap import wrap

from shapeir.cli.analysis import manager_of
from shapeir.cli.status import Status
from shapeir.errors import OptionError
from shapeir.findings import Code
from shapeir.reports.json_format import document
from shapeir.reports.terminal import Row, faint, heading, show, table
from shapeir.wording import suggestion

_WIDTH = 88


def run(arguments: Namespace) -> Status:
    known = manager_of(arguments).registry.codes
    if arguments.code and arguments.code not in known:
        raise OptionError(
            f"there is no code '{arguments.code}': {suggestion(arguments.code, known)}"
        )
    names = [arguments.code] if arguments.code else sorted(known)
    codes = [known[name] for name in names]
    if arguments.format == "json":
        sys.stdout.write(document({"codes": [*map(asdict, codes)]}))
    elif arguments.code:
        show(_explanation(codes[0]))
    else:
        show(table((heading(code.name), faint(code.severity), code.summary) for code in codes))
    return Status.PASSED


def _explanation(code: Code) -> Iterator[Row]:
    yield heading(f"{code.severity}[{code.name}]: {code.summary}")
    sections = {
        "Why": wrap(code.reason, _WIDTH),
        "Example": code.example.splitlines(),
        "Fix": wrap(code.fix, _WIDTH),
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", heading(title))
            yield from (f"  {line}" for line in lines)
