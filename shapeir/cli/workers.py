"""Running jobs in processes.

A ProcessPoolExecutor fails every waiting job when one worker dies, and cannot say whose it was.
"""

import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection, wait

from shapeir.cli.isolation import cause_of_death
from shapeir.errors import OptionError
from shapeir.files.termination import ENDING_SIGNALS, cleanup_on_termination
from shapeir.session.crashes import plugin_traceback, reason_for
from shapeir.session.many_models import Job
from shapeir.session.output import Output
from shapeir.session.summary import Summary


def in_processes(
    jobs: Sequence[Job], count: int, watched: Output | None = None
) -> Iterator[tuple[int, Summary]]:
    """Yield each job's position and summary as it ends. A worker that dies is replaced.

    Raises OptionError if a worker reads the file `watched`.
    """
    waiting = [*enumerate(jobs)][::-1]
    busy: dict[object, tuple[_Worker, int]] = {}
    idle: list[_Worker] = []
    with cleanup_on_termination():
        try:
            while waiting or busy:
                while waiting and len(busy) < count:
                    worker, (at, job) = idle.pop() if idle else _Worker(watched), waiting.pop()
                    busy[worker.pipe] = worker, at
                    worker.send(job)
                for pipe in wait([worker.pipe for worker, _ in busy.values()]):
                    worker, at = busy[pipe]
                    if summary := worker.receive():
                        idle.append(worker)
                    del busy[pipe]
                    yield at, summary or jobs[at].failed(f"its worker {worker.stop()}")
        finally:
            for worker in (*idle, *(worker for worker, _ in busy.values())):
                worker.stop()


class _Worker:
    def __init__(self, watched: Output | None) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=_serve, args=(theirs, watched), daemon=True)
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
            summary: Summary | OptionError = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(timeout=5)
            return None
        if isinstance(summary, OptionError):
            raise summary
        return summary

    def stop(self) -> str:
        """End the process, and return how it ended."""
        self.process.kill()
        self.process.join()
        self.pipe.close()
        return cause_of_death(self.process.exitcode or 0)


def _serve(pipe: Connection, watched: Output | None) -> None:
    sys.stdout = sys.stderr
    for sign in ENDING_SIGNALS:
        if callable(signal.getsignal(sign)):  # the main process's handler, which a fork keeps
            signal.signal(sign, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent
    with suppress(EOFError, OSError):
        while parent.sentinel not in wait([pipe, parent.sentinel]):
            job: Job = pipe.recv()
            try:
                with watched.protect_opened() if watched else nullcontext():
                    summary = _run(job)
                pipe.send(summary)
            except OptionError as refusal:
                pipe.send(refusal)
            except Exception as error:  # the summary does not pickle
                pipe.send(job.failed(reason_for(error)))


def _run(job: Job) -> Summary:
    try:
        return job.run()
    except Exception as error:
        return Summary(job.found.path, reason_for(error), plugin_traceback(error))
