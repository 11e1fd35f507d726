import pytest
from onnx import defs

from shapeir.ops import rule_book

FIRST_OPSET = {"": 7, "ai.onnx.ml": 1, "ai.onnx.preview": 1, "ai.onnx.preview.training": 1}


def schemas_in(domain, opset):
    names = {found.name for found in defs.get_all_schemas_with_history() if found.domain == domain}
    found = (defs.get_schema(n, opset, domain) for n in sorted(names) if defs.has(n, opset, domain))
    return [schema for schema in found if not schema.deprecated]


def has_body(schema, opset):
    versions = (*schema.function_opset_versions, *schema.context_dependent_function_opset_versions)
    return any(version <= opset for version in versions)


@pytest.mark.parametrize("domain", FIRST_OPSET)
def test_every_operator_has_a_rule_or_a_function_body(domain):
    book, (_, newest) = rule_book(), defs.C.schema_version_map()[domain]
    schemas = [
        (schema, opset)
        for opset in range(FIRST_OPSET[domain], newest + 1)
        for schema in schemas_in(domain, opset)
    ]
    missing = [
        f"{schema.name} in opset {opset}"
        for schema, opset in schemas
        if not book.rule(domain, schema.name, opset) and not has_body(schema, opset)
    ]
    assert schemas
    assert not missing
