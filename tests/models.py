"""Small ONNX models for tests, and ONNX Runtime as their reference.

model = OnnxModel({"x": (1, 3, 8, 8)})
hidden = model.op("Relu", model.conv("x", 3, 4, (3, 3), name="conv1", pads=[1, 1, 1, 1]))
path = model.save(tmp_path, model.dense(model.op("Flatten", hidden), 256, 10))
"""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class OnnxModel:
    """Builds a float model node by node. Values are names; arrays become initializers."""

    def __init__(self, inputs, *, opset=17, seed=0):
        self.inputs = inputs
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes = []
        self.initializers = []

    def weights(self, *shape, scale=1.0):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def op(self, op_type, *inputs, name=None, **attributes):
        name = name or f"{op_type.lower()}{len(self.nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, x, channels, outputs, kernel, *, group=1, bias=True, **attributes):
        shape = (outputs, channels // group, *kernel)
        weights = self.weights(*shape, scale=np.prod(shape[1:]) ** -0.5)
        biases = [self.weights(outputs, scale=0.2)] if bias else []
        return self.op("Conv", x, weights, *biases, group=group, **attributes)

    def dense(self, x, features, outputs, **attributes):
        weights = self.weights(outputs, features, scale=features**-0.5)
        return self.op("Gemm", x, weights, self.weights(outputs, scale=0.2), transB=1, **attributes)

    def batch_norm(self, x, channels, **attributes):
        scale, shift, mean = self.weights(3, channels)
        variance = self.random.uniform(0.5, 2, channels)
        return self.op("BatchNormalization", x, scale, shift, mean, variance, **attributes)

    def proto(self, *outputs):
        def declare(name, shape=None):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            self.nodes,
            "model",
            [declare(name, shape) for name, shape in self.inputs.items()],
            [declare(name) for name in outputs],
            self.initializers,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, directory, *outputs):
        path = directory / "model.onnx"
        onnx.save(self.proto(*outputs), path)
        return path


def run_onnx(path, feeds):
    """ONNX Runtime's outputs by name, for feeds in the model's own shapes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))
