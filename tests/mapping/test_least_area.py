"""The quick bounds behind `inspect`, against the mapper and against counts made by hand."""

from dataclasses import replace

import numpy as np
import pytest

import hwgen
from hwgen import quant
from hwgen.integer.lowering import lower
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.least_area import least_area, least_weight_bits
from hwgen.mapping.mapper import fits
from hwgen.passes.live_weights import live_weights
from hwgen.steps import fit
from tests.models import OnnxModel


def mlp(folder, *matrices):
    model, value = OnnxModel({"x": (1, len(matrices[0]))}), "x"
    for index, matrix in enumerate(matrices):
        value = model.op("Relu", model.op("MatMul", value, matrix, name=f"layer{index}"))
    return model.save(folder, value)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


@pytest.mark.parametrize("name", ["cnn", "residual", "binary"])
@pytest.mark.parametrize("family", ["ice40", "ecp5"])
def test_the_rough_size_brackets_the_mappers(name, family):
    graph, technology = hwgen.load(f"zoo:{name}"), TECHNOLOGIES[family]
    rough, program = least_area(graph), lower(graph)
    sizes = [Area(n, n, 30, n // 150) for n in np.geomspace(500, 20_000, 40).round()]
    surely = next(size for size in sizes if rough.fits(technology, size, 1.5))
    surely_not = [size for size in sizes if not rough.fits(technology, size, 1 / 1.5)][-1]
    assert fits(program, technology, surely) and not fits(program, technology, surely_not)


def test_constant_and_unread_channels_are_not_live(tmp_path):
    first, second = normal(6, 5), normal(5, 4)
    first[:, 0] = second[1] = 0
    graph = hwgen.load(mlp(tmp_path, first, second))
    shapes = {name: weights.shape for name, weights in live_weights(graph).items()}
    assert shapes == {"layer0": (3, 6), "layer1": (4, 3)}
    assert least_weight_bits(graph, lambda node: 3) == {"layer0": 54, "layer1": 36}


def test_a_clear_case_is_not_quantized_or_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "lower", lambda graph: pytest.fail("it was mapped"))
    summary = hwgen.inspect(mlp(tmp_path, normal(256, 160)))
    assert all(summary.boards.values()) and summary.engine_boards == ("icebreaker",)


def test_an_engine_needs_room_for_rows_and_not_for_whole_tensors(tmp_path):
    def boards(rows, columns):
        model, x = OnnxModel({"x": (1, 8, rows, columns)}), "x"
        for _ in range(2):
            x = model.op("Conv", x, normal(8, 8, 3, 3), pads=[1] * 4)
        return fit.boards_for_an_engine(hwgen.load(model.save(tmp_path, x)), ["icebreaker"])

    assert boards(4096, 64) == ("icebreaker",) and boards(64, 4096) == ()


def test_too_many_weights_are_refused_before_calibration(tmp_path, monkeypatch):
    monkeypatch.setattr(quant, "quantize", lambda *_, **__: pytest.fail("it was calibrated"))
    model = mlp(tmp_path, normal(256, 160))
    with pytest.raises(hwgen.CheckError, match=r"weights alone take 320 kbit.*'layer0'"):
        options = {"board": "icebreaker", "architecture": "stream"}
        hwgen.emit_rtl(model, tmp_path / "out", calibrate=normal(8, 256), **options)
    assert not (tmp_path / "out").exists()


def test_narrow_or_dead_weights_pass_that_bound(tmp_path):
    board = fit.builtin_boards()["icebreaker"]
    whole, mostly_unread = normal(256, 160), normal(160, 4) * (np.arange(160) < 40)[:, None]
    narrow = replace(quant.Recipe(), widths=quant.Widths(quant.Bits(weight_bits=3)))
    for recipe, matrices in (narrow, [whole]), (quant.Recipe(), [whole, mostly_unread]):
        graph = hwgen.load(mlp(tmp_path, *matrices))
        assert fit.check_weights_fit(graph, recipe, board, (), engine=False) is None
