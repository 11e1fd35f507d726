"""Remembering the results of pure functions of formulas, until the next model is swept."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

_MOST_RESULTS = 1 << 13
_clearers: list[Callable[[], None]] = []


def remembered(function: _F) -> _F:
    cached = lru_cache(_MOST_RESULTS)(function)
    _clearers.append(cached.cache_clear)
    return cast(_F, cached)


def forget() -> None:
    """Drop all results, so that nothing of one model is kept for the next."""
    for clear in _clearers:
        clear()
