"""Small valid models of every format, for `mutators` to damage. Each function gives name: bytes."""

import io
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

import hwgen
from hwgen.graph.container import pack
from tests.frontends.tflite.layers import TYPES, Net
from tests.frontends.tflite.writer import RELU6
from tests.models import OnnxModel
from tests.system.operators.cases import CASES
from tests.system.operators.checks import TARGETS, prepared, quantized

QONNX = "qonnx.custom_op.general"
MICROSOFT = "com.microsoft"


def onnx_bytes(model, *outputs, domain=None):
    proto = model.proto(*outputs)
    if domain:
        proto.opset_import.append(helper.make_opsetid(domain, 1))
    return proto.SerializeToString()


def _classifier():
    model = OnnxModel({"x": ("batch", 2, 6, 5)})
    x = model.op("Relu", model.batch_norm(model.conv("x", 2, 4, (3, 3), pads=[1] * 4), 4))
    y = model.conv(x, 4, 4, (3, 3), group=4, pads=[2] * 4, dilations=[2, 2], strides=[1, 1])
    x = model.op("MaxPool", model.op("Add", x, y), kernel_shape=[2, 2], strides=[2, 2])
    x = model.op("AveragePool", x, kernel_shape=[2, 2], pads=[0, 0, 1, 1], count_include_pad=1)
    return model, model.op("Softmax", model.dense(model.op("Flatten", x), 24, 3))


def _folding():
    """Arithmetic on shapes and constants, a branch and a local function."""
    model = OnnxModel({"x": (1, 2, 6)})
    rows = model.op("Slice", model.op("Shape", "x"), [0], [1])
    x = model.op("Reshape", "x", model.op("Concat", rows, [-1], axis=0))
    ramp = model.op("Cast", model.op("Range", 0, 12, 1), to=TensorProto.FLOAT)
    tiles = model.op("Tile", model.op("Expand", [[0.5]], [1, 4]), [1, 3])
    zeros = model.op("Pad", model.op("ConstantOfShape", [1, 10]), [0, 1, 0, 1])
    x = model.op("Add", model.op("Mul", x, tiles), model.op("Add", ramp, zeros))

    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(kind, [x], [kind])], kind, [], [result])

    condition = model.op("Equal", model.op("Size", "x"), 12)
    x = model.op("If", condition, then_branch=branch("Relu"), else_branch=branch("Abs"))
    proto = model.proto(model.op("Block", x, domain="own"))
    body = [helper.make_node("Neg", ["a"], ["b"]), helper.make_node("Add", ["b", "a"], ["c"])]
    opsets = proto.opset_import
    proto.functions.append(helper.make_function("own", "Block", ["a"], ["c"], body, opsets))
    opsets.append(helper.make_opsetid("own", 1))
    return proto.SerializeToString()


def onnx_float():
    built = {case.name: case.model() for case in CASES if not case.native}
    seeds = {name: onnx_bytes(model, *results) for name, (model, results) in built.items()}
    # The whole networks have most of what can go wrong, so they are drawn more often.
    for copy in range(12):
        seeds |= {f"classifier{copy}": onnx_bytes(*_classifier()), f"folding{copy}": _folding()}
    return seeds


def onnx_quantized():
    def codes(model, *shape):
        return model.random.integers(-127, 128, shape).astype(np.int8)

    def rounded(model, x, scale):
        grid = model.constant(scale), model.constant(np.int8(3))
        return model.op("DequantizeLinear", model.op("QuantizeLinear", x, *grid), *grid)

    model = OnnxModel({"x": (1, 2, 5, 4)})
    scales = np.array([0.01, 0.02, 0.005])
    weights = model.op("DequantizeLinear", codes(model, 3, 2, 3, 3), scales, axis=0)
    bias = model.op("DequantizeLinear", np.int32([50, -70, 9]), scales * 0.03, axis=0)
    x = rounded(
        model, model.op("Conv", rounded(model, "x", 0.03), weights, bias, pads=[1] * 4), 0.1
    )
    x = rounded(model, model.op("Add", x, rounded(model, model.op("Sigmoid", x), 0.01)), 0.1)
    x = rounded(model, model.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]), 0.1)
    weights = model.op("DequantizeLinear", codes(model, 12, 3), 0.01, np.int8(0))
    x = rounded(model, model.op("MatMul", model.op("Flatten", x), weights), 0.2)
    seeds = {"qdq": onnx_bytes(model, model.op("Softmax", x))}

    model = OnnxModel({"x": (1, 2, 5, 4)})
    grid, fine = (0.05, np.int8(-2)), (0.01, np.int8(0))
    x, bias = model.op("QuantizeLinear", "x", *grid), np.int32([5, 6, 7])
    y = model.op("QLinearConv", x, *grid, codes(model, 3, 2, 2, 2), *fine, *grid, bias)
    y = model.op("QLinearAdd", y, *grid, y, *grid, *grid, domain=MICROSOFT)
    y = model.op("QLinearLeakyRelu", y, *grid, *grid, alpha=0.1, domain=MICROSOFT)
    y = model.op("MaxPool", y, kernel_shape=[2, 2])
    y = model.op("QLinearAveragePool", y, *grid, *grid, kernel_shape=[2, 1], domain=MICROSOFT)
    y = model.op("QLinearMatMul", model.op("Flatten", y), *grid, codes(model, 12, 2), *fine, *grid)
    seeds["operators"] = onnx_bytes(model, model.op("DequantizeLinear", y, *grid), domain=MICROSOFT)
    return seeds


def qonnx():
    seeds = {}
    for bits in (1, 2, 4):
        model = OnnxModel({"x": (1, 2, 4, 4)}, opset=13)

        def quant(x, scale, bits=bits, signed=1, model=model):
            if bits == 1:
                return model.op("BipolarQuant", x, scale, domain=QONNX)
            options = {"signed": signed, "narrow": 0, "rounding_mode": "ROUND"}
            return model.op("Quant", x, scale, 0.0, float(bits), domain=QONNX, **options)

        weights = quant(model.weights(3, 2, 3, 3), np.full((3, 1, 1, 1), 0.3))
        x = model.batch_norm(model.op("Conv", quant("x", 0.05, 8), weights), 3)
        x = model.op("Flatten", quant(x, 0.5, signed=0))
        x = model.op("MatMul", x, quant(model.weights(12, 3), 0.25))
        if bits == 4:
            x = model.op("Trunc", x, 0.125, 0.0, 10.0, 6.0, rounding_mode="FLOOR", domain=QONNX)
        seeds[f"{bits}-bit"] = onnx_bytes(model, x, domain=QONNX)
    return seeds


def _tflite_layers(net, x):
    """By name, what makes one layer on a (1, 4, 4, 4) map."""
    shape, grid, numbers = net.shapes[x], net.grids[x], net.constant

    def op(kind, *inputs, table=None, to=shape, grid=grid, **fields):
        return lambda: net.op(kind, [x, *map(numbers, inputs)], to, grid, table, **fields)

    def network():
        y = net.conv(net.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), 4, padding=1, depthwise=True)
        y = net.binary("ADD", net.conv(x, 4, activation=RELU6, dilation=(2, 1)), y)
        y = net.binary("MUL", y, net.mean(x, (1, 2), keep=True))
        return net.dense(net.pool("MAX", net.pool("AVERAGE", y, (3, 3), (2, 2)), (2, 2), (1, 1)), 3)

    def transposed():
        inputs = [numbers([1, 8, 8, 2]), net.parameters(x, (2, 3, 3, 4), 0)[0], x]
        options = {"strideH": 2, "strideW": 2, "dtype": net.dtype}
        table = "TransposeConvOptions"
        return net.op("TRANSPOSE_CONV", inputs, (1, 8, 8, 2), net.grid(), table, **options)

    unit = grid and {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}[net.dtype]
    margins, blocks = [(0, 0), (1, 1), (2, 0), (0, 0)], {"blockSize": 2}
    return {
        **{f"network{copy}": network for copy in range(6)},
        **{kind: op(kind) for kind in ("RELU", "HARD_SWISH", "ABS", "TANH", "EXP", "GELU")},
        "transposed": transposed,
        "sub": lambda: net.binary("SUB", net.values([4]), x),
        "concat": lambda: net.concat([x, net.conv(x, 2)], 3),
        "reshape": lambda: net.reshape(x, 1, 16, 4),
        "nearest": lambda: net.resize(x, 6, 8),
        "maximum": lambda: net.op("MAXIMUM", [x, net.source(*shape)], shape, grid),
        "less": lambda: net.op("LESS", [x, net.values([4])], shape, dtype="bool"),
        "prelu": lambda: net.op("PRELU", [x, net.values([1, 1, 4])], shape, grid),
        "matmul": lambda: net.op("BATCH_MATMUL", [x, x], shape, net.grid(9), "BatchMatMulOptions"),
        "logistic": op("LOGISTIC", grid=unit),
        "softmax": op("SOFTMAX", table="SoftmaxOptions", grid=unit, beta=1.0),
        "leaky": op("LEAKY_RELU", table="LeakyReluOptions", alpha=0.2),
        "bilinear": op("RESIZE_BILINEAR", [8, 6], table="ResizeBilinearOptions", to=(1, 8, 6, 4)),
        "transpose": op("TRANSPOSE", [0, 2, 3, 1]),
        "slice": op("SLICE", [0, 1, 0, 0], [1, 2, 4, -1], to=(1, 2, 4, 4)),
        "strided": op(
            "STRIDED_SLICE", [0] * 4, shape, [1, 2, 1, 1], table="StridedSliceOptions",
            to=(1, 2, 4, 4),
        ),
        "gather": op("GATHER", [3, 0], table="GatherOptions", to=(1, 2, 4, 4), axis=1),
        "mirror": op("MIRROR_PAD", margins, table="MirrorPadOptions", to=(1, 6, 6, 4)),
        "spread": op("DEPTH_TO_SPACE", table="DepthToSpaceOptions", to=(1, 8, 8, 1), **blocks),
        "blocks": op("SPACE_TO_BATCH_ND", [2, 2], [(0, 0), (0, 0)], to=(4, 2, 2, 4)),
        "sum": op("SUM", [1], table="ReducerOptions", to=(1, 4, 4)),
        "argmax": op("ARG_MAX", 3, to=(1, 4, 4), grid=None, dtype="int32"),
    }  # fmt: skip


def tflite():
    seeds, sample = {}, Net()
    for dtype in (*TYPES, "float32"):
        for name in _tflite_layers(sample, sample.source(1, 4, 4, 4)):
            net = Net(dtype)
            result = _tflite_layers(net, net.source(1, 4, 4, 4))[name]()
            seeds[f"{name}-{dtype}"] = net.finish(result)
    return seeds


def hwg():
    seeds = {}
    for index, case in enumerate(CASES):
        target = (*TARGETS, None)[index % (len(TARGETS) + 1)]
        if target not in case.refused:
            graph = quantized(case, target) if target else prepared(case)
            seeds[case.name] = pack({"graph": graph})
    model, result = _classifier()
    graph = hwgen.passes.prepare(hwgen.frontends.onnx.import_onnx(model.proto(result), "net"))
    pinned = replace(graph, metadata={"foldings": {graph.nodes[1].name: {"outputs": 2}}})
    for name, source, options in (
        ("pixels", pinned, {"pixel_scale": 0.01}),
        ("pruned", graph, {"prune_weights": 0.5, "weight_bits": 4}),
        ("hosted", graph, {"inputs": [graph.nodes[1].name]}),
    ):
        content = pack({"graph": hwgen.quantize(source, default_range=(0, 2.55), **options)})
        seeds |= {f"{name}{copy}": content for copy in range(12)}
    return seeds


def pt2():
    import torch
    from torch import nn

    torch.manual_seed(0)
    seeds, batch = {}, [{0: torch.export.Dim("batch")}]
    for name, layers, shape, open_axes in (
        ("dense", [nn.Linear(4, 3), nn.Tanh()], (2, 4), batch),
        ("conv", [nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)], (1, 1, 4, 4), None),
    ):
        module, file = nn.Sequential(*layers).eval(), io.BytesIO()
        program = torch.export.export(module, (torch.ones(shape),), dynamic_shapes=open_axes)
        torch.export.save(program, file)
        seeds[name] = file.getvalue()
    return seeds
