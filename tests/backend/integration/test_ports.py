"""Chosen widths, framing and reset polarity."""

import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from cocotb_test.simulator import Verilator
from cocotb_tools.check_results import get_results

from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.backend.toolchain import simulation_environment
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import PortStyle
from hwgen.support.errors import InputError
from tests.backend.integration.conftest import STYLES, image_program, sources
from tests.mapping.checks import INT8, check_rtl, layer

DRIVER = "tests.backend.integration.axi_driver"


@pytest.mark.parametrize("name", STYLES)
def test_cocotbext_axi_with_wrong_frames_and_resets(cores, name, tmp_path):
    check_with_axi_driver(*cores[name], name, tmp_path)


def check_with_axi_driver(folder, design, name, tmp_path, driver=DRIVER, tests=3):
    codes = synthetic_frames(design.program, 3, 0, extremes=False)
    codes |= execute(design.program, codes)
    inputs, outputs = (
        codes[port.port.value].reshape(3, -1, port.layout.row).astype(np.int8)
        for port in design.inputs + design.outputs
    )
    np.savez(tmp_path / "frames.npz", inputs=inputs, outputs=outputs)
    assert run_cocotb(folder, f"{name}_top", sources(folder), driver, tmp_path) == (tests, 0)


def run_cocotb(folder, top, verilog, driver, tmp_path):
    """How many of the driver's tests ran, and how many failed."""
    simulator = Verilator(
        toplevel=top,
        module=driver,
        verilog_sources=verilog,
        sim_build=str(tmp_path),
        timescale="1ns/1ns",
        plus_args=[f"+frames={tmp_path / 'frames.npz'}", f"+folder={folder}"],
        compile_args=["--no-public-flat-rw", "--public-depth", "1", "--output-split", "0"],
        make_args=["OPT_FAST=-O0", "VM_PARALLEL_BUILDS=0", f"PYTHON3={sys.executable}"],
    )
    with mock.patch.dict(os.environ, simulation_environment(), clear=True):
        return get_results(Path(simulator.run()))


@pytest.mark.parametrize(
    "style",
    [
        PortStyle(input_width=40, output_width=8, framing="video", reset_low=True),
        PortStyle(input_width=8, output_width=128, framing="none"),
    ],
)
def test_timing_stays_exact(style, tmp_path):
    builder = ProgramBuilder("net")
    image, row = builder.input("image", (3, 4, 3), INT8), builder.input("row", (1, 1, 7), INT8)
    results = layer(builder, image, "conv", 5, (1, 2)), layer(builder, row, "dense", 3), image
    design = check_rtl(builder.finish(*results), Goal(multipliers=16, ports=style), tmp_path)
    assert {port.width for port in design.inputs} == {style.input_width}
    assert {port.width for port in design.outputs} == {style.output_width}


def test_a_narrow_port_saves_the_multipliers_that_it_cannot_feed():
    free, narrow = (
        map_program(image_program(), Goal(multipliers=24, ports=PortStyle(input_width=width)))
        for width in (None, 8)
    )
    assert free.interval < narrow.interval == 45
    assert narrow.multipliers < free.multipliers


def test_a_width_that_splits_a_value_is_refused():
    with pytest.raises(InputError, match="--output-width 16"):
        map_program(image_program(), Goal(ports=PortStyle(output_width=12)))
