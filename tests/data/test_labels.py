"""Labels that give no class numbers, or could give the wrong ones."""

import numpy as np
import pytest
import torch
from PIL import Image

import hwgen
from hwgen.data import load_dataset
from hwgen.graph import Tensor
from hwgen.graph.data_record import Expected
from hwgen.training import finetune

AS_TEXT = sorted(map(str, range(12)))
PIXELS = np.eye(12, 25, dtype=np.uint8).reshape(12, 1, 5, 5) * 255
SCALE = {"scale": "1/255"}


def pictures(root, names):
    for name, pixels in zip(names, PIXELS, strict=False):
        (root / name).mkdir()
        Image.fromarray(pixels[0]).save(root / name / "a.png")
    return root


@pytest.fixture(scope="module")
def model():
    """Class k lights pixel k."""
    layer = torch.nn.Linear(25, 12, bias=False)
    layer.weight.data = torch.eye(12, 25)
    module = torch.nn.Sequential(torch.nn.Flatten(), layer)
    return hwgen.load(module, example_input=torch.zeros(1, 1, 5, 5))


def test_numbered_folders_give_an_accuracy_only_in_a_known_order(model, tmp_path, caplog):
    data, ordered = pictures(tmp_path, AS_TEXT), {**SCALE, "classes": AS_TEXT}
    assert hwgen.run(model, data, calibrate=data, images=SCALE).accuracy is None
    assert caplog.text.count("Set classes in [images]") == 1
    assert "[0, 1, 10, 11, 2," in caplog.text
    assert hwgen.run(model, data, images=ordered).accuracy == 1
    assert hwgen.run(hwgen.quantize(model, calibrate=data, images=ordered), data).accuracy == 1


def test_training_takes_no_labels_from_ambiguous_folders(model, tmp_path, caplog):
    data = pictures(tmp_path, AS_TEXT)
    tuned = finetune(model, data, images=SCALE, epochs=30, learning_rate=0.1)
    assert "Set classes in [images]" in caplog.text
    assert hwgen.run(tuned, data, images={"classes": AS_TEXT}).accuracy == 1


@pytest.mark.parametrize(
    ("names", "count", "known", "labels"),
    [
        ("0 1 2", 10, "", [0, 1, 2]),
        ("0 1", 12, "", [0, 1]),
        ("0 1 2", 12, "", None),
        ("1 2 3 4 5 6 7 8 9 10", 10, "", None),
        ("02 10", 12, "", [2, 10]),
        ("10 2", 12, "a b c d e f g h i j k l", [10, 2]),
        ("10 2", 12, " ".join(AS_TEXT), [2, 4]),
        ("10 12 2", 12, " ".join(AS_TEXT), None),
    ],
)
def test_numbers_are_labels_where_the_order_is_certain(tmp_path, names, count, known, labels):
    expected = Expected(class_count=count, classes=tuple(known.split()))
    inputs = [Tensor("x", (1, 1, 5, 5), "uint8")]
    found = load_dataset(pictures(tmp_path, names.split()), inputs, None, expected).labels
    assert (found if found is None else found.tolist()) == labels


def test_text_labels_warn_once_and_say_what_to_store(model, tmp_path, caplog):
    np.savez(data := tmp_path / "named.npz", x=PIXELS / np.float32(255), y=list("abcdefghijkl"))
    assert hwgen.run(model, data, calibrate=data).accuracy is None
    assert caplog.text.count("Store each sample's class number as y") == 1
