from shapeir.analysis.contract.samples import SampleKind
from shapeir.commands.verify.backends.pace import Pace
from shapeir.commands.verify.trials import Trial


def at(n, kind=SampleKind.SMALL, **more):
    return Trial(kind, {"n": n}, **more)


def after(*runs):
    pace = Pace(lambda trial: trial.sizes["n"])
    for n, seconds in runs:
        pace.note(at(n), seconds)
    return pace


def test_a_slow_run_limits_the_made_up_sizes():
    pace = after((1, 0.1), (100, 2))
    assert [pace.allows(at(n)) for n in (200, 300)] == [True, False]
    assert pace.allows(at(300, SampleKind.GIVEN)) and pace.allows(at(300, is_thorough=True))


def test_overhead_and_compiling_limit_nothing():
    assert after((1, 0.5)).allows(at(10**6))
    assert after((1, 60), (1, 0.1)).allows(at(10**6))
