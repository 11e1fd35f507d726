from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check
from tests.ops.operands import axes_of, lists_of, near, shapes
from tests.ops.sliding import FEW, LENGTHS
from tests.oracle import Const, assert_node_agrees, data


@given(st.data(), FEW, lists_of(FEW, 3), st.booleans())
def test_moving_between_depth_and_space_agrees(source, block, sizes, to_space):
    factors = [block * block, 1, 1] if to_space else [1, block, block]
    x = data(*source.draw(near([2, *(a * b for a, b in zip(sizes, factors))])))
    assert_node_agrees("DepthToSpace" if to_space else "SpaceToDepth", [x], blocksize=block)


@given(st.data(), shapes(2, 3, FEW), st.sampled_from([16, 20]))
def test_grid_sample_agrees(source, points, opset):
    grid = source.draw(near([2, *points, len(points)], FEW))
    assert_node_agrees("GridSample", [data(2, 3, *[4] * len(points)), data(*grid)], opset=opset)


@given(st.data(), shapes(2, 3, FEW))
def test_affine_grid_agrees(source, image):
    theta = source.draw(near([2, len(image), len(image) + 1], FEW))
    size = source.draw(near([2, 3, *image], FEW))
    assert_node_agrees("AffineGrid", [data(*theta), Const(size)])


@given(st.data(), shapes(1, 3, LENGTHS))
def test_center_crop_pad_agrees(source, dims):
    axes = source.draw(st.none() | st.lists(axes_of(len(dims)), min_size=1, max_size=1))
    target = source.draw(near(source.draw(lists_of(LENGTHS, len(axes or dims))), LENGTHS))
    assert_node_agrees("CenterCropPad", [data(*dims), Const(target)], axes=axes)


def test_only_the_channels_of_a_decoded_image_are_known():
    text = 'g (uint8[N] x) => (y) { y = ImageDecoder <pixel_format = "Grayscale"> (x) }'
    height, width, channels = check(text).graph.type_of("y")
    assert height != width
    assert channels == 1
