"""Choosing what to keep where a service takes only so many results."""

from collections import Counter
from collections.abc import Hashable, Sequence


def kept_positions(ranks: Sequence[tuple[int, Hashable]], most: int) -> set[int]:
    """Return the positions of at most `most` items, each given as its rank and its model.

    The lowest ranks win. Within a rank the models take turns, so that one cannot hide the others.
    """
    turns: Counter[tuple[int, Hashable]] = Counter()
    order = []
    for position, (rank, model) in enumerate(ranks):
        turns[rank, model] += 1
        order.append((rank, turns[rank, model], position))
    return {position for *_, position in sorted(order)[:most]}
