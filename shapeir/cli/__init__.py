"""The command line. Each command is a module, which is imported only when it runs."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from shapeir.cli.parser import build_parser
from shapeir.cli.status import Status
from shapeir.errors import PluginError, ShapeirError
from shapeir.wording import printable


def run() -> NoReturn:
    """The entry point."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = main()
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        status = Status.PIPE_CLOSED
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> Status:
    """Run one command, and return its exit status."""
    parsed = build_parser().parse_args(arguments)
    try:
        status: Status = import_module(f"{__name__}.{parsed.command}").run(parsed)
    except ShapeirError as error:
        complain(error)
        return Status.NOT_CHECKED
    return status


def complain(error: ShapeirError) -> None:
    """Say in one line why the work could not be done. A plugin's own traceback comes first."""
    if isinstance(error, PluginError) and error.__cause__:
        import traceback

        lines = "".join(traceback.format_exception(error.__cause__)).splitlines()
        print(*map(printable, lines), sep="\n", file=sys.stderr)
    print(f"shapeir: {printable(str(error))}", file=sys.stderr)
