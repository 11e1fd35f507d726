"""Paths that a user gives, checked before anything opens them."""

import os
import stat
from pathlib import Path

from shapeir.errors import OptionError
from shapeir.files.signatures import LFS_POINTER, is_lfs_pointer
from shapeir.wording import printable

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")
"""What a folder is searched for. Other tools use `.json` and `.pbtxt` too, so those are not."""


def path_fault(given: str | os.PathLike[str]) -> str | None:
    """Return why `given` cannot be a path. The phrase continues "the path ..."."""
    text = os.fspath(given)
    if not text:  # pathlib would take it for the current folder
        return "is empty; is a variable not set?"
    try:
        is_valid = b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        is_valid = False
    return None if is_valid else f"'{printable(text)}' has a character that no file name can have"


def checked_path(given: str | os.PathLike[str], subject: str) -> Path:
    """Return the path of `subject`, such as "the config", or raise OptionError if it is none."""
    if fault := path_fault(given):
        raise OptionError(f"{subject}'s path {fault}")
    return Path(given)


def readable_path(given: str | os.PathLike[str], subject: str, *, pipes: bool = True) -> Path:
    """Return `checked_path`, unless it is a Git LFS pointer, or its reading might never end."""
    path = checked_path(given, subject)
    kind = special_kind(path)
    if kind and not (pipes and (kind == "a pipe" or path.samefile(os.devnull))):
        raise OptionError(printable(f"{subject} {path} is {kind}, not a file"))
    if is_lfs_pointer(path):
        raise OptionError(printable(f"{subject} {path} {LFS_POINTER}"))
    return path


def special_kind(path: Path) -> str | None:
    """Return "a pipe", "a socket" or "a device", or None for a file, a folder or a missing path."""
    try:
        mode = path.stat().st_mode
    except OSError:
        return None
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return None
    return "a pipe" if stat.S_ISFIFO(mode) else "a socket" if stat.S_ISSOCK(mode) else "a device"


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Return whether two paths lead to one file, which need not exist yet."""
    identity = file_identity(first)
    return identity is not None and identity == file_identity(second)


def file_identity(path: str | os.PathLike[str]) -> tuple[int, int] | str | None:
    """Return what all paths to one file have in common, or None if `path` cannot be a path."""
    if path_fault(path):
        return None
    try:
        status = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
