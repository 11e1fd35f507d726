"""The result of a check as one HTML page that needs nothing else."""

from shapeir.reports.page.document import framed, render

__all__ = ["framed", "render"]
