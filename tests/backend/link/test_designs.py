"""The link around cores of every shape of port."""

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.cli.output.text import describe_board_run
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.primitives import Reduction
from hwgen.integer.range import Range
from hwgen.mapping.devices.board import load_board
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import PortStyle
from tests.backend.link.conftest import emit, random_inputs, tiny_program
from tests.backend.link.line import faulty_line

INT8 = Range(-128, 127)


def test_the_chip_counts_the_latency_that_simulation_measures(tiny, board):
    with hwgen.HostLink(tiny, board.port, timeout=20) as link:
        result = link.run(random_inputs(tiny_program(), 300))  # the sequence number wraps
    assert result.retries == 0
    assert result.cycles_exact
    latency = map_program(tiny_program(), Goal(multipliers=1)).latency
    assert set(result.cycles) == {latency}
    assert f"Counted on the chip: latency {latency:,} cycles" in describe_board_run(result)


def test_the_link_works_at_the_boards_baud_rate(tiny):
    with hwgen.VirtualBoard(tiny, real_baud=True) as board:
        with hwgen.HostLink(tiny, board.port, timeout=20) as link:
            assert link.run(random_inputs(tiny_program(), 3)).retries == 0


def test_a_folder_for_a_board_is_served_through_its_wrapper(tmp_path):
    program, inputs = tiny_program(), random_inputs(tiny_program(), 3)
    design = map_program(program, Goal(multipliers=1, clock_mhz=24))
    emit_design(design, program.prologue, tmp_path, name="net", board=load_board("icebreaker"))
    with hwgen.VirtualBoard(tmp_path) as board:
        with hwgen.HostLink(tmp_path, board.port, timeout=20) as link:
            result = link.run(inputs)
    assert (result.retries, set(result.cycles)) == (0, {design.latency})

    system = tmp_path / "board/net_system.v"
    system.write_text(system.read_text().replace(".uart_rx(uart_rx)", ".uart_rx(1'b1)"))
    with hwgen.VirtualBoard(tmp_path) as board, pytest.raises(hwgen.CheckError):
        hwgen.HostLink(tmp_path, board.port, timeout=0.1)


def test_large_frames_go_in_chunks_as_the_core_needs_them(tmp_path):
    """Two inputs in step, an output that flows meanwhile, one that ends early, and a slow one."""
    builder = ProgramBuilder()
    a, b = (builder.input(name, (37, 41, 3), INT8) for name in "ab")
    small = builder.input("small", (1, 1, 3), Range(0, 1000))
    total = builder.elementwise([a, b], lambda x, y: x - y, name="difference")
    slow = builder.conv(a, np.random.default_rng(0).integers(-9, 9, (2, 1, 1, 3)), name="slow")
    peak = builder.pool(slow, Reduction.MAX, name="peak", kernel=(2, 2), stride=(2, 2))
    program = builder.finish(total, small, peak)
    ports = PortStyle(input_width=64, output_width=96, reset_low=True)
    emit(program, tmp_path, Goal(multipliers=1, ports=ports))
    data = random_inputs(program, 1)
    with hwgen.VirtualBoard(tmp_path) as board, faulty_line(board.port) as line:
        with hwgen.HostLink(tmp_path, line.port, timeout=20) as link:
            clean = link.run(data)
            line.arm(to_board={3000: lambda byte: []})
            assert link.run(data).retries == 1
            line.arm(to_host={3000: lambda byte: [byte ^ 4]})
            assert link.run(data).retries == 1
    assert clean.retries == 0
    assert (clean.cycles, clean.cycles_exact) == (None, False)
    assert list(describe_board_run(clean))[1:] == [
        "The chip cannot time frames that travel in chunks. `hwgen sim` measures the latency."
    ]


def test_video_ports_and_a_core_that_is_slower_than_the_line(tmp_path):
    builder = ProgramBuilder()
    image = builder.input("image", (7, 5, 3), INT8)
    weights = np.random.default_rng(0).integers(-127, 128, (41, 3, 3, 3))
    features = builder.rescale(builder.conv(image, weights, name="conv"), name="conv", shift=9)
    program = builder.finish(features, image)
    ports = PortStyle(input_width=48, output_width=32, framing="video")
    design = emit(program, tmp_path, Goal(multipliers=1, ports=ports))
    with hwgen.VirtualBoard(tmp_path) as board:
        with hwgen.HostLink(tmp_path, board.port, timeout=20) as link:
            result = link.run(random_inputs(program, 3))
    assert result.retries == 0
    assert set(result.cycles) == {design.latency}
