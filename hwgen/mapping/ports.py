"""What the user asks of the core's AXI4-Stream ports, and the layouts that follow from it."""

from dataclasses import dataclass

from hwgen.gateware.axis import Framing
from hwgen.integer.program import Port, Program, Value
from hwgen.integer.range import Range
from hwgen.mapping.conversion import port_layout
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.support.errors import InputError

BUS_WIDTHS = (32, 64, 128, 256, 512, 1024)
_WIDEST_PIXEL_BITS = 64


@dataclass(frozen=True)
class Camera:
    """It rests `line_blanking` pixels after a line, and `frame_blanking` lines after a frame."""

    pixel_mhz: float
    line_blanking: int = 0
    frame_blanking: int = 0

    def picture(self, program: Program) -> tuple[int, int]:
        """The height and width of the largest input."""
        shapes = (program.values[port.value].shape for port in program.inputs)
        return max((int(shape[0]), int(shape[1])) for shape in shapes)

    def period(self, program: Program, clock_mhz: float) -> float:
        """The cycles from one frame to the next."""
        height, width = self.picture(program)
        pixels = (height + self.frame_blanking) * (width + self.line_blanking)
        return pixels * clock_mhz / self.pixel_mhz


@dataclass(frozen=True, kw_only=True)
class PortStyle:
    """Widths are those of `tdata`, in bits. None gives the narrowest that keeps up.

    With a `bus`, a shell surrounds the core, whose master has `bus_width` bits.
    """

    input_width: int | None = None
    output_width: int | None = None
    framing: Framing = "frame"
    reset_low: bool = False
    camera: Camera | None = None
    bus: str | None = None
    bus_width: int | None = None

    def layout(self, program: Program, port: Port, inner: Layout) -> Layout:
        """The beats at `port`, whose values the nearest layer has in the layout `inner`."""
        value = program.values[port.value]
        row = value.size // _lines(port, value) if self.framing == "video" else value.size
        lanes = self._chosen_lanes(program, port)
        if lanes is None:
            lanes = port_layout(inner).lanes
            if self.framing == "video" and value.shape[0] > 1:  # video comes in whole pixels
                pixel_bits = value.shape[-1] * lane_bits(value.range)
                if port in program.inputs or not (self.camera or pixel_bits > _WIDEST_PIXEL_BITS):
                    lanes += -lanes % value.shape[-1]
                else:  # these go to a bus, and not to a screen
                    lanes = 1 << (lanes - 1).bit_length()
        return Layout(value.size, row, lanes)

    def least_interval(self, program: Program) -> int:
        """The beats of a frame at the slowest port whose width the user chose."""
        beats = [1]
        for port in program.inputs + program.outputs:
            if self._chosen_lanes(program, port):
                size = program.values[port.value].size
                beats.append(self.layout(program, port, Layout(size, size, 1)).beats)
        return max(beats)

    def _chosen_lanes(self, program: Program, port: Port) -> int | None:
        side = "input" if port in program.inputs else "output"
        width = self.input_width if side == "input" else self.output_width
        if width is None:
            return None
        bits = lane_bits(program.values[port.value].range)
        if width < bits or width % bits:
            raise InputError(
                f"The {side} {port.name!r} has values of {bits} bits, which do not fill a tdata "
                f"of {width} bits. Give a multiple of {bits}, as in --{side}-width "
                f"{max(1, ceil_div(width, bits)) * bits}."
            )
        return width // bits


def lane_bits(values: Range) -> int:
    """One, two, four or eight bytes, so that a frame is an array of C integers."""
    return 8 << (ceil_div(values.bits, 8) - 1).bit_length()


def _lines(port: Port, value: Value) -> int:
    """The rows of the image, also where the model flattens it first. Anything else is one line."""
    if value.size > value.shape[-1] or port.axes is None:
        return value.shape[0]
    sizes = [port.shape[axis] for axis in port.axes if port.shape[axis] > 1]
    return sizes[0] if len(sizes) > 1 else 1
