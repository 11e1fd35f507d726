"""The target `openvino`, and where OpenVINO is installed, whether it does as the target says."""

import random
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from probing.child import Child, Verdict
from probing.seeds import seeds
from refresh_openvino import compiled, compiles, takes_node

from shapeir_passes.targets import OPENVINO
from shapeir_passes.targets.openvino.differences import DIFFERENCES
from shapeir_passes.targets.tables import read_table
from tests.notation import model
from tests.optional import needs_openvino
from tests.passes.targets.openvino_cases import (
    AGREEING,
    COMPILING,
    DIFFERENT,
    REFUSED,
    UNEVEN_SPLIT,
)
from tests.passes.targets.verdicts import findings, objections

SAMPLED = 150


def parsed(case):
    opset, graph = case.split(" ", 1)
    return model(f"g {graph}", int(opset))


@pytest.mark.parametrize(("case", "words"), REFUSED.items(), ids=REFUSED.values())
def test_what_does_not_compile_is_one_error(case, words):
    (said,) = (each for each in objections(parsed(case), "openvino") if each.startswith("error"))
    assert words in said


@pytest.mark.parametrize(("case", "words"), DIFFERENT.items(), ids=DIFFERENT.values())
def test_what_is_computed_differently_is_one_warning(case, words):
    (said,) = (each for each in objections(parsed(case), "openvino") if "[target-" in each)
    assert said.startswith("warning[target-differs]")
    assert words in said


@pytest.mark.parametrize("case", [*AGREEING, *COMPILING])
def test_a_form_next_to_a_limit_passes(case):
    assert objections(parsed(case), "openvino") == []


def test_each_rule_about_results_has_a_case():
    tried = {node.op_type for case in DIFFERENT for node in parsed(case).graph.node}
    assert {*DIFFERENCES.values()} == {DIFFERENCES[op_type] for op_type in tried}


def test_what_was_not_probed_is_no_error():
    text = "g (float[2] x) => (float[2] y) { y = org.openvinotoolkit.Swish(x) }"
    header = '<ir_version: 10, opset_import: ["": 17, "org.openvinotoolkit": 1]>'
    assert [each.code for each in findings(header + text, "openvino")] == ["target-unchecked"]


def test_pinned_sizes_count_as_static():
    text = "g (float[N,3] x) => (float[] y) { y = Squeeze(x) }"
    assert objections(text, "openvino", dim={"N": 1}) == []


@pytest.mark.parametrize("target", ["openvino", "openvino==2026.5", "openvino>=2026.5.1"])
def test_the_version_may_be_left_out(target):
    (found,) = findings("g (float[2,2] x) => (float y) { y = Det(x) }", target)
    assert found.message == "on openvino 2026.5, Det is not supported"


def test_the_version_is_the_one_that_was_probed():
    (version,) = OPENVINO.versions
    assert f"openvino {version}." in read_table("openvino")["source"]


def agrees(data):
    """Compare OpenVINO with onnxruntime, or with onnx's reference where that lacks the opset."""
    proto, generator, feeds = onnx.load_from_string(data), np.random.default_rng(0), {}
    for value in proto.graph.input:
        kind = value.type.tensor_type
        numbers = 2 * generator.normal(size=[dim.dim_value or 3 for dim in kind.shape.dim])
        feeds[value.name] = numbers.astype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    is_new = proto.opset_import[0].version > 24
    reference = ReferenceEvaluator(proto) if is_new else onnxruntime.InferenceSession(data)
    pairs = zip(compiled(data)([*feeds.values()]).to_tuple(), reference.run(None, feeds))
    return Verdict(all(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-3) for a, b in pairs))


def disagreements(runtime, expected):
    with closing(Child(runtime)) as child:
        answers = {case: child(parsed(case).SerializeToString()) for case in expected}
    return {case: answer for case, answer in answers.items() if answer.taken is not expected[case]}


@needs_openvino
def test_openvino_refuses_what_the_target_refuses():
    expected = dict.fromkeys(REFUSED, False) | dict.fromkeys(COMPILING, True)
    assert disagreements(compiles, expected) == {}


@needs_openvino
def test_openvino_differs_where_the_target_warns():
    expected = dict.fromkeys(DIFFERENT, False) | dict.fromkeys(AGREEING, True)
    del expected[UNEVEN_SPLIT]
    assert disagreements(agrees, expected) == {}


@needs_openvino
def test_an_uneven_split_of_a_dynamic_size_goes_wrong():
    """It has a process of its own, as it corrupts memory, and so may also crash."""
    assert disagreements(agrees, {UNEVEN_SPLIT: True}).keys() == {UNEVEN_SPLIT}
    assert disagreements(agrees, {UNEVEN_SPLIT.replace("N,2", "3,2"): True}) == {}


@needs_openvino
def test_openvino_answers_a_sample_of_probes_as_the_target_does():
    generator, answers, wrong = random.Random(0), set(), []
    with closing(Child(takes_node)) as child:
        for probes in generator.sample([*seeds().values()], SAMPLED):
            seed = generator.choice(probes)
            probe = generator.choice([seed, *seed.with_types(), *seed.with_constants()])
            if probe.model is None:
                continue
            found = findings(probe.model, "openvino")
            taken = child(probe.model.SerializeToString()).taken
            is_refused = any(each.severity == "error" for each in found)
            is_unchecked = any(each.code == "target-unchecked" for each in found)
            answers.add(taken)
            if taken is is_refused and (is_refused or not is_unchecked):
                wrong.append((onnx.printer.to_text(probe.model), found))
    assert answers >= {True, False}
    assert wrong == []
