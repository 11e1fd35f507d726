"""A progress bar on stderr."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

_T = TypeVar("_T")


def with_progress(items: Iterable[_T], total: int) -> Iterator[_T]:
    """Yield the items, under a bar that is erased at the end."""
    columns = ("checking", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Refreshing by itself takes a thread, and forking a worker is then unsafe.
    with Progress(
        *columns,
        console=Console(file=sys.stderr),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as progress:
        task = progress.add_task("", total=total)
        for item in items:
            progress.update(task, advance=1, refresh=True)
            yield item
