"""Running jobs in processes.

A ProcessPoolExecutor fails every waiting job when one worker dies, and cannot say whose it was.
"""

import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from shapeir.api.batch import Job
from shapeir.api.crashes import plugin_traceback, reason_for
from shapeir.api.summary import Summary


def in_processes(jobs: Sequence[Job], count: int) -> Iterator[tuple[int, Summary]]:
    """Yield each job's position and summary as it ends. A worker that dies is replaced."""
    waiting = [*enumerate(jobs)][::-1]
    busy: dict[object, tuple[_Worker, int]] = {}
    idle: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                worker, (at, job) = idle.pop() if idle else _Worker(), waiting.pop()
                busy[worker.pipe] = worker, at
                worker.send(job)
            for pipe in wait([worker.pipe for worker, _ in busy.values()]):
                worker, at = busy.pop(pipe)
                if summary := worker.receive():
                    idle.append(worker)
                yield at, summary or jobs[at].failed(f"its worker {worker.stop()}")
    finally:
        for worker in (*idle, *(worker for worker, _ in busy.values())):
            worker.stop()


class _Worker:
    def __init__(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=_serve, args=(theirs,), daemon=True)
        # It inherits this from its first moment, so Ctrl-C is for the main process alone.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()

    def send(self, job: Job) -> None:
        with suppress(OSError):  # it is dead, as `receive` will find
            self.pipe.send(job)

    def receive(self) -> Summary | None:
        try:
            summary: Summary = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(timeout=5)
            return None
        return summary

    def stop(self) -> str:
        """End the process, and return how it ended."""
        self.process.kill()
        self.process.join()
        self.pipe.close()
        code = self.process.exitcode or 0
        if code < 0:
            return f"died of signal {-code} ({signal.strsignal(-code)})"
        return f"died with status {code}"


def _serve(pipe: Connection) -> None:
    sys.stdout = sys.stderr
    parent = multiprocessing.parent_process()
    assert parent
    with suppress(EOFError, OSError):
        while parent.sentinel not in wait([pipe, parent.sentinel]):
            job: Job = pipe.recv()
            try:
                pipe.send(job.run())
            except Exception as error:
                pipe.send(Summary(job.found.path, reason_for(error), plugin_traceback(error)))
