"""What a drawing must show for a finding to be understood, in a browser."""

from onnx import helper

from tests.notation import model
from tests.reports.page.tab import MODELS, TIMES
from tests.reports.page.test_browsing import MARKUP, chain

BRANCHES = """g (bool c, float[n,4] x) => (float[?,?] y) { [pick] y = If(c) <
    then_branch = t () => (float[?,?] a) { r = Relu(x)\n [last] a = Neg(r) },
    else_branch = e () => (float[?,?] b) { b = Concat<axis=0>(x, x) }> }"""


def labels(tab, within=".finding"):
    """Return the lines of each label on a wire, by the name of its tensor."""
    return tab.page.locator(f"{within} .label:has(title)").evaluate_all(
        """(labels) => Object.fromEntries(labels.map((label) => [
          label.querySelector("title").textContent.split("\\n")[0],
          [...label.querySelectorAll("text")].map((line) => line.textContent),
        ]))"""
    )


def relus(source, count):
    """Return a chain of nodes from `source`0 to `source``count`."""
    return "\n".join(f"{source}{at + 1} = Relu({source}{at})" for at in range(count))


def test_the_constant_at_fault_and_the_shape_made_of_it_show_their_values(visit):
    tab = visit(MODELS / "transformer_block_wrong_heads.onnxtxt")
    shown = labels(tab)
    assert sorted(tab.texts(".finding .marked")) == ["12", "12", "30", "30", "384", "384"]
    assert shown["heads"] == ["value [12, 30]"]
    assert shown["split_shape"] == ["value [batch, sequence, 12, 30]"]
    assert shown["square_dims"] == ["value [384, 384]"]


def test_a_length_does_not_read_like_a_value_and_values_follow_the_sizes(visit):
    tab = visit(
        model("""g (float[n] x, float[3] w) => (int64[1] s, float[3] y) <float half = {0.5}> {
            s = Shape(x)\n [scale] y = Mul(w, half) }""")
    )
    tab.type(n=7)
    shown = labels(tab, "#model")
    assert shown["x"] == ["length n = 7"]
    assert shown["s"] == ["value [n] = [7]"]
    assert shown["w"] == ["length 3"]
    tab.page.locator("#model .box", has_text="scale").click()
    assert labels(tab, "#model")["half"] == ["value 0.5"]


def test_a_finding_about_a_range_is_drawn_at_the_size_that_fails(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt", "--dim", "sequence=1..1024")
    for typed in (128, 7):
        tab.type(sequence=typed)
        assert tab.text(".finding .caption").endswith("batch=1, sequence=513")
        shown = labels(tab)
        assert shown["positions"] == ["length sequence = 513", "values 0 to 512"]
        assert shown["position_table"] == [f"512{TIMES}384"]


def test_a_range_in_which_every_size_fails_is_drawn_at_its_start(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt", "--dim", "sequence=600..700")
    assert labels(tab)["positions"] == ["length sequence = 600", "values 0 to 599"]


def test_a_model_that_fails_at_a_batch_of_one_is_drawn_there(visit):
    text = "g (float[batch,6] x) => (float[6] y) <int64 second = {1}> { y = Gather(x, second) }"
    assert labels(visit(model(text)))["x"] == ["[batch, 6]", f"1{TIMES}6"]


def test_a_long_module_keeps_its_matmul_and_softmax_in_sight(visit):
    text = f"""g (float[4,4] a0) => (float[4,4] y) {{ {relus("a", 30)}
        [scores] s = MatMul(a30, a30)\n [weights] b0 = Softmax(s)
        {relus("b", 30)}\n y = Neg(b30) }}"""
    assert {"scores", "weights"} <= {*visit(model(text)).texts("#model .box > title")}


def test_a_folded_group_names_the_main_operators_in_it(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt")
    assert tab.texts("#model .box.module .holds") == ["3 MatMul, Softmax"]


def test_the_branches_of_an_if_are_labelled(visit):
    tab = visit(model(BRANCHES))
    assert "then branch of pick" in tab.texts("#model .box.module .title")
    assert "read in a branch" not in tab.texts("#model .branch")
    assert tab.texts("#model .holds") == ["else branch of pick"]
    tab.page.locator("#model .box", has_text="If pick").click()
    roles = {tensor: lines[0] for tensor, lines in labels(tab, "#model").items()}
    assert [roles[name] for name in "cab"] == ["condition", "result of then", "result of else"]
    assert {*tab.texts("#model .holds")} == {"then branch of pick", "else branch of pick"}


def test_the_batch_is_followed_from_the_input_to_where_it_mixes(visit):
    text = f"""g (float[batch,6] a0) => (float[batch,6] y) {{ {relus("a", 10)}
        [turn] b0 = Transpose(a10)\n {relus("b", 10)}
        [mix] s = Softmax<axis=1>(b10)\n y = Transpose(s) }}"""
    tab = visit(model(text))
    shown = labels(tab)
    assert shown["a0"] == ["[batch, 6]", "through 10 nodes", "on axis 0"]
    assert shown["b0"] == ["[6, batch]", "through 9 nodes", "on axis 1"]
    assert shown["b10"] == ["[6, batch]", "on axis 1"]
    assert tab.texts(".finding .label .marked") == ["batch"] * 3
    assert tab.texts(".finding .box .marked") == ["axis = 1"]
    assert tab.texts(".finding .box.cause > title") == ["turn"]


def test_an_axis_is_followed_to_the_traced_constant_that_cuts_it(visit):
    text = """g (float[batch,seq,4] x) => (float[batch,4] y) <int64 last = {11}> {
        a = Relu(x)\n b = Transpose<perm=[0,2,1]>(a)\n y = Gather<axis=2>(b, last) }"""
    tab = visit(model(text))
    shown = labels(tab)
    assert [shown[name][-1] for name in "xab"] == ["on axis 1", "on axis 1", "on axis 2"]
    assert shown["last"] == ["value 11"]
    assert tab.texts(".finding .marked") == ["seq", "seq", "seq", "11"]
    assert tab.texts(".finding .box.cause > title") == ["initializer:last"]


def test_a_name_in_a_value_is_text(visit):
    proto = chain(["a"], [helper.make_node("Shape", ["t0"], ["s"])])
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = MARKUP[:16]
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("s", 7, [2]))
    tab = visit(proto)
    assert MARKUP[:16] in labels(tab, "#model")["s"][0]
    assert tab.page.locator("img").count() == 0
