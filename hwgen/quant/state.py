"""What state adds to quantizing: its values in the calibration data, and the bits that it needs."""

from collections.abc import Iterator
from dataclasses import replace

from hwgen.data import Dataset
from hwgen.data.dataset import joined
from hwgen.graph import Graph, GraphEditor, Node
from hwgen.graph.loops import Carried, loop_through
from hwgen.graph.state import looped_tensors, states_of
from hwgen.ops import traits
from hwgen.ops.builder import add_node
from hwgen.ops.evaluate import evaluate
from hwgen.quant.loop_scales import tight_loops
from hwgen.quant.recipe import Bits, Recipe
from hwgen.quant.sweep import samples_that_fit
from hwgen.quant.targets import load_target

_ACCUMULATING_BITS = 16
_SHARE_BITS = 2
"""So many more for the parts of a gate's sum, which give up precision to be rescaled by shifts."""

_BATCH_ELEMENTS = 1 << 18


def with_state_values(graph: Graph, data: Dataset | None) -> Dataset | None:
    """`data`, run in order, with the state that each sample meets. Samples then stand alone."""
    reads = [state.read for state in states_of(graph)]
    if data is None or not reads or reads[0] in data.head(1).inputs:
        return data
    carried: Carried = {}
    parts = [
        {**batch.inputs, **evaluate(graph, batch.inputs, reads, carried=carried)}
        for batch in data.batches(samples_that_fit(graph, _BATCH_ELEMENTS))
    ]
    return Dataset(joined([*parts]), data.labels)


def computes_in_loop(graph: Graph) -> bool:
    """Whether errors can go round a state's loop. A delay line only moves its values."""
    looped = looped_tensors(graph)
    return any(node.outputs[0] in looped and not traits(node).copies for node in graph.nodes)


def with_wide_state(graph: Graph, recipe: Recipe) -> tuple[Graph, Recipe]:
    """Rounding errors pile up in a loop without weights, as in an LSTM's cell, so it gets 16 bits.

    A width that the user gives, for all activations or for a layer, comes first.
    """
    widths, target = recipe.widths, load_target(recipe.target)
    most = target.activations.most_bits
    if widths.default.for_activations != Bits() or most < _ACCUMULATING_BITS:
        return graph, recipe
    direct = {node.outputs[0]: node.inputs for node in graph.nodes if not traits(node).weighted}
    layers, widened = dict(widths.layers), set[str]()
    for state in states_of(graph):
        loop = loop_through(state.read, direct | {state.read: (state.write,)})
        nodes = [node for node in graph.nodes if node.outputs[0] in loop]
        if all(traits(node).copies or traits(node).rearranges for node in nodes):
            continue
        for node in nodes:
            if widths.particular(node).for_activations == Bits():
                wide = Bits(activation_bits=_ACCUMULATING_BITS)
                layers[node.name] = wide.over(layers.get(node.name, Bits()))
                widened |= loop
    if target.activations.bits + _SHARE_BITS <= _ACCUMULATING_BITS:
        loops = tight_loops(graph, target, widths)
        finer = Bits(activation_bits=target.activations.bits + _SHARE_BITS)
        for node in _shares(graph, loops):
            if node.outputs[0] not in widened and widths.particular(node).for_activations == Bits():
                layers[node.name] = finer.over(layers.get(node.name, Bits()))
        graph = _with_narrow_copies(graph, widened, loops)
    return graph, replace(recipe, widths=replace(widths, layers=layers))


def _shares(graph: Graph, loops: set[str]) -> Iterator[Node]:
    """The layers with weights, and the products, whose results only go into sums in `loops`."""
    shares: set[str] = set()
    for node in reversed(graph.nodes):
        readers = graph.consumers[node.outputs[0]]
        is_summed = readers and all(
            reader.outputs[0] in loops
            and all(graph.tensors[name].data is None for name in reader.inputs)
            and (
                traits(reader).affine == "shift"
                or (reader.name in shares and traits(reader).affine)
            )
            for reader in readers
        )
        if is_summed and (traits(node).weighted or traits(node).affine == "scale"):
            shares.add(node.name)
            yield node


def _with_narrow_copies(graph: Graph, wide: set[str], loops: set[str]) -> Graph:
    """Errors do not pile up through weights, so such layers in `loops` need no `wide` inputs."""
    editor, copies = GraphEditor(graph), dict[str, str]()
    for node in graph.nodes:
        if (
            traits(node).weighted
            and (source := node.inputs[0]) in wide
            and node.outputs[0] in loops
        ):
            if source not in copies:
                copies[source] = add_node(editor, "requantize", [source], name=f"{source}.narrow")
            editor.put(replace(node, inputs=(copies[source], *node.inputs[1:])))
    return editor.finish() if copies else graph
