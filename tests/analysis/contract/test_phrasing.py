import pytest

from shapeir.analysis.contract.phrasing import phrase
from shapeir.dims import symbol
from shapeir.dims.parsing import parse_condition
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("n == 9", "9"),
        ("n >= 400", "400 or more"),
        ("n <= 512", "1..512"),
        ("(n + 1)//2 == 1500", "2999 or 3000"),
        ("n == 1 or n == 128", "1 or 128"),
        ("n != 5", "1..4 or 6 or more"),
        ("n % 16 == 0", "multiples of 16"),
        ("n % 16 == 0 and n >= 60 and n <= 1024", "multiples of 16 from 64 up to 1024"),
        ("n % 16 == 0 or n <= 2", "multiples of 16, or 1..2"),
        ("n % 8 == 1", "1, 9, 17, ... (every 8)"),
        ("(n + 7)//8 % 4 == 0", "25..32, 57..64, 89..96, ... (every 32)"),
        ("n % 8 == 1 or n % 8 == 4", "1 or 4, plus any multiple of 8"),
    ],
)
def test_a_set_of_sizes_in_words(condition, words):
    assert phrase(solve(parse_condition(condition), symbol("n"), IntegerSet(1))) == words
