"""The arithmetic of sliding windows, which convolutions and pools share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from shapeir.dims import Dim, ceildiv, ge, lt, maximum, minimum, ne
from shapeir.dims.expr import Apply, Function
from shapeir.inference import Op
from shapeir.tensor import TensorShape
from shapeir.wording import counted

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis. If it is padded the `same`, its own padding is 0."""

    kernel: Dim
    stride: int = 1
    dilation: int = 1
    leading: int = 0
    trailing: int = 0
    same: bool = False

    @property
    def extent(self) -> Dim:
        return (self.kernel - 1) * self.dilation + 1

    def slack(self, size: Dim) -> Dim:
        """Return how far the window can move in an axis of `size`, padding included."""
        return size + (self.leading + self.trailing - self.extent)

    def count(self, size: Dim) -> Dim:
        """Return the number of windows that fit."""
        if self.same:
            return ceildiv(size, self.stride)
        return (size + (self.slack(0) + self.stride)) // self.stride

    def covered(self, count: Dim) -> Dim:
        """Return the size that `count` windows cover, less the padding."""
        return (count - 1) * self.stride + self.extent - self.leading - self.trailing


def windows_of(op: Op, kernel: Sequence[Dim]) -> list[Window]:
    """Return a window for each axis of `kernel`, from the attributes that such operators share."""
    rank = len(kernel)
    auto_pad = op.attribute("auto_pad") or "NOTSET"
    op.require_choice("auto_pad", auto_pad, _AUTO_PADS)
    strides, dilations = (per_axis(op, name, rank, 1) for name in ("strides", "dilations"))
    pads = per_axis(op, "pads", 2 * rank, 0)
    if auto_pad != "NOTSET":
        pads = (0,) * (2 * rank)
    axes = zip(kernel, strides, dilations, pads, pads[rank:])
    return [Window(*settings, same=auto_pad.startswith("SAME")) for settings in axes]


def per_axis(op: Op, name: str, count: int, least: int) -> tuple[int, ...]:
    """Return an attribute of `count` integers. Each is `least` by default, and never less."""
    found = op.attribute(name)
    if found is None:
        return (least,) * count
    if not isinstance(found, tuple) or not all(isinstance(number, int) for number in found):
        op.fail(f"'{name}' to be a list of integers", blame=name)
    if len(found) != count:
        op.fail(f"{counted(count, 'number')} in '{name}', but it is {list(found)}", blame=name)
    if min(found, default=least) < least:
        op.fail(f"'{name}' of {least} or more, but it is {list(found)}", blame=name)
    return found


def convolved(op: Op, sizes: Sequence[Dim], windows: Sequence[Window]) -> Iterator[Dim]:
    """Yield the number of windows on each axis, and require that at least one fits."""
    for size, window in zip(sizes, windows):
        least = 1 if window.same else 0 - window.slack(0)
        need = "an input no smaller than its window, but gets {} where it needs at least {}"
        op.require(ge(size, least), need, size, least)
        yield _through_maximum(window.count, size)


def pooled(op: Op, size: Dim, window: Window, ceil_mode: bool) -> Dim:
    """Return the size of a pooled axis, as onnxruntime works it out."""
    size = op.simplify(size)
    count = _through_maximum(lambda length: _pool_count(op, length, window, ceil_mode), size)
    need = "an input nearly as large as its window, but gets {} for a window of {}"
    fits = ge(_pool_slack(size, window), 1 - 2 * window.stride)
    if not op.require(fits, need, size, window.extent):
        return count
    by_spec = window.count(size)
    if window.same and window.dilation > 1 and window.kernel != 1:
        if op.proves(ne(count, by_spec)) or not isinstance(count, int):
            op.warn(f"pads as if it had no dilation in onnxruntime: {count} windows, not {by_spec}")
    elif not ceil_mode and count != by_spec and op.proves(lt(_pool_slack(size, window), 0)):
        op.warn(f"has a window of {window.extent} on an axis of {size}: only onnxruntime runs that")
    return count


def _pool_slack(size: Dim, window: Window) -> Dim:
    if not window.same:
        return window.slack(size)
    # onnxruntime works out the padding as if there were no dilation.
    return (window.count(size) - 1) * window.stride + window.kernel - window.extent


def _pool_count(op: Op, size: Dim, window: Window, ceil_mode: bool) -> Dim:
    slack, stride = _pool_slack(size, window), window.stride
    down, up = slack // stride + 1, ceildiv(slack, stride) + 1
    if ceil_mode and window.same:
        return up
    if ceil_mode:  # a last window that would start in the padding is dropped
        return minimum(up, maximum(ceildiv(size + window.leading, stride), up - 1))
    if op.proves(ge(slack, 0)):
        return down
    # onnxruntime rounds towards 0, so a window that nearly fits still counts.
    return maximum(down, 1 if op.proves(ge(up, 1)) else minimum(up, 1))


def _through_maximum(rising: Callable[[Dim], Dim], size: Dim) -> Dim:
    """Apply a function that never falls, so that a chain of pools gives one `max`, not a tower."""
    if isinstance(size, Apply) and size.function is Function.MAX:
        return maximum(*map(rising, size.arguments))
    return rising(size)


def channels_first(x: TensorShape) -> TensorShape:
    """Return a channels-last shape with its channels on axis 1."""
    return x.with_dims(x[0], x[-1], *x[1:-1]) if x.has_rank and x.rank > 2 else x


def channels_last(x: TensorShape) -> TensorShape:
    return x.with_dims(x[0], *x[2:], x[1]) if x.has_rank and x.rank > 2 else x
