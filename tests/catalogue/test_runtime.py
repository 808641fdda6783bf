import sys

import pytest

import hwgen
from hwgen import run_pass


def test_runtime_analysis(network):
    model, x = network
    data = {"x": x, "y": hwgen.run_float(model, x).outputs["y"].argmax(axis=1)}
    options = {"calibrate": x, "interval": 100}
    table = run_pass("runtime_analysis", model, data=data, samples=12, clock=50, **options).table
    assert list(table) == ["float", "onnxruntime", "tensorrt", "golden", "rtl"]
    assert table["float"]["accuracy"] == table["onnxruntime"]["accuracy"] == 1
    assert table["rtl"]["accuracy"] == table["golden"]["accuracy"]
    assert table["rtl"]["largest_difference"] == 0 < table["float"]["largest_difference"] < 0.1
    stages = run_pass("node_hardware_types", model, **options).table.values()
    cycles = max(row.get("cycles", 0) for row in stages)
    assert table["rtl"]["frames_per_second"] == pytest.approx(50e6 / cycles)
    assert table["rtl"]["latency_ms"] > cycles / 50e3


def test_the_other_rows_stand_without_onnxruntime(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    outcome = cli("pass runtime_analysis zoo:mlp --data zoo:digits --no-rtl")
    assert outcome.status == 0 and "pip install onnxruntime" in outcome.out
    assert "golden" in outcome.out and "Verilator" not in outcome.out
    outcome = cli("pass run_onnxruntime zoo:mlp --data zoo:digits")
    assert outcome.status == 2 and "pip install onnxruntime" in outcome.err
