"""The data files, each of which states its source and its date."""

import json
from pathlib import Path
from typing import Any


def read_table(name: str) -> dict[str, Any]:
    path = Path(__file__).parent / "data" / f"{name}.json"
    table: dict[str, Any] = json.loads(path.read_text("utf-8"))
    return table


def table_key(domain: str, op_type: str) -> str:
    return f"{domain}::{op_type}" if domain else op_type


def covers(first: int, last: int | None, version: int) -> bool:
    """Return whether a kernel serves an operator's version. An open range is its first alone."""
    return first <= version <= (last or first)
