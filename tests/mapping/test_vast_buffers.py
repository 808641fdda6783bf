"""Without a board, the default design must not hold many frames of a large map."""

import numpy as np
import pytest

import hwgen
from hwgen.integer.lowering import lower
from hwgen.mapping import pacing
from hwgen.mapping.goal import Goal
from hwgen.steps import architecture
from tests.mapping.checks import check_rtl
from tests.models import OnnxModel


def gated(folder, side=32, gates=4):
    """A skip connection around squeeze-and-excite gates."""
    model, random = OnnxModel({"x": (1, 4, side, side)}), np.random.default_rng(0)
    value = skip = model.op("Conv", "x", random.normal(size=(4, 4, 1, 1)))
    for _ in range(gates):
        gate = model.op("Sigmoid", model.op("GlobalAveragePool", value))
        value = model.op("Mul", value, gate)
    value = model.op("Conv", model.op("Add", value, skip), random.normal(size=(1, 4, 1, 1)))
    samples = random.normal(size=(4, 4, side, side))
    return lower(hwgen.quantize(model.save(folder, value), calibrate=samples, repairs=[]))


def test_a_slow_first_layer_keeps_few_frames_under_way(monkeypatch, caplog, tmp_path):
    program = gated(tmp_path)
    eager = architecture.map_design(program, Goal())
    monkeypatch.setattr(pacing, "MOST_BLOCKS", eager.area.bram - 1)
    design = check_rtl(program, Goal(), tmp_path / "design", samples=3)
    assert design.area.bram < 0.6 * eager.area.bram and design.interval < 1.3 * eager.latency
    assert not architecture.map_design(program, Goal()).engine and not caplog.records


def test_the_engine_replaces_stages_whose_buffers_stay_vast(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(pacing, "MOST_BLOCKS", 40)
    design = architecture.map_design(gated(tmp_path, 64, 8), Goal())
    assert design.engine.automatic and design.area.bram <= 40 and not caplog.records


@pytest.mark.parametrize("goal", [Goal(architecture="stream"), Goal(multipliers=32)])
def test_stages_that_were_asked_for_come_with_a_warning(goal, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(pacing, "MOST_BLOCKS", 10)
    assert not architecture.map_design(gated(tmp_path), goal).engine
    assert "squeeze-and-excite" in caplog.text and "--max-bram" in caplog.text
