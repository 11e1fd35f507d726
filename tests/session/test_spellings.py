import pytest

import shapeir
from shapeir.analysis.contract.phrasing import phrase
from shapeir.errors import OptionError
from shapeir.session.spellings import parse_sizes
from tests.notation import model


def shapes(given):
    found = parse_sizes(shape=given).shapes
    return {name: [size and phrase(size) for size in sizes] for name, sizes in found.items()}


@pytest.mark.parametrize(
    "text",
    [
        "a:1x128",
        "a:[1,128]",
        "a:[1, 128]",
        "a:1,128",
        "a[1,128]",
        "a=1x128",
        "'a':1x128",
        "a:(1, 128)",
    ],
)
def test_the_spellings_of_other_tools(text):
    assert shapes(text) == {"a": ["1", "128"]}


@pytest.mark.parametrize(
    "given",
    [
        "a:1x128,b:2x4",
        "a:1,128,b:2,4",
        "a[1,128],b[2,4]",
        "a:[1,128] b:[2,4]",
        "a:1,128;b:2,4",
        ["a:1x128", "b:2x4"],
        {"a": [1, 128], "b": "2x4"},
    ],
)
def test_several_inputs(given):
    assert shapes(given) == {"a": ["1", "128"], "b": ["2", "4"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a[1,?]", {"a": ["1", None]}),
        ("a:-1x3", {"a": [None, "3"]}),
        ("a:1x1..512", {"a": ["1", "1..512"]}),
        ("a:32..1024:32x3", {"a": ["multiples of 32 up to 1024", "3"]}),
        ("input:0:1x3", {"input:0": ["1", "3"]}),
        ("input:0[1,3]", {"input:0": ["1", "3"]}),
        ("x:0:1x3,y:0:2", {"x:0": ["1", "3"], "y:0": ["2"]}),
        (r"a\,b:1x3", {"a,b": ["1", "3"]}),
        ("input 1:2", {"input 1": ["2"]}),
        ("0:1x3,1:2x3", {"0": ["1", "3"], "1": ["2", "3"]}),
        ("sr:[]", {"sr": []}),
        ("sr:scalar,'x:0':scalar,y:2", {"sr": [], "x:0": [], "y": ["2"]}),
        ("x:scalar:2", {"x:scalar": ["2"]}),
        ("y[1 3  224],z[ ]", {"y": ["1", "3", "224"], "z": []}),
        ("y[1,..224, 2.. ..]", {"y": ["1", "1..224", "2 or more", None]}),
        ("a[1 2]:3", {"a[1 2]": ["3"]}),
    ],
)
def test_ranges_open_sizes_and_odd_names(text, expected):
    assert shapes(text) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("n=8", {"n": "8"}),
        ("n=1..512,m=2", {"n": "1..512", "m": "2"}),
        ("past + new=0..", {"past + new": "0 or more"}),
        ({"n": (1, 512)}, {"n": "1..512"}),
        ({"n": range(32, 1025, 32)}, {"n": "multiples of 32 up to 1024"}),
    ],
)
def test_dims(given, expected):
    assert {name: phrase(sizes) for name, sizes in parse_sizes(dim=given).dims.items()} == expected


def test_values():
    values = parse_sizes(value=["sr=16000", "scales=[0.5, 1],flag=true"]).values
    assert values == {"sr": (16000,), "scales": (0.5, 1), "flag": (1,)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "1x3"}, "write it like input:1x3x224x224"),
        ({"shape": "a:1xfoo"}, "cannot read the shape"),
        ({"shape": ""}, "cannot read the shape"),
        ({"dim": "batch"}, "write it like batch=8"),
        ({"dim": "n=9..1"}, "is empty"),
        ({"dim": "n=1..9:0"}, "is empty"),
        ({"dim": "n=-3"}, "cannot read the size"),
        ({"dim": ["n=1", "n=2"]}, "given twice"),
        ({"dim": f"n={1 << 63}"}, "does not fit in 64 bits"),
        ({"value": "sr=loud"}, "cannot read the value"),
    ],
)
def test_what_cannot_be_read_says_how_to_write_it(options, message):
    with pytest.raises(OptionError, match=message):
        parse_sizes(**options)


TWO_INPUTS = """g (float[a,b] past_0, float[c] past_1) => (float[?,?] y, float[?] z)
    { y = Relu(past_0) z = Relu(past_1) }"""


@pytest.mark.parametrize(
    "given",
    [
        "[2,3],[4]",
        "[2 3], [4]",
        ["[2,3]", "[4]"],
        "*_0:2x3,past*1:4",
        "past_*:4,past_0:2x3",
    ],
)
def test_positions_and_patterns_stand_for_inputs(given):
    graph = shapeir.check(model(TWO_INPUTS), shape=given).graph
    assert ([*graph.shape("y")], [*graph.shape("z")]) == ([2, 3], [4])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("[2,3],[4],[5]", "than the model's 2 inputs"),
        ("key*:4", "has no input 'key"),
        ("past*:4,*_1:5", "given twice"),
    ],
)
def test_positions_and_patterns_that_do_not_fit(given, message):
    with pytest.raises(OptionError, match=message):
        shapeir.check(model(TWO_INPUTS), shape=given)
