"""Activations in banks, which answer later than a small memory does."""

import pytest

from hwgen.backend.emit import emit_design
from hwgen.backend.simulation import simulate
from hwgen.gateware.engine import buffer
from tests.mapping.engine.programs import every_primitive, on_engine


def test_every_unit_waits_for_the_banks(tmp_path, monkeypatch):
    monkeypatch.setattr(buffer, "BANK_WORDS", 64)
    design = on_engine(program := every_primitive(), 16, 2, banked=True, paired=True)
    assert (
        design.engine.spec.vector and len(buffer.banks_of(design.engine.spec.activation_words)) > 2
    )
    emit_design(design, program.prologue, tmp_path, name="net")
    smooth = simulate(tmp_path, samples=3)
    assert smooth.interval_cycles == pytest.approx(design.interval, rel=0.01)
    assert simulate(tmp_path, samples=2, stalls=0.3, resets=2).mismatches == 0
