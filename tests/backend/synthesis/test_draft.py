"""Draft synthesis: what it does again after a change, and that its netlist computes the same."""

import subprocess

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.backend.flow.clean import clean
from hwgen.backend.flow.steps import Flow
from hwgen.backend.flow.synthesizer import CORE_NETLIST, NETLIST
from hwgen.backend.toolchain import find_tool
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program


def emit(folder, first_seed):
    """The first layer's weights and the width of its sums follow the seed."""
    builder = ProgramBuilder("net")
    value = builder.input("image", (1, 1, 8), Range(-8, 7))
    for name, seed in (("first", first_seed), ("second", 1)):
        weights = np.random.default_rng(seed).integers(-7 * seed, 8, (8, 1, 1, 8))
        sums = builder.conv(value, weights, name=name)
        value = builder.rescale(sums, name=name, shift=4, low=-8, high=7)
    program = builder.finish(value)
    foldings = dict.fromkeys(("first", "second"), Folding(inputs=1, outputs=1))
    design = map_program(program, Goal(multipliers=2, foldings=foldings))
    emit_design(design, program.prologue, folder, name="net")


def draft(folder):
    """The figures, and how many parts were synthesized."""
    heard = []
    figures = hwgen.synthesize(
        folder, draft=True, route=False, progress=lambda activity, *_: heard.append(activity)
    )
    return figures, sum("part" in activity for activity in heard)


def test_only_a_changed_layer_is_synthesized_again_and_the_netlist_is_right(tmp_path, monkeypatch):
    folder = tmp_path / "my design"
    emit(folder, 1)
    before, parts = draft(folder)
    assert before["draft"] and parts == len(before["layers"]) + 1
    emit(folder, 4)
    after, parts = draft(folder)
    assert parts == 1
    layers = [{layer["name"]: layer for layer in each["layers"]} for each in (before, after)]
    assert layers[0]["first"]["flip_flops"] != layers[1]["first"]["flip_flops"]
    assert layers[0]["second"] == layers[1]["second"] and layers[1]["second"]["logic_cells"]
    assert not list(folder.glob("build/synth/*.passed"))  # make must not take it for a full one

    def drafted_core(flow):
        script = f"read_json {NETLIST}; opt_clean -purge; check -assert; splitnets"
        yosys = find_tool("yosys").resolve()
        command = [yosys, "-q", "-p", f"{script}; write_verilog -noattr {CORE_NETLIST}"]
        subprocess.run(command, cwd=folder, check=True)
        if not (models := list(yosys.parents[1].glob("share/yosys/lattice/common_sim.vh"))):
            pytest.skip("this Yosys keeps its cell models elsewhere")
        return {"models": models[0]}

    monkeypatch.setattr(Flow, "core_netlist", drafted_core)
    assert hwgen.simulate(folder, netlist=True, stalls=0.2).mismatches == 0

    emit(folder, 1)
    again, parts = draft(folder)
    assert (again["cells"], parts) == (before["cells"], 0)
    assert clean(folder) == []
