"""However a model is damaged, the answer is a report or a clear refusal."""

import random
from functools import cache
from pathlib import Path

import onnx
from google.protobuf.message import Message
from hypothesis import given, settings
from hypothesis import strategies as st

import shapeir
from shapeir.files import read_model

ROOT = Path(__file__).parents[1]
NUMBERS = (0, 1, -1, 2, 3, -2, 5, 7, 100, -100, 2**31 - 1, -(2**31), 2**62, -(2**63))
MANY = settings(max_examples=settings().max_examples * 8)


@cache
def originals():
    paths = sorted([*ROOT.glob("models/*.onnxtxt"), *ROOT.glob("tests/cases/*/model.onnxtxt")])
    return [read_model(path).proto.SerializeToString() for path in paths]


@cache
def op_types():
    return sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def fields(message):
    for field, value in message.ListFields():
        yield message, field
        for each in value if field.is_repeated else [value]:
            if isinstance(each, Message):
                yield from fields(each)


def replacement(chance, field, words):
    if field.name == "op_type":
        return chance.choice(op_types())
    return {
        field.TYPE_STRING: chance.choice(words),
        field.TYPE_BYTES: chance.randbytes(chance.choice((0, 4, 8, 16))),
        field.TYPE_FLOAT: chance.choice((0.0, -1.0, 0.3, 1e30, float("nan"), float("inf"))),
        field.TYPE_ENUM: chance.randrange(2),
        field.TYPE_INT32: chance.randrange(-1, 31),
    }.get(field.type, chance.choice(NUMBERS))


def damage(model, chance):
    """Clear, repeat or replace one field: a name, a dim, an attribute or a whole node."""
    message, field = chance.choice(list(fields(model)))
    words = ["", "?", *(name for node in model.graph.node for name in (*node.input, *node.output))]
    value, action = getattr(message, field.name), chance.random()
    if action < 0.1 or (field.message_type and not field.is_repeated):
        message.ClearField(field.name)
    elif not field.is_repeated:
        setattr(message, field.name, replacement(chance, field, words))
    elif action < 0.3:
        del value[chance.randrange(len(value))]
    elif action < 0.5 or field.message_type:
        value.append(chance.choice(value))
    else:
        value[chance.randrange(len(value))] = replacement(chance, field, words)


def assert_answered(source):
    try:
        report = shapeir.check(source)
    except shapeir.ShapeirError as error:
        assert str(error) and "\n" not in str(error)
        assert "internal error" not in str(error)
        return
    assert all(line.statement for line in report.contract.lines)
    assert report.coverage.resolved <= report.coverage.tensors
    assert shapeir.infer(source).HasField("graph")


@MANY
@given(st.integers(0, 2**32))
def test_damaged_fields(seed):
    chance = random.Random(seed)
    model = onnx.ModelProto.FromString(chance.choice(originals()))
    for _ in range(chance.randint(1, 3)):
        damage(model, chance)
    assert_answered(model)


@MANY
@given(st.integers(0, 2**32))
def test_damaged_bytes(tmp_path_factory, seed):
    chance = random.Random(seed)
    data = bytearray(chance.choice(originals()))
    for _ in range(chance.randint(1, 3)):
        data[chance.randrange(len(data))] = chance.randrange(256)
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.write_bytes(data)
    assert_answered(path)


def test_an_input_for_an_operator_that_takes_none():
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[N] x) => (y) { y = SequenceEmpty(x) }'
    assert not shapeir.check(onnx.parser.parse_model(text)).ok
