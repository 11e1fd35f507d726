"""`shapeir check`."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from shapeir.cli.analysis import guarded_output, running_plugins, settings_of, status_for
from shapeir.cli.status import Status, complain
from shapeir.errors import OptionError
from shapeir.files import write_atomically
from shapeir.reports.terminal import show
from shapeir.reports.text import check_rows, timing_rows, verdict_rows
from shapeir.session.baseline import Baseline
from shapeir.session.many_models import Job, plan, update_baselines, validate
from shapeir.session.output import Output
from shapeir.session.summary import Summary
from shapeir.wording import listed

_MODULES = {"json": "json_format"}
_FRAME = re.compile(r'File ".*", line \d+')


def run(arguments: Namespace) -> Status:
    jobs = _changed_jobs(arguments) if arguments.changed else jobs_for(arguments.models, arguments)
    output = guarded_output(arguments, {job.location: job.options for job in jobs})
    if arguments.reproducer:
        jobs = _reproducing(jobs, arguments)
    has_plugins = settings_of(arguments).has_plugins
    with running_plugins(arguments, output):
        loaded = validate(jobs) if arguments.jobs > 1 or (output and has_plugins) else {}
        check = partial(_check, processes=arguments.jobs, watched=output if has_plugins else None)
        if arguments.connect:
            from shapeir.cli.chain import check_chain

            summaries = check_chain(arguments, check)
        else:
            summaries = check(jobs)
    if output:
        output.protect(loaded)
    if arguments.update_baseline and not arguments.connect:
        summaries = update_baselines(jobs, summaries)
    _show_errors_and_timings(summaries, arguments.timings)
    _write(summaries, arguments.format, arguments.output)
    if any(summary.error for summary in summaries):
        return Status.NOT_CHECKED
    return max((status_for(summary.verdict) for summary in summaries), default=Status.PASSED)


def jobs_for(models: Sequence[str], arguments: Namespace) -> list[Job]:
    """Return a job for each model, unless the flags ask for what cannot be done."""
    settings = settings_of(arguments)
    jobs = plan(models, settings, updating=arguments.update_baseline)
    if arguments.update_baseline and not any(job.options.baseline for job in jobs):
        raise OptionError("--update-baseline needs a file: add --baseline FILE")
    if arguments.update_baseline:
        _guard_baselines(jobs)
    if any(map(os.path.isdir, models)):
        for override in settings.idle_overrides([job.location for job in jobs]):
            complain(f"note: the override for {listed(override.patterns)} matches no model here")
    return jobs


def _changed_jobs(arguments: Namespace) -> list[Job]:
    from shapeir.cli.changes import affected_models

    if arguments.connect:
        raise OptionError("--connect needs all the models of its chain, so leave out --changed")
    with running_plugins(arguments):
        models = affected_models(arguments.models, settings_of(arguments))
    return jobs_for(models, arguments) if models else []


def _reproducing(jobs: Sequence[Job], arguments: Namespace) -> list[Job]:
    from shapeir.commands.extract.folder import Folder
    from shapeir.commands.extract.reproducers import ReproducingJob

    if arguments.connect:
        raise OptionError("--reproducer cuts one model at a time, so leave out --connect")
    folder = Folder(arguments.reproducer)
    return [ReproducingJob(job.found, job.location, job.options, folder) for job in jobs]


def _check(jobs: Sequence[Job], processes: int, watched: Output | None) -> list[Summary]:
    done: Iterator[tuple[int, Summary]] = enumerate(job.run() for job in jobs)
    if processes > 1:
        from shapeir.cli.workers import in_processes

        done = in_processes(jobs, processes, watched)
    if len(jobs) > 1 and sys.stderr.isatty():
        from shapeir.cli.progress import with_progress

        done = with_progress(done, len(jobs))
    return [summary for _, summary in sorted(done)]


def _show_errors_and_timings(summaries: Sequence[Summary], with_timings: bool) -> None:
    """Say why each model was not checked. A plugin that fails in one place gets one traceback."""
    seen: set[tuple[str, ...]] = set()
    for summary in summaries:
        if summary.error:
            frames = tuple(_FRAME.findall(summary.traceback or ""))
            is_new = frames not in seen
            complain(f"{summary.path}: {summary.error}", summary.traceback if is_new else None)
            seen.add(frames)
        elif with_timings:
            show(timing_rows(summary.timings), sys.stderr)


def _write(summaries: Sequence[Summary], format_name: str, output: str | None) -> None:
    if format_name == "text" and not output:
        show(check_rows(summaries))
        return
    module = import_module(f"shapeir.reports.{_MODULES.get(format_name, format_name)}")
    text = module.render(summaries)
    if output:
        write_atomically(Path(output), text.encode())
        show(verdict_rows(summaries), sys.stderr)
    else:
        sys.stdout.write(text)


def _guard_baselines(jobs: Sequence[Job]) -> None:
    """Refuse a new baseline with a model's name. A file that exists was read as a baseline."""
    baselines = (job.options.baseline for job in jobs)
    for path in {baseline.path for baseline in baselines if isinstance(baseline, Baseline)}:
        if not path.exists():
            Output(path).protect_models([])
