import pytest

from tests.notation import codes, finding, shape


def chain(first, second="float[?,?]"):
    return f"""g (float[N,6] x) => ({second} y) <{first} t> {{
      [first] t = Relu(x)
      [second] y = Relu(t) }}"""


@pytest.mark.parametrize("declared", ["float[N,6]", "float[?,6]", "float[other,name]", "float[]"])
def test_a_claim_that_may_hold_is_left_alone(declared):
    assert not codes(chain(declared))


@pytest.mark.parametrize("declared", ["float[N,4]", "float[N]", "float[1,6]"])
def test_a_wrong_shape_is_a_warning_and_is_never_believed(declared):
    found = finding(chain(declared))
    assert (found.code, found.severity, found.node) == ("declared-shape", "warning", "first")
    assert shape(chain(declared)) == "[N, 6]"


def test_a_wrong_dtype_is_an_error():
    assert finding(chain("float16[N,6]")).message == (
        "'t' is declared as float16 [N, 6], but is float32 [N, 6]"
    )


def test_a_stale_claim_that_only_repeats_an_earlier_one_is_silent():
    assert finding(chain("float[N,4]", "float[N,4]")).node == "first"


def test_a_declared_output_betrays_a_baked_in_batch():
    text = "g (float[B,8] x) => (float[1,8] y) <int64[2] s = {1, -1}> { y = Reshape(x, s) }"
    assert finding(text).message.endswith("but is [1, 8*B], which matches only if B == 1")
