"""Strategies for the attributes of sliding windows."""

from hypothesis import strategies as st

from tests.ops.operands import lists_of, near

FEW = st.sampled_from([1, 2, 3])
LENGTHS = st.sampled_from([5, 6, 7, 8, 4, 3, 2, 1, 9, 12])
_AUTO_PADS = st.sampled_from([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])


@st.composite
def sliding(draw, rank):
    """A kernel, and attributes to go with it. onnxruntime pools only with pads below the kernel."""
    kernel, auto_pad = draw(lists_of(st.integers(1, 4), rank)), draw(_AUTO_PADS)
    pads = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    lists = {
        "strides": draw(near(draw(lists_of(FEW, rank)), st.just(0))),
        "dilations": draw(near(draw(lists_of(FEW, rank)), st.just(0))),
        "pads": None if auto_pad else draw(near(pads, st.just(-1))),
    }
    kept = {
        name: sizes if sizes and draw(st.integers(0, 3)) else None for name, sizes in lists.items()
    }
    return kernel, {**kept, "auto_pad": auto_pad}
