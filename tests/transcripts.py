"""Comparing the output that a page shows with what its commands print."""

import re
import shlex

from tests.command import shapeir


def assert_shows(shown, printed):
    """Assert that the printed text starts as shown.

    A line of `...` stands for any lines, and `...` at the end of a line for the rest of it.
    """
    assert shown.strip()
    parts = map(re.escape, re.split(r"^ *\.\.\.\n", shown, flags=re.M))
    pattern = ".*".join(parts).replace(re.escape(" ...\n"), r" [^\n]*\n")
    assert re.match(pattern, printed, re.DOTALL), printed


def replay(transcript, compare=assert_shows):
    """Run the commands of a console block, compare their output, and return their statuses."""
    statuses = []
    for exchange in re.split(r"^\$ shapeir ", transcript, flags=re.M)[1:]:
        command, _, shown = exchange.partition("\n")
        result = shapeir(*shlex.split(command))
        compare(shown, result.out + result.err)
        statuses.append(result.status)
    return statuses
