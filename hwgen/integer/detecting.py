"""A detector's last step on the host, in the single precision of the runtimes."""

from collections.abc import Mapping, Sequence

import numpy as np

from hwgen.graph import Graph, Tensor
from hwgen.graph.detection import Detection, detection_of
from hwgen.support.errors import InputError

Arrays = dict[str, np.ndarray]


def detected(graph: Graph, outputs: Arrays) -> Arrays:
    """The source model's outputs from those of `graph`, which are the same but for a detector."""
    if (step := detection_of(graph)) is None:
        return outputs
    samples = []
    for index in range(len(outputs[graph.outputs[0]])):
        own = {n: array[index].reshape(graph.tensors[n].shape) for n, array in outputs.items()}
        found = {}
        if step.boxes:
            boxes, scores = (_real(graph.tensors[n], own[n])[0] for n in (step.boxes, step.scores))
            results = (_as_tflite if step.anchors else _as_onnx)(step, boxes, scores)
            found = dict(zip(step.results, results, strict=True))
        if step.rest:
            from hwgen.frontends.onnx.detection import run_rest

            found |= run_rest(step.rest, own | found, _as_onnx)
        samples.append(found)
    if missing := {*step.outputs} - {*samples[0], *outputs}:
        raise InputError(f"The detector has lost its output {min(missing)!r}. Import it again.")
    return {
        name: _stacked([each[name] for each in samples]) if name in samples[0] else outputs[name]
        for name in step.outputs
    }


def _real(tensor: Tensor, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "iu" and tensor.quantization:
        values = tensor.quantization.dequantize(values, values.ndim)
    return values.astype(np.float32)


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Samples with fewer boxes are filled up, with NaN or -1."""
    shape, dtype = np.max([array.shape for array in arrays], axis=0), arrays[0].dtype
    whole = np.full((len(arrays), *shape), np.nan if dtype.kind == "f" else -1).astype(dtype)
    for index, array in enumerate(arrays):
        whole[index, ...][tuple(slice(size) for size in array.shape)] = array
    return whole


def _picked(step: Detection, corners: np.ndarray, scores: np.ndarray, most: int) -> list[int]:
    """The best boxes that no better one overlaps. The earlier of two equal ones wins."""
    order = np.argsort(-scores, kind="stable")
    left, picked = order[scores[order] >= np.float32(step.least_score)], list[int]()
    low, high = corners[:, :2], corners[:, 2:]
    areas = (high - low).prod(axis=1)
    while left.size and len(picked) < most:
        best, left = left[0], left[1:]
        picked.append(int(best))
        sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
        shared = sides.clip(min=0).prod(axis=1)
        with np.errstate(all="ignore"):  # boxes without an area overlap nothing
            left = left[~(shared / (areas[best] + areas[left] - shared) > np.float32(step.overlap))]
    return picked


def _as_onnx(step: Detection, boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """A row of picture, class and box for each one that is picked."""
    a, b = boxes[:, :2], boxes[:, 2:]
    ends = (a - b / 2, a + b / 2) if step.centred else (np.minimum(a, b), np.maximum(a, b))
    corners = np.hstack(ends)
    rows = [
        (0, label, box)
        for label, own in enumerate(scores)
        for box in _picked(step, corners, own, step.per_class)
    ]
    return [np.array(rows, np.int64).reshape(-1, 3)]


def _as_tflite(step: Detection, offsets: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    anchors, moves = np.reshape(step.anchors, (-1, 4)), offsets[:, :4] / np.array(step.scales)
    with np.errstate(over="ignore"):
        centres = (moves[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
        halves = (0.5 * np.exp(moves[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    corners, scores = np.hstack([centres - halves, centres + halves]), scores[:, -step.classes :]
    rows: Mapping[int, tuple[int, int]]
    if step.per_class:
        pairs = [
            (box, label)
            for label, own in enumerate(scores.T)
            for box in _picked(step, corners, own, step.per_class)
        ]
        rows = dict(enumerate(sorted(pairs, key=lambda pair: -scores[pair])[: step.most]))
        count = len(rows)
    else:
        picked = _picked(step, corners, scores.max(axis=1), step.most)
        rows = {
            place * step.classes_per_box + rank: (box, label)
            for place, box in enumerate(picked)
            for rank, label in enumerate(
                np.argsort(-scores[box], kind="stable")[: step.classes_per_box]
            )
        }
        count = len(picked)
    table = np.zeros((step.most * step.classes_per_box, 6), np.float32)
    for row, (box, label) in rows.items():
        table[row] = *corners[box], label, scores[box, label]
    return [table[:, :4], table[:, 4], table[:, 5], np.array(count, np.float32)]
