"""As `seeds`, for number formats, state and detectors."""

import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from onnx import helper

import hwgen
from hwgen.graph.container import pack
from tests.frontends.quantized.models import QonnxModel
from tests.models import OnnxModel
from tests.system.bad_input.seeds import MICROSOFT, onnx_bytes
from tests.system.detectors.test_detectors import onnx_detector, tflite_detector
from tests.system.formats.test_onnx import E2M1, E4M3, E5M2, float_quant, paired
from tests.system.state.models import GATES, recurrent
from tests.system.state.test_tflite import fused_lstm, with_variables


def _written(write, *arguments, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        return write(Path(folder, "model.bin"), *arguments, **keywords).read_bytes()


def onnx_formats():
    seeds = {}
    for name, (dtype, scale, *weights) in {
        "e4m3": (E4M3, 0.004, np.full(3, 0.002), E4M3),
        "e5m2": (E5M2, 4e-5, 0.002, E4M3),
        "e2m1": (E2M1, 0.3, np.full(3, 0.15), E2M1),
    }.items():
        m = OnnxModel({"x": (1, 6)}, opset=23)
        matrix = paired(m, m.weights(6, 3, scale=0.3), *weights)
        x = m.op("Relu", m.op("MatMul", paired(m, "x", scale, dtype), matrix))
        seeds[name] = onnx_bytes(m, paired(m, x, scale, dtype))
    for name, dtype in ("mxint4", ml_dtypes.int4), ("mxfp4", E2M1), ("mxfp8", E4M3):
        m = OnnxModel({"x": (1, 10)}, opset=23)
        codes = m.random.uniform(-6, 6, (10, 3)).astype(dtype)
        scales = np.exp2(m.random.integers(-6, -2, (3, 3)).astype(float))
        matrix = m.op("DequantizeLinear", codes, scales, axis=0, block_size=4)
        seeds[name] = onnx_bytes(m, m.op("MatMul", paired(m, "x", 0.03, np.int8), matrix))
    for bits in 2, 4:
        m = OnnxModel({"x": (1, 20)})
        packed, zeros = (m.random.integers(256, size=n, dtype="u1") for n in ((3, 2, 2 * bits), 3))
        inputs = packed, m.random.uniform(0.02, 0.1, (3, 2)), zeros, "", m.weights(3)
        y = m.op("MatMulNBits", "x", *inputs, K=20, N=3, bits=bits, block_size=16, domain=MICROSOFT)
        seeds[f"{bits}-bit"] = onnx_bytes(m, y, domain=MICROSOFT)
    for name, sizes in ("float-quant", (4, 3, 7, 448)), ("float-quant-6", (2, 3, 1, 7.5)):
        m, scale = QonnxModel({"x": (1, 2, 3, 3)}), 2.1 / sizes[-1]
        weights = float_quant(m, m.weights(2, 2, 2, 2), np.full((2, 1, 1, 1), scale), *sizes)
        x = m.op("Conv", float_quant(m, "x", scale, *sizes), weights)
        seeds[name] = onnx_bytes(m, float_quant(m, m.op("Relu", x), scale, *sizes))
    return seeds


def onnx_state_and_detectors():
    seeds = {}
    for kind in GATES:
        m = OnnxModel({"x": (2, 1, 2)})
        seeds[kind] = onnx_bytes(m, recurrent(m, kind, "x", 2, 2, direction="reverse")[0])
        m = OnnxModel({"x": (1, 2, 2)})
        first = m.constant(m.weights(1, 1, 2))
        results = recurrent(m, kind, "x", 2, 2, first, layout=1)
        seeds[f"{kind}-started"] = onnx_bytes(m, results[-1])
    m = OnnxModel({"x": (2, 1, 2)})
    results = recurrent(m, "RNN", "x", 2, 2, direction="bidirectional")
    m.nodes[-1].attribute.append(helper.make_attribute("activations", ["Relu", "Tanh"]))
    seeds["both-ways"] = onnx_bytes(m, *results)
    return seeds | {
        "detector": _written(onnx_detector, [4], [0.2], [0.1]),
        "centred": _written(onnx_detector, [2**63 - 1], [0.3], center_point_box=1),
        "looked-up": _written(onnx_detector, [5], [0.1], [0.5], looks_up=True),
    }


def tflite_state_and_detectors():
    built = {f"lstm-{dtype}": fused_lstm(dtype, 2, 2) for dtype in ("int8", "int16", "float32")}
    built |= {"lstm-step": fused_lstm("int8", 1, 2)}
    built |= {f"variables{copy}": with_variables() for copy in range(4)}
    seeds = {name: net.finish(result) for name, (net, result) in built.items()}
    for regular, rows in (False, 1), (True, 1), (False, 2):
        settings = {"use_regular_nms": regular, "max_classes_per_detection": rows}
        seeds[f"detector-{regular}-{rows}"] = _written(
            tflite_detector, **settings, detections_per_class=3, nms_score_threshold=0.5
        )
    return seeds


def hwg():
    sources = {".onnx": onnx_formats() | onnx_state_and_detectors()}
    sources[".tflite"], seeds = tflite_state_and_detectors(), {}
    with tempfile.TemporaryDirectory() as folder:
        for suffix, models in sources.items():
            for name, content in models.items():
                (path := Path(folder, name + suffix)).write_bytes(content)
                graph = hwgen.quantize(path, config={"default_range": (-1, 1)})
                seeds[path.name] = pack({"graph": graph})
    return seeds
