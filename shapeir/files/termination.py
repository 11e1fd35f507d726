"""Cleaning up when the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

ENDING_SIGNALS = tuple(sign for sign in signal.Signals if sign.name in ("SIGTERM", "SIGHUP"))


@contextmanager
def cleanup_on_termination() -> Iterator[None]:
    """Let the block's `finally` clauses run on SIGTERM or SIGHUP, and then die of that signal.

    A program that handles or ignores these signals keeps its own way. Python runs a handler only
    in the main thread, so in another thread this does nothing.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not stop the cleanup
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    taken = [
        sign for sign in ENDING_SIGNALS if is_main and signal.getsignal(sign) == signal.SIG_DFL
    ]
    try:
        for sign in taken:
            signal.signal(sign, interrupt)
        yield
    finally:
        for sign in taken:
            signal.signal(sign, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
