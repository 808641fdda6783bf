"""The base of hwgen's components, which lets the emitted Verilog say how each one was made."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Self

from amaranth import Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.streams import Flow, flow_of, streams_in


class Component(wiring.Component):
    """The docstring of a subclass becomes the comment at the head of its Verilog module."""

    parameters: dict[str, Any]

    def __new__(cls, *spec: Any, **parameters: Any) -> Self:
        """A component takes either one dataclass or keywords."""
        component: Self = super().__new__(cls, src_loc_at=1)
        if spec:
            parameters = {f.name: getattr(spec[0], f.name) for f in fields(spec[0]) if f.repr}
        component.parameters = parameters
        component._stated_latency = getattr(spec[0], "latency", None) if spec else None
        return component

    @property
    def latency(self) -> int | None:
        """Cycles from an input to the first output that it causes. None if that is not fixed."""
        return self._stated_latency


class FlowCore(Component):
    """A core: it computes on a flow, with constants from the memories on its `roms`."""

    i: Flow  # in: the operands
    o: Flow  # out: the results, `latency` cycles later
    order: Signal  # in, if it is `directed`: with `i.start`, what it would else count by itself

    def __init__(
        self, source: ShapeLike, result: ShapeLike, order: int = 0, **roms: wiring.Signature
    ) -> None:
        members = {name: Out(rom) for name, rom in roms.items()}
        members |= {"order": In(order)} if order else {}
        super().__init__({"i": In(flow_of(source)), "o": Out(flow_of(result)), **members})


class FlowHead(Component):
    """A head: it gathers operands from streams, and fires them into a flow."""

    inputs: list[stream.Interface]  # in: the ports `i0`, `i1`...
    o: Flow  # out: the operands of each firing
    permit: Signal  # in: it may fire in this cycle
    fire: Signal  # out: it does

    def __init__(
        self, sources: Iterable[ShapeLike], result: ShapeLike, **more: wiring.Member
    ) -> None:
        inputs, firing = streams_in(sources), {"permit": In(1), "fire": Out(1)}
        super().__init__({**inputs, "o": Out(flow_of(result)), **firing, **more})
        self.inputs = [getattr(self, name) for name in inputs]
