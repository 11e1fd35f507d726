"""A contract as the shape flags of TensorRT's trtexec."""

from collections.abc import Iterator
from shlex import quote

from shapeir.analysis.contract import Contract
from shapeir.analysis.contract.phrasing import phrase
from shapeir.analysis.contract.profile import Profile, profile_of, shapes_at
from shapeir.dims import Origin, symbols_of
from shapeir.errors import OptionError
from shapeir.reports.terminal import LOG_MARK
from shapeir.tensor import TensorShape
from shapeir.wording import listed, printable

_FLAGS = ("--minShapes", "--optShapes", "--maxShapes")


def trtexec_flags(contract: Contract) -> tuple[str, list[str]]:
    """Return one line of flags for a POSIX shell, and notes on what they leave unsaid."""
    _require_nameable(contract)
    profile = profile_of(contract)
    notes = [*_notes(contract, profile)]
    flags = []
    for flag, point in zip(_FLAGS, profile.points):
        shapes = shapes_at(contract, point).items()
        if not shapes:
            return "", ["every input has a fixed shape, so trtexec needs no shape flags", *notes]
        listing = ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes)
        flags.append(f"{flag}={_quoted(listing)}")
    return " ".join(flags) + "\n", notes


def _quoted(text: str) -> str:
    """Quote for a shell. An empty pair of quotes breaks up what a CI log would obey."""
    return LOG_MARK.sub("#''", quote(text))


def _require_nameable(contract: Contract) -> None:
    for node, kind in contract.inference.graph.declared.items():
        if (name := node.outputs[0]) in contract.terms.optional:
            continue
        if not isinstance(kind, TensorShape):
            raise OptionError(f"input '{name}' is not a tensor, so trtexec has no shape for it")
        if not kind.has_rank:
            raise OptionError(
                f"input '{name}' declares no rank, so TensorRT's parser takes it for a scalar and "
                "trtexec refuses shape flags: first write its shape into a copy, with `shapeir "
                "infer --shape INPUT:SHAPE -o OUT`"
            )
        # trtexec splits at every comma and drops every single quote, with no way to escape them.
        if not kind.is_static and ({",", "'"} & {*name} or printable(name) != name):
            raise OptionError(
                printable(f"trtexec's flags cannot name the input '{name}': rename it")
            )


def _notes(contract: Contract, profile: Profile) -> Iterator[str]:
    least, _, greatest = profile.points
    for name, sizes in profile.reach.items():
        if greatest[name] != sizes.high:
            yield (
                f"{name} ends at {greatest[name]}, not {sizes.high}, since it shares a limit with "
                "other dims: narrow those with --dim to give it more"
            )
        if least[name] != greatest[name] and (sizes.period > 1 or sizes.exceptions):
            yield f"not every size between the ends works: {name} takes {phrase(sizes)}"
    if contract.is_partial:
        yield "the contract is partial, so these sizes may still fail: try `shapeir verify`"
    outputs = (kind for kind in contract.terms.outputs.values() if isinstance(kind, TensorShape))
    used = {found for kind in outputs if kind.has_rank for found in symbols_of(*kind.dims)}
    used.update(*(clause.symbols for clause in contract.terms.clauses))
    if any(found.origin is Origin.VALUE for found in used):
        elements = contract.inference.input_elements.items()
        if names := [name for name, own in elements if used.intersection(own)]:
            yield (
                f"sizes depend on the values of {listed(names)}: if TensorRT takes such an input "
                "as a shape tensor, add its values to each flag"
            )
