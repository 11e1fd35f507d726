"""How many tensors each tool gets exact, and how many wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks import hub
from benchmarks.cases import Case, observed, operator_tests, with_named_dims
from benchmarks.generated import saved
from benchmarks.grading import Grade, grade
from benchmarks.tables import share, table
from benchmarks.tools import TOOLS

_Grades = Mapping[tuple[str, str], Grade]
"""By the names of the case and of the tensor."""

_MOST_LISTED = 10


def run(folder: Path) -> Iterator[str]:
    static = list(operator_tests())
    suites = {"Static input dims": static, "Named input dims": [*map(with_named_dims, static)]}
    yield from _results(f"Accuracy on the {len(static):,} operator tests of onnx", suites, folder)
    if models := hub.download_all():
        suites = {
            entry.name: [observed(entry.name, model, entry.feeds)]
            for entry, model in models.items()
        }
        yield from _results("Accuracy on hub models", suites, folder)
    else:
        yield hub.SKIPPED


def _results(title: str, suites: Mapping[str, Sequence[Case]], folder: Path) -> Iterator[str]:
    graded = {name: _graded(cases, folder) for name, cases in suites.items()}
    rows = (
        [name, f"{len(by_tool['shapeir']):,}", *map(_cell, by_tool.values())]
        for name, by_tool in graded.items()
    )
    yield from table(title, ["Exact, and wrong", "Tensors", *TOOLS], rows)
    if wrong := _wrong(by_tool["shapeir"] for by_tool in graded.values()):
        more = f"\n- and {len(wrong) - _MOST_LISTED:,} more" if wrong[_MOST_LISTED:] else ""
        yield "\nshapeir is wrong on:\n\n" + "\n".join(wrong[:_MOST_LISTED]) + more


def _graded(cases: Iterable[Case], folder: Path) -> Mapping[str, _Grades]:
    by_tool: dict[str, dict[tuple[str, str], Grade]] = {name: {} for name in TOOLS}
    for case in cases:
        path = saved(case.model, folder)
        for name, tool in TOOLS.items():
            for tensor, given in grade(tool(path).model, case.runs).items():
                by_tool[name][case.name, tensor] = given
    return by_tool


def _cell(grades: _Grades) -> str:
    counts = Counter(grades.values())
    return f"{share(counts[Grade.EXACT], len(grades))}, {counts[Grade.WRONG]:,} wrong"


def _wrong(suites: Iterable[_Grades]) -> list[str]:
    places = (place for suite in suites for place, given in suite.items() if given is Grade.WRONG)
    return [f"- `{tensor}` of `{case}`" for case, tensor in dict.fromkeys(places)]
