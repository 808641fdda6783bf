"""Turns a causal model over a window of time into one that takes a step of time per frame.

Each tensor along time becomes the newest step of an endless sequence, and a layer that looks back
reads a delay line.
"""

import logging
import math
from dataclasses import dataclass, replace

from hwgen.graph import Graph, GraphEditor, Node, Shape, Tensor
from hwgen.graph.state import KEY, State, add_read, add_state, refuse_state
from hwgen.ops import node_macs, traits
from hwgen.ops.builder import add_node
from hwgen.ops.slicing import slice_spans
from hwgen.support.errors import InputError
from hwgen.support.wording import counted

_DONE = "streaming"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Timed:
    """A tensor whose `axis` is time, as the windowed model has it.

    Its last position is `lag` steps older than the newest input. Below zero, it has read the
    padding that the layer `ahead` puts after the end. Its last `whole` positions have read none
    before the start.
    """

    axis: int
    lag: int
    whole: int
    ahead: str = ""


class _NotStreamable(Exception):
    """`progress` says how far this guess of the time axis got."""

    def __init__(self, layer: str, cause: str, progress: int) -> None:
        super().__init__(f"Layer {layer!r} cannot be streamed: {cause}")
        self.progress = progress


def is_streamed(graph: Graph) -> bool:
    return bool(graph.metadata.get(_DONE)) and KEY in graph.metadata


def one_step_per_frame(graph: Graph) -> Graph:
    """Time is the first axis of the inputs along which that works. `graph` is prepared."""
    if is_streamed(graph):
        return graph
    advice = "Leave it out, and export the model for a single step, with --feed-back for its state."
    refuse_state(graph, "--streaming", advice)
    first, failures = graph.tensors[graph.inputs[0]], []
    for axis in (axis for axis, size in enumerate(first.shape) if size > 1):
        try:
            result = _Streamer(graph, axis).run()
        except _NotStreamable as failure:
            failures.append(failure)
            continue
        if KEY in result.metadata:
            _log.warning(
                "Axis %d of %r is time. Each sample is now one step of it, in one stream.",
                axis,
                first.name,
            )
            return result
    cause = f"No layer of {graph.name} slides along an axis of its input"
    worst = max(failures, key=lambda failure: failure.progress, default=cause)
    raise InputError(
        f"{worst}. Change the model, or leave --streaming out. If the model leaves its length "
        "open, give that of a whole window with --input-shape."
    )


class _Streamer:
    def __init__(self, graph: Graph, axis: int) -> None:
        self._graph, self._editor = graph, GraphEditor(graph)
        self._timed: dict[str, _Timed] = {}
        self._slid, self._node = 0, graph.nodes[0] if graph.nodes else Node("", "", (), ())
        steps = graph.tensors[graph.inputs[0]].shape[axis]
        for tensor in (graph.tensors[name] for name in graph.inputs):
            if tensor.shape[axis : axis + 1] != (steps,):
                raise self._refusal(f"the input {tensor.name!r} has another length in time")
            self._follow(tensor.name, _Timed(axis, 0, steps))

    def run(self) -> Graph:
        for node in self._graph.nodes:
            if any(name in self._timed for name in node.inputs):
                self._node = node
                self._convert(node)
        for name in filter(self._timed.__contains__, self._graph.outputs):
            self._node = self._graph.producers.get(name, self._node)
            self._check_exact(self._timed[name], 1)
            if self._timed[name].lag:
                raise self._refusal("it drops the newest steps of an output")
        self._editor.remove_dead_nodes()
        graph = self._editor.finish()
        macs = sum(node_macs(graph, node) for node in graph.nodes)
        return replace(graph, metadata={**graph.metadata, "macs": macs, _DONE: True})

    def _convert(self, node: Node) -> None:
        facts, source = traits(node), next(name for name in node.inputs if name in self._timed)
        time, shape = self._timed[source], self._graph.tensors[source].shape
        result = self._graph.tensors[node.outputs[0]]
        axes = {n for key in facts.axis_attributes for n in _tuple(node.attributes[key])}
        if node.operator in ("conv", "max_pool", "average_pool") and 0 < time.axis < len(shape) - 1:
            self._slide(node, time)
        elif node.operator == "transpose":
            self._follow(result.name, replace(time, axis=node.attributes["perm"].index(time.axis)))
        elif node.operator == "reshape" and (axis := _kept_axis(shape, time.axis, result.shape)):
            self._follow(result.name, replace(time, axis=axis[0]))
            self._put(node, shape=self._editor.tensors[result.name].shape)
        elif node.operator == "slice":
            self._slice(node, time, shape[time.axis])
        elif node.operator in ("pad", "copy_pad"):
            after = node.attributes["pads_after"][time.axis]
            self._follow(result.name, self._padded(time, after))
            self._put(node, **{key: _with(node.attributes[key], time.axis, 0) for key in _PADS})
        elif node.operator == "reshape" or (facts.pools and time.axis in axes):
            self._check_exact(time, shape[time.axis])
            window = self._window(source, time.axis, shape[time.axis], lag=time.lag)
            self._editor.put(replace(node, inputs=(window,)))
        elif facts.elementwise or (axes and time.axis not in axes):
            self._join(node, result)
        elif facts.mixes_last_axis and facts.weighted and time.axis < len(shape) - 1:
            self._follow(result.name, time)
        else:
            raise self._refusal(f"it ({node.operator}) mixes steps of time, and is not causal")

    def _slide(self, node: Node, time: _Timed) -> None:
        place, attributes = time.axis - 1, node.attributes
        kernel = attributes.get("kernel") or self._graph.tensors[node.inputs[1]].shape[1:-1]
        if attributes["strides"][place] != 1:
            raise self._refusal("it has a stride along time, so it gives no result for most steps")
        taps, spacing = kernel[place], attributes["dilations"][place]
        padded = self._padded(time, attributes["pads_after"][place])
        self._slid += taps > 1
        self._follow(node.outputs[0], replace(padded, whole=padded.whole - (taps - 1) * spacing))
        window = self._window(node.inputs[0], time.axis, taps, spacing)
        self._put(
            replace(node, inputs=(window, *node.inputs[1:])),
            dilations=_with(attributes["dilations"], place, 1),
            **{key: _with(attributes[key], place, 0) for key in _PADS},
        )

    def _padded(self, time: _Timed, after: int) -> _Timed:
        ahead = time.ahead or (self._node.name if after else "")
        if after and time.lag > 0:
            raise self._refusal("it pads after steps that were cut off, which is not causal")
        return _Timed(time.axis, time.lag - after, time.whole + after, ahead)

    def _slice(self, node: Node, time: _Timed, size: int) -> None:
        span = slice_spans(node.attributes)[time.axis]
        if span.step != 1 and len(span) > 1:
            raise self._refusal("it skips or reverses steps of time")
        dropped = size - 1 - span[-1]
        lag = time.lag + dropped
        ahead = time.ahead if lag < 0 else ""
        self._follow(
            node.outputs[0], _Timed(time.axis, lag, min(time.whole - dropped, len(span)), ahead)
        )
        limits = {"starts": 0, "stops": 1, "steps": 1}
        self._put(node, **{k: _with(node.attributes[k], time.axis, v) for k, v in limits.items()})

    def _join(self, node: Node, result: Tensor) -> None:
        """Inputs meet position by position, so those that end earlier are delayed."""
        rank, tensors = len(result.shape), [self._graph.tensors[name] for name in node.inputs]
        times = {t.name: self._timed[t.name] for t in tensors if t.name in self._timed}
        axes = {t.axis + rank - len(self._graph.tensors[name].shape) for name, t in times.items()}
        axis, newest = min(axes), min(times.values(), key=lambda time: time.lag)
        for tensor in tensors:
            size = (*(1,) * rank, *tensor.shape)[axis - rank]
            fits = size == result.shape[axis] if tensor.name in times else size == 1
            is_fixed = tensor.data is not None or result.shape[axis] == 1
            if len(axes) > 1 or not fits or not (tensor.name in times or is_fixed):
                raise self._refusal("what it does to a step depends on its place in the window")
        delayed = {
            name: self._window(name, time.axis, 1, lag=time.lag - newest.lag)
            for name, time in times.items()
        }
        self._editor.put(replace(node, inputs=tuple(delayed.get(n, n) for n in node.inputs)))
        whole = min(time.whole for time in times.values())
        self._follow(result.name, replace(newest, axis=axis, whole=whole))

    def _check_exact(self, time: _Timed, steps: int) -> None:
        """The last `steps` positions are used, so they must be what an endless stream gives."""
        if time.lag < 0:
            cause = "it pads the end of the window, so it reads the future and is not causal"
            raise _NotStreamable(time.ahead, cause, self._slid)
        if time.whole < steps:
            raise self._refusal(
                f"its result depends on the padding of {counted(steps - time.whole, 'step')} "
                "before the window, where a stream has real samples"
            )

    def _window(self, source: str, axis: int, taps: int, spacing: int = 1, lag: int = 0) -> str:
        """`taps` steps of `source` along `axis`, `spacing` apart, the last one `lag` steps old."""
        editor, like = self._editor, self._editor.tensors[source]
        kept, size = (taps - 1) * spacing + lag, math.prod(like.shape)
        if not kept:
            return source

        def add(operator: str, inputs: list[str], role: str, **attributes: object) -> str:
            name = f"{self._node.name}.{role}"
            result = add_node(editor, operator, inputs, name=name, sources=(), **attributes)
            editor.update_tensor(result, quantization=like.quantization)
            return result

        def rows(start: int, stop: int, step: int, role: str) -> str:
            limits = {"starts": (0, start, 0), "stops": (1, stop, size), "steps": (1, step, 1)}
            return add("slice", [line], role, **limits)

        past = add_read(
            editor, replace(like, name=f"{self._node.name}.past", shape=(1, kept, size))
        )
        newest = add("reshape", [source], "newest", shape=(1, 1, size))
        line = add("concat", [past, newest], "line", axis=1)
        add_state(editor, State(past, rows(1, kept + 1, 1, "next")))
        picked = rows(0, kept + 1 - lag, spacing, "taps") if spacing > 1 or lag else line
        shape = _with(like.shape, axis, taps)
        if math.prod(shape[:axis]) == 1:
            return add("reshape", [picked], "window", shape=shape)
        steps = add("reshape", [picked], "steps", shape=(taps, *shape[:axis], *shape[axis + 1 :]))
        perm = (*range(1, axis + 1), 0, *range(axis + 1, len(shape)))
        return add("transpose", [steps], "window", perm=perm)

    def _follow(self, name: str, time: _Timed) -> None:
        self._timed[name] = time
        self._editor.update_tensor(name, shape=_with(self._graph.tensors[name].shape, time.axis, 1))

    def _put(self, node: Node, **attributes: object) -> None:
        self._editor.put(replace(node, attributes={**node.attributes, **attributes}))

    def _refusal(self, cause: str) -> _NotStreamable:
        return _NotStreamable(self._node.name, cause, self._slid)


_PADS = ("pads_before", "pads_after")


def _with(values: Shape, place: int, value: int) -> Shape:
    return (*values[:place], value, *values[place + 1 :])


def _tuple(axes: int | Shape) -> Shape:
    return (axes,) if isinstance(axes, int) else axes


def _kept_axis(before: Shape, axis: int, after: Shape) -> list[int]:
    """The axes of `after` that a reshape can make of `axis`, unchanged."""
    outer = math.prod(before[:axis])
    return [
        n for n, size in enumerate(after) if (math.prod(after[:n]), size) == (outer, before[axis])
    ]
