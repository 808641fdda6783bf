"""Convolutions in Winograd tiles."""

from dataclasses import replace

import numpy as np
import pytest

from hwgen.backend.simulation import simulate
from hwgen.gateware.arrays import CrossedArray, PlainArray
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.winograd import Tile, tile_sizes
from hwgen.support.errors import InputError
from tests.mapping.checks import INT8, check_rtl, layer
from tests.mapping.test_arrays import cores, one_layer


def through(network, values):
    for level in network:
        values = [sum(values[place] * factor for place, factor in node) for node in level]
    return np.array(values)


@pytest.mark.parametrize(
    ("columns", "pixels"), [(columns, n) for columns in range(1, 8) for n in tile_sizes(columns)]
)
def test_a_tile_gives_a_multiple_of_the_correlation(columns, pixels):
    tile, random = Tile(pixels, columns), np.random.default_rng(0)
    row, kernel = random.integers(-128, 128, tile.places), random.integers(-128, 128, columns)
    products = through(tile.inputs, row) * tile.weights(kernel.reshape(1, 1, -1, 1)).ravel()
    expected = tile.scale * np.correlate(row, kernel)
    np.testing.assert_array_equal(through(tile.outputs, products), expected)
    np.testing.assert_array_equal(tile.output_matrix @ products, expected)


def test_tiled_layers_are_exact_and_on_time(tmp_path):
    """With ragged rows, channels and kernels, and with no cycle to spare."""
    builder = ProgramBuilder()
    x = layer(builder, builder.input("x", (5, 11, 5), INT8), "four", 7, (3, 3), padding=(1, 1))
    x = layer(builder, x, "two", 4, (2, 3), stride=(2, 1))
    x = layer(builder, x, "tight", 3, (1, 5), padding=(0, 2))
    sums = builder.conv(x, np.arange(-9, 9).reshape(3, 1, 2, 3), name="levels")
    program = builder.finish(builder.threshold(sums, [-200, 0, 150], name="levels"))
    foldings = {
        "four": Folding(inputs=2, outputs=4, kernel_rows=2, tile=4),
        "two": Folding(inputs=1, outputs=1, kernel_rows=1, tile=2),
        "tight": Folding(inputs=2, outputs=3, tile=2),
        "levels": Folding(inputs=1, outputs=2, tile=3),
    }
    design = check_rtl(program, Goal(foldings=foldings), tmp_path, samples=4)
    arrays = [type(cores(design, name)[1].array) for name in ("four", "two")]
    assert arrays == [CrossedArray, PlainArray]
    assert simulate(tmp_path, samples=4, stalls=0.2, resets=6).mismatches == 0


def test_tiles_are_chosen_where_dsp_blocks_are_short():
    program = one_layer((8, 16, 32), 32, (3, 3), padding=(1, 1))
    goal = Goal(fastest=True, max_dsp=60, max_logic=8000)
    tiled = map_program(program, goal)
    plain = map_program(program, replace(goal, foldings={"conv": Folding(pixels=1)}))
    assert tiled.latency < 0.8 * plain.latency
    assert program.macs <= tiled.multipliers * tiled.interval < 1.2 * program.macs


@pytest.mark.parametrize(
    ("kernel", "options", "folding", "problem"),
    [
        ((3, 3), {"groups": 2}, Folding(tile=2), "it has 2 groups"),
        ((3, 3), {"stride": (2, 2)}, Folding(tile=2), "it skips columns"),
        ((3, 1), {}, Folding(tile=2), "its kernel has 1 column"),
        ((3, 3), {}, Folding(tile=3), "tiles of 2 or 4 pixels"),
        ((3, 3), {}, Folding(tile=2, pixels=2), "does not go with pixels"),
    ],
)
def test_tiles_that_cannot_be_built_are_refused(kernel, options, folding, problem):
    with pytest.raises(InputError, match=f"'conv' cannot have tile.*{problem}"):
        map_program(one_layer((6, 6, 4), 4, kernel, **options), Goal(foldings={"conv": folding}))
