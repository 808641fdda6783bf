"""Baud rates, SPI and its C driver, overlapped transfers, and boards of version 1."""

import json
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import periphery
import pytest
import serial

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.backend.emit.board import goal_on_board
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.file import load_program
from hwgen.integer.golden import execute
from hwgen.integer.range import Range
from hwgen.mapping.devices.board import load_board
from hwgen.mapping.devices.link_rate import link_baud, with_link
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import PortStyle
from hwgen.steps.architecture import map_design
from tests.backend.link.conftest import random_inputs
from tests.backend.link.line import faulty_line
from tests.mapping.engine.test_folder import mlp

HERE = Path(__file__).parent
INT8 = Range(-128, 127)


@pytest.mark.parametrize(
    ("board", "link", "mhz", "baud"),
    [
        ("ulx3s-85f", "uart", 80, 3_000_000),
        ("ulx3s-85f", "uart", 50, 2_000_000),
        ("icebreaker", "uart", 24, 3_000_000),
        ("icebreaker", "uart", 48, 6_000_000),
        ("orangecrab-25f", "uart", 80, 115_200),
        ("ulx3s-85f", "spi", 80, 20_000_000),
        ("icebreaker", "spi", 24, 6_000_000),
    ],
)
def test_the_default_rate_is_the_highest_that_bridge_and_clock_hold(board, link, mhz, baud):
    assert link_baud(with_link(load_board(board), link, None), mhz) == baud


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"baud": 9600}, "Add --board"),
        ({"board": "ulx3s-85f", "baud": 6_000_000}, "reaches 3,000,000 baud"),
        ({"board": "ulx3s-85f", "baud": 2_400_000}, "bridge.*cannot make.*--baud 2000000"),
        ({"board": "ulx3s-85f", "baud": 1_250_000}, "bridge.*cannot make.*--baud 1263158"),
        ({"board": "icebreaker", "baud": 4_000_000}, "cannot make 4,000,000.*--baud 3000000"),
        ({"board": "icebreaker", "link": "spi", "baud": 8_000_000}, "up to 6,000,000 bits"),
    ],
)
def test_a_rate_that_cannot_hold_is_refused(tmp_path, options, advice):
    with pytest.raises(hwgen.InputError, match=advice):
        hwgen.emit_rtl("zoo:mlp", tmp_path / "design", **options)


def on_board(program, folder, name, link, mhz, ports=None):
    board = with_link(load_board(name), link, None)
    goal = Goal(multipliers=1, clock_mhz=mhz, ports=ports or PortStyle())
    design = map_program(program, goal_on_board(goal, board, program))
    return emit_design(design, program.prologue, folder, name="net", board=board)


def dense(size, outputs):
    builder = ProgramBuilder()
    weights = np.random.default_rng(0).integers(-127, 128, (outputs, 1, 1, size))
    sums = builder.conv(builder.input("x", (1, 1, size), INT8), weights, name="fc")
    return builder.finish(builder.rescale(sums, name="fc", shift=11))


def c_driver(folder, program, data, port, damaged=-1):
    """The retries. The outputs must be the golden model's."""
    if not (driver := folder / "spi_host").exists():
        flags = ["-std=gnu99", "-Wall", "-Wextra", "-Werror", f"-I{folder}/include"]
        flags += [f'-DIMAGE="{image}"' for image in folder.glob("mem/*.bin")]
        subprocess.run(["cc", *flags, HERE / "spi_host.c", "-o", driver], check=True)

    def frames(arrays):
        return np.hstack([a.reshape(len(a), -1) for a in arrays.values()]).astype("i1").tobytes()

    command = [driver, port, str(len(next(iter(data.values())))), str(damaged)]
    done = subprocess.run(command, input=frames(data), capture_output=True, check=True, timeout=60)
    golden = execute(program, {port.value: data[port.name] for port in program.inputs})
    assert done.stdout == frames({port.name: golden[port.value] for port in program.outputs})
    return int(done.stderr)


def test_the_core_works_while_the_next_frame_travels(tmp_path, monkeypatch):
    """The line and the core each take about 4,500 cycles for a frame."""
    program = dense(128, 23)
    report, data = on_board(program, tmp_path, "ulx3s-85f", "spi", 80), random_inputs(program, 40)
    predicted = 80e6 / report["design"]["link_fps"]
    assert 4000 < predicted < 5500
    with hwgen.VirtualBoard(tmp_path, real_baud=True) as board:
        assert c_driver(tmp_path, program, data, board.port) == 0
        assert board.cycles / 40 == pytest.approx(predicted, rel=0.1)
        assert c_driver(tmp_path, program, data, board.port, damaged=150) == 1

        class Bus:
            """Stands in for Linux's device."""

            def __init__(self, path, mode, max_speed):
                assert (path, mode, max_speed) == ("spidev0.0", 0, 20_000_000)
                self.port = serial.Serial(board.port)
                self.close = self.port.close

            def transfer(self, sent):
                self.port.write(sent)
                return self.port.read(len(sent))

        monkeypatch.setattr(periphery, "SPI", Bus)
        with hwgen.HostLink(tmp_path, "spidev0.0") as link:
            before, result = board.cycles, link.run(data)
        assert (result.retries, set(result.cycles)) == (0, {report["design"]["latency_cycles"]})
        assert (board.cycles - before) / 40 == pytest.approx(predicted, rel=0.1)


def test_an_ice40_takes_large_frames_over_spi_in_chunks(tmp_path):
    builder = ProgramBuilder()
    a, b = (builder.input(name, (37, 41, 3), INT8) for name in "ab")
    program = builder.finish(builder.elementwise([a, b], lambda x, y: (x - y) >> 1, name="half"))
    on_board(program, tmp_path, "icebreaker", "spi", 24, PortStyle(input_width=16, output_width=16))
    assert json.loads((tmp_path / "link.json").read_bytes())["queue_bytes"] == 0
    data = random_inputs(program, 2)
    with hwgen.VirtualBoard(tmp_path) as board:
        assert c_driver(tmp_path, program, data, board.port, damaged=3000) == 1
        with faulty_line(board.port) as line, hwgen.HostLink(tmp_path, line.port) as link:
            line.arm(to_board={100: lambda byte: [byte ^ 4]})
            assert link.run(data).retries == 1


@pytest.fixture(scope="module")
def spi_engine(tmp_path_factory):
    program, board = dense(12, 3), with_link(load_board("tangnano-20k"), "spi", None)
    goal = Goal(architecture="engine", multipliers=2, clock_mhz=27)
    design = map_design(program, goal_on_board(goal, board, program))
    folder = tmp_path_factory.mktemp("spi_engine")
    emit_design(design, program.prologue, folder, name="net", board=board)
    return folder, program


def test_the_c_driver_runs_an_engine_only_once_it_has_loaded_the_image(spi_engine):
    folder, program = spi_engine
    with hwgen.VirtualBoard(folder, start="empty") as served:
        assert c_driver(folder, program, random_inputs(program, 3), served.port) == 0


def test_the_c_driver_loads_a_loadable_design_on_a_board_without_a_flash(tmp_path):
    folder, options = tmp_path / "design", {"board": "orangecrab-25f", "link": "spi", "name": "net"}
    hwgen.emit_rtl(mlp(tmp_path, 3), folder, loadable=True, architecture="stream", **options)
    program = load_program(folder / "model/net.hwg")
    data = random_inputs(program, 3)
    with hwgen.VirtualBoard(folder, start="empty") as served:
        assert c_driver(folder, program, data, served.port) == 0


def test_both_drivers_soon_give_up_an_spi_bus_without_a_board(spi_engine, tmp_path, monkeypatch):
    """A board with SDRAM may take millions of bytes to start, but it sends flags meanwhile."""
    folder, sent = spi_engine[0], []
    bus = SimpleNamespace(
        transfer=lambda data: sent.append(len(data)) or bytes(len(data)), close=int
    )
    monkeypatch.setattr(periphery, "SPI", lambda *_, **__: bus)
    with pytest.raises(hwgen.CheckError, match="Nothing answers"):
        hwgen.HostLink(folder, "spidev0.0")
    assert sum(sent) < 50_000
    program = """
        #include "net_spi.h"
        static size_t sent;
        void exchange(void *context, uint8_t *bytes, size_t count) {
            memset(bytes, 0xff, count);
            sent += count;
        }
        int main(void) {
            net_spi link;
            return net_spi_open(&link, exchange, NULL) != NET_SPI_SILENT || sent > 20000;
        }"""
    command = ["cc", f"-I{folder}/include", "-xc", "-", "-o", tmp_path / "host"]
    subprocess.run(command, input=program, text=True, check=True)
    assert subprocess.run(tmp_path / "host").returncode == 0


def test_a_board_of_version_1_still_works(tmp_path):
    """The archive has the link's Verilog as that version wrote it, with frames of nine chunks."""
    with tarfile.open(HERE / "version1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    x = np.random.default_rng(0).integers(-128, 128, (2, 41, 103, 1))
    with hwgen.VirtualBoard(tmp_path) as board, faulty_line(board.port) as line:
        with hwgen.HostLink(tmp_path, line.port, timeout=20) as link:
            line.arm(to_board={700: lambda byte: [byte ^ 4]})
            result = link.run({"x": x})
    assert result.retries == 1
    np.testing.assert_array_equal(*result.outputs.values(), 2 * x)
