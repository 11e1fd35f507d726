"""Writes the data of the `cuda` target from `docs/OperatorKernels.md` of onnxruntime's source."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from refresh_onnxruntime import DATA, Types, as_text, name_of, spelt

HEADING = "## Operators implemented by CUDAExecutionProvider"
FORMAT = "first version, last version or null for the first alone, {parameter: index in type_lists}"
UNLISTED = {"NonMaxSuppression": [[10, 10, {}], [11, None, {}]]}
"""The document leaves out a kernel that has no type constraint. These are in the source."""


def kernels(section: str) -> Iterator[tuple[str, int, int | None, Types]]:
    """Yield each row of a provider's table: the operator, its versions and its types."""
    domain = op_type = ""
    for line in section.splitlines():
        if heading := re.match(r"\|\*\*Operator Domain:\*\* \*(.+?)\*", line):
            domain = "" if heading[1] == "ai.onnx" else heading[1]
        elif row := re.match(r"\|(\w*)\|[^|]*\|(\d+\+?|\[\d+, \d+\])\|([^|]*)\|", line):
            op_type = row[1] or op_type
            versions = [*map(int, re.findall(r"\d+", row[2]))]
            last = None if row[2].endswith("+") else versions[-1]
            constraints = re.findall(r"\*\*(\w+)\*\* = ([^<]+)", row[3])
            types = {name: spelt(listing.strip().split(", ")) for name, listing in constraints}
            if not domain.startswith("com.ms.internal"):
                yield name_of(domain, op_type), versions[0], last, types


def table(document: str, release: str) -> dict[str, Any]:
    rows = [*kernels(document.partition(HEADING)[2].partition("\n## ")[0])]
    if not rows:
        raise SystemExit(f"the document has no table under '{HEADING}'")
    lists: dict[str, int] = {}
    operators: dict[str, list[Any]] = defaultdict(list)
    for name, first, last, types in rows:
        numbered = {k: lists.setdefault(" ".join(v), len(lists)) for k, v in types.items()}
        operators[name].append([first, last, numbered])
    return {
        "source": f"docs/OperatorKernels.md of onnxruntime {release} (MIT)",
        "date": date.today().isoformat(),
        "format": FORMAT,
        "release": ".".join(release.split(".")[:2]),
        "opset": max(first for _, first, _, _ in kernels(document)),
        "type_lists": list(lists),
        "operators": {**UNLISTED, **operators},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document", type=Path, help="the path of OperatorKernels.md")
    parser.add_argument("release", help="the VERSION_NUMBER of that source, and then any note")
    parser.add_argument("--output", type=Path, default=DATA.with_name("cuda.json"))
    given = parser.parse_args()
    data = table(given.document.read_text("utf-8-sig"), given.release)
    given.output.write_text(as_text(data), "utf-8")
    print(f"recorded {len(data['operators'])} operators")
