"""The target `tensorrt`: what its ONNX parser takes, release by release."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from packaging.version import Version

from shapeir.plugin import Context
from shapeir_passes.targets.codes import TARGET_DATA
from shapeir_passes.targets.survey import Objection, Survey
from shapeir_passes.targets.tensorrt.importing import Import
from shapeir_passes.targets.tensorrt.releases import parser, substitute_data
from shapeir_passes.targets.versions import TENSORRT_VERSIONS


def check(context: Context, versions: Sequence[str]) -> None:
    survey = Survey(context, "tensorrt", sorted({*TENSORRT_VERSIONS, *versions}, key=Version))
    op_types = {node.op_type for node in context.graph.operators()}
    # Most releases are alike for the operators of one model, so each run of them is judged once.
    for alike, run in groupby(versions, lambda version: parser(version, op_types)):
        found = [*Import(survey, alike).objections()]
        for version in run:
            for node, objection in found:
                survey.add(node, objection, version)
    for version, note in _notes(versions):
        survey.add(None, note, version)
    survey.report()


def _notes(versions: Sequence[str]) -> Iterator[tuple[str, Objection]]:
    for version in versions:
        if data := substitute_data(version):
            yield version, Objection(TARGET_DATA, f"the verdict rests on {data}")
