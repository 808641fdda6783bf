import numpy as np
import pytest

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.backend.emit.link import link_files
from hwgen.backend.emit.link_plan import plan_link
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program


def tiny_program(seed=1):
    builder = ProgramBuilder("tiny")
    x = builder.input("x", (1, 1, 12), Range(-128, 127))
    weights = np.random.default_rng(seed).integers(-127, 128, (3, 1, 1, 12))
    return builder.finish(builder.rescale(builder.conv(x, weights, name="fc"), name="fc", shift=9))


def emit(program, folder, goal):
    design = map_program(program, goal)
    emit_design(design, program.prologue, folder, name="net")
    return design


def random_inputs(program, samples):
    random = np.random.default_rng(2)
    values = {port.name: program.values[port.value] for port in program.inputs}
    return {
        name: random.integers(v.range.low, v.range.high + 1, (samples, *v.shape))
        for name, v in values.items()
    }


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder with the link's Verilog, as for a board."""
    folder = tmp_path_factory.mktemp("tiny")
    design = emit(tiny_program(), folder, Goal(multipliers=1))
    (folder / "board").mkdir()
    for path, content in link_files(plan_link(design, "net").at(115_200, 24)).items():
        (folder / path).write_bytes(content)
    return folder


@pytest.fixture(scope="session")
def board(tiny):
    with hwgen.VirtualBoard(tiny) as board:
        yield board
