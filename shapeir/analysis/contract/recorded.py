"""The limits on sizes that torch's exporter wrote down, and that no node may enforce."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeir.analysis.contract.lines import Line
from shapeir.analysis.contract.phrasing import phrase
from shapeir.analysis.shapes import Inference
from shapeir.dims import Symbol
from shapeir.dims.printing import display_name
from shapeir.dims.sets import IntegerSet
from shapeir.graph.attributes import text
from shapeir.tensor.containers import innermost

_KEY = "pkg.torch.export.ExportedProgram.range_constraints"
_ENTRY = re.compile(r"[{,] ?([^:,{}]{1,80}): VR\[(\d{1,19}), (\d{1,19}|int_oo|oo)\]")
_NO_LIMIT = 1 << 62


def with_recorded_limits(inference: Inference, lines: Sequence[Line]) -> list[Line]:
    """Return the lines, with a note for each recorded limit that they do not already imply."""
    noted = [*lines]
    for name, sizes in _recorded(inference):
        dim = inference.dims.get(name)
        if isinstance(dim, Symbol):
            working = inference.facts.values_of(dim).between(1, None)
            if working == working.between(sizes.low, sizes.high):
                continue
        elif isinstance(dim, int) and dim in sizes:
            continue
        subject = display_name(name) if name in inference.dims else f"the dim that it calls {name}"
        note = f"torch's exporter recorded a limit of {phrase(sizes)} for {subject}"
        own = (index for index, line in enumerate(noted) if name in line.dims or dim is None)
        if (index := next(own, None)) is not None:
            notes = filter(None, (noted[index].note, note))
            noted[index] = replace(noted[index], note="; ".join(notes))
    return noted


def _recorded(inference: Inference) -> Iterator[tuple[str, IntegerSet]]:
    model = inference.graph.file.proto
    entries = (*model.graph.metadata_props, *model.metadata_props)
    record = next((text(entry.value) for entry in entries if entry.key == _KEY), "")
    # A name such as u0 is a size from the data.
    found = [entry for entry in _ENTRY.findall(record) if not re.search(r"\bu\d", entry[0])]
    names = _names(inference, len(found)) if found else []
    # Some releases of torch start every dim at 2, and mean any size.
    usual = 2 if all(int(low) >= 2 for _, low, _ in found) else 1
    for index, (key, low, high) in enumerate(found):
        most = int(high) if high.isdigit() and int(high) < _NO_LIMIT else None
        least = int(low) if int(low) > usual else 1
        if (least > 1 or most) and least <= (most or least):
            is_renamed = key not in inference.dims and index < len(names)
            yield names[index] if is_renamed else key, IntegerSet(least, most)


def _names(inference: Inference, count: int) -> list[str]:
    """Return the dims that the first of `count` entries stand for, in the order of the inputs.

    Torch may count axes of one name as several dims. The order is then sure only up to a repeat.
    """
    shapes = map(innermost, inference.declared.values())
    axes = [x.name for shape in shapes if shape.has_rank for x in shape if isinstance(x, Symbol)]
    distinct = [*dict.fromkeys(axes)]
    if count in (len(axes), len(distinct)):
        return axes if count == len(axes) else distinct
    first_repeat = next((i for i, name in enumerate(axes) if name in axes[:i]), 0)
    return axes[:first_repeat] if count > len(distinct) else []
