from pathlib import Path

import shapeir
from tests.notation import check, codes, finding

MODELS = Path(__file__).parents[3] / "models"


def layers(count, layer, constants=""):
    body = "\n".join(layer.format(i=i, next=i + 1) for i in range(count))
    return f"g (float[B,S,8] x0, {constants}) => (float[?,?,?] y) {{\n{body}\ny = Relu(x{count}) }}"


def test_a_wrong_target_names_its_constant_and_the_right_size():
    (found,) = shapeir.check(MODELS / "transformer_block_wrong_heads.onnxtxt").findings
    assert found.message == (
        "Reshape cannot turn [batch, sequence, 384] into [batch, sequence, 12, 30]"
    )
    assert found.cause.startswith("the 30 comes from /attention/heads")
    assert found.help == "384 / 12 is 32"


def test_a_wrong_transpose_is_named_far_from_where_it_surfaces():
    between = "\n".join(f"t{i + 1} = Relu(t{i})" for i in range(10))
    found = finding(f"""g (float[2,4,6] x, float[6,3] w) => (float[?,?,?] y) {{
      [swap] t0 = Transpose<perm=[0,2,1]>(x)
      {between}
      [product] y = MatMul(t10, w) }}""")
    assert (found.node, found.related[0]) == ("product", "swap")
    assert found.marks == (("t10", 2), ("w", 0))
    assert found.help == "the shapes fit with perm=[0, 1, 2] at swap"


def test_a_wrong_cast_is_one_error_however_many_nodes_it_reaches():
    found = finding("""g (float[4] x) => (float[4] y) {
      [narrow] h = Cast<to=10>(x)
      r = Relu(h)
      a = Add(r, x)
      b = Mul(r, x)
      y = Add(a, b) }""")
    assert (found.code, found.related[0]) == ("dtype-mismatch", "narrow")


def test_a_lost_axis_is_traced_to_the_squeeze():
    found = finding("""g (float[1,3,4] x) => (float[?,?] y) <int64[1] first = {0}> {
      [drop] s = Squeeze(x, first)
      r = Relu(s)
      y = Softmax<axis=2>(r) }""")
    assert (found.code, found.related[0]) == ("axis-range", "drop")


def test_independent_faults_are_all_reported():
    assert sorted(
        codes("""g (float[2,3] x, float[4,5] w, float[6] b) => (float[?,?] y, float[?,?] z) {
          p = MatMul(x, w)
          y = Add(p, b)
          z = Softmax<axis=3>(x) }""")
    ) == ["axis-range", "broadcast-mismatch", "dim-mismatch"]


def test_what_follows_from_a_wrong_transpose_stays_silent():
    assert codes("""g (float[2,4,6] x, float[6,6] w) => (float[?,?,?] y) {
      t = Transpose<perm=[0,2,1]>(x)
      p = MatMul(t, w)
      y = Add(p, x) }""") == ["dim-mismatch"]


def test_the_same_fault_is_found_in_every_layer():
    layer = (
        "t{i} = Transpose<perm=[0,2,1]>(x{i})\np{i} = Reshape(t{i}, s)\nx{next} = Add(x{i}, p{i})"
    )
    text = layers(24, layer, "int64[3] s = {0, 0, 7}").replace("[B,S,8]", "[2,5,8]")
    assert codes(text) == ["reshape-size"] * 24


def test_outputs_keep_what_can_be_known_after_an_error():
    report = check("g (float[N,3] x, float[4,5] w) => (float[?,?] y) { y = MatMul(x, w) }")
    assert (report.ok, str(report.graph.shape("y"))) == (False, "[N, 5]")


def test_requirements_that_no_size_meets_together_are_an_error_that_names_both():
    found = finding("""g (float[N] x, float[3] a, float[4] b) => (float y, float z) {
      [three] y = MatMul(x, a)
      [four] z = MatMul(x, b) }""")
    assert found.node == "four"
    assert "three" in found.related


def test_a_repeated_axis_is_reported_by_one_pass_only():
    text = (
        "g (float[2,3] x) => (float[?,?] y) {\n t = Transpose<perm=[1,1]>(x)\n y = MatMul(t, x) }"
    )
    assert finding(text).message == (
        "Transpose has the perm [1, 1], which repeats 1 and leaves out 0"
    )


def test_a_size_that_was_refused_once_is_not_refused_again_downstream():
    assert codes("""g (float[1,3,8,8] x, float[5,3,1,1] w, float[4] b, float[2,4,1,1] v)
      => (float[?,?,?,?] y) {
      c = Conv(x, w, b)
      y = Conv(c, v) }""") == ["dim-mismatch"]


def test_a_size_that_a_reshape_works_out_is_traced_on_through_its_input():
    found = finding("""g (float[2,5,3,4] x, float[12,6] w) => (float[?,?,?] y)
      <int64[3] merged = {0, 0, -1}> {
      [swap] t = Transpose<perm=[0,2,1,3]>(x)
      [merge] r = Reshape(t, merged)
      y = MatMul(r, w) }""")
    assert {"merge", "swap"} <= set(found.related)


def test_a_size_that_comes_from_an_input_names_the_input():
    text = """g (int64[B,S] ids, float[9,8] words, float[4,8] places) => (float[?,?,?] y) {
      [embed] e = Gather(words, ids)
      y = Add(e, places) }"""
    found = finding(text, dim="S=5")
    assert found.cause == "the 5 comes from input:ids, and the 4 from input:places"
