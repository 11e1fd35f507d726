import numpy as np

import shapeir
from shapeir.verification.runtime import Answer, Ending, Runtime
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
    assert (result.status, found(result)) == (0, ["warning needs-float32"])
    assert result.json["precision"]["node_block_list"] == ["guard"]


def test_a_model_that_loads_only_without_optimisation(verify, monkeypatch):
    load = Runtime.load

    def refuse_optimised(self, file, proto, optimised=False):
        return Answer(Ending.ERROR, message="no scale") if optimised else load(self, file, proto)

    monkeypatch.setattr(Runtime, "load", refuse_optimised)
    result = verify(NORM)
    assert (result.status, found(result)) == (1, ["error run-failed"])
    assert "does not load with default optimisation: no scale" in result.out
