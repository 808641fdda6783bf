"""Writes small TFLite files, so that the tests need no TensorFlow."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)
SAME, VALID = range(2)


class Writer:
    """Tensors are numbers, and a grid is `(scale, zero_point)` or None.

    writer = Writer()
    x = writer.input((1, 10), "int8", (0.1, 3))
    y = writer.op("SOFTMAX", [x], (1, 10), (1 / 256, -128), "SoftmaxOptions", beta=1.0)
    content = writer.finish(y)
    """

    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.dtypes, self.grids, self.shapes = [], [], []
        self.setup = None

    def tensor(self, shape, dtype, grid=None, *, axis=0, name=None):
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.dtypes)}" if name is None else name
        tensor.shape = [int(size) for size in shape]
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if grid is not None:
            scale, zero_point = np.broadcast_arrays(*map(np.atleast_1d, grid))
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scale.tolist()
            tensor.quantization.zeroPoint = zero_point.tolist()
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        self.dtypes.append(dtype)
        self.grids.append(grid)
        self.shapes.append(tuple(tensor.shape))
        return len(self.dtypes) - 1

    def input(self, shape, dtype="int8", grid=None, name=None):
        self.graph.inputs.append(self.tensor(shape, dtype, grid, name=name))
        return self.graph.inputs[-1]

    def constant(self, data, dtype="int32", grid=None, axis=0):
        data = np.asarray(data, dtype)
        index = self.tensor(data.shape, dtype, grid, axis=axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        return index

    def op(self, kind, inputs, shape, grid=None, options=None, *, dtype=None, name=None, **fields):
        """The result has the first input's type. `fields` are those of the table `options`."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = list(inputs)
        operator.outputs = [self.tensor(shape, dtype or self.dtypes[inputs[0]], grid, name=name)]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            for key, value in fields.items():
                assert hasattr(operator.builtinOptions, key), key
                setattr(operator.builtinOptions, key, value)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def variable(self, name, codes):
        """The handle of an int8 variable, which the model's setup starts at `codes`."""
        if self.setup is None:
            self.setup = setup = Writer()
            setup.model.buffers = self.model.buffers
            setup.model.operatorCodes, setup.graph.outputs = self.model.operatorCodes, []
            self.model.subgraphs.append(setup.graph)
            self._without_result("CALL_ONCE", [], options="CallOnceOptions", initSubgraphIndex=1)
            self.graph.operators.insert(0, self.graph.operators.pop())
        first, handle = (
            each.op(
                "VAR_HANDLE", [], (), None, "VarHandleOptions", dtype="resource", sharedName=name
            )
            for each in (self.setup, self)
        )
        self.setup.assign(first, self.setup.constant(codes, "int8"))
        return handle

    def assign(self, handle, value):
        self._without_result("ASSIGN_VARIABLE", [handle, value])

    def _without_result(self, kind, inputs, **options):
        self.op(kind, inputs, (), dtype="int32", **options)
        self.graph.operators[-1].outputs = []

    def finish(self, *outputs):
        """The bytes of the file."""
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
