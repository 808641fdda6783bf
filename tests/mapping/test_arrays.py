"""The mapper's choice among multiply arrays, and whole designs that use them."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth import signed

from hwgen.backend.simulation import simulate
from hwgen.gateware.arrays import MixedArray, PackedArray, PairedArray, PlainArray
from hwgen.gateware.arrays.serial import SerialArraySpec
from hwgen.gateware.products import SplitProduct
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.arrays import Operands, cheapest_array
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.serial import SerialMatrix
from hwgen.support.errors import InputError
from tests.mapping.checks import INT8, check_rtl, layer

ANY_INT8 = Operands.of_weights(signed(8), np.arange(-127, 128))


def one_layer(shape, outputs, *kernel, **options):
    builder = ProgramBuilder()
    x = builder.input("x", shape, INT8)
    return builder.finish(layer(builder, x, "conv", outputs, *kernel, **options))


def cores(design, name="conv"):
    (stage,) = (stage for stage in design.stages if stage.name == name)
    return stage.blueprint.parameters["cores"]


@pytest.mark.parametrize(
    ("family", "operands", "outputs", "kind", "blocks"),
    [
        ("ecp5", ANY_INT8, 16, PairedArray, 68),
        ("ice40", ANY_INT8, 16, PlainArray, 64),
        ("gowin", ANY_INT8, 16, PairedArray, 34),
        ("xilinx7", ANY_INT8, 16, PackedArray, 64),
        ("ecp5", ANY_INT8, 1, PlainArray, 8),
        ("ecp5", Operands(signed(9), signed(9)), 16, PlainArray, 128),
    ],
)
def test_eight_inputs_take_the_array_that_suits_the_family(family, operands, outputs, kind, blocks):
    array = cheapest_array(operands, 8, outputs, TECHNOLOGIES[family])
    assert (type(array), TECHNOLOGIES[family].area(array.cost()).dsp) == (kind, blocks)


def test_a_budget_of_multipliers_takes_about_half_as_many_blocks():
    design = map_program(one_layer((8, 8, 32), 32, (3, 3)), Goal(multipliers=64))
    assert design.multipliers == 64
    assert design.area.dsp <= 40


@pytest.mark.parametrize("blocks", [20, 45])
def test_one_layer_uses_nearly_all_blocks_and_logic_for_the_rest(blocks):
    goal = Goal(multipliers=128, max_dsp=blocks, foldings={"conv": Folding(inputs=16, outputs=8)})
    design = map_program(one_layer((4, 4, 64), 16), goal)
    assert isinstance(cores(design)[0].array, MixedArray)
    assert blocks - 9 < design.area.dsp <= blocks


def test_serial_adders_are_chosen_where_they_are_cheapest():
    program, goal = one_layer((8, 8, 32), 32), Goal(interval=64 * 20, max_dsp=0)
    serial, folded = (map_program(program, replace(goal, unroll=u)) for u in (None, False))
    assert isinstance(cores(serial)[0], SerialArraySpec)
    assert not isinstance(cores(folded)[0], SerialArraySpec)
    assert serial.area.logic_cells < 0.8 * folded.area.logic_cells
    assert serial.multipliers == -(-program.macs // serial.interval)


@pytest.mark.parametrize(("shape", "limit"), [((27, 16), 127), ((16, 48), 7), ((36, 8), 1)])
def test_the_guess_of_serial_adders_is_near_what_the_search_finds(shape, limit):
    matrix = np.random.default_rng(5).integers(-limit, limit + 1, shape)
    spec = SerialMatrix(matrix, signed(8)).array(np.arange(len(matrix))[None], 1, 20)
    assert spec.adders == pytest.approx(len(spec.wiring().adders), rel=0.12)


@pytest.mark.parametrize(
    ("outputs", "groups", "folding", "problem"),
    [
        (8, 2, Folding(digit_bits=1), "it has 2 groups"),
        (8, 1, Folding(digit_bits=9), "a digit has 1 to 8 bits"),
        (8, 1, Folding(digit_bits=1, outputs=4), "all 8 outputs of one pixel"),
        (400, 1, Folding(digit_bits=1), "25,600 weights, and the limit is 20,000"),
    ],
)
def test_serial_adders_that_cannot_be_built_are_refused(outputs, groups, folding, problem):
    with pytest.raises(InputError, match=f"'conv' cannot have digit_bits.*{problem}"):
        map_program(one_layer((2, 2, 64), outputs, groups=groups), Goal(foldings={"conv": folding}))


def test_layers_with_each_array_are_exact_and_on_time(tmp_path):
    builder = ProgramBuilder()
    x = layer(builder, builder.input("x", (4, 4, 5), INT8), "paired", 7, (3, 3), padding=(1, 1))
    x = layer(builder, x, "bits", 3, (3, 2), padding=(1, 0))
    program = builder.finish(layer(builder, x, "digits", 4))
    foldings = {
        "paired": Folding(inputs=3, outputs=4, kernel_rows=1, kernel_columns=3),
        "bits": Folding(inputs=4, kernel_rows=2, kernel_columns=2, digit_bits=1),
        "digits": Folding(inputs=3, digit_bits=4),
    }
    design = check_rtl(program, Goal(foldings=foldings), tmp_path, samples=4)
    assert isinstance(cores(design, "paired")[0].array, PairedArray)
    assert [cores(design, name)[0].digit_bits for name in ("bits", "digits")] == [1, 4]
    assert simulate(tmp_path, samples=4, stalls=0.2, resets=6).mismatches == 0


def test_a_rescaler_with_two_wide_factors_takes_one_block():
    goal = Goal(foldings={"conv": Folding(inputs=64, outputs=1)})
    design = map_program(one_layer((4, 4, 64), 16), goal)
    product = cores(design)[-1].product
    assert isinstance(product, SplitProduct)
    assert min(product.source.width, product.stored_bits) > 18
    assert design.area.dsp == 64 + 1
