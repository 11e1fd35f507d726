import pytest

from shapeir.commands.fix.wanted import WantedAxis, frozen_axes, wanted_axes
from shapeir.errors import OptionError
from tests.notation import check

MODEL = """g (float[n,8,6] x, float[n,8] "in:0", float[2,8] "a=b", float[k] z, seq(float[2]) s)
    => (float[4] y) <int64[1] four = {4}> { y = Reshape(z, four) }"""


def frozen(texts):
    return frozen_axes(wanted_axes(texts), check(MODEL).contract)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("x:1", [("x", 1)]),
        (" x: -1 = width ", [("x", 2, "width")]),
        (["in:0:1=seq", "a=b:1=seq"], [("in:0", 1, "seq"), ("a=b", 1, "seq")]),
        (["x:1", "x:-2=seq", "x:1"], [("x", 1, "seq")]),
        (["x:0", "x:0=n"], []),  # so that the same command changes nothing in its own copy
        ("z:0=k", [("z", 0, "k")]),  # it only looks dynamic
    ],
)
def test_spellings(texts, expected):
    assert frozen(texts) == [WantedAxis(*fields) for fields in expected]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("x", "takes INPUT:AXIS or INPUT:AXIS=NAME"),
        ("x:seq", "not 'x:seq'"),
        (True, "not True"),
        ([("x", 1)], r"not \('x', 1\)"),
        ("x:1=128", "no digit first"),
        ("x:1=", "letters, digits and _"),
        ("xx:1", "no input 'xx': did you mean 'x'"),
        ("in:0", "'in:0' is an input: add its axis, as in in:0:1"),
        ("x:1,x:2", "one --dynamic for each axis"),
        ("x:3", "has no axis 3"),
        ("x:-4", "has no axis -4"),
        ("s:0", "not a tensor"),
        ("x:0=rows", "x:0 is dynamic already, with the name 'n'"),
        ("x:1=n", "already has a dim 'n'"),
        (["x:1=side", "x:2=side"], "cannot both be 'side': they are 8 and 6"),
        (["x:1=a", "x:1=b"], "two names, 'a' and 'b'"),
    ],
)
def test_mistakes(texts, message):
    with pytest.raises(OptionError, match=message):
        frozen(texts)
