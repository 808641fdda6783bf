"""Turns pictures into what a model's input takes: its size, channels, layout and values."""

import logging
import math

import numpy as np
from PIL import Image

from hwgen.data.dataset import Dataset, sample_shape
from hwgen.data.request import Request
from hwgen.errors import InputError
from hwgen.option_types import parse_numbers

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_log = logging.getLogger(__name__)


class PictureFitter:
    """Applies the `[images]` table. Sizes are (height, width)."""

    def __init__(self, request: Request) -> None:
        self._tensor, self._options = request.only_input(), request.images
        self._origin, self._warned = request.path, False
        self._size, self._channels, self._channels_first = self._geometry()
        given = dict(self._options)
        self._numbers = [
            np.array(parse_numbers(f"{key} in [images]", given.get(key, default)))
            for key, default in (("scale", "1/255"), ("mean", 0), ("std", 1))
        ]
        if not (self._numbers[0].all() and self._numbers[2].all()):
            raise InputError("scale and std in [images] cannot be 0.")
        # An 8-bit unsigned input is a model's own raw pixels, or those of the --pixel options.
        self._raw = self._tensor.dtype == "uint8"
        if self._raw and given.keys() & {"scale", "mean", "std"}:
            _log.warning(
                "The input %r takes raw pixels, so scale, mean and std in [images] are unused.",
                self._tensor.name,
            )
        elif not self._raw and "scale" not in given:
            _log.warning(
                "The pixels of %s are divided by 255. Set scale in [images] as in training.",
                request.path,
            )

    def batch(self, pixels: list[np.ndarray], labels: np.ndarray | None) -> Dataset:
        """The model's input, from results of `pixels`."""
        values = np.stack(pixels)
        if not self._raw:
            values = self._real(values)
        if self._channels_first:
            values = np.moveaxis(values, -1, 1)
        tensor = self._tensor
        values = values.reshape(len(pixels), *tensor.shape)
        if not self._raw and tensor.quantization and "int" in tensor.dtype:
            values = tensor.quantization.quantize(values, len(tensor.shape))
        return Dataset({tensor.name: values}, labels)

    def pixels(self, picture: Image.Image, name: object) -> np.ndarray:
        """`picture` as (height, width, channels) bytes."""
        if picture.mode.startswith(("I", "F")):
            raise InputError(
                f"{name} has more than 8 bits per channel. Scale such images as in training, and "
                "save them in an .npz file."
            )
        if self._options.get("grey"):
            picture = picture.convert("L")
        picture = self._sized(picture.convert(_MODES.get(self._channels, "RGB")), name)
        channels = self._channels or self._flat_channels(picture, name)
        values = np.atleast_3d(np.asarray(picture.convert(_MODES[channels])))
        if self._options.get("channel_order") == "bgr" and channels > 1:
            values = values[..., [2, 1, 0, 3][:channels]]
        return values

    def _geometry(self) -> tuple[tuple[int, ...] | None, int, bool]:
        """Size, channels and whether those come first. A flat input shows neither of the two."""
        shape, layout = sample_shape(self._tensor.shape), self._options.get("layout")
        if len(shape) < 3:
            return (shape, 1, False) if len(shape) == 2 else (None, 0, layout != "hwc")
        readings = {"chw": (shape[1:], shape[0], True), "hwc": (shape[:-1], shape[-1], False)}
        possible = [
            reading
            for name, reading in readings.items()
            if len(shape) == 3 and reading[1] in _MODES and layout in (None, name)
        ]
        if len(possible) != 1:
            advice = 'Set layout = "chw" or "hwc" in [images].'
            raise InputError(
                f"The input {self._tensor.name!r} has shape {self._tensor.shape}, where "
                f"{'both' if possible else 'none'} of the outer axes could be 1, 3 or 4 colour "
                f"channels. {advice if possible or layout else 'Give its samples as an .npz file.'}"
            )
        return possible[0]

    def _flat_channels(self, picture: Image.Image, name: object) -> int:
        values = math.prod(self._tensor.shape)
        channels, rest = divmod(values, picture.width * picture.height)
        if rest or channels not in (1, 3):
            raise InputError(
                f"{name} has {picture.height} × {picture.width} pixels, but the input "
                f"{self._tensor.name!r} takes {values} values. Set resize = [height, width] in "
                "[images]."
            )
        return channels

    def _sized(self, picture: Image.Image, name: object) -> Image.Image:
        size = picture.height, picture.width
        resize = np.ravel(self._options.get("resize", ())).tolist()
        crop = np.ravel(self._options.get("crop", ())).tolist()
        if len(resize) == 1:
            resize = [resize[0] * side // min(size) for side in size]
        if not resize and not crop and self._size not in (None, size):
            resize = self._covering(size)
        if resize:
            method = Image.Resampling[self._options.get("interpolation", "bilinear").upper()]
            picture = picture.resize((resize[1], resize[0]), method)
        height, width = (crop[0], crop[-1]) if crop else self._size or picture.size[::-1]
        if self._size not in (None, (height, width)):
            raise InputError(
                f"crop in [images] gives {height} × {width} pixels, but the input "
                f"{self._tensor.name!r} has shape {self._tensor.shape}. Leave crop out."
            )
        if picture.height < height or picture.width < width:
            raise InputError(
                f"{name} has {picture.height} × {picture.width} pixels, too few to crop "
                f"{height} × {width}. Set a larger resize in [images]."
            )
        top, left = round((picture.height - height) / 2), round((picture.width - width) / 2)
        return picture.crop((left, top, left + width, top + height))

    def _covering(self, size: tuple[int, int]) -> list[int]:
        assert self._size is not None
        if not self._warned:
            self._warned = True
            _log.warning(
                "The images of %s are scaled and cropped to %d × %d. Set resize in [images] as in "
                "training.",
                self._origin,
                *self._size,
            )
        factor = max(wanted / side for wanted, side in zip(self._size, size, strict=True))
        return [round(side * factor) for side in size]

    def _real(self, pixels: np.ndarray) -> np.ndarray:
        for key, numbers in zip(("scale", "mean", "std"), self._numbers, strict=True):
            if len(numbers) not in (1, pixels.shape[-1]):
                raise InputError(
                    f"{key} in [images] has {len(numbers)} numbers, but the model's channels "
                    f"number {pixels.shape[-1]}. Give one number, or one per channel."
                )
        scale, mean, std = self._numbers
        return ((pixels * scale - mean) / std).astype(np.float32)
