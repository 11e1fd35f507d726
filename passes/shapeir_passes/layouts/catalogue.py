"""Finding a layout or an engine by the name that a user types."""

import re
from collections.abc import Iterable
from dataclasses import replace

from shapeir.plugin import Context, Engine, Layout, OptionError, listed, suggestion
from shapeir_passes.layouts import formats, onnxruntime_cpu, pplnn

_STEPS = re.compile(r"[1-9][0-9]{0,8}(\s*[X\u00d7,]\s*[1-9][0-9]{0,8})*")
_PREFIX = re.compile(r"^(DATAFORMAT_|(NVINFER1::|TRT\.)?TENSORFORMAT(::K|\.))")


def chosen(context: Context, layout: object, engine: object) -> Layout | Engine:
    """Return the engine or else the layout that was asked for, by its name or as itself."""
    if isinstance(engine, str):
        engine = engine_named(engine, context.registry.find(Engine))
    if isinstance(layout, str):
        layout = layout_named(layout, context.registry.find(Layout))
    if isinstance(engine, Engine):
        return engine
    if isinstance(layout, Layout):
        return layout
    raise OptionError(f"a layout or an engine is given by its name, not as {layout or engine!r}")


def layout_named(name: str, added: Iterable[Layout]) -> Layout:
    """Take any case, and a name as its own library spells it, such as `kCHW32`."""
    known = {layout.name.upper(): layout for layout in (*formats.PPL_NN, *formats.TENSORRT, *added)}
    key = _PREFIX.sub("", name.strip().upper())
    if found := known.get(key) or known.get(key.removeprefix("K")):
        return found
    if not key.startswith("STEP"):
        names = [layout.name for layout in known.values()]
        choices = listed([*names, "step:1x8x1x16"], "or", most=40)
        hint = suggestion(key, known)
        hint = hint if hint.endswith("?") else f"choose from {choices}"
        raise OptionError(f"there is no layout '{name}': {hint}")
    if not (key.startswith("STEP:") and _STEPS.fullmatch(steps := key[5:].strip())):
        raise OptionError(
            f"cannot read the layout '{name}': write steps of 1 or more, like step:1x8x1x16"
        )
    return Layout.stepping([*map(int, re.findall("[0-9]+", steps))])


def engine_named(name: str, added: Iterable[Engine]) -> Engine:
    known: dict[str, Engine] = {}
    for engine in (*onnxruntime_cpu.ENGINES, pplnn.X86, *added):
        first = known.setdefault(engine.name.lower(), engine)
        if first is not engine:
            rules, fusions = {**first.rules, **engine.rules}, (*first.fusions, *engine.fusions)
            evidence = f"{first.evidence}, before a plugin added to it"
            known[engine.name.lower()] = replace(
                first, rules=rules, fusions=fusions, evidence=evidence
            )
    if (found := known.get(name.strip().lower())) is None:
        raise OptionError(
            f"there is no engine '{name}': choose from {listed(known, 'or', most=40)}"
        )
    return found
