"""What earlier versions wrote opens whole. store.py made each archive with that commit's code."""

import json
import tarfile

import numpy as np
import pytest
import safetensors

import hwgen
from hwgen.gateware.link import protocol
from hwgen.graph.container import FORMAT_VERSION
from hwgen.sim import plan
from tests.api.report.pages import page_of, text
from tests.compatibility.listing import report_keys
from tests.compatibility.store import STORED

COMMITS = sorted(path.name.partition(".")[0] for path in STORED.glob("*.tar.xz"))


def unpacked(commit, folder):
    with tarfile.open(STORED / f"{commit}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def read(path):
    return json.loads(path.read_bytes())


def versions(work):
    with safetensors.safe_open(work / "model.hwg", "numpy") as file:
        model = json.loads(file.metadata()["hwgen"])["version"]
    bench, link = read(work / "design/tb/plan.json"), read(work / "design/link.json")
    return model, bench["format"], link["version"]


def assert_stored_results(work, outputs):
    with np.load(work / "results.npz") as stored:
        assert list(outputs) == list(stored)
        for name, values in stored.items():
            np.testing.assert_array_equal(outputs[name], values, strict=True)


@pytest.fixture(params=COMMITS)
def work(request, tmp_path):
    return unpacked(request.param, tmp_path)


def test_every_format_version_has_an_archive(tmp_path):
    stored = zip(*(versions(unpacked(c, tmp_path / c)) for c in COMMITS), strict=True)
    newest = (FORMAT_VERSION, plan.FORMAT, protocol.VERSION)
    assert [set(found) for found in stored] == [set(range(1, last + 1)) for last in newest], (
        "Commit the new format, then run: python -m tests.compatibility.store COMMIT"
    )


@pytest.mark.parametrize("model", ["model.hwg", "design/model/kept.hwg"])
def test_a_model_gives_its_stored_results(work, model):
    assert_stored_results(work, hwgen.run(work / model, work / "data.npz").outputs)


def test_a_folder_is_reported_simulated_and_emitted_again(work):
    folder, config = work / "design", work / "hwgen.toml"
    earlier = read(folder / "report.json")
    assert "every bit of 3 samples" in text(page_of(folder), "simulation")

    result = hwgen.simulate(folder, data=work / "data.npz")
    assert_stored_results(work, result.outputs)
    assert result.latency_cycles == earlier["sim"]["latency_cycles"]
    simulated = read(folder / "report.json")
    assert report_keys(earlier["sim"]) <= report_keys(simulated["sim"])
    assert simulated["design"] == earlier["design"]

    report = hwgen.emit_rtl(work / "model.hwg", folder, config=config)
    design = report["design"]
    assert (design["name"], design["clock_mhz"]) == ("kept", 50) and design["multipliers"] <= 3
    assert report_keys(earlier) - report_keys({"sim": earlier["sim"]}) <= report_keys(report)
    listed = set((folder / ".hwgen-files").read_text().split())
    assert {str(path.relative_to(folder)) for path in folder.glob("[rmt]*/*")} <= listed
    assert_stored_results(work, hwgen.run(folder / "model/kept.hwg", work / "data.npz").outputs)


def test_a_configuration_still_quantizes_the_float_model(work):
    """The quantizer may improve, so only a stored model is held to every bit."""
    result = hwgen.run(work / "model.onnx", work / "data.npz", config=work / "hwgen.toml")
    stored = np.load(work / "results.npz")["scores_out"]
    np.testing.assert_allclose(result.outputs["scores_out"], stored, atol=0.03 * np.ptp(stored))


@pytest.mark.parametrize("commit", ["8c5f094"])
def test_state_and_engines_open_whole(commit, tmp_path):
    work = unpacked(commit, tmp_path)
    stream = hwgen.run(work / "state/design/model/model.hwg", work / "state/data.npz")
    assert_stored_results(work / "state", stream.outputs)
    engine = hwgen.simulate(work / "engine", data=work / "data.npz")
    assert_stored_results(work, engine.outputs)
