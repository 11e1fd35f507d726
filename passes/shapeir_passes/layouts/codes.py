"""Codes for sizes that suit a layout or a Tensor Core badly."""

from shapeir.plugin import Code, Severity

UNBLOCKED_CONV = Code(
    "unblocked-conv",
    "A channel count stops the engine from running a Conv in its blocked layout.",
    Severity.INFO,
    reason="The Conv then runs in a slower kernel, and its neighbours must reorder their tensors "
    "out of the blocked layout and back.",
    fix="Use the channel count that the finding names. Zero filters and zero weights can pad a "
    "trained layer without changing its results.",
)
BLOCK_WASTE = Code(
    "block-waste",
    "Padding takes a quarter or more of the stored channels of a Conv's output.",
    Severity.INFO,
    reason="Channels are stored and computed in whole blocks, so the padding costs as much as "
    "real channels would.",
    fix="Round the layer's width down to whole blocks to save the cost, or up to get more "
    "channels at the same cost.",
)
LAYOUT_DTYPE = Code(
    "layout-dtype",
    "The layout that was asked for cannot hold some of the model's tensors.",
    Severity.INFO,
    reason="Each of TensorRT's formats exists for a few element types only. Other tensors are "
    "counted as plain, with no padding.",
    fix="Pick a format for the model's type, or ask about the model after it has been converted.",
)
TENSOR_CORE_ALIGNMENT = Code(
    "tensor-core-alignment",
    "A size of a matrix product is not a multiple of 16 bytes.",
    Severity.INFO,
    reason="NVIDIA's Tensor Cores are at their fastest on multiples of 16 for int8, 8 for "
    "float16, 4 for float32 (as TF32) and 2 for float64. Other sizes still run.",
    fix="Pad the size up to the multiple, as is usual for a vocabulary.",
)
