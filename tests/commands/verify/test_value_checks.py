import re

import numpy as np
import pytest

import shapeir
from shapeir.commands.verify.runtime import Ending, Runtime, SessionError
from tests import command
from tests.notation import model
from tests.saving import found, saved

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
        if optimised:
            raise SessionError(Ending.ERROR, "no scale")
        load(self, file, proto)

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


def precision_text(tmp_path, text, *flags):
    path = saved(tmp_path / "m.onnx", text)
    out = command.shapeir("verify", path, "--precision", "float16", *flags).out
    rows = out.split("float16 cannot hold\n")[1].split("\n\n")[0]
    return out.splitlines()[:2], [" ".join(row.split()) for row in rows.splitlines()]


def test_like_tensors_share_a_row_and_a_mask_is_no_overflow(tmp_path):
    text = """g (float[n,t] x, bool[n,t] keep) => (float[n,t] y)
        <float low = {-1e9}, float big = {6e4}, float e1 = {1e-12}, float e2 = {1e-10}> {
        m = Where(keep, x, low)  s = Softmax(m)  a = Add(s, e1)  b = Add(a, e2)
        sign = Sign(b)  c = Mul(sign, big)  [twice] d = Add(c, c)  y = Add(d, d)
    }"""
    head, rows = precision_text(tmp_path, text)
    assert head[0].endswith("'d' reaches 1.2e+05 and overflows") and head[1].endswith("twice")
    assert rows == [
        "overflows 1.2e+05 to 2.4e+05 d and 1 more (Add)",
        "becomes 0 1e-12 to 1e-10 e1 and 1 more (initializer)",
        "fill of a mask -1e+09 low and 1 more",
    ]


@pytest.mark.parametrize(
    ("nodes", "fate"),
    [
        ("y = Softmax(m)", "fill of a mask"),
        ("y = Abs(m)", "overflows"),
        ("y = Identity(m)", "overflows"),
    ],
)
def test_a_low_constant_is_a_fill_only_if_its_value_is_forgotten(tmp_path, nodes, fate):
    text = f"""g (float[n,t] x, bool[n,t] keep) => (float[n,t] y) <float low = {{-1e9}}>
        {{ m = Where(keep, x, low)  {nodes} }}"""
    assert all(row.startswith(fate) for row in precision_text(tmp_path, text)[1])


def test_a_run_does_not_say_that_it_agrees_under_outputs_that_differ(tmp_path):
    one, other = (
        saved(tmp_path / f"{op}.onnx", f"g (float[batch] x) => (float[batch] y) {{ y = {op}(x) }}")
        for op in ("Neg", "Abs")
    )
    np.save(data := tmp_path / "x.npy", np.ones(8, np.float32))
    out = command.shapeir("verify", one, "--against", other, "--inputs", data).out
    assert out.startswith("error[outputs-differ]") and "agrees" not in out
    assert re.search("shapes as predicted +given +batch=8", out)


def test_a_run_quotes_a_dim_whose_name_looks_like_a_formula(tmp_path):
    proto = model("g (float[n] x) => (float[?] y) { y = Neg(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past + new"
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    assert '"past + new"=1' in command.shapeir("verify", path).out


@pytest.mark.parametrize(("dtype", "left_out"), [("float", []), ("int64", ["y"])])
def test_a_sequence_is_compared_after_optimisation_if_it_holds_floats(verify, dtype, left_out):
    result = verify(f"g ({dtype}[n] x) => (seq({dtype}[n]) y) {{ y = SequenceConstruct(x, x) }}")
    optimised = result.json["optimised"]
    assert ([*optimised["left_out"]], optimised["agrees"]) == (left_out, None if left_out else True)
