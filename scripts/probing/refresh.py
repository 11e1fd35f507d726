"""Finds which features of each operator a runtime takes, and writes them into a data file.

A feature is taken if a probe that has it is taken. It is refused if a probe is refused in which
every other feature is taken. See `shapeir_passes.targets.probed` for the features and the format.
"""

import argparse
import json
import shelve
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from contextlib import closing, nullcontext
from datetime import date
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any

from onnx import defs

from probing.child import Child, Runtime, Verdict
from probing.probe import Probe
from probing.providers import runs_on_cpu
from probing.seeds import seeds
from shapeir_passes.targets.calls import is_function, onnx_schema
from shapeir_passes.targets.probed import REFUSED, Feature
from shapeir_passes.targets.tables import table_key

DATA = Path(__file__).parents[2] / "passes/shapeir_passes/targets/data"
OLDEST_OPSET, USUAL_OPSET = 7, 21
PLAIN_SEEDS = 3  # how many are tried before types are varied to find a probe that is taken
MANY_SEEDS = 8
ATTEMPTS = 4  # how many probes may confirm that a feature is refused

Known = dict[Feature, bool]


class Prober:
    def __init__(self, runtime: Runtime, cpu: Runtime, cache: MutableMapping[str, Any]) -> None:
        self.runtime, self.cpu, self.cache = runtime, cpu, cache
        self.log = False

    def ask(self, probe: Probe) -> bool | None:
        if probe.model is None:
            return None
        model = probe.model.SerializeToString()
        if (key := sha256(model).hexdigest()) not in self.cache:
            self.cache[key] = tuple(self.runtime(model))
        verdict = Verdict(*self.cache[key])
        if self.log:
            form = ", ".join(f"{each.key}={each.value}" for each in sorted(probe.features))
            print(probe.op_type, probe.opset, form, "|", verdict.taken, repr(verdict.reason[:300]))
        return verdict.taken

    def runs(self, probe: Probe) -> bool:
        """Return whether a changed probe still makes sense, which onnx's checker cannot tell."""
        model = probe.closed_model
        return model is not None and bool(self.cpu(model.SerializeToString()).taken)

    def version(self, starts: Sequence[Probe], known: Known) -> Known | bool | None:
        """Return what is known of one version: False if nothing is taken, None if nothing shows."""
        plain = starts[:PLAIN_SEEDS]
        others = _last_resorts(starts) if starts else ()
        answers = []
        for base in chain(plain, others):
            answers.append(self.ask(base))
            if answers[-1]:
                return self._vary(base, starts, known | dict.fromkeys(base.features, True))
        return False if False in answers[: len(plain)] else None

    def _vary(self, base: Probe, starts: Sequence[Probe], known: Known) -> Known:
        attempts = Counter({frozenset([each]): ATTEMPTS for each in known})

        def learn(probes: Iterable[Probe], is_sound: bool = True) -> list[Probe]:
            taken = []
            for probe in probes:
                new = frozenset(each for each in probe.features if not known.get(each))
                groups = (new, *(frozenset([each]) for each in new))
                if not new or any(attempts[group] >= ATTEMPTS for group in groups):
                    continue
                if not (is_sound or self.runs(probe)):
                    continue
                if answer := self.ask(probe):
                    known.update(dict.fromkeys(new, True))
                    taken.append(probe)
                    continue
                is_final = new == {each for each in probe.features if each.kind == "type"}
                attempts[new] += ATTEMPTS if is_final else 1
                # An optional operand may bring a type parameter of its own, which is not to blame.
                keys = {each.key for each in known}
                blamed = [each for each in new if each.kind != "type" or each.key in keys]
                if answer is False and len(blamed) == 1:
                    known[blamed[0]] = False
            return taken

        retyped = learn(base.with_types(known))
        learn(chain(base.with_constants(), base.with_fewer_outputs()))
        learn(chain(base.with_attributes(), base.with_ranks()), is_sound=False)
        for other in learn(starts):
            learn(chain(other.with_types(known), other.with_constants()))
            learn(chain(other.with_attributes(), other.with_ranks()), is_sound=False)
        for other in (*retyped[:2], *starts[:MANY_SEEDS]):  # for what a first change has hidden
            learn(
                chain(other.with_constants(), other.with_fewer_outputs(), other.with_types(known))
            )
            learn(other.with_attributes(), is_sound=False)
        return known

    def operator(self, probes: Sequence[Probe], types_by_version: bool) -> list[list[Any]]:
        """Return the rows of an operator. Older versions are asked only what is still open."""
        rows: list[list[Any]] = []
        known: Known = {}
        is_adjacent, newer = False, None
        for version, opset in _versions(probes[0]):
            valid = (each for probe in probes if (each := probe.at(opset)) and each.model)
            names = _names(probes[0], opset)
            is_alike = is_adjacent and names == newer
            starts, newer = [*islice(valid, PLAIN_SEEDS if is_alike else None)], names
            # Whether a function is inlined for a type depends on the CPU's kernel of that version.
            asks_types = types_by_version or is_function(probes[0].domain, probes[0].op_type, opset)
            kept = {k: v for k, v in known.items() if not (asks_types and k.kind == "type")}
            found = self.version(starts, kept)
            if isinstance(found, dict):
                known = found
            tried = _written(found) if isinstance(found, dict) else found
            if is_adjacent and rows[0][2] == tried:
                rows[0][0] = version
            elif tried is not None:
                rows.insert(0, [version, version, tried])
            is_adjacent = tried is not None
        return rows


def _names(probe: Probe, opset: int) -> list[str]:
    schema = onnx_schema(probe.domain, probe.op_type, opset)
    return [*schema.attributes, *(each.name for each in schema.inputs)] if schema else []


def _last_resorts(starts: Sequence[Probe]) -> Iterator[Probe]:
    """Yield what to try before an operator counts as refused."""
    first = starts[0]
    yield from first.with_fewer_outputs()
    yield from islice({each.features: each for each in starts[PLAIN_SEEDS:]}.values(), MANY_SEEDS)
    yield from first.with_constants()
    yield from _usual_types(first)


def _usual_types(probe: Probe) -> Iterator[Probe]:
    usual = ("float", "float16", "int32", "uint8", "int8", "bool")
    for each in probe.with_types():
        changed = each.features - probe.features
        if changed and all(feature.value in usual for feature in changed):
            yield each


def _versions(probe: Probe) -> list[tuple[int, int]]:
    """Return each version of an operator, newest first, with the opset to probe it at."""
    if probe.schema is None:
        return [(1, probe.opset)]
    opsets: dict[int, int] = {}
    newest = defs.C.schema_version_map()[probe.domain][1]
    for opset in range(1 if probe.domain else OLDEST_OPSET, newest + 1):
        schema = onnx_schema(probe.domain, probe.op_type, opset)
        if schema and not schema.deprecated:
            is_usual = not probe.domain and opset <= USUAL_OPSET
            opsets[schema.since_version] = (
                opset if is_usual else opsets.get(schema.since_version, opset)
            )
    return sorted(opsets.items(), reverse=True)


def _written(known: Known) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for feature in sorted(known, key=lambda each: (each.key, not known[each], each.value)):
        values.setdefault(feature.key, []).append(REFUSED * (not known[feature]) + feature.value)
    return {key: " ".join(each) for key, each in values.items()}


def write(path: Path, data: dict[str, Any]) -> None:
    """Write JSON with a line for each operator, so that a change can be reviewed."""

    def line(value: Any) -> str:
        return json.dumps(value, separators=(",", ":"))

    def block(value: Any) -> str:
        if not (isinstance(value, dict) and value):
            return line(value)
        return "{\n" + ",\n".join(f"{line(k)}:{line(v)}" for k, v in value.items()) + "\n}"

    draft = path.with_suffix(".tmp")
    text = ",\n".join(f"{line(key)}:{block(value)}" for key, value in data.items())
    draft.write_text("{\n" + text + "\n}\n", "utf-8")
    draft.replace(path)


def refresh(
    name: str,
    source: str,
    runtime: Runtime,
    *,
    types_by_version: bool = True,
    in_child: bool = True,
    arguments: Sequence[str] | None = None,
) -> None:
    """Probe a runtime as the command line says. Hand-kept keys of the file are kept."""
    parser = argparse.ArgumentParser(description=f"Writes {name}.json from {source}.")
    parser.add_argument("operators", nargs="*", help="probe only these, and keep the other rows")
    parser.add_argument("--file", type=Path, default=DATA / f"{name}.json")
    parser.add_argument("--cache", help="a file that keeps the answers of this runtime for a rerun")
    parser.add_argument("--log", action="store_true", help="print each answer and its reason")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")  # of data that overflows a narrower type
    rows = {}
    with (
        closing(Child(runtime)) as child,
        closing(Child(runs_on_cpu)) as cpu,
        shelve.open(options.cache) if options.cache else nullcontext({}) as cache,
    ):
        prober = Prober(child if in_child else runtime, cpu, cache)
        prober.log = options.log
        for (domain, op_type), probes in seeds().items():
            if op_type in (options.operators or [op_type]):
                rows[table_key(domain, op_type)] = prober.operator(probes, types_by_version)
    old = json.loads(options.file.read_text("utf-8")) if options.file.exists() else {}
    rows = (old.get("probed", {}) if options.operators else {}) | rows
    probed = {key: rows[key] for key in sorted(rows) if rows[key]}
    write(
        options.file, old | {"source": source, "date": date.today().isoformat(), "probed": probed}
    )
