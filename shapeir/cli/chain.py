"""`shapeir check --connect`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from shapeir.cli.analysis import settings_of
from shapeir.commands.connect.checking import Chain, without_gaps
from shapeir.session.baseline import Baseline
from shapeir.session.many_models import Job, plan, update_baselines
from shapeir.session.paths import Found
from shapeir.session.summary import Summary

_ABOUT_THE_WHOLE = ("shape", "dim", "value", "batch", "budget")
_FORMATS_BY_FILE = ("sarif", "github", "junit")


def check_chain(
    arguments: Namespace, check: Callable[[Sequence[Job]], list[Summary]]
) -> list[Summary]:
    """Check each model with the config's sizes, and the whole with those of the flags."""
    settings = settings_of(arguments)
    given = {name: value for name, value in settings.given.items() if name not in _ABOUT_THE_WHOLE}
    jobs = plan(arguments.models, replace(settings, given=given), arguments.update_baseline)
    chain = Chain.read(jobs, arguments.connect)
    alone = [*map(without_gaps, check(jobs))]
    if unchecked := [summary for summary in alone if summary.error]:
        return unchecked
    options = settings.options(None)
    sizes = {name: settings.given.get(name, ()) for name in ("shape", "dim", "value", "batch")}
    options = replace(options, budget=settings.given.get("budget"), **sizes)
    if options.baseline and not isinstance(options.baseline, Baseline):
        baseline = Baseline.read(Path(options.baseline), missing_ok=arguments.update_baseline)
        options = replace(options, baseline=baseline)
    whole = chain.check(options, alone)
    if arguments.update_baseline:
        jobs.append(Job(Found(chain.path), chain.path, options))
        *alone, whole = update_baselines(jobs, [*alone, whole])
    if arguments.format in _FORMATS_BY_FILE:
        return chain.by_file(alone, whole)
    return [chain.as_one(alone, whole)]
