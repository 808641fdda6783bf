"""A quantized graph as a PyTorch module."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from hwgen.data import load_dataset, sample_shape
from hwgen.graph import Graph, Node, Tensor
from hwgen.graph.channel_scales import ChannelScales
from hwgen.graph.loops import Carried
from hwgen.graph.pixels import without_pixels
from hwgen.graph.state import states_of, user_inputs, user_outputs
from hwgen.ops import traits
from hwgen.ops.evaluate import evaluate
from hwgen.quant import is_quantized
from hwgen.quant.loop_scales import has_related_scale
from hwgen.quant.pixels import real_inputs
from hwgen.quant.placement import is_stand_in
from hwgen.quant.probe import Probe
from hwgen.quant.pruning.records import masks
from hwgen.quant.targets import Target, target_of
from hwgen.support.errors import InputError
from hwgen.training.meanings import meaning_of
from hwgen.training.parameters import LearnedBias, LearnedGrid, LearnedWeights
from hwgen.training.rounding import with_value
from hwgen.training.state import returned_states, steps_before

Arrays = Mapping[str, np.ndarray]

_STEPS_BACK = 16
_LEARNED = "Its scale was learned in training. Any reasons below are for where it started."


class TrainableModel(nn.Module):
    """Trains the weights, biases and scales of a quantized model, on the CPU.

    Each call lowers the present parameters and runs the golden model, so its values are the
    hardware's, whatever the rounding rule. PyTorch retraces each layer from those values for the
    gradients, which pass straight through every rounding. They follow a state back for up to 16
    steps. If it carries, the samples of a call are the frames of one stream.

    Args:
        quantized: What `hwgen.quantize` returns.
        unrounded: The float graph that it was made from, if its weights should be the start.
    """

    def __init__(self, quantized: Graph, *, unrounded: Graph | None = None) -> None:
        super().__init__()
        if not isinstance(quantized, Graph) or not is_quantized(quantized):
            raise InputError("TrainableModel takes a quantized model. Call hwgen.quantize first.")
        self._first = quantized
        self._meanings = [meaning_of(quantized, node) for node in quantized.nodes]
        self._target = target_of(quantized)
        self._grids = _shared_grids(quantized, self._target)
        self._weights: dict[str, LearnedWeights] = {}
        self._biases: dict[str, tuple[LearnedBias, Node]] = {}
        self._masks = masks(quantized)
        starts = {node.name: node for node in unrounded.nodes} if unrounded else {}
        rescaled = ChannelScales.of(quantized).layers
        for node in (node for node in quantized.nodes if traits(node).weighted):
            values = [quantized.tensors[name].real_data for name in node.inputs[1:]]
            if unrounded and node.name in starts and node.name not in rescaled:
                given = [unrounded.tensors[name].real_data for name in starts[node.name].inputs[1:]]
                values[: len(given)] = given
            self._add_layer(node, values)
        self.scales = nn.ModuleList(dict.fromkeys(self._grids.values()))
        self.weights = nn.ModuleList(self._weights.values())
        self.biases = nn.ModuleList(bias for bias, _ in self._biases.values())

    def _add_layer(self, node: Node, starts: Sequence[np.ndarray]) -> None:
        tensors = self._first.tensors
        source, weights, *bias = (tensors[name] for name in node.inputs)
        learned = self._weights.setdefault(
            weights.name,
            LearnedWeights(weights, starts[0], self._target, self._masks.get(node.name)),
        )
        if has_related_scale(self._first, weights.name):
            learned.scale.requires_grad_(False)
        if bias:
            # A bias moves as fast as the largest product does.
            grid = source.quantization
            span = float(grid.scale.max()) * (grid.high - grid.low) if grid else 1.0
            unit = learned.latent.unit.flatten().numpy() * span
            latent = LearnedBias(bias[0], starts[1], unit, _sum_scale(tensors, node))
            self._biases.setdefault(bias[0].name, (latent, node))

    def graph(self) -> Graph:
        """The quantized model as it is now, which every function of hwgen takes."""
        tensors = dict(self._first.tensors)
        for name, learned in self._grids.items():
            tensors[name] = replace(tensors[name], quantization=learned.grid())
        for name, weights in self._weights.items():
            tensors[name] = weights.tensor()
        for name, (bias, node) in self._biases.items():
            tensors[name] = bias.tensor(_sum_scale(tensors, node))
        reasons = dict(self._first.metadata.get("reasons", {}))
        scales = self._grids | {name: weights.scale for name, weights in self._weights.items()}
        for name in (name for name, learned in scales.items() if learned.log_gain.any()):
            reasons[name] = (_LEARNED, *(why for why in reasons.get(name, ()) if why != _LEARNED))
        metadata = {**self._first.metadata, "reasons": reasons}
        return replace(self._first, tensors=tensors, metadata=metadata)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
        """The outputs as real values, for a batch in the source model's layout and types."""
        values = self.tensors(*inputs)
        outputs = tuple(
            values[name].reshape(-1, *sample_shape(self._first.tensors[name].shape))
            for name in user_outputs(self._first)
        )
        return outputs[0] if len(outputs) == 1 else outputs

    def tensors(
        self, *inputs: torch.Tensor, carried: Carried | None = None
    ) -> dict[str, torch.Tensor]:
        """The real values of every tensor of the graph, each shaped (samples, *shape).

        Calls with the same `carried`, which starts as an empty dict, are parts of one stream.
        """
        graph, feeds = self.graph(), self._feeds(inputs)
        probe = Probe(without_pixels(graph)[0])
        golden = probe.read(feeds, probe.visible, carried)
        feeds = {**feeds, **{state.read: golden[state.read] for state in states_of(graph)}}
        values = self._retrace(graph, feeds, golden)
        for _ in range(min(steps_before(graph, len(inputs[0])), _STEPS_BACK)):
            values = self._retrace(graph, feeds, golden, earlier=values)
        return values

    @torch.no_grad()
    def fit_scales(self, *inputs: torch.Tensor) -> None:
        """Start each learned scale where this batch loses least, from the first layer on."""
        for weights in self._weights.values():
            weights.fit()
        graph, feeds = self.graph(), self._feeds(inputs)
        if reads := [state.read for state in states_of(graph)]:
            feeds = {**feeds, **evaluate(without_pixels(graph)[0], feeds, reads)}
        self._retrace(graph, feeds, {}, unfitted=set(self._grids.values()))

    def _feeds(self, inputs: Sequence[torch.Tensor]) -> Arrays:
        wanted = [self._first.tensors[name] for name in user_inputs(self._first)]
        if len(inputs) != len(wanted):
            raise InputError(f"The model takes {len(wanted)} input(s), and got {len(inputs)}.")
        arrays = {
            tensor.name: torch.as_tensor(values).detach().numpy()
            for tensor, values in zip(wanted, inputs, strict=True)
        }
        return real_inputs(self._first, load_dataset(arrays, wanted).inputs)

    def _retrace(
        self,
        graph: Graph,
        feeds: Arrays,
        golden: Arrays,
        unfitted: set[LearnedGrid] | None = None,
        earlier: Mapping[str, torch.Tensor] | None = None,
    ) -> dict[str, torch.Tensor]:
        """Compute in PyTorch, and go on from the `golden` values wherever there are any.

        With the values of an `earlier` retrace, only what depends on a state is traced again.
        """
        values = dict(earlier or {}) or {
            name: self._constant(tensor)[None]
            for name, tensor in graph.tensors.items()
            if tensor.data is not None
        }

        def store(name: str, result: torch.Tensor) -> None:
            rank = len(graph.tensors[name].shape)
            if learned := self._grids.get(name):
                if unfitted and learned in unfitted:
                    unfitted.remove(learned)
                    learned.fit(result, rank)
                rounded = golden[name] if name in golden else learned.round(result, rank)
                result = learned(result, rounded, rank)
            elif name in golden:
                result = with_value(result, torch.tensor(golden[name], dtype=torch.float32))
            values[name] = result

        if earlier:
            starts = returned_states(graph, earlier)
        else:
            starts = {name: torch.tensor(real, dtype=torch.float32) for name, real in feeds.items()}
        for name, start in starts.items():
            store(name, start)
        renewed = set(starts)
        for node, meaning in zip(graph.nodes, self._meanings, strict=True):
            if not earlier or not renewed.isdisjoint(node.inputs):
                renewed.add(result := node.outputs[0])
                store(result, meaning([values[name] for name in node.inputs], node.attributes))
        return values

    def _constant(self, tensor: Tensor) -> torch.Tensor:
        if tensor.name in self._weights:
            return self._weights[tensor.name](tensor)
        if tensor.name in self._biases:
            return self._biases[tensor.name][0](tensor)
        return torch.tensor(tensor.real_data, dtype=torch.float32)


def _shared_grids(graph: Graph, target: Target | None) -> dict[str, LearnedGrid]:
    """Activations on one grid stay on one, so training adds no rescaler and breaks no rule.

    The inputs' grids, integer outputs' grids and those of functions with known limits are fixed.
    So are those that stand in for float, where a learned scale would clip, those whose
    channels were sized to fill them, and those that keep a state's loop short.
    """
    fixed = {
        *graph.inputs,
        *ChannelScales.of(graph).limits,
        *(name for name in graph.tensors if has_related_scale(graph, name)),
        *(name for name in graph.outputs if "int" in graph.tensors[name].dtype),
        *(node.outputs[0] for node in graph.nodes if traits(node).fixed_range),
        *(node.outputs[0] for node in graph.nodes if traits(node).whole),
        *(node.outputs[0] for node in graph.nodes if target and target.has_fixed_grid(node)),
    }
    least = target.activations.least_scale if target else 0
    waiting = {
        name: tensor.quantization
        for name, tensor in graph.tensors.items()
        if tensor.data is None and tensor.quantization
    }
    grids = {}
    while waiting:
        first = next(iter(waiting.values()))
        names = [name for name, grid in waiting.items() if grid.matches(first)]
        learned = fixed.isdisjoint(names) and not is_stand_in(first, target)
        shared = LearnedGrid(first, least, learned=learned, per_channel=False)
        for name in names:
            grids[name] = shared
            del waiting[name]
    return grids


def _sum_scale(tensors: Mapping[str, Tensor], node: Node) -> np.ndarray | None:
    source, weights = (tensors[name].quantization for name in node.inputs[:2])
    if source is None or weights is None or source.axis is not None:
        return None
    return np.asarray(weights.scale.astype(np.float64) * source.scale)
