import numpy as np
import pytest

import shapeir
from shapeir.commands.verify.rows import compare_rows
from shapeir.commands.verify.runtime import new_runtime
from shapeir.commands.verify.sessions import model_run
from shapeir.commands.verify.tolerance import Tolerance
from tests.notation import model

CONSTANTS = "<int64[1] first = {0}, int64[1] flat = {-1}, float half = {0.5}, bool on = {1}>"


def network(nodes):
    inputs = "float[batch,t] x, int64[batch,t] mask"
    proto = model(f"g ({inputs}) => (float[?,?] y) {CONSTANTS} {{ {nodes} }}")
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    return proto


@pytest.fixture(scope="module")
def runtime():
    with new_runtime() as runtime:
        yield runtime


@pytest.mark.parametrize(
    ("nodes", "agrees"),
    [
        ("y = Softmax<axis=1>(x)", True),
        ("y = Softmax<axis=0>(x)", False),
        ("y = ReduceSum(x, first)", False),
        ("s = Transpose(x)  y = Reshape(s, flat)", True),
        ("m = Cast<to=1>(mask)  top = Gather(m, first)  y = Mul(x, top)", False),
        ("r = RandomNormalLike(x)  y = Add(x, r)", None),
        ("y = Dropout(x, half, on)", None),
        ("n = NonZero(mask)  y = Cast<to=1>(n)", None),
    ],
)
def test_a_batch_beside_its_rows(runtime, nodes, agrees):
    report = shapeir.check(network(nodes))
    run = model_run(runtime, report.graph)
    assert compare_rows(report.inference, "batch", run, Tolerance()).agrees is agrees


def test_a_run_confirms_the_finding_of_check():
    (finding,) = shapeir.verify(network("[soft] y = Softmax<axis=0>(x)")).findings
    assert (finding.code, finding.node) == ("batch-mixing", "soft")
    assert "a run confirms it" in finding.message


def test_rows_that_are_sorted_and_not_put_back():
    text = """g (float[batch,t] x, int64[batch] lengths) => (float[batch,t] y) {
        n = Shape(lengths)  [sort] top, order = TopK(lengths, n)  [take] y = Gather(x, order) }"""
    result = shapeir.verify(model(text))
    assert result.verification.rows.agrees is False
    assert [finding.node for finding in result.findings] == ["sort"]


def test_a_run_names_the_node_whose_mixing_lasts():
    nodes = """[cancels] total = ReduceSum(x, first)  zero = Sub(total, total)  a = Add(x, zero)
        [mixes] s = Softmax<axis=0>(a)  y = Tanh(s)"""
    (finding,) = shapeir.verify(network(nodes)).findings
    assert "mixes" in (finding.node, *finding.related[:1])


def test_real_rows_that_are_all_alike_do_not_clear_a_model():
    inputs = {"x": np.ones((2, 3)), "mask": np.ones((2, 3))}
    result = shapeir.verify(network("top = Gather(x, first)  y = Add(x, top)"), inputs=inputs)
    assert result.verification.rows.agrees is False


def test_an_output_that_is_a_shape_neither_mixes_rows_nor_leaks_padding():
    text = """g (float[batch,t] x, int64[batch,t] mask) => (float[batch,t] y, int64[2] s)
        { m = Cast<to=1>(mask)  y = Mul(x, m)  s = Shape(x) }"""
    result = shapeir.verify(model(text))
    assert (result.findings, [*result.verification.rows.left_out]) == ([], ["s"])
    assert result.verification.properties[0].agreement.agrees
