"""An image without its repeats, in the form that the board's ExtentReader takes."""

from __future__ import annotations

import itertools
import struct

_PACKED = 0xA5
_WORD, _LEAST_REPEAT = 8, 16
"""In bytes, and in words."""


def packed(image: bytes, address: int) -> bytes:
    """For that `address` of the flash."""
    words = memoryview(image).cast("Q")
    extents, kept = _extents(words)
    places = [0, *itertools.accumulate(kept)]
    first = address // _WORD + len(extents)
    entries = (
        struct.pack("<II", length | _PACKED << 24, first + places[start])
        for start, length in extents
    )
    body = struct.pack(f"{places[-1]}Q", *itertools.compress(words, kept))
    return b"".join(entries) + body


def _extents(words: memoryview) -> tuple[list[tuple[int, int]], bytearray]:
    """Starts and lengths, and for each word whether it is kept. Only kept words are named."""
    kept, seen = bytearray([1]) * len(words), dict[bytes, int]()
    extents, begun, place = [], 0, 0
    while place < len(words):
        key = words[place : place + _LEAST_REPEAT].tobytes()
        source, start, end = seen.get(key), place, place
        if source is not None:
            back = place - source
            while start > max(begun, back) and kept[start - back - 1]:
                if words[start - 1] != words[start - back - 1]:
                    break
                start -= 1
            while end < min(len(words), start + back) and kept[end - back]:
                if words[end] != words[end - back]:
                    break
                end += 1
        if end - start < _LEAST_REPEAT:
            if place % _LEAST_REPEAT == 0:
                seen[key] = place
            place += 1
            continue
        extents += [(begun, start - begun), (start - back, end - start)]
        kept[start:end] = bytes(end - start)
        begun = place = end
    extents.append((begun, len(words) - begun))
    return [extent for extent in extents if extent[1]], kept
