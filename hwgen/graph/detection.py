"""A detector's last step, which picks boxes. The graph ends before it, and the host does it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from hwgen.graph.forms import fits_fields
from hwgen.graph.graph import Graph, Tensor

KEY = "detection"


@dataclass(frozen=True, kw_only=True)
class Detection:
    """Non-maximum suppression on the graph's outputs `boxes` and `scores`.

    With `anchors` it is TFLite's step, whose four `results` are boxes, classes, scores and their
    number. Without, it is ONNX's, whose one result lists the boxes that were picked. Without
    `boxes`, the model chooses among them first or suppresses several times, and `rest` does it all.

    Attributes:
        outputs: Those of the source model, in its order.
        overlap: A box is dropped if its intersection over union with a better one exceeds this.
        per_class: The most boxes for each class, or 0 if a box competes with its best class only.
        most: The most boxes of all classes together, and `classes_per_box` the rows for each.
        centred: A box is its centre and size, and not two corners.
        anchors: Centre and size of each box, from which the outputs over `scales` are offsets.
        rest: The other nodes that the host runs, as an ONNX model in Base64.
    """

    boxes: str = ""
    scores: str = ""
    results: tuple[str, ...] = ()
    outputs: tuple[str, ...]
    classes: int = 0
    overlap: float = 0.0
    least_score: float = 0.0
    per_class: int = 0
    most: int = 0
    classes_per_box: int = 1
    centred: bool = False
    anchors: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    rest: str = ""

    def check(self, outputs: Mapping[str, Tensor]) -> None:
        """Raises `ValueError` if the step does not fit the graph's `outputs`."""
        if self.rest and not (self.boxes or self.scores or self.results):
            return
        if not {self.boxes, self.scores} <= outputs.keys():
            raise ValueError("its boxes or scores are not computed")
        boxes, scores = outputs[self.boxes].shape, outputs[self.scores].shape
        fit = len(boxes) == len(scores) == 3 and boxes[0] == scores[0] == 1
        if fit and self.anchors:
            fit = boxes[2] >= 4 and 4 * boxes[1] == 4 * scores[1] == len(self.anchors)
            fit &= scores[2] - self.classes in (0, 1) and len(self.scales) == len(self.results) == 4
        elif fit:
            fit = (
                boxes[2] == 4 and scores[1:] == (self.classes, boxes[1]) and len(self.results) == 1
            )
        if not fit:
            raise ValueError(
                f"its boxes {boxes} and scores {scores} are not those of one picture; export the "
                "model with a batch of one"
            )
        counts = self.classes - 1, self.classes_per_box - 1, self.per_class, self.most
        numbers = self.overlap, self.least_score, *self.anchors, *self.scales
        is_sound = min(counts) >= 0 and all(map(math.isfinite, numbers)) and all(self.scales)
        if not is_sound or (self.anchors and not 0 < self.most * self.classes_per_box < 1 << 20):
            raise ValueError("its limits, thresholds or scales make no sense; export it again")


Suppression = Callable[[Detection, np.ndarray, np.ndarray], list[np.ndarray]]
"""The `results` for one picture's boxes and scores."""


def detection_of(graph: Graph) -> Detection | None:
    return Detection(**graph.metadata[KEY]) if KEY in graph.metadata else None


def with_detection(graph: Graph, step: Detection | None) -> Graph:
    if step is None:
        return graph
    step.check({name: graph.tensors[name] for name in graph.outputs})
    return replace(graph, metadata={**graph.metadata, KEY: asdict(step)})


def without_detection(graph: Graph) -> Graph:
    """The detector whose results are its boxes and scores, which can be compared one by one."""
    return replace(graph, metadata={k: v for k, v in graph.metadata.items() if k != KEY})


def is_detection(graph: Graph) -> bool:
    """Whether the record in a stored graph is one that hwgen could have written."""
    try:
        is_formed = fits_fields(graph.metadata[KEY], Detection)
        return is_formed and bool(with_detection(graph, detection_of(graph)))
    except ValueError:
        return False
