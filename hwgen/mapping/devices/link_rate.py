"""Which link a board uses, and how many bits a second a clock can give it."""

from hwgen.gateware.link.protocol import FEWEST_BIT_CYCLES
from hwgen.mapping.devices.board import Board
from hwgen.support.errors import InputError

# FTDI's bridges divide 3 or 12 MHz down to these, exactly or within 0.2%.
_BAUD_RATES = (
    *(12_000_000, 8_000_000, 6_000_000, 4_000_000, 3_000_000, 2_000_000, 1_500_000, 1_000_000),
    *(921_600, 750_000, 500_000, 460_800, 230_400, 115_200, 57_600, 38_400, 19_200, 9_600),
)
_BAUD_TOLERANCE, _BRIDGE_TOLERANCE = 0.02, 0.01
_USUAL_SPI_HERTZ = 20_000_000
# From a rising edge at the host to the next bit's arrival there: the cycles in the link, and an
# allowance for pins, wires and the host's setup time.
_SPI_TURN_CYCLES, _SPI_TURN_MICROSECONDS = 3, 0.0125


def with_link(board: Board, link: str | None, baud: int | None) -> Board:
    """The board as the options `link` and `baud` change it."""
    link = link or board.link
    table = board.spi if link == "spi" else board.uart
    if table is None:
        raise InputError(
            f"The board {board.name} has no pins for --link spi. Add a table [spi] to its file, as "
            "`hwgen boards icebreaker` shows."
        )
    if baud and link == "uart" and baud > (board.uart.most_baud or baud):
        raise InputError(
            f"The serial bridge of {board.name} reaches {board.uart.most_baud:,} baud, and not "
            f"{baud:,}. Lower --baud."
        )
    if baud and link == "uart" and board.uart.ftdi and board.uart.most_baud:
        nearest = _ftdi_rate(board.uart.most_baud, baud)
        if abs(nearest / baud - 1) > _BRIDGE_TOLERANCE:
            raise InputError(
                f"The serial bridge of {board.name} cannot make {baud:,} baud. "
                f"Take --baud {nearest}."
            )
    changed = table.model_copy(update={"baud": baud or table.baud})
    return board.model_copy(update={"link": link, link: changed})


def fixed_baud(board: Board) -> int | None:
    return board.spi.baud if board.spi and board.link == "spi" else board.uart.baud


def holds_link(board: Board, mhz: float) -> bool:
    return _rate(board, mhz) is not None


def link_baud(board: Board, mhz: float) -> int:
    """The board's fixed rate, or else the highest that it and this clock hold."""
    if rate := _rate(board, mhz):
        return rate
    baud = fixed_baud(board) or _BAUD_RATES[-1]
    if board.link == "spi":
        raise InputError(
            f"A clock of {mhz:g} MHz serves SPI at up to {_fastest_spi(mhz):,} bits a second, and "
            f"not {baud:,}. Raise --clock, or lower --baud."
        )
    fits = (rate for rate in _BAUD_RATES if rate < baud and _makes_baud(mhz, rate))
    advice = f"take --baud {slower}" if (slower := next(fits, None)) else "lower --baud"
    raise InputError(
        f"A clock of {mhz:g} MHz cannot make {baud:,} baud within {_BAUD_TOLERANCE:.0%}, at "
        f"{FEWEST_BIT_CYCLES['uart']} or more cycles per bit. Raise --clock, or {advice}."
    )


def _rate(board: Board, mhz: float) -> int | None:
    fixed = fixed_baud(board)
    if board.link == "spi":
        rate = fixed or min(_USUAL_SPI_HERTZ, _fastest_spi(mhz))
        return rate if rate <= _fastest_spi(mhz) else None
    most = board.uart.most_baud or 115_200
    rates = [fixed] if fixed else [rate for rate in (most, *_BAUD_RATES) if rate <= most]
    return next((rate for rate in rates if _makes_baud(mhz, rate)), None)


def _ftdi_rate(most: int, baud: int) -> int:
    """The nearest rate: the highest one over 1, over 1.5, or over 2 and more in eighths."""
    divisors = (1, 1.5, max(2, round(8 * most / baud) / 8))
    return min((round(most / divisor) for divisor in divisors), key=lambda rate: abs(rate - baud))


def _makes_baud(mhz: float, baud: int) -> bool:
    exact = mhz * 1e6 / baud
    cycles = round(exact)
    return cycles >= FEWEST_BIT_CYCLES["uart"] and abs(cycles / exact - 1) <= _BAUD_TOLERANCE


def _fastest_spi(mhz: float) -> int:
    period = max(FEWEST_BIT_CYCLES["spi"] / mhz, _SPI_TURN_CYCLES / mhz + _SPI_TURN_MICROSECONDS)
    return round(1e6 / period) // 1000 * 1000
