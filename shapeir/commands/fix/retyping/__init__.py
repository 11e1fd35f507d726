"""Making nodes compute in a narrower element type, which `--int32` and `--float16` share."""

from shapeir.commands.fix.retyping.operands import Operands
from shapeir.commands.fix.retyping.planning import Plan
from shapeir.commands.fix.retyping.rewriting import retyped

__all__ = ["Operands", "Plan", "retyped"]
