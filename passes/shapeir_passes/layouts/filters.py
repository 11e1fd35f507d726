"""The channel counts of a convolution, which decide whether an engine blocks it."""

from typing import NamedTuple

from shapeir.plugin import DType, Step

IMAGE_RANK = 4


class Filter(NamedTuple):
    groups: int
    inputs: int  # channels of one group
    outputs: int

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.inputs == self.outputs == 1

    def fills(self, block: int) -> bool:
        """Return whether each group takes and gives whole blocks."""
        return self.inputs % block == self.outputs % block == 0


def filter_of(step: Step) -> Filter | None:
    """Return the counts of a 2-D float32 convolution, and None for any other."""
    if len(step.inputs) < 2:
        return None
    x, w = step.inputs[0].shape, step.inputs[1].shape
    if not w.has_rank or w.rank != IMAGE_RANK or w.dtype is not DType.FLOAT:
        return None
    outputs, inputs = w[:2]
    if not (isinstance(outputs, int) and isinstance(inputs, int) and inputs):
        return None
    channels = x[1] if x.has_rank and x.rank > 1 else None
    groups = channels // inputs if isinstance(channels, int) else step.node.attribute("group", 1)
    return (
        Filter(groups, inputs, outputs // groups)
        if isinstance(groups, int) and groups > 0
        else None
    )
