import pytest

import shapeir
from shapeir.reports.text import render
from shapeir.session.summary import Summary
from tests.notation import model

POOLED = """g (float[batch,t,4] x, int64[batch,t] mask) => (float[batch,1,4] y)
    <int64[1] time = {1}, int64[1] last = {2}> {
    m = Cast<to=1>(mask)  u = Unsqueeze(m, last)  kept = Mul(x, u)
    [mean] y = ReduceMean(kept, time) }"""


def test_a_config_makes_a_leak_an_error_and_leaves_check_alone(tmp_path):
    config = tmp_path / "shapeir.toml"
    config.write_text('mask = "mask"\n')
    (finding,) = shapeir.verify(model(POOLED), config=config).findings
    assert (finding.code, finding.node, finding.severity) == ("padding-leak", "mean", "error")
    assert shapeir.check(model(POOLED), config=config).ok


def test_a_reproducer_keeps_the_mask(tmp_path):
    (finding,) = shapeir.verify(model(POOLED), batch="batch", reproducer=tmp_path).findings
    assert finding.severity == "warning"
    piece, inputs, _ = finding.reproducer.files
    (again,) = shapeir.verify(piece, inputs=inputs).findings
    assert (again.code, again.node) == ("padding-leak", "mean")


@pytest.mark.parametrize(
    ("text", "is_testable"), [(POOLED, True), ("g (float[b] x) => (y) { y = Relu(x) }", False)]
)
def test_check_says_what_verify_can_test(tmp_path, text, is_testable):
    output = render([Summary.of(shapeir.check(model(text)), tmp_path)])
    assert ("`shapeir verify` can test padding" in output) is is_testable
