"""Models that are hard for a symbolic checker, each at any size."""

from collections.abc import Iterable

import onnx
import onnx.parser


def residual(blocks: int) -> onnx.ModelProto:
    """Return a plain stack of residual Conv blocks, of three nodes each."""
    body = [_weight("w", 20, 20, 3, 3)]
    for i in range(blocks):
        body += [
            f"c{i} = Conv<pads=[1,1,1,1]>(x{i}, w)",
            f"r{i} = Relu(c{i})",
            f"x{i + 1} = Add(r{i}, x{i})",
        ]
    return _model(["float[batch,20,h,w] x0"], [f"float[?,?,?,?] x{blocks}"], body)


def ensemble(inputs: int) -> onnx.ModelProto:
    """Return the sum of inputs whose batch dims have no name."""
    declared = [f"float[{'?' if i else 'batch'},8] f{i}" for i in range(inputs)]
    body = ["y0 = Relu(f0)", *(f"y{i} = Add(y{i - 1}, f{i})" for i in range(1, inputs))]
    return _model(declared, [f"float[?,?] y{inputs - 1}"], body)


def recommender(features: int) -> onnx.ModelProto:
    """Return the concatenated embeddings of features whose batch dims have no name."""
    declared = [f"int64[{'?' if i else 'batch'}] f{i}" for i in range(features)]
    body = [_weight("w", 100, 8), *(f"e{i} = Gather(w, f{i})" for i in range(features))]
    return _model(declared, ["float[?,?] y"], [*body, _concat("y", "e", features)])


def heads(count: int) -> onnx.ModelProto:
    """Return inputs that each have an output of their own."""
    inputs = [f"float[batch,4] x{i}" for i in range(count)]
    outputs = [f"float[batch,4] y{i}" for i in range(count)]
    return _model(inputs, outputs, [f"y{i} = Relu(x{i})" for i in range(count)])


def columns(inputs: int) -> onnx.ModelProto:
    """Return one Concat of inputs that each have a batch of 1."""
    declared = [f"float[1,4] f{i}" for i in range(inputs)]
    return _model(declared, ["float[1,?] y"], [_concat("y", "f", inputs)])


def decoder(layers: int) -> onnx.ModelProto:
    """Return attention layers whose caches have no name for their batch or length."""
    inputs = ["float[batch,4,s,8] x0", "float[?,1,?,?] mask"]
    outputs, body = [f"float[?,?,?,?] x{layers}"], []
    for i in range(layers):
        inputs += [f"float[?,4,?,8] pk{i}", f"float[?,4,?,8] pv{i}"]
        outputs += [f"float[?,?,?,?] k{i}", f"float[?,?,?,?] v{i}"]
        body += [
            f"k{i} = Concat<axis=2>(pk{i}, x{i})",
            f"v{i} = Concat<axis=2>(pv{i}, x{i})",
            f"t{i} = Transpose<perm=[0,1,3,2]>(k{i})",
            f"s{i} = MatMul(x{i}, t{i})",
            f"m{i} = Add(s{i}, mask)",
            f"p{i} = Softmax(m{i})",
            f"o{i} = MatMul(p{i}, v{i})",
            f"x{i + 1} = Add(x{i}, o{i})",
        ]
    return _model(inputs, outputs, body)


def branches(count: int) -> onnx.ModelProto:
    """Return Ifs that each pad to a window where that is needed, as a scripted Swin does."""
    body = [_integers("z", 0), _integers("one", 1)]
    for i in range(count):
        pad = f"e{i} = Sub(k{i}, m{i}) q{i} = Concat<axis=0>(z,z,z,z,e{i},z) v{i} = Pad(x{i}, q{i})"
        then = f"a{i} () => (float[?,?,?] u{i}) {{ u{i} = Relu(x{i}) }}"
        otherwise = f"b{i} () => (float[?,?,?] v{i}) {{ {pad} }}"
        body += [
            _integers(f"k{i}", 2 + i % 7),
            f"d{i} = Shape<start=1,end=2>(x{i})",
            f"m{i} = Mod(d{i}, k{i})",
            f"c{i} = Equal(m{i}, z)",
            f"p{i} = If<then_branch={then}, else_branch={otherwise}>(c{i})",
            f"x{i + 1} = Slice(p{i}, z, d{i}, one)",
        ]
    return _model(["float[batch,s,8] x0"], [f"float[?,?,?] x{count}"], body)


def experts(count: int) -> onnx.ModelProto:
    """Return layers of 8 experts, each of which finds its tokens with a NonZero."""
    body = [_weight("w", 8, 8), _integers("flat", -1, 8), _integers("z", 0)]
    body += ["x0 = Reshape(x, flat)"]
    for i in range(count):
        first = i - i % 8
        if i == first:
            body += [f"g{i} = MatMul(x{i}, w)", f"top{i} = ArgMax<axis=1,keepdims=0>(g{i})"]
        body += [
            _integers(f"k{i}", i % 8),
            f"e{i} = Equal(top{first}, k{i})",
            f"n{i} = NonZero(e{i})",
            f"j{i} = Squeeze(n{i}, z)",
            f"t{i} = Gather(x{first}, j{i})",
            f"h{i} = MatMul(t{i}, w)",
            f"u{i} = Transpose(n{i})",
            f'x{i + 1} = ScatterND<reduction="add">(x{i}, u{i}, h{i})',
        ]
    return _model(["float[batch,s,8] x"], [f"float[?,?] x{count}"], body)


def chunks(count: int) -> onnx.ModelProto:
    """Return a traced loop over `x[:, 4*i : 4*i + 4]`, whose results are concatenated."""
    body = [_integers("axis", 1), _weight("w", 8, 8)]
    for i in range(count):
        body += [
            _integers(f"a{i}", 4 * i),
            _integers(f"b{i}", 4 * i + 4),
            f"g{i} = Slice(x, a{i}, b{i}, axis)",
            f"h{i} = MatMul(g{i}, w)",
        ]
    body += [_concat("c", "h", count), "y = Add(c, x)"]
    return _model(["float[batch,s,8] x"], ["float[?,?,?] y"], body)


def _integers(name: str, *values: int) -> str:
    return f"{name} = Constant<value=int64[{len(values)}] {{{','.join(map(str, values))}}}>()"


def _weight(name: str, *dims: int) -> str:
    return f"{_integers(f'{name}_dims', *dims)} {name} = ConstantOfShape({name}_dims)"


def _concat(name: str, stem: str, count: int) -> str:
    return f"{name} = Concat<axis=1>({','.join(f'{stem}{i}' for i in range(count))})"


def _model(inputs: Iterable[str], outputs: Iterable[str], body: Iterable[str]) -> onnx.ModelProto:
    header = '<ir_version: 9, opset_import: ["": 18]>'
    signature = f"g ({', '.join(inputs)}) => ({', '.join(outputs)})"
    return onnx.parser.parse_model("\n".join([header, signature, "{", *body, "}"]))
