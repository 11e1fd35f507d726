import numpy as np
import pytest

import shapeir
from shapeir.analysis.masks import Marks, find_masks
from shapeir.commands.verify.masks import Padding
from tests.notation import model


def inference(text):
    return shapeir.check(model(text)).inference


@pytest.mark.parametrize(
    ("declared", "marks"),
    [
        ("int64[b,t] attention_mask", [Marks.TOKENS]),
        ("bool[b,t] src_key_padding_mask", [Marks.PADDING]),
        ("int32[b] x_lens", [Marks.LENGTHS]),
        ("int64[b,t] special_tokens_mask", []),
        ("bool[t,t] mask", []),
        ("int64[b] speaker", []),
    ],
)
def test_which_inputs_tell_of_padding(declared, marks):
    found = inference(f"g (float[b,t,4] x, {declared}) => (float[b,t,4] y) {{ y = Neg(x) }}")
    assert [(m.marks, str(m.dim)) for m in find_masks(found)] == [(mark, "t") for mark in marks]


def test_padding_in_a_cache_and_in_the_new_tokens():
    text = """g (float[b,new,2] x, float[b,old,2] past, int64[b,total] mask)
        => (float[?,?,?] y, float[?,?,?] present)
        { joined = Concat<axis=1>(past, x)  present = Transpose<perm=[1,0,2]>(joined)
          y = Neg(x) }"""
    padding, mask = Padding(inference(text)), np.array([[0, 1, 1], [1, 1, 0]])
    assert padding.kept("y", (2, 2, 2), {"mask": mask})[..., 0].tolist() == [[1, 1], [1, 0]]
    assert (padding.kept("present", (3, 2, 2), {"mask": mask})[..., 0] == mask.T).all()


def test_a_static_axis_is_followed_and_not_guessed_from_its_size():
    text = """g (float[1,3,3] x, int64[1,3] mask) => (float[1,3,3] y)
        { y = Transpose<perm=[0,2,1]>(x) }"""
    kept = Padding(inference(text)).kept("y", (1, 3, 3), {"mask": np.array([[1, 1, 0]])})
    assert kept.tolist() == [[[True, True, False]]]


@pytest.mark.parametrize(
    ("reference", "ok"),
    [
        (lambda x, mask: np.where(mask, x, 2 * x), True),
        (lambda x, mask: np.where(mask, 2 * x, x), False),
        (lambda x, mask: np.where(mask, x, 0), False),  # it clears the padding on purpose
        (lambda x, mask: np.where(mask[:, :1], x, 2 * x), False),  # only padding on the left
    ],
)
def test_only_padding_is_left_out(reference, ok):
    text = "g (float[b,t,4] x, bool[b,t] mask) => (float[b,t,4] y) { y = Identity(x) }"
    result = shapeir.verify(
        model(text), lambda f: reference(f["x"], f["mask"][..., None]), dim=["b=1..3", "t=1..9"]
    )
    assert result.ok is ok


@pytest.mark.parametrize(("operator", "agrees"), [("Identity", True), ("Neg", False)])
def test_a_decoders_mask_spans_the_cache_though_the_graph_takes_any_length(operator, agrees):
    decoder = model(f"""
        g (float[b, new] x, float[b, past] cache, int64[b, total] attention_mask)
            => (float[b, new] y, float[b, ?] present) {{
            y = {operator}(x)
            present = Concat<axis = 1>(cache, x)
        }}""")
    lengths = set()

    def reference(feeds):
        present = np.concatenate([feeds["cache"], feeds["x"]], 1)
        lengths.add(feeds["attention_mask"].shape[1] - present.shape[1])
        return feeds["x"], present

    assert shapeir.verify(decoder, reference).ok is agrees
    assert lengths == {0}
