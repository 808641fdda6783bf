"""A pretrained ResNet-18 as an ONNX file, and crops of photos to feed it."""

from pathlib import Path

import numpy as np
import skimage
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

NAME = "timm/resnet18.a1_in1k"
PHOTOS = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "hubble_deep_field")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, 2, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


class ResNet18(nn.Sequential):
    """The parts are named as in the published weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for number, width in enumerate((64, 128, 256, 512), start=1):
            blocks = nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
            self.add_module(f"layer{number}", blocks)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.flatten = nn.Flatten()
        self.fc = nn.Linear(512, 1000)


def export(path: Path | str, size: int) -> None:
    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download(NAME, "model.safetensors")))
    example = (torch.zeros(1, 3, size, size),)
    torch.onnx.export(model, example, path, external_data=False, verbose=False)


def crops(count: int, size: int, seed: int) -> np.ndarray:
    """Normalized random squares from each photo in turn, as (count, 3, size, size)."""
    random, squares = np.random.default_rng(seed), []
    photos = [getattr(skimage.data, name)() for name in PHOTOS]
    for index in range(count):
        photo = photos[index % len(photos)]
        side = int(min(photo.shape[:2]) * random.uniform(0.4, 0.9))
        top, left = (random.integers(length - side) for length in photo.shape[:2])
        square = photo[top : top + side, left : left + side]
        squares.append(skimage.transform.resize(square, (size, size)))
    return ((np.array(squares) - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32, order="C")
