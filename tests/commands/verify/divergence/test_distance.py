from math import inf, nan

import numpy as np
import pytest

from shapeir.commands.verify.divergence.distance import relative_error

VALUES = np.random.default_rng(0).standard_normal(200_000).astype(np.float32)


def test_the_error_is_a_share_of_the_spread():
    assert relative_error(VALUES * 1.1, VALUES) == pytest.approx(0.1, rel=0.01)
    assert relative_error(VALUES.reshape(400, -1), VALUES) == 0


@pytest.mark.parametrize("fills", [(-1e4, -3e38), (-inf, -1e9), (nan, nan), (inf, inf)])
def test_a_mask_neither_counts_nor_hides(fills):
    ours, theirs = (np.append(v, np.float32(f)) for v, f in zip((VALUES * 1.1, VALUES), fills))
    assert relative_error(ours, theirs) == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize("ours", [[1, nan], [1, inf], [1, 2, 3]])
def test_other_sizes_and_new_nan_have_no_measure(ours):
    assert relative_error(np.array(ours, float), np.array([1.0, 2.0])) == inf


def test_large_values_do_not_hide_small_ones():
    theirs = np.abs(VALUES).reshape(-1, 2) * [640, 1]
    assert relative_error(theirs * [1, 0], theirs) > 0.02


def test_quantised_levels_are_compared_at_their_best_scale():
    levels = np.rint(VALUES * 25 + 128).astype(np.uint8)
    assert relative_error(levels, VALUES) < 0.02
    assert relative_error(levels[::-1], VALUES) > 0.9
