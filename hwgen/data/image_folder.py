"""A folder of images, with a subfolder per class if they have labels, or a single image."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hwgen.data.classes import number_classes
from hwgen.data.dataset import Dataset
from hwgen.data.pictures import PictureFitter
from hwgen.data.request import DATASETS, Request, chunk_samples
from hwgen.errors import InputError

_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_log = logging.getLogger(__name__)


@DATASETS.register("images", *_ENDINGS)
class ImageFolder:
    repeatable = True

    def __init__(self, request: Request) -> None:
        root = self._root = request.path
        self._files = list(_images_below(root)) if root.is_dir() else [root]
        if not self._files:
            raise InputError(
                f"There are no images in {root}. hwgen looks for {', '.join(_ENDINGS)} in it and "
                "in its subfolders. For another format, name the file."
            )
        self._fitter, self._rows = PictureFitter(request), chunk_samples(request.inputs)
        self._labels = self._classes(request)

    def __iter__(self) -> Iterator[Dataset]:
        for start in range(0, len(self._files), self._rows):
            part = slice(start, start + self._rows)
            labels = None if self._labels is None else self._labels[part]
            yield self._fitter.batch([self._pixels(path) for path in self._files[part]], labels)

    def _classes(self, request: Request) -> np.ndarray | None:
        folders = [path.relative_to(self._root).parts[:-1] for path in self._files]
        if not all(folders):
            if any(folders):
                _log.warning("No labels: %s has images outside its class folders.", self._root)
            return None
        classes = request.images.get("classes")
        names = {parts[0] for parts in folders}
        if classes is None:
            # An empty folder is still a class, and the later ones keep their numbers.
            names |= {path.name for path in _entries(self._root) if path.is_dir()}
            if len(names) == 1 and not min(names).isdecimal():
                return None
        numbers = number_classes(names, classes, self._root, "images")
        return np.array([numbers[parts[0]] for parts in folders])

    def _pixels(self, path: Path) -> np.ndarray:
        try:
            with Image.open(path) as picture:
                return self._fitter.pixels(ImageOps.exif_transpose(picture), path)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot read the image {path}: {error}. Replace it.") from error


def _entries(folder: Path) -> list[Path]:
    """Without what operating systems and notebooks leave behind."""
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if not name.startswith((".", "__MACOSX"))]


def _images_below(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        if path.is_dir():
            yield from _images_below(path)
        elif path.suffix.lower() in _ENDINGS:
            yield path
