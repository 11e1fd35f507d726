"""Published models with their weights, checked where they lie in the Hugging Face cache."""

import os

import numpy as np
import onnxruntime
import pytest

from tests.command import shapeir

pytestmark = pytest.mark.skipif(
    os.environ.get("SHAPEIR_HUB") != "1", reason="downloads 150 MB of models: set SHAPEIR_HUB=1"
)

MINILM = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def download(repository, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


@pytest.mark.parametrize("source", [MINILM, PIPER], ids=["minilm", "piper"])
def test_check_verify_and_diff_pass(source):
    path = download(*source)
    assert shapeir("check", path).status == 0
    result = shapeir("verify", path, "--format", "json")
    assert (result.status, result.json["findings"]) == (0, [])
    assert result.json["compared"] == result.json["tensors"]
    assert shapeir("diff", path, path, "--format", "json").json["findings"] == []


def test_minilm_is_run_at_the_end_of_its_position_table():
    runs = shapeir("verify", download(*MINILM), "--format", "json").json["runs"]
    results = {run["sizes"]["sequence_length"]: run["result"] for run in runs}
    assert (results[512], results[513]) == ("agrees", "refused")


def test_minilm_keeps_its_mask_and_its_epsilons_in_float32():
    result = shapeir("verify", download(*MINILM), "--precision", "float16", "--format", "json")
    assert result.json["rows"]["agrees"] and result.json["optimised"]["agrees"]
    kept = {"/encoder/layer.0/attention/self/Softmax", "/embeddings/LayerNorm/Add"}
    assert kept <= {*result.json["precision"]["node_block_list"]}


@pytest.mark.parametrize("flags", [(), ("--dim", "batch_size=2,sequence_length=9")])
def test_the_annotated_minilm_gives_the_same_embeddings(tmp_path, flags):
    path, copy = download(*MINILM), tmp_path / "annotated.onnx"
    assert shapeir("infer", path, "-o", copy, *flags).status == 0
    ids = np.random.default_rng(0).integers(1000, 30_000, (2, 9))
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    before, after = (
        onnxruntime.InferenceSession(each).run(None, feeds)[0] for each in (path, copy)
    )
    assert before.std() > 0.1
    # With more shapes known, onnxruntime may fuse other nodes and round otherwise.
    np.testing.assert_allclose(after, before, atol=1e-5)
