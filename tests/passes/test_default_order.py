from tests.notation import check, codes, finding


def graph(*nodes):
    return "g (float[2,3,4] x) => (float[?,?,?] y) {\n" + "\n".join(nodes) + "}"


def test_a_transpose_without_perm_reverses():
    report = check(graph("[t] y = Transpose(x)"))
    assert report.passes.result("default-order").permutation(report.graph.node("t")) == (2, 1, 0)


def test_the_order_of_a_tensor_is_followed_from_its_source():
    report = check(
        graph("a = Transpose<perm=[1,0,2]>(x)", "b = Relu(a)", "y = Transpose<perm=[0,2,1]>(b)")
    )
    orders = report.passes.result("default-order")
    assert (orders.of("y").source, orders.of("y").permutation) == ("x", (1, 2, 0))
    assert orders.of("x").permutation == (0, 1, 2)
    assert not report.findings


def test_three_transposes_can_cancel():
    turn = "Transpose<perm=[1,2,0]>"
    found = finding(graph(f"[a] a = {turn}(x)", f"[b] b = {turn}(a)", f"[c] y = {turn}(b)"))
    assert (found.code, found.node, found.related) == ("cancelling-transposes", "c", ("b", "a"))


def test_an_operator_that_minds_the_order_keeps_them_apart():
    assert not codes(graph("a = Transpose(x)", "b = Softmax(a)", "y = Transpose(b)"))


def test_an_identity_is_found():
    assert codes(graph("y = Transpose<perm=[0,1,2]>(x)")) == ["identity-transpose"]
