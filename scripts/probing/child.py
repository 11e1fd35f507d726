"""Runs a runtime in a child process, so that it may crash or hang."""

import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
SECONDS = 60


class Verdict(NamedTuple):
    taken: bool | None  # None if the attempt shows nothing, as when the node is optimised away
    reason: str = ""


Runtime = Callable[[bytes], Verdict]
"""Judges a serialised model. It is a module's own function, so that a child can import it."""


class Child:
    """A runtime in a process that is started again when it dies. A crash shows nothing."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.process: multiprocessing.process.BaseProcess | None = None

    def __call__(self, model: bytes) -> Verdict:
        if self.process is None:
            self.pipe, theirs = multiprocessing.Pipe()
            spawn = multiprocessing.get_context("spawn")
            self.process = spawn.Process(target=_serve, args=(self.runtime, theirs), daemon=True)
            self.process.start()
            theirs.close()
        try:
            self.pipe.send_bytes(model)
            answer = self.pipe.recv() if self.pipe.poll(SECONDS) else None
        except (EOFError, ConnectionError):
            answer = None
        if isinstance(answer, Verdict):
            return answer
        self.close()
        if answer:
            raise SystemExit(f"the runtime cannot be asked: {answer}")
        return Verdict(None, "crashed or hung")

    def close(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.process = None


def _serve(runtime: Runtime, pipe: Connection) -> None:
    while True:
        model = pipe.recv_bytes()
        try:
            pipe.send(runtime(model))
        except Exception as error:
            pipe.send(repr(error))
