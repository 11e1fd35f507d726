import random
from itertools import product

import pytest

from tests.notation import check, codes

# Each step reads the vector `{v}` and writes the vector `{o}`.
STEPS = [
    "{o} = Concat<axis=0>({v}, b)",
    "{o} = Add({v}, b)",
    "{o} = Slice({v}, one, end)",
    "{o} = Slice({v}, zero, k{k})",
    "{o}p = Reshape({v}, pairs)\n {o} = Reshape({o}p, rest)",
    "{o}g = Gather({v}, k{k})\n {o} = Add({v}, {o}g)",
    "{o}, {o}i = TopK({v}, k{k})",
    "{o}, {o}i = TopK({v}, count)",
    # An index that is computed in floats.
    """{o}s = Shape(b)
    {o}f = Cast<to=1>({o}s)
    {o}r = Sqrt({o}f)
    {o}n = Cast<to=7>({o}r)
    {o}, {o}i = TopK({v}, {o}n)""",
    # A rank that rests on a size.
    "{o}q = Squeeze({v})\n {o} = Concat<axis=0>({o}q, {o}q)",
    # A size that rests on data.
    """{o}z = NonZero({v})
    {o}c = Cast<to=1>({o}z)
    {o}d = Reshape({o}c, rest)
    {o}, {o}i = TopK({o}d, k{k})""",
    # A limit for each value of an input.
    """{o} = If(flag) <then_branch = t () => (float[?] {o}t) {{ {o}t, {o}ti = TopK({v}, k{k}) }},
    else_branch = e () => (float[?] {o}e) {{ {o}e, {o}ei = TopK({v}, k2) }}>""",
]


def graph(*steps):
    body = (step.format(v=f"v{at}", o=f"v{at + 1}", k=k) for at, (step, k) in enumerate(steps))
    return f"""g (float[n] v0, float[m] b, bool flag, int64[1] count) => (float[?] v{len(steps)})
    <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] end = {{99}}, int64[1] rest = {{-1}},
    int64[2] pairs = {{-1, 2}}, int64[1] k2 = {{2}}, int64[1] k3 = {{3}}, int64[1] k4 = {{4}}> {{
    {" ".join(body)} }}"""


@pytest.mark.parametrize("seed", range(150))
def test_a_range_is_judged_as_its_sizes_are(seed):
    chance = random.Random(seed)
    steps = [(chance.choice(STEPS), chance.randint(2, 4)) for _ in range(chance.randint(1, 3))]
    ranges = {}
    for name in chance.choice(["n", "m", "nm", "nm"]):
        low, step = chance.randint(1, 6), chance.randint(1, 2)
        ranges[name] = range(low, low + step * chance.randint(1, 3) + 1, step)
    whole = check(graph(*steps)).contract
    inputs = [{"n": "v0", "m": "b"}[name] for name in ranges]
    calls = (zip(inputs, sizes) for sizes in product(*ranges.values()))
    all_work = all(whole.accepts({name: [size] for name, size in call}) for call in calls)
    report = check(graph(*steps), dim=ranges)
    assert all_work or not report.ok
    if all_work and len(ranges) == 2 and not whole.is_partial and whole.meant is whole:
        assert report.ok, report.findings


def test_a_limit_that_holds_for_every_value_of_an_input_refuses_a_range():
    assert codes(graph((STEPS[-1], 4)), dim="n=1..8", ignore="unused-input") == ["input-size"]
    assert check(graph((STEPS[-1], 4)), dim="n=2..8").ok


@pytest.mark.parametrize(
    ("dim", "errors"),
    [
        ("n=3..8,m=1..9", []),
        ("n=2..8,m=1..9", ["input-size"]),
        ("n=9999,m=1..9999999", ["undecided-range"]),
    ],
)
def test_sizes_computed_in_floats_are_tried_one_by_one(dim, errors):
    report = check(graph((STEPS[8], 2)), dim=dim)
    assert [finding.code for finding in report.verdict.failures] == errors


def test_a_range_does_not_pass_on_a_condition_that_ties_it_to_data():
    text = """g (float[n] x) => (float[?,?] y) {
      z = NonZero(x)
      c = Cast<to=1>(z)
      y = MatMul(c, x) }""".replace("float[?,?] y", "float[?] y")
    assert check(text).ok
    assert [found.code for found in check(text, dim="n=1..8").verdict.failures] == [
        "undecided-range"
    ]
