import shlex
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.command import shapeir
from tests.notation import model

DECODER = """g (float[batch,past] cache, float[batch,new] x, float[batch,total] mask, float[2] k)
    => (float[?,?] y) <float[10] table = {0,1,2,3,4,5,6,7,8,9}, int64[1] zero = {0}> {
    keys = Relu(x)
    all = Concat<axis=1>(cache, keys)
    length = Shape<start=1>(all)
    last = Squeeze(length)
    first = Squeeze(zero)
    one = Constant<value_int=1>()
    places = Range(first, last, one)
    rows = Gather(table, places)
    placed = Add(all, rows)
    y = Add(placed, mask) }"""
FOURS = "g (float[n] x) => (float[?,?] y) <int64[2] s = {-1, 4}> { y = Reshape(x, s) }"


@pytest.fixture
def run(tmp_path):
    def run(proto, *flags):
        onnx.save(proto, tmp_path / "m.onnx")
        return shapeir("contract", tmp_path / "m.onnx", "--format=trtexec", *flags)

    return run


def named(name):
    proto = model(FOURS)
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    return proto


def test_dims_that_share_a_limit_grow_in_step_and_each_size_runs(run):
    result = run(model(DECODER), "--dim=batch=1..4")
    assert result.out.split() == [
        "--minShapes=cache:1x0,x:1x1,mask:1x1",
        "--optShapes=cache:2x2,x:2x3,mask:2x5",
        "--maxShapes=cache:4x4,x:4x6,mask:4x10",
    ]
    assert "past ends at 4, not 9" in result.err
    session = onnxruntime.InferenceSession(model(DECODER).SerializeToString())
    for flag in result.out.split():
        pairs = (item.split(":") for item in f"{flag.partition('=')[2]},k:2".split(","))
        session.run(None, {name: np.zeros([*map(int, s.split("x"))], "f") for name, s in pairs})


def test_a_step_is_kept(run):
    result = run(model(FOURS), "--dim=n=4..16:4")
    assert result.out == "--minShapes=x:4 --optShapes=x:8 --maxShapes=x:16\n"
    assert "not every size between the ends works" in result.err


def test_an_axis_without_a_limit_asks_for_one(run):
    result = run(model(FOURS))
    assert (result.status, result.out) == (2, "")
    assert "no limit is known for n" in result.err
    assert run(model(FOURS), "--dim", result.err.split()[-1]).status == 0


def test_nothing_is_written_if_no_size_works(run, tmp_path):
    assert run(model(FOURS), "--dim=n=3", "-o", tmp_path / "flags").status == 1
    assert not (tmp_path / "flags").exists()


def test_a_static_model_needs_no_flags(run):
    result = run(model(FOURS.replace("[n]", "[8]")))
    assert (result.status, result.out) == (0, "")


@pytest.mark.parametrize("name", ["a b", "$(echo hi);*", 'in:0"', "`echo`\\"])
def test_names_pass_through_a_shell(run, name):
    line = run(named(name), "--dim=n=4").out
    echo = f"printf {shlex.quote('%s|')} {line}"
    words = subprocess.run(["sh", "-c", echo], capture_output=True, text=True, check=True).stdout
    assert words == "".join(f"--{kind}Shapes={name}:4|" for kind in ("min", "opt", "max"))


@pytest.mark.parametrize("name", ["a,b", "it's", "a\nb"])
def test_names_that_trtexec_cannot_take_are_refused(run, name):
    result = run(named(name), "--dim=n=4")
    assert (result.status, result.out) == (2, "")
    assert "cannot name the input" in result.err


def test_an_input_without_a_rank_gets_flags_only_once_the_file_declares_one(run, tmp_path):
    unranked = model("g (float[] x) => (float[] y) { y = Relu(x) }")
    for flags in ((), ("--shape=x:1..8x3",), ("--shape=x:2x3",)):
        result = run(unranked, *flags)
        assert (result.status, result.out) == (2, "")
        assert "takes it for a scalar" in result.err
    shapeir("infer", tmp_path / "m.onnx", "--shape=x:1..8x3", "-o", tmp_path / "ranked.onnx")
    result = run(onnx.load(tmp_path / "ranked.onnx"), "--shape=x:1..8x3")
    assert result.out == "--minShapes=x:1x3 --optShapes=x:4x3 --maxShapes=x:8x3\n"
