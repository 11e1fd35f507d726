"""`shapeir passes`."""

import sys
from argparse import Namespace

from shapeir.cli.analysis import options_of
from shapeir.cli.status import Status
from shapeir.reports.json_format import document
from shapeir.reports.terminal import heading, show, table


def run(arguments: Namespace) -> Status:
    manager = options_of(arguments).manager()
    origin = manager.registry.origin
    if arguments.format == "json":
        listing = [
            {"name": each.name, "requires": each.requires, "origin": origin(each)}
            for each in manager.passes
        ]
        sys.stdout.write(document({"passes": listing}))
    else:
        rows = [
            (each.name, ", ".join(each.requires), origin(each), each.summary)
            for each in manager.passes
        ]
        show(table([[*map(heading, ("pass", "requires", "from", "job"))], *rows]))
    return Status.PASSED
