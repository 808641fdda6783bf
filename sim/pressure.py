"""Long pauses at the ports, which fill and drain every buffer of a design.

Short random stalls hardly reach inside: a port is idle in most cycles anyway, and the first queue
absorbs them.
"""

from dataclasses import dataclass

import numpy as np

from .plan import Plan

_CYCLES = 100_000
_MOST_ROUNDS = 8
_FRAMES_PER_ROUND = 12
_FEWEST_FRAMES = 3
MOST_TO_FILL = 24


@dataclass(frozen=True)
class Spell:
    """For `cycles`, ports pause on a share `stalls` of them. A `jam` blocks the outputs.

    One that `fills` goes on until the whole design stands still, with as many frames as that takes.
    """

    cycles: int
    stalls: float
    jam: bool = False
    fills: bool = False


def pressure_run(plan: Plan, seed: int) -> tuple[int, list[Spell]]:
    """How many frames to send, and the spells that they meet. The last one has no pauses."""
    random = np.random.default_rng(seed % 2**32)
    interval, latency = plan.interval, plan.latency
    frames = min(_CYCLES // interval, _MOST_ROUNDS * _FRAMES_PER_ROUND, plan.batch_frames)
    frames = max(frames, _FEWEST_FRAMES)
    filling = latency + min(frames // 3, _FRAMES_PER_ROUND) * interval
    # At this share of stalls, the busiest port allows half the design's frame rate.
    beats = max(probe.beats for probe in plan.probes if probe.role != "inner")
    trickle = 1 - beats / (2 * interval)

    def up_to(cycles: int) -> int:
        return int(random.integers(cycles)) + 1

    spells = []
    for turn in range(max(frames // _FRAMES_PER_ROUND, 1)):
        spells += [
            Spell(up_to(interval), 0.0),
            Spell(up_to(latency + 1), 1.0),
            Spell(filling, 0.25, jam=True, fills=not turn and plan.format >= 6),
            Spell(up_to(2 * interval + 8), 0.5),
            Spell(up_to(interval + 8), 0.0, jam=True),
            Spell(filling, trickle),
        ]
    return frames, [*spells, Spell(1, 0.0)]
