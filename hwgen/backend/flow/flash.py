"""The check before `make flash` writes anything."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path

from .errors import FlowError
from .extents import packed
from .results import read_report
from .target import BUILD_FOLDER, Target

PACKED_IMAGE = f"{BUILD_FOLDER}/image.packed"
_ERASED_BYTES = 0x10000


def check_flash(folder: Path, bitstream_at: int) -> None:
    """The bitstream and the image must be whole, fit the flash, and leave each other alone.

    An image that is too large as it is goes to `PACKED_IMAGE`. Only one for an SDRAM can be.
    """
    target, flash = Target.load(folder), read_report(folder)["board"]["flash"]
    image = json.loads((folder / "link.json").read_bytes())["image_sha256"]
    limit = flash["image_at"] if image else flash["bytes"]
    size = _stored_bytes(folder / target.bitstream)
    if bitstream_at % _ERASED_BYTES:
        raise FlowError(
            f"BITSTREAM_AT is {bitstream_at:#x}, and must be a multiple of {_ERASED_BYTES:#x}. The "
            "flash is erased in such blocks, so what lies just below the bitstream would be lost."
        )
    if not 0 <= bitstream_at <= limit - size:
        raise FlowError(
            f"The bitstream has {size:,} bytes, and from {bitstream_at:#x} on it would pass "
            f"{limit:#x}, where the {'image begins' if image else 'flash ends'}. "
            "Give a lower BITSTREAM_AT, or other addresses in the board's file."
        )
    if not image:
        return
    path = folder / "mem" / f"{target.name}_image.bin"
    contents = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(contents).hexdigest() != image:
        raise FlowError(f"{path} is missing or damaged. Emit or reload the model again.")
    if len(contents) <= (room := flash["bytes"] - flash["image_at"]):
        return
    if len(contents := packed(contents, flash["image_at"])) > room:
        raise FlowError(
            f"Without its repeats, the image has {len(contents):,} bytes, and the flash has room "
            f"for {room:,}. Use `make program`, after which `hwgen run` sends the image over the "
            "host link."
        )
    (folder / PACKED_IMAGE).write_bytes(contents)


def _stored_bytes(bitstream: Path) -> int:
    contents = bitstream.read_bytes()
    if bitstream.suffix != ".fs":
        return len(contents)
    return sum(map(len, re.findall(rb"^[01]+", contents, re.MULTILINE))) // 8  # a digit per bit
