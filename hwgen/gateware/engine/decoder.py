"""Turns a row of short codes from the image into a row of weights."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.engine.buffer import WritePort, loaded_port_of
from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.registers import delayed, pulse_chain, register


def decoding_port(
    m: Module,
    spec: EngineSpec,
    weights: WritePort,
    word: Value,
    place: Value,
    reads_shifts: Value,
    is_coded: Value,
) -> Any:
    """A port whose rows reach `weights`, decoded if the record `is_coded`.

    While it `reads_shifts`, `word` is the one at `place` among those of the lanes' shifts.
    """
    code = spec.code
    assert code is not None
    port = loaded_port_of(spec, spec.row_bits, spec.row.size).create(path=("stored",))
    held = Cat(
        register(m, word, f"shifts{n}", enable=reads_shifts & (place == n))
        for n in range(spec.coded_words[1])
    )
    held = delayed(m, held, spec.banked + spec.narrow, "shifts_spread")  # as late as the rows are
    row: Value = port.data
    if spec.narrow:
        row = Cat(
            register(m, row[: spec.word_bits], f"codes{n}", enable=port.enable[n])
            for n in range(spec.coded_words[0])
        )
    codes = ArrayLayout(code.bits, spec.row.length)(row[: code.bits * spec.row.length])
    decoded = Cat(
        code.decoded(m, Cat(own, held[lane * code.scale_bits :][: code.scale_bits]), f"weight{n}")
        for n, own in enumerate(codes)
        for lane in [n % spec.lanes]
    )
    if spec.narrow:  # plain words go straight on, and a row of codes when all of it is there
        (_, whole) = pulse_chain(m, port.enable[spec.coded_words[0] - 1], 1, "whole_row")
        m.d.comb += [
            weights.enable.eq(Mux(is_coded, whole.replicate(len(port.enable)), port.enable)),
            weights.address.eq(Mux(is_coded, register(m, port.address, "coded_row"), port.address)),
            weights.data.eq(Mux(is_coded, decoded, port.data)),
        ]
        return port
    m.d.sync += weights.enable.eq(port.enable)
    m.d.comb += [
        weights.address.eq(register(m, port.address, "decoded_row")),
        weights.data.eq(register(m, Mux(is_coded, decoded, port.data), "decoded")),
    ]
    return port
