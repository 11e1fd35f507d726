import numpy as np
import pytest

from tests.notation import check, codes, model, shape
from tests.oracle import assert_agrees

DECODER = """
decoder (int32[b,s] input_ids, int32[b,s] position_ids, int32[b,t] attention_mask,
         float[2,b,2,p,4] past_0)
    => (float[b,s,7] logits, float[2,b,2,t,4] present_0)
    <int64[2] table_dims = {7, 8}, int64[2] weight_dims = {8, 24},
     int64[1] bias_dims = {24}, int64[2] head_dims = {8, 7}> {
  table = ConstantOfShape(table_dims)
  weight = ConstantOfShape(weight_dims)
  bias = ConstantOfShape(bias_dims)
  head = ConstantOfShape(head_dims)
  embedded = Gather(table, input_ids)
  hidden, present_0 = com.microsoft.Attention<num_heads=2>(
    embedded, weight, bias, attention_mask, past_0)
  logits = MatMul(hidden, head)
}"""


def search(op_type, inputs, outputs="y", decoder=DECODER, most=6, kept=2):
    return f"""
    g (int32[2,3] ids) => ({outputs})
        <int32[1] most = {{{most}}}, int32[1] beams = {{3}}, int32[1] kept = {{{kept}}},
         float[1] penalty = {{1}}> {{
      {outputs} = com.microsoft.{op_type}<
        eos_token_id=6, pad_token_id=6, decoder={decoder}>({inputs})
    }}"""


BEAMS = ("BeamSearch", "ids, most, kept, beams, kept, penalty", "y, best, scores")
FEEDS = {"ids": np.ones((2, 3), np.int32)}


@pytest.mark.parametrize("call", [BEAMS, ("GreedySearch", "ids, most"), ("Sampling", "ids, most")])
@pytest.mark.parametrize("most", [3, 4, 6])
def test_a_search_agrees_with_onnxruntime(call, most):
    assert assert_agrees(model(search(*call, most=most)), FEEDS) == (most > 3)


def test_no_more_sequences_than_beams():
    assert not assert_agrees(model(search(*BEAMS, kept=4)), FEEDS)


def test_the_decoder_is_inferred():
    assert shape(search(*BEAMS), "scores") == "3x2x3x7"
    assert check(search(*BEAMS)).ok


def test_a_fault_in_the_decoder_is_found():
    broken = DECODER.replace("head_dims = {8, 7}", "head_dims = {9, 7}")
    assert "dim-mismatch" in codes(search(*BEAMS, decoder=broken))
