"""A loadable stream design behind the host link."""

import numpy as np
import pytest

import hwgen
from tests.system.loadable.networks import tflite

SAMPLES = np.random.default_rng(0).integers(-128, 128, (2, 4, 3, 2), np.int8)


@pytest.mark.parametrize("board", ["ulx3s-85f", None])
def test_weights_come_from_the_flash_or_the_link(board, tmp_path):
    folder = tmp_path / "design"
    options = {"loadable": True, "architecture": "stream", "name": "my_net", "board": board}
    hwgen.emit_rtl(tflite(tmp_path, 0)[0], folder, **options)
    results, steps = [], []
    with hwgen.VirtualBoard(folder) as virtual:
        for seed in (0, 1):
            hwgen.reload(folder, tflite(tmp_path, seed)[0])
            steps.append(set())
            with hwgen.HostLink(folder, virtual.port) as link:
                run = link.run(SAMPLES, progress=lambda step, *_: steps[-1].add(step))
            results.append(next(iter(run.outputs.values())))
    assert not np.array_equal(*results)
    assert ["Sending the image" in one for one in steps] == [board is None, True]
