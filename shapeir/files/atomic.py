"""Writing a file whole or not at all."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shapeir.errors import ShapeirError
from shapeir.files.termination import cleanup_on_termination
from shapeir.wording import printable, system_reason


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`, as `replacing` does."""
    with replacing(path) as stream:
        stream.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a stream whose content replaces `path` once the block has ended without an error.

    A link is followed, and a file keeps its permissions. A pipe or a device is written directly.
    Failure raises ShapeirError, but for a pipe that its reader has closed: that is no failure.
    """
    try:
        with _open(path) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = system_reason(error)
        if isinstance(error, FileNotFoundError) and not path.parent.exists():
            reason = "its folder does not exist"
        raise ShapeirError(printable(f"cannot write {path}: {reason}")) from error


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or our own output, and so has no folder to speak of."""
    return _own_output(path) is not None or (path.exists() and not path.is_file())


def _open(path: Path) -> AbstractContextManager[BinaryIO]:
    if (descriptor := _own_output(path)) is not None:
        # Opening /dev/stdout afresh would empty a file that the shell is appending to.
        sys.stdout.flush()
        return os.fdopen(os.dup(descriptor), "wb")
    return path.open("wb") if is_stream(path) else _renamed_onto(Path(os.path.realpath(path)))


def _own_output(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _renamed_onto(target: Path) -> Iterator[BinaryIO]:
    earlier = _writable_status(target)
    draft = target.with_name(f".shapeir-{os.urandom(6).hex()}.tmp")
    with cleanup_on_termination():
        try:
            with draft.open("xb") as stream:
                if earlier:
                    _inherit(draft, earlier)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _writable_status(target: Path) -> os.stat_result | None:
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    # A rename asks only the folder's permission, and would replace a read-only file.
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    return status


def _inherit(draft: Path, earlier: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(draft, earlier.st_uid, earlier.st_gid)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(earlier.st_mode))
