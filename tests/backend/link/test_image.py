"""An engine's image in a board's memory: how it gets there, and what a bad one does."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.link_plan import LinkPlan
from hwgen.backend.link.session import Session
from hwgen.mapping.devices.board import board_text, load_board
from hwgen.support.errors import CheckError, InputError
from tests.backend.emit.designs import contents
from tests.mapping.engine.test_folder import mlp
from tests.mapping.engine.test_state import crossed
from tests.system.state.models import samples

IMAGE = "mem/net_image.bin"
SAMPLES = np.random.default_rng(0).normal(size=(2, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("image")

    def emit(board):
        if not (root / board).exists():
            options = {"architecture": "engine", "multipliers": 2, "name": "net"}
            hwgen.emit_rtl(mlp(root, 8, 3), root / board, board=board, **options)
        return root / board

    return emit


def run(folder, board):
    with hwgen.HostLink(folder, board.port) as link:
        return link.run(SAMPLES, accept_scale=True)


def damaged(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "damaged")
    image = np.fromfile(copy / IMAGE, np.uint8)
    image[len(image) // 2] ^= 4
    image.tofile(copy / IMAGE)
    return copy


def test_the_link_loads_a_new_board_once_and_again_after_a_reload(emitted, tmp_path):
    folder = shutil.copytree(emitted("tangnano-20k"), tmp_path / "design")
    with hwgen.VirtualBoard(folder, start="empty") as board:
        first, loading = run(folder, board), board.cycles
        run(folder, board)
        again = board.cycles
        before = contents(folder)
        report = hwgen.reload(folder, mlp(tmp_path, 5, 7, 3))
        second = run(folder, board)
        sent_bits = 10 * report["design"]["engine"]["image_bytes"]
        assert board.cycles - again > 8 * sent_bits > again - loading
    assert not np.array_equal(*(next(iter(one.outputs.values())) for one in (first, second)))
    after = contents(folder)
    kept = [path for path in before if path.startswith(("rtl/", "board/", "Makefile"))]
    assert all(after[path] == before[path] for path in kept)
    assert report["board"] == json.loads(before["report.json"])["board"]


def test_the_image_comes_from_flash_and_the_link_replaces_a_damaged_one(emitted, tmp_path, caplog):
    folder = emitted("ulx3s-85f")
    with hwgen.VirtualBoard(folder, start="flashed") as board:
        run(folder, board)
    assert "damaged" not in caplog.text
    copy = damaged(folder, tmp_path)
    with hwgen.VirtualBoard(copy, start="flashed") as board:
        with pytest.raises(InputError, match="is missing, damaged or of another model"):
            run(copy, board)
        run(folder, board)
    assert "image was damaged, and has been sent again" in caplog.text


def test_a_stream_with_state_outlasts_a_board_that_loses_its_image(tmp_path):
    """`run` compares each output with the golden model, whose stream goes on."""
    folder, frames = tmp_path / "design", samples(2, 3)
    options = {"board": "tangnano-20k", "architecture": "engine", "multipliers": 1}
    hwgen.emit_rtl(crossed(tmp_path), folder, **options)
    with hwgen.VirtualBoard(folder) as board, hwgen.HostLink(folder, board.port) as link:

        def spoil_image(*_):
            """Behind the link's back, as when a board starts again."""
            other = Session(link._line, board.port, LinkPlan.load(folder), 20)
            other.load_image(bytes(16), lambda done: None)

        link.run(frames)
        spoil_image()
        link.run(frames)
        with pytest.raises(CheckError, match="image changed while it ran"):
            link.run(frames, progress=lambda _, done, total: done == total and spoil_image())
        assert link.run(frames).samples == 2


def test_a_flash_without_the_image_gives_no_results(emitted, tmp_path):
    folder = emitted("icebreaker")
    with hwgen.VirtualBoard(folder) as board:
        run(folder, board)
    copy = damaged(folder, tmp_path)
    with hwgen.VirtualBoard(copy) as board, pytest.raises(CheckError, match="holds a damaged"):
        run(folder, board)
    other = shutil.copytree(folder, tmp_path / "other")
    hwgen.reload(other, mlp(tmp_path, 5, 3))
    for contents_of_flash in (b"", (other / IMAGE).read_bytes()):
        (copy / IMAGE).write_bytes(contents_of_flash)
        with hwgen.VirtualBoard(copy) as board, pytest.raises(CheckError, match="make flash"):
            run(folder, board)


@pytest.mark.parametrize("board", ["ulx3s-85f", "icebreaker"])
def test_simulation_goes_through_the_memory(emitted, board, tmp_path):
    folder = shutil.copytree(emitted(board), tmp_path / "design")
    assert hwgen.simulate(folder, samples=4, stalls=0.3, resets=6).mismatches == 0
    with pytest.raises(InputError, match="damaged or was made for another engine"):
        hwgen.simulate(damaged(folder, tmp_path), samples=1)


@pytest.mark.parametrize(("mhz", "limit"), [(150, "up to 125 MHz"), (10, "at least 20 MHz")])
def test_a_clock_beyond_the_memory_is_refused(tmp_path, mhz, limit):
    with pytest.raises(InputError, match=limit):
        hwgen.emit_rtl(
            mlp(tmp_path, 3),
            tmp_path / "design",
            board="ulx3s-85f",
            architecture="engine",
            clock=mhz,
        )


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [("mhz = 125", "mhz = 133", "most_mhz.*125"), ("0x200000", "0x208000", "multiples of 0x10000")],
)
def test_a_board_file_that_would_lose_data_is_refused(tmp_path, old, new, problem):
    (path := tmp_path / "mine.toml").write_text(board_text("ulx3s-85f").replace(old, new))
    with pytest.raises(InputError, match=problem):
        load_board(path)


def test_a_board_without_a_controller_gets_an_axi_port_if_the_image_is_too_large(tmp_path, caplog):
    def emit(model):
        options = {"board": "orangecrab-25f", "architecture": "engine", "multipliers": 4}
        report = hwgen.emit_rtl(model, tmp_path / "design", **options)
        return report["design"]["engine"]["memory"], bool(report.get("board"))

    assert emit(mlp(tmp_path, 3)) == ("chip", True) and not caplog.text
    assert emit(mlp(tmp_path, 400, 400, 3)) == ("axi", False)
    assert "gives no bitstream" in caplog.text


@pytest.fixture
def make(emitted, tmp_path):
    """Runs a target with a stand-in for openFPGALoader, and gives the arguments of each call."""
    loader = tmp_path / "loader"
    loader.write_text('#!/bin/sh\necho "$@" >> calls\n')
    loader.chmod(0o755)

    def make(board, *arguments, bitstream=b"01" * 1000, folder=None):
        folder = folder or shutil.copytree(emitted(board), tmp_path / "-".join(arguments))
        suffix = {"ulx3s-85f": "bit", "icebreaker": "bin", "tangnano-20k": "fs"}[board]
        (folder / "build/synth").mkdir(parents=True, exist_ok=True)
        (folder / (path := f"build/synth/net.{suffix}")).write_bytes(bitstream)
        (folder / "calls").touch()
        command = ["make", "-o", path, f"LOADER={loader}", f"PYTHON={sys.executable}", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        calls = (folder / "calls").read_text().splitlines()
        return calls if done.returncode == 0 else (calls, done.stdout)

    return make


@pytest.mark.parametrize(
    ("board", "write", "image_at", "bitstream_at"),
    [
        ("ulx3s-85f", "--board ulx3s --write-flash", "0x440000", "0x200000"),
        ("icebreaker", "--board ice40_generic --write-flash", "0x40000", "0x0"),
        ("tangnano-20k", "--board tangnano20k --write-flash --external-flash", "0x100000", "0x0"),
    ],
)
def test_make_flash_writes_the_bitstream_before_the_image_and_make_program_no_image(
    make, board, write, image_at, bitstream_at
):
    bitstream, image = make(board, "flash")
    assert image == f"{write} --verify --offset {image_at} {IMAGE}"
    assert bitstream.startswith(f"{write} --verify --offset {bitstream_at} build/synth/net.")
    [program] = make(board, "program")
    assert "flash" not in program and IMAGE not in program


def test_make_flash_writes_nothing_that_overlaps_or_is_damaged(make, emitted, tmp_path):
    calls, message = make("icebreaker", "flash", bitstream=bytes(0x40001))
    assert not calls and "where the image begins" in message
    calls, message = make("ulx3s-85f", "flash", "BITSTREAM_AT=0x430000", bitstream=bytes(0x10001))
    assert not calls and "where the image begins" in message
    calls, message = make("ulx3s-85f", "flash", "BITSTREAM_AT=0x1f8000")
    assert not calls and "multiple of 0x10000" in message
    calls, message = make("ulx3s-85f", "flash", folder=damaged(emitted("ulx3s-85f"), tmp_path))
    assert not calls and "is missing or damaged" in message
