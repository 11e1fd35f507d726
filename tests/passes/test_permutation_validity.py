import shapeir
from tests.notation import model

TEXT = """g (float[] x, bool c) => (float[] y, float[] z) {
  y = If(c) <then_branch = t () => (float[] a) { [inner] a = Transpose<perm=[0,0]>(x) },
             else_branch = e () => (float[] b) { b = Transpose<perm=[1,0]>(x) }>
  [call] z = local.Turn<order=[0,2]>(x)
}
<domain: "local", opset_import: ["": 21]>
Turn <order> (a) => (b) { [turn] b = Transpose<perm: ints = @order>(a) }"""


def test_it_needs_no_ranks_and_looks_into_subgraphs_and_functions():
    state = shapeir.PassManager(["permutation-validity"]).run(shapeir.load(model(TEXT)))
    assert [*state.ran] == ["permutation-validity"]
    assert {each.node: each.message for each in state.findings} == {
        "inner": "Transpose has the perm [0, 0], which repeats 0 and leaves out 1",
        "call > turn": "Transpose has the perm [0, 2], which has 2 out of range and leaves out 1",
    }


def test_the_sweep_does_not_report_them_again():
    assert [each.code for each in shapeir.check(model(TEXT)).findings] == [
        "invalid-permutation"
    ] * 2
