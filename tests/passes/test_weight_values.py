import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import shapeir
from shapeir.cli import main
from shapeir.plugin import Severity, as_pass, value_ranges

SIDE = 600  # a float32 matrix of this side is too large to be read by default


def saved(folder, weight, op_type="MatMul", external=False):
    side = SIDE if weight.ndim else 4
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[{side}, {side}] x) => (float[{side}, {side}] y) {{
            t = Transpose(w)
            y = {op_type}(x, t)
        }}"""
    )
    model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), "w"))
    onnx.save(model, folder / "m.onnx", save_as_external_data=external, location="m.data")
    return folder / "m.onnx"


def trained():
    return np.random.default_rng(0).uniform(-0.5, 0.5, (SIDE, SIDE))


def found(source, **options):
    findings = shapeir.check(source, **options).findings
    return [(f.severity, f.message) for f in findings if f.code.endswith("-weight")]


@pytest.mark.parametrize("external", [False, True])
def test_nan_and_inf_are_counted_only_on_request(tmp_path, external):
    weight = trained()
    weight[590, 7], weight[599, :2] = np.nan, np.inf
    path = saved(tmp_path, weight, external=external)
    assert found(path) == []
    message = "'w' holds 1 NaN and 2 inf among its 360,000 elements, the first at [590, 7]"
    assert found(path, weights=True) == [(Severity.WARNING, message)]


CAUSAL = np.triu(np.full((SIDE, SIDE), -np.inf), 1)
OVERFLOWN = np.where(np.arange(SIDE) == 3, -np.inf, trained())


@pytest.mark.parametrize(
    ("weight", "op_type", "severities"),
    [
        (trained(), "MatMul", []),
        (CAUSAL, "Add", [Severity.INFO]),
        (CAUSAL + trained(), "Add", [Severity.INFO]),
        (CAUSAL, "Mul", [Severity.WARNING]),
        (OVERFLOWN, "Add", [Severity.WARNING]),
        (np.array(-np.inf), "Max", []),
        (np.array(np.nan), "Equal", []),
        (np.array(np.nan), "Add", [Severity.WARNING]),
    ],
)
def test_a_mask_is_told_from_a_fault(tmp_path, weight, op_type, severities):
    path = saved(tmp_path, weight, op_type)
    assert [severity for severity, _ in found(path, weights=True)] == severities


def test_a_weight_out_of_reach_is_reported_and_fails_a_strict_check(tmp_path):
    model = onnx.load(saved(tmp_path, trained(), external=True), load_external_data=False)
    [(_, message)] = found(model, weights=True)
    assert message == "the weight 'w' has external data, but the model came without its folder"
    assert shapeir.check(model, strict=True).ok
    assert not shapeir.check(model, weights=True, strict=True).ok


def test_a_sparse_weight_is_read_without_being_made_dense():
    values = numpy_helper.from_array(np.array([1, np.nan], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([0, 9])), [10**11])
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]> g () => (float[n] y) { y = Relu(w) }'
    )
    model.graph.sparse_initializer.append(sparse)
    [(_, message)] = found(model, weights=True)
    assert message == "'w' holds 1 NaN among its 100,000,000,000 elements"


def test_real_bounds_feed_the_intervals(tmp_path):
    seen = []

    @as_pass
    def look(context):
        seen.append(context.analyses.get(value_ranges).of("y"))

    path = saved(tmp_path, trained())
    for weights in (False, True):
        shapeir.check(path, plugin=look, value={"x": "0..2"}, weights=weights)
    assert not seen[0].is_bounded
    assert seen[1][:2] == pytest.approx((-SIDE, SIDE), rel=1e-3)


def test_the_flag_and_the_setting(tmp_path, capsys):
    path, config = saved(tmp_path, OVERFLOWN), tmp_path / "shapeir.toml"
    config.write_text("weights = true")
    command = ["check", str(path), "--fail-on", "warning"]
    assert main(command) == 0
    assert main([*command, "--weights"]) == 1
    assert "non-finite-weight" in capsys.readouterr().out
    assert main([*command, "--config", str(config)]) == 1
    assert main([*command, "--config", str(config), "--no-weights"]) == 0
