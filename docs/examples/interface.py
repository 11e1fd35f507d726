from shapeir.plugin import Code, DType, as_pass

INT64_INPUT = Code("int64-input", "Our server cannot send int64.")
NO_LICENSE = Code("no-license", "The model does not say how it may be used.")


@as_pass
def check_interface(context):
    """Holds the inputs and the metadata to our rules."""
    for port in context.inputs:
        if context.shape(port.name).dtype is DType.INT64:
            context.report(INT64_INPUT, port.node, f"'{port.name}' is {port.declared}")
    if "license" not in context.graph.metadata:
        context.report(NO_LICENSE, None, "the metadata has no license")


@as_pass(by_default=False)
def take_int32(context):
    """Takes each int64 input as int32, and casts it for the nodes that read it."""
    for port in context.inputs:
        if context.shape(port.name).dtype is DType.INT64 and not port.has_default:
            context.edit.declare(port.node, port.declared.with_dtype(DType.INT32))
            wide = context.edit.insert(port.node, "Cast", [port.name], to=DType.INT64)
            context.edit.rewire(port.name, wide)
