"""Setting the options of a pass, as a config gives them."""

import inspect
from collections.abc import Mapping
from enum import Enum
from typing import Any

from shapeir.collector import collection_resumed
from shapeir.errors import OptionError, ShapeirError, crash
from shapeir.pipeline.passes import Pass
from shapeir.validation import validated
from shapeir.wording import listed, suggestion

_DEFAULT = "_has_defaults"
_COLLECTIONS = (tuple, list, set, frozenset)
_PLAIN = {kind.__name__: kind for kind in (bool, int, float, str, dict, *_COLLECTIONS)}


def with_defaults(kind: type[Pass[Any]]) -> Pass[Any]:
    """Return a pass with its default options. If one has no default, it must be set later."""
    blank = kind.__new__(kind)
    is_complete = all(option.default is not option.empty for option in _options(blank).values())
    made = kind() if is_complete else blank
    vars(made)[_DEFAULT] = is_complete
    return made


def is_default(source: Pass[Any]) -> bool:
    """Return whether `with_defaults` made a pass, and not a plugin that chose its options."""
    return _DEFAULT in vars(source)


def require_options(source: Pass[Any]) -> None:
    """Refuse a pass with a required option that was never set."""
    if vars(source).get(_DEFAULT) is False:
        _require(source, {})


def configured(source: Pass[Any], settings: Mapping[str, Any]) -> Pass[Any]:
    """Return `source` with other options. In their names, `-` may stand for `_`."""
    if not isinstance(settings, Mapping):
        raise OptionError(f"the options of the pass {source.name} must be a table of values")
    options = _options(source)
    values = {name: getattr(source, name) for name in options if hasattr(source, name)}
    for written, value in settings.items():
        if (name := written.replace("-", "_")) not in options:
            hint = suggestion(name, options)
            raise OptionError(f"the pass {source.name} has no option '{written}': {hint}")
        values[name] = _converted(value, options[name], f"'{written}' of the pass {source.name}")
    _require(source, values)
    try:
        with collection_resumed():
            return type(source)(**values)
    except (ShapeirError, KeyboardInterrupt):
        raise
    except Exception as error:
        raise OptionError(f"the pass {source.name} refuses its options: {error}") from error
    except BaseException as error:
        raise crash(f"the pass {source.name} failed on its options", error) from error


def option_names(source: Pass[Any]) -> list[str]:
    return [*_options(source)]


def _options(source: Pass[Any]) -> dict[str, inspect.Parameter]:
    _, *parameters = inspect.signature(type(source).__init__).parameters.values()
    named = (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    return {option.name: option for option in named if option.name not in Pass.__annotations__}


def _require(source: Pass[Any], values: Mapping[str, Any]) -> None:
    needed = (name for name, option in _options(source).items() if option.default is option.empty)
    if missing := [f"'{name}'" for name in needed if name not in values]:
        raise OptionError(f"the pass {source.name} needs a value for {listed(missing)}")


def _converted(value: Any, option: inspect.Parameter, subject: str) -> Any:
    """Return `value` as the type that the option has, if that is a plain one."""
    kind = _type_of(option)
    if kind is None or type(value) is kind or (value is None and option.default is None):
        return value
    if issubclass(kind, Enum):
        members = {member.name.lower(): member for member in kind}
        if (name := str(value).lower()) in members:
            return members[name]
        raise OptionError(f"{subject} cannot be {value!r}: {suggestion(name, members)}")
    if isinstance(value, kind) and not isinstance(value, bool):
        return value
    is_one_item = kind in _COLLECTIONS and isinstance(value, str)
    try:
        return validated([value] if is_one_item else value, kind)
    except (ValueError, TypeError) as error:
        raise OptionError(f"{subject} cannot be {value!r}: {error}") from None


def _type_of(option: inspect.Parameter) -> type | None:
    """Return the type that the annotation names, or else that of the default."""
    if isinstance(option.default, Enum):
        return type(option.default)
    if option.annotation is option.empty:
        return _PLAIN.get(type(option.default).__name__)
    if isinstance(option.annotation, type):
        return option.annotation if option.annotation not in (Any, object) else None
    text = str(option.annotation).removesuffix(" | None")
    return None if "|" in text else _PLAIN.get(text.partition("[")[0])
