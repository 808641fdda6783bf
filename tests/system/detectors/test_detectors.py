"""Detectors whose last step the host does, against ONNX Runtime and LiteRT."""

import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from flatbuffers import flexbuffers

import hwgen
from tests.frontends.tflite.checks import litert
from tests.frontends.tflite.writer import Writer
from tests.models import OnnxModel

BOXES, CLASSES = 24, 3
X = np.random.default_rng(0).normal(size=(12, 6)).astype(np.float32)
MAIN = """
#include <stdio.h>
#include "include/d.h"
int main(void) {
    TYPE boxes[%d], scores[%d];
    d_detection found[D_MOST_DETECTIONS];
    while (fread(boxes, sizeof boxes, 1, stdin) && fread(scores, sizeof scores, 1, stdin)) {
        for (size_t i = 0, count = d_detect(boxes, scores, found); i < count; i++) {
            const float *c = found[i].corners;
            printf("%%zu %%zu %%.9g ", found[i].box, found[i].label, found[i].score);
            printf("%%.9g %%.9g %%.9g %%.9g ", c[0], c[1], c[2], c[3]);
        }
        puts("");
    }
}
"""


def in_c(folder, boxes, scores):
    """Per sample, rows of box, class, score and corners."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not on PATH")
    (folder / "main.c").write_text(MAIN % (boxes[0].size, scores[0].size))
    kind = "float" if boxes.dtype == np.float32 else f"{boxes.dtype}_t"
    flags = f"-std=c99 -Wall -Wextra -pedantic -Werror -DTYPE={kind} main.c -lm -o main"
    subprocess.run(["gcc", *flags.split()], cwd=folder, check=True)
    sent = b"".join(a.tobytes() + b.tobytes() for a, b in zip(boxes, scores, strict=True))
    lines = subprocess.check_output([folder / "main"], input=sent).decode().splitlines()
    return [np.array(line.split(), np.float32).reshape(-1, 7) for line in lines]


def onnx_detector(path, *limits, looks_up=False, after=None, **attributes):
    m = OnnxModel({"x": (1, 6)})
    boxes = m.op("Reshape", m.op("Sigmoid", m.dense("x", 6, 4 * BOXES)), [1, BOXES, 4], name="b")
    scores = m.op("Reshape", m.dense("x", 6, CLASSES * BOXES), [1, CLASSES, BOXES], name="s")
    results = [m.op("NonMaxSuppression", boxes, scores, *limits, name="nms", **attributes)]
    if looks_up:
        chosen = m.op("Gather", boxes, m.op("Gather", results[0], 2, axis=1), axis=1)
        results = [m.op(after or "Identity", chosen), m.op("GatherND", scores, results[0])]
    proto = m.proto(*results)
    for value in proto.graph.output:
        value.ClearField("type")
    onnx.save(proto, path)
    return path


def assert_like_onnxruntime(path, outputs):
    session = onnxruntime.InferenceSession(path)
    assert list(outputs) == [value.name for value in session.get_outputs()]
    for index, x in enumerate(X):
        for ours, wanted in zip(outputs.values(), session.run(None, {"x": x[None]}), strict=True):
            inside = tuple(map(slice, wanted.shape))
            np.testing.assert_allclose(ours[index][inside], wanted, atol=1e-5)
            filled = np.isnan(ours[index]) if wanted.dtype.kind == "f" else ours[index] == -1
            assert filled.sum() == ours[index].size - wanted.size


@pytest.mark.parametrize(
    ("limits", "options"),
    [
        (([4], [0.2], [1.0]), {}),
        (([2**63 - 1], [0.3]), {"center_point_box": 1}),
        (([5], [0.1], [0.5]), {"looks_up": True}),
    ],
)
def test_onnx_detectors_give_the_results_of_onnxruntime(tmp_path, limits, options):
    path = onnx_detector(tmp_path / "d.onnx", *limits, **options)
    assert_like_onnxruntime(path, hwgen.run_float(path, X).outputs)


@pytest.mark.parametrize("centred", [0, 1])
def test_a_stored_onnx_detector_picks_the_same_in_python_and_c(tmp_path, centred):
    limits = [5], [0.2], [0.5]
    source = onnx_detector(tmp_path / "d.onnx", *limits, center_point_box=centred)
    hwgen.quantize(source, stored := tmp_path / "d.hwg", calibrate=X)
    hwgen.emit_rtl(stored, tmp_path / "design", multipliers=2)
    raw = hwgen.run(stored, X, outputs=["s_out", "b_out"]).outputs
    m = OnnxModel({"b": (1, BOXES, 4), "s": (1, CLASSES, BOXES)})
    proto = m.proto(m.op("NonMaxSuppression", "b", "s", *limits, center_point_box=centred))
    proto.graph.output[0].ClearField("type")
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    found = in_c(tmp_path / "design", raw["b_out"], raw["s_out"])
    for index, ours in enumerate(hwgen.run(stored, X).outputs["nms_out"]):
        (wanted,) = session.run(None, {key: raw[f"{key}_out"][index, None] for key in "bs"})
        np.testing.assert_array_equal(ours[ours[:, 0] == 0], wanted)
        np.testing.assert_array_equal(found[index][:, [1, 0]], wanted[:, 1:])


def test_more_than_a_look_up_after_the_step_is_refused_with_a_way_out(tmp_path):
    path = onnx_detector(tmp_path / "d.onnx", [3], looks_up=True, after="Softmax")
    with pytest.raises(hwgen.InputError, match=r"Softmax .*--outputs"):
        hwgen.load(path)
    assert hwgen.run_float(path, X, outputs=["nms"]).outputs["nms"].shape[::2] == (len(X), 3)


def tflite_detector(path, **settings):
    w, random = Writer(), np.random.default_rng(0)
    x = w.input((1, 6), "uint8", (1 / 64, 128))

    def head(width, grid, name):
        weights = w.constant(random.integers(256, size=(BOXES * width, 6)), "uint8", (0.01, 128))
        bias = w.constant(np.zeros(BOXES * width), "int32", (0.01 / 64, 0))
        flat = w.op(
            "FULLY_CONNECTED", [x, weights, bias], (1, BOXES * width), grid, "FullyConnectedOptions"
        )
        shape = (1, BOXES, width)
        return w.op("RESHAPE", [flat, w.constant(shape)], shape, grid, name=name)

    heads = head(4, (0.05, 120), "offsets"), head(CLASSES + 1, (0.04, 100), "classes")
    anchors = w.constant(random.integers(40, 200, (BOXES, 4)), "uint8", (1 / 256, 0))
    results = [w.op("CUSTOM", [*heads, anchors], (), dtype="float32")]
    results += [w.tensor((), "float32") for _ in range(3)]
    settings |= {"num_classes": CLASSES, "max_detections": 6, "nms_iou_threshold": 0.3}
    settings |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    w.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    w.graph.operators[-1].outputs = results
    w.graph.operators[-1].customOptions = list(flexbuffers.Dumps(settings))
    path.write_bytes(w.finish(*results))
    return path


@pytest.mark.parametrize(
    ("regular", "rows", "least"), [(False, 1, 2.5), (True, 1, 2.5), (False, 2, 0.0)]
)
def test_tflite_detectors_give_the_results_of_litert(tmp_path, regular, rows, least):
    settings = {"use_regular_nms": regular, "max_classes_per_detection": rows}
    path = tflite_detector(
        tmp_path / "d.tflite", **settings, detections_per_class=3, nms_score_threshold=least
    )
    x, folder = np.random.default_rng(1).integers(256, size=(12, 6), dtype=np.uint8), tmp_path / "o"
    if regular:
        ours = hwgen.build(path, folder, data=x, multipliers=2).simulation.outputs
    else:
        hwgen.emit_rtl(path, folder, multipliers=2)
        ours = hwgen.run(path, x).outputs
    *wanted, counts = (array[:, 0] for array in litert(path.read_bytes(), [x[:, None]], 4))
    *ours, our_counts = ours.values()
    np.testing.assert_array_equal(our_counts, counts)
    assert counts.max() == 6 and (counts.min() < 6 or not least)
    found = in_c(folder, *hwgen.run(path, x, outputs=["offsets", "classes"]).outputs.values())
    for index, count in enumerate(counts.astype(int) * rows):
        in_header = found[index][:, 3:], found[index][:, 1], found[index][:, 2]
        for python, c, reference in zip(ours, in_header, wanted, strict=True):
            # LiteRT's scores differ in the last bit, since it scales the zero point apart.
            np.testing.assert_allclose(python[index, :count], reference[index, :count], 1e-6)
            np.testing.assert_array_equal(c, python[index, :count])
