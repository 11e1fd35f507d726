import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.variations import Case, check_recipe, sparingly, zeros
from tests.oracle import Const, data


def ml(op_type, operands, opset=1, fixed=(), **attributes):
    return Case(op_type, operands, attributes, fixed=fixed, domain="ai.onnx.ml", opset=opset)


def table(pick, features=3, dtype=np.float32):
    return data(*pick((2,), (), (1,)), features, dtype=dtype)


def words(*dims):
    return np.full(dims, "a", object)


def binarizer(pick):
    return ml("Binarizer", [table(pick)], threshold=0.5)


def normalizer(pick):
    return ml("Normalizer", [table(pick)], norm=pick("MAX", "L1", "L2"))


def scaler(pick):
    numbers = [1.0] * pick(3, 1)
    return ml(
        "Scaler", [table(pick, dtype=pick(np.float32, np.int64))], scale=numbers, offset=numbers
    )


def imputer(pick):
    count = pick(3, 1)
    if pick(True, False):
        return ml(
            "Imputer",
            [table(pick)],
            imputed_value_floats=[1.0] * count,
            replaced_value_float=0.0,
            fixed=("replaced_value_float", (0, "type")),
        )
    return ml(
        "Imputer",
        [table(pick, dtype=np.int64)],
        imputed_value_int64s=[1] * count,
        replaced_value_int64=0,
        fixed=("replaced_value_int64",),
    )


def array_feature_extractor(pick):
    indices = pick(Const([0, 2]), Const(1), Const([[0], [2]]), zeros(2, 2, dtype=np.int64))
    return ml("ArrayFeatureExtractor", [data(*pick((), (2,), (2, 4)), 3), indices])


def feature_vectorizer(pick):
    return ml(
        "FeatureVectorizer",
        [data(2, 3), data(2, *pick((2,), (2, 2)))],
        inputdimensions=[3, pick(1, 5)],
    )


def one_hot_encoder(pick):
    if pick(True, False):
        return ml("OneHotEncoder", [words(*pick((2,), (2, 3), ()))], cats_strings=["a", "b"])
    return ml("OneHotEncoder", [table(pick, dtype=np.int64)], cats_int64s=[1, 2, 3])


def category_mapper(pick):
    return ml(
        "CategoryMapper",
        [pick(words(2, 3), zeros(2, dtype=np.int64))],
        cats_strings=["a", "b"],
        cats_int64s=[1, 2],
    )


def class_encoder(pick):
    return ml(
        "LabelEncoder", [pick(words(2, 3), zeros(2, dtype=np.int64))], classes_strings=["a", "b"]
    )


def label_encoder(pick):
    lists = {"strings": ["a", "b"], "int64s": [1, 2], "floats": [1.0, 2.0]}
    inputs = {"strings": words(2, 3), "int64s": zeros(3, dtype=np.int64), "floats": data(2)}
    keys, values = pick(*lists), pick(*lists)
    attributes = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
    return ml("LabelEncoder", [inputs[keys]], pick(2, 4), **attributes)


def tensor_encoder(pick):
    values = onnx.numpy_helper.from_array(data(2, dtype=pick(np.float64, np.int64)))
    default = onnx.helper.make_tensor("default", values.data_type, [1], [0])
    return ml(
        "LabelEncoder",
        [words(2)],
        4,
        keys_strings=["a", "b"],
        values_tensor=values,
        default_tensor=default,
    )


def zip_map(pick):
    labels = pick({"classlabels_strings": ["a", "b", "c"]}, {"classlabels_int64s": [1, 2, 3]})
    return ml("ZipMap", [table(pick)], **labels)


RECIPES = [
    binarizer,
    normalizer,
    scaler,
    imputer,
    array_feature_extractor,
    feature_vectorizer,
    one_hot_encoder,
    category_mapper,
    class_encoder,
    label_encoder,
    tensor_encoder,
    zip_map,
]


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
