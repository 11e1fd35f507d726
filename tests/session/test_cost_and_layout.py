import pickle
from pathlib import Path

import pytest

import shapeir
from tests.command import shapeir as command

MODELS = Path(__file__).parents[2] / "models"
CNN, BLOCK = MODELS / "cnn.onnxtxt", MODELS / "transformer_block.onnxtxt"
SIZED = {"shape": "image:1x3x224x224", "engine": "onnxruntime-avx512"}
FLAGS = [text for name, value in SIZED.items() for text in (f"--{name}", value)]


@pytest.fixture(params=["plain", "pickled", "one pass"])
def report(request):
    passes = "shape-inference" if request.param == "one pass" else ()
    report = shapeir.check(CNN, passes=passes, **SIZED)
    return pickle.loads(pickle.dumps(report)) if request.param == "pickled" else report


def test_cost_is_what_the_command_prints(report):
    printed, cost = command("cost", CNN, *FLAGS, "--format", "json").json, report.cost
    for name in ("macs", "parameter_bytes", "peak_activation_bytes", "peak_node", "exact"):
        assert getattr(cost, name) == printed[name]
    assert [share._asdict() for share in cost.operators] == printed["operators"]
    assert [share.node for share in cost.heaviest] == [row["node"] for row in printed["heaviest"]]


def test_layout_is_what_the_command_prints(report):
    printed, layout = command("layout", CNN, *FLAGS, "--format", "json").json, report.layout
    assert (layout.bytes, layout.padded_bytes) == (printed["bytes"], printed["padded_bytes"])
    assert layout.tensors[0].shape.padded_dims == (1, 32, 112, 112)
    first = layout.reorders[0]
    assert (first.tensor, first.node, first.source) == ("stem_act", "pool", shapeir.Layout.N16CX)
    assert [found.code for found in layout.findings] == [f["code"] for f in printed["findings"]]
    assert layout.findings


def test_they_run_on_first_use_and_leave_the_verdict_alone():
    report = shapeir.check(CNN, fail_on="info", **SIZED)
    before = report.ok, [*report.findings]
    assert {"cost", "layout-advice"}.isdisjoint(report.passes.outcomes)
    assert report.layout is report.layout and report.cost is report.cost
    assert (report.ok, report.findings) == before
    assert pickle.loads(pickle.dumps(report)).cost.macs == report.cost.macs


def test_the_largest_size_that_fits():
    cost = shapeir.check(BLOCK, dim={"sequence": 512}).cost
    assert (cost.largest("batch", "2GiB"), cost.largest("batch", 1000)) == (80, None)
    with pytest.raises(shapeir.ShapeirError, match="no dim 'bach'"):
        cost.largest("bach", "2GiB")


def test_a_broken_model_has_no_exact_cost():
    cost = shapeir.check(MODELS / "cnn_wrong_channels.onnxtxt").cost
    assert not cost.exact and cost.caveats[0].effect == "at least"
