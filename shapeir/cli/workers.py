"""Running jobs in processes.

A ProcessPoolExecutor fails every waiting job when one worker dies, and cannot say whose it was.
"""

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext

from shapeir import processes
from shapeir.errors import OptionError
from shapeir.files.termination import cleanup_on_termination
from shapeir.session.crashes import plugin_traceback, reason_for
from shapeir.session.many_models import Job
from shapeir.session.output import Output
from shapeir.session.summary import Summary

_CAN_FORK = sys.platform == "linux"  # a fork saves the time of the imports

_WAKE_SECONDS = 0.2
"""A signal may reach another thread, and its handler then waits until the main thread runs."""


def in_processes(
    jobs: Sequence[Job], count: int, watched: Output | None = None
) -> Iterator[tuple[int, Summary]]:
    """Yield each job's position and summary as it ends. A worker that dies is replaced.

    Raises OptionError if a worker reads the file `watched`.
    """
    waiting = [*enumerate(jobs)][::-1]
    busy: dict[Future[bytes], tuple[processes.Child, int]] = {}
    idle: list[processes.Child] = []
    with cleanup_on_termination(), ThreadPoolExecutor(count) as threads, ExitStack() as stack:
        while waiting or busy:
            while len(idle) < min(len(waiting), count - len(busy)):
                idle.append(_new_worker())
                stack.callback(idle[-1].stop)
            while waiting and idle:
                worker, (at, job) = idle.pop(), waiting.pop()
                busy[threads.submit(worker.ask, (job, watched))] = worker, at
            for future in wait(busy, _WAKE_SECONDS, FIRST_COMPLETED).done:
                worker, at = busy.pop(future)
                try:
                    answer = pickle.loads(future.result())
                    idle.append(worker)
                except processes.DiedError as death:
                    answer = jobs[at].failed(f"its worker {death}")
                if isinstance(answer, OptionError):
                    raise answer
                yield at, answer


def _new_worker() -> processes.Child:
    if not _CAN_FORK:
        return processes.start(f"{__name__}:{_answer.__name__}")
    if isinstance(other := processes.fork(), processes.Child):
        return other
    try:
        other.serve(_answer)
    finally:
        os._exit(1)


def _answer(request: tuple[Job, Output | None]) -> bytes:
    """Return a summary or a refusal, pickled here because a plugin's finding may fail to."""
    job, watched = request
    try:
        with watched.protect_opened() if watched else nullcontext():
            summary = job.run()
        return pickle.dumps(summary)
    except OptionError as refusal:
        return pickle.dumps(refusal)
    except Exception as error:
        return pickle.dumps(Summary(job.found.path, reason_for(error), plugin_traceback(error)))
