"""A folder of images, with a subfolder per class if they have labels, or a single image."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hwgen.data.classes import Classes, disputed_orders, number_classes, plain_name
from hwgen.data.dataset import Dataset
from hwgen.data.pictures import PictureFitter, resized
from hwgen.data.quoting import listed
from hwgen.data.request import DATASETS, Request, chunk_samples
from hwgen.support.errors import InputError

_ENDINGS = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".avif", ".webp", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".tif", ".tiff", ".tga", ".qoi"),
)
_NO_SAMPLES = (".txt", ".md", ".csv", ".json", ".xml", ".toml", ".yaml", ".db", ".ini", ".npz")
_OTHER_PICTURES = (".heic", ".heif", ".jxl", ".svg", ".psd", ".dng", ".cr2", ".nef", ".dcm", ".exr")
_LEFT_BY_SYSTEMS = (
    *(".", "__macosx", "__pycache__", "@eadir", "@recycle", "#recycle", "#snapshot"),
    *("$recycle.bin", "lost+found", "system volume information"),
)
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_log = logging.getLogger(__name__)


@DATASETS.register("images", *_ENDINGS)
class ImageFolder:
    repeatable = True
    why_unlabelled = ""

    def __init__(self, request: Request) -> None:
        root = self._root = request.path
        self._files = _pictures_at(root)
        if not self._files:
            raise InputError(
                f"There are no images in {root}. hwgen looks for {', '.join(_ENDINGS)} in it and "
                "in its subfolders. For another format, name the file."
            )
        self._fitter, self._rows = PictureFitter(request), chunk_samples(request.inputs)
        folders = [path.relative_to(root).parts[:-1] for path in self._files]
        classes = self._classes(request, folders)
        self._labels = np.array([classes.numbers[f[0]] for f in folders]) if classes else None
        self.record = {"images": self._fitter.record, "classes": classes and classes.names}

    def __iter__(self) -> Iterator[Dataset]:
        for start in range(0, len(self._files), self._rows):
            part = slice(start, start + self._rows)
            labels = None if self._labels is None else self._labels[part]
            yield self._fitter.batch([self._pixels(path) for path in self._files[part]], labels)

    def _classes(self, request: Request, folders: list[tuple[str, ...]]) -> Classes | None:
        root, expected, given = self._root, request.expected, request.images.get("classes")
        if not all(folders):
            if any(folders):
                self.why_unlabelled = (
                    f"{root} has images outside its class folders. Move them into one."
                )
            return None
        names = {parts[0] for parts in folders}
        known = set(map(plain_name, expected.classes))
        if given is None and not known.issuperset(map(plain_name, names)):
            if len(names) > 1 and _SPLITS.issuperset(map(plain_name, names)):
                self.why_unlabelled = f"{root} holds the sets {listed(names)}. Name one."
                return None
            if (
                not known
                and len(names) != expected.class_count
                and not all(map(str.isdecimal, names))
            ):
                # An empty folder is a class without samples, so the later ones keep their numbers.
                names |= {path.name for path in _entries(root) if _is_branch(path)}
            if len(names) == 1 and not min(names).isdecimal():
                return None
            if orders := disputed_orders(names, expected):
                self.why_unlabelled = (
                    f"the folders in {root} are numbers, which sort in two ways. Set classes in "
                    f"[images] to the order of your training: [{listed(orders[0])}] if it sorted "
                    f"them as text, as torchvision and Keras do, or else [{listed(orders[1])}]."
                )
                return None
        return number_classes(sorted(names), given, expected, root, "images")

    def _pixels(self, path: Path) -> np.ndarray:
        with _opened(path) as picture:
            # A camera's MPO file is a JPEG with previews after it.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise InputError(f"{path} holds several pictures. Save each as a file.")
            return self._fitter.pixels(ImageOps.exif_transpose(picture), path)


def common_size(request: Request) -> tuple[int, ...] | None:
    """The height and width of the pictures after `[images]`, if all have the same."""
    if len(crop := np.ravel(request.images.get("crop", ()))):
        return int(crop[0]), int(crop[-1])
    sizes = set()
    for path in _pictures_at(request.path):
        with _opened(path) as picture:
            is_turned = picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            size = picture.size if is_turned else picture.size[::-1]
        sizes.add(tuple(resized(size, request.images)) or size)
    return sizes.pop() if len(sizes) == 1 else None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Replace it.") from error


def _entries(folder: Path) -> list[Path]:
    """Without what operating systems, file servers and notebooks leave behind."""
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if not name.lower().startswith(_LEFT_BY_SYSTEMS)]


def _is_branch(path: Path) -> bool:
    """A folder, but no link to one that holds it."""
    return os.path.isdir(path) and not path.parent.resolve().is_relative_to(path.resolve())


def _files_below(root: Path) -> list[Path]:
    """Each folder counts once, by the shortest path to it, however many links lead there."""
    files, seen, folders = [], {root.resolve(), *root.resolve().parents}, [root]
    for folder in folders:
        for path in sorted(_entries(folder), key=os.path.islink):
            if not os.path.isdir(path):
                files.append(path)
            elif _is_branch(path) and path.resolve() not in seen:
                seen.add(path.resolve())
                folders.append(path)
    return sorted(files, key=lambda path: path.parts)


def _pictures_at(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    images, others = [], []
    for path in _files_below(root):
        ending = path.suffix.lower()
        if ending in _OTHER_PICTURES:
            raise InputError(f"hwgen cannot read {path}. Convert the {ending} files to PNG.")
        if ending in _ENDINGS:
            images.append(path)
        elif ending not in _NO_SAMPLES:
            others.append(str(path.relative_to(root)))
    if images and others:
        _log.warning("These files in %s are skipped, as no images: %s", root, listed(others))
    return images
