"""Unbounded proofs of handshakes. `--matrix` adds larger ones."""

import pytest

from hwgen.gateware.axis import repair_frames
from hwgen.gateware.bus.channels import Reader, Writer
from hwgen.gateware.bus.control import Control
from hwgen.gateware.bus.dma import Dma
from hwgen.gateware.bus.protocols import PROTOCOLS
from hwgen.gateware.engine.buffer import BankedBuffer, Buffer
from hwgen.gateware.engine.loader import Loader
from hwgen.gateware.engine.mover import Mover
from hwgen.gateware.engine.readers import AxiReader
from hwgen.gateware.fifo import Queue
from hwgen.gateware.fork import Fork
from hwgen.gateware.join import Join
from hwgen.gateware.link.spi import Spi
from hwgen.gateware.link.uart import Uart
from hwgen.gateware.state import Cue, History, Recall
from hwgen.gateware.unrolled import Pipeline
from hwgen.gateware.width_converter import WidthConverter
from tests.gateware.formal.handshakes import (
    buffer,
    camera,
    control,
    cue,
    dma,
    history,
    image_reader,
    loader,
    mover,
    recall,
    spi,
    uart,
)
from tests.gateware.formal.prover import Prover
from tests.gateware.formal.streams import converter, fifo, fork, join, pipeline

SLICE, DEEP = fifo(1, 3), fifo(3, 6)
FORK, JOIN = fork(2, 3), join((1, 1), (1, 2), 2)
CONVERTER, PIPELINE = converter(1, 7, 3, 2, 6), pipeline((1, 1), 2)
CUE, HISTORY, RECALL = cue(3), history(1, 3), recall(2, 2, 4, carries=True)
SINGLE_PORT, BANKED = buffer("single_port"), buffer("banked")
LOADER, IMAGE_READER = loader("wide", lookup=True), image_reader(3)
MOVER, QUEUED_MOVER = mover("narrow", word_bits=16), mover("wide")
AXI_READS, AXI_WRITES, TWO_READERS = dma("axi", 1, 0), dma("axi", 0, 1), dma("axi", 2, 0, frames=1)
WISHBONE_READS, WISHBONE_WRITES = dma("wishbone", 1, 0), dma("wishbone", 0, 1)
AXI_CONTROL, WISHBONE_CONTROL = control("axi"), control("wishbone", "loadable", image_bytes=4)
SPI, UART, CAMERA = spi(), uart(6), camera(3, 2)
SMALL = [
    fifo(1, 1),
    SLICE,
    DEEP,
    fork(1, 2),
    FORK,
    JOIN,
    CONVERTER,
    converter(2, 7, 1, 3, 4),
    pipeline((2,), 1),
    PIPELINE,
    *(CUE, HISTORY, history(2, 4, spacing=2), RECALL, recall(1, 3, 1, carries=False)),
    *(buffer("plain"), buffer("lean"), SINGLE_PORT, BANKED, LOADER, IMAGE_READER, MOVER),
    *(AXI_READS, WISHBONE_WRITES, AXI_CONTROL, WISHBONE_CONTROL, SPI, UART, CAMERA),
]
LARGE = [
    fifo(8, 2),
    fifo(13, 5),
    fifo(8, 9),
    fifo(8, 17),
    fork(8, 7),
    join((1, 1, 1), (2, 1, 1), 1),
    join((1, 1), (1, 3), 3),
    converter(2, 11, 1, 4, 5),
    converter(2, 11, 4, 1, 8),
    converter(1, 37, 5, 3, 12),
    converter(2, 3, 4, 5, 6),
    pipeline((2, 1, 1), 4),
    *(history(3, 2), history(2, 5), recall(3, 2, 3, carries=True), buffer("banked", 7)),
    loader("narrow", word_bits=16, weight_rows=2),
    loader("banked", banked=True, weighs=True),
    *(QUEUED_MOVER, image_reader(5), uart(7), camera(2, 3)),
    *(AXI_WRITES, WISHBONE_READS, TWO_READERS),
    dma("axi", 1, 0, beat=3, frame=4, frames=1),
    dma("axi", 0, 1, beat=2),
]
AXI, WISHBONE = PROTOCOLS["axi"], PROTOCOLS["wishbone"]
# A proof, a part of the name of the assertion that must then fail, and an edit of the gateware.
FAULTS = [
    (SLICE, "holds_no_more", Queue, "self._depth - self._burst", "self._depth"),
    (SLICE, "right_value", Queue, "read.addr.eq(fetched)", "read.addr.eq(~fetched)"),
    (DEEP, "right_value", Queue, "read.addr.eq(fetched)", "read.addr.eq(~fetched)"),
    (FORK, "nothing_extra", Fork, "self.i0.valid & ~served[index]", "self.i0.valid"),
    (FORK, "holds_no_more", Fork, "done.all()", "done.any()"),
    (JOIN, "nothing_extra", Join, "in inputs).all()", "in inputs).any()"),
    (JOIN, "nothing_extra", Join, "self.fire & last_use", "self.fire & last_use & 0"),
    (CONVERTER, "stable", WidthConverter, "If(self.i0.ready)", "If(self.i0.valid)"),
    (CONVERTER, "extra", WidthConverter, "len(plan))))", "len(plan))), reset_less=True)"),
    (PIPELINE, "makes_progress", Pipeline, "~self.o0.valid | self.o0.ready", "self.o0.ready"),
    (CUE, "right_value", Cue, "fresh & ~self.fire", "fresh & ~takes"),
    (HISTORY, "right_value", History, "Mux(fresh.payload, spec.kept, missing)", "missing"),
    (HISTORY, "fires_when", History, "passing & self.permit", "passing"),
    (RECALL, "right_value", Recall, "restarts & ~last_beat", "0"),
    (RECALL, "never_blocks", Recall, "self.fire & ~is_empty", "self.fire & ~restarts"),
    (RECALL, "waits_for_the_loop", Recall, "(store.o0.valid | is_empty)", "1"),
    (
        SINGLE_PORT,
        "right_value",
        Buffer._share_port,
        'register(m, given.enable, "writing")',
        "given.enable",
    ),
    (BANKED, "right_value", BankedBuffer, '2, "chosen"', '1, "chosen"'),
    (LOADER, "spares_rows", Loader, "- 1 - instruction.rows", "- instruction.rows"),
    (LOADER, "spares_constants", Loader, "beat_bits], self.bank)", "beat_bits], 0)"),
    (LOADER, "spares_tables", Loader, '"WAIT"), m.If(self.idle)', '"WAIT")'),
    (LOADER, "stops_at_an_error", Loader, '"OFFER"), m.If(~self.error)', '"OFFER")'),
    (IMAGE_READER, "right_value", AxiReader, "queue.room & ", ""),
    (IMAGE_READER, "stays_in_the_image", AxiReader, "Mux(is_last, last_word", "Mux(0, last_word"),
    (MOVER, "stable", Mover._send, "arrives | stays", "arrives"),
    (QUEUED_MOVER, "holds_no_more", Mover._send, "claim.eq(sends)", "claim.eq(arrives)"),
    (AXI_READS, "right_beat", Reader, "level >= needed", "level + 1 >= needed"),
    (AXI_READS, "stays_quiet", Dma._grant, " & ~self.halt", ""),
    (
        AXI_WRITES,
        "all_is_written",
        AXI.drive,
        "written.eq(bus.bvalid)",
        "written.eq(bus.wvalid & bus.wready & bus.wlast)",
    ),
    (
        AXI_WRITES,
        "words_follow",
        Writer,
        "unpromised > transfer.bursts.payload.more",
        "unpromised > 0",
    ),
    (TWO_READERS, "right_beat", Dma._share_reads, "payload.eq(chosen)", "payload.eq(0)"),
    (WISHBONE_READS, "burst_goes_on", WISHBONE.drive, "bus.adr + 1", "bus.adr"),
    (WISHBONE_WRITES, "right_byte", WISHBONE.drive, "answered & bus.we", "bus.stb & bus.we"),
    (AXI_CONTROL, "answers_each_once", AXI.serve, " & ~bus.bvalid", ""),
    (AXI_CONTROL, "cuts_no_burst", Control, "If(self.quiet)", "If(1)"),
    (AXI_CONTROL, "settings_hold", Control._registers, '~held["status"].busy', "1"),
    (WISHBONE_CONTROL, "answers_each_once", WISHBONE.serve, "asked & ~answers)", "asked)"),
    (SPI, "right_byte", Spi, 'clock & ~register(m, clock, "was_high")', "clock"),
    (SPI, "host_reads", Spi, "eq(leaving[-1])", 'eq(register(m, leaving[-1], "late"))'),
    (UART, "right_byte", Uart._receive, "self.bit_cycles >> 1", "self.bit_cycles"),
    (
        CAMERA,
        "stay_aligned",
        repair_frames,
        "Mux(filling | early, 0, data)",
        "Mux(filling, 0, data)",
    ),
    (CAMERA, "no_start_is_lost", repair_frames, "held.eq(early)", "held.eq(0)"),
]


def pytest_generate_tests(metafunc):
    if "part" in metafunc.fixturenames:
        chosen = SMALL + LARGE * metafunc.config.getoption("matrix")
        metafunc.parametrize("part", chosen, ids=lambda part: part.name)


def test_the_properties_hold_for_ever(part, tmp_path):
    prover = Prover(part, tmp_path)
    is_proved, log = prover.proves()
    assert is_proved, log
    reached, covers = prover.covers()
    assert covers and reached == covers


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault[0].name}-{fault[1]}")
def test_a_broken_component_fails_its_proof(fault, tmp_path):
    part, assertion, owner, right, wrong = fault
    assert Prover(part.broken(owner, right, wrong), tmp_path).refutes(assertion)


@pytest.mark.parametrize(
    "sound", [SLICE, DEEP, IMAGE_READER], ids=["pdr", "induction", "reachability"]
)
def test_no_method_proves_a_broken_component(sound, tmp_path):
    _, _, owner, right, wrong = next(fault for fault in FAULTS if fault[0] is sound)
    is_proved, _ = Prover(sound.broken(owner, right, wrong), tmp_path).proves()
    assert not is_proved
