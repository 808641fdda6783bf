"""A simulation's vectors once more, from memory through the shell and its Python driver."""

import random
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hwgen.backend.simulation.virtual_bus import VirtualBus
from hwgen.sim.plan import Plan, Vectors

_FIRST_FRAMES = 4


class _Reset(Exception):
    """Ends the driver's wait."""


def run_through_bus(
    folder: Path, plan: Plan, vectors: Vectors, *, stalls: float, seed: int, resets: int
) -> dict[str, Any]:
    """report.json's `sim.bus`. The interval is what each frame adds to a job of a few frames."""
    inputs, expected = ([vectors.codes[i] for i in plan.indices(r)] for r in ("input", "output"))
    count = len(vectors)
    few = min(max(count // 2, 1), _FIRST_FRAMES)
    found: dict[str, Any] = {"mismatches": 0, "interval_cycles": None, "failure": None}
    with VirtualBus(folder, stalls=stalls, seed=seed) as bus:
        try:
            moments = random.Random(seed)
            for _ in range(resets):
                moment = moments.randrange(plan.latency + few * plan.interval)
                _interrupt(bus, [rows[:few] for rows in inputs], moment)
            driver, cycles = bus.driver(), {}
            for frames in sorted({few, count}):
                driver.clear_state()
                outputs = driver.run(*(rows[:frames] for rows in inputs))
                pairs = zip(outputs, expected, strict=True)
                found["mismatches"] += sum(int(np.sum(a != b[:frames])) for a, b in pairs)
                cycles[frames] = found["cycles"] = driver.cycles
        except RuntimeError as error:  # the driver's
            return found | {"failure": f"The core passes, but a job on its bus fails. {error}"}
    if count > few:
        found["interval_cycles"] = round((cycles[count] - cycles[few]) / (count - few), 2)
    if wrong := found["mismatches"]:
        found["failure"] = f"The core passes, but {wrong} values differ through its bus."
    return found


def _interrupt(bus: VirtualBus, inputs: list[np.ndarray], after: int) -> None:
    """Starts a job, and resets the system `after` so many cycles."""

    def reset(cycles: int) -> None:
        bus.advance(after)
        bus.reset()
        raise _Reset

    driver = bus.driver()
    driver.wait = reset
    with suppress(_Reset):
        driver.run(*inputs)
