"""What the bridge and the host agree on."""

from dataclasses import dataclass

VERSION = 2

FLAG, ESCAPE, ESCAPE_FLIP = 0x7E, 0x7D, 0x20
MORE, LAST = 0, 1
"""Escaped, these end a request's chunk, and say whether it is the last of its frame or image."""
ABORT_ESCAPES = 4
"""So many escapes in a row end all that the bridge was doing. No single damaged byte gives them."""

NEW_FRAME = 0x80
"""In a request's port byte: reset the core and empty the buffers first."""
REJECTED = 0x80
"""In a reply's port byte: a request since the last `NEW_FRAME` was damaged."""
FAULT = 0x7C
"""In a reply: the core has an error, and gives no result. No port has this or a higher number."""
IMAGE = 0x7D
"""The chunk is part of a weight image, which `NEW_FRAME` begins."""
SAME_STREAM = 0x7E
"""With `NEW_FRAME`, to a core that carries state: port 0, and the core is not reset."""
NO_PORT = 0x7F

HEARTBEAT_CYCLES = 2**13
QUEUED_BYTE_CYCLES = 4
"""The pace at which the bridge takes bytes that have waited in its queue."""
FEWEST_BIT_CYCLES = {"uart": 8, "spi": 4}
LINE_PINS = {
    "uart": {"uart_rx": "input", "uart_tx": "output"},
    "spi": {"spi_sck": "input", "spi_mosi": "input", "spi_cs_n": "input", "spi_miso": "output"},
}


@dataclass(frozen=True)
class Channel:
    """What the hardware knows of a port. Its frames cross in chunks of up to `chunk_beats`.

    `tlast` ends a frame, in a beat that keeps `tail_bytes` bytes. A frame's size is built in only
    if it has several `lines`, each of which has `line_beats` and ends like that.
    """

    beat_bytes: int
    chunk_beats: int
    tail_bytes: int
    lines: int = 1
    line_beats: int = 0

    @property
    def chunk_bytes(self) -> int:
        return self.chunk_beats * self.beat_bytes
