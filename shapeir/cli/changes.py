"""Finding the models that depend on some changed files, for `check --changed`."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from shapeir.errors import OptionError, UnreadableModelError
from shapeir.files import read_model
from shapeir.files.data_files import data_among
from shapeir.files.names import MODEL_SUFFIXES
from shapeir.files.signatures import HEAD_BYTES, onnx_format
from shapeir.session.options import Options
from shapeir.session.settings import Settings
from shapeir.wording import system_reason

_STAGED_DELETIONS = ("--cached", "--name-only", "--relative", "--no-renames", "--diff-filter=D")
_FOR_ALL_MODELS = ("shapeir.toml", ".pre-commit-config.yaml")
"""The first counts even when it was deleted. The second holds the hook's flags and version."""


def affected_models(paths: Sequence[str], settings: Settings) -> list[str]:
    """Return the models among `paths`, and those that Git tracks and that read one of them.

    Files whose deletion is staged count too, as pre-commit does not pass those on. Folders among
    `paths` are where to look for the tracked models.
    """
    folders = [*filter(os.path.isdir, paths)]
    files = [path for path in paths if path not in folders]
    named = [*filter(_is_model, files)]
    tracked = [*filter(_has_model_name, _git_files("ls-files", "--", *folders))]
    deleted = _git_files("diff", *_STAGED_DELETIONS)
    changed = {*map(_real, [*files, *deleted])}
    others = changed - {*map(_real, named)}
    is_for_all = not changed.isdisjoint(map(_real, _FOR_ALL_MODELS))
    has_code = any(path.suffix == ".py" for path in changed)
    plugin_files: dict[str, Iterable[Path]] = {}

    def settings_files(options: Options) -> Iterable[Path]:
        yield from settings.files(options)
        if has_code and settings.has_plugins:
            key = repr(options.plugin)
            if key not in plugin_files:
                plugin_files[key] = Options(plugin=options.plugin).manager().registry.files()
            yield from plugin_files[key]

    def is_affected(model: Path) -> bool:
        read = (model, *settings_files(settings.options(model)))
        return is_for_all or not changed.isdisjoint(map(_real, read)) or _has_data(model, others)

    present = filter(os.path.isfile, tracked)  # a sparse checkout leaves some out
    return [*dict.fromkeys([*named, *(model for model in present if is_affected(Path(model)))])]


def _has_data(model: Path, files: set[Path]) -> bool:
    """Return whether a model keeps weights in one of `files`. They must be under its folder."""
    folders = {_real(model.parent), _real(model).parent}
    inside = [file for file in files if not folders.isdisjoint(file.parents)]
    return bool(inside and data_among(model, inside))


def _has_model_name(path: str) -> bool:
    return path.lower().endswith(MODEL_SUFFIXES)


def _is_model(path: str) -> bool:
    """Return whether a file has a model's name, or is a readable model under another name."""
    if _has_model_name(path):
        return True
    if not os.path.isfile(path):  # noqa: PTH113 (this one never raises)
        return False
    try:
        with Path(path).open("rb") as stream:
            return bool(onnx_format(stream.read(HEAD_BYTES)) and read_model(path))
    except (OSError, UnreadableModelError):
        return False


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _git_files(command: str, *arguments: str) -> list[str]:
    line = ["git", "--literal-pathspecs", command, "-z", *arguments]
    try:
        done = subprocess.run(line, capture_output=True, check=False)
    except OSError as error:
        raise OptionError(f"--changed cannot run git: {system_reason(error)}") from None
    if done.returncode:
        reason = os.fsdecode(done.stderr).partition("\n")[0]
        raise OptionError(f"--changed cannot list the files of the Git repository: {reason}")
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
