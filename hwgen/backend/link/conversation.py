"""Requests and their replies, in order, with as many requests on their way as the board holds."""

import random
from collections import deque
from dataclasses import dataclass

from hwgen.backend.emit.link_plan import BYTE_BITS, LinkPlan
from hwgen.backend.link.lines import Line
from hwgen.backend.link.packets import ABORT, FLAG_BYTE, Reply, decode_reply, encode_request
from hwgen.gateware.link.protocol import HEARTBEAT_CYCLES, NEW_FRAME, NO_PORT, REJECTED
from hwgen.support.errors import InputError

_MOST_BYTE_TIMES = 128
# Fewer bytes than this between two flags are noise: either half of a split reply may be, not both.
_SHORTEST_PACKET = 4


class LineError(Exception):
    """What went wrong with one request."""


@dataclass
class _Request:
    sequence: int
    unsent: bytes
    size: int


class Conversation:
    """`patience` is how many seconds the board may be silent once a request has reached it."""

    def __init__(self, line: Line, port: str, plan: LinkPlan, patience: float) -> None:
        self.heard = False
        self._line, self._port, self._plan, self._patience = line, port, plan, patience
        self._sequence = random.randrange(256)
        self._open: deque[_Request] = deque()
        self._received = bytearray()
        self._byte_times = 8  # allowed for each byte of a request to arrive
        largest = max(port.channel.chunk_bytes for port in plan.inputs + plan.outputs)
        sign_of_life = 8 * plan.bit_cycles if plan.line == "spi" else HEARTBEAT_CYCLES
        self._most_bytes = plan.most_reply_bytes(largest, sign_of_life)
        self._most_unflagged = plan.most_unflagged_bytes

    @property
    def has_room(self) -> bool:
        """Whether some of one more request could go out before the oldest has its answer."""
        return not self._open or self._behind_oldest < self._plan.queue_bytes

    def start_over(self) -> None:
        """Resets the core, and passes over all that the board sent before."""
        self._open.clear()
        self._write(ABORT if self._plan.version > 1 else b"")
        self.ask(NEW_FRAME | NO_PORT)
        self._send()
        self._allowance = self._most_bytes
        while not (self._answers(reply := self._next_reply()) and self._greets(reply)):
            pass
        self.settle()

    def ask(self, port: int, chunk: bytes = b"", *, last: bool = False) -> None:
        self._sequence = (self._sequence + 1) % 256
        request = encode_request(self._plan.version, self._sequence, port, chunk, last)
        self._open.append(_Request(self._sequence, request, len(request)))

    def reply(self) -> Reply:
        """The next one to the oldest request."""
        self._send()
        self._allowance = self._most_bytes + self._open[0].size
        reply = self._next_reply()
        if reply is None:
            raise LineError("a reply was damaged")
        if reply.port & REJECTED:
            raise LineError("a request was damaged")
        if not self._answers(reply):
            raise LineError("a packet was lost")
        return reply

    def settle(self) -> None:
        """The oldest request has had its last reply."""
        self._open.popleft()

    @property
    def _behind_oldest(self) -> int:
        return sum(request.size for request in self._open) - self._open[0].size

    def _send(self) -> None:
        room, parts = self._open[0].size + self._plan.queue_bytes, []
        for request in self._open:
            # The flags with which SPI asks for replies would cut a packet in two.
            whole = self._plan.line == "spi" and request.size > room
            count = 0 if whole else max(0, room - request.size + len(request.unsent))
            parts.append(request.unsent[:count])
            request.unsent = request.unsent[count:]
            room -= request.size
        self._write(b"".join(parts))

    def _write(self, data: bytes) -> None:
        try:
            if data:
                self._line.write(data, self._seconds)
        except TimeoutError as error:
            raise LineError("the port took no data") from error

    @property
    def _seconds(self) -> float:
        size = self._open[0].size if self._open else 0
        bits = size * BYTE_BITS[self._plan.line] * self._byte_times
        return self._patience + bits / min(self._plan.baud, 115_200)

    def _answers(self, reply: Reply | None) -> bool:
        expected = self._open[0].sequence
        return reply is not None and reply.sequence == expected and not reply.port & REJECTED

    def _greets(self, reply: Reply | None) -> bool:
        return reply is not None and (reply.port == NO_PORT or self._plan.version == 1)

    def _next_reply(self) -> Reply | None:
        """The next packet, or None if it is damaged."""
        packet = b""
        while len(packet) < _SHORTEST_PACKET:
            while FLAG_BYTE not in self._received:
                if len(self._received) > self._most_unflagged:
                    self._received.clear()
                    raise LineError("the board fell silent")
                self._read()
            end = self._received.index(FLAG_BYTE)
            packet = bytes(self._received[:end])
            self._received = self._received[end:].lstrip(FLAG_BYTE)
        reply = decode_reply(packet)
        if reply is not None and reply.design_id != self._plan.design_id:
            raise InputError(
                f"The board on {self._port} holds the bitstream of another design: its ID is "
                f"{reply.design_id:08x}, and that of {self._plan.name} is "
                f"{self._plan.design_id:08x}. Load this folder's bitstream with `make program`."
            )
        return reply

    def _read(self) -> None:
        if self._allowance < 0:
            raise LineError("the core did not finish")
        data = self._line.read(self._seconds)
        if not data:
            # The virtual board of a large design takes a chunk slower than the baud rate.
            self._byte_times = min(4 * self._byte_times, _MOST_BYTE_TIMES)
            raise LineError("the board fell silent")
        # An SPI line that nothing drives reads as all zeros or all ones.
        self.heard |= bool(data.strip(b"\x00\xff"))
        self._allowance -= len(data)
        self._received += data
