"""Takes frames of bytes through a board, and tries again when the line damages one."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hwgen.backend.emit.link_plan import LinkPlan
from hwgen.backend.link.conversation import Conversation, LineError
from hwgen.backend.link.lines import Line
from hwgen.gateware.link.protocol import FAULT, IMAGE, NEW_FRAME, NO_PORT, SAME_STREAM
from hwgen.support.errors import CheckError

log = logging.getLogger(__name__)

Frame = Sequence[bytes]
"""The bytes of each input, or of each output."""

_GREETINGS, _ATTEMPTS = 3, 10
_REPLAYED_BYTES = 1 << 20
"""The most of a stream that is kept, to be sent again when the board has lost its state."""
_IMAGE_CHUNK_BYTES = 4096


class CoreFault(CheckError):
    """The core has an error, such as a missing or damaged image, and gives no result."""


class _Chunk(NamedTuple):
    port: int
    data: bytes
    last: bool


class Session:
    """`patience` is how many seconds the board may be silent once a request has reached it."""

    def __init__(self, line: Line, port: str, plan: LinkPlan, patience: float) -> None:
        self.retries = 0
        self._port, self._plan = port, plan
        self._board = Conversation(line, port, plan, patience)
        self._in_step = False
        self._holds_stream = False  # whether the core's state is that after `_stream`
        self.clear_state()

    def clear_state(self) -> None:
        """Makes the next frame the first of a new stream."""
        self._stream: list[Frame] = []
        self._stream_bytes = 0

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """After an error inside, the stream goes on from where it was before."""
        frames, size = len(self._stream), self._stream_bytes
        try:
            yield
        except BaseException:
            del self._stream[frames:]
            self._stream_bytes, self._holds_stream = size, False
            raise

    def greet(self) -> None:
        """Checks the board's design, and resets its core."""
        self._board.heard = self._holds_stream = False
        for _ in range(_GREETINGS):
            try:
                return self._board.start_over()
            except LineError as error:
                log.debug("No greeting: %s", error)
        port, rate = self._port, f"{self._plan.baud:,} baud"
        if self._board.heard:
            raise CheckError(
                f"What {port} sends is not the hwgen link at {rate}. Check that this is the "
                "board's port, and load this folder's bitstream with `make program`."
            )
        wiring = (
            "and that the SPI wires and a ground go where the folder's README.md says"
            if self._plan.line == "spi"
            else "that this is its UART (many boards show two ports), and on header pins that the "
            "adapter's TX goes to uart_rx"
        )
        raise CheckError(
            f"Nothing answers on {port} at {rate}. Check that the board has its bitstream "
            f"(`make program`), {wiring}."
        )

    def connect(self) -> None:
        self.greet()
        self._in_step = True

    def transfer(
        self, frames: Sequence[Frame], progress: Callable[[int], None] = lambda done: None
    ) -> list[tuple[Frame, int]]:
        """Each frame's outputs, and the core's cycles. If it breaks off, none of them counts."""
        results: list[tuple[Frame, int]] = []

        def attempt() -> None:
            done = frames[: len(results)] if self._plan.carries_state else []
            if not self._holds_stream:
                self._replay(done)
            for result in self._results(frames[len(results) :], bool(self._stream_bytes or done)):
                results.append(result)
                progress(len(results))

        self._persist("A frame", attempt, lambda: len(results))
        for frame in frames if self._plan.carries_state else ():
            self._stream_bytes += sum(map(len, frame))
            self._stream += [frame] * (self._stream_bytes <= _REPLAYED_BYTES)
        return results

    def load_image(self, image: bytes, progress: Callable[[int], None]) -> None:
        """Sends a weight image, which resets the core."""
        starts = range(0, len(image), _IMAGE_CHUNK_BYTES)
        self._holds_stream = False

        def attempt() -> None:
            for start in starts:
                chunk = image[start : start + _IMAGE_CHUNK_BYTES]
                self._board.ask(IMAGE | NEW_FRAME * (start == 0), chunk, last=start == starts[-1])
                self._board.reply()
                self._board.settle()
                progress(start + len(chunk))

        self._persist("The image", attempt)

    def image_digest(self) -> int:
        digests = []

        def attempt() -> None:
            self._board.ask(IMAGE)
            digests.append(self._board.reply().cycles)
            self._board.settle()

        self._persist("A request", attempt)
        return digests[-1]

    def _persist(
        self, what: str, attempt: Callable[[], None], progress: Callable[[], int] = int
    ) -> None:
        """Calls `attempt` until it works, and resets the core after each failure."""
        failures = 0
        while True:
            before = progress()
            if not self._in_step:
                self.greet()
            self._in_step = False
            try:
                attempt()
            except LineError as error:
                log.info("%s goes again: %s", what, error)
                self.retries += 1
                failures = 1 if progress() > before else failures + 1
                if failures == _ATTEMPTS:
                    raise CheckError(
                        f"{what} failed {_ATTEMPTS} times on {self._port}; the last time, {error}. "
                        "Check the cable, that no other program has the port open, and that the "
                        "design met its clock. A lower --baud may help."
                    ) from error
            else:
                self._in_step = True
                return

    def _replay(self, latest: Sequence[Frame]) -> None:
        """Brings a core that has been reset back to where its stream was."""
        if self._stream_bytes > _REPLAYED_BYTES:
            raise CheckError(
                f"An error on {self._port} reset the core, and the stream so far is too long "
                "to send again. Check the cable, then call clear_state() or run the command again."
            )
        for _ in self._results([*self._stream, *latest], goes_on=False):
            pass
        self._holds_stream = True

    def _results(self, frames: Sequence[Frame], goes_on: bool) -> Iterator[tuple[Frame, int]]:
        plan, board = self._plan, self._board
        later = plan.carries_state
        chunks = (self._chunks(f, goes_on or (later and n > 0)) for n, f in enumerate(frames))
        if not plan.order_is_known:
            for ports in chunks:
                yield self._follow_replies(ports)
            return
        # Each input needs its first chunk. After that, only one has any left.
        ahead = (
            chunk
            for ports in chunks
            for chunk in (*(port[0] for port in ports), *(c for port in ports for c in port[1:]))
        )

        def send_ahead(_: int) -> None:
            while board.has_room and (chunk := next(ahead, None)):
                board.ask(chunk.port, chunk.data, last=chunk.last)

        for _ in frames:
            yield self._collect(send_ahead)

    def _chunks(self, frame: Frame, goes_on: bool) -> list[list[_Chunk]]:
        """For each input."""
        ports = []
        for index, (port, data) in enumerate(zip(self._plan.inputs, frame, strict=True)):
            size = port.channel.chunk_bytes
            padded = size if self._plan.version == 1 else 0
            parts = [data[at : at + size].ljust(padded, b"\0") for at in range(0, len(data), size)]
            ports.append([_Chunk(index, p, n == len(parts)) for n, p in enumerate(parts, 1)])
        ports[0][0] = ports[0][0]._replace(port=NEW_FRAME | SAME_STREAM * goes_on)
        return ports

    def _follow_replies(self, ports: list[list[_Chunk]]) -> tuple[Frame, int]:
        waiting = [iter(chunks) for chunks in ports]

        def send(port: int) -> None:
            if not (chunk := next(waiting[port], None)):
                raise LineError("the board asked for more than a frame")
            self._board.ask(chunk.port, chunk.data, last=chunk.last)

        return self._collect(send)

    def _collect(self, feed: Callable[[int], None]) -> tuple[Frame, int]:
        """One frame's outputs. `feed` is called with each input that the board waits for."""
        plan, board = self._plan, self._board
        outputs = [bytearray() for _ in plan.outputs]
        missing = [port.frame_bytes for port in plan.outputs]
        feed(0)
        while True:
            reply = board.reply()
            index = reply.port - len(plan.inputs)
            if reply.port == FAULT and plan.version > 1:
                raise CoreFault(
                    f"The core on {self._port} reports an error, and gives no result: its weight "
                    "image is missing, damaged or for another design, or link.json is not its own."
                )
            if index < 0:
                board.settle()
                feed(reply.port)
                continue
            if index >= len(outputs) or not missing[index]:
                raise LineError("the board sent more than a frame")
            size = plan.outputs[index].channel.chunk_bytes
            used = min(size, missing[index])
            if len(reply.chunk) != (size if plan.version == 1 else used):
                raise LineError("the board sent a chunk of the wrong size")
            outputs[index] += reply.chunk[:used]
            missing[index] -= used
            if not any(missing):
                board.settle()
                return list(map(bytes, outputs)), reply.cycles
            if plan.version == 1:  # it waits to be asked for more
                board.settle()
                board.ask(NO_PORT)
