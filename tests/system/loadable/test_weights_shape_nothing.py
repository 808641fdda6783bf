import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.integer.golden import execute
from hwgen.integer.loadable import in_place_of
from hwgen.integer.lowering import lower
from hwgen.mapping.goal import Goal
from hwgen.mapping.loading import map_loadable
from hwgen.support.errors import InputError
from tests.models import OnnxModel
from tests.system.loadable.networks import NETWORKS


def results(program, frames):
    wanted = [port.value for port in program.outputs]
    return list(execute(program, frames, wanted).values())


@pytest.mark.parametrize("network", NETWORKS)
def test_other_weights_give_the_same_hardware_and_their_usual_results(network, tmp_path):
    programs = []
    for seed in range(3):
        path, options = NETWORKS[network](tmp_path, seed)
        graph = hwgen.quantize(path, **options)
        programs.append(lower(graph, loadable=True))
        frames = synthetic_frames(programs[-1], 50, 0, extremes=True)
        np.testing.assert_equal(results(programs[-1], frames), results(lower(graph), frames))

    first, *others = (map_loadable(in_place_of(programs[0], p), Goal()) for p in programs)
    for design in others:
        blueprints = ([repr(stage.blueprint) for stage in d.stages] for d in (first, design))
        assert next(blueprints) == next(blueprints)
        assert design.stream_image != first.stream_image


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ("LpNormalization", {}, "'odd' .* has its scales built into its hardware"),
        ("Relu", {"unroll": True}, "only one of --unroll and --loadable"),
        ("Relu", {"layers": {"fc": {"digit_bits": 1}}}, "the weights of layer 'fc' are wiring"),
    ],
)
def test_what_cannot_be_loaded_is_refused(layer, options, message, tmp_path):
    model = OnnxModel({"x": (1, 4)})
    path = model.save(tmp_path, model.op(layer, model.dense("x", 4, 4, name="fc"), name="odd"))
    with pytest.raises(InputError, match=message):
        hwgen.emit_rtl(
            path, tmp_path / "out", calibrate=model.weights(8, 4), loadable=True, **options
        )
    assert not (tmp_path / "out").exists()
