"""Axes that count from either end."""


class AxisError(IndexError):
    """An axis that a shape does not have."""


def normalize_axis(axis: int, rank: int, shape: object = None) -> int:
    """Return `axis` counted from the front. An error shows the `shape`, if one is given."""
    if not -rank <= axis < rank:
        subject = f"rank {rank}" if shape is None else f"{shape}, which has rank {rank}"
        raise AxisError(f"axis {axis} is out of range for {subject}")
    return axis % rank
