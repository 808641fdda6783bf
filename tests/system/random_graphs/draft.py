"""An ONNX model that grows by Hypothesis's choices. ONNX Runtime computes each value at once."""

import json
import math
from contextlib import contextmanager

import numpy as np
import onnxruntime
from hypothesis import strategies as st
from onnx import helper, numpy_helper

SAMPLES = 6
OWN_DOMAIN = "hwgen"
"""Its one operator, `Own`, stands for any of hwgen's operators that ONNX lacks."""

MOST_VALUES = 130
_SIZES = (1, 2, 3, 4, 5, 3, 2, 6, 7, 4, 9, 13, 8, 17)


def run_runtime(model, feeds):
    """Each output as (samples, *shape)."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    samples = zip(*feeds.values(), strict=True)
    runs = [session.run(None, dict(zip(feeds, map(np.asarray, x), strict=True))) for x in samples]
    return {v.name: np.stack([run[i] for run in runs]) for i, v in enumerate(model.graph.output)}


class Choices:
    """What the drafts of all formats share. The first of any choices is the simplest."""

    def __init__(self, draw):
        self.draw = draw
        self.random = np.random.default_rng(self.number(0, 2**16 - 1))
        self.results, self.unread = [], []

    def number(self, low, high):
        return self.draw(st.integers(low, high)) if low < high else low

    def choice(self, *options):
        return options[self.number(0, len(options) - 1)]

    def one_in(self, count):
        return self.number(1, count) == count

    def size(self, most=17):
        return self.choice(*(size for size in _SIZES if size <= max(most, 1)))

    def new_shape(self, rank, most):
        shape = []
        for _ in range((rank or self.number(2, 5)) - 1):
            shape.append(self.size(most // math.prod(shape)))
        return (1, *self.random.permutation(shape).tolist())

    def narrower(self, shape):
        """A shape that broadcasts to `shape`."""
        return shape if self.one_in(2) else tuple(self.choice(1, size) for size in shape)

    def factors(self, product, count):
        found = []
        for left in range(count, 1, -1):
            divisors = [n for n in range(1, product + 1) if product % n == 0]
            divisors.sort(key=lambda n, even=product ** (1 / left): abs(math.log(n / even)))
            found.append(self.choice(*divisors[:3]))
            product //= found[-1]
        return [*found, product]

    def add_result(self, *names):
        self.results += names
        self.unread += names

    def earlier(self, candidates):
        """Mostly the newest, so that graphs are deep as well as branched."""
        name = self.choice(*candidates[::-1]) if self.one_in(3) else candidates[-1]
        self.unread = [other for other in self.unread if other != name]
        return name

    def outputs(self):
        """The results that nothing reads, and now and then another."""
        extra = [self.choice(*self.results)] if self.one_in(5) else []
        return list(dict.fromkeys(self.unread + extra))


class Draft(Choices):
    """Values are names, and arrays become constants."""

    opset = 20

    def __init__(self, draw):
        super().__init__(draw)
        self.values, self.constants, self.inputs = {}, {}, []
        self.nodes, self.reference_nodes = [], []
        self._spelling_out = False

    def shape(self, x):
        return self.values[x].shape[1:]

    def axis(self, x):
        """Seldom the first, which is the batch."""
        rank = len(self.shape(x))
        return 0 if self.one_in(16) else rank - self.number(1, rank - 1)

    def axes(self, x):
        return sorted({self.axis(x) for _ in range(self.number(1, 2))})

    def weights(self, *shape, scale=1.0):
        """Also such as training and pruning leave: sparse, with dead or faint rows, of one sign."""
        values = self.random.standard_normal(shape)
        style = self.choice(*["normal"] * 4, "sparse", "dead", "faint", "positive", "whole")
        rows = self.random.random((*shape[:1], *[1] * (len(shape) - 1)))
        if style == "sparse":
            values = values * (self.random.random(shape) < 0.4)
        elif style in ("dead", "faint"):
            values = values * np.where(rows < 0.4, 1e-5 * (style == "faint"), 1)
        elif style == "positive":
            values = np.abs(values)
        elif style == "whole":
            values, scale = np.rint(values), 1
        return np.asarray(scale * values, np.float32)

    def add_input(self, samples):
        name = f"x{len(self.inputs)}"
        self.inputs.append(name)
        self.values[name] = samples
        return name

    def float_input(self, shape):
        low, high = self.choice((-4, 4), (0, 1), (-1, 3), (-3, -0.5), (-0.02, 0.01), (0, 255))
        samples = self.random.uniform(low, high, (SAMPLES, *shape))
        return self.add_input(samples.astype(np.float32))

    def op(self, kind, *inputs, outputs=1, **attributes):
        name = f"{kind.lower()}{len(self.values)}"
        results = [f"{name}_{index}" for index in range(outputs)]
        sources = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        node = helper.make_node(kind, sources, results, name, **attributes)
        feeds = {x: self.values[x] for x in sources if x in self.values}
        self.values |= run_runtime(self.model([node], feeds, results), feeds)
        self.reference_nodes.append(node)
        if not self._spelling_out:
            self.nodes.append(node)
        return results[0] if outputs == 1 else results

    @contextmanager
    def spelled_out(self, kind, *inputs, **attributes):
        """hwgen gets one node, and the reference gets the nodes of the block in its place."""
        self._spelling_out = True
        yield
        self._spelling_out = False
        sources = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        name, results = f"{kind.lower()}{len(self.values)}", self.reference_nodes[-1].output
        self.nodes.append(helper.make_node(kind, sources, results, name, **attributes))

    def own(self, operator, *inputs, **attributes):
        call = json.dumps([operator, attributes])
        return self.spelled_out("Own", *inputs, domain=OWN_DOMAIN, call=call)

    def _constant(self, values):
        array, name = np.asarray(values), f"c{len(self.constants)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def model(self, nodes, inputs, outputs):
        def declared(name):
            if name not in self.values:
                return helper.make_empty_tensor_value_info(name)
            kind = helper.np_dtype_to_tensor_dtype(self.values[name].dtype)
            return helper.make_tensor_value_info(name, kind, self.shape(name))

        read = dict.fromkeys(name for node in nodes for name in node.input)
        constants = [self.constants[name] for name in read if name in self.constants]
        ends = [*map(declared, inputs)], [*map(declared, outputs)]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(OWN_DOMAIN, 1)]
        graph = helper.make_graph(nodes, "model", *ends, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def take(self, rank=None, most=MOST_VALUES):
        """An earlier result as floats, cut down to `most` values and brought to `rank`."""
        if not self.results:
            self.results.append(self.float_input(self.new_shape(rank, most)))
        x = self.earlier(self.results)
        if self.values[x].dtype != np.float32:
            x = self.op("Cast", x, to=1)
        while math.prod(shape := self.shape(x)) > most:
            x = self.op("Slice", x, [0], [(max(shape) + 1) // 2], [shape.index(max(shape))])
        if rank and (len(shape) != rank or shape[0] != 1):
            x = self.op("Reshape", x, [1, *self.factors(math.prod(shape), rank - 1)])
        return x

    def partner(self, x):
        """A computed tensor that broadcasts against `x`: another branch, or a new input."""
        shape = self.shape(x)
        fitting = [
            name
            for name in self.results
            if name != x
            and self.values[name].dtype == np.float32
            and len(self.shape(name)) == len(shape)
            and all(n in (1, size) for n, size in zip(self.shape(name), shape, strict=True))
        ]
        if fitting and not self.one_in(4):
            return self.earlier(fitting)
        origin = self.choice("input", "input", "reduced", "mirrored", "itself")
        if origin == "reduced":
            return self.op(self.choice("ReduceMax", "ReduceMean"), x, self.axes(x))
        if origin == "mirrored":
            return self.op("Slice", x, [-1], [-999], [self.axis(x)], [-1])
        return x if origin == "itself" else self.float_input(self.narrower(shape))

    def flags(self, shape):
        """Booleans that broadcast to `shape`."""
        fitting = [n for n in self.results if self.values[n].dtype == bool]
        if fitting := [name for name in fitting if self.shape(name) == shape]:
            return self.earlier(fitting)
        return self.add_input(self.random.random((SAMPLES, *self.narrower(shape))) < 0.6)

    def within(self, x, most):
        """`x`, scaled down if need be, so that floats do not overflow in what follows."""
        largest = np.abs(self.values[x]).max()
        return self.op("Mul", x, float(most / largest)) if largest > most else x

    def positive(self, x):
        if self.values[x].min() > 0.01:
            return x
        return self.op("Add", self.op(self.choice("Abs", "Relu"), x), self.choice(0.5, 0.05))
