"""The head of a convolution or a pool: the loops of its sliding window."""

import itertools
import math
from dataclasses import dataclass, replace

from amaranth import Shape

from hwgen.gateware.join import JoinSpec
from hwgen.gateware.layer import Head
from hwgen.gateware.loops import ONE_PASS, Passes
from hwgen.gateware.scan import Bound, Coordinate, Scan
from hwgen.gateware.window import WindowSpec, ring_depth
from hwgen.integer.primitives import Pair, Windowed
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.places import range_in_window
from hwgen.mapping.plan import Choice, divisors, shape_of, useful_factors

_ROW, _RUN_ROW, _COLUMN, _RUN_COLUMN, _BLOCK, _FOLD, _KERNEL_ROW, _KERNEL_COLUMN, _BEAT = range(9)
_MOST_BEAT_PIXELS = 8


@dataclass(frozen=True)
class Sweep:
    """A pixel's beats of `lanes` form `blocks`. Each block's window is read `folds` times.

    `taps` is how many kernel rows and columns are read at once, for each of `pixels` neighbouring
    windows. A beat of whole pixels brings `beat_pixels` of them.
    With several `passes`, the kernel's rows are the loop around the columns.
    """

    lanes: int
    blocks: int
    folds: int
    taps: Pair
    pixels: int = 1
    beat_pixels: int = 1
    passes: Passes = ONE_PASS


def tap_choices(kernel: Pair) -> list[Pair]:
    return list(itertools.product(useful_factors(kernel[0]), useful_factors(kernel[1])))


def pixel_choices(step: Windowed, columns: int) -> list[int]:
    """Windows that are read at once must be an equal part of a run, or whole runs."""
    run = step.run[1]
    return [*divisors(run)[:-1], *(run * runs for runs in useful_factors(columns // run))]


def wider_beats(
    choice: Choice, step: Windowed, source: Value, result: Value, sweep: Sweep, busy: int = 0
) -> list[Choice]:
    """Where `choice` waits for its input, the same with several pixels in a beat.

    The window must move by whole beats, so that each tap always reads the same pixel of one.
    A layer that does not read in every cycle is `busy` for so many.
    """
    height, width, channels = source.shape
    if sweep.lanes != channels or choice.cycles > height * width:
        return []
    loops, (runs, part) = _loops(step, source, result, sweep), _abreast(step, sweep)
    moves = {
        _COLUMN: step.stride[1] * runs,
        _RUN_COLUMN: step.run_stride[1] * part,
        _KERNEL_COLUMN: step.dilation[1] * sweep.taps[1],
    }
    move = math.gcd(*(pixels for loop, pixels in moves.items() if loops.get(loop, 1) > 1))
    found = [choice]
    for pixels in range(2, min(width, _MOST_BEAT_PIXELS) + 1):
        cycles = max(busy, math.prod(loops.values()), height * ceil_div(width, pixels))
        if move % pixels == 0 and cycles < found[-1].cycles:
            found.append(replace(choice, cycles=cycles, beat_pixels=pixels))
    return found[1:]


def pixel_lanes(value: Value) -> list[int]:
    """The lanes of beats with several whole pixels of an image."""
    height, width, channels = (1, 1, 1, *value.shape)[-3:]
    most = min(width, _MOST_BEAT_PIXELS) if height > 1 else 1
    return [pixels * channels for pixels in range(2, most + 1)]


def kernel_steps(kernel: Pair, taps: Pair) -> int:
    return ceil_div(kernel[0], taps[0]) * ceil_div(kernel[1], taps[1])


def seen_range(step: Windowed, source: Value, result: Value) -> Range:
    return range_in_window(step, source.shape, result.shape, source.range)


def sliding_head(
    step: Windowed, source: Value, result: Value, sweep: Sweep, fill: int
) -> tuple[Head, Layout, int]:
    """The head, the layout of its input and its firings per frame."""
    parts = sweep.beat_pixels
    layout = Layout(source.size, source.shape[2], sweep.lanes)
    if parts > 1:
        layout = Layout.of_tensor(source.shape, sweep.lanes * parts)
    pixel, line = ceil_div(source.shape[2], sweep.lanes), layout.beats // source.shape[0]
    loops, abreast = _loops(step, source, result, sweep), ((1, 1), _abreast(step, sweep))
    counts = tuple(loops.values())
    windows = [((0, 0), divmod(pixel, step.run[1])) for pixel in range(sweep.pixels)]
    taps = list(itertools.product(windows, itertools.product(*map(range, sweep.taps))))

    def strides(by_loop: dict[int, int]) -> tuple[int, ...]:
        return tuple(by_loop.get(loop, 0) for loop in loops)

    positions, bounds = [], []
    for axis, (outer, middle, inner) in enumerate(
        [(_ROW, _RUN_ROW, _KERNEL_ROW), (_COLUMN, _RUN_COLUMN, _KERNEL_COLUMN)]
    ):
        dilation, parallel = step.dilation[axis], sweep.taps[axis]
        stride, in_run, (runs, part) = step.stride[axis], step.run_stride[axis], abreast[axis]
        position = Bound(
            strides({outer: stride * runs, middle: in_run * part, inner: parallel * dilation}),
            tuple(
                window[axis][0] * stride
                + window[axis][1] * in_run
                + tap[axis] * dilation
                - step.padding[axis]
                for window, tap in taps
            ),
            source.shape[axis],
        )
        # Taps and windows that do not divide the kernel or the row run past its edge.
        in_row = Bound(
            strides({outer: runs}),
            tuple(window[axis][0] for window, _ in taps),
            result.shape[axis] // step.run[axis],
        )
        in_kernel = Bound(
            strides({inner: parallel}), tuple(tap[axis] for _, tap in taps), step.kernel[axis]
        )
        positions.append(position)
        bounds += [bound for bound in (position, in_row, in_kernel) if can_fail(bound, counts)]

    rows, columns = positions
    within_pixel = strides({_BLOCK: loops[_BEAT], _BEAT: 1})
    address = Coordinate(
        tuple(
            y * line + x // parts * pixel + beat
            for y, x, beat in zip(rows.strides, columns.strides, within_pixel, strict=True)
        ),
        tuple(
            y * line + x // parts * pixel for y, x in zip(rows.starts, columns.starts, strict=True)
        ),
    )
    scan = Scan(layout.beats, counts, address, tuple(bounds), sweep.passes.skipped)
    span = [(size - 1) * gap for size, gap in zip(step.kernel, step.dilation, strict=True)]
    likely = (
        (span[0] + step.stride[0] - 1) * line + (span[1] + 2 * sweep.pixels) // parts * pixel + 4
    )
    likely += line * (sweep.passes.count > 1)
    seen = shape_of(seen_range(step, source, result))
    part_of = tuple(x % parts for x in columns.starts) if parts > 1 else ()
    head = scanning_head(
        scan, shape_of(source.range), seen, sweep.lanes, fill, likely, parts=parts, part_of=part_of
    )
    return head, layout, scan.reads


def scanning_head(
    scan: Scan,
    source: Shape,
    result: Shape,
    lanes: int,
    fill: int,
    likely_depth: int,
    *,
    parts: int = 1,
    part_of: tuple[int, ...] = (),
) -> Head:
    """A window, unless the scan needs no buffer."""
    if _in_order(scan) and source == result and parts == 1:
        return JoinSpec(widths=(lanes * source.width,), repeats=(1,))
    return WindowSpec(
        scan=scan,
        source=source,
        result=result,
        lanes=lanes,
        fill=fill if scan.bounds else 0,
        depth=ring_depth(likely_depth),
        parts=parts,
        part_of=part_of,
    )


def can_fail(bound: Bound, counts: tuple[int, ...]) -> bool:
    low, high = bound.extent(counts)
    return low + min(bound.starts) < 0 or high + max(bound.starts) >= bound.limit


def _abreast(step: Windowed, sweep: Sweep) -> Pair:
    """Of the windows that are read at once: how many runs, and how many of each run."""
    return ceil_div(sweep.pixels, step.run[1]), min(sweep.pixels, step.run[1])


def _loops(step: Windowed, source: Value, result: Value, sweep: Sweep) -> dict[int, int]:
    runs, part = _abreast(step, sweep)
    loops = {
        _ROW: result.shape[0] // step.run[0],
        _RUN_ROW: step.run[0],
        _COLUMN: ceil_div(result.shape[1] // step.run[1], runs),
        _RUN_COLUMN: step.run[1] // part,
        _BLOCK: sweep.blocks,
        _FOLD: sweep.folds,
        _KERNEL_ROW: ceil_div(step.kernel[0], sweep.taps[0]),
        _KERNEL_COLUMN: ceil_div(step.kernel[1], sweep.taps[1]),
        _BEAT: ceil_div(source.shape[2], sweep.lanes) // sweep.blocks,
    }
    if sweep.passes.count > 1:
        loops = {_ROW: 0, _KERNEL_ROW: 0} | loops
    return {loop: n for loop, n in loops.items() if n > 1 or loop not in (_RUN_ROW, _RUN_COLUMN)}


def _in_order(scan: Scan) -> bool:
    """Whether every beat is read once, as it comes."""
    if scan.bounds or scan.address.starts != (0,) or scan.reads != scan.beats:
        return False
    return all(
        count == 1 or stride == math.prod(scan.counts[level + 1 :])
        for level, (count, stride) in enumerate(zip(scan.counts, scan.address.strides, strict=True))
    )
