"""The number of cores decides no bit of a result."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import hwgen
from hwgen.graph.container import pack
from tests.models import OnnxModel


def test_the_same_model_gives_the_same_bytes_on_any_number_of_threads(tmp_path):
    model = OnnxModel({"x": (1, 70, 300)})
    folded = model.op("MatMul", model.weights(300, 300, scale=0.05), model.weights(300, 70))
    path, x = model.save(tmp_path, model.op("MatMul", "x", folded)), model.weights(4, 70, 300)
    stored, floats = [], []
    for threads in 1, 2:
        with threadpool_limits(threads):
            stored.append(pack({"graph": hwgen.quantize(path, calibrate=x)}))
            floats += hwgen.run_float(path, x).outputs.values()
            assert {each["num_threads"] for each in threadpool_info()} == {threads}
    assert stored[0] == stored[1]
    np.testing.assert_array_equal(*floats)
