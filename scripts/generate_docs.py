"""Writes the pages of docs/ that come from definitions in the code. Run it as `make docs`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from textwrap import fill

from shapeir import PassManager
from shapeir.findings import Code
from shapeir.inference.rules import AnyRule
from shapeir.ops import builtin_rules

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written by scripts/generate_docs.py. Edit the code, and run `make docs`. -->"
_WIDTH = 100

_OPERATORS_INTRODUCTION = """\
Each operator below has a shape rule that states its requirements, at every opset from 7 in which
it exists. One that a newer onnx adds is inferred from its function body, or else by onnx's own
inference. Any other leaves its outputs unknown and is reported as `unchecked-operator`; a
[plugin](plugins.md) can add a rule. Local functions are inferred at each call's own shapes.

The rules are tested against onnxruntime's CPU kernels, on valid and on invalid nodes. An operator
with no such kernel follows its spec, or the source of onnxruntime. None needs it installed.
Operators marked * are onnxruntime's additions to an ONNX domain, in some or all opsets."""


def codes_page() -> Iterator[str]:
    codes = sorted(PassManager().registry.codes.values(), key=lambda code: code.name)
    yield "# Finding codes"
    yield "`shapeir explain CODE` prints an entry of this page. Examples are in ONNX text."
    rows = (f"| [{code.name}](#{code.name}) | {code.severity} | {code.summary} |" for code in codes)
    yield "\n".join(("| Code | Usual severity | Meaning |", "|---|---|---|", *rows))
    for code in codes:
        yield from _entry(code)


def _entry(code: Code) -> Iterator[str]:
    yield f"## {code.name}"
    yield _paragraph(f"{code.summary} {code.reason}")
    if code.example:
        yield f"```onnx\n{code.example}\n```"
    yield _paragraph(f"**Fix.** {code.fix}")


def operators_page() -> Iterator[str]:
    yield "# Operators"
    yield _OPERATORS_INTRODUCTION
    rules = sorted(builtin_rules(), key=lambda rule: (rule.domain, _family(rule)))
    for domain, in_domain in groupby(rules, key=lambda rule: rule.domain):
        yield f"## {domain or 'ai.onnx'}"
        families = groupby(in_domain, key=_family)
        rows = (f"| {family} | {', '.join(_names(members))} |" for family, members in families)
        yield "\n".join(("| Family | Operators |", "|---|---|", *rows))


def _family(rule: AnyRule) -> str:
    return rule.origin.rpartition(".")[2].replace("_", " ")


def _names(rules: Iterable[AnyRule]) -> list[str]:
    return sorted({name + "\\*" * rule.unofficial for rule in rules for name in rule.op_types})


def _paragraph(text: str) -> str:
    return fill(text, _WIDTH, break_on_hyphens=False, break_long_words=False)


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "codes.md": codes_page,
    "operators.md": operators_page,
}


def text_of(name: str) -> str:
    return "\n\n".join((_NOTICE, *PAGES[name]())) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(text_of(page), encoding="utf-8")
