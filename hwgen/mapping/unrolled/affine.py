"""A rescale under any rounding rule as one multiplication, one addition and one shift.

Every rule is `(u * multiplier + offset) >> shift` with an offset that depends only on the sign of
`u`. The result is a staircase, so any other line through the same steps gives the same results, and
the line with the shortest multiplier is the cheapest hardware. Folded layers use it too.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Rescale
from hwgen.integer.range import Range

_MOST_STEPS = 4096
"""A staircase with more steps needs all the bits of its multiplier anyway."""

_FINE_STEPS = 1 << 17

# Stated again on purpose: the hardware takes no arithmetic from the golden model.
_FIRST_ROUNDING_BITS = 31
_UNBOUNDED = 1 << 62

Interval = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Affine:
    """One line per entry of a table, all with the same `shift`.

    `x` is the input plus the rescale's own offset, times `sign`, minus `pivot`. It needs
    `biased_bits`, but saturating it to `x_bits` changes no result. Any offset inside an entry's
    interval will do. `negative_offsets` apply below zero, if they have to differ.
    """

    sign: np.ndarray
    pivot: np.ndarray
    biased_bits: int
    x_bits: int
    multiplier: np.ndarray
    shift: int
    offsets: Interval
    negative_offsets: Interval | None
    tie_parity: int | None


class _Staircase:
    """A rescale's results as a rising function of `u`, in Python's unbounded integers."""

    def __init__(self, step: Rescale, multiplier: np.ndarray, shift: np.ndarray) -> None:
        self.step, self.ties = step, step.rounding is Rounding.HALF_EVEN
        self.zero_point = np.broadcast_to(step.zero_point, shift.shape).astype(object)[:, None]
        # With one more bit, half a step exists at a shift of zero too.
        self.multiplier, self.shift = 2 * multiplier[:, None], shift[:, None] + 1
        self.up = self.down = (1 << self.shift) // 2
        if step.rounding is Rounding.FLOOR:
            self.up = self.down = 0 * self.up
        elif step.rounding is Rounding.HALF_AWAY:
            self.down = self.up - 1
        elif step.rounding is Rounding.TWICE:
            first = (shift[:, None] > _FIRST_ROUNDING_BITS) * (1 << _FIRST_ROUNDING_BITS)
            self.up, self.down = self.up + first, self.up - first

    def __call__(self, u: np.ndarray) -> np.ndarray:
        total = u * self.multiplier + np.where(u < 0, self.down, self.up)
        whole = total >> self.shift
        if self.ties:
            whole = whole - np.where(total == whole << self.shift, whole & 1, 0)
        return np.clip(whole + self.zero_point, self.step.low, self.step.high)

    def in_machine_words(
        self, active: np.ndarray, pivot: np.ndarray, level: int
    ) -> tuple["_Staircase", np.ndarray, np.ndarray]:
        """This and both arrays in int64, which is far quicker, if no step up to `level` and no
        input within `active` can overflow that."""
        sums = (abs(active) + 1) * (self.multiplier + 1)
        sums += (level + abs(self.zero_point) + 2) << self.shift
        if sums.max() >= _UNBOUNDED >> 1:
            return self, active, pivot
        short = copy(self)
        for name in "zero_point", "multiplier", "shift", "up", "down":
            setattr(short, name, getattr(self, name).astype(np.int64))
        return short, active.astype(np.int64), pivot.astype(np.int64)

    def rise(self, levels: np.ndarray) -> np.ndarray:
        """The first `u` that reaches each level, or the one before where a tie falls short."""
        whole = levels.astype(self.zero_point.dtype) - self.zero_point
        missing = (whole << self.shift) - np.where(whole > 0, self.up, self.down)
        return -(-missing // np.maximum(self.multiplier, 1))


def affine_form(
    step: Rescale, multiplier: np.ndarray, shift: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Affine:
    """The cheapest exact form for entries whose input, plus offset, runs from `low` to `high`.

    Each entry may have its own zero point, but where ties go to even, all have one parity.
    """
    sign = np.where(multiplier < 0, -1, 1).astype(object)
    stairs = _Staircase(step, abs(multiplier), shift)
    reach = np.sort(np.stack([low * sign, high * sign], axis=1), axis=1)
    levels = stairs(reach)
    flat = levels[:, 0] == levels[:, 1]

    # Outside its active part a staircase is clamped.
    active = stairs.rise(np.array([step.low + 1, step.high])) + np.array([-1, int(stairs.ties)])
    active = np.clip(active, reach[:, :1], reach[:, 1:])
    active[flat] = (reach[flat].sum(axis=1) // 2)[:, None]
    two_sided = (active[:, 0] < 0) & (active[:, 1] >= 0) & (stairs.up != stairs.down)[:, 0]
    # A pivot saves one bit of the product, and a fine staircase would pay with a wide offset.
    is_fine = step.high - step.low > _FINE_STEPS
    pivot = np.where(two_sided | (is_fine & ~flat), 0, (active.sum(axis=1) + 1) // 2)

    common = max(stairs.shift[~flat, 0], default=1)
    stretch = 1 << np.where(flat, 0, common - stairs.shift[:, 0])
    slope = np.where(flat, 0, stairs.multiplier[:, 0] * stretch)

    def offsets(rounding: np.ndarray) -> Interval:
        exact = rounding[:, 0] * stretch + pivot * slope + (stairs.zero_point[:, 0] << common)
        exact = np.where(flat, (2 * levels[:, 0] + 1) << (common - 1), exact)
        return exact, exact

    below = (active[:, 1] < 0)[:, None]
    exact = Affine(
        sign=sign,
        pivot=pivot,
        biased_bits=Range.of(reach - pivot[:, None]).signed_bits,
        x_bits=Range.of(active - pivot[:, None]).signed_bits,
        multiplier=slope,
        shift=common,
        offsets=offsets(np.where(below, stairs.down, stairs.up)),
        negative_offsets=offsets(np.where(active[:, :1] < 0, stairs.down, stairs.up))
        if two_sided.any()
        else None,
        tie_parity=stairs.zero_point[0, 0] & 1 if stairs.ties else None,
    )
    exact = _without_trailing_zeros(exact)
    lowest, highest = int(levels.min()), int(levels.max())
    if highest - lowest > _MOST_STEPS:
        return exact

    stairs, active, pivot = stairs.in_machine_words(active, pivot, max(-lowest, highest))
    rises = stairs.rise(np.arange(lowest + 1, highest + 1))
    around = [rises + distance for distance in range(-1, 1 + stairs.ties)]
    corners = np.hstack([*around, active, pivot[:, None] - 1, pivot[:, None]])
    corners = np.clip(corners, active[:, :1], active[:, 1:])
    return _narrowed(exact, step, corners - pivot[:, None], stairs(corners))


def _without_trailing_zeros(form: Affine) -> Affine:
    deciding = (
        [form.multiplier, *form.offsets] if form.tie_parity is not None else [form.multiplier]
    )
    used = int(np.bitwise_or.reduce(np.hstack(deciding))) | (1 << form.shift)
    zeros = (used & -used).bit_length() - 1

    def shortened(interval: Interval) -> Interval:
        return interval[0] >> zeros, interval[1] >> zeros

    return replace(
        form,
        multiplier=form.multiplier >> zeros,
        shift=form.shift - zeros,
        offsets=shortened(form.offsets),
        negative_offsets=form.negative_offsets and shortened(form.negative_offsets),
    )


def _narrowed(exact: Affine, step: Rescale, x: np.ndarray, results: np.ndarray) -> Affine:
    """The least shift at which lines pass both corners of every step, and so all points between.

    The slopes that do so form an interval around the exact one, so if any integer lies in it, one
    of the exact slope's two neighbours does.
    """
    steepest = int((abs(x).max(axis=1) * (exact.multiplier + 1)).max()) >> exact.shift
    room = 60 - (steepest + int(abs(results).max()) + 2).bit_length()
    if room < 0:
        return exact
    x, results = x.astype(np.int64), results.astype(np.int64)
    # An entry without a corner below zero still has inputs there, and keeps its one line for them.
    below = (x < 0) | (x >= 0).all(axis=1, keepdims=True)
    sides = [x >= 0, below] if exact.negative_offsets else [np.full(x.shape, True)]

    def intervals(slope: np.ndarray, shift: int) -> np.ndarray:
        """(side, least or greatest, entry). A clamped result bounds its line on one side only."""
        least = (results << shift) - x * slope[:, None]
        greatest = least + ((1 << shift) - 1)
        return np.array(
            [
                (
                    least.max(axis=1, where=side & (results > step.low), initial=-_UNBOUNDED),
                    greatest.min(axis=1, where=side & (results < step.high), initial=_UNBOUNDED),
                )
                for side in sides
            ]
        )

    def attempt(shift: int) -> Affine | None:
        slope = (exact.multiplier >> (exact.shift - shift)).astype(np.int64)
        found = intervals(slope, shift)
        slope += (found[:, 0] > found[:, 1]).any(axis=0)
        found = intervals(slope, shift)
        if (found[:, 0] > found[:, 1]).any():
            return None
        shared = found[:, 0].max(axis=0), found[:, 1].min(axis=0)
        chosen = [shared] if (shared[0] <= shared[1]).all() else list(found)
        offsets = [(side[0].astype(object), side[1].astype(object)) for side in chosen]
        return replace(
            exact,
            multiplier=slope.astype(object),
            shift=shift,
            offsets=offsets[0],
            negative_offsets=offsets[1] if len(offsets) > 1 else None,
            tie_parity=None,
        )

    best, low, high = exact, 0, min(exact.shift, room)
    while low <= high:
        middle = (low + high) // 2
        if narrower := attempt(middle):
            best, high = narrower, middle - 1
        else:
            low = middle + 1
    return best


def roundest(interval: Interval) -> np.ndarray:
    """A number from each interval: as many trailing zeros as all can share, then nearest zero."""
    low, high = interval
    zeros = int((high - low).min()).bit_length()
    while zeros and ((high >> zeros << zeros) < low).any():
        zeros -= 1
    return np.clip(0, -(-low >> zeros), high >> zeros) << zeros
