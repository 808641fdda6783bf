"""A few seeded graphs through all checks, and proof that those checks can fail."""

import re
import shlex
from dataclasses import replace

import pytest

from hwgen.gateware.rounds import RoundsSpec
from hwgen.gateware.separable import SeparableSpec
from hwgen.integer import bounds
from hwgen.integer.lowering import chain
from hwgen.ops import OPERATORS
from hwgen.passes import prepare
from tests.models import OnnxModel
from tests.system.random_graphs import bench, compiler, hunt, runtimes
from tests.system.random_graphs.__main__ import main
from tests.system.random_graphs.layers import state, tflite, weighted
from tests.system.random_graphs.specimen import BUILT_IN_TARGETS, FORMATS, Specimen, plain_specimen

# Other tests register operators of their own as they run, which is after this file is read.
BUILT_IN = set(OPERATORS)
SEED = 0
DRAWS = 4000  # searched in order, until one fits


def specimens(*indices):
    return [hunt.draw(SEED, index) for index in indices]


def first_that(fits, **kind):
    return next(index for index in range(DRAWS) if fits(hunt.draw(SEED, index, **kind)))


def one_of(layer, fits=lambda specimen: True, **kind):
    """The first small specimen that is made of `layer` alone."""
    kind["layers"] = [layer]
    return hunt.draw(SEED, first_that(lambda x: len(x.kinds) <= 9 and fits(x), **kind), **kind)


def passed(batch, simulator):
    outcomes = hunt.check(batch, simulator)
    assert not [each.refusal or each.report for each in outcomes if each.refusal or each.failure]
    return outcomes


@pytest.fixture(scope="module")
def lone_layer():
    model = OnnxModel({"x": (1, 5)})
    return [plain_specimen(model, model.dense("x", 5, 3), multipliers=1, unroll=False)]


def failure(batch, simulator=None):
    (outcome,) = hunt.check(batch, simulator)
    return outcome.report if outcome.failure else ""


@pytest.mark.parametrize(
    ("simulator", "indices"),
    [("verilator", range(3)), ("quickest", range(3, 8)), (None, range(8, 30))],
)
def test_random_graphs_pass(simulator, indices):
    outcomes = hunt.check(specimens(*indices), simulator)
    assert not {i: o.report for i, o in zip(indices, outcomes, strict=True) if o.failure}
    assert sum(outcome.refusal is not None for outcome in outcomes) <= len(indices) // 10


def test_random_graphs_pass_on_engines_with_and_without_state():
    def is_small(specimen):
        return "RNN" in specimen.kinds and len(specimen.kinds) <= 4

    batch = [hunt.draw(SEED, index, build="engine") for index in range(2)]
    batch += [
        one_of(state.recurrent, is_small, build="engine"),
        one_of(tflite.variable, lambda x: "VAR_HANDLE" in x.kinds, source="tflite", build="engine"),
    ]
    assert all(each.trial.design.program.has_state for each in passed(batch, "verilator")[2:])


@pytest.mark.parametrize("source", ["tflite", "qonnx"])
def test_imported_graphs_give_the_results_of_their_runtimes(source):
    batch = [hunt.draw(SEED, index, source=source, build="engine") for index in range(8)]
    outcomes = hunt.check(batch, None)
    assert not [outcome.report for outcome in outcomes if outcome.failure]
    assert sum(outcome.compared and not outcome.refusal for outcome in outcomes) >= 7


@pytest.mark.parametrize("source", ["tflite", "qonnx"])
def test_a_difference_from_the_runtime_shows(source, monkeypatch):
    def off(*arguments):
        return {name: values + 1 for name, values in run(*arguments).items()}

    run, layer = runtimes.host.run, {"tflite": tflite.dense, "qonnx": weighted.dense}[source]
    specimen = one_of(layer, lambda x: "QUANTIZE" in x.kinds or source == "qonnx", source=source)
    monkeypatch.setattr(runtimes.host, "run", off)
    assert re.search("from (TFLite|qonnx)'s", failure([specimen]))


def test_the_parts_of_a_run_add_up_and_build_for_boards(tmp_path, capsys):
    options = f"--seed {SEED} --source tflite --build board --graphs 1 --work {tmp_path}".split()
    for first, simulator in (1, "none"), (2, "none"), (1, "icarus"):
        assert main([*options, "--first", str(first), "--simulator", simulator]) == 0
    assert "tflite | board | 2 | 0 | 0 | 2 | 1 |" in capsys.readouterr().out


def test_dense_layers_that_share_an_array_pass(monkeypatch):
    built, build = [], RoundsSpec.build
    monkeypatch.setattr(RoundsSpec, "build", lambda spec: built.append(spec) or build(spec))
    model, x = OnnxModel({"x": (1, 6)}), "x"
    for _ in range(3):
        x = model.op("Relu", model.dense(x, 6, 6))
    passed([plain_specimen(model, x, fastest=True, max_dsp=6, unroll=False)], "icarus")
    assert built


def test_convolutions_that_share_arrays_pass(monkeypatch):
    built, build = [], SeparableSpec.build
    monkeypatch.setattr(SeparableSpec, "build", lambda spec: built.append(spec) or build(spec))
    model, x = OnnxModel({"x": (1, 3, 2, 3)}), "x"
    for depthwise in 0, 1, 0, 1, 0:
        weights = model.weights(3, *((1, 2, 2) if depthwise else (3, 1, 1)))
        window = {"group": 3, "pads": [1, 0, 0, 1]} if depthwise else {}
        x = model.op("Relu", model.op("Conv", x, weights, **window))
    passed([plain_specimen(model, x, fastest=True, max_dsp=12, unroll=False)], "icarus")
    assert built


@pytest.mark.parametrize("carries", [False, True])
def test_recurrent_layers_pass(carries):
    def fits(specimen):
        small = "RNN" in specimen.kinds and len(specimen.kinds) <= 4
        return small and specimen.settings.seed % 2 == carries

    (outcome,) = passed([one_of(state.recurrent, fits)], "icarus")
    assert outcome.trial.design.program.has_state
    assert outcome.trial.design.program.carries_state == carries


def test_every_operator_target_and_width_is_drawn():
    missing = {*BUILT_IN, *BUILT_IN_TARGETS, *range(1, 17), *FORMATS}
    keys = "activation_bits", "weight_format"
    for index in range(1000):
        (specimen,) = specimens(index)
        graph, settings = prepare(compiler.imported(specimen)), specimen.settings
        if "requantize" in missing and "Concat" in specimen.kinds:
            graph = compiler.quantized(graph, specimen)
        missing -= {node.operator for node in graph.nodes} | {settings.target}
        missing -= {bits.get(key) for bits in settings.widths.values() for key in keys}
        if not missing:
            break
    assert not missing


def test_a_wrong_multiplier_shows(lone_layer, monkeypatch):
    def too_large(lowering, operand, factor, *rest):
        return scale_steps(lowering, operand, factor * 1.5, *rest)

    scale_steps = chain.scale_steps
    monkeypatch.setattr(chain, "scale_steps", too_large)
    assert "steps from its float operator" in failure(lone_layer)


def test_a_range_that_is_too_narrow_shows(lone_layer, monkeypatch):
    def narrow(self):
        return bounds.Range(int(self.low.min()), int(self.high.max()) - (self.high.max() > 300))

    monkeypatch.setattr(bounds.Bounds, "range", property(narrow))
    assert "is proven" in failure(lone_layer)


def test_wrong_memories_show(lone_layer, monkeypatch):
    def zeroed(*arguments):
        files = memory_files(*arguments)
        return files | {p: t.translate(zeros) for p, t in files.items() if p.endswith(".mem")}

    memory_files, zeros = bench.memory_files, bytes.maketrans(b"123456789abcdef", b"0" * 15)
    monkeypatch.setattr(bench, "memory_files", zeroed)
    assert "RTL differs" in failure(lone_layer, "icarus")


@pytest.mark.parametrize("figure", ["latency", "interval"])
def test_a_wrong_prediction_shows(figure, lone_layer, monkeypatch):
    def late(*arguments):
        design = mapped(*arguments)
        return replace(design, **{figure: int(getattr(design, figure) * 1.02) + 1})

    mapped = compiler.mapped
    monkeypatch.setattr(compiler, "mapped", late)
    assert f"the {figure} is" in failure(lone_layer, "icarus")


def test_a_failure_shrinks_to_a_saved_model_that_fails_again(tmp_path, monkeypatch, capsys):
    index = first_that(lambda each: "Gemm" in each.kinds[-2:] and each.kinds[4:])
    dense = OPERATORS["dense"]
    wrong = replace(dense, compute=lambda *arguments: dense.compute(*arguments) + 1)
    with monkeypatch.context() as patch:
        patch.setitem(OPERATORS._entries, "dense", wrong)
        options = f"--seed {SEED} --first {index} --graphs 1 --simulator none --shrink 40"
        options += " --source onnx --build stages"
        assert main([*options.split(), "--work", str(tmp_path)]) == 1
        replay = shlex.split(
            capsys.readouterr().out.split("python -m tests.system.random_graphs")[-1]
        )
        assert len(Specimen.load(tmp_path / f"{SEED}-{index}").kinds) <= 2
        assert main(replay) == 1
        assert "the float meaning" in capsys.readouterr().out
    assert main(replay) == 0
