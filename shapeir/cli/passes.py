"""`shapeir passes`."""

import sys
from argparse import Namespace
from typing import Any

from shapeir.cli.analysis import manager_of
from shapeir.cli.status import Status
from shapeir.pipeline import Pass, Pipeline
from shapeir.pipeline.passes import names_of
from shapeir.pipeline.settings import option_names
from shapeir.reports.json_format import document
from shapeir.reports.terminal import Piece, faint, heading, show, table


def run(arguments: Namespace) -> Status:
    manager = manager_of(arguments)
    running = manager.runnable()
    names = {source.name for source in running}
    others = [source for source in manager.registry.passes.values() if source.name not in names]
    listing = [(source, source.name in names) for source in (*running, *others)]
    if arguments.format == "json":
        sys.stdout.write(document({"passes": [_entry(manager, *entry) for entry in listing]}))
    else:
        titles = [*map(heading, ("pass", "runs", "requires", "from", "job"))]
        show(table([titles, *(_row(manager, *entry) for entry in listing)]))
    return Status.PASSED


def _entry(manager: Pipeline, source: Pass[Any], runs: bool) -> dict[str, Any]:
    return {
        "name": source.name,
        "runs": runs,
        "requires": names_of(source.requires),
        "origin": manager.registry.origin(source),
        "options": option_names(source),
        "summary": source.summary,
    }


def _row(manager: Pipeline, source: Pass[Any], runs: bool) -> list[Piece]:
    requires, origin = ", ".join(names_of(source.requires)), manager.registry.origin(source)
    return [source.name, "yes" if runs else faint("no"), requires, origin, source.summary]
