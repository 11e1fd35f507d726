"""`shapeir targets`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from shapeir.cli.analysis import manager_of
from shapeir.cli.status import Status
from shapeir.pipeline.target import Target
from shapeir.reports.json_format import document
from shapeir.reports.terminal import heading, show, table

_MOST_LISTED = 4


def run(arguments: Namespace) -> Status:
    targets = manager_of(arguments).registry.find(Target)
    if arguments.format == "json":
        listing = [
            {"name": target.name, "versions": [*target.versions], "summary": target.summary}
            for target in targets
        ]
        sys.stdout.write(document({"targets": listing}))
    else:
        rows = [(target.name, _versions([*target.versions]), target.summary) for target in targets]
        show(table([[*map(heading, ("target", "versions", "checks"))], *rows]))
    return Status.PASSED


def _versions(known: Sequence[str]) -> str:
    return ", ".join(known) if len(known) <= _MOST_LISTED else f"{known[0]} to {known[-1]}"
