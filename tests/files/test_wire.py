"""Stepping over payloads and putting them back agrees with protobuf's own parser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import ModelProto, TensorProto

from shapeir.files import wire
from tests.files.fuzz_wire import agrees_with_onnx
from tests.files.samples import everywhere, weight
from tests.installed import needs


def field(number, *contents):
    content = b"".join(contents)
    return wire.header(number, len(content)) + content


def initializer(*contents):
    return field(7, field(5, *contents))


def constant(*attribute):
    return field(7, field(1, field(5, *attribute)))


def numbers(elements):
    return st.none() | st.none() | st.lists(elements, max_size=40)


TENSORS = st.builds(
    TensorProto,
    name=st.text(max_size=3),
    raw_data=st.none() | st.binary(max_size=200),
    float_data=numbers(st.floats(width=32)),
    int64_data=numbers(st.integers(-(2**63), 2**63 - 1)),
) | st.one_of(
    st.builds(TensorProto, **{name: st.lists(elements, max_size=40)})
    for name, elements in {
        "int32_data": st.integers(-(2**31), 2**31 - 1),
        "uint64_data": st.integers(0, 2**64 - 1),
        "double_data": st.floats(),
        "string_data": st.binary(max_size=9),
    }.items()
)


@st.composite
def serialised_models(draw):
    tensors = st.sampled_from(draw(st.lists(TENSORS, min_size=1, max_size=4)))
    return everywhere(lambda: draw(tensors)).SerializeToString()


@given(serialised_models(), st.sampled_from([1, 8, 128]))
def test_a_valid_model_is_read_as_onnx_reads_it(data, large):
    assert agrees_with_onnx(data, large) is not None


@given(serialised_models(), st.integers(0, 999), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_model_is_read_or_refused_as_by_onnx(data, place, removed, added):
    position = len(data) * place // 1000
    agrees_with_onnx(data[:position] + added + data[position + removed :])


def test_a_payload_is_stepped_over_wherever_onnx_can_hold_a_tensor():
    made = []
    model = everywhere(lambda: made.append(None) or weight(size=100, first=len(made)))
    assert agrees_with_onnx(model.SerializeToString(), large=400) == len(made)


@needs("protobuf", "7", "`is_repeated`")
def test_the_routes_are_all_the_fields_of_onnx_proto_that_lead_to_a_tensor():
    def leads_to_tensor(message, seen=()):
        inner = [each.message_type for each in message.fields] if message not in seen else []
        return message is TensorProto.DESCRIPTOR or any(
            leads_to_tensor(each, (*seen, message)) for each in inner if each
        )

    messages = {"model": ModelProto.DESCRIPTOR}
    for name, routes in wire._ROUTES.items():
        ways = [f for f in messages[name].fields if f.message_type]
        ways = {f.number: f for f in ways if leads_to_tensor(f.message_type)}
        assert {n: f.is_repeated for n, f in ways.items()} == {
            n: route.repeated for n, route in routes.items()
        }
        for number, route in routes.items():
            inner = ways[number].message_type
            assert messages.setdefault(route.message, inner) is inner


@pytest.mark.parametrize(
    ("data", "stepped_over"),
    [
        pytest.param(initializer(field(9, bytes(8)), field(9, b"x")), 0, id="last raw_data wins"),
        pytest.param(initializer(field(4, bytes(8)), field(4, b"abcd")), 0, id="runs are joined"),
        pytest.param(initializer(b"\x25abcd" * 9), 0, id="unpacked floats"),
        pytest.param(constant(field(5, field(7, b"12345678")), field(5, b"8\1")), 0, id="merged"),
        pytest.param(initializer(field(9, bytes(8)), field(99, b"new")), 1, id="unknown field"),
        pytest.param(initializer(b"\xca\0\x88\0" + bytes(8)), 1, id="padded varints"),
        pytest.param(initializer(field(4, bytes(9))), None, id="part of a float"),
        pytest.param(initializer(field(7, bytes(8) + b"\x80")), None, id="unfinished varint"),
        pytest.param(initializer(field(7, b"\x80" * 10 + b"\1")), None, id="endless varint"),
        pytest.param(initializer(wire.header(9, 99), bytes(8)), None, id="overrun"),
    ],
)
def test_unusual_encodings(data, stepped_over):
    assert agrees_with_onnx(data) == stepped_over


@given(
    st.lists(st.tuples(st.integers(1, 20), st.sampled_from([0, 1, 127, 128, 2047, 2048, 20_000])))
)
def test_stepping_over_small_fields_misses_no_large_one(sizes):
    data = b"".join(field(number, bytes(size)) for number, size in sizes)
    found = wire.fields(data, 0, len(data), least=2049)
    assert [(f.number, f.end - f.body) for f in found] == [pair for pair in sizes if pair[1] > 2048]
    if data:
        with pytest.raises(wire.TruncatedError):
            list(wire.fields(data, 0, len(data) - 1, least=2049))
