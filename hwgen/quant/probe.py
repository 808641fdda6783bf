"""Reads the real values of a quantized graph's tensors out of the golden model."""

from collections.abc import Iterable, Mapping

import numpy as np

from hwgen.graph import Graph
from hwgen.graph.loops import Carried
from hwgen.graph.state import user_inputs
from hwgen.integer import host
from hwgen.integer.golden import execute
from hwgen.integer.lowering.driver import lower_whole
from hwgen.ops.evaluate import evaluate, on_grid
from hwgen.quant.pixels import as_real, as_stored


class Probe:
    """`visible` names the tensors that `read` gives: inputs, outputs and what hardware rounds."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._program, operands = lower_whole(graph)
        self._operands = {
            name: operand
            for name, operand in operands.items()
            if name in graph.tensors
            and (grid := graph.tensors[name].quantization)
            and not operand.pending
            and not (grid.format and name in graph.inputs)  # its port is finer than its format
        }
        self.visible = {*graph.inputs, *self._operands, *graph.outputs}
        # The hardware rounds these, and leaves their order to the host.
        self._reordered = {
            name
            for name, node in self._program.epilogue.producers.items()
            if name in graph.tensors
            and name not in self.visible
            and graph.tensors[name].quantization
            and node.inputs[0] not in graph.tensors
        }
        self.visible |= self._reordered

    def read(
        self, feeds: Mapping[str, np.ndarray], names: Iterable[str], carried: Carried | None = None
    ) -> dict[str, np.ndarray]:
        """Arrays of (samples, *tensor.shape), for feeds that hold real values."""
        graph, program, names = self._graph, self._program, list(names)
        inputs = (graph.tensors[name] for name in user_inputs(graph))
        stored = {t.name: as_stored(feeds[t.name].reshape(-1, *t.shape), t) for t in inputs}
        inner = [self._operands[name].value.name for name in names if name in self._operands]
        ports = [port.value for port in program.outputs]
        given = host.encode_inputs(program, stored)
        codes = execute(program, given, {*inner, *ports}, carried=carried)
        outputs = host.decode_outputs(program, codes)
        values = {}
        for name in names:
            tensor = graph.tensors[name]
            if operand := self._operands.get(name):
                real = operand.scale * (codes[operand.value.name] - operand.zero_point)
            elif name in self._reordered:
                received = host.epilogue_inputs(program, codes)
                real = evaluate(program.epilogue, received, [name])[name]
            elif name in graph.inputs:
                real = on_grid(tensor, feeds[name].reshape(-1, *tensor.shape))
            else:
                real = as_real(outputs[name].reshape(-1, *tensor.shape), tensor)
            values[name] = real.reshape(-1, *tensor.shape)
        return values
