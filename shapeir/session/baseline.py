"""Findings that were accepted, model by model and node by node."""

from __future__ import annotations

import json
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypedDict

from shapeir.errors import OptionError
from shapeir.files import write_atomically
from shapeir.findings import Finding, Severity
from shapeir.session.paths import name_from, with_slashes
from shapeir.session.released_messages import facts_in
from shapeir.validation import validated
from shapeir.wording import system_reason

VERSION = 2

# A provider that gains an operator splits the same graph in a better way.
_MAY_IMPROVE = {("graph-pieces", "taken"): operator.ge, ("graph-pieces", "pieces"): operator.le}


@dataclass(frozen=True)
class Entry:
    """One accepted finding. Its message identifies it only if it has neither node nor facts."""

    code: str
    node: str | None
    severity: Severity
    message: str
    facts: Mapping[str, str] = field(default_factory=dict)

    def upgraded(self) -> Entry:
        """Return it with the facts that an older file holds only in the message."""
        if self.facts or self.node is not None:
            return self
        return replace(self, facts=facts_in(self.code, self.message))

    def has_facts_of(self, new: Entry) -> bool:
        """Return whether its facts hold of `new`, to which a later release may have added some."""
        if self.node is None and not self.facts:
            return False
        return all(self._holds(name, new.facts.get(name)) for name in self.facts)

    def _holds(self, name: str, new: str | None) -> bool:
        old, is_no_worse = self.facts[name], _MAY_IMPROVE.get((self.code, name))
        if is_no_worse and new and old.isdecimal() and new.isdecimal():
            return bool(is_no_worse(float(new), float(old)))
        return new == old


def entries_for(findings: Iterable[Finding]) -> list[Entry]:
    """Return the entries that accept `findings`: one each, or one for each that it stands for."""
    entries = []
    for finding in findings:
        parts = finding.stands_for or (finding,)
        is_raised = all(  # by `--strict`
            part.code == finding.code and part.severity is not finding.severity for part in parts
        )
        for part in parts:
            severity = finding.severity if is_raised else part.severity
            entries.append(Entry(part.code, part.node, severity, part.message, dict(part.facts)))
    return entries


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
            reason = system_reason(error)
        except json.JSONDecodeError as error:
            reason = f"it is not valid JSON ({error})"
        except OptionError as error:
            reason = str(error)
        except (RecursionError, ValueError) as error:
            reason = f"it is not a file that --update-baseline wrote ({error})"
        raise OptionError(f"cannot read the baseline {path}: {reason}")

    def entries(self, model: Path | None) -> Sequence[Entry]:
        return self.models.get(self._name(model), ()) if model else ()

    def only(self, model: Path) -> Baseline:
        """Return the part that is about one model, which is small enough to send to a worker."""
        return replace(self, models={self._name(model): self.entries(model)})

    def updated(self, findings: Mapping[Path, Iterable[Finding]]) -> Baseline:
        """Return it with new entries for some models. The others keep theirs."""
        new = {self._name(model): entries_for(found) for model, found in findings.items()}
        return replace(self, models={**self.models, **new})

    def write(self) -> None:
        models = {
            name: [asdict(entry) for entry in sorted(entries, key=_order)]
            for name, entries in sorted(self.models.items())
            if entries
        }
        text = json.dumps({"version": VERSION, "models": models}, indent=2)
        write_atomically(self.path, f"{text}\n".encode())

    def _name(self, model: Path) -> str:
        return name_from(self.path.parent, model)


class Acceptance(NamedTuple):
    """What some entries make of a model's findings."""

    positions: set[int]  # of the findings that are accepted
    unused_entries: int


def accepted_by(
    entries: Sequence[Entry], findings: Sequence[Finding], nodes_may_be_renamed: bool = False
) -> Acceptance:
    """Pair entries with findings, the closest pairs first. Each entry is used once.

    A finding that stands for several is accepted only if each of those has an entry.
    """
    unused = dict(enumerate(entries))
    waiting = [(at, part) for at, found in enumerate(findings) for part in entries_for([found])]

    def pair(
        key: Callable[[Entry], Hashable], fits: Callable[[Entry, Entry], bool] = lambda *_: True
    ) -> None:
        candidates: defaultdict[Hashable, dict[int, Entry]] = defaultdict(dict)
        for index, entry in unused.items():
            candidates[key(entry), entry.severity][index] = entry

        def take(part: Entry) -> bool:
            # An entry also accepts a milder finding, as when it was written under `--strict`.
            for level in (level for level in reversed(Severity) if level.at_least(part.severity)):
                group = candidates[key(part), level]
                for index, entry in group.items():
                    if fits(entry, part):
                        del group[index], unused[index]
                        return True
            return False

        waiting[:] = [(at, part) for at, part in waiting if not take(part)]

    pair(lambda entry: (entry.code, entry.node, entry.message, entry.severity))
    pair(lambda entry: (entry.code, entry.node, entry.message))
    pair(lambda entry: (entry.code, entry.node, *sorted(entry.facts.items())), Entry.has_facts_of)
    pair(lambda entry: (entry.code, entry.node), Entry.has_facts_of)
    if nodes_may_be_renamed:
        pair(lambda entry: (entry.code, entry.message))
    return Acceptance(set(range(len(findings))) - {at for at, _ in waiting}, len(unused))


def _order(entry: Entry) -> tuple[str, ...]:
    return entry.code, entry.node or "", entry.severity, entry.message


class _Versioned(TypedDict):
    version: int


class _File(_Versioned):
    models: dict[str, object]


def _models(data: object) -> dict[str, list[Entry]]:
    if not 1 <= (version := validated(data, _Versioned)["version"]) <= VERSION:
        raise OptionError(f"it is of version {version}, and this shapeir reads 1 to {VERSION}")
    models: dict[str, list[Entry]] = {}
    for name, stored in validated(data, _File)["models"].items():
        entries = validated(stored, list[Entry], name)
        models.setdefault(with_slashes(name), []).extend(map(Entry.upgraded, entries))
    return models
