import numpy as np

import shapeir
from shapeir.commands.verify.runtime import Answer, Ending, Runtime
from tests.notation import model
from tests.saving import found

NORM = """g (float[1,2] x) => (float[1,2] y) <float eps = {1e-12}> {
    [square] q = Mul(x, x)  [mean] v = ReduceMean(q)  [root] r = Sqrt(v)
    [divide] d = Div(x, r)  [act] t = Tanh(d)  [guard] y = Add(t, eps)
}"""


def test_the_block_list_follows_the_real_values():
    def block_list(size):
        inputs = {"x": np.full((1, 2), size)}
        return shapeir.verify(model(NORM), inputs=inputs, precision="float16").node_block_list

    assert block_list(255) == ["guard"]
    assert block_list(256) == ["square", "mean", "root", "guard"]


def test_precision_in_json(verify):
    result = verify(NORM, "--precision", "float16")
    assert (result.status, found(result)) == (0, ["warning needs-float32", "info not-finite"])
    assert result.json["precision"]["node_block_list"] == ["guard"]


def test_a_model_that_loads_only_without_optimisation(verify, monkeypatch):
    load = Runtime.load

    def refuse_optimised(self, file, proto, optimised=False):
        return Answer(Ending.ERROR, message="no scale") if optimised else load(self, file, proto)

    monkeypatch.setattr(Runtime, "load", refuse_optimised)
    result = verify(NORM)
    assert (result.status, found(result)) == (1, ["error run-failed", "info not-finite"])
    assert "does not load with default optimisation: no scale" in result.out


def test_a_mask_is_tried_with_padding():
    masked = model("""g (float[n,t] x, bool[n,t] keep) => (float[n,t] y) <float low = {-1e9}>
        { [fill] m = Where(keep, x, low)  [soft] y = Softmax(m) }""")
    assert shapeir.verify(masked, precision="float16").node_block_list == ["fill", "soft"]


def test_nan_from_negative_inputs_is_an_info(verify):
    result = verify("g (float[n,4] x) => (float[n,4] y) { y = Sqrt(x) }")
    assert (result.status, found(result)) == (0, ["info not-finite"])


def test_nan_from_zeros_is_an_info():
    (finding,) = shapeir.verify(model(NORM)).findings
    assert (finding.severity, finding.node) == ("info", "divide")
    assert "only with zeros" in finding.help
