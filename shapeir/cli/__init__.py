"""The command line. Each command is a module, which is imported only when it runs."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from shapeir.cli.isolation import Supervisor
from shapeir.cli.parser import build_parser
from shapeir.cli.status import Status, complain
from shapeir.errors import ShapeirError
from shapeir.session.crashes import plugin_traceback, reason_for

_YOUNG_OBJECTS = 200_000
"""More than the imports make, so that starting up takes no garbage collection."""


def run() -> NoReturn:
    """The entry point. Only a model's own failure gives the status 1, and nothing a traceback."""
    gc.set_threshold(_YOUNG_OBJECTS)
    _prepare_streams()
    supervisor = Supervisor()
    try:
        status = _finish(supervisor)
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    except BrokenPipeError:
        status = Status.PIPE_CLOSED
    except BaseException as error:
        status = Status.NOT_CHECKED
        with suppress(OSError):
            complain(_unforeseen(error))
    _drop_unwritten_output()
    supervisor.finish(status)
    gc.freeze()  # or exiting first scans all that is about to go
    sys.exit(status)


def main(arguments: Sequence[str] | None = None, supervisor: Supervisor | None = None) -> Status:
    """Run one command, and return its exit status. With a supervisor, plugins run in a child."""
    parsed = build_parser().parse_args(arguments)
    parsed.typed = sys.argv[1:] if arguments is None else arguments
    command = import_module(f"{__name__}.{parsed.command}")
    from shapeir.cli.analysis import settings_of  # not before, so that `--help` is instant

    try:
        reported = supervisor.fork() if supervisor and settings_of(parsed).has_plugins else None
        if reported is not None:
            return Status(reported)
        status: Status = command.run(parsed)
    except (ShapeirError, SystemExit) as error:
        complain(reason_for(error), plugin_traceback(error))
        return Status.NOT_CHECKED
    return status


def _finish(supervisor: Supervisor) -> int:
    try:
        status: int = main(supervisor=supervisor)
    except SystemExit as stop:  # argparse has printed help, or refused a flag
        status = Status.NOT_CHECKED if stop.code else Status.PASSED
    sys.stdout.flush()
    return status


def _unforeseen(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'cannot go on'}: {error.strerror.lower()}"
    return reason_for(error)


def _prepare_streams() -> None:
    for descriptor, name in enumerate(("stdout", "stderr"), start=1):
        if (stream := getattr(sys, name)) is None:  # the shell closed it
            setattr(sys, name, io.StringIO())
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)  # or a file would get its number
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _drop_unwritten_output() -> None:
    """Python flushes once more as it exits, and would print the failure and change the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (OSError, KeyboardInterrupt):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
