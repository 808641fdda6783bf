"""The tutorial on a pretrained image model, with a small network and a small engine."""

import numpy as np
from PIL import Image

from tests.models import OnnxModel
from tests.system.manual.pages import DOCS
from tests.system.manual.test_walkthroughs import follow


def residual_classifier(path, gain):
    model = OnnxModel({"x": (1, 3, 16, 16)})
    x = model.op("Conv", "x", gain * model.weights(4, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
    x = model.op("MaxPool", model.op("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
    x = model.op("Add", x, model.op("Conv", x, model.weights(4, 4, 3, 3), pads=[1] * 4))
    x = model.op("Flatten", model.op("GlobalAveragePool", model.op("Relu", x)))
    path.write_bytes(model.proto(model.dense(x, 4, 5)).SerializeToString())


def test_a_reader_can_follow(tmp_path):
    residual_classifier(tmp_path / "resnet18.onnx", 1)
    residual_classifier(tmp_path / "retrained.onnx", -1)
    (tmp_path / "photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(8, 30, 40, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"photos/{number}.png")
    text = (DOCS / "tutorials/image-model.md").read_text("utf-8")
    small = text.replace(
        "--board ulx3s-85f", "--board ulx3s-85f --architecture engine --multipliers 4"
    )
    (page := tmp_path / "page.md").write_text(small, "utf-8")
    done = follow(page, tmp_path)
    assert done.returncode == 0, done.stdout
    assert "1 sample: 0 mismatches" in done.stdout and "SDRAM" in done.stdout
