"""Compares the outputs of quantized models with those of their source, on the same samples."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import numpy as np

from hwgen.data import Dataset
from hwgen.data.dataset import Arrays, joined
from hwgen.graph import Graph
from hwgen.graph.loops import Carried
from hwgen.graph.quantization_record import OutputFigures
from hwgen.graph.state import carries_state, user_outputs
from hwgen.ops import node_macs, traits
from hwgen.ops.evaluate import evaluate
from hwgen.ops.plain import plain_tensors
from hwgen.quant import loss
from hwgen.quant.comparison import class_count, compare
from hwgen.quant.pixels import real_inputs
from hwgen.quant.probe import Probe
from hwgen.quant.sweep import samples_that_fit, spread
from hwgen.support.errors import InputError
from hwgen.support.progress import Progress, no_progress

_SAMPLES = (8, 512)
_STREAM_FACTOR = 4
_MACS = 2e9
_OUTPUT_ELEMENTS = 1 << 22
_BATCH_ELEMENTS = 1 << 19
_SAMPLES_FOR_BLAME = 32
_MOST_BLAMED = 3


class Reference:
    """What `source` makes of samples from all over `data`: as many as are quick to run."""

    def __init__(self, source: Graph, data: Dataset, progress: Progress = no_progress) -> None:
        self._source, self._progress = source, progress
        self._macs = max(1, sum(node_macs(source, node) for node in source.nodes))
        size = sum(math.prod(source.tensors[name].shape) for name in source.outputs)
        affordable = min(_MACS / self._macs, _OUTPUT_ELEMENTS / size, samples_that_fit(source))
        count = int(np.clip(affordable, *_SAMPLES))
        # A stream runs in order, so that errors in its state have the time to add up.
        is_stream = carries_state(source)
        picked = data.head(_STREAM_FACTOR * count).inputs if is_stream else spread(data, count)
        self._data = Dataset(real_inputs(source, picked))
        self._labelled = data.labels is not None and 0 < data.labels.max() < class_count(source)
        self._plain = plain_tensors(source)
        self._numbers = {name: self._numbers_behind(name) for name in user_outputs(source)}
        names = {*self._numbers, *(name for name, _ in self._numbers.values())}
        self._exact = self._run(lambda feeds, held: evaluate(source, feeds, names, carried=held))

    def __len__(self) -> int:
        return len(self._data)

    def figures(self, quantized: Graph, probe: Probe | None) -> dict[str, OutputFigures]:
        """Each output's, from the golden model's `probe`, or else from rounded floats."""
        visible = probe.visible if probe else quantized.tensors.keys()
        names = [
            name
            for name, values in self._exact.items()
            if name in visible and quantized.tensors[name].shape == values.shape[1:]
        ]
        rounded = self._run(
            lambda feeds, held: (
                probe.read(feeds, names, held)
                if probe
                else evaluate(quantized, feeds, names, carried=held)
            )
        )
        return {name: self._figures(name, rounded) for name in self._numbers}

    def worst_layers(self, quantized: Graph) -> list[str]:
        """The layers that add most noise to the outputs, each with its share of it."""
        affordable = 4 * _MACS / self._macs / len(quantized.nodes)
        data = Dataset(spread(self._data, int(np.clip(affordable, 1, _SAMPLES_FOR_BLAME))))
        with np.errstate(all="ignore"):
            layers = compare(self._source, quantized, data, self._progress)[0].sensitive
        known = {*self._source.tensors, *(node.name for node in self._source.nodes)}
        noise = defaultdict[str, float](float)
        for layer in layers:
            name = layer.name
            while name not in known and "." in name:  # a repair's step, named after what it mends
                name = name.rpartition(".")[0]
            own = 10 ** (-max(layer.own_output_sqnr, -300) / 10)
            noise[name if name in known else layer.name] += own
        worst = sorted(noise, key=noise.__getitem__, reverse=True)[:_MOST_BLAMED]
        return [f"{name!r} ({noise[name] / sum(noise.values()):.0%})" for name in worst]

    def _figures(self, output: str, rounded: Arrays) -> OutputFigures:
        name, ranked = self._numbers[output]
        if name not in rounded or name in self._plain:
            return loss.index_figures(self._exact[output], rounded[output])
        scores = ranked or (self._labelled and output == self._source.outputs[0])
        squashed = _holds_probabilities(self._source, name)
        return loss.figures(self._exact[name], rounded[name], scores=scores, squashed=squashed)

    def _numbers_behind(self, name: str) -> tuple[str, bool]:
        """The numbers that decide an index, a label or a boolean, and whether they are ranked."""
        graph, output, ranked, decided = self._source, name, False, False
        while node := graph.producers.get(name):
            source = next((n for n in node.inputs if graph.tensors[n].data is None), None)
            is_label = traits(node).looks_up and source in self._plain and source in graph.producers
            if source is None or not (name in self._plain or is_label):
                break
            name, ranked = source, ranked or traits(node).ranks
            decided |= traits(node).decides
        # Rows that tokens look up are numbers themselves, and no labels.
        return (name, ranked) if ranked or decided or output in self._plain else (output, False)

    def _run(self, outputs: Callable[[Arrays, Carried], Arrays]) -> Mapping[str, np.ndarray]:
        parts, done, carried = [], 0, Carried()
        for batch in self._data.batches(samples_that_fit(self._source, _BATCH_ELEMENTS)):
            with np.errstate(all="ignore"):
                parts.append(outputs(batch.inputs, carried))
            done += len(batch)
            self._progress("Checking against float", done, len(self))
        return joined(parts)


def golden_probe(quantized: Graph) -> Probe | None:
    """None for a model with no golden form. It can still be exported, or begin on the host."""
    try:
        return Probe(quantized)
    except InputError:
        return None


def _holds_probabilities(graph: Graph, name: str) -> bool:
    """Whether some of the tensor's values are copies of a sigmoid's or a softmax's."""
    names: Collection[str] = {name}
    while nodes := [graph.producers[each] for each in names if each in graph.producers]:
        if any(traits(node).fixed_range == (0, 1) for node in nodes):
            return True
        names = {each for node in nodes if traits(node).copies for each in node.inputs}
    return False
