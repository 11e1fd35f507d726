"""Narrows random integer graphs, and compares real runs at the ends of the range of int32."""

import os
from random import Random

import numpy as np
import onnx

import shapeir
from tests import oracle
from tests.notation import model

LOW, HIGH = -(2**31), 2**31 - 1
NUMBERS = (LOW, LOW + 1, -65536, -3, -1, 0, 1, 2, 7, 46341, 2**30, HIGH - 1, HIGH)
CONSTANTS = (*NUMBERS, 2, 3, 5, 100, HIGH + 1, LOW - 1, 2**62)

# Each makes the int64 vector {y} of 4 elements, from the vectors {a} and {b} and the scalar {k}.
STEPS = (
    *(f"{{y}} = {op}({{a}}, {{b}})" for op in ("Add", "Sub", "Mul", "Min", "Max", "BitwiseAnd")),
    *(f"{{y}} = {op}({{a}}, {{k}})" for op in ("Add", "Mul", "Min", "Max", "BitwiseXor")),
    *(f"{{y}} = {op}({{a}})" for op in ("Neg", "Abs", "Sign", "Identity", "BitwiseNot")),
    "{y}d = Max({k}, one) {y} = Div({a}, {y}d)",
    "{y}d = Max({k}, one) {y} = Mod({a}, {y}d)",
    # onnxruntime crashes if it divides the least number of a type by -1.
    *(f"{{y}}c = Max({{a}}, low) {{y}} = {op}({{y}}c, minus)" for op in ("Div", "Mod")),
    "{y} = Clip({a}, minus, {k})",
    "{y} = Clip({a}, zero, three)",
    "{y} = CumSum({a}, zero)",
    "{y} = Pow({a}, three)",
    "{y}c = Less({a}, {b}) {y} = Where({y}c, {a}, {k})",
    "{y}c = Equal({a}, {k}) {y} = Cast<to=7>({y}c)",
    "{y}c = Cast<to=6>({a}) {y} = CastLike({y}c, {b})",
    "{y}c = Cast<to=1>({a}) {y} = Cast<to=7>({y}c)",
    "{y}c = Clip(f, least, most) {y} = Cast<to=7>({y}c)",
    "{y} = Cast<to=7>({a})",
    "{y}i = Mod({b}, three) {y} = Gather({a}, {y}i)",
    "{y}c = Concat<axis=0>({a}, {b}) {y} = Slice({y}c, four, end)",
    "{y}s = Shape({a}) {y} = ConstantOfShape<value=int64[1] {{5}}>({y}s)",
    "{y}s = Shape(x) {y} = Expand({y}s, four)",
    "{y}r = ArgMax({a}) {y} = Expand({y}r, four)",
    "{y}v, {y} = TopK({a}, four)",
    *(
        f"{{y}}r = Reduce{op}({tensor}) {{y}} = Expand({{y}}r, four)"
        for op in ("Sum", "Max", "Min", "Mean", "Prod", "L1", "L2", "SumSquare")
        for tensor in ("{a}", "x")
    ),
    "{y}s = SequenceConstruct({a}, {b}) {y} = SequenceAt({y}s, one)",
    "{y} = local.larger({a}, {b})",
    "{y} = local.twice({a})",
    """{y} = If(c) <then_branch = t () => (int64[4] {y}t) {{ {y}t = Min({a}, {k}) }},
                    else_branch = e () => (int64[4] {y}e) {{ {y}e = Identity({b}) }}>""",
    *(
        f"""{{y}} = Loop(three, , {{a}}) <body = b (int64 {{y}}i, bool {{y}}c, int64[4] {{y}}s)
            => (bool {{y}}d, int64[4] {{y}}t)
            {{{{ {{y}}d = Identity({{y}}c) {{y}}t = {step} }}}}>"""
        for step in ("Add({y}s, {b})", "Max({y}s, {b})", "Min({y}s, {y}i)")
    ),
    """{y}f, {y} = Scan({k}, {a}) <num_scan_inputs = 1, body = b (int64 {y}s, int64 {y}e)
        => (int64 {y}t, int64 {y}o) {{ {y}t = Max({y}s, {y}e) {y}o = Identity({y}s) }}>""",
)

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
FUNCTIONS = """
<domain: "local", opset_import: ["": 21]> larger (p, q) => (r) { r = Max(p, q) }
<domain: "local", opset_import: ["": 21, "local": 1]>
twice (p) => (r) { s = Add(p, p) m = Sign(p) r = local.larger(s, m) }
"""


def random_text(chance):
    names, lines, constants = ["a", "b"], [], []
    for index in range(chance.randint(2, 8)):
        a, b = chance.choice(names[-2:]), chance.choice(names)
        lines.append(chance.choice(STEPS).format(y=f"t{index}", a=a, b=b, k=f"k{index}"))
        constants.append(f"int64 k{index} = {{{chance.choice(CONSTANTS)}}}")
        names.append(f"t{index}")
    outputs = ", ".join(
        f"int64[4] {name}" for name in sorted({names[-1], chance.choice(names[2:])})
    )
    nodes = "\n".join(lines)
    return f"""{HEADER} g (int64[4] a, int64[4] b, int64[n] x, float[4] f, bool c) => ({outputs})
        <int64 zero = {{0}}, int64 one = {{1}}, int64 minus = {{-1}}, int64 three = {{3}},
         int64[1] four = {{4}}, int64[1] end = {{{2**63 - 1}}}, float least = {{0}},
         float most = {{9}}, int64 low = {{{LOW}}}, {", ".join(constants)}>
        {{ {nodes} }} {FUNCTIONS}"""


def random_feeds(chance):
    numbers = chance.choice([NUMBERS, (LOW, HIGH), (HIGH,), (LOW,), (0, 1, 2, 3)])
    sizes = {"a": 4, "b": 4, "x": chance.choice([0, 1, 3])}
    return {
        **{name: np.array(chance.choices(numbers, k=n), np.int64) for name, n in sizes.items()},
        "f": np.array(chance.choices([0.5, 3, 1e20, np.nan, -np.inf], k=4), np.float32),
        "c": np.array(chance.random() < 0.5),
    }


def test_a_narrowed_graph_gives_the_same_numbers_and_is_not_narrowed_again(tmp_path):
    compared = narrowed = 0
    cases = 3000 if os.environ.get("SHAPEIR_LONG") else 30
    for seed in range(cases):
        chance = Random(seed)
        original = model(text := random_text(chance))
        changes = shapeir.fix(original, tmp_path / "copy.onnx", int32=True)
        narrowed += any("work in int32" in change.message for change in changes)
        copy = onnx.load(tmp_path / "copy.onnx")
        onnx.checker.check_model(copy, full_check=True)
        before, after = oracle.session(original), oracle.session(copy)
        for feeds in (random_feeds(chance) for _ in range(12)):
            expected = oracle.run_session(before, feeds)
            if isinstance(expected, Exception):
                continue
            narrow = {name: feeds[name].astype(np.int32) for name in "abx"}
            actual = oracle.run_session(after, feeds | narrow)
            np.testing.assert_equal(actual, expected, f"{text}\n{feeds}")
            assert {array.dtype.name for array in actual.values()} == {"int64"}
            compared += 1
        assert not shapeir.fix(copy, tmp_path / "again.onnx", int32=True), text
    assert compared > 9 * cases
    assert narrowed > cases / 2
