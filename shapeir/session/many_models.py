"""Checking many models, here or on any executor."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from shapeir.collector import collection_paused
from shapeir.errors import OptionError
from shapeir.files import read_model
from shapeir.files.names import readable_path
from shapeir.pipeline import Pipeline
from shapeir.pipeline.plugins import is_file
from shapeir.session.baseline import Baseline
from shapeir.session.calls import analyse
from shapeir.session.crashes import named, plugin_traceback, reason_for
from shapeir.session.gate import Gate
from shapeir.session.options import Keywords, Options
from shapeir.session.paths import Found, PathLike, find_models
from shapeir.session.report import Report
from shapeir.session.settings import Settings, plugins_in
from shapeir.session.summary import Summary

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


def check_all(
    models: PathLike | Iterable[PathLike],
    *,
    executor: Executor | None = None,
    **options: Unpack[Keywords],
) -> list[Summary]:
    """Check files, and the models in folders, with the keywords of `check`.

    There is a summary for each model, in the order given and sorted within a folder. That of one
    which could not be checked has an `error`. Only a bad option or plugin raises `ShapeirError`.
    """
    jobs = plan([models] if isinstance(models, str | os.PathLike) else models, Settings.of(options))
    if executor is None:
        return [job.run() for job in jobs]
    validate(jobs)
    futures = [_submit(job, executor) for job in jobs]
    return [*map(_result, jobs, futures)]


@dataclass(frozen=True)
class Job:
    """The check of one model. It pickles, and runs the same in any working directory."""

    found: Found
    location: Path
    options: Options

    def run(self) -> Summary:
        manager = self.prepare()
        if self.found.error:
            return self.failed(self.found.error)
        try:
            with collection_paused():
                report = analyse(read_model(self.location), self.options, manager)
                self.finish(report)
                summary = Summary.of(report, self.found.path)
                report.graph.release()
            return summary
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return Summary(self.found.path, reason_for(error), plugin_traceback(error))

    def finish(self, report: Report) -> None:
        """Do what else needs the graph, before that is freed. A plain check has nothing."""

    def prepare(self) -> Pipeline:
        """Load the plugins. Raise `ShapeirError` for what is wrong whatever the model is."""
        manager = self.options.manager()
        Gate.of(self.options, manager.registry.codes)
        return manager

    def failed(self, reason: str) -> Summary:
        return Summary(self.found.path, reason)


def plan(paths: Iterable[PathLike], settings: Settings, updating: bool = False) -> list[Job]:
    """Return a job for each model. A baseline is read once, and need not exist when `updating`."""
    read = cache(partial(Baseline.read, missing_ok=updating))
    jobs = []
    for found in find_models(paths):
        options = settings.options(found.path)
        if isinstance(options.baseline, str | os.PathLike):
            baseline = read(readable_path(options.baseline, "the baseline"))
            options = replace(options, baseline=baseline.only(found.path))
        if options.triton is not None:
            triton = readable_path(options.triton, "the Triton config", pipes=False)
            options = replace(options, triton=triton.absolute())
        jobs.append(Job(found, found.path.absolute(), options))
    if not jobs:
        raise OptionError("no model was given")
    settings.refuse_misspelt_overrides([job.location for job in jobs])
    return jobs


def validate(jobs: Sequence[Job]) -> dict[Path, str]:
    """Raise here what every worker would raise. Return the files that the plugins came from."""
    files: dict[Path, str] = {}
    for job in {repr(replace(job.options, baseline=None)): job for job in jobs}.values():
        files |= job.prepare().registry.files()
    return files


def update_baselines(jobs: Sequence[Job], summaries: Sequence[Summary]) -> list[Summary]:
    """Accept what was found. A model that could not be read keeps its entries."""
    updated = [*summaries]
    by_file: dict[Path, list[Summary]] = {}
    for at, (job, summary) in enumerate(zip(jobs, summaries)):
        if isinstance(job.options.baseline, Baseline) and not summary.error:
            updated[at] = replace(summary, verdict=summary.verdict.accepting_all())
            by_file.setdefault(job.options.baseline.path, []).append(updated[at])
    for path, own in by_file.items():
        found = {summary.path: summary.verdict.accepted for summary in own}
        Baseline.read(path, missing_ok=True).updated(found).write()
    return updated


def _submit(job: Job, executor: Executor) -> Future[Summary] | Exception:
    plugins = [*map(_located, plugins_in(job.options.plugin))]
    try:
        return executor.submit(replace(job, options=replace(job.options, plugin=plugins)).run)
    except RuntimeError as error:  # a pool that a dead worker has already broken
        return error


def _located(plugin: Any) -> Any:
    """Return a plugin in a form that loads from any working directory."""
    return os.path.abspath(os.path.expanduser(plugin)) if is_file(plugin) else plugin  # noqa: PTH100, PTH111


def _result(job: Job, future: Future[Summary] | Exception) -> Summary:
    try:
        if isinstance(future, Exception):
            raise future
        return future.result()
    except Exception as error:
        return job.failed(f"its worker failed: {named(error)}")
