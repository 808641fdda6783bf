"""The steps that the exporters of YOLO, torchvision and TensorFlow write around the suppression."""

import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import hwgen
from tests.models import OnnxModel
from tests.system.detectors.test_detectors import BOXES, CLASSES, X, assert_like_onnxruntime

FLOAT, LEAST, OVERLAP, MOST = onnx.TensorProto.FLOAT, 0.6, 0.1, 5


def heads():
    """Corners, and a score for each class, with a row for each box."""
    m = OnnxModel({"x": (1, 6)})
    low, size = (m.op("Sigmoid", m.dense("x", 6, 2 * BOXES)) for _ in range(2))
    sides = (m.op("Reshape", x, [1, BOXES, 2]) for x in (low, m.op("Add", low, size)))
    boxes = m.op("Mul", m.op("Concat", *sides, axis=2), 2.0, name="b")
    scores = m.op("Sigmoid", m.dense("x", 6, CLASSES * BOXES))
    return m, boxes, m.op("Reshape", scores, [1, BOXES, CLASSES], name="s")


def best_class(m, scores):
    labels = m.op("Cast", m.op("ArgMax", scores, axis=-1), to=FLOAT)
    return m.op("ReduceMax", scores, axes=[-1]), labels


def suppressed(m, boxes, scores):
    """torchvision's `nms`, of (n, 4) and (n, 1)."""
    sides = m.op("Unsqueeze", boxes, [0]), m.op("Reshape", scores, [1, 1, -1])
    picked = m.op("NonMaxSuppression", *sides, [2**63 - 1], [OVERLAP])
    return m.op("Squeeze", m.op("Gather", picked, [2], axis=1), [1])


def classes_apart():
    """YOLOv7 moves the boxes of each class far from the others."""
    m, boxes, scores = heads()
    best, labels = best_class(m, scores)
    apart = m.op("Add", boxes, m.op("Mul", labels, 8.0))
    rows = m.op("Transpose", best, perm=[0, 2, 1])
    picked = m.op("NonMaxSuppression", apart, rows, [MOST], [OVERLAP], [LEAST])
    table = m.op("Concat", boxes, best, labels, axis=2)
    return m, m.op("GatherND", table, m.op("Gather", picked, [0, 2], axis=1))


def masked_first():
    """Ultralytics drops weak boxes first, and pads the result to a fixed length."""
    m, boxes, scores = heads()
    best, labels = best_class(m, scores)
    strong = m.op("Transpose", m.op("NonZero", m.op("Greater", m.op("Reshape", best, [-1]), LEAST)))
    parts = [m.op("GatherND", m.op("Gather", x, 0), strong) for x in (boxes, best, labels)]
    kept = suppressed(m, m.op("Add", m.op("Div", parts[0], 8.0), parts[2]), parts[1])
    rows = m.op("Gather", m.op("Concat", *parts, axis=1), m.op("Slice", kept, [0], [MOST]))
    missing = m.op("Sub", np.array([MOST]), m.op("Shape", rows, end=1))
    return m, m.op("Pad", rows, m.op("Concat", np.array([0, 0]), missing, np.array([0]), axis=0))


def one_for_each_class():
    """TensorFlow's and torchvision's detectors take the best boxes of each class in turn."""
    m, boxes, scores = heads()
    corners, found = m.op("Gather", boxes, 0), []
    for label in range(CLASSES):
        own = m.op("Gather", m.op("Gather", scores, 0), label, axis=1)
        found.append(m.op("Gather", corners, m.op("Slice", suppressed(m, corners, own), [0], [2])))
    return m, m.op("Concat", *found, axis=0)


def classes_as_a_batch():
    """Each class has its own best boxes, and so its own place in the suppression's batch."""
    m, boxes, scores = heads()
    rows = m.op("Transpose", m.op("Gather", scores, 0))
    m.nodes.append(onnx.helper.make_node("TopK", [rows, m.constant([8])], ["best", "places"]))
    sides = m.op("Gather", m.op("Gather", boxes, 0), "places"), m.op("Unsqueeze", "best", [1])
    return m, m.op("NonMaxSuppression", *sides, [MOST], [OVERLAP], [LEAST])


def saved(make, folder):
    m, result = make()
    proto = m.proto(result)
    proto.graph.output[0].ClearField("type")
    onnx.save(proto, folder / "d.onnx")
    return folder / "d.onnx"


@pytest.mark.parametrize(
    "make", [classes_apart, masked_first, one_for_each_class, classes_as_a_batch]
)
def test_the_host_does_all_that_chooses_among_the_boxes(make, tmp_path):
    path = saved(make, tmp_path)
    assert_like_onnxruntime(path, hwgen.run_float(path, X).outputs)
    graph = hwgen.load(path)
    sizes = sorted(np.prod(graph.tensors[name].shape) for name in graph.outputs)
    assert sizes == [CLASSES * BOXES, 4 * BOXES]


def test_a_stored_detector_picks_as_onnxruntime_from_its_own_boxes(tmp_path):
    path, stored = saved(masked_first, tmp_path), tmp_path / "d.hwg"
    hwgen.quantize(path, stored, calibrate=X)
    raw = hwgen.run(stored, X, outputs=["b_out", "s_out"]).outputs
    (ours,) = hwgen.run(stored, X).outputs.values()
    tail = onnx.load(path)
    ends = [i for i, node in enumerate(tail.graph.node) if node.output[0] in raw]
    del tail.graph.node[: max(ends) + 1], tail.graph.input[:]
    tail.graph.input.extend(onnx.helper.make_tensor_value_info(n, FLOAT, None) for n in raw)
    session = onnxruntime.InferenceSession(tail.SerializeToString())
    for index, rows in enumerate(ours):
        (wanted,) = session.run(None, {name: x[index, None] for name, x in raw.items()})
        np.testing.assert_array_equal(rows, wanted)

    if not shutil.which("gcc"):
        pytest.skip("gcc is not on PATH")
    hwgen.emit_rtl(stored, tmp_path / "design", multipliers=3)
    (tmp_path / "design" / "main.c").write_text(MAIN % (BOXES, LEAST, OVERLAP, MOST))
    flags = "-std=c99 -Wall -Wextra -pedantic -Werror main.c -lm -o main"
    subprocess.run(["gcc", *flags.split()], cwd=tmp_path / "design", check=True)
    boxes, scores = raw["b_out"][0], raw["s_out"][0]
    sent = b"".join(x.tobytes() for x in (boxes, scores.max(1), scores.argmax(1).astype(np.uintp)))
    picked = subprocess.check_output([tmp_path / "design" / "main"], input=sent).split()
    assert len(picked) == np.count_nonzero(ours[0][:, 4]) > 1
    np.testing.assert_array_equal(boxes[list(map(int, picked))], ours[0][: len(picked), :4])


MAIN = """
#include <stdio.h>
#include "include/d.h"
enum { N = %d };
int main(void) {
    float corners[4 * N], scores[N];
    size_t labels[N], picked[N];
    if (!(fread(corners, sizeof corners, 1, stdin) && fread(scores, sizeof scores, 1, stdin)
          && fread(labels, sizeof labels, 1, stdin))) return 1;
    size_t count = d_suppress(corners, scores, labels, N, %ff, %ff, %d, picked);
    for (size_t i = 0; i < count; i++) printf("%%zu ", picked[i]);
}
"""
