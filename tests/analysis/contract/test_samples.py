from shapeir.analysis.contract.samples import SampleKind, Sampler
from shapeir.dims import le
from tests.notation import check

CACHE = """g (float[past] a, float[n] b) => (float[?] y)
    <int64[1] size = {128}, int64 zero = {0}, int64 one = {1}> {
    whole = Concat<axis=0>(a, b)
    table = ConstantOfShape(size)
    count = Size(whole)
    positions = Range(zero, count, one)
    y = Gather(table, positions)
}"""


def sampler(text, **options):
    return Sampler(check(text, **options).contract.terms)


def sizes(samples, place):
    return [tuple(each.sizes.values()) for each in samples if each.kind is place]


def test_small_sizes_tell_dims_apart():
    found = sampler("g (float[a,b,c] x) => (float[a,b,c] y) { y = Relu(x) }")
    assert sizes(found.inside(), SampleKind.SMALL)[:2] == [(1, 1, 1), (2, 3, 5)]
    assert found.outside() == []


def test_a_limit_on_a_sum_has_edges_on_both_sides():
    found = sampler(CACHE, dim="n=1..")
    edges = sizes(found.inside(), SampleKind.EDGE)
    assert {(0, 1), (127, 1), (0, 128)} == {*edges}
    assert {*map(sum, sizes(found.outside(), SampleKind.OUTSIDE))} == {129}


def test_the_end_of_a_given_range_is_an_edge_with_no_outside():
    found = sampler(CACHE, dim="past=8,n=1..64")
    assert sizes(found.inside(), SampleKind.EDGE) == [(64,)]
    assert found.outside() == []


def test_a_counterexample_works_and_breaks_the_condition():
    contract = check(CACHE, dim="n=1..").contract
    past, n = contract.terms.symbols.values()
    found = contract.counterexample(le(past, n), "past")
    assert found["n"] < found["past"] <= 128 - found["n"]
    assert contract.counterexample(le(past, 128), "past") is None


def test_completions_keep_the_given_sizes_and_are_distinct():
    found = [*sampler(CACHE, dim="n=1..").completions({"past": 100})]
    assert found == [{"past": 100, "n": 28}, {"past": 100, "n": 1}]
