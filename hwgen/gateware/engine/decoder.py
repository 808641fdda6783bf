"""Turns a row of short codes from the image into a row of weights."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.engine.buffer import WritePort, loaded_port_of
from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.registers import delayed, register


def decoding_port(
    m: Module,
    spec: EngineSpec,
    weights: WritePort,
    word: Value,
    place: Value,
    reads_shifts: Value,
    is_coded: Value,
) -> Any:
    """A port whose rows reach `weights` a cycle later, decoded if the record `is_coded`.

    While it `reads_shifts`, `word` is the one at `place` among those of the lanes' shifts.
    """
    code = spec.code
    assert code is not None
    port = loaded_port_of(spec, spec.row_bits, spec.row.size).create(path=("stored",))
    held = Cat(
        register(m, word, f"shifts{n}", enable=reads_shifts & (place == n))
        for n in range(spec.coded_words[1])
    )
    held = delayed(m, held, spec.banked, "shifts_spread")  # as late as the rows are
    codes = ArrayLayout(code.bits, spec.row.length)(port.data[: code.bits * spec.row.length])
    decoded = Cat(
        code.decoded(m, Cat(own, held[lane * code.scale_bits :][: code.scale_bits]), f"weight{n}")
        for n, own in enumerate(codes)
        for lane in [n % spec.lanes]
    )
    m.d.sync += weights.enable.eq(port.enable)
    m.d.comb += [
        weights.address.eq(register(m, port.address, "decoded_row")),
        weights.data.eq(register(m, Mux(is_coded, decoded, port.data), "decoded")),
    ]
    return port
