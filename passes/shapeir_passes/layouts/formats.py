"""The layouts that `--layout` knows by name."""

from shapeir.plugin import DType, Layout

_F32, _F16, _BF16, _I8 = DType.FLOAT, DType.FLOAT16, DType.BFLOAT16, DType.INT8

PPL_NN = (
    *(value for value in vars(Layout).values() if isinstance(value, Layout)),
    Layout("NHWC", channels_last=True),
)


def _tensorrt(name: str, multiple: int, *dtypes: DType, row_bytes: int = 0) -> Layout:
    """TensorRT counts the channel axis from the end. A format's name spells its axes in order."""
    axes = name.removeprefix("DLA_").rstrip("0123456789").replace("LINEAR", "CHW")
    return Layout(
        name,
        multiple,
        axis=-len(axes),
        min_rank=len(axes),
        channels_last=axes.endswith("C"),
        row_bytes=row_bytes,
        dtypes=frozenset(dtypes),
        channel_counts=frozenset((1, 3, 4) if name == "DLA_HWC4" else ()),
    )


TENSORRT = (
    Layout("LINEAR", min_rank=0),
    _tensorrt("CHW2", 2, _F16, _BF16),
    _tensorrt("CHW4", 4, _I8),
    _tensorrt("CHW16", 16, _F16),
    _tensorrt("CHW32", 32, _I8, _F32, _F16),
    _tensorrt("CDHW32", 32, _F16, _I8),
    _tensorrt("HWC", 1, _F32, DType.UINT8),
    _tensorrt("HWC8", 8, _F16, _BF16),
    _tensorrt("HWC16", 16, _F16, _I8, DType.FLOAT8E4M3FN),
    _tensorrt("DHWC", 1, _F32),
    _tensorrt("DHWC8", 8, _F16, _BF16),
    _tensorrt("DLA_LINEAR", 1, _F16, _I8, row_bytes=64),
    _tensorrt("DLA_HWC4", 4, _F16, _I8, row_bytes=64),
)
