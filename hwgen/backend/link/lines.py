"""Opens the port to a board: a serial port, or an SPI bus that is made to behave like one."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hwgen.backend.emit.link_plan import LinkPlan
from hwgen.backend.link.packets import FLAG_BYTE
from hwgen.support.errors import InputError

if TYPE_CHECKING:
    import serial

_FEWEST_POLLED, _MOST_EXCHANGED = 32, 2048  # Linux takes 4,096 bytes in one transfer


class Line(Protocol):
    def write(self, data: bytes, seconds: float) -> None:
        """Raises `TimeoutError` if the port does not take `data` in time."""

    def read(self, seconds: float) -> bytes:
        """What has come, or nothing if the board is silent for `seconds`."""

    def close(self) -> None: ...


class SerialLine:
    def __init__(self, port: "serial.Serial") -> None:
        self._port = port

    def write(self, data: bytes, seconds: float) -> None:
        from serial import SerialTimeoutException

        self._allow(seconds)
        try:
            self._port.write(data)
        except SerialTimeoutException as error:
            raise TimeoutError from error

    def read(self, seconds: float) -> bytes:
        self._allow(seconds)
        return bytes(self._port.read(max(1, self._port.in_waiting)))

    def exchange(self, data: bytes) -> bytes:
        """With the virtual board of an SPI design, which answers each byte with one."""
        self.write(data, 60)
        return bytes(self._port.read(len(data)))

    def close(self) -> None:
        self._port.close()

    def _allow(self, seconds: float) -> None:
        # Setting a timeout sets up the whole port again, which is slow on some drivers.
        if seconds > (self._port.timeout or 0):
            self._port.timeout = self._port.write_timeout = seconds


class SpiLine:
    """The board can only answer while the host sends, so reading sends flags."""

    def __init__(self, exchange: Callable[[bytes], bytes], close: Callable[[], None]) -> None:
        self._exchange, self.close = exchange, close
        self._received = b""
        self._polled = _FEWEST_POLLED

    def write(self, data: bytes, seconds: float) -> None:
        for start in range(0, len(data), _MOST_EXCHANGED):
            self._received += self._exchange(data[start : start + _MOST_EXCHANGED])
        self._polled = _FEWEST_POLLED

    def read(self, seconds: float) -> bytes:
        data, self._received = self._received, b""
        if not data:
            data = self._exchange(FLAG_BYTE * self._polled)
            self._polled = min(self._polled * 5 // 4, _MOST_EXCHANGED)
        return data


def open_line(port: str, plan: LinkPlan) -> Line:
    if not Path(port).name.startswith("spidev"):
        line = SerialLine(_open_serial(port, plan.baud))
        return SpiLine(line.exchange, line.close) if plan.line == "spi" else line
    if plan.line != "spi":
        raise InputError(f"{port} is an SPI bus, and {plan.name} has a UART. Emit with --link spi.")
    from periphery import SPI

    try:
        bus = SPI(port, mode=0, max_speed=plan.baud)
    except OSError as error:
        raise InputError(
            f"Cannot open the SPI bus {port}: {error}\nOn a Raspberry Pi, turn SPI on with "
            "raspi-config, and put your user in the group spi."
        ) from error
    return SpiLine(lambda sent: bytes(bus.transfer(sent)), bus.close)


def _open_serial(port: str, baud: int) -> "serial.Serial":
    import serial  # only now, since it loads the platform's terminal code
    from serial.tools import list_ports

    try:
        opened = serial.Serial(port, baud, exclusive=True)
    except (OSError, ValueError) as error:
        found = ", ".join(sorted(entry.device for entry in list_ports.comports())) or "none"
        raise InputError(
            f"Cannot open the serial port {port}: {error}\nSerial ports on this computer: {found}. "
            "On Linux, your user may need to be in the group dialout. Without a board, "
            "`hwgen sim DIR --serve` gives a port."
        ) from error
    # FTDI's bridges otherwise hold a short reply back for 16 ms. Only Linux has this switch.
    with suppress(AttributeError, NotImplementedError, ValueError):
        opened.set_low_latency_mode(True)
    return opened
