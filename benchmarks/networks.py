"""Architectures that between them use most kinds of operator. Their weights are random."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn

import hwgen


class Bottleneck(NamedTuple):
    kernel: int
    expanded: int
    outputs: int
    squeezed: int
    """The width of the squeeze-excite gate, or 0 for none."""
    activation: type[nn.Module]
    stride: int


MOBILENET_V3_SMALL = (
    Bottleneck(3, 16, 16, 8, nn.ReLU, 2),
    Bottleneck(3, 72, 24, 0, nn.ReLU, 2),
    Bottleneck(3, 88, 24, 0, nn.ReLU, 1),
    Bottleneck(5, 96, 40, 24, nn.Hardswish, 2),
    Bottleneck(5, 240, 40, 64, nn.Hardswish, 1),
    Bottleneck(5, 240, 40, 64, nn.Hardswish, 1),
    Bottleneck(5, 120, 48, 32, nn.Hardswish, 1),
    Bottleneck(5, 144, 48, 40, nn.Hardswish, 1),
    Bottleneck(5, 288, 96, 72, nn.Hardswish, 2),
    Bottleneck(5, 576, 96, 144, nn.Hardswish, 1),
    Bottleneck(5, 576, 96, 144, nn.Hardswish, 1),
)


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class SqueezeExcite(nn.Sequential):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, squeezed, 1),
            nn.ReLU(),
            nn.Conv2d(squeezed, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x) * x


def _conv_bn(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def mobilenet_v3(
    blocks: Sequence[Bottleneck] = MOBILENET_V3_SMALL,
    stem: int = 16,
    hidden: int = 1024,
    classes: int = 1000,
) -> nn.Module:
    layers, width = [*_conv_bn(3, stem, 3, 2), nn.Hardswish()], stem
    for kernel, expanded, outputs, squeezed, activation, stride in blocks:
        block = [*_conv_bn(width, expanded, 1), activation()] if expanded != width else []
        block += [*_conv_bn(expanded, expanded, kernel, stride, groups=expanded), activation()]
        block += [SqueezeExcite(expanded, squeezed)] if squeezed else []
        block += _conv_bn(expanded, outputs, 1)
        layers.append((Residual if (stride, outputs) == (1, width) else nn.Sequential)(*block))
        width = outputs
    layers += [*_conv_bn(width, 6 * width, 1), nn.Hardswish(), nn.AdaptiveAvgPool2d(1)]
    layers += [nn.Flatten(), nn.Linear(6 * width, hidden), nn.Hardswish(), nn.Dropout(0.2)]
    return nn.Sequential(*layers, nn.Linear(hidden, classes))


def _convs(inputs: int, outputs: int, count: int) -> nn.Module:
    widths = [inputs] + [outputs] * (count - 1)
    return nn.Sequential(*(m for n in widths for m in (*_conv_bn(n, outputs, 3), nn.ReLU())))


class _Level(nn.Module):
    """A level of a U-Net and all below it."""

    def __init__(self, inputs: int, widths: Sequence[int], convs: int) -> None:
        super().__init__()
        width, *deeper = widths
        self.down = _convs(inputs, width, convs)
        self.pool = nn.MaxPool2d(2)
        self.below = _Level(width, deeper, convs) if deeper[1:] else _convs(width, deeper[0], convs)
        self.grow = nn.ConvTranspose2d(deeper[0], width, 2, 2)
        self.up = _convs(2 * width, width, convs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.grow(self.below(self.pool(skip)))], 1))


def u_net(widths: Sequence[int] = (8, 16, 32, 64), convs: int = 2, classes: int = 3) -> nn.Module:
    return nn.Sequential(_Level(3, widths, convs), nn.Conv2d(widths[0], classes, 1))


def _conv_in(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride)
    return [nn.ReflectionPad2d(kernel // 2), conv, nn.InstanceNorm2d(outputs, affine=True)]


def style_transfer(
    widths: Sequence[int] = (32, 64, 128), residuals: int = 5, outer_kernel: int = 9
) -> nn.Module:
    """Strided convolutions, residual blocks and upsampling, each with an instance norm."""
    steps, inner = list(pairwise(widths)), widths[-1]
    layers = [*_conv_in(3, widths[0], outer_kernel), nn.ReLU()]
    for narrow, wide in steps:
        layers += [*_conv_in(narrow, wide, 3, 2), nn.ReLU()]
    for _ in range(residuals):
        layers.append(Residual(*_conv_in(inner, inner, 3), nn.ReLU(), *_conv_in(inner, inner, 3)))
    for narrow, wide in reversed(steps):
        layers += [nn.Upsample(scale_factor=2), *_conv_in(wide, narrow, 3), nn.ReLU()]
    return nn.Sequential(*layers, *_conv_in(widths[0], 3, outer_kernel)[:-1], nn.Tanh())


@torch.no_grad()
def settled(network: nn.Module, images: torch.Tensor) -> nn.Module:
    """`network` with uneven norms that know `images`, so that the signal reaches every layer."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.InstanceNorm2d):
            module.weight.uniform_(0.5, 1.5)
            module.bias.normal_(0, 0.3)
            module.momentum = 1.0
    network.train()(images)
    return network.eval()


def model_of(source):
    """A public model or the U-Net above, and the options that it needs."""
    if source.name == "u_net":
        torch.manual_seed(0)
        images = torch.randn(8, 3, 32, 32)
        return hwgen.quantize(settled(u_net(), images), calibrate=images.numpy()), {}
    if (source / "model.tflite").exists():
        return source / "model.tflite", {}
    return source / "model.onnx", {"calibrate": source / "calibration.npz"}
