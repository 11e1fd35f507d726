"""What the sparse checker reports."""

from shapeir.plugin import Code, Severity


def _example(*layers: str) -> str:
    """Return a network without weights, in which `Sparse<...>(x)` is a 3x3x3 convolution."""
    head = "g (float16[1,4] x, float16[4,3,3,3,4] w, float16[4] b) => (float16[?,4] y) {"
    lines = (
        line.replace("Sparse<", "SparseConvolution<kernel_size=[3,3,3], ").replace(")", ", w, b)")
        if "Sparse<" in line
        else line
        for line in layers
    )
    return "\n  ".join((head, *lines)) + "\n}"


SPARSE_COORDINATES = Code(
    "sparse-coordinates",
    "Rows that belong to different sets of coordinates are used together.",
    reason="Row i of one tensor and row i of the other are then different voxels. Only a "
    "submanifold layer keeps its input's coordinates: a regular one makes new ones, even at "
    "stride 1.",
    example=_example("t = Sparse<subm=0>(x)", "y = Add(t, x)"),
    fix="Make the layers on a residual branch submanifold, or start the branch after the layer "
    "that changes the coordinates.",
)
SPARSE_RULEBOOK = Code(
    "sparse-rulebook",
    "Layers share a rulebook, but not their coordinates or their geometry.",
    reason="A rulebook, or kernel map, lists the pairs of rows that each kernel offset joins. It "
    "is built once, for one set of coordinates and one kernel size and dilation.",
    example=_example(
        't = Sparse<subm=1, rulebook="a">(x)',
        'y = Sparse<subm=1, rulebook="a", dilation=[2,2,2]>(t)',
    ),
    fix="Give the layer an `indice_key` of its own, and export again.",
)
SPARSE_INVERSE = Code(
    "sparse-inverse",
    "An inverse layer has no earlier layer to undo.",
    reason="It goes back to the coordinates that a regular layer started from, and finds that "
    "layer by the name of its rulebook.",
    example=_example('y = Sparse<inverse=1, rulebook="down">(x)'),
    fix="Give it the `indice_key` of the strided layer that it mirrors.",
)
SPARSE_GRID = Code(
    "sparse-grid",
    "A grid collapses, or is not the one that the attributes state.",
    reason="Each layer's grid follows from the one before, by its kernel, stride and padding. The "
    "exporter also writes the grids down, and the dense output relies on them.",
    example=_example("y = Sparse<subm=0, input_spatial_shape=[2,8,8]>(x)"),
    fix="Check the stride and padding of the layer, and the order of the axes (zyx or xyz). After "
    "changing the voxel size or the range, export again.",
)
SPARSE_PARSER = Code(
    "sparse-parser",
    "NVIDIA's parser for sparse networks cannot read this node.",
    reason="It knows seven operators, always reads a bias, and takes weights only as float16 "
    "initializers in `raw_data`.",
    example=_example("t = Sparse<subm=1>(x)", "y = Sigmoid(t)"),
    fix="Fold normalisation and activations into the convolutions, give each a bias, and export "
    "the model in half precision. Put any dense layers in a model of their own.",
)
SPARSE_PITFALL = Code(
    "sparse-pitfall",
    "NVIDIA's runtime loads this layer, but is unlikely to compute what was meant.",
    Severity.WARNING,
    reason="Its parser ignores `transposed` and `groups`. Users have reported faults with regular "
    "1x1x1 layers, with 3 or fewer output channels, and with weights that overflow float16. "
    "Only weights of up to 1 MiB are searched for those.",
    example=_example("y = Sparse<subm=1, groups=2>(x)"),
    fix="Use an inverse layer to upsample, a submanifold layer for 1x1x1, and at least 4 output "
    "channels. Compare the runtime's output with the framework's.",
)
KERNEL_MAPS = Code(
    "kernel-maps",
    "Which sparse layers share a kernel map, and bounds on rows and on the memory of the maps.",
    Severity.INFO,
    reason="A map is counted as one int32 for each kernel offset and output row. Runtimes need "
    "more beside it, such as masks and a hash table.",
    example=_example("y = Sparse<subm=1>(x)"),
    fix="Nothing is wrong. Bound the input's rows with `--dim` to get the bounds as numbers.",
)
REPEATED_KERNEL_MAP = Code(
    "repeated-kernel-map",
    "Sparse layers each build the same kernel map, and could share one.",
    Severity.INFO,
    reason="They have the same input coordinates and geometry, so the work and memory are wasted.",
    example=_example("t = Sparse<subm=1>(x)", "y = Sparse<subm=1>(t)"),
    fix="Give them one `indice_key`, and export again.",
)
