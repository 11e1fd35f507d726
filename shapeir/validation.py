"""Checking the parsed JSON or TOML of a user's file against types."""

from typing import TypeVar

_T = TypeVar("_T")


def validated(data: object, kind: type[_T], key: str = "") -> _T:
    """Return `data`, which the file has under `key`, as a `kind`. Or raise `ValueError`."""
    import msgspec  # a check that reads no such file must not wait for it

    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        cause, _, inner = str(error).replace("`", "'").partition(" - at '$")
        place = f"{key}{inner[:-1].removeprefix('[...]')}".removeprefix(".")
        cause = cause[0].lower() + cause[1:]
        raise ValueError(f"in '{place}', {cause}" if place else cause) from None
