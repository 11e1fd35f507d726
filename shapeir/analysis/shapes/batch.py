"""Telling the batch from the other dims."""

import re

_BATCH_NAME = re.compile(r"(?i).*batch(?!.*(seq|len|time)).*|b|bs|bsz")


def named_like_a_batch(name: str) -> bool:
    """Return whether the name of a dim says that it is the batch, as `batch_size` and `B` do."""
    return _BATCH_NAME.fullmatch(name) is not None
