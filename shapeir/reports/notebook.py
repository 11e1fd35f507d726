"""`check`. It stands above `reports`, since a notebook shows its result as a page."""

from typing import Unpack

from shapeir.files import ModelSource, read_model
from shapeir.session.calls import checked
from shapeir.session.options import Keywords
from shapeir.session.paths import PathLike
from shapeir.session.report import Report
from shapeir.session.settings import Settings


class NotebookReport(Report):
    """A report that a notebook can show."""

    def __init__(self, report: Report) -> None:
        vars(self).update(vars(report))

    def _repr_html_(self) -> str:
        """Return the report's page, which is how a notebook shows it."""
        from shapeir.reports.page import framed

        return framed(self)


def check(
    model: ModelSource, *, reproducer: PathLike | None = None, **options: Unpack[Keywords]
) -> Report:
    """Check a model, given as a path or a ModelProto. The keywords are the command's flags.

    Raises `ShapeirError` if the check cannot be made.
    """
    settings = Settings.of(options)
    report = checked(read_model(model), settings)
    if reproducer is not None:
        from shapeir.commands.extract.folder import Folder
        from shapeir.commands.extract.reproducers import with_reproducers

        chosen = settings.options(report.path)
        report.verdict = with_reproducers(report.verdict, report, chosen, Folder(reproducer))
    return NotebookReport(report)
