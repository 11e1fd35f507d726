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

    A file keeps its permissions. A link is replaced, since others may share the file behind it.
    A pipe or a device is written directly.
    """
    with explaining_failure(path), _open(path) as stream:
        yield stream


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Raise ShapeirError for an OSError, but for a pipe that its reader has closed."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = system_reason(error)
        if isinstance(error, FileNotFoundError) and not path.parent.exists():
            reason = "its folder does not exist"
        raise ShapeirError(printable(f"cannot write {path}: {reason}")) from error


@contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """Give an unused name in the folder of `target`, and remove that file after the block."""
    draft = target.with_name(f".shapeir-{os.urandom(6).hex()}.tmp")
    with cleanup_on_termination():
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def creating(draft: Path) -> Iterator[BinaryIO]:
    """Give the stream of a new file, whose content is on the disk once the block has ended."""
    with draft.open("xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def claim(draft: Path, target: Path) -> bool:
    """Give `draft` the name `target`, unless that is taken. Of several processes, one succeeds."""
    try:
        try:
            os.link(draft, target)
        except OSError:  # the name is taken, or the file system has no hard links
            target.touch(exist_ok=False)
            draft.replace(target)
    except FileExistsError:
        return False
    return True


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, and so has no folder."""
    if path.exists() and not path.is_file():
        return True
    return _own_output(path) is not None or _is_descriptor(path)


def _open(path: Path) -> AbstractContextManager[BinaryIO]:
    if (descriptor := _own_output(path)) is not None:
        # Opening /dev/stdout afresh would empty a file that the shell is appending to.
        sys.stdout.flush()
        return os.fdopen(os.dup(descriptor), "wb")
    if _is_descriptor(path) and path.is_file():
        return _renamed_onto(Path(os.path.realpath(path)))
    return path.open("wb") if is_stream(path) else _renamed_onto(path)


def _is_descriptor(path: Path) -> bool:
    """Whether `path` is one of the system's own links, such as /dev/fd/3 or /dev/stdin."""
    folder = Path(os.path.realpath(path.parent))
    return path.is_symlink() and (folder == Path("/dev") or folder.match("/proc/*/fd"))


def _own_output(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _renamed_onto(target: Path) -> Iterator[BinaryIO]:
    earlier = _writable_status(target)
    with draft_beside(target) as draft:
        with creating(draft) as stream:
            if earlier:
                _inherit(draft, earlier)
            yield stream
        draft.replace(target)


def _writable_status(target: Path) -> os.stat_result | None:
    try:
        status = target.lstat()
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(status.st_mode):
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
