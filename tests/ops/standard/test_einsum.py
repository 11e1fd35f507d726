import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes, shape
from tests.ops.operands import lists_of, near
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data

EQUATIONS = [
    *("ij,jk->ik", "ij,jk", "bhqd, bhkd -> bhqk", "i,i", "i,j", "ii->i", "ii", "ji", "ij->"),
    *("...ij,...jk->...ik", "...ii->...i", "i...j", "ij...,j->...i", "aB,Bc,cA->Aa", "ij,j,i->j"),
    *("...i,i->...", "...i->i", ",i->i", "ij->k", "ij->ii", "i1->i"),
]


@given(st.data(), st.sampled_from(EQUATIONS), lists_of(FEW, 3), st.integers(0, 2))
def test_einsum_agrees(source, equation, sizes, spare):
    operands = []
    for term in equation.replace(" ", "").partition("->")[0].split(","):
        dims = [sizes[ord(label) % 3] for label in term.replace("...", "." * spare)]
        operands.append(data(*source.draw(near(dims, FEW))))
    assert_node_agrees("Einsum", operands, equation=equation)


def test_labels_keep_their_names():
    text = """g (float[B,Q,8] a, float[B,K,8] b) => (y) {
        y = Einsum <equation = "bqd,bkd->bqk"> (a, b)
    }"""
    assert shape(text) == "[B, Q, K]"


@pytest.mark.parametrize("equation", ["i.j", "......", "i->j->k", "é"])
def test_a_malformed_equation_is_refused(equation):
    text = f'g (float[2] x) => (y) {{ y = Einsum <equation = "{equation}"> (x) }}'
    assert codes(text) == ["invalid-attribute"]
