"""The shells under other people's bus models, with random delays, errors and resets."""

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.integer.file import load_program
from hwgen.integer.golden import execute
from tests.backend.integration.test_ports import run_cocotb
from tests.models import OnnxModel
from tests.system.state.models import samples

ODD_BEATS = {"input_width": 40, "output_width": 24, "activation_bits": 8, "multipliers": 16}
DESIGNS = {
    "axi": {"architecture": "stream", "loadable": True, "framing": "video", "reset": "low"},
    "wishbone": {"architecture": "engine"},
}


@pytest.mark.parametrize("bus", DESIGNS)
def test_delays_errors_and_resets(bus, tmp_path):
    model, folder = OnnxModel({"x": (1, 3, 3, 3), "u": (1, 7)}), tmp_path / "net"
    results = model.dense("u", 7, 3), model.op("Conv", "x", model.weights(5, 3, 1, 2))
    data = {"x": samples(40, 3, 3, 3), "u": samples(40, 7)}
    options = {"name": "net", "bus": bus, "calibrate": data, **ODD_BEATS, **DESIGNS[bus]}
    hwgen.emit_rtl(model.save(tmp_path, *results), folder, **options)
    program = load_program(folder / "model/net.hwg")
    codes = synthetic_frames(program, 5, 0, extremes=False)
    codes |= execute(program, codes)
    np.savez(tmp_path / "frames.npz", *(codes[p.value] for p in program.inputs + program.outputs))
    sources = [str(folder / path) for path in (folder / "bus/files.f").read_text().split()]
    assert run_cocotb(folder, "net_shell", sources, "tests.backend.bus.bench", tmp_path) == (5, 0)
