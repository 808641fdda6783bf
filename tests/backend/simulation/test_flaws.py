import re
from dataclasses import replace

import numpy as np
import pytest

from hwgen.backend.emit import emit_design
from hwgen.backend.simulation import simulate
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import PortStyle
from hwgen.sim import runner
from hwgen.sim.flaws import flaws
from hwgen.sim.plan import Probe
from hwgen.support.errors import CheckError
from tests.backend.emit.designs import emit, small_program

# What is replaced, what stands there while the fault is on, and what the run then says.
FAULTS = [
    (r"(?<=else if \()clear_error", "1'b0", "clear_error does not clear frame_error"),
    (r"(?<=else if \()\|port_errors", "1'b0", "low after a frame with an early tlast on s_axis"),
    (r"(?<=if \(rst\) frame_error <= )1'b0", "frame_error", "frame_error high.*followed a reset"),
    (r"beat_keep !=\s+\{[^}]*\}", "1'b0", "low after a frame with a wrong tkeep"),
    (r"16'd0(?= : beat)", "16'h0100", "sample.*followed a frame with an early tlast"),
]


def test_an_input_that_mishandles_wrong_marks_is_caught(tmp_path):
    """One build, in which a file chooses the fault."""
    program = small_program()
    goal = Goal(multipliers=7, ports=PortStyle(framing="video", input_width=16))
    emit_design(map_program(program, goal), program.prologue, tmp_path, name="net")
    planted = 0
    for path in [tmp_path / "rtl/net_top.v", *tmp_path.glob("rtl/net_*axis_input.v")]:
        switch = ');\nreg [3:0] fault [0:0]; initial $readmemh("fault", fault);\n'
        text = path.read_text().replace(");\n", switch, 1)
        for number, (place, wrong, _) in enumerate(FAULTS, 1):
            text, count = re.subn(place, rf"(fault[0] == {number} ? {wrong} : (\g<0>))", text)
            planted += count
        path.write_text(text)
    assert planted == len(FAULTS)

    (tmp_path / "fault").write_text("0\n")
    for stalls in (0, 0.5):
        assert simulate(tmp_path, stalls=stalls).mismatches == 0
    for number, (_, _, message) in enumerate(FAULTS, 1):
        (tmp_path / "fault").write_text(f"{number}\n")
        with pytest.raises(CheckError, match=message):
            simulate(tmp_path)
    assert simulate(tmp_path, samples=8).mismatches == 0  # sound frames do not show it


def test_a_frame_is_cut_short_only_where_it_ends_in_zeros():
    probe = Probe("s", "input", "x", "x", "", "", [5], row=5, lanes=2, bits=8, signed=True)

    def sent(port, values):
        found = flaws(0, port, np.array(values), video=False)
        return {flaw.description: (flaw.beats, flaw.marks) for flaw in found}

    sound = [0b1110, 0b1100, 0b0101]
    assert sent(probe, [1, 2, 3, 4, 0]) == {
        "an early tlast on s": ([0, 1, 3, 4, 5], [0b1110, 0b1101, *sound]),
        "a late tlast on s": (
            [0, 1, 2, 0, 1, 2, 3, 4, 5],
            [0b1110, 0b1100, 0b0100, 0b1100, 0b1100, 0b1101, *sound],
        ),
        "a tlast one beat late on s": (
            [0, 1, 2, 0, 3, 4, 5],
            [0b1110, 0b1100, 0b0100, 0b1101, *sound],
        ),
        "a wrong tkeep on s": ([0, 1, 2, 3, 4, 5], [0b1110, 0b1100, 0b0001, *sound]),
    }
    assert "an early tlast on s" not in sent(probe, [1, 2, 3, 4, 5])
    assert "an early tlast on s" not in sent(replace(probe, lanes=5), [0] * 5)


def test_a_slow_design_still_gets_a_flaw_on_each_input_and_a_reset(tmp_path, monkeypatch):
    steps = ProgramBuilder()
    inputs = [steps.input(name, (1, 1, 3), Range(0, 255)) for name in "ab"]
    weights = np.arange(-3, 3).reshape(2, 1, 1, 3)
    sums = [steps.conv(x, weights, name=f"dense{n}") for n, x in enumerate(inputs)]
    emit(steps.finish(*sums), tmp_path, multipliers=2)
    monkeypatch.setattr(runner, "_MISHAP_CYCLES", 100)
    assert simulate(tmp_path, simulator="icarus").ending == {"wrong_marks": 2, "resets": 1}
    assert simulate(tmp_path, simulator="icarus", samples=4).ending is None

    top = tmp_path / "rtl/net_top.v"
    top.write_text(top.read_text().replace("|port_errors", "port_errors[0]"))
    with pytest.raises(CheckError, match=r"frame_error is low after .* on s_axis_b"):
        simulate(tmp_path, simulator="icarus")
