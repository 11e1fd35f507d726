import shapeir
from benchmarks import families


def test_a_dim_that_a_tie_narrows_gets_the_reason_of_that_tie():
    lines = shapeir.check(families.decoder(2)).contract.lines
    (line,) = (line for line in lines if line.dims == ("s",))
    assert (line.statement, line.node, line.note) == ("1 or more", "Add:m0", None)
