"""What a prompt and a notebook show."""

import json
from xml.etree import ElementTree

import numpy as np

import hwgen
from tests.models import OnnxModel

NAME = "<img src=x onerror=f()>&$a$"


def cells(value):
    page = ElementTree.fromstring(value._repr_html_())
    assert not {part.tag for part in page.iter()} & {"img", "script"}
    return ["".join(cell.itertext()) for cell in page.iter("td")]


def test_views_are_short_and_names_stay_text(tmp_path):
    m = OnnxModel({"x": (1, 16)})
    y = m.dense("x", 16, 16, name=NAME)
    for _ in range(30):
        y = m.op("Add", y, m.op("Relu", y))
    path, x = m.save(tmp_path, y), np.random.default_rng(0).normal(size=(8, 16))
    model = hwgen.quantize(path, calibrate=x)
    with_layers = [
        model,
        hwgen.load(path),
        hwgen.inspect(path),
        hwgen.compare(path, x),
        hwgen.sparsity(path),
        hwgen.quantization_summary(model),
    ]
    for value in with_layers:
        assert len(repr(value)) < 400 and NAME in cells(value)
    assert "'x': (1, 16)" in repr(model)
    assert "float32[8, 16]" in repr(result := hwgen.run(model, x)) and "8" in cells(result)


def test_a_design_shows_its_figures_and_stays_a_dictionary(tmp_path):
    report = hwgen.emit_rtl("zoo:mlp", tmp_path)
    assert (
        report
        == json.loads((tmp_path / "report.json").read_text())
        == json.loads(json.dumps(report))
    )
    assert len(repr(report)) < 400 < len(str(report))
    assert f"latency_cycles={report['design']['latency_cycles']}" in repr(report)
    assert {stage["summary"] for stage in report["design"]["stages"]} <= {*cells(report)}
