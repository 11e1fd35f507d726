"""Options that a config gave in part. A value of the config that is refused names its file.

Most values can be judged only once the plugins are loaded or the model is read, by code that
knows of no config. Such a refusal quotes the value, and that leads back to who gave it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from shapeir.analysis.shapes import Sizes
from shapeir.errors import OptionError
from shapeir.pipeline import Pipeline
from shapeir.session.options import Options


@dataclass(frozen=True, kw_only=True)
class ConfiguredOptions(Options):
    config: Path
    configured: Sequence[object]  # the values in it that apply
    given: Sequence[object]  # those of flags or keywords

    def sizes(self) -> Sizes:
        with self.naming_config():
            return super().sizes()

    def manager(self) -> Pipeline:
        with self.naming_config():
            return super().manager()

    def naming_config(self) -> AbstractContextManager[None]:
        return naming_config(self.config, self.configured, self.given)


@contextmanager
def naming_config(config: Path, configured: object, given: object) -> Iterator[None]:
    """Put `config` before a refusal that quotes something `configured` and not `given`."""
    try:
        yield
    except OptionError as error:
        quoted = re.search(r"'(.+?)'", str(error))
        if not quoted or str(error).startswith(f"{config}: "):
            raise
        if _mentions(given, quoted[1]) or not _mentions(configured, quoted[1]):
            raise
        raise OptionError(f"{config}: {error}") from error.__cause__


def _mentions(setting: object, value: str) -> bool:
    if isinstance(setting, Mapping):
        return _mentions([*setting.items()], value)
    if isinstance(setting, list | tuple):
        return any(_mentions(part, value) for part in setting)
    whole_word = rf"(?<![\w-]){re.escape(value)}(?![\w-])"
    return isinstance(setting, str | int) and bool(re.search(whole_word, str(setting), re.I))
