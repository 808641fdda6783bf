"""Pipeline registers. Data needs no reset, because control says when it counts."""

from typing import Any

from amaranth import Module, Signal, Value


def register(m: Module, value: Any, name: str, *, shape: Any = None, enable: Any = 1) -> Signal:
    """`value` one cycle later, cut or extended to `shape`."""
    held = Signal(shape or Value.cast(value).shape(), name=name, reset_less=True)
    if isinstance(enable, int):
        m.d.sync += held.eq(value)
    else:
        with m.If(enable):
            m.d.sync += held.eq(value)
    return held


def own_register(m: Module, value: Any, name: str) -> Signal:
    """A register that synthesis must not merge with equal ones."""
    held = Signal(Value.cast(value).shape(), name=name, reset_less=True, attrs={"keep": 1})
    m.d.sync += held.eq(value)
    return held


def delayed(m: Module, value: Any, cycles: int, name: str) -> Any:
    for cycle in range(1, cycles + 1):
        value = register(m, value, f"{name}_{cycle}")
    return value


def pulse_chain(m: Module, pulse: Any, cycles: int, name: str) -> list[Any]:
    """A control pulse after 0, 1, ... `cycles` cycles. A reset clears those on their way."""
    chain = [pulse]
    for cycle in range(1, cycles + 1):
        chain.append(Signal(name=f"{name}_{cycle}"))
        m.d.sync += chain[-1].eq(chain[-2])
    return chain


def named(m: Module, value: Any, name: str, shape: Any = None) -> Signal:
    """`value` as a wire, cut or extended to `shape`, so that the Verilog computes it once."""
    wire = Signal(shape or Value.cast(value).shape(), name=name)
    m.d.comb += wire.eq(value)
    return wire
