from tests.notation import check

MODEL = """g (float[s,b,6] x) => (float[?,?] y)
        <int64[2] merge = {-1, 6}, int64[4] heads = {0, 0, 2, 3}, int64[1] last = {1}> {
    merged = Reshape(x, merge)
    moved = Transpose(merged)
    split = Reshape(x, heads)
    y = ReduceSum(moved, last)
}"""


def hops(found):
    return {hop.tensor: (hop.factor.axis, str(hop.factor.outer), hop.factor.width) for hop in found}


def test_a_factor_is_followed_forward_and_back():
    flow = check(MODEL).inference.axis_flow
    batch = flow.whole("x", 1)
    assert hops(flow.forward("x", batch)) == {"merged": (0, "s", 1), "split": (1, "1", 1)}
    inner = next(flow.forward("x", batch)).factor
    (moved,) = flow.forward("merged", inner)
    assert hops([moved]) == {"moved": (1, "s", 1)}
    assert not [*flow.forward("moved", moved.factor)]
    assert [hop.factor for hop in flow.backward("moved", moved.factor)] == [inner]
    assert [hop.factor for hop in flow.backward("merged", inner)] == [batch]


def test_an_axis_that_is_split_or_merged_takes_several():
    flow = check(MODEL).inference.axis_flow
    assert hops(flow.forward("x", flow.whole("x", 2)))["split"] == (2, "1", 2)
    assert hops(flow.backward("merged", flow.whole("merged", 0))) == {"x": (0, "1", 2)}


def test_a_factor_crosses_the_borders_of_a_scan():
    flow = check("""g (float[t,b] x) => (float[b,t] y) {
        y = Scan <num_scan_inputs = 1, scan_output_axes = [1],
            body = b (float[b] row) => (float[b] out) { out = Neg(row) }> (x)
    }""").inference.axis_flow
    assert hops(flow.forward("x", flow.whole("x", 1))) == {"row": (0, "1", 1)}
    assert not [*flow.forward("x", flow.whole("x", 0))]
    assert hops(flow.backward("y", flow.whole("y", 0))) == {"out": (0, "1", 1)}


def test_an_axis_overlaps_those_that_a_view_makes_of_it():
    flow = check("""g (float[B,S,8] x) => (y, z) <int64[3] a = {-1,2,4}, int64[3] b = {0,-1,24}>
      { y = Reshape(x, a)  z = Reshape(x, b) }""").inference.axis_flow
    assert [flow.overlapping("x", axis, "y") for axis in range(3)] == [[0], [0], [1, 2]]
    assert flow.overlapping("y", 0, "x") == [0, 1]
    assert flow.overlapping("x", 1, "z") == [1, 2]
