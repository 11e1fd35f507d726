"""Findings that were accepted, model by model and node by node."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from shapeir.api.paths import name_from, with_slashes
from shapeir.errors import OptionError
from shapeir.files import write_atomically
from shapeir.findings import Finding, Severity

VERSION = 1


class Entry(NamedTuple):
    """One accepted finding."""

    code: str
    node: str | None
    severity: Severity
    message: str

    @classmethod
    def of(cls, finding: Finding) -> Entry:
        return cls(finding.code, finding.node, finding.severity, finding.message)


@dataclass(frozen=True)
class Baseline:
    """A baseline file. It names each model by its path from the file's own folder."""

    path: Path
    models: Mapping[str, Sequence[Entry]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, missing_ok: bool = False) -> Baseline:
        try:
            return cls(path.absolute(), _models(json.loads(path.read_bytes())))
        except FileNotFoundError:
            if missing_ok:
                return cls(path.absolute())
            reason = "no such file; create it with --update-baseline"
        except OSError as error:
            reason = (error.strerror or str(error)).lower()
        except json.JSONDecodeError as error:
            reason = f"it is not valid JSON ({error})"
        except OptionError as error:
            reason = str(error)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            reason = "it is not a file that --update-baseline wrote"
        raise OptionError(f"cannot read the baseline {path}: {reason}")

    def entries(self, model: Path | None) -> Sequence[Entry]:
        return self.models.get(self._name(model), ()) if model else ()

    def only(self, model: Path) -> Baseline:
        """Return the part that is about one model, which is small enough to send to a worker."""
        return replace(self, models={self._name(model): self.entries(model)})

    def updated(self, findings: Mapping[Path, Iterable[Finding]]) -> Baseline:
        """Return it with new entries for some models. The others keep theirs."""
        new = {self._name(model): [*map(Entry.of, found)] for model, found in findings.items()}
        return replace(self, models={**self.models, **new})

    def write(self) -> None:
        models = {
            name: [each._asdict() for each in sorted(entries, key=_order)]
            for name, entries in sorted(self.models.items())
            if entries
        }
        text = json.dumps({"version": VERSION, "models": models}, indent=2)
        write_atomically(self.path, f"{text}\n".encode())

    def _name(self, model: Path) -> str:
        return name_from(self.path.parent, model)


def accepted_by(entries: Sequence[Entry], findings: Sequence[Finding]) -> set[int]:
    """Return the positions of the findings that the entries accept. Each entry accepts one.

    At a node the message may change. For the whole model, it is all that tells findings apart.
    """
    unused = Counter(entries)
    accepted = {at for at, each in enumerate(findings) if _take(unused, Entry.of(each))}
    reworded = Counter(map(_place, unused.elements()))
    for at, each in enumerate(findings):
        # An entry also accepts a milder finding, as when it was written under `--strict`.
        levels = (level for level in reversed(Severity) if level.at_least(each.severity))
        places = (_place(Entry.of(each)._replace(severity=level)) for level in levels)
        if at not in accepted and any(_take(reworded, place) for place in places):
            accepted.add(at)
    return accepted


def _place(entry: Entry) -> Entry:
    return entry if entry.node is None else entry._replace(message="")


def _take(unused: Counter[Entry], entry: Entry) -> bool:
    if found := unused[entry] > 0:
        unused[entry] -= 1
    return found


def _order(entry: Entry) -> Entry:
    return entry._replace(node=entry.node or "")


def _models(data: Any) -> dict[str, list[Entry]]:
    version = data["version"]
    if version != VERSION:
        raise OptionError(f"it is of version {version!r}, and this shapeir reads {VERSION}")
    models: dict[str, list[Entry]] = {}
    for name, entries in data["models"].items():
        models.setdefault(with_slashes(name), []).extend(map(_entry, entries))
    return models


def _entry(data: Any) -> Entry:
    entry = Entry(data["code"], data["node"], Severity(data["severity"]), data["message"])
    if not all(isinstance(each, str) for each in _order(entry)):
        raise TypeError
    return entry
