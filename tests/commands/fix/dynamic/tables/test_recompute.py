"""Each table is made by numpy at one size. Its formula must give numpy's table at other sizes."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from shapeir.commands.fix.dynamic.tables import TableError, recompute
from shapeir.dims import evaluate, symbol, symbols_of

N, PAST, H, W = symbol("n"), symbol("past"), symbol("h"), symbol("w")
LOWEST = np.finfo(np.float32).min
NOISE = np.random.default_rng(0).standard_normal((200, 8)).astype(np.float32)


class Writer:
    """Collects nodes, and takes each size as an input."""

    def __init__(self):
        self.nodes, self.constants, self.sizes = [], [], {}

    def insert(self, node, op_type, *inputs, **attributes):
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def vector(self, node, dims):
        return self.sizes.setdefault(tuple(dims), f"sizes{len(self.sizes)}")

    def _constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name


def recomputed(array, dims, old, opset=11):
    """Return a function that runs the formula in onnxruntime, and the formula's description."""
    writer = Writer()
    pasts = [PAST] if "past" in old and not any(PAST in symbols_of(dim) for dim in dims) else []
    name, text = recompute(array, dims, old, writer, SimpleNamespace(opset=opset), pasts)
    inputs = [
        helper.make_tensor_value_info(item, TensorProto.INT64, [len(sizes)])
        for sizes, item in writer.sizes.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name)]
    graph = helper.make_graph(writer.nodes, "table", inputs, outputs, writer.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(sizes):
        feeds = {
            item: np.array([evaluate(dim, sizes) for dim in listed], np.int64)
            for listed, item in writer.sizes.items()
        }
        return session.run(None, feeds)[0]

    return run, text


def stored(array):
    return array.astype(np.float32) if array.dtype == np.float64 else array


def ramp(n, start=0):
    return np.arange(start, start + n)


def distance(n, past=0):
    return ramp(n + past) - ramp(n, past)[:, None]


def angles(n, width=16, start=0, base=10000):
    return stored(ramp(n, start)[:, None] * 1.0) * stored(base ** (-np.arange(width) / width))


def halved(n, **options):
    return np.concatenate([np.sin(angles(n, **options)), np.cos(angles(n, **options))], -1)


def interleaved(n, **options):
    waves = [np.sin(angles(n, **options)), np.cos(angles(n, **options))]
    return np.stack(waves, -1).reshape(n, -1)


def grid(h, w):
    return np.stack(np.meshgrid(ramp(w), ramp(h)), -1)


def levels(h, w, make, strides=(8, 16, 32)):
    return np.concatenate([make(-(-h // s), -(-w // s), s) for s in strides])


def points(h, w, stride):
    return grid(h, w).reshape(-1, 2) + 0.5


def boxes(h, w, stride):
    sides = stride * np.array([[-2, -2, 2, 2], [-2.83, -1.41, 2.83, 1.41], [-1, -3, 1, 3]])
    return (np.tile(grid(h, w).reshape(-1, 1, 2), 2) * stride + sides).reshape(-1, 4)


def patches(h, w):
    rows, columns = halved(h, width=4)[:, None], halved(w, width=4)[None]
    return np.concatenate(np.broadcast_arrays(columns, rows), -1).reshape(h * w, -1)


def buckets(n):
    far = np.abs(distance(n))
    wide = 8 + (np.log(np.maximum(far, 1) / 8) / np.log(16) * 8).astype(int)
    return np.where(far < 8, far, np.minimum(wide, 15))


def shifted_windows(h, w):
    """Return Swin's mask for windows of 4 by 4, of which the last mix two ends of the image."""
    rows, columns = (np.digitize(ramp(4 * n), [4 * n - 4, 4 * n - 2]) for n in (h, w))
    ids = (3 * rows[:, None] + columns).reshape(h, 4, w, 4).transpose(0, 2, 1, 3).reshape(-1, 16)
    return np.where(ids[:, None] != ids[:, :, None], -100.0, 0)


SLOPES = 2 ** (-8 * ramp(12, 1) / 12)[:, None, None]
CELLS = sum((H // s) * (W // s) for s in (8, 16, 32))
ODD_CELLS = sum(((H - 1) // s + 1) * ((W - 1) // s + 1) for s in (8, 16, 32))

OF_A_LENGTH = {
    "zeros": ([2, N, 3], lambda n: np.zeros((2, n, 3), np.int64)),
    "true": ([1, N, N], lambda n: np.ones((1, n, n), bool)),
    "repeated row": ([N, 8], lambda n: np.tile(NOISE[0], (n, 1))),
    "positions": ([1, N], lambda n: ramp(n)[None]),
    "positions from 2": ([N], lambda n: ramp(n, 2).astype(np.int32)),
    "reversed": ([N], lambda n: ramp(n)[::-1]),
    "ending at 0": ([N], lambda n: ramp(n, 1 - n) * 0.5),
    "relative": ([2 * N - 1], lambda n: ramp(2 * n - 1, 1 - n)),
    "linspace": ([N], lambda n: np.linspace(-1, 1, n)),
    "cell centres": ([N], lambda n: (ramp(n) + 0.5) / n),
    "cell centres from -1": ([N], lambda n: (2 * ramp(n) + 1) / n - 1),
    "frames": ([N, 16, 1], lambda n: (8 * ramp(n)[:, None] + ramp(16))[..., None]),
    "rows of a batch": ([3, N], lambda n: ramp(3 * n).reshape(3, n)),
    "each twice": ([2 * N], lambda n: ramp(n).repeat(2)),
    "all twice": ([2 * N], lambda n: np.tile(ramp(n), 2)),
    "index pairs": ([N, 2], lambda n: np.stack([0 * ramp(n), ramp(n)], -1)),
    "first only": ([N], lambda n: ramp(n) == 0),
    "last only": ([N], lambda n: (ramp(n) == n - 1) * 1.0),
    "running mean": ([N, 1], lambda n: 1 / ramp(n, 1)[:, None]),
    "decay": ([N], lambda n: 0.9 ** ramp(n)),
    "causal": ([1, 1, N, N], lambda n: np.where(distance(n) > 0, -np.inf, 0)[None, None]),
    "causal lowest": ([N, N], lambda n: np.where(distance(n) > 0, LOWEST, 0)),
    "causal bool": ([N, N], lambda n: distance(n) <= 0),
    "causal half": ([N, N], lambda n: np.where(distance(n) > 0, -65504, 0).astype(np.float16)),
    "identity": ([N, N], np.eye),
    "band": ([N, N], lambda n: np.abs(distance(n)) <= 2),
    "window": ([N, N], lambda n: np.where((distance(n) > 0) | (distance(n) < -2), -1e9, 0)),
    "differences": ([N, N], distance),
    "absolute": ([N, N], lambda n: np.abs(distance(n))),
    "clipped": ([N, N], lambda n: distance(n).clip(-3, 3) + 3),
    "clipped absolute": ([N, N], lambda n: np.abs(distance(n)).clip(0, 3)),
    "alibi": ([12, N, N], lambda n: -SLOPES * np.abs(distance(n))),
    "alibi row": ([12, 1, N], lambda n: SLOPES * ramp(n, 1 - n)),
    "causal alibi": (
        [12, N, N],
        lambda n: np.where(distance(n) > 0, -np.inf, SLOPES * distance(n)),
    ),
    "weights of a mean": ([1, 3 * N], lambda n: np.full((1, 3 * n), 1 / (3 * n))),
    "retention": (
        [4, N, N],
        lambda n: np.tril((1 - 2.0 ** -ramp(4, 5))[:, None, None] ** -distance(n)),
    ),
    "normalised sinusoids": ([N, 16], lambda n: np.cos(angles(n, start=1) / n * 2 * np.pi)),
    "alibi of keys": ([12, N, N], lambda n: -1e4 * (distance(n) > 0) + SLOPES * ramp(n, 1 - n)),
    "side of a bucket": ([N, N], lambda n: 5 * (distance(n) > 0)),
    "alternating": ([N], lambda n: (-1.0) ** ramp(n)),
    "pairs": ([N], lambda n: ramp(n) // 2),
    "chunks": ([N, N], lambda n: ramp(n) // 2 <= ramp(n)[:, None] // 2),
    "global token": ([N, N], lambda n: (distance(n) <= 0) | (ramp(n)[:, None] == 0)),
    "angles": ([N, 16], angles),
    "halved": ([N, 32], halved),
    "interleaved": ([N, 32], interleaved),
    "sinusoids from 2": ([N, 32], lambda n: halved(n, start=2)),
    "sinusoids after a fixed past": ([N, 32], lambda n: halved(n, start=100)),
    "scaled sinusoids": ([32, N], lambda n: 0.3 * interleaved(n).T),
    "rotary cosines": ([N, 128], lambda n: np.tile(np.cos(angles(n, 64, base=1e6)), 2)),
    "rotary sines": ([N, 32], lambda n: np.sin(angles(n)).repeat(2, -1) * np.tile([-1.0, 1], 16)),
    "relative sinusoids": ([2 * N - 1, 32], lambda n: interleaved(2 * n - 1, start=1 - n)[::-1]),
}
OF_A_CACHE = {
    "positions": ([N], lambda n, past: ramp(n, past)),
    "all positions": ([N + PAST], lambda n, past: ramp(n + past)),
    "new tokens": ([N + PAST], lambda n, past: ramp(n + past) >= past),
    "causal": ([N, N + PAST], lambda n, past: np.where(distance(n, past) > 0, LOWEST, 0)),
    "alibi of keys": (
        [N, N + PAST],
        lambda n, past: np.where(distance(n, past) > 0, -np.inf, ramp(n + past) / 16),
    ),
    "differences": ([N, N + PAST], distance),
    "alibi": ([12, N, N + PAST], lambda n, past: -SLOPES * np.abs(distance(n, past))),
    "rotary": ([N, 16], lambda n, past: np.cos(angles(n, start=past))),
    "sinusoids from 2": ([N, 32], lambda n, past: halved(n, start=past + 2)),
}
OF_AN_IMAGE = {
    "grid": ([H // 8, W // 8, 2], lambda h, w: grid(h // 8, w // 8) - 0.5),
    "flat index": ([H // 8, W // 8], lambda h, w: ramp(h * w // 64).reshape(h // 8, -1)),
    "anchor points": ([2, CELLS], lambda h, w: levels(h, w, points).T),
    "rounded up": ([ODD_CELLS, 2], lambda h, w: levels(h, w, points)),
    "strides": ([CELLS], lambda h, w: levels(h, w, lambda a, b, s: np.full(a * b, s * 1.0))),
    "anchor boxes": ([3 * CELLS, 4], lambda h, w: levels(h, w, boxes)),
    "priors": ([CELLS, 2], lambda h, w: levels(h, w, lambda a, b, s: points(a, b, s) / [b, a])),
    "patches": ([(H // 16) * (W // 16), 16], lambda h, w: patches(h // 16, w // 16)),
    "windows": ([(H // 32) * (W // 32), 16, 16], lambda h, w: shifted_windows(h // 32, w // 32)),
    "class token": (
        [(H // 16) * (W // 16) + 1, 16],
        lambda h, w: np.pad(patches(h // 16, w // 16), [(1, 0), (0, 0)]),
    ),
}


def assert_follows(dims, make, old, *others):
    run, _ = recomputed(stored(make(*old.values())), dims, old)
    for sizes in (old.values(), *others):
        found, wanted = run(dict(zip(old, sizes))), stored(make(*sizes))
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("old", [6, 21, 64])
@pytest.mark.parametrize("name", OF_A_LENGTH)
def test_table_of_a_length(name, old):
    assert_follows(*OF_A_LENGTH[name], {"n": old}, [2], [5], [200])


@pytest.mark.parametrize("old", [(3, 4), (6, 7), (9, 100)])
@pytest.mark.parametrize("name", OF_A_CACHE)
def test_table_after_a_past(name, old):
    assert_follows(*OF_A_CACHE[name], dict(zip(("n", "past"), old)), (1, 9), (20, 0), (7, 150))


@pytest.mark.parametrize("old", [(96, 160), (256, 256), (640, 640)])
@pytest.mark.parametrize("name", OF_AN_IMAGE)
def test_table_of_an_image(name, old):
    assert_follows(*OF_AN_IMAGE[name], dict(zip("hw", old)), (32, 64), (320, 128))


def test_long_sinusoids():
    run, text = recomputed(halved(2048, width=64), [N, 128], {"n": 2048}, opset=20)
    assert text == "sinusoids"
    np.testing.assert_allclose(run({"n": 8192}), halved(8192, width=64), atol=2e-3)


def test_cosines_that_are_still_1_at_the_old_length():
    def make(n):
        return np.tile(np.cos(angles(n, 64, base=1e6)), 2)

    run, _ = recomputed(make(6), [N, 128], {"n": 6})
    np.testing.assert_allclose(run({"n": 2048}), make(2048), atol=1e-3)


def test_square_grid_is_flattened_as_the_model_does_it():
    writer, columns = Writer(), np.tile(ramp(6), 6)
    recompute(
        columns,
        [H * W],
        {"h": 6, "w": 6},
        writer,
        SimpleNamespace(opset=11),
        factors=lambda dim: [W, H] if dim == H * W else [dim],
    )
    assert (W, H, 1) in writer.sizes


CUT = {
    "learned": ([1, N, 8], lambda n: NOISE[None, :n]),
    "with a class token": ([N + 1, 8], lambda n: NOISE[: n + 1]),
    "learned distances": ([N, N, 8], lambda n: NOISE[distance(n).clip(-3, 3)]),
    "buckets": ([N, N], buckets),
    "window that is hardly reached": ([N, N], lambda n: (distance(n) <= 0) & (distance(n) > -11)),
}


@pytest.mark.parametrize("name", CUT)
def test_table_without_a_formula_is_cut_and_fails_past_its_end(name):
    dims, make = CUT[name]
    run, text = recomputed(make(12), dims, {"n": 12})
    assert "is at most 1" in text
    for length in (1, 5, 12):
        np.testing.assert_array_equal(run({"n": length}), make(length))
    with pytest.raises(Exception, match="invalid expand shape"):
        run({"n": 13})


REFUSED = {
    "one row": ([N], np.zeros(1), {"n": 1}),
    "two points": ([N], np.linspace(0, 1, 2), {"n": 2}),
    "three points": ([N], np.linspace(-1, 1, 3), {"n": 3}),
    "filled with the size": ([N], np.full(8, 8), {"n": 8}),
    "filled with its inverse": ([N], np.full(8, 1 / 8), {"n": 8}),
    "scale or size": ([N], ramp(64) / 64, {"n": 64}),
    "any linspace": ([N], np.linspace(0.1, 0.9, 12), {"n": 12}),
    "past of 2": ([N], ramp(5, 2), {"n": 5, "past": 2}),
    "empty past": ([N], ramp(5), {"n": 5, "past": 0}),
    "second half": ([N], ramp(6, 6), {"n": 6}),
    "row offsets": ([H], ramp(6) * 9, {"h": 6, "w": 9}),
    "shifted differences": ([N, N], distance(7) + 6, {"n": 7}),
    "distance over the length": ([N, N], np.abs(distance(7)) / 7, {"n": 7}),
    "circular": ([N, N], distance(7) % 7, {"n": 7}),
    "hann": ([N], np.hanning(20), {"n": 20}),
    "cosine basis": ([N, 4], np.cos(np.pi * (ramp(9)[:, None] + 0.5) * ramp(4) / 9), {"n": 9}),
    "one period": ([N], np.sin(ramp(24) / 24 * 2 * np.pi), {"n": 24}),
    "learned grid": ([H * W, 8], NOISE[:35], {"h": 5, "w": 7}),
    "learned and centred": ([2 * N - 1, 8], NOISE[:11], {"n": 6}),
    "learned after a past": ([N, 8], NOISE[:6], {"n": 6, "past": 4}),
    "projected sinusoids": ([N, 8], halved(20)[::-1] @ NOISE[:32], {"n": 20}),
    "two halves": ([N], ramp(12) // 6, {"n": 12}),
    "filled with its root": ([N], np.full(7, 7**-0.5), {"n": 7}),
    "mean of the others": ([N, N], (1 - np.eye(7)) / 6, {"n": 7}),
    "indices of the diagonal": ([N], ramp(7) * 8, {"n": 7}),
    "after the middle": ([N], ramp(9) >= 4, {"n": 9}),
    "octaves": ([N, 6], np.sin(ramp(32)[:, None] / 32 * 2.0 ** ramp(6)), {"n": 32}),
    "interpolated": (
        [N, 8],
        np.linspace(NOISE[:3], NOISE[1:4], 2, False, axis=1).reshape(6, 8),
        {"n": 6},
    ),
    "band of half the length": ([N, N], np.abs(distance(14)) > 7, {"n": 14}),
    "permutation": ([N], np.array([3, 0, 5, 1, 4, 2]), {"n": 6}),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_what_one_size_cannot_tell(name):
    dims, array, old = REFUSED[name]
    with pytest.raises(TableError):
        recomputed(stored(array), dims, old)


def test_refuses_an_opset_without_range():
    with pytest.raises(TableError, match="opset 11"):
        recomputed(ramp(6), [N], {"n": 6}, opset=10)
