"""Which clocks a board's PLL can make, within the limits of its family's data sheet."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from hwgen.mapping.devices.board import Board
from hwgen.mapping.devices.link_rate import holds_link
from hwgen.support.errors import InputError

FASTEST_MHZ = 400
"""No clock that hwgen picks is faster."""

_ZYNQ_PLL_MHZ, _ZYNQ_DIVIDERS = 1000, range(4, 64)
_TOLERANCE = 0.02
_MARGIN = 0.03  # of the period, for the PLL's jitter, which the tools' delays leave out
_SAME_MHZ = 0.0005  # messages give three decimals, and what they say can be typed back
_log = logging.getLogger(__name__)


class Setting(NamedTuple):
    """The VCO runs at oscillator / reference × multiplier, and the clock at VCO / divider."""

    mhz: float
    reference: int
    multiplier: int
    divider: int
    vco_mhz: float


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Frequencies are (least, most) in MHz. `detector` is the oscillator after its divider."""

    oscillator: tuple[float, float]
    detector: tuple[float, float]
    vco: tuple[float, float]
    output: tuple[float, float]
    references: range
    multipliers: range
    dividers: Sequence[int]
    divider_in_loop: bool = False
    """The feedback comes from the output, so the VCO is multiplied by the divider as well."""


def _gowin(vco: tuple[float, float], most: float) -> Limits:
    return Limits(
        oscillator=(3, most),
        detector=(3, most),
        vco=vco,
        output=(vco[0] / 128, most),
        references=range(1, 65),
        multipliers=range(1, 65),
        dividers=(2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128),
        divider_in_loop=True,
    )


# Where speed grades differ, these are the limits that all of them share, except for Gowin's
# slowest. Gowin parts that are not listed have another PLL primitive.
_LIMITS: Mapping[tuple[str, str], Limits] = {
    ("ecp5", ""): Limits(
        oscillator=(10, 400),
        detector=(10, 400),
        vco=(400, 800),
        output=(3.125, 400),
        references=range(1, 129),
        multipliers=range(2, 129),
        dividers=range(1, 129),
    ),
    ("ice40", ""): Limits(
        oscillator=(10, 133),
        detector=(10, 133),
        vco=(533, 1066),
        output=(16, 275),
        references=range(1, 17),
        multipliers=range(1, 129),
        dividers=(2, 4, 8, 16, 32, 64),
    ),
    ("gowin", "GW2AR?-"): _gowin((500, 1000), 400),
    ("gowin", r"GW1N[RZ]?-\D*[19](?!\d|P5)|GW1NR?-\D*4"): _gowin((400, 720), 320),
    ("xilinx7", ""): Limits(
        oscillator=(10, 800),
        detector=(10, 450),
        vco=(600, 1200),
        output=(4.69, 464),
        references=range(1, 107),
        multipliers=range(2, 65),
        dividers=range(1, 129),
    ),
    ("cyclonev", ""): Limits(
        oscillator=(5, 500),
        detector=(5, 325),
        vco=(600, 1300),
        output=(5, 460),
        references=range(1, 513),
        multipliers=range(1, 513),
        dividers=range(1, 129),
    ),
}


@dataclass(frozen=True)
class BoardClock:
    """The frequency that the design really gets. Without a `pll` it is the oscillator's."""

    mhz: float
    pll: Setting | None


@cache
def board_clock(board: Board, wanted_mhz: float | None = None) -> BoardClock:
    """The clock that was asked for, or else one within 2%, by preference above it."""
    oscillator = board.clock.oscillator_mhz
    wanted = wanted_mhz or board.clock.default_mhz or oscillator
    direct = BoardClock(oscillator, None)
    if board.processor:
        clocks = [BoardClock(round(_ZYNQ_PLL_MHZ / n, 6), None) for n in _ZYNQ_DIVIDERS]
    elif abs(wanted - oscillator) <= _SAME_MHZ:
        return direct
    else:
        clocks = [direct, *(BoardClock(setting.mhz, setting) for setting in _best_settings(board))]
    above = [clock for clock in clocks if clock.mhz >= wanted - _SAME_MHZ]
    below = [clock for clock in clocks if clock.mhz < wanted - _SAME_MHZ]
    nearest = [min(side, key=lambda c: abs(c.mhz - wanted)) for side in (above, below) if side]
    for clock in nearest:
        if abs(clock.mhz - wanted) <= _TOLERANCE * wanted:
            return clock
    advice = " or ".join(f"--clock {_shown(clock.mhz)}" for clock in reversed(nearest))
    cause = "" if len(clocks) > 1 else f", as hwgen has no PLL setting for it on {board.device}"
    source = "processor's PLL" if board.processor else f"{oscillator:g} MHz oscillator"
    raise InputError(
        f"{board.name} cannot make {wanted:g} MHz from its {source}{cause}. "
        f"The nearest possible is {advice}."
    )


def through_pll(board: Board, mhz: float) -> BoardClock:
    """For a clock that needs a second phase, even if it is the oscillator's."""
    for setting in _best_settings(board):
        if setting.mhz == mhz:
            return BoardClock(mhz, setting)
    raise InputError(
        f"The SDRAM of {board.name} needs the PLL, which cannot make {mhz:g} MHz. Give another "
        "--clock."
    )


def achieved_mhz(board: Board, wanted_mhz: float | None) -> float:
    """The frequency of `board_clock`, with a warning if it is not the one that was asked for."""
    mhz = board_clock(board, wanted_mhz).mhz
    wanted = wanted_mhz or board.clock.default_mhz or mhz
    if abs(mhz - wanted) > _SAME_MHZ:
        _log.warning(
            "%s cannot make exactly %g MHz. The design runs at %s MHz, and all figures use that.",
            *(board.name, wanted, _shown(mhz)),
        )
    return mhz


def fastest_mhz(board: Board, fmax: float, planned: float, lowest: float) -> float:
    """The fastest clock of the PLL that leaves a design its margin below `fmax`.

    The margin is given up to keep the `planned` clock, or to reach the `lowest` that will do.
    If not even that is possible, the clock stays as planned.
    """
    clocks = {setting.mhz for setting in _best_settings(board)} - {board.clock.oscillator_mhz}
    clocks = {mhz for mhz in clocks if holds_link(board, mhz)}
    possible = [mhz for mhz in clocks if lowest <= mhz <= min(fmax, FASTEST_MHZ)]
    safe = [mhz for mhz in possible if mhz <= (1 - _MARGIN) * fmax or mhz == planned]
    return max(safe, default=min(possible, default=planned))


def _shown(mhz: float) -> str:
    return f"{round(mhz, 3):g}"


def _best_settings(board: Board) -> Iterator[Setting]:
    """For equal frequencies, the least jitter comes first: a fast detector, a VCO in mid-range."""
    for (family, devices), limits in _LIMITS.items():
        if family == board.family and re.match(devices, board.device, re.IGNORECASE):
            middle = sum(limits.vco) / 2
            settings = _settings(limits, board.clock.oscillator_mhz)
            yield from sorted(settings, key=lambda s: (s.reference, abs(s.vco_mhz - middle)))


def _settings(limits: Limits, oscillator: float) -> Iterator[Setting]:
    def within(mhz: float, bounds: tuple[float, float]) -> bool:
        return bounds[0] <= mhz <= bounds[1]

    if not within(oscillator, limits.oscillator):
        return
    for reference in limits.references:
        if not within(oscillator / reference, limits.detector):
            continue
        for feedback in limits.multipliers:
            for divider in limits.dividers:
                multiplier = feedback * divider if limits.divider_in_loop else feedback
                vco = oscillator * multiplier / reference
                if vco > limits.vco[1]:  # and so with every later divider
                    break
                if vco < limits.vco[0]:
                    continue
                mhz = round(vco / divider, 6)
                if within(mhz, limits.output):
                    yield Setting(mhz, reference, multiplier, divider, vco)
