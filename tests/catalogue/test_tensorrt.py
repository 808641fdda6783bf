import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

import hwgen
from hwgen import run_pass
from hwgen.catalogue.tensorrt import missing_for_tensorrt


def test_run_tensorrt(network):
    if missing := missing_for_tensorrt():
        pytest.skip(missing)
    model, x = network
    wanted = hwgen.run_float(model, x).outputs["y"]
    for options, share in (({}, 0.01), ({"target": "tensorrt", "calibrate": x}, 0.05)):
        ours = run_pass("run_tensorrt", model, data=x, **options).outputs["y"]
        np.testing.assert_allclose(ours, wanted, atol=share * np.ptp(wanted))


@pytest.mark.parametrize(
    ("package", "cause"),
    [(None, "not installed"), (SimpleNamespace(__spec__=ModuleSpec("tensorrt", None)), "no GPU")],
)
def test_what_is_missing_is_named(monkeypatch, cli, package, cause):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setitem(sys.modules, "tensorrt", package)
    outcome = cli("pass run_tensorrt zoo:mlp --data zoo:digits")
    assert outcome.status == 2 and cause in " ".join(outcome.err.split())
    table = run_pass("runtime_analysis", "zoo:mlp", data="zoo:digits", rtl=False).table
    assert cause in table["tensorrt"]["runs"] and table["golden"]["accuracy"] > 0.9
