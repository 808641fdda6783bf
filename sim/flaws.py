"""Frames with wrong marks, which an input must repair and report on `frame_error`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .plan import Probe

_STRAY_BEATS = 3
MOST_FLAWED_FRAMES = 2 + _STRAY_BEATS
_LAST, _USER, _KEEP = 1, 2, 4


@dataclass(frozen=True)
class Flaw:
    """What a port is sent in place of two frames. Once repaired, it is those frames again.

    `beats` has the index of each beat's data among theirs, and `marks` its {tkeep, tuser, tlast}.
    """

    probe: int
    description: str
    beats: list[int]
    marks: list[int]


def zero_tail(probe: Probe) -> int:
    """How many values at a frame's end must be zero, so that it can be sent short."""
    kept_beats = -(-probe.line_beats // 2)
    return max(probe.row - kept_beats * probe.lanes, 0)


def flaws(index: int, probe: Probe, first: np.ndarray, *, video: bool) -> Iterator[Flaw]:
    """Each has one thing wrong with the `first` frame, so that no other raises the error."""
    count, sound = probe.beats, _marks(probe)
    whole, strays = list(range(count)), [beat % count for beat in range(_STRAY_BEATS)]
    middle = _keeping(probe, probe.lanes)

    def flaw(description: str, beats: list[int], marks: list[int]) -> Flaw:
        following = [count + beat for beat in whole]
        return Flaw(index, f"{description} on {probe.name}", beats + following, marks + sound)

    if (tail := zero_tail(probe)) and not first[-tail:].any():
        kept = count - probe.line_beats // 2
        yield flaw("an early tlast", whole[:kept], [*sound[: kept - 1], sound[kept - 1] | _LAST])
        if video:
            yield flaw("an early tuser", whole[:kept], sound[:kept])

    def overrun(beats: int) -> tuple[list[int], list[int]]:
        marks = [*sound[:-1], sound[-1] ^ _LAST, *[middle] * (beats - 1), middle | _LAST]
        return whole + strays[:beats], marks

    yield flaw("a late tlast", *overrun(_STRAY_BEATS))
    yield flaw("a wrong tkeep", whole, [*sound[:-1], sound[-1] ^ _KEEP])
    if video:
        yield flaw("beats before a tuser", strays + whole, [sound[0] ^ _USER] * len(strays) + sound)
    yield flaw("a tlast one beat late", *overrun(1))


def _keeping(probe: Probe, lanes: int) -> int:
    return ((1 << lanes * probe.bits // 8) - 1) * _KEEP


def _marks(probe: Probe) -> list[int]:
    """Those of a sound frame."""
    end = _keeping(probe, (probe.row - 1) % probe.lanes + 1) | _LAST
    line = [_keeping(probe, probe.lanes)] * (probe.line_beats - 1) + [end]
    first, *rest = line * (probe.size // probe.row)
    return [first | _USER, *rest]
