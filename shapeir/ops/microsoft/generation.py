"""Operators that generate a whole sequence of tokens, or that steer the choice of the next."""

from shapeir.dims import Dim, all_of, ge, gt, le
from shapeir.graph.declarations import read_type
from shapeir.inference import Op, Trait
from shapeir.inference.bodies import Subgraph
from shapeir.ops.microsoft.operands import (
    FLOAT,
    FLOATS,
    INT32,
    INT64,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_single,
)
from shapeir.tensor import DType, TensorShape

_WHISPER = 2  # as a `model_type`


def _search(op: Op, input_ids: TensorShape, rank: int = 2) -> tuple[Dim, Dim, Dim]:
    """Look through the models that a search runs. Return its batch, length and vocabulary."""
    one_type(op, INT32, "max_length min_length num_beams num_return_sequences")
    require_single(op, "max_length min_length num_beams num_return_sequences")
    for name in ("encoder", "init_decoder"):
        if op.has(name):
            _run_model(op, name)
    logits = _run_model(op, "decoder")
    words = op.attribute("vocab_size", -1)
    if not isinstance(words, int) or words < 1:
        words = logits[-1] if logits.has_rank and logits.rank == 3 else None
    batch, prompt = op.ranked(input_ids, rank, "input_ids")[:2]
    length = op.scalar("max_length")
    op.require(ge(length, 1), "a max_length of 1 or more", length)
    if not op.attribute("model_type", rank - 2):  # a decoder alone goes on from the prompt
        need = "a max_length greater than the length of the prompt, but gets {} for {}"
        op.require(gt(length, prompt), need, length, prompt, affects_dims=False)
    return batch, length, words if isinstance(words, int) else op.unknown()


def _run_model(op: Op, name: str) -> TensorShape:
    """Infer a subgraph at the sizes that it declares, as each step feeds it others."""
    model = Subgraph(op, name, None)
    kinds = (
        read_type(
            declared.proto.type, lambda _, size: size if isinstance(size, int) else op.fresh()
        )
        for declared in model.body.inputs
    )
    run = model.run(True, [op.value_of(kind) for kind in kinds])
    model.report(run)
    return run.outputs[0].shape if run.outputs else TensorShape(None)


@contrib("GreedySearch")
def greedy_search(
    op: Op,
    input_ids: TensorShape,
    max_length: TensorShape,
    min_length: Operand = None,
    *rest: Operand,
    eos_token_id: int,
    pad_token_id: int,
) -> Outputs:
    one_type(op, INT32, "input_ids")
    batch, length, words = _search(op, input_ids)
    sequences = TensorShape((batch, length), DType.INT32)
    return (sequences, TensorShape((batch, words))) if op.op_type == "Sampling" else (sequences,)


sampling = contrib("Sampling", traits=Trait.RANDOM)(greedy_search)


@contrib("BeamSearch", "WhisperBeamSearch")
def beam_search(
    op: Op,
    input_ids: TensorShape,
    max_length: TensorShape,
    min_length: TensorShape,
    num_beams: TensorShape,
    num_return_sequences: TensorShape,
    length_penalty: Operand = None,
    repetition_penalty: Operand = None,
    *rest: Operand,
    eos_token_id: int,
    pad_token_id: int,
    model_type: int | None = None,
) -> Outputs:
    """The schema lets `min_length` be omitted, but the kernel does not."""
    is_speech = model_type == _WHISPER or (model_type is None and op.op_type != "BeamSearch")
    one_type(op, FLOATS if is_speech else INT32, "input_ids")
    dtype = one_type(op, FLOATS, "length_penalty repetition_penalty")
    batch, length, words = _search(op, input_ids, 3 if is_speech else 2)
    beams, kept = op.scalar("num_beams"), op.scalar("num_return_sequences")
    need = "a num_return_sequences from 1 to num_beams, but gets {} for {}"
    op.require(all_of(ge(kept, 1), le(kept, beams)), need, kept, beams)
    steps = op.fresh() if is_speech or model_type else length - op.ranked(input_ids, 2)[1]
    outputs = (
        TensorShape((batch, kept, length), DType.INT32),
        TensorShape((batch, kept), dtype),
        TensorShape((steps, batch, beams, words), dtype),
        TensorShape(None, DType.FLOAT),
        TensorShape((batch,), dtype),
    )
    return outputs[:3] if op.op_type == "BeamSearch" else outputs


@contrib("NGramRepeatBlock", axes="n _, n ~v -> n ~v")
def ngram_repeat_block(
    op: Op, input_ids: TensorShape, scores: TensorShape, *, ngram_size: int
) -> TensorShape:
    one_type(op, INT64, "input_ids")
    one_type(op, FLOAT, "scores")
    op.require_at_least(1, ngram_size=ngram_size)
    op.require_shape(scores, (op.ranked(input_ids, 2, "input_ids")[0], None), "input 'scores'")
    return scores


@contrib("BifurcationDetector", axes="* -> *")
def bifurcation_detector(
    op: Op, source: TensorShape, current: TensorShape, match: TensorShape, predicted: Operand = None
) -> Outputs:
    one_type(op, INT64, "source current match predicted")
    (sources,), (length,) = op.ranked(source, 1, "src_tokens"), op.ranked(current, 1, "cur_tokens")
    op.require_shape(predicted, (sources + 1 - op.scalar("match"),), "input 'pred_tokens'")
    return current.with_dims(op.fresh() if predicted else length), match


@contrib("DynamicTimeWarping", axes="* -> *")
def time_warping(op: Op, costs: TensorShape) -> TensorShape:
    one_type(op, FLOAT, "costs")
    op.require_rank(costs, 2, 3)
    op.require_shape(costs, (1, None, None)[-costs.rank :], "table of costs")
    return TensorShape((2, op.fresh(high=costs[-2] + costs[-1])), DType.INT32)
