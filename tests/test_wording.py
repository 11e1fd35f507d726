import pytest

from shapeir.wording import byte_size


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (1023, "1,023 B"),
        (2**20 - 6, "1,023.99 KiB"),
        (2**20 - 1, "1.00 MiB"),
        (2**30 - 1, "1.00 GiB"),
    ],
)
def test_a_size_that_rounds_up_takes_the_next_unit(count, text):
    assert byte_size(count) == text
