"""What a target adds to a plain check."""

from shapeir_passes.targets import codes
from tests.notation import check

_OURS = {each.name for each in vars(codes).values() if isinstance(each, codes.Code)}
_OURS.remove("target-data")
_NOTES = ("oldest-release", "graph-pieces")


def findings(text, target, opset=17, **options):
    found = check(text, opset, target=target, **options).findings
    return [each for each in found if each.code in _OURS]


def objections(text, target, opset=17, **options):
    """Return each as `severity[code] phrase`, less the name of the target."""
    return [
        f"{each.severity}[{each.code}] {each.message.partition(', ')[2]}"
        for each in findings(text, target, opset, **options)
        if each.code not in _NOTES
    ]


def note(text, target, opset=17, **options):
    """Return the one finding about the whole model."""
    (found,) = (each for each in findings(text, target, opset, **options) if each.code in _NOTES)
    return found
