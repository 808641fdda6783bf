"""What a shell is built for, and its registers. RTL, drivers and documents are made from these."""

import math
from dataclasses import dataclass, field
from typing import Literal

from hwgen.gateware.engine.spec import BURST_WORDS, WORD_BITS

ADDRESS_BITS = 32
REGISTER_BITS = 32
WINDOW_BYTES = 4096
"""The addresses that the registers take up."""

ENGINE_ALIGNMENT = BURST_WORDS * WORD_BITS // 8


@dataclass(frozen=True)
class Register:
    """A "command" acts when it is written, and reads as 0. `bits` are in order from bit 0."""

    name: str
    access: Literal["read", "write", "command"]
    meaning: str
    bits: dict[str, str] = field(default_factory=dict)


_COMMON = (
    Register("id", "read", "The design's ID, which the drivers check."),
    Register(
        "control",
        "command",
        "Only ABORT and ACKNOWLEDGE act while the shell is busy.",
        {
            "start": "Start a job.",
            "clear": "Start a new stream, if the model has state.",
            "load": "Take the image at IMAGE_ADDRESS, if the design has one. Overrides START.",
            "abort": "Finish the bursts under way, and reset the core.",
            "acknowledge": "Lower DONE, and so the interrupt.",
        },
    ),
    Register(
        "status",
        "read",
        "",
        {
            "busy": "A command is under way. Meanwhile, the settings of a job cannot be written.",
            "done": "A command has ended, with or without errors.",
            "ready": "The core has its weights.",
        },
    ),
    Register(
        "errors",
        "read",
        "START and LOAD clear it.",
        {
            "read": "The memory answered a read with an error.",
            "write": "The memory answered a write with an error.",
            "image": "The image is missing, damaged or for other hardware.",
            "frame": "The core expected a frame of another length.",
            "setup": "An address is not aligned, or a count is 0 or no whole number of values.",
            "aborted": "The command was aborted.",
        },
    ),
    Register("interrupt", "write", "", {"enable": "The output irq follows DONE."}),
    Register("cycles", "read", "The clock cycles of the last command, up to 2^32 - 1."),
    Register("frames", "write", "The number of frames in a job."),
    Register("image_address", "write", "Where the image lies."),
)
MOST_PORTS = (WINDOW_BYTES // 4 - len(_COMMON)) // 2


@dataclass(frozen=True)
class Channel:
    """The core's port `prefix`. Without `line_bytes`, a register has the length of a frame."""

    prefix: str
    beat_bytes: int
    lane_bytes: int
    line_bytes: int = 0
    lines: int = 1
    video: bool = False

    def grain(self, word_bytes: int) -> int:
        """The most bytes that always move together between words and beats."""
        return math.gcd(word_bytes, self.beat_bytes, self.line_bytes or self.lane_bytes)


@dataclass(frozen=True, kw_only=True)
class ShellSpec:
    """A loadable stream design takes `image_bytes` once. An `engine` reads its image by itself."""

    bus: str
    word_bytes: int
    design_id: int
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    image_bytes: int = 0
    engine: bool = False

    @property
    def channels(self) -> dict[str, Channel]:
        """By the name with which their registers start."""
        sides = ("input", self.inputs), ("output", self.outputs)
        return {f"{side}{n}": one for side, group in sides for n, one in enumerate(group)}

    @property
    def has_image(self) -> bool:
        return self.engine or self.image_bytes > 0

    @property
    def image_alignment(self) -> int:
        return ENGINE_ALIGNMENT if self.engine else self.word_bytes

    @property
    def registers(self) -> dict[int, Register]:
        """By their offsets in bytes."""
        found = list(_COMMON)
        for name, port in self.channels.items():
            size = f"The bytes in a frame of {port.prefix}."
            found += [
                Register(f"{name}_address", "write", f"Where the frames of {port.prefix} lie."),
                Register(f"{name}_bytes", "read" if port.line_bytes else "write", size),
            ]
        return {4 * index: register for index, register in enumerate(found)}
