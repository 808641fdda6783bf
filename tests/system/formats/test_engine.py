"""Short codes in an engine's image."""

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.graph.formats import parse_format
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.mapping.goal import Goal
from tests.mapping.checks import INT8, layer
from tests.mapping.engine.programs import ROOMY, on_engine
from tests.system.formats.networks import SAMPLES, residual_net
from tests.system.formats.test_rtl import coded_layer, one_layer
from tests.system.random_graphs import bench


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("mxint4-4", {"paired": True, "banked": True}),
        ("e4m3", {}),
        ("mxfp4-8", {"word_bits": 16}),
    ],
)
def test_coded_and_plain_layers_take_turns(name, form, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    builder, found = ProgramBuilder(), parse_format(name)
    x = coded_layer(builder, builder.input("x", (2, 2, 12), INT8), "blocks", found, 10, (2, 1))
    x = coded_layer(builder, x, "depthwise", found, 10, (1, 2), groups=10)
    x = coded_layer(builder, layer(builder, x, "plain", 10), "short_block", found, 5)
    x = coded_layer(builder, x, "other", parse_format("log"), 2)
    program = builder.finish(coded_layer(builder, x, "one_row", found, 3))
    design = on_engine(program, 4, 2, goal=Goal(capacity=ROOMY), **form)
    assert design.engine.spec.code.bits == found.bits and not design.engine.spec.vector
    values = execute(program, synthetic_frames(program, 4, 0, extremes=True), program.values)
    trial = bench.Trial(design, values, np.random.default_rng(0))
    trial.judge(*bench.simulate([trial], tmp_path, "icarus"))


def test_merged_pixels_keep_their_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    builder, found = ProgramBuilder(), parse_format("mxint4-4")
    x = builder.input("x", (3, 8, 1), INT8)
    program = builder.finish(coded_layer(builder, x, "conv", found, 4, (2, 4), stride=(1, 4)))
    design = on_engine(program, 4, 4, goal=Goal(capacity=ROOMY))
    assert design.engine.spec.most_shift > 0
    values = execute(program, synthetic_frames(program, 4, 0, extremes=True), program.values)
    trial = bench.Trial(design, values, np.random.default_rng(0))
    trial.judge(*bench.simulate([trial], tmp_path, "icarus"))


def test_four_bit_blocks_take_little_over_half_of_the_image():
    builder = ProgramBuilder()
    plain = builder.finish(
        layer(builder, builder.input("x", (3, 3, 128), INT8), "conv", 64, (3, 3))
    )
    coded = one_layer("mxint4", (3, 3, 128), 64, (3, 3))
    short, whole = (on_engine(program, 32, 8) for program in (coded, plain))
    assert short.weight_memory_bits < 0.55 * whole.weight_memory_bits
    assert short.latency < 0.6 * whole.latency


def test_reload_finds_the_decoder_of_a_stored_engine(tmp_path):
    model, folder = residual_net(tmp_path), tmp_path / "design"
    options = {"calibrate": SAMPLES, "repairs": "none", "accept_loss": True}
    hwgen.emit_rtl(model, folder, architecture="engine", weight_format="mxint4", **options)
    [image] = (folder / "mem").glob("*_image.*")
    coded = image.read_bytes()
    hwgen.reload(folder, model, **options)
    assert len(image.read_bytes()) > len(coded)
    hwgen.reload(folder, model, weight_format="mxint4", **options)
    assert image.read_bytes() == coded
