"""Work in a child process, so that a crash or a hang is only a result.

A parent and its child send each other pickles. The child leaves Ctrl-C to the parent, and on Linux
it never outlives it. `multiprocessing` will not do: it runs the caller's script again in the child,
cannot start one from a worker of a pool, and copies each array that it sends.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

_PR_SET_PDEATHSIG = 1


class DiedError(Exception):
    """A child ended without an answer. The message says how, as in "died with status 1"."""


@dataclass
class _Pipes:
    _incoming: IO[bytes]
    _outgoing: IO[bytes]

    def send(self, message: object) -> None:
        pickle.dump(message, self._outgoing, protocol=5)  # which does not copy arrays
        self._outgoing.flush()

    def close(self) -> None:
        self._incoming.close()
        with suppress(OSError):  # it flushes, to a process that may be gone
            self._outgoing.close()


class Parent(_Pipes):
    """What a child has of its parent."""

    def serve(self, answer: Callable[[Any], object]) -> None:
        """Answer each request, until the parent has no more."""
        with suppress(EOFError, BrokenPipeError):
            while True:
                self.send(answer(pickle.load(self._incoming)))


@dataclass
class Child(_Pipes):
    """What a parent has of its child."""

    process: subprocess.Popen[bytes] | _Forked

    def ask(self, request: object, seconds: float = threading.TIMEOUT_MAX) -> Any:
        """Return the answer. Or raise `DiedError` or `TimeoutError`, and the child is gone."""
        timer = threading.Timer(seconds, self.process.kill)
        timer.start()
        try:
            with suppress(OSError):  # it is dead, as `receive` will find
                self.send(request)
            return self.receive()
        except DiedError:
            if timer.finished.wait(0.1):
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()

    def receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            status = self.process.wait()
        if status < 0:
            raise DiedError(f"died of signal {-status} ({signal.strsignal(-status)})")
        raise DiedError(f"died with status {status}")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close()


def start(function: str, *, is_quiet: bool = False, **variables: str) -> Child:
    """Start a new Python, in which the function named like `module:name` answers each request."""
    folders = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, function],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if is_quiet else None,
        env={**os.environ, **variables, "PYTHONPATH": folders},
    )
    assert process.stdin and process.stdout
    return Child(process.stdout, process.stdin, process)


def fork() -> Parent | Child:
    """Return in two processes, each with the other. Only a command may: a caller has threads."""
    sys.stdout.flush()
    sys.stderr.flush()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no child can be awaited
    (from_parent, to_child), (from_child, to_parent) = _pipe(), _pipe()
    parent = Parent(from_parent, to_parent)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        if pid := os.fork():
            parent.close()
            return Child(from_child, to_child, _Forked(pid))
        _Pipes(from_child, to_child).close()
        os.register_at_fork(after_in_child=parent.close)  # or the pipes would outlive this process
        _follow_parent()
        return parent
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@dataclass
class _Forked:
    """The part of `subprocess.Popen` that a forked process needs."""

    pid: int
    returncode: int | None = None

    def wait(self) -> int:
        if self.returncode is None:
            with suppress(ChildProcessError):  # another thread has waited for it
                self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode or 0

    def send_signal(self, sign: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, sign)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def _follow_parent() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _main(function: str) -> None:
    _follow_parent()
    parent = Parent(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # what the function prints must not mix with the answers
    sys.stdout = sys.stderr
    parent.serve(resolve_name(function))


if __name__ == "__main__":
    _main(sys.argv[1])
