"""The CPU time and peak memory of a command.

Linux starts a child's peak memory at that of its parent. So a small process, this module run as
a script, stands between the benchmark and the command.
"""

import json
import resource
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Usage(NamedTuple):
    status: int
    seconds: float
    peak_bytes: int

    @property
    def timed_out(self) -> bool:
        return self.status == -signal.SIGXCPU


def measure(command: Sequence[str], limit: int) -> Usage:
    """Run a command, and stop it after `limit` seconds of CPU time."""
    output = subprocess.check_output([sys.executable, "-I", __file__, str(limit), *command])
    return Usage(*json.loads(output))


def _supervise(command: Sequence[str], limit: int) -> Usage:
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit + 5))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    status = subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Usage(status, used.ru_utime + used.ru_stime, used.ru_maxrss * _RSS_UNIT)


if __name__ == "__main__":
    print(json.dumps(_supervise(sys.argv[2:], int(sys.argv[1]))))
