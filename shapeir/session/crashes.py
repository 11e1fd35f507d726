"""Exceptions as text."""

import importlib
import os
from pathlib import Path

from shapeir import errors
from shapeir.errors import InternalError, PluginError, ShapeirError


def reason_for(error: BaseException) -> str:
    """Return one line that says why the work stopped."""
    if isinstance(error, ShapeirError):
        return str(error)
    if isinstance(error, MemoryError):
        return "ran out of memory"
    from traceback import extract_tb

    places = (
        f" at {Path(f.filename).name}:{f.lineno}" for f in extract_tb(error.__traceback__)[-1:]
    )
    return str(InternalError(f"{named(error)}{''.join(places)}"))


def named(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def plugin_traceback(error: BaseException) -> str | None:
    """Return the traceback of what a plugin raised, if that is what `error` is about."""
    if not (isinstance(error, PluginError) and error.__cause__):
        return None
    from traceback import TracebackException

    folders = (Path(file).parent for file in (errors.__file__, importlib.__file__))
    ours = ("<frozen ", "<string>", *(f"{folder}{os.sep}" for folder in folders))
    whole = TracebackException.from_exception(error.__cause__)
    link: TracebackException | None = whole
    while link:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(ours)]
        link = link.__cause__ or link.__context__
    is_telling = whole.stack or isinstance(error.__cause__, SyntaxError)
    return "".join(whole.format()) if is_telling else None
