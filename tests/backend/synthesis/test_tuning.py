"""The clock follows the route, and the folder follows the clock."""

import json
import re
import shutil

import pytest

import hwgen
from hwgen.backend.emit.clock import tune_clock
from hwgen.backend.flow.checksums import edited_files, stored_checksums
from hwgen.backend.flow.results import recording
from hwgen.mapping.devices.board import board_text, load_board
from hwgen.mapping.devices.pll import fastest_mhz
from tests.backend.synthesis.conftest import emit_tiny
from tests.backend.synthesis.test_flow import make, report


def reach(folder, fmax):
    with recording(folder, "synth") as record:
        record({"fmax_mhz": fmax})
    tune_clock(folder)
    return report(folder)["design"]["clock_mhz"]


def contents(folder):
    return {name: (folder / name).read_bytes() for name in stored_checksums(folder)}


@pytest.mark.parametrize(
    ("fmax", "lowest", "mhz"),
    [(129, 0, 125), (80.5, 0, 80), (51.6, 0, 50), (75.1, 74.9, 75), (70, 75, 80), (900, 0, 400)],
)
def test_the_clock_has_a_margin_unless_a_goal_or_the_planned_clock_needs_it(fmax, lowest, mhz):
    assert fastest_mhz(load_board("ulx3s-85f"), fmax, 80, lowest) == mhz


@pytest.mark.parametrize("board", ["ulx3s-85f", "icebreaker", "tangnano-20k"])
def test_a_tuned_folder_is_the_one_that_its_clock_would_have_given(board, tmp_path):
    folder = emit_tiny(tmp_path / "tuned", board, 36, lowest_mhz=0)
    mhz = reach(folder, 61)
    assert 55 < mhz < 59.2
    tuned = contents(folder)
    fixed = contents(emit_tiny(tmp_path / "fixed", board, mhz, lowest_mhz=0))
    assert not edited_files(folder, tuned)
    # The LED's counter stays, and the report keeps the planned clock.
    assert {n for n in fixed if tuned[n] != fixed[n]} == {"board/tiny_system.v", "report.json"}
    assert report(folder)["board"]["clock_mhz"] == mhz and "synth" not in report(folder)


def test_edits_stay_and_are_still_seen_and_an_edited_clock_is_left_alone(tmp_path, caplog):
    folder = emit_tiny(tmp_path, "ulx3s-85f", 80, lowest_mhz=0)
    for name in ("README.md", "board/tiny_board.v"):
        (folder / name).write_bytes((folder / name).read_bytes() + b"// mine\n")
    assert reach(folder, 129) == 125
    assert edited_files(folder, contents(folder)) == {"README.md", "board/tiny_board.v"}
    assert re.search(r"(?s)at 125 MHz.*// mine", (folder / "README.md").read_text())

    link = folder / "board/tiny_link.v"
    link.write_text(link.read_text().replace("BIT_CYCLES = 42", "BIT_CYCLES = 420"))
    before = contents(folder)["board/tiny_board.v"]
    assert reach(folder, 100) == 125 and "tiny_link.v" in caplog.text
    assert contents(folder)["board/tiny_board.v"] == before


def test_the_clock_stays_if_the_host_could_not_follow_it(tmp_path, caplog):
    folder = emit_tiny(tmp_path, "icebreaker", 36, lowest_mhz=0)
    link = folder / "link.json"
    link.write_text(json.dumps(json.loads(link.read_text())))
    assert reach(folder, 61) == 36 and "link.json" in caplog.text


def test_only_a_built_in_board_without_a_clock_is_tuned_and_a_goal_sets_the_lowest(tmp_path):
    own = tmp_path / "ulx3s-85f.toml"
    own.write_text(board_text("ulx3s-85f"))

    def emitted(**options):
        return hwgen.emit_rtl("zoo:mlp", tmp_path / "design", **{"board": "ulx3s-85f", **options})

    assert emitted()["board"]["tuning"] == {"planned_mhz": 80, "lowest_mhz": 0}
    for options in ({"clock": 80}, {"board": own}, {"board": "arty-a7-100"}):
        assert "tuning" not in emitted(**options)["board"]
    rate, time = emitted(fps=1e5), emitted(latency="10us")
    assert rate["board"]["tuning"]["lowest_mhz"] == pytest.approx(
        rate["design"]["interval_cycles"] / 10
    )
    assert time["board"]["tuning"]["lowest_mhz"] == pytest.approx(
        time["design"]["latency_cycles"] / 10
    )


@pytest.mark.parametrize(("board", "mhz"), [("icebreaker", 24), ("orangecrab-25f", 80)])
def test_one_route_gives_the_bitstream_that_the_tuned_verilog_gives(board, mhz, tmp_path):
    folder, told = emit_tiny(tmp_path / "tuned", board, mhz, lowest_mhz=0), []
    synth = hwgen.synthesize(folder, progress=lambda text, *_: told.append(text))
    assert sum("routing" in activity for activity in told) == 1
    assert 0.9 * synth["fmax_mhz"] < synth["clock_mhz"] <= 0.97 * synth["fmax_mhz"]
    assert synth["clock_mhz"] > 1.25 * mhz and synth["timing_met"]
    link = json.loads((folder / "link.json").read_bytes())
    assert link["bit_cycles"] == round(synth["clock_mhz"] * 1e6 / link["baud"])

    again = shutil.copytree(folder, tmp_path / "again")
    assert make(again, "clean").returncode == 0 and not (again / "build").exists()
    assert make(again, "bitstream").returncode == 0
    assert (again / synth["bitstream"]).read_bytes() == (folder / synth["bitstream"]).read_bytes()
