import pytest

from tests.notation import check, model

PLAIN = "g (float[batch,seq] x, float[batch,seq] m) => (float[?,?] y) { y = Mul(x, m) }"
TABLE = """g (float[batch,seq] x, float[1,8] table) => (float[?,?] y) <int64[1] one = {1},
  int64[1] zero = {0}> { n = Shape<start=1>(x) p = Slice(table, zero, n, one) y = Add(x, p) }"""


def notes(record, text=PLAIN, **options):
    proto = model(text)
    key = "pkg.torch.export.ExportedProgram.range_constraints"
    proto.graph.metadata_props.add(key=key, value=record)
    lines = check(proto, **options).contract.lines
    return [line.note.partition("limit of ")[2] for line in lines if "torch" in (line.note or "")]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("{s77: VR[0, int_oo], s27: VR[0, 512]}", ["1..512 for seq"]),
        ("{s77: VR[0, 8], s27: VR[0, int_oo], s3: VR[0, int_oo]}", ["1..8 for batch"]),
        ("{u0: VR[0, 9], s77: VR[0, int_oo], s27: VR[16, int_oo]}", ["16 or more for seq"]),
        ("{seq: VR[4, 64], batch: VR[0, int_oo]}", ["4..64 for seq"]),
        (
            "{s7: VR[0, int_oo], s2: VR[0, int_oo], s3: VR[0, 9]}",
            ["1..9 for the dim that it calls s3"],
        ),
        ("{s0: VR[2, 9223372036854775806], s1: VR[2, int_oo]}", []),
        ("{s0: VR[9, 3], s1: VR[", []),
        ("__import__('os')", []),
    ],
)
def test_a_recorded_limit_is_a_note(record, expected):
    assert notes(record) == expected


def test_a_limit_that_the_line_implies_is_not_repeated():
    assert notes("{s7: VR[0, int_oo], s2: VR[0, 8]}", TABLE) == []
    assert notes("{s7: VR[0, int_oo], s2: VR[0, 4]}", TABLE) == ["1..4 for seq"]


def test_a_pinned_dim_has_the_note_only_outside_the_limit():
    record = "{s7: VR[0, int_oo], s2: VR[0, 8]}"
    assert notes(record, dim="seq=8") == []
    assert notes(record, dim="seq=9") == ["1..8 for seq"]
