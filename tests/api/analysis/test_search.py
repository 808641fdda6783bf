import json
import pickle
import shutil
import tomllib

import numpy as np
import pytest

import hwgen
from hwgen.api.search import search
from hwgen.api.search.drop import Scores, classifier_drop
from hwgen.api.search.folds import split
from hwgen.data import Dataset
from tests.models import OnnxModel, run_onnx

OPTIONS = {"max_drop": 12, "repairs": "none", "calibrator": "minmax", "multipliers": 2, "jobs": 1}


@pytest.fixture(scope="module")
def searched(classifier, tmp_path_factory):
    output = tmp_path_factory.mktemp("search") / "widths.toml"
    return hwgen.search(*classifier, output, **OPTIONS), output


def test_the_configuration_gives_what_was_found(classifier, searched):
    (model, data), (result, output) = classifier, searched
    assert result.best.area < result.start.area
    assert result.best.area <= 1.02 * min(p.area for p in result.front if p.within(12))
    summary = hwgen.quantization_summary(model, config=output)
    assert summary.weight_memory == result.best.weight_memory < result.start.weight_memory
    assert hwgen.run(model, data, config=output).accuracy >= 0.88
    assert tomllib.loads(output.read_text())["multipliers"] == 2


def test_an_interrupted_search_resumes(classifier, searched, tmp_path):
    def interrupt(activity, *_):
        if activity.endswith("trial 5"):
            raise KeyboardInterrupt

    output = tmp_path / "widths.toml"
    with pytest.raises(KeyboardInterrupt):
        hwgen.search(*classifier, output, progress=interrupt, **OPTIONS)
    assert not output.exists()
    result = hwgen.search(*classifier, output, **OPTIONS)
    assert (result.resumed, result.best) == (4, searched[0].best)
    assert output.read_bytes() == searched[1].read_bytes()


def test_the_command_writes_paths_that_work_from_anywhere(
    classifier, searched, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    shutil.copy(classifier[1], "data.npz")
    shutil.copy(searched[1].with_suffix(".trials.json"), "out/w.trials.json")
    (tmp_path / "base.toml").write_text('data = "data.npz"\nrepairs = "none"\nmultipliers = 2\n')
    flags = "--config", "base.toml", "--calibrator", "minmax", "--max-drop", 12
    status, text = command("search", classifier[0], *flags, "-o", "out/w.toml")
    assert status == 0 and "chosen" in text and "from an earlier run" in text
    written = tomllib.loads((tmp_path / "out/w.toml").read_text())
    assert written["calibrate"] == written["data"] == "../data.npz"
    assert written["layers"] == searched[0].best.layers
    assert command("search", classifier[0], *flags, "-o", "base.toml")[0] == 2


def test_without_labels_and_with_fixed_widths(classifier, searched, tmp_path, monkeypatch):
    def elsewhere(problem, layers):
        return json.loads(json.dumps(score(*pickle.loads(pickle.dumps((problem, layers))))))

    score = search.score
    monkeypatch.setattr(search, "score", elsewhere)
    shutil.copy(searched[1].with_suffix(".trials.json"), tmp_path / "w.trials.json")
    x, fixed = np.load(classifier[1])["x"], {"conv": {"weight_bits": 7, "activation_bits": 8}}
    result = hwgen.search(classifier[0], x, tmp_path / "w.toml", layers=fixed, **OPTIONS)
    assert (result.measure, result.resumed) == ("agreement with float", 0)
    assert list(result.best.layers) == ["dense"]
    assert tomllib.loads((tmp_path / "w.toml").read_text())["layers"]["conv"] == fixed["conv"]


def test_a_model_that_is_no_classifier(tmp_path):
    model = OnnxModel({"x": (1, 2, 4, 4)})
    path, x = model.save(tmp_path, model.conv("x", 2, 3, (3, 3))), model.weights(32, 2, 4, 4)
    result = hwgen.search(path, x, **OPTIONS)
    assert result.measure == "relative output error"
    assert result.start.drop < result.best.drop <= 12
    with pytest.raises(hwgen.CheckError, match="already drops"):
        hwgen.search(path, x, max_drop=0.01, jobs=1)


@pytest.mark.parametrize("shape", [(1, 4), (1, 2, 2)])
def test_a_small_second_output_is_kept_too(tmp_path, shape):
    model = OnnxModel({"x": (1, 16)})
    large = model.op("MatMul", "x", model.weights(16, 4, scale=100))
    hidden = model.op("Relu", model.op("MatMul", "x", model.weights(16, 32, scale=0.1)))
    small = model.op("MatMul", hidden, model.weights(32, 4, scale=0.1))
    path = model.save(tmp_path, model.op("Reshape", large, np.array(shape)), small)
    np.save(data := tmp_path / "x.npy", model.weights(200, 16))
    hwgen.search(path, data, config := tmp_path / "w.toml", **OPTIONS | {"max_drop": 6})
    assert "accept_loss" not in tomllib.loads(config.read_text())
    exact = np.concatenate([run_onnx(path, {"x": x[None]})[small] for x in np.load(data)])
    error = hwgen.run(path, data, config=config).outputs[small] - exact
    assert np.square(error).mean() < 0.06 * exact.var()


def test_a_regressor_whose_largest_value_never_changes_is_kept(tmp_path):
    model = OnnxModel({"x": (1, 16)})
    hidden = model.op("Relu", model.op("MatMul", "x", model.weights(16, 32, scale=0.1)))
    y = model.op("Gemm", hidden, model.weights(32, 3, scale=0.1), np.float32([3, 0, 0]))
    path, x = model.save(tmp_path, y), model.weights(200, 16)
    best = hwgen.search(path, x, **OPTIONS | {"max_drop": 2}).best
    exact = np.concatenate([run_onnx(path, {"x": row[None]})[y] for row in x])
    error = hwgen.run(path, x, layers=best.layers, repairs="none").outputs[y] - exact
    assert (np.square(error).mean(axis=0) < 0.1 * exact.var(axis=0)).all()


def test_refusals(classifier, tmp_path):
    model, data = classifier
    x = np.load(data)["x"]
    (tmp_path / "w.trials.json").write_text("mine")
    for arguments, cause in [
        ((model, x[:5]), "at least 16 samples"),
        ((model, {"x": x, "y": np.full(len(x), 4)}), "labels run"),
        ((hwgen.quantize(model, calibrate=x), x), "is quantized"),
        ((model, x, tmp_path / "w.hwg"), "FILE.toml"),
        ((model, x, tmp_path / "w.toml"), "would replace"),
    ]:
        with pytest.raises(hwgen.InputError, match=cause):
            hwgen.search(*arguments, max_drop=1)
    with pytest.raises(hwgen.InputError, match="max_drop"):
        hwgen.search(model, x, max_drop=float("nan"))


def test_no_sample_is_scored_by_a_model_that_was_fitted_to_it():
    data = Dataset({"x": np.arange(40.0)}, np.arange(40))
    folds, _ = split(data, data)
    assert sorted(np.concatenate([fold.scored.labels for fold in folds])) == list(range(40))
    assert not any({*fold.scored.labels} & {*fold.calibration.labels} for fold in folds)


def test_the_expected_drop_is_steadier_than_the_count():
    random = np.random.default_rng(0)

    def drop(samples):
        logits = 4 * random.standard_normal((samples, 10))
        labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        noisy = logits + 0.5 * random.standard_normal(logits.shape)
        return classifier_drop(Scores(logits, logits), Scores(noisy, noisy), labels)

    true, small = drop(50_000).measured, [drop(200) for _ in range(20)]
    expected, counted = np.array([(d.expected, d.measured) for d in small]).T
    assert true < expected.mean() < true + 3  # with a tenth of the answers changed, luck adds 2
    assert expected.std() < counted.std() / 3
