"""`fix`, with all its stages."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Unpack

from shapeir.analysis.shapes import Sizes, infer_shapes
from shapeir.api.calls import guard_saving
from shapeir.api.options import Keywords
from shapeir.api.output import Output
from shapeir.api.settings import Settings
from shapeir.collector import collection_paused
from shapeir.files import ModelSource, read_model, write_model
from shapeir.graph.annotation import annotate
from shapeir.graph.loading import build
from shapeir.repairs.changes import Change, RepairError


def fix(
    model: ModelSource,
    output: str | os.PathLike[str],
    dynamic_batch: bool = False,
    fold: bool = False,
    **options: Unpack[Keywords],
) -> list[Change]:
    """Write a repaired copy of a model, and return the changes."""
    target, file = Output.of(output, is_model=True), read_model(model)
    chosen = Settings.of(options).options_for_one(file.path)
    rules, sizes = chosen.manager().registry.rules, chosen.sizes()
    changes: list[Change] = []
    with collection_paused():
        graph = build(file)
        target.protect({file.path: "the model itself"} if file.path else {})
        guard_saving(graph, target)
        if dynamic_batch:
            batching = import_module("shapeir.repairs.batching")
            batch = batching.make_batch_dynamic(graph, rules, Sizes(batch=sizes.batch))
            if batch.undecided:
                raise RepairError(f"cannot prove that the rows are independent: {batch.undecided}")
            changes += batch.changes
        if fold:
            changes += import_module("shapeir.repairs.folding").fold(graph, rules, sizes)
        if changes or (fold and sizes):
            infer_shapes(graph, rules, sizes if fold else Sizes()).publish()
            annotate(graph, pinned=fold and bool(sizes))
    write_model(graph.file, graph.file.proto, target.path)
    return changes
