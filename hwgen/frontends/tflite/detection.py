"""Ends a detector before its TFLite_Detection_PostProcess, which the host does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hwgen.frontends.tflite.file import StoredModel
from hwgen.graph import Graph
from hwgen.graph.detection import Detection, with_detection
from hwgen.graph.loops import reachable

_KIND = "The custom 'TFLite_Detection_PostProcess'"
_USUAL_PER_CLASS = 100


def split_detector(model: StoredModel) -> tuple[StoredModel, Callable[[Graph], Graph]]:
    """The model up to that operator, and the function that records it in the imported graph."""
    ends = {index: name for name, index in model.outputs}
    makers = {index: op.inputs for op in model.operators for index in op.outputs}
    needed = reachable(ends, makers)
    steps = [op for op in model.operators if op.kind == _KIND and needed.intersection(op.outputs)]
    if not steps:
        return model, lambda graph: graph
    results = {index for step in steps for index in step.outputs}
    if len(steps) > 1 or any(results.intersection(makers.get(index, ())) for index in needed):
        raise ValueError(
            "operators follow its TFLite_Detection_PostProcess, or it has several, and the host "
            "runs one as the last step. Convert it with that operator's results as its outputs"
        )
    from flatbuffers import flexbuffers

    (step,) = steps
    try:
        options = flexbuffers.Loads(step.options["Custom"])
        boxes, scores, stored = step.inputs
        anchors = model.tensors[stored].decoded()
        if anchors.data is None:
            raise ValueError("its anchors are computed")
        per_class = int(options.get("detections_per_class", _USUAL_PER_CLASS))
        record = Detection(
            results=tuple(ends.get(index, "") for index in step.outputs),
            outputs=tuple(name for name, _ in model.outputs),
            classes=int(options["num_classes"]),
            overlap=float(np.float32(options["nms_iou_threshold"])),
            least_score=float(np.float32(options["nms_score_threshold"])),
            per_class=per_class if options.get("use_regular_nms") else 0,
            most=int(options["max_detections"]),
            classes_per_box=int(options["max_classes_per_detection"]),
            anchors=tuple(anchors.real_data.astype(np.float32).ravel().tolist()),
            scales=tuple(float(np.float32(options[f"{axis}_scale"])) for axis in "yxhw"),
        )
    except Exception as error:  # a damaged flexbuffer can raise anything
        raise ValueError(
            f"the settings of its TFLite_Detection_PostProcess cannot be read ({error!r:.80}); "
            "convert it again"
        ) from error
    kept = [(name, index) for name, index in model.outputs if index not in step.outputs]
    read = [
        (model.tensors[i].name or role, i) for role, i in (("boxes", boxes), ("scores", scores))
    ]

    def recorded(graph: Graph) -> Graph:
        first, second = graph.outputs[len(kept) : len(kept) + 2]
        return with_detection(graph, replace(record, boxes=first, scores=second))

    return replace(model, outputs=(*kept, *read)), recorded
