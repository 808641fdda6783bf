"""The proofs of state, the engine's buffers, the bus shells and the pins from other clocks."""

from dataclasses import replace

from amaranth import Shape

from hwgen.gateware.axis import AxisInput
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.bus.control import Control
from hwgen.gateware.bus.dma import Dma
from hwgen.gateware.bus.spec import Channel, ShellSpec
from hwgen.gateware.engine.buffer import BankedBuffer, Buffer
from hwgen.gateware.engine.loader import Loader
from hwgen.gateware.engine.mover import Mover
from hwgen.gateware.engine.readers import AxiReader
from hwgen.gateware.engine.spec import Action, EngineSpec
from hwgen.gateware.link.protocol import FLAG
from hwgen.gateware.link.spi import Spi
from hwgen.gateware.link.uart import Uart
from hwgen.gateware.state import Cue, CueSpec, History, HistorySpec, Recall, RecallSpec
from tests.gateware.formal.prover import PDR, REACHABLE, Proof

BURST = 2
BIT = {"source": Shape(1), "result": Shape(1), "lanes": 1, "start": 1}
ENGINE = {
    **{"lanes": 2, "fan_in": 1, "scalers": 2, "value_bits": 8, "weight_bits": 8, "sum_bits": 16},
    **{"multiplier_bits": 16, "count_bits": 2, "position_bits": 2, "dsp_bits": (18, 18)},
    **{"activation_words": 4, "weight_rows": 4},
    **dict.fromkeys(("depthwise", "maximum", "lookup", "ties"), False),
}


def _of_spec(name, component, spec, template, sizes=None, engine=PDR, **values):
    blueprint, values = Blueprint(component, spec=spec), {"spec": spec, **values}
    return Proof(name, blueprint, f"{template}.sv.j2", values, sizes or {}, engine=engine)


def cue(beats):
    spec = CueSpec(width=1, beats=beats, marks_fresh=True)
    return _of_spec(f"cue_{beats}", Cue, spec, "cue", beats=beats)


def history(new, kept, spacing=1):
    spec = HistorySpec(**BIT, new=new, kept=kept, spacing=spacing)
    return _of_spec(f"history_{new}_{kept}_{spacing}", History, spec, "history")


def recall(beats, steps, pace, *, carries):
    spec = RecallSpec(**BIT, beats=beats, steps=steps, pace=pace, carries=carries, depth=beats)
    return _of_spec(f"recall_{beats}x{steps}", Recall, spec, "recall")


def spi():
    return Proof("spi", Blueprint(Spi), "spi.sv.j2", {"flag": FLAG}, engine=REACHABLE)


def uart(cycles):
    port = Blueprint(Uart, timer_bits=4)
    return Proof(f"uart_{cycles}", port, "uart.sv.j2", {"cycles": cycles}, engine=REACHABLE)


def camera(row, lines):
    size = {"row": row, "lines": lines}
    port = Blueprint(AxisInput, **size, lanes=1, lane_bits=8, bits=2, depth=0, framing="video")
    return Proof(f"camera_{lines}x{row}", port, "camera.sv.j2", size)


def buffer(kind, words=3):
    size, sizes = {"width": 2, "words": words, "parts": 2}, {"BANK_WORDS": 2}
    flags = {flag: kind == flag for flag in ("lean", "single_port")}
    made = (
        Blueprint(BankedBuffer, **size) if kind == "banked" else Blueprint(Buffer, **size, **flags)
    )
    values = {"words": words, "latency": 4 if kind == "banked" else 2, **flags}
    return Proof(f"buffer_{kind}_{words}", made, "buffer.sv.j2", values, sizes)


def loader(name, **features):
    spec = EngineSpec(**{**ENGINE, **features})
    return _of_spec(f"loader_{name}", Loader, spec, "loader", {"TABLE_INDEX_BITS": 1})


def mover(name, **features):
    spec = EngineSpec(**{**ENGINE, **features})
    values = {"delay": spec.word_delay, "send": int(Action.SEND)}
    capacity = 1 if spec.narrow else 3
    sizes = {"send_queue_values": lambda _: capacity}
    return _of_spec(f"mover_{name}", Mover, spec, "mover", sizes, **values, capacity=capacity)


def image_reader(longest):
    values = {"burst": BURST, "depth": BURST + 1, "longest": longest}
    sizes = {"BURST_WORDS": BURST, "_BURST_BITS": 1, "AXI_QUEUE_WORDS": BURST + 1}
    sizes["ADDRESS_BITS"] = 7
    name, reader = f"image_reader_{longest}", Blueprint(AxiReader)
    return Proof(name, reader, "image_reader.sv.j2", values, sizes, engine=REACHABLE)


def _shell(bus, inputs, outputs, beat=1, frame=3, **more):
    ports = {
        side: tuple(Channel(f"{side}{n}", beat, 1, frame) for n in range(count))
        for side, count in (("inputs", inputs), ("outputs", outputs))
    }
    return ShellSpec(bus=bus, word_bytes=2, design_id=0x1234567, **ports, **more)


def dma(bus, inputs, outputs, beat=1, frame=3, frames=2):
    """In a memory of four words of two bytes. A job starts in the middle of a burst."""
    sizes = {"ADDRESS_BITS": 3, "BURST_WORDS": BURST, "QUEUE_WORDS": BURST + 1, "_MOST_BURSTS": 2}
    name = f"dma_{bus}_{inputs}_in_{outputs}_out_{frame}_by_{beat}"
    spec = _shell(bus, inputs, outputs, beat, frame)
    values = {"bits": 3, "word_bits": 2, "burst": BURST, "first": 2, "size": frames * frame}
    return replace(_of_spec(name, Dma, spec, "dma", sizes, REACHABLE, **values), from_power_up=True)


def control(bus, kind="plain", **image):
    return _of_spec(f"control_{bus}_{kind}", Control, _shell(bus, 1, 1, **image), "control")
