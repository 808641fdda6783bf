"""The bus/ folder: the shell around the core, and its drivers."""

import hashlib
import logging
import zlib
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from amaranth import Shape
from amaranth.lib.wiring import Out, Signature

from hwgen.backend.emit import report
from hwgen.backend.emit.handover import c_port
from hwgen.backend.emit.internal_rtl import component_files
from hwgen.backend.emit.link_plan import design_id
from hwgen.backend.emit.names import Files, ModuleNames
from hwgen.backend.emit.templates import render
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.bus.control import Control, control_ports
from hwgen.gateware.bus.dma import Dma, dma_ports
from hwgen.gateware.bus.protocols import PROTOCOLS
from hwgen.gateware.bus.spec import MOST_PORTS, WINDOW_BYTES, Channel, ShellSpec
from hwgen.gateware.engine.spec import WORD_BITS
from hwgen.mapping.design import AxisPort, Design
from hwgen.mapping.ports import BUS_WIDTHS
from hwgen.support.errors import InputError
from hwgen.support.progress import no_progress

_log = logging.getLogger(__name__)
SOURCE_LIST = "bus/files.f"
_MOST_LOAD = 0.85
"""The share of its cycles that a bus should be busy. The rest go to the gaps between bursts."""


def shell_module(name: str) -> str:
    return f"{name}_shell"


def driver_file(name: str) -> str:
    return f"bus/{name}_driver.py"


def shell_spec(design: Design, name: str) -> ShellSpec | None:
    """None for a design without a bus."""
    if not (bus := design.port_style.bus):
        return None
    if (count := len(design.inputs + design.outputs)) > MOST_PORTS:
        raise InputError(
            f"--bus serves at most {MOST_PORTS} inputs and outputs, and this design has {count}. "
            "Concatenate some in the model."
        )
    bits = _data_bits(design, bus)
    return ShellSpec(
        bus=bus,
        word_bytes=bits // 8,
        design_id=zlib.crc32(f"{bus} {bits}".encode(), design_id(design, name)),
        inputs=tuple(_channel(design, port) for port in design.inputs),
        outputs=tuple(_channel(design, port) for port in design.outputs),
        image_bytes=len(design.stream_image),
        engine=design.external_image,
    )


def bus_section(spec: ShellSpec, name: str) -> report.Bus:
    return report.Bus(
        kind=spec.bus, data_bits=8 * spec.word_bytes, top=shell_module(name), id=spec.design_id
    )


def bus_files(design: Design, name: str, core_sources: list[str]) -> Files:
    if not (spec := shell_spec(design, name)):
        return {}
    bits = 8 * spec.word_bytes
    if (cycles := _frame_bits(design, spec.bus) / bits) > design.interval:
        message = "A bus of %d bits needs %.1f cycles for a frame, and so slows the core down."
        _log.warning(message, bits, cycles)
    rtl = _shell_rtl(design, spec, name, core_sources)
    image = design.engine.image_bytes if design.engine and spec.engine else design.stream_image
    ports = dict(zip(spec.channels, design.inputs + design.outputs, strict=True))
    values = {
        "design": design,
        "spec": spec,
        "shell": shell_module(name),
        "ports": ports,
        "sizes": {key: port.layout.size * port.lane_bits // 8 for key, port in ports.items()},
        "conversions": {key: _conversion(design, port) for key, port in ports.items()},
        "image_bytes": len(image),
        "image_sha256": hashlib.sha256(image).hexdigest(),
        "window_bytes": WINDOW_BYTES,
    }
    system = "pynq" if spec.bus == "axi" else "litex"
    return rtl | {
        SOURCE_LIST: "".join(f"{path}\n" for path in [*core_sources, *sorted(rtl)]).encode(),
        f"include/{name}_bus.h": render("bus/driver.h", name, **values),
        driver_file(name): render("bus/driver.py", name, **values),
        f"bus/{name}_{system}.py": render(f"bus/{system}.py", name, **values),
    }


def _data_bits(design: Design, bus: str) -> int:
    """Unless it is given, the narrowest that keeps up with the core."""
    given = design.port_style.bus_width
    if design.external_image:
        if given not in (None, WORD_BITS):
            raise InputError(
                f"An engine reads words of {WORD_BITS} bits, so its bus cannot have {given}. "
                "Leave --bus-width out, and let your system's interconnect convert."
            )
        return WORD_BITS
    needed = _frame_bits(design, bus) / design.interval
    enough = (bits for bits in BUS_WIDTHS if needed <= _MOST_LOAD * bits)
    return given or next(enough, BUS_WIDTHS[-1])


def _frame_bits(design: Design, bus: str) -> int:
    """What a frame takes of the bus, or of its busier direction if it has two."""
    sides = [
        sum(port.layout.size * port.lane_bits for port in side)
        for side in (design.inputs, design.outputs)
    ]
    return max(sides) if PROTOCOLS[bus].duplex else sum(sides)


def _channel(design: Design, port: AxisPort) -> Channel:
    lane, video = int(port.lane_bits) // 8, design.port_style.framing == "video"
    channel = Channel(port.prefix, int(port.width) // 8, lane, video=video)
    if design.external_image and not video:  # `reload` may bring frames of other sizes
        return channel
    return replace(channel, line_bytes=int(port.layout.row) * lane, lines=int(port.layout.rows))


def _shell_rtl(design: Design, spec: ShellSpec, name: str, core_sources: list[str]) -> Files:
    names = ModuleNames(name, (PurePosixPath(path).stem for path in core_sources))
    parts = {"control": Blueprint(Control, spec=spec), "dma": Blueprint(Dma, spec=spec)}
    owners = {f"shell_{key}": (names.of_owner("shell", key), part) for key, part in parts.items()}
    files = component_files(owners, names, "bus", no_progress)
    signals = {"control": _signals(control_ports(spec)), "dma": _signals(dma_ports(spec))}
    protocol = PROTOCOLS[spec.bus]
    outer = (f"{protocol.slave_name}_", f"{protocol.master_name}_", "irq")
    every = {wire: rest for found in signals.values() for wire, *rest in found}
    text = render(
        "bus/shell.v",
        name,
        design=design,
        spec=spec,
        protocol=protocol,
        shell=shell_module(name),
        modules={key: owners[f"shell_{key}"][0] for key in parts},
        signals=signals,
        outer={wire: rest for wire, rest in every.items() if wire.startswith(outer)},
        inner={wire: rest for wire, rest in every.items() if not wire.startswith(outer)},
    )
    return files | {f"bus/{shell_module(name)}.v": text}


def _signals(ports: Signature) -> list[tuple[str, str, int, bool]]:
    """For each port: its wire in the shell, its own name, its width, and whether it drives."""
    return [
        ("_".join(path), "__".join(path), Shape.cast(member.shape).width, member.flow == Out)
        for path, member, _ in ports.flatten(ports.create())
    ]


def _conversion(design: Design, axis: AxisPort) -> dict[str, Any]:
    """The keywords of the Python driver's `Port`."""
    port, converted = axis.port, c_port(design, axis)
    found = {
        "name": port.name,
        "values": int(axis.layout.size),
        "code": f"<{'i' if axis.range.signed else 'u'}{axis.lane_bits // 8}",
        "low": int(axis.range.low),
        "high": int(axis.range.high),
    }
    if converted.element is None or port.axes is None:
        return found
    host = design.program.prologue if converted.is_input else design.program.epilogue
    found |= {"shape": tuple(map(int, port.shape)), "axes": tuple(map(int, port.axes))}
    found["dtype"] = str(host.tensors[port.name].dtype)
    if grid := converted.grid:
        along = [-1 if axis == grid.axis else 1 for axis in range(len(port.shape))]
        shape = () if grid.axis is None else along
        found["real"] = "float32" if converted.real == "float" else "float64"
        found["scale"] = np.reshape(grid.scale, shape).astype(float).tolist()
        found["zero_point"] = np.reshape(grid.zero_point, shape).tolist()
        found["rounding"] = grid.rounding
    if widths := converted.widths:
        found["widths"] = (*widths.arrays.values(), widths.wraps)
        found["rounding"] = widths.rounding
    return found
