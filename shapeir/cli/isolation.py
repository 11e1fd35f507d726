"""Keeping a plugin's code away from the command's output and its exit status."""

import mmap
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from shapeir.errors import PluginError
from shapeir.files.termination import ENDING_SIGNALS

_PR_SET_PDEATHSIG = 1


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


def cause_of_death(exit_code: int) -> str:
    """Return how a process ended. A negative code is the number of a signal."""
    if exit_code < 0:
        return f"died of signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"died with status {exit_code}"


class Supervisor:
    """Moves the rest of a command into a child process, and believes only what that reports.

    A plugin can end its process in ways that no handler sees, such as `os._exit(0)` or a crash in
    C. So the child's exit code is never used as the command's status.
    """

    def __init__(self) -> None:
        self._child: int | None = None  # set in the child only
        self._report: mmap.mmap | None = None  # shared: whether the child finished, and its status

    def fork(self) -> int | None:
        """Return None in the child. In the parent, wait for the child and return its status."""
        if sys.platform == "win32":
            return None
        self._report = mmap.mmap(-1, 2)
        signs = [
            sign
            for sign in (signal.SIGINT, *ENDING_SIGNALS)
            if signal.getsignal(sign) != signal.SIG_IGN
        ]
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no child can be awaited
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signs)  # until each side has its handlers
        if not (child := os.fork()):
            self._child = os.getpid()
            _follow_parent()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            return None
        received: list[int] = []

        def forward(number: int, _: object) -> None:
            received.append(number)
            os.kill(child, signal.SIGTERM)

        handlers = {sign: signal.signal(sign, forward) for sign in signs}
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _, ending = os.waitpid(child, 0)
        for sign, handler in handlers.items():
            signal.signal(sign, handler)
        if received:
            signal.raise_signal(received[0])
        is_finished, status = self._report[:]
        if not is_finished:
            cause = cause_of_death(os.waitstatus_to_exitcode(ending))
            raise PluginError(f"the command did not finish: the process with the plugins {cause}")
        return status

    def finish(self, status: int) -> None:
        """In the child, report the command's status. Its output must be flushed by now."""
        if self._report is not None and self._child == os.getpid():
            self._report[:] = bytes((True, status))
            os.dup2(2, 1)  # exit handlers and the buffers of C libraries print later than this


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, which passes it on, and on Linux never outlive the parent."""
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
