"""Reading what `--target` asks for, such as `onnxruntime>=1.18`."""

import re
from collections.abc import Iterable, Sequence

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from shapeir.plugin import OptionError, Target, listed, suggestion
from shapeir_passes.targets.versions import OpenVersions

_FROM_BELOW = ("==", "~=", ">=", ">")


def select(texts: Iterable[str], targets: Iterable[Target]) -> dict[Target, list[str]]:
    """Return each target that is asked for, once, with the versions that are, oldest first."""
    known: dict[str, Target] = {}
    for target in targets:
        if known.setdefault(target.name, target) is not target:
            raise OptionError(f"there are two targets called '{target.name}': rename the plugin's")
    chosen: dict[Target, set[str]] = {}
    for text in texts:
        name, *rest = re.split(r"(?=[\s<>=!~])", text.strip().lower(), maxsplit=1)
        if name not in known:
            raise OptionError(f"there is no target '{name}': {suggestion(name, known)}")
        chosen.setdefault(known[name], set()).update(_versions(known[name], "".join(rest)))
    return {target: sorted(versions, key=Version) for target, versions in chosen.items()}


def _versions(target: Target, wanted: str) -> list[str]:
    name, known = target.name, _known(target)
    if not known:
        if wanted:
            raise OptionError(f"the target {name} has no versions: write just '{name}'")
        return []
    if len(known) == 1 and not wanted:
        return [*known]
    example = f"write it like '{name}=={known[-1]}' or '{name}>={known[0]}', in quotes"
    try:
        clauses = list(SpecifierSet(wanted))
        floors = [_named(clause) for clause in clauses if clause.operator in _FROM_BELOW]
        if isinstance(target.versions, OpenVersions):
            named = (f"{floor.major}.{floor.minor}" for floor in floors)
            known = sorted({*known, *named}, key=Version)
        found = [version for version in known if _admits(clauses, version)]
    except ValueError:  # also what Python raises for a number of thousands of digits
        raise OptionError(f"cannot read the target '{name}{wanted}': {example}") from None
    # A shell takes an unquoted >= for a redirection, which leaves the bare name.
    if not floors:
        raise OptionError(f"the target {name} needs a version to start from: {example}")
    # The releases before the oldest known one would be skipped in silence.
    if not found or not any(_is_of(max(floors), version) for version in known):
        covered = listed(known) if len(known) <= 6 else f"{known[0]} to {known[-1]}"
        raise OptionError(f"there is no data for '{name}{wanted}': shapeir knows {covered}")
    return found


def _known(target: Target) -> Sequence[str]:
    try:
        return sorted(target.versions, key=Version)
    except ValueError as error:
        raise OptionError(f"the target {target.name} lists a bad version: {error}") from None


def _named(clause: Specifier) -> Version:
    return Version(clause.version.removesuffix(".*"))


def _is_of(version: Version, release: str) -> bool:
    return Specifier(f"=={release}.*").contains(version, prereleases=True)


def _admits(clauses: Sequence[Specifier], release: str) -> bool:
    """Return whether some patch of a release satisfies all the clauses.

    The verdict changes only at a version that a clause names, so those and the next are tried.
    """
    named = [_named(clause).release for clause in clauses]
    depth = max([3, len(Version(release).release) + 1, *map(len, named)])
    patches = [release]
    for parts in (Version(release).release, *named):
        padded = (*parts, *[0] * (depth - len(parts)))
        for at in range(depth):
            patches.append(".".join(map(str, (*padded[:at], padded[at] + 1))))
        patches.append(".".join(map(str, parts)))
    return any(
        _is_of(Version(patch), release)
        and all(_holds(clause, patch, release) for clause in clauses)
        for patch in patches
    )


def _holds(clause: Specifier, patch: str, release: str) -> bool:
    """Compare as pip does, but take `1.20` for all of its patches, and `1.20rc1` for `1.20`."""
    if clause.operator in ("==", "<=", "!=", ">") and clause.version == release:
        return clause.operator in ("==", "<=")
    if clause.operator == "==" and not clause.version.endswith("*"):
        return _named(clause).release == Version(patch).release or clause.contains(patch)
    return clause.contains(patch, prereleases=True)
