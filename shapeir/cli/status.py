"""Exit statuses."""

import sys
from enum import IntEnum

from shapeir.reports.terminal import plain


class Status(IntEnum):
    PASSED = 0
    FAILED = 1  # the model failed the check
    NOT_CHECKED = 2  # the check could not be made
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def complain(reason: str, traceback: str | None = None) -> None:
    """Say in one line why the work could not be done. A plugin's own traceback comes first."""
    sys.stderr.write(plain([*(traceback or "").splitlines(), f"shapeir: {reason}"]))
