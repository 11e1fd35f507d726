"""Pausing the garbage collector for our own code, and never for a plugin's."""

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import RLock

from shapeir.errors import crash


class _Collector:
    """Counts the open blocks of all threads, since the process has only one collector."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._pauses = self._resumes = 0
        self._was_enabled = True

    @contextmanager
    def block(self, pauses: int, resumes: int) -> Iterator[None]:
        self._count(pauses, resumes)
        try:
            yield
        finally:
            self._count(-pauses, -resumes)

    def _count(self, pauses: int, resumes: int) -> None:
        with self._lock:
            if not (self._pauses or self._resumes):
                self._was_enabled = gc.isenabled()
            self._pauses += pauses
            self._resumes += resumes
            if self._pauses and not self._resumes:
                gc.disable()
            elif self._was_enabled:
                gc.enable()


_collector = _Collector()


def collection_paused() -> AbstractContextManager[None]:
    """Keep the garbage collector from scanning, again and again, objects that all stay alive."""
    return _collector.block(1, 0)


def collection_resumed() -> AbstractContextManager[None]:
    """Undo every pause for a plugin's code, which may make any amount of garbage."""
    return _collector.block(0, 1)


@contextmanager
def plugin_code(failure: str, *expected: type[BaseException]) -> Iterator[None]:
    """Run a plugin's code. What it raises, unless `expected`, becomes an error about `failure`."""
    try:
        with collection_resumed():
            yield
    except BaseException as error:
        if isinstance(error, (KeyboardInterrupt, *expected)):
            raise
        raise crash(failure, error) from error
