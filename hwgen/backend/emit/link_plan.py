"""What a design's host link carries, as the bridge and the host both need to know it."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import pydantic

from hwgen.backend.emit.link_buffers import channel_for, chunk_beats, port_channels, queue_bytes
from hwgen.backend.emit.memories import memory_files
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.top_level import top_level_files, without_comments
from hwgen.gateware.link.protocol import (
    FAULT,
    FEWEST_BIT_CYCLES,
    QUEUED_BYTE_CYCLES,
    VERSION,
    Channel,
)
from hwgen.gateware.memory.passes import digest_of
from hwgen.gateware.memory.store import StoreSpec
from hwgen.mapping.design import AxisPort, Design
from hwgen.mapping.devices.board import Board
from hwgen.mapping.devices.link_rate import link_baud
from hwgen.mapping.devices.memories import relay_on
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.support.errors import InputError

LINK_FILE = "link.json"
USUAL_BAUD = 115_200
BYTE_BITS = {"uart": 10, "spi": 8}

REQUEST_BYTES, _REPLY_BYTES = 12, 17  # around a chunk
_WITH_ESCAPES = 1 + 2 / 256
_OTHER_DESIGNS_REPLY = 9000  # 4,096 escaped bytes may be left over from another bitstream


@dataclass(frozen=True)
class LinkPort:
    """The AXI4-Stream port `prefix`, which carries the program's value `value`.

    Version 1 did not store `chunk_beats`.
    """

    prefix: str
    value: str
    layout: Layout
    lane_bytes: int
    signed: bool
    chunk_beats: int = 0

    @property
    def channel(self) -> Channel:
        beats = self.chunk_beats or chunk_beats(self.layout, self.lane_bytes, whole=True)
        return channel_for(self.layout, self.lane_bytes, beats)

    @property
    def frame_bytes(self) -> int:
        return self.layout.beats * self.layout.lanes * self.lane_bytes

    @property
    def chunks(self) -> int:
        return ceil_div(self.layout.beats, self.channel.chunk_beats)


@dataclass(frozen=True, kw_only=True)
class LinkPlan:
    """The contents of link.json. `baud` is the `line`'s bits a second, each of `bit_cycles`.

    The host may send `queue_bytes` beyond the request that the board is working on.
    """

    version: int
    name: str
    design_id: int
    line: Literal["uart", "spi"] = "uart"
    baud: int
    bit_cycles: int
    queue_bytes: int = 0
    latency: int
    reset_low: bool
    axis_signals: tuple[str, ...]
    inputs: tuple[LinkPort, ...]
    outputs: tuple[LinkPort, ...]
    carries_state: bool = False
    clears_state: bool = False  # whether the core could, as an engine may for another model
    has_overflow: bool = False  # the port of a core for a camera
    image_words: int = 0  # of an engine's image outside the core
    loads_image: bool = False
    image_sha256: str = ""  # of the image that it loads
    image_digest: int = 0  # as the board reports it for that image
    store: StoreSpec | None = None

    @property
    def order_is_known(self) -> bool:
        """Whether the host can tell, without the replies, which chunk the board needs next."""
        return self.version > 1 and sum(port.chunks > 1 for port in self.inputs) <= 1

    @property
    def most_unflagged_bytes(self) -> int:
        """More than any reply has, so a line that gives them without a flag has no board on it."""
        return 2 * max(port.channel.chunk_bytes for port in self.outputs) + _OTHER_DESIGNS_REPLY

    def at(self, baud: int, mhz: float) -> "LinkPlan":
        return replace(self, baud=baud, bit_cycles=round(mhz * 1e6 / baud))

    def frame_rate(self, mhz: float) -> float:
        """With one frame in the core at a time, and a host that answers at once."""
        byte_time, cycle = BYTE_BITS[self.line] / self.baud, 1e-6 / mhz
        sent = sum(p.frame_bytes * _WITH_ESCAPES + p.chunks * REQUEST_BYTES for p in self.inputs)
        back = sum(p.frame_bytes * _WITH_ESCAPES + p.chunks * _REPLY_BYTES for p in self.outputs)
        back += (sum(port.chunks for port in self.inputs) - 1) * _REPLY_BYTES
        ahead = min(sent, self.queue_bytes * self.order_is_known)
        if self.line == "spi" and self.inputs[0].chunks == 1 and ahead < sent:
            ahead = 0  # SPI sends only whole requests ahead
        cycles = ahead * QUEUED_BYTE_CYCLES + self.latency
        seconds = max(sent * byte_time, (sent - ahead + back) * byte_time + cycles * cycle)
        return float(f"{1 / seconds:.4g}")

    def most_reply_bytes(self, chunk_bytes: int, idle_cycles: int) -> int:
        """Far more than a board sends until a reply ends, with a flag per `idle_cycles`."""
        cycles = self.latency + (self.store.longest_start if self.store else 0)
        return 4 * (chunk_bytes + self.queue_bytes + cycles // idle_cycles) + 4096

    def files(self) -> Files:
        return {LINK_FILE: f"{json.dumps(asdict(self), indent=2)}\n".encode()}

    @staticmethod
    def load(folder: Path) -> "LinkPlan":
        path = folder / LINK_FILE
        if not path.is_file():
            raise InputError(f"There is no {path}. Give a folder that `hwgen emit` wrote.")
        try:
            plan = pydantic.TypeAdapter(LinkPlan).validate_json(path.read_bytes())
        except pydantic.ValidationError as error:
            raise InputError(f"{path} is damaged. Emit the design again.") from error
        if plan.version > VERSION:
            raise InputError(f"A newer hwgen wrote {path}. Upgrade hwgen.")
        boardless = (plan.baud, plan.bit_cycles) == (USUAL_BAUD, FEWEST_BIT_CYCLES["uart"])
        if boardless and not (folder / "board" / f"{plan.name}_link.v").is_file():
            return replace(plan, version=VERSION)  # its only link is the virtual board's
        return plan


def plan_link(design: Design, name: str, board: Board | None = None) -> LinkPlan:
    """Without a board, the link is that of the virtual board."""
    ports = list(map(_link_port, design.inputs + design.outputs, port_channels(design, board)))
    store = relay_on(board) if design.stream_image else design.store
    image = design.engine.image_bytes if design.engine and store else design.stream_image
    plan = LinkPlan(
        version=VERSION,
        name=name,
        design_id=design_id(design, name),
        line=board.link if board else "uart",
        baud=USUAL_BAUD,
        bit_cycles=FEWEST_BIT_CYCLES["uart"],
        queue_bytes=queue_bytes(board),
        latency=int(design.latency),
        reset_low=design.port_style.reset_low,
        axis_signals=design.axis_signals,
        inputs=tuple(ports[: len(design.inputs)]),
        outputs=tuple(ports[len(design.inputs) :]),
        has_overflow=design.port_style.camera is not None,
        carries_state=design.program.carries_state,
        clears_state=design.clears_state,
        image_words=len(design.engine.image) if design.engine and design.external_image else 0,
        loads_image=bool(store),
        image_sha256=hashlib.sha256(image).hexdigest() if store else "",
        image_digest=digest_of(image) if store else 0,
        store=store,
    )
    return plan.at(link_baud(board, design.clock_mhz), design.clock_mhz) if board else plan


def check_port_count(plan: LinkPlan) -> None:
    count = len(plan.inputs + plan.outputs)
    if count > FAULT:
        raise InputError(
            f"The host link serves at most {FAULT} inputs and outputs, and this design has "
            f"{count}. Concatenate some in the model."
        )


def design_id(design: Design, name: str) -> int:
    """Stands for the top level, the memories and the parameters of every stage."""
    digest = hashlib.sha256(repr([VERSION, *(stage.blueprint for stage in design.stages)]).encode())
    for path, content in sorted(
        (top_level_files(design, name) | memory_files(design, name)).items()
    ):
        digest.update(
            path.encode()
            + (without_comments(content) if design.engine or design.stream_image else content)
        )
    return int.from_bytes(digest.digest()[:4])


def _link_port(port: AxisPort, channel: Channel) -> LinkPort:
    layout = Layout(*map(int, (port.layout.size, port.layout.row, port.layout.lanes)))
    lane_bytes = int(port.lane_bits) // 8
    signed = bool(port.range.signed)
    return LinkPort(port.prefix, port.port.value, layout, lane_bytes, signed, channel.chunk_beats)
