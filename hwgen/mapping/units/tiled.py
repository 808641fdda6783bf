"""A convolution that makes several pixels of a row at once, with fewer products."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial

import numpy as np
from amaranth import signed

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.layer import Yield
from hwgen.gateware.loops import ONE_PASS
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.pick import PickSpec
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.streams import Core
from hwgen.gateware.tiles import TransformSpec, UntileSpec
from hwgen.integer.primitives import Conv
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.arrays import Operands
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import counter_area, estimate
from hwgen.mapping.finishing import Finisher
from hwgen.mapping.folding import Folding
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, RomPlan, divisors, shape_of, useful_factors
from hwgen.mapping.units.row_passes import in_passes, row_passes, row_sums
from hwgen.mapping.units.sliding import Sweep, sliding_head
from hwgen.mapping.units.weights import Extent, Weights, matvec_of, weight_roms
from hwgen.mapping.winograd import Tile, tile_sizes
from hwgen.support.wording import counted

_FEWEST_PRODUCTS = 4
"""At each place of a tile. Fewer do not pay for the transforms."""

_LEAVING_SHARE = 4
"""A slow rescaler is small, but may only take this part of a tile's time: the next layer waits."""

_WIDEST_VALUES = 16


def tile_obstacle(conv: Conv, seen: Range, wanted: Folding) -> str | None:
    """Why a convolution of `seen` values can have no tiles, or not those that are `wanted`."""
    sizes = tile_sizes(conv.kernel[1])
    if conv.loaded:
        return "its weights are loaded, and tiles are as wide as the weights make them"
    if conv.format:
        return f"its weights are stored as {conv.format.name}, and those of tiles are sums"
    if conv.groups > 1:
        return f"it has {conv.groups} groups, and tiles need one"
    if (conv.stride[1], conv.dilation[1], conv.run[1]) != (1, 1, 1):
        return "it skips columns, by a stride, a dilation or because the next layer does"
    if not sizes:
        return f"its kernel has {counted(conv.kernel[1], 'column')}, and tiles need 2 to 5"
    if max(seen.bits, int(abs(conv.weights.astype(np.int64)).max()).bit_length()) > _WIDEST_VALUES:
        return f"its values or weights have more than {_WIDEST_VALUES} bits"
    if wanted.tile not in (None, *sizes):
        return f"its kernel allows tiles of {' or '.join(map(str, sizes))} pixels"
    if wanted.pixels or wanted.kernel_columns or wanted.digit_bits:
        return "a tile does not go with pixels, kernel_columns or digit_bits"
    return None


class TiledConv:
    """Each place of a tile is a group of its own, whose kernel has one column.

    The first beat of output channels is added, and has weights of zero. It measures what a paired
    array leaves in all sums, at less cost than a row of multipliers for that.
    """

    def __init__(
        self, conv: Conv, source: Value, output: Value, seen: Range, finisher: Finisher, pixels: int
    ) -> None:
        self._conv, self._source, self._output = conv, source, output
        self._seen, self._finisher = seen, finisher
        self._tile = Tile(pixels, conv.kernel[1])
        self._tiles = ceil_div(output.shape[1], pixels)
        outputs, rows, _, inputs = conv.weights.shape
        self._size = Extent(self._tile.places, outputs, rows, 1, inputs)
        self._weights = cache(self._with_baseline)

    def choices(self, wanted: Folding) -> Iterator[Choice]:
        size, (height, width, channels) = self._size, self._source.shape
        useful = {
            "outputs": sorted(
                {*useful_factors(size.outputs + 1)[:-1], *divisors(size.outputs + 2)[:-1]}
            ),
            "kernel_rows": useful_factors(size.kernel_rows),
            "inputs": useful_factors(size.inputs),
        }
        factors = (
            [factor] if (factor := getattr(wanted, name)) else own for name, own in useful.items()
        )
        orders = dict.fromkeys([ONE_PASS, row_passes(self._conv, self._source, self._output)])
        for (outputs, rows, inputs), passes in itertools.product(
            itertools.product(*factors), orders
        ):
            if min(rows, passes.count) > 1:
                continue
            fold = Extent(size.groups, outputs, rows, 1, inputs)
            folds, steps, _ = self._loops(fold, passes.count)
            worthwhile = wanted.tile or (
                fold.terms > 1 and outputs * fold.terms >= _FEWEST_PRODUCTS
            )
            if worthwhile and steps >= self._tile.pixels:
                busy = self._output.shape[0] * self._tiles * folds * steps * passes.count
                cycles = max(busy, arriving := height * width * ceil_div(channels, inputs))
                products = self._tile.pixels * self._conv.kernel[1] * outputs * fold.terms
                order = f"in tiles of {self._tile.pixels} pixels"
                choice = Choice(
                    cycles, products, products, (fold, 1), order, tile=self._tile.pixels
                )
                yield in_passes(choice, passes, busy, arriving) if passes.count > 1 else choice

    @cached_property
    def operands(self) -> Operands:
        weights = np.append(np.unique(self._transformed), 0)
        return replace(Operands.of_weights(self._spreading.result, weights), baseline=True)

    def plan(self, choice: Choice, array: MultiplyArray, technology: Technology) -> Plan:
        """Without its summary and its foldings."""
        (fold, _), conv, tile = choice.folding, self._conv, self._tile
        (height, _, channels), passes = self._output.shape, choice.passes
        folds, steps, lanes = self._loops(fold, passes.count)
        fill = self._seen.nearest(conv.fill)
        reach = replace(
            conv,
            kernel=(conv.kernel[0], tile.places),
            stride=(conv.stride[0], tile.pixels),
            fill=fill,
        )
        tiled = replace(self._output, shape=(height, self._tiles, channels))
        sweep = Sweep(fold.inputs, 1, folds, (fold.kernel_rows, tile.places), passes=passes)
        head, layout, firings = sliding_head(reach, self._source, tiled, sweep, fill)
        matvec = matvec_of(
            array,
            technology,
            taps=fold.kernel_rows,
            groups=tile.places,
            words=folds * steps * passes.count,
            passes=passes,
            repeats=self._tiles if passes.count > 1 else 1,
            sum_bits=self._finisher.sum_bits(conv.bias) + self._shift,
        )
        spreading = replace(self._spreading, rows=fold.kernel_rows, channels=fold.inputs)
        beats = ceil_div(channels, lanes)
        pace = max(1, folds * steps // (tile.pixels * beats * _LEAVING_SHARE))
        result = signed(matvec.sum_bits - self._shift)
        finish = self._finisher.build(result, lanes, pace, conv.bias, technology)
        untile, offsets = self._untile(fold, matvec, lanes, finish.pace, technology)
        words = partial(self._weights(lanes).words, fold, array, passes=passes.count)
        summing = self._gathering(matvec, steps, lanes)
        if passes.count > 1:
            skipped = np.zeros((untile.beats * tile.pixels, lanes), np.int64)
            if passes.skipped:
                sums = self._of_padding(passes.skipped, fold, array, lanes)
                skipped = self._in_beats(sums, fold, lanes)
            cores, roms = row_sums(untile.source, passes, self._tiles, skipped, technology)
            summing, offsets = summing + cores, offsets + roms
        return Plan(
            summary="",
            inputs=(layout,),
            output=Layout(self._output.size, channels, lanes),
            bits=self._output.range.bits,
            head=head,
            cores=(spreading, matvec, *summing, untile, finish.core),
            roms=(*weight_roms(matvec, words), *offsets, *finish.roms),
            firings=firings,
            yields=Yield(
                folds=self._tiles,
                steps=folds * steps,
                beats=tile.pixels * beats,
                last_beats=untile.last_pixels * beats,
                passes=passes,
                sums=self._tiles * (passes.count > 1),
            ),
            spacing=finish.pace,
            multipliers=choice.multipliers,
            macs=self._output.size // channels * conv.weights.size,
        )

    def _gathering(self, matvec: MatVecSpec, steps: int, lanes: int) -> list[Core]:
        """From the products at all places to beats of `lanes` channels of one pixel."""
        tile, bits, shape = self._tile, matvec.sum_bits, signed(matvec.sum_bits)
        order = np.arange(matvec.sums).reshape(tile.places, -1, lanes).swapaxes(0, 1)
        origins, beats = tuple(order.ravel().tolist()), len(order)
        return [
            AccumulatorSpec(shape=shape, lanes=matvec.sums, steps=steps),
            PickSpec(source=shape, result=shape, lanes=matvec.sums, origins=origins),
            SerializerSpec(
                width=tile.places * lanes * bits, beats=beats, pace=tile.pixels, last_beats=beats
            ),
            TransformSpec(
                source=shape,
                places=tile.places,
                channels=lanes,
                network=tile.outputs,
                most_bits=bits,
            ),
            SerializerSpec(width=lanes * bits, beats=tile.pixels, last_beats=tile.pixels),
        ]

    def _untile(
        self, fold: Extent, matvec: MatVecSpec, lanes: int, pace: int, technology: Technology
    ) -> tuple[UntileSpec, list[RomPlan]]:
        """Its offsets take out the array's excess, which differs from pixel to pixel."""
        tile, (_, width, channels) = self._tile, self._output.shape
        excess = self._weights(lanes).excess(fold, matvec.array).reshape(tile.places, -1)
        half = 1 << (matvec.sum_bits - 1)
        offsets = (half - tile.output_matrix.astype(object) @ excess) % (2 * half) - half
        offsets = self._in_beats(offsets, fold, lanes)
        spec = UntileSpec(
            source=signed(matvec.sum_bits),
            lanes=lanes,
            beats=len(offsets) // tile.pixels,
            used_beats=ceil_div(channels, lanes),
            pixels=tile.pixels,
            tiles=self._tiles,
            last_pixels=(width - 1) % tile.pixels + 1,
            offset=Field.holding(offsets),
            shift=self._shift,
            thirds=tile.scale % 3 == 0,
            lag=fold.outputs // lanes * tile.pixels - 1,
            pace=pace,
        )
        spec = replace(spec, style=technology.ram(spec.words, lanes * spec.result.width)[0])
        contents = f"the offset of a pixel in {counted(lanes, 'channel')}, from the lowest bits up"
        fill = partial(pack_words, [spec.offset], [offsets])
        rom = RomPlan("offsets", len(offsets), lanes * spec.offset.width, contents, fill)
        return spec, [rom] if rom.width else []

    def _of_padding(self, rows: int, fold: Extent, array: MultiplyArray, lanes: int) -> np.ndarray:
        """What the kernel's last `rows` make of padding, besides what the baseline takes out."""
        tile, kernel = self._tile, self._conv.weights.astype(np.int64)
        totals = np.pad(kernel[:, kernel.shape[1] - rows :].sum(axis=(1, 2, 3)), (lanes, 0))
        excess = self._weights(lanes).of_padding(rows, 0, fold, array).reshape(tile.places, -1)
        return tile.output_matrix @ excess + tile.scale * self._conv.fill * totals

    @staticmethod
    def _in_beats(constants: np.ndarray, fold: Extent, lanes: int) -> np.ndarray:
        """From (pixels, channels) to the order in which a tile's sums come."""
        pixels, channels = constants.shape
        whole = np.pad(constants, ((0, 0), (0, -channels % fold.outputs)), "edge")
        return whole.reshape(pixels, -1, lanes).swapaxes(0, 1).reshape(-1, lanes)

    def _loops(self, fold: Extent, passes: int) -> tuple[int, int, int]:
        """Folds of outputs, steps per sum, and the lanes that take the sums away in that time."""
        size, values = self._size, fold.outputs * self._tile.pixels
        steps = ceil_div(size.kernel_rows, fold.kernel_rows) * ceil_div(size.inputs, fold.inputs)
        steps //= passes
        lanes = next((n for n in divisors(fold.outputs) if values <= n * steps), fold.outputs)
        return ceil_div(size.outputs + lanes, fold.outputs), steps, lanes

    @property
    def _shift(self) -> int:
        return (self._tile.scale & -self._tile.scale).bit_length() - 1

    @cached_property
    def _spreading(self) -> TransformSpec:
        tile, source = self._tile, shape_of(self._seen)
        return TransformSpec(source=source, places=tile.places, channels=1, network=tile.inputs)

    @cached_property
    def _transformed(self) -> np.ndarray:
        return self._tile.weights(self._conv.weights.astype(np.int64))

    def _with_baseline(self, lanes: int) -> Weights:
        weights = np.pad(self._transformed, ((0, 0), (lanes, 0), (0, 0), (0, 0)))
        return Weights(weights, replace(self._size, outputs=self._size.outputs + lanes))


_transform_cost = lru_cache(maxsize=1024)(TransformSpec.cost)


@estimate.register
def _transform(spec: TransformSpec, technology: Technology) -> Area:
    return technology.area(_transform_cost(spec))


@estimate.register
def _untile(spec: UntileSpec, technology: Technology) -> Area:
    store = technology.ram(spec.words, spec.lanes * spec.result.width)[1]
    counters = counter_area(spec.beats, spec.pixels) * 4 + counter_area(spec.tiles, spec.pace)
    return technology.area(spec.cost()) + store + counters + Area(8, 8)
