"""Keeping a plugin's code away from the command's output and its exit status."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from shapeir.errors import PluginError
from shapeir.files.termination import cleanup_on_termination


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send to stderr what the block prints, whether from Python, from C or from a subprocess."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        try:
            stdout.flush()  # a plugin can reach it as `sys.__stdout__`
        finally:
            os.dup2(saved, 1)
            os.close(saved)


class Supervisor:
    """Moves the rest of a command into a child process, and believes only what that reports.

    A plugin can end its process in ways that no handler sees, such as `os._exit(0)` or a crash in
    C. So the child's exit code is never used as the command's status.
    """

    def __init__(self) -> None:
        self._report: Callable[[int], None] | None = None  # set in the child only

    def fork(self) -> int | None:
        """Return None in the child. In the parent, wait for the child and return its status."""
        if sys.platform == "win32":
            return None
        from shapeir import processes

        if isinstance(other := processes.fork(), processes.Parent):
            self._report = other.send
            return None
        with cleanup_on_termination():
            try:
                status: int = other.receive()
                other.process.wait()
                return status
            except processes.DiedError as death:
                reason = f"the command did not finish: the process with the plugins {death}"
                raise PluginError(reason) from None
            finally:
                other.process.send_signal(signal.SIGTERM)  # which lets it remove what it half wrote
                other.process.wait()
                other.close()

    def finish(self, status: int) -> None:
        """In the child, report the command's status. Its output must be flushed by now."""
        if self._report:
            with suppress(OSError, ValueError):  # the parent is gone, or a plugin forked this copy
                self._report(int(status))
            os.dup2(2, 1)  # exit handlers and the buffers of C libraries print later than this
