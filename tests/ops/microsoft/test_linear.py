import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.variations import Case, check_recipe, sparingly, stored, zeros
from tests.oracle import data


def bytes_(*dims):
    return data(*dims, dtype=np.uint8)


def fused_matmul(pick):
    flags = {name: pick(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}

    def laid_out(rows, columns, side):
        rows, columns = (columns, rows) if flags[f"trans{side}"] else (rows, columns)
        return data(rows, 2, columns) if flags[f"transBatch{side}"] else data(2, rows, columns)

    return Case("FusedMatMul", [laid_out(3, 4, "A"), laid_out(4, 5, "B")], flags)


def fused_vectors(pick):
    a, b = pick(((4,), (4,)), ((3, 4), (4,)), ((4,), (2, 4, 5)))
    return Case(
        pick("FusedMatMul", "TransposeMatMul"), [data(*a), data(*b)], {"transA": 0, "transB": 0}
    )


def fused_gemm(pick):
    operands = [data(3, 4), data(5, 4), pick(None, data(5), data(3, 1))]
    return Case("FusedGemm", operands, {"transB": 1, "activation": "Relu"})


def quantized_gemm(pick):
    scale_dims = pick((), (5,))
    operands = [
        bytes_(3, 4),
        data(),
        bytes_(),
        bytes_(5, 4),
        data(*scale_dims),
        bytes_(*scale_dims),
        pick(None, zeros(5)),
        *pick((), (data(), bytes_())),
    ]
    return Case("QGemm", operands, {"transB": 1})


def dynamic_quantize_matmul(pick):
    scale_dims = pick((), (5,))
    return Case(
        "DynamicQuantizeMatMul",
        [
            data(*pick((3,), (2, 3), ()), 4),
            bytes_(4, 5),
            data(*scale_dims),
            bytes_(*scale_dims),
            pick(None, data(5)),
        ],
    )


def integer_to_float(pick):
    scale_dims = pick((), (5,))
    operands = [
        bytes_(*pick((3,), (2, 3)), 4),
        bytes_(4, 5),
        data(),
        data(*scale_dims),
        bytes_(),
        bytes_(*scale_dims),
        pick(None, data(5)),
    ]
    return Case("MatMulIntegerToFloat", operands)


def integer16(pick):
    return Case(
        "MatMulInteger16",
        [data(*pick((3,), (2, 3)), 4, dtype=np.int16), data(4, 5, dtype=np.int16)],
    )


def nbits(pick):
    depth, bits, flat = pick(32, 40), pick(4, 8, 2), pick(True, False)
    blocks = -(-depth // 16)
    zero_points = pick(None, bytes_(5, -(-blocks * bits // 8)))
    scales = data(5 * blocks) if flat else data(5, blocks)
    operands = [
        data(*pick((3,), (2, 3), ()), depth),
        bytes_(5, blocks, 2 * bits),
        scales,
        zero_points,
        None,
        pick(None, stored(data(5))),
    ]
    return Case("MatMulNBits", operands, {"K": depth, "N": 5, "bits": bits, "block_size": 16})


def bnb4(pick):
    attributes = {"K": 16, "N": 5, "block_size": 16, "quant_type": pick(0, 1)}
    return Case("MatMulBnb4", [data(*pick((3,), (2, 3)), 16), bytes_(40), data(5)], attributes)


def gather_blocks(pick):
    bits = pick(4, 8, 2)
    operands = [
        stored(bytes_(5, 8 * bits)),
        zeros(*pick((3,), (2, 3)), dtype=np.int64),
        stored(data(5, 4)),
        pick(None, stored(bytes_(5, bits // 2))),
    ]
    return Case(
        "GatherBlockQuantized",
        operands,
        {"bits": bits, "block_size": 16, "gather_axis": 0, "quantize_axis": 1},
    )


def distances(pick):
    return Case("CDist", [data(3, 4), data(5, 4)], {"metric": pick("euclidean", "sqeuclidean")})


def inverse(pick):
    # onnxruntime reads out of bounds if the matrices are not square.
    return Case("Inverse", [data(*pick((), (2,)), 3, 3)], fixed=(0,))


def quantized_unary(pick):
    op_type, attributes = pick(
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {}),
        ("QLinearSoftmax", {"opset": 13, "axis": 1}),
    )
    scale = stored(data()), stored(bytes_())
    # QLinearSoftmax aborts without its last zero point.
    return Case(op_type, [bytes_(2, 3), *scale, *scale], attributes, fixed=((4, "omitted"),))


def quantized_binary(pick):
    scale = data(), bytes_()
    return Case(
        pick("QLinearAdd", "QLinearMul"),
        [bytes_(2, 3), *scale, bytes_(*pick((3,), (4, 2, 1))), *scale, *scale],
    )


def quantized_where(pick):
    scale = data(), bytes_()
    return Case(
        "QLinearWhere", [data(2, 1, dtype=bool), bytes_(2, 3), *scale, bytes_(3), *scale, *scale]
    )


def quantized_concat(pick):
    scale = data(), bytes_()
    operands = [*scale, bytes_(2, 3), *scale, bytes_(2, 3), *scale]
    # onnxruntime crashes if an input lacks its scale or its zero point.
    return Case("QLinearConcat", operands, {"axis": pick(0, -1)}, fixed=(3, 4, 6, 7))


def quantize(pick):
    scale_dims, dtype = pick((), (3,)), pick(np.uint8, np.int16)
    op_type, x = pick(("QuantizeLinear", data(2, 3)), ("DequantizeLinear", data(2, 3, dtype=dtype)))
    return Case(op_type, [x, data(*scale_dims), zeros(*scale_dims, dtype=dtype)], {"axis": 1})


def quantized_lstm(pick):
    direction, count = pick(("forward", 1), ("bidirectional", 2))
    scale_dims, state = pick((count,), (count, 16)), pick(None, data(count, 2, 4))
    scale = data(*scale_dims), bytes_(*scale_dims)
    operands = [
        data(3, 2, 5),
        bytes_(count, 5, 16),
        bytes_(count, 4, 16),
        data(count, 32),
        None,
        state,
        state,
        None,
        *scale,
        *scale,
    ]
    return Case("DynamicQuantizeLSTM", operands, {"hidden_size": 4, "direction": direction}, 3)


RECIPES = [
    fused_matmul,
    fused_vectors,
    fused_gemm,
    quantized_gemm,
    dynamic_quantize_matmul,
    integer_to_float,
    integer16,
    nbits,
    bnb4,
    gather_blocks,
    distances,
    inverse,
    quantized_unary,
    quantized_binary,
    quantized_where,
    quantized_concat,
    quantize,
    quantized_lstm,
]


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
