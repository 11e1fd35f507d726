"""The memory of a command together with all the processes that it starts."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks.processes import Usage, measure

_INTERVAL = 0.01


def measure_tree(command: Sequence[str], limit: int) -> Usage:
    """Run a command. Its peak is the greatest sum of resident memory that a sample finds."""
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(measure, command, limit)
        while not running.done():
            with suppress(psutil.NoSuchProcess):
                supervisors = psutil.Process().children()
                tree = (each for top in supervisors for each in top.children(recursive=True))
                peak = max(peak, sum(process.memory_info().rss for process in tree))
            time.sleep(_INTERVAL)
    usage = running.result()
    return usage._replace(peak_bytes=max(peak, usage.peak_bytes))
