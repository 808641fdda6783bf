"""A few seeded graphs through all checks, and proof that those checks can fail."""

import shlex
from dataclasses import replace

import pytest

from hwgen.gateware.rounds import RoundsSpec
from hwgen.integer import bounds
from hwgen.integer.lowering import chain
from hwgen.ops import OPERATORS
from hwgen.passes import prepare
from tests.models import OnnxModel
from tests.system.random_graphs import bench, compiler, hunt
from tests.system.random_graphs.__main__ import main
from tests.system.random_graphs.specimen import BUILT_IN_TARGETS, FORMATS, Settings, Specimen

# Other tests register operators of their own as they run, which is after this file is read.
BUILT_IN = set(OPERATORS)
SEED = 0
DRAWS = 4000  # searched in order, until one fits


def specimens(*indices):
    return [hunt.draw(SEED, index) for index in indices]


def first_that(fits):
    return next(index for index in range(DRAWS) if fits(*specimens(index)))


def kinds(specimen):
    return [node.op_type for node in specimen.model.graph.node]


@pytest.fixture(scope="module")
def lone_layer():
    model = OnnxModel({"x": (1, 5)})
    proto = model.proto(model.dense("x", 5, 3))
    goal = {"multipliers": 1, "unroll": False}
    settings = Settings("int8", {}, None, goal, "ecp5", False, [None, None], {}, 0, None, False)
    return [Specimen(proto, proto, {"x": model.weights(6, 1, 5)}, settings)]


def failure(batch, simulator=None):
    (outcome,) = hunt.check(batch, simulator)
    return outcome.report if outcome.failure else ""


@pytest.mark.parametrize(
    ("simulator", "indices"),
    [("verilator", range(3)), ("icarus", range(3, 8)), (None, range(8, 30))],
)
def test_random_graphs_pass(simulator, indices):
    outcomes = hunt.check(specimens(*indices), simulator)
    assert not {i: o.report for i, o in zip(indices, outcomes, strict=True) if o.failure}
    assert sum(outcome.refusal is not None for outcome in outcomes) <= len(indices) // 10


def test_random_graphs_pass_on_engines():
    outcomes = hunt.check([hunt.draw(SEED, index, engine=True) for index in range(4)], "verilator")
    assert not [
        outcome.refusal or outcome.report
        for outcome in outcomes
        if outcome.refusal or outcome.failure
    ]


def test_dense_layers_that_share_an_array_pass(monkeypatch):
    def fits(specimen):
        settings = specimen.settings
        is_free = not (settings.goal["unroll"] or settings.pins or settings.arrays)
        return is_free and kinds(specimen).count("Gemm") >= 3

    built, build = [], RoundsSpec.build
    monkeypatch.setattr(RoundsSpec, "build", lambda spec: built.append(spec) or build(spec))
    drawn = (hunt.draw(SEED, index) for index in range(DRAWS))
    for specimen in filter(fits, drawn):
        assert not failure([specimen], "icarus")
        if built:
            break
    assert built


@pytest.mark.parametrize("carries", [False, True])
def test_recurrent_layers_pass(carries):
    def fits(specimen):
        small = "RNN" in kinds(specimen) and len(kinds(specimen)) <= 6
        return small and specimen.settings.seed % 2 == carries

    (outcome,) = hunt.check(specimens(first_that(fits)), "icarus")
    assert not outcome.failure, outcome.report
    assert outcome.trial.design.program.has_state
    assert outcome.trial.design.program.carries_state == carries


def test_every_operator_target_and_width_is_drawn():
    missing = {*BUILT_IN, *BUILT_IN_TARGETS, *range(1, 17), *FORMATS}
    keys = "activation_bits", "weight_format"
    for index in range(1000):
        (specimen,) = specimens(index)
        graph, settings = prepare(compiler.imported(specimen)), specimen.settings
        if "requantize" in missing and "Concat" in kinds(specimen):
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
    index = first_that(lambda each: "Gemm" in kinds(each)[-2:] and kinds(each)[4:])
    dense = OPERATORS["dense"]
    wrong = replace(dense, compute=lambda *arguments: dense.compute(*arguments) + 1)
    with monkeypatch.context() as patch:
        patch.setitem(OPERATORS._entries, "dense", wrong)
        options = f"--seed {SEED} --first {index} --graphs 1 --simulator none --shrink 40"
        assert main([*options.split(), "--failures", str(tmp_path)]) == 1
        replay = shlex.split(
            capsys.readouterr().out.split("python -m tests.system.random_graphs")[-1]
        )
        assert len(kinds(Specimen.load(tmp_path / f"{SEED}-{index}"))) <= 2
        assert main(replay) == 1
        assert "the float meaning" in capsys.readouterr().out
    assert main(replay) == 0
