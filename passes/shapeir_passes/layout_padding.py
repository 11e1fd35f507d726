"""Gives each tensor its layout and padding."""

from dataclasses import dataclass

from shapeir.plugin import Context, Engine, Layout, OptionError, Pass, Plan, layout_plan


@dataclass(frozen=True)
class LayoutPadding(Pass[Plan]):
    """Gives each tensor its layout and padding, and finds the reorders between layouts."""

    layout: str | Layout | None = None
    engine: str | Engine | None = None

    requires = ("default-order", "broadcast-inference")

    def __post_init__(self) -> None:
        if self.layout is not None and self.engine is not None:
            raise OptionError("an engine chooses its own layouts: give a layout or an engine")

    def run(self, context: Context) -> Plan:
        plan = Plan()
        if self.layout is not None or self.engine is not None:
            from shapeir_passes.layouts.catalogue import chosen

            plan = context.analyses.get(layout_plan, chosen(context, self.layout, self.engine))
        context.graph.publish_shapes(layouts=plan.layouts)
        return plan
