from shapeir.plugin import rule
from shapeir_passes.sparse.minkowski import Minkowski


@rule("Convolution", domain="acme")
def convolution(op, x, weight, *, kernel_size: int, stride: int = 1, transposed: int = 0):
    layers = Minkowski(op, dimension=3)
    kernel = layers.kernel(kernel_size, stride)
    return layers.convolution(x, weight, kernel, transposed=bool(transposed))


@rule("Cat", domain="acme")
def cat(op, first, *others):
    return Minkowski(op, dimension=3).cat(first, *others)
