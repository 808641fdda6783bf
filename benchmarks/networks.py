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


def _convs(inputs: int, outputs: int, count: int, gated: bool) -> nn.Module:
    widths = [inputs] + [outputs] * (count - 1)
    layers = [m for n in widths for m in (*_conv_bn(n, outputs, 3), nn.ReLU())]
    return nn.Sequential(*layers, *([SqueezeExcite(outputs, outputs // 4)] if gated else []))


class _Level(nn.Module):
    """A level of a U-Net and all below it."""

    def __init__(self, inputs: int, widths: Sequence[int], convs: int, gated: bool) -> None:
        super().__init__()
        width, *deeper = widths
        self.down = _convs(inputs, width, convs, gated)
        self.pool = nn.MaxPool2d(2)
        self.below = (
            _Level(width, deeper, convs, gated)
            if deeper[1:]
            else _convs(width, deeper[0], convs, gated)
        )
        self.grow = nn.ConvTranspose2d(deeper[0], width, 2, 2)
        self.up = _convs(2 * width, width, convs, gated)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.grow(self.below(self.pool(skip)))], 1))


def u_net(
    widths: Sequence[int] = (8, 16, 32, 64), convs: int = 2, classes: int = 3, gated: bool = False
) -> nn.Module:
    """If `gated`, each run of convolutions ends in a squeeze-excite gate."""
    return nn.Sequential(_Level(3, widths, convs, gated), nn.Conv2d(widths[0], classes, 1))


def _conv_silu(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(*_conv_bn(inputs, outputs, kernel, stride), nn.SiLU())


class _CrossStage(nn.Module):
    """Half of the channels pass the residual blocks, and half go around them."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        inner = (Residual(_conv_silu(half, half), _conv_silu(half, half, 3)) for _ in range(blocks))
        self.through = nn.Sequential(_conv_silu(inputs, half), *inner)
        self.around, self.join = _conv_silu(inputs, half), _conv_silu(outputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join(torch.cat([self.through(x), self.around(x)], 1))


class _PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.join = _conv_silu(width, width // 2), _conv_silu(2 * width, width)
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        maps = [self.narrow(x)]
        for _ in range(3):
            maps.append(self.pool(maps[-1]))
        return self.join(torch.cat(maps, 1))


class Detector(nn.Module):
    """In the style of YOLOv5n: a backbone, a path down and up its pyramid, and three heads."""

    def __init__(self, stem: int = 16, classes: int = 20) -> None:
        super().__init__()
        fine, middle, coarse = 4 * stem, 8 * stem, 16 * stem

        def stage(width: int, blocks: int) -> list[nn.Module]:
            return [_conv_silu(width // 2, width, 3, 2), _CrossStage(width, width, blocks)]

        self.fine = nn.Sequential(_conv_silu(3, stem, 3, 2), *stage(2 * stem, 1), *stage(fine, 2))
        self.middle = nn.Sequential(*stage(middle, 3))
        self.coarse = nn.Sequential(*stage(coarse, 1), _PoolPyramid(coarse))
        self.narrow = nn.ModuleList(_conv_silu(2 * width, width) for width in (middle, fine))
        self.shrink = nn.ModuleList(_conv_silu(width, width, 3, 2) for width in (fine, middle))
        joins = (coarse, middle), (middle, fine), (middle, middle), (coarse, coarse)
        self.join = nn.ModuleList(_CrossStage(*widths) for widths in joins)
        self.grow = nn.Upsample(scale_factor=2)
        self.heads = nn.ModuleList(
            nn.Conv2d(n, 3 * (5 + classes), 1) for n in (fine, middle, coarse)
        )

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        middle = self.middle(fine := self.fine(x))
        coarse = self.narrow[0](self.coarse(middle))
        middle = self.narrow[1](self.join[0](torch.cat([self.grow(coarse), middle], 1)))
        fine = self.join[1](torch.cat([self.grow(middle), fine], 1))
        middle = self.join[2](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.join[3](torch.cat([self.shrink[1](middle), coarse], 1))
        maps = fine, middle, coarse
        return tuple(head(x).sigmoid() for head, x in zip(self.heads, maps, strict=True))


def deep_residual(widths: Sequence[int] = (8, 16, 24, 32), layers: int = 100) -> nn.Module:
    """About so many convolutions, in a stage of residual blocks for each width. Each stage but the
    first halves the map."""
    stages = []
    for inputs, width in pairwise((3, *widths)):
        stages += [*_conv_bn(inputs, width, 3, 2 if stages else 1), nn.ReLU()]
        for _ in range((layers // len(widths) - 1) // 2):
            block = *_conv_bn(width, width, 3), nn.ReLU(), *_conv_bn(width, width, 1)
            stages.append(Residual(*block))
    return nn.Sequential(*stages, nn.Conv2d(widths[-1], 4, 1))


def deep_separable(layers: int = 100, widths: Sequence[int] = (4, 8, 8, 16, 16)) -> nn.Module:
    """Depthwise and pointwise layers in turn, few enough channels to fit a board as a stage each.
    Each width but the first halves the map."""
    modules = []
    for inputs, width in pairwise((3, *widths)):
        for block in range(layers // len(widths) // 2):
            source, stride = (width, 1) if block else (inputs, 2 if modules else 1)
            modules += [*_conv_bn(source, source, 3, stride, groups=source), nn.ReLU()]
            modules += _conv_bn(source, width, 1)
    return nn.Sequential(*modules)


class Recurrent(nn.Module):
    """Two LSTM layers and a GRU over a sequence, and a classifier of the last step."""

    def __init__(self, features: int = 40, width: int = 128, classes: int = 12) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, width, 2, batch_first=True)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.gru(self.lstm(x)[0])[0][:, -1])


def encoder(layers: int = 6, width: int = 256, heads: int = 4) -> nn.Module:
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0, "gelu", batch_first=True)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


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
