"""Exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    PASSED = 0
    FAILED = 1  # the model failed the check
    NOT_CHECKED = 2  # the check could not be made
    INTERRUPTED = 130
    PIPE_CLOSED = 141
