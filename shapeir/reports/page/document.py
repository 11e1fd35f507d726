"""Putting a page together."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from shapeir.analysis.cost.result import Costs
from shapeir.collector import collection_paused
from shapeir.findings import Finding
from shapeir.reports import contract, text
from shapeir.reports.cost import caveat_text, peak_note
from shapeir.reports.findings import grouped, others_to_see
from shapeir.reports.page.bounds import data_sizes, known_ranges
from shapeir.reports.page.findings import finding_fields
from shapeir.reports.page.flags import flags_text
from shapeir.reports.page.memory import costs_of, memory_fields, padding_formula
from shapeir.reports.page.prose import Prose
from shapeir.reports.page.sizes import size_fields
from shapeir.reports.page.structure import Structure
from shapeir.reports.page.tables import Tables
from shapeir.session.options import Options
from shapeir.session.report import Report
from shapeir.session.summary import Summary
from shapeir.tensor import describe
from shapeir.version import __version__
from shapeir.wording import counted, printable

if TYPE_CHECKING:
    from shapeir.reports.page.comparison import ComparisonSection

_MOST_GROUPS = 500
_STYLES = ("page", "drawing", "comparison")
_SCRIPTS = (
    *("elements", "formulas", "model", "sizes", "typing", "stepping", "bounds", "layout"),
    *("drawing", "excerpts", "findings", "outline", "explorer", "memory", "tensors"),
    *("search", "comparison", "address", "start"),
)
"""They are joined in this order and share one scope, since a page cannot import from itself."""


def render(
    report: Report,
    summary: Summary | None = None,
    options: Options | None = None,
    comparison: ComparisonSection | None = None,
) -> str:
    """Return the page. A `summary` gives the path to show, and the verdict; `options` the flags."""
    summary = summary or Summary.of(report, report.path or Path("model"))
    groups = grouped(summary.findings)
    with collection_paused():
        costs = costs_of(report)
        structure = Structure(report.inference)
        data = _data(report, structure, groups[:_MOST_GROUPS], costs, comparison)
    style, script = _joined("styles", _STYLES, "css"), _joined("scripts", _SCRIPTS, "js")
    return _template("page.html").render(
        report=report,
        summary=summary,
        groups=groups[:_MOST_GROUPS],
        left_out=sum(map(len, groups[_MOST_GROUPS:])),
        unchecked=grouped(filter(report.gate.is_unchecked, report.passes.findings)),
        undecided=report.contract.undecided_needs,
        costs=costs,
        comparison=comparison,
        ranges=known_ranges(report),
        flags=options and flags_text(options),
        prose=Prose(structure.nodes),
        data=data,
        style=style,
        script=script,
        policy=_policy(style, script),
    )


def framed(report: Report) -> str:
    """Return the page in a frame, which keeps its styles, ids and script out of a notebook."""
    return _template("frame.html").render(page=escape(render(report)))


def _data(
    report: Report,
    structure: Structure,
    groups: Sequence[Sequence[Finding]],
    costs: Costs | None,
    comparison: ComparisonSection | None,
) -> dict[str, Any]:
    tables = Tables(structure.choices())
    return {
        **structure.fields(tables),
        **size_fields(report, structure, tables),
        "dataSizes": data_sizes(report, structure, tables),
        "findings": [finding_fields(group, report, structure) for group in groups],
        "memory": costs and memory_fields(costs, structure, tables),
        "allPadding": costs and padding_formula(report, tables),
        "comparison": comparison and comparison.fields(structure, tables),
        **tables.fields(),
    }


def _joined(folder: str, names: Sequence[str], suffix: str) -> Markup:
    sources = (files(__package__) / folder / f"{name}.{suffix}" for name in names)
    return Markup("\n".join(source.read_text(encoding="utf-8") for source in sources))


def _policy(style: str, script: str) -> str:
    """Return a Content-Security-Policy that allows this style and this script, and nothing else."""
    style, script = (b64encode(sha256(text.encode()).digest()).decode() for text in (style, script))
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    phrases = (
        *(contract.subject, contract.statement, contract.remark, text.outcome, text.particulars),
        *(caveat_text, peak_note, text.batch_text, text.output_cells, counted, describe),
        others_to_see,
    )
    environment.filters.update({phrase.__name__: phrase for phrase in phrases})
    return environment.get_template(name, globals={"version": __version__})
