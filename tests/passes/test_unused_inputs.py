from tests.notation import codes, finding


def test_an_unread_input_is_named():
    assert finding("g (float[4] x, float[4] m) => (float[4] y) { y = Relu(x) }").node == "input:m"


def test_an_input_is_used_by_a_subgraph_or_an_output():
    assert not codes("""g (float[4] x, bool c, float[4] z) => (float[4] y, float[4] z) {
      y = If(c) <then_branch = t () => (float[4] a) { a = Relu(x) },
                 else_branch = e () => (float[4] b) { b = Neg(x) }> }""")
