"""Whether a graph's smallest engine fits, roughly, without quantizing or mapping it."""

import math
from functools import cached_property

from hwgen.graph import Graph, Node
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import SPRAM_SHAPE, Technology
from hwgen.mapping.engine.bands import Bands, Read, Task
from hwgen.mapping.goal import ImageMemory
from hwgen.ops import traits

_LEAST_CELLS, _OTHER_BLOCKS = 3500, 6
_IMAGE_PER_WEIGHT, _GAPS = 1.1, 1.4
_EAGER_SHARES = 1, 1 / 4, 1 / 16, 1 / 64, 0
"""Of the largest tensor."""


class RoughEngine:
    """Weights and activations count as one byte each."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        constants = (tensor.data for tensor in graph.tensors.values() if tensor.data is not None)
        self._image_bytes = _IMAGE_PER_WEIGHT * sum(data.size for data in constants)

    def fits(self, technology: Technology, capacity: Area, memory: ImageMemory | None) -> bool:
        room = (capacity.bram - _OTHER_BLOCKS) * technology.bram_bits / 9
        if memory and self._image_bytes > memory.capacity_bytes:
            return False
        room -= 0 if memory else self._image_bytes
        if room < 0 or capacity.logic_cells < _LEAST_CELLS:
            return False
        room = max(room, technology.spram_blocks * math.prod(SPRAM_SHAPE) / 8)
        return _GAPS * self._least_activations <= room

    @cached_property
    def _least_activations(self) -> float:
        graph, makers = self._graph, dict[str, Task]()

        def add(name: str, reads: tuple[Read, ...] = ()) -> None:
            shape = graph.tensors[name].shape
            rows = shape[1] if len(shape) == 4 else 1
            makers[name] = Task(rows=rows, row_words=math.prod(shape) / rows, reads=reads)

        for name in graph.inputs:
            add(name)
        for node in graph.nodes:
            sources, kind = [makers[name] for name in node.inputs if name in makers], traits(node)
            if kind.rearranges and len(sources) == 1 and not sources[0].reads:
                sources = []  # the host sends an input in the order that suits its reader
            elif len(sources) == 1 and (kind.elementwise or kind.channelwise or kind.rearranges):
                makers |= dict.fromkeys(node.outputs, sources[0])
                continue
            for name in node.outputs:
                add(name, tuple(self._read(node, source) for source in sources))
        read = {one.source for task in makers.values() for one in task.reads}
        tasks = [task for task in dict.fromkeys(makers.values()) if task.reads or task in read]
        if not tasks:
            return 0
        heights, sizes = dict.fromkeys(tasks, 1), {task: task.words(task.rows) for task in tasks}
        limits = (share * max(sizes.values()) for share in _EAGER_SHARES)
        sets = {frozenset(task for task in tasks if sizes[task] <= most) for most in limits}
        return min(Bands(tasks, heights, eager).peak_words for eager in sets)

    def _read(self, node: Node, source: Task) -> Read:
        given, tensors = node.attributes, self._graph.tensors
        if "dilations" in given and source.rows > 1:
            kernel = given.get("kernel") or tensors[node.inputs[1]].shape[1:-1]
            extent = (kernel[0] - 1) * given["dilations"][0] + 1
            return Read(source, given["strides"][0], given["pads_before"][0], extent)
        by_rows = traits(node).elementwise and tensors[node.outputs[0]].shape[1:2] == (source.rows,)
        return Read(source) if by_rows else Read(source, 0, 0, source.rows)
