"""Adds the installed release of onnxruntime to the target's data, or measures it again.

Run it with a Python that has onnx and that release. It does not need shapeir.
"""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from itertools import count, groupby
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnx import TensorProto, helper
from onnxruntime.capi import _pybind_state as registry

DATA = Path(__file__).parents[1] / "passes/shapeir_passes/targets/data/onnxruntime.json"
SOURCE = "the CPU kernels and schemas that each wheel registers, and sessions opened with it"
FORMAT = {
    "row": "the indices of its first and last release, {type parameter: index in types}, and:",
    "kernels": "the first and last version of the operator, or null for the first alone",
    "schemas": "of onnxruntime's own operators: version, inputs, outputs, attributes or null",
}
TABLES = ("kernels", "schemas")
DOMAINS = ("", "ai.onnx.ml", "ai.onnx.training", "com.microsoft", "com.microsoft.nchwc")
OPEN_ENDED = 2**31 - 1
HIGHEST_TRIED = 1000

Types = dict[str, list[str]]
Entry = tuple[str, str, Types, list[Any]]  # its table, its operator, its types and the rest


def refusal(node: Any, opsets: dict[str, int], ir_version: int = 7) -> str:
    """Return why a model of one node does not load, or nothing if it does."""
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        for names in (node.input, node.output)
    )
    model = helper.make_model(
        helper.make_graph([node], "probe", inputs, outputs),
        ir_version=ir_version,
        opset_imports=[helper.make_opsetid(*each) for each in {"": 13, **opsets}.items()],
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return ""


def highest(refuses: Callable[[int], str], start: int) -> int:
    first = next(each for each in count(start) if refuses(each) or each > HIGHEST_TRIED)
    if not start < first <= HIGHEST_TRIED:
        raise SystemExit(f"cannot find a ceiling from version {start} on: {refuses(start)}")
    return first - 1


def ceilings() -> dict[str, Any]:
    node = helper.make_node("Relu", ["x"], ["y"])

    def newest(domain: str) -> int:
        return highest(lambda version: refusal(node, {domain: version}), 1 if domain else 13)

    return {
        "version": onnxruntime.__version__,
        "ir": highest(lambda version: refusal(node, {}, version), 7),
        "opsets": {domain: newest(domain) for domain in DOMAINS},
    }


def name_of(domain: str, op_type: str) -> str:
    return f"{domain}::{op_type}" if domain else op_type


def spelt(types: Iterable[str]) -> list[str]:
    return sorted({each[7:-1] if each.startswith("tensor(") else each for each in types})


def kernels() -> Iterator[Entry]:
    found: dict[tuple[str, int, int], list[Types]] = defaultdict(list)
    for kernel in registry.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain in DOMAINS:
            types = {name: spelt(each) for name, each in kernel.type_constraints.items()}
            found[name_of(kernel.domain, kernel.op_name), *kernel.version_range].append(types)
    for (name, first, last), variants in found.items():
        for types in merged(variants):
            yield "kernels", name, types, [first, None if last == OPEN_ENDED else last]


def merged(variants: list[Types]) -> list[Types]:
    """Join the kernels that differ in one type parameter only."""
    for name in sorted({name for types in variants for name in types}):
        alike: dict[str, Types] = {}
        for types in variants:
            others = json.dumps({**types, name: name in types}, sort_keys=True)
            kept = alike.setdefault(others, dict(types))
            if name in types:
                kept[name] = sorted({*kept[name], *types[name]})
        variants = list(alike.values())
    return variants


def schemas() -> Iterator[Entry]:
    """Yield onnxruntime's own operators, which gain inputs and attributes within a version."""
    for schema in registry.get_all_operator_schema():
        if "contrib_ops" in schema.file and schema.domain in DOMAINS:
            operands = (*schema.inputs, *schema.outputs)
            types = {} if schema.deprecated else {x.typeStr: spelt(x.types) for x in operands}
            rest = [
                schema.since_version,
                formals(schema.inputs, schema.max_input),
                formals(schema.outputs, schema.max_output),
                sorted(schema.attributes) if checks_attributes(schema) else None,
            ]
            yield "schemas", name_of(schema.domain, schema.name), types, rest


def formals(operands: Sequence[Any], most: int) -> str:
    """Return the type parameter of each operand, and `...` if the last one repeats."""
    return " ".join([each.typeStr for each in operands] + ["..."] * (most > len(operands)))


def checks_attributes(schema: Any) -> bool:
    inputs = [f"x{slot}" for slot in range(schema.min_input)]
    outputs = [f"y{slot}" for slot in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain, unheard_of=1)
    return "Unrecognized attribute" in refusal(node, {schema.domain: schema.since_version})


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def unpacked(data: dict[str, Any], index: int) -> Iterator[Entry]:
    for table in TABLES:
        for name, rows in data[table].items():
            for first, last, types, *rest in rows:
                if first <= index <= last:
                    yield table, name, {k: data["types"][v].split() for k, v in types.items()}, rest


def packed(releases: Sequence[Sequence[Entry]]) -> dict[str, Any]:
    """Write each list of types once, and each entry once for a run of releases."""
    holders: dict[str, set[int]] = defaultdict(set)
    for index, entries in enumerate(releases):
        for entry in entries:
            holders[json.dumps(entry, sort_keys=True)].add(index)
    lists: dict[str, int] = {}
    tables: dict[str, dict[str, list[Any]]] = {table: defaultdict(list) for table in TABLES}
    for text, indices in sorted(holders.items()):
        table, name, types, rest = json.loads(text)
        numbered = {k: lists.setdefault(" ".join(v), len(lists)) for k, v in types.items()}
        for _, pairs in groupby(enumerate(sorted(indices)), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            tables[table][name].append([run[0], run[-1], numbered, *rest])
    return {"types": list(lists), **tables}


def as_text(data: dict[str, Any]) -> str:
    """Return JSON with a line for each release and operator, so that a change can be reviewed."""

    def block(value: Any) -> str:
        if isinstance(value, dict):
            return "{\n" + ",\n".join(f"{line(k)}:{line(v)}" for k, v in value.items()) + "\n}"
        is_list = isinstance(value, list)
        return "[\n" + ",\n".join(map(line, value)) + "\n]" if is_list else line(value)

    def line(value: Any) -> str:
        return json.dumps(value, separators=(",", ":"))

    return "{\n" + ",\n".join(f"{line(k)}:{block(v)}" for k, v in data.items()) + "\n}\n"


def refresh(path: Path) -> None:
    old = json.loads(path.read_text("utf-8")) if path.exists() else {"releases": []}
    known = {
        release_of(each["version"]): (each, [*unpacked(old, index)])
        for index, each in enumerate(old["releases"])
    }
    known[release_of(onnxruntime.__version__)] = (ceilings(), [*kernels(), *schemas()])
    releases, entries = zip(*(known[name] for name in sorted(known)))
    header = {"source": SOURCE, "date": date.today().isoformat(), "format": FORMAT}
    draft = path.with_suffix(".tmp")
    draft.write_text(as_text({**header, "releases": [*releases], **packed(entries)}), "utf-8")
    draft.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=DATA, help="the data to update")
    refresh(parser.parse_args().file)
    print(f"recorded onnxruntime {onnxruntime.__version__}")
