"""The numbers in JSON refuse only what fails, and all of it if they say they are complete."""

import operator
from itertools import product

import onnx
import pytest

import shapeir
from tests.command import shapeir as command
from tests.notation import model
from tests.reports.test_trtexec import DECODER, FOURS

SIGNS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}
STACKED = """g (float[1,a] x, float[1,b] z, float[1,c] w) => (float[?,?] y)
    { t = Concat<axis=1>(x, z) y = Concat<axis=0>(t, w) }"""
AREA = "g (float[h,w] x) => (float[?] y) <int64[1] s = {6}> { y = Reshape(x, s) }"


def limits_of(tmp_path, text, *flags):
    onnx.save(model(text), tmp_path / "m.onnx")
    return command("check", tmp_path / "m.onnx", "--format=json", *flags).json["models"][0][
        "limits"
    ]


def allows(limits, sizes):
    def total(formula):
        return formula["constant"] + sum(sizes[d] * n for d, n in formula["factors"].items())

    def fits(size, dim):
        return (
            dim["low"] <= size <= (size if dim["high"] is None else dim["high"])
            and (size % dim["step"] in dim["residues"]) != (size in dim["exceptions"])
            and (not dim["tie"] or not dim["tie"]["required"] or size == total(dim["tie"]))
        )

    return all(fits(sizes[name], dim) for name, dim in limits["dims"].items()) and all(
        SIGNS[limit["relation"]](total(limit), 0) for limit in limits["sums"]
    )


@pytest.mark.parametrize(
    ("text", "is_complete"),
    [
        (FOURS, True),
        (STACKED, True),
        (DECODER.replace("batch", "1").replace("total", "1"), True),
        (DECODER.replace("batch", "1"), False),
        (AREA, False),
    ],
)
def test_the_numbers_agree_with_accepts(tmp_path, text, is_complete):
    limits, contract = limits_of(tmp_path, text), shapeir.check(model(text)).contract
    assert limits["complete"] is is_complete
    for point in product([0, 1, 2, 3, 4, 8, 11], repeat=len(limits["dims"])):
        sizes = dict(zip(limits["dims"], point))
        shapes = {name: [sizes.get(d, d) for d in dims] for name, dims in limits["inputs"].items()}
        works = contract.accepts(shapes)
        assert allows(limits, sizes) == works or not (is_complete or works), sizes


def test_axes_given_sizes_and_a_tie_that_is_only_meant(tmp_path):
    dims = limits_of(tmp_path, DECODER, "--dim=batch=2")["dims"]
    assert (dims["batch"]["low"], dims["batch"]["high"], dims["past"]["high"]) == (2, 2, 9)
    assert dims["total"]["axes"] == [{"input": "mask", "axis": 1}]
    tie = {"factors": {"past": 1, "new": 1}, "constant": 0, "required": False}
    assert dims["total"]["tie"] == tie


def test_a_model_that_never_runs_has_none(tmp_path):
    assert limits_of(tmp_path, FOURS.replace("[n]", "[3]")) is None
