"""What a board file says, and reading one. docs/formats.md describes the keys."""

import os
import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from hwgen.support.errors import InputError
from hwgen.support.option_types import ANY_CASE, WHOLE
from hwgen.support.toml_file import names_a_file, read_toml, unknown_key

Family = Literal["ecp5", "ice40", "gowin", "xilinx7", "cyclonev"]
VENDOR_TOOLS: Mapping[str, str] = {"xilinx7": "Vivado", "cyclonev": "Quartus"}
"""The families that have no open flow, and the tool that each needs."""

_ERASED_BYTES = 1 << 16
"""The most that writing one byte of a flash erases."""


def _spelled(pattern: str, rule: str) -> AfterValidator:
    """These texts go into Makefiles, Tcl and constraints, where they must stay plain words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"should be {rule}")
        return text

    return AfterValidator(check)


_TEXT = BeforeValidator(lambda value: str(value).strip())
_UPPER = BeforeValidator(lambda value: str(value).strip().upper())
_Word = Annotated[str, _TEXT, _spelled(r"[\w.,:=+/-]+", "one word of letters, digits and .,:=+/-_")]
_SPLIT = BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)
_Words = Annotated[tuple[_Word, ...], _SPLIT]
_PinName = Annotated[str, _UPPER, _spelled(r"[A-Z]{0,2}\d+", 'one pin, such as "G2" or 35')]
_PinNames = Annotated[tuple[_PinName, ...], _SPLIT]
_Standard = Annotated[str, _UPPER, _spelled(r"\w[\w. -]*", "an I/O standard such as LVCMOS33")]
_Count = Annotated[int, Field(gt=0), WHOLE]
_Amount = Annotated[int, Field(ge=0), WHOLE]
_Mhz = Annotated[float, Field(gt=0, allow_inf_nan=False), _TEXT]


class _Table(pydantic.BaseModel, frozen=True, extra="forbid"):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _ignore_letter_case(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        lowered = {key.lower(): value for key, value in table.items()}
        if len(lowered) < len(table):
            raise ValueError("has a key twice, in different letter case")
        return lowered


class Resources(_Table, frozen=True):
    """In the units of the family's area estimates."""

    logic_cells: _Count
    flip_flops: _Count
    dsp: _Amount
    bram: _Amount


class Clock(_Table, frozen=True):
    """`pll_pad` is for iCE40: the oscillator is on the pin that belongs to the PLL."""

    oscillator_mhz: _Mhz
    default_mhz: _Mhz | None = None
    pll_pad: bool = False


class Pin(_Table, frozen=True):
    pin: _PinName
    active_low: bool = False
    pull: Annotated[Literal["up", "down", "none"], ANY_CASE] = "none"
    io_standard: _Standard | None = None


_PIN_ALONE = BeforeValidator(lambda value: value if isinstance(value, dict) else {"pin": value})


class Pins(_Table, frozen=True):
    """The wrapper's ports. `uart_rx` is the line that the FPGA receives on."""

    oscillator: Annotated[Pin, _PIN_ALONE]
    uart_rx: Annotated[Pin, _PIN_ALONE]
    uart_tx: Annotated[Pin, _PIN_ALONE]
    button: Annotated[Pin | None, _PIN_ALONE] = None
    led_alive: Annotated[Pin | None, _PIN_ALONE] = None
    led_busy: Annotated[Pin | None, _PIN_ALONE] = None
    led_error: Annotated[Pin | None, _PIN_ALONE] = None

    @property
    def used(self) -> dict[str, Pin]:
        return {port: pin for port, pin in self if pin is not None}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        ports: dict[str, str] = {}
        for port, pin in self.used.items():
            if ports.setdefault(pin.pin, port) != port:
                raise ValueError(f"puts both {ports[pin.pin]} and {port} on pin {pin.pin}")
            if pin.active_low and not port.startswith(("button", "led")):
                raise ValueError(f"has active_low on {port}, but only a button or an LED can")
        return self


class Uart(_Table, frozen=True):
    """Without `baud`, the link takes the highest rate up to `most_baud` that the clock can make."""

    baud: _Count | None = None
    most_baud: _Count | None = None
    ftdi: bool = False
    connection: str = "a serial port"


class Spi(_Table, frozen=True):
    """The pins on which the FPGA is a host's peripheral. `baud` is the host's clock, in Hz."""

    sck: _PinName
    mosi: _PinName
    miso: _PinName
    cs_n: _PinName
    baud: _Count | None = None
    connection: str = "the pins in its constraints"

    @property
    def used(self) -> dict[str, Pin]:
        pins = {f"spi_{role}": Pin(pin=getattr(self, role)) for role in ("sck", "mosi", "miso")}
        return pins | {"spi_cs_n": Pin(pin=self.cs_n, pull="up")}


class ConstantPins(_Table, frozen=True):
    high: _PinNames = ()
    low: _PinNames = ()

    @property
    def used(self) -> dict[str, Pin]:
        return {f"{level}_{pin.lower()}": Pin(pin=pin) for level, pins in self for pin in pins}


class SdramPins(_Table, frozen=True):
    """Buses start with their lowest bit."""

    clk: _PinName
    cke: _PinName
    cs_n: _PinName
    ras_n: _PinName
    cas_n: _PinName
    we_n: _PinName
    ba: _PinNames
    a: _PinNames
    dqm: _PinNames
    dq: _PinNames


class Sdram(_Table, frozen=True):
    """An SDR SDRAM of four banks. One without `pins` lies in the FPGA's package."""

    data_bits: Literal[16, 32]
    row_bits: Annotated[int, Field(ge=11, le=13)]
    column_bits: Annotated[int, Field(ge=8, le=10)]
    most_mhz: Annotated[_Mhz, Field(le=125)] = 100
    pins: SdramPins | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        widths = {"ba": 2, "a": self.row_bits, "dqm": self.data_bits // 8, "dq": self.data_bits}
        for bus, width in widths.items():
            if self.pins and len(getattr(self.pins, bus)) != width:
                raise ValueError(f"needs {width} pins in {bus}")
        return self


class FlashPins(_Table, frozen=True):
    """`dq` starts with the line on which the flash receives. An ECP5 has its own clock pin."""

    clk: _PinName | None = None
    cs_n: _PinName
    dq: _PinNames


class Flash(_Table, frozen=True):
    """The SPI flash from which the FPGA starts. Addresses are in bytes."""

    megabytes: Annotated[int, Field(gt=0, le=16)]
    bitstream_at: _Amount = 0
    image_at: _Count
    pins: FlashPins

    @property
    def room(self) -> int:
        """For an image."""
        return (self.megabytes << 20) - self.image_at

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.bitstream_at % _ERASED_BYTES or self.image_at % _ERASED_BYTES:
            raise ValueError("needs bitstream_at and image_at to be multiples of 0x10000")
        if self.image_at <= self.bitstream_at or self.room <= 0:
            raise ValueError("needs image_at to lie in it, past bitstream_at")
        if len(self.pins.dq) not in (2, 4):
            raise ValueError("needs 2 or 4 pins in dq")
        return self


class Spram(_Table, frozen=True):
    """An iCE40's single-port RAMs, of 32 KB each."""

    blocks: Annotated[int, Field(ge=0, le=4), WHOLE] = 0


class Processor(_Table, frozen=True):
    """A Zynq-7000's. `board_part` is Vivado's name for the board, without a version."""

    board_part: _Word
    megabytes: _Count


class Tools(_Table, frozen=True):
    """Arguments for Yosys's synthesis command, nextpnr, the packer and openFPGALoader."""

    synth: _Words = ()
    place: _Words = ()
    pack: _Words = ()
    program: _Words = ()


class Board(_Table, frozen=True):
    """`device` is the part number, with package and speed grade."""

    name: _Word
    description: str = ""
    source: str = ""
    note: str = ""
    family: Annotated[Family, ANY_CASE]
    device: _Word
    io_standard: _Standard | None = None
    resources: Resources
    clock: Clock
    pins: Pins
    constant_pins: ConstantPins = ConstantPins()
    link: Annotated[Literal["uart", "spi"], ANY_CASE] = "uart"
    uart: Uart = Uart()
    spi: Spi | None = None
    sdram: Sdram | None = None
    flash: Flash | None = None
    spram: Spram = Spram()
    processor: Processor | None = None
    tools: Tools = Tools()

    @property
    def vendor_tool(self) -> str | None:
        return VENDOR_TOOLS.get(self.family)

    @property
    def ports(self) -> dict[str, Pin]:
        """The wrapper's single pins, with those of its `link`."""
        pins = self.pins.used | self.constant_pins.used
        if self.spi and self.link == "spi":
            return {port: pin for port, pin in pins.items() if "uart" not in port} | self.spi.used
        return pins

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.link == "spi" and not self.spi:
            raise ValueError('has link = "spi", and so needs [spi]')
        if not self.vendor_tool and not self.tools.place:
            raise ValueError("needs place in [tools]: the arguments that tell nextpnr the device")
        if self.family in ("ice40", "cyclonev"):
            for port, pin in self.pins.used.items():
                if pin.pull == "down":
                    raise ValueError(f"pulls {port} down, but {self.family} pins only pull up")
        if self.processor and not self.device.lower().startswith("xc7z"):
            raise ValueError("has [processor], which takes a Zynq-7000 (xc7z...) as its device")
        self._check_memories()
        return self

    def _check_memories(self) -> None:
        sdram, flash = self.sdram, self.flash
        if self.spram.blocks and self.family != "ice40":
            raise ValueError("has [spram], which only an ice40 has")
        if sdram and self.family not in ("ecp5", "gowin"):
            raise ValueError("has [sdram], which hwgen drives only on ecp5 and gowin")
        if sdram and not sdram.pins and self.family != "gowin":
            raise ValueError("needs [sdram.pins]")
        if flash and not sdram and (self.family != "ice40" or len(flash.pins.dq) != 4):
            raise ValueError("has [flash] without [sdram], which takes an ice40 and 4 pins in dq")
        if flash and (flash.pins.clk is None) != (self.family == "ecp5"):
            raise ValueError("needs clk in [flash.pins], except on ecp5, which must not have it")
        taken = [pin.pin for pin in (self.pins.used | self.constant_pins.used).values()]
        taken += [pin.pin for pin in self.spi.used.values()] if self.spi else []
        for table in (sdram and sdram.pins, flash and flash.pins):
            for _, pins in table or ():
                taken += [pins] if isinstance(pins, str) else pins or ()
        if twice := [pin for pin in taken if taken.count(pin) > 1]:
            raise ValueError(f"uses pin {twice[0]} twice")


@cache
def builtin_boards() -> Mapping[str, Board]:
    files = sorted(resources.files("hwgen.boards").iterdir(), key=lambda file: file.name)
    boards = (_read(Path(str(file))) for file in files if file.name.endswith(".toml"))
    return {board.name: board for board in boards}


def load_board(name_or_path: str | os.PathLike[str]) -> Board:
    """A built-in board by its name, or the user's own from a TOML file."""
    if names_a_file(name_or_path):
        return _read(Path(name_or_path).expanduser())
    typed = str(name_or_path)
    for name, board in builtin_boards().items():
        if name.replace("-", "") == re.sub(r"[-_\s]", "", typed.lower()):
            return board
    raise InputError(
        f"{unknown_key(typed, builtin_boards(), 'board')} `hwgen boards` lists them, and "
        "--board FILE.toml takes your own."
    )


def board_text(name_or_path: str) -> str:
    """The file of a board that loads."""
    name = load_board(name_or_path).name
    builtin = resources.files("hwgen.boards") / f"{name}.toml"
    file = Path(name_or_path).expanduser() if names_a_file(name_or_path) else builtin
    return file.read_text(encoding="utf-8-sig")


def _read(path: Path) -> Board:
    stored = read_toml(path, "board file")
    if "name" not in map(str.lower, stored):
        stored["name"] = re.sub(r"[^A-Za-z0-9_.]+", "-", path.stem).strip("-") or "board"
    try:
        return Board.model_validate(stored)
    except pydantic.ValidationError as error:
        # A misspelled key is also a missing one, and the spelling is the news.
        faults = [f for f in error.errors() if f["type"] == "extra_forbidden"] or error.errors()
        raise InputError("\n".join(f"{path}: {_describe(fault)}" for fault in faults)) from error


def _describe(fault: Mapping[str, Any]) -> str:
    rule = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    *tables, key = [part for part in fault["loc"] if isinstance(part, str)] or ["The board"]
    place = f" in [{'.'.join(tables)}]" if tables else ""
    if fault["type"] == "extra_forbidden":
        table: Any = Board
        for name in tables:
            table = table.model_fields[name].annotation
            table = (*get_args(table), table)[0]
        return unknown_key(key, table.model_fields, "key", place)
    if fault["type"] == "missing":
        return f"{key}{place} is missing. `hwgen boards NAME` prints a complete file."
    if fault["type"] == "model_type":
        return f"{key} must be a table: write [{key}] and its keys below it."
    if isinstance(fault["input"], dict):
        return f"{key}{place} {rule}."
    return f"{key}{place} {rule.partition(', unable')[0]}, not {fault['input']!r}."
