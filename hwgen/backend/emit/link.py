"""The module NAME_link: the core behind a UART or SPI."""

from dataclasses import replace

from hwgen.backend.emit.image_store import store_files
from hwgen.backend.emit.internal_rtl import component_files
from hwgen.backend.emit.link_plan import (
    REQUEST_BYTES,
    USUAL_BAUD,
    LinkPlan,
    check_port_count,
    plan_link,
)
from hwgen.backend.emit.names import Files, ModuleNames
from hwgen.backend.emit.templates import render
from hwgen.backend.flow.settings import SETTING_MARK
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.link.bridge import Bridge
from hwgen.gateware.link.protocol import FEWEST_BIT_CYCLES, LINE_PINS
from hwgen.mapping.design import Design
from hwgen.mapping.devices.pll import FASTEST_MHZ
from hwgen.support.progress import no_progress

_FASTEST_ICE40_MHZ = 115


def link_module(name: str) -> str:
    return f"{name}_link"


def link_files(plan: LinkPlan) -> Files:
    return link_rtl(plan) | host_files(plan)


def host_files(plan: LinkPlan) -> Files:
    """link.json, and for SPI the C driver."""
    return plan.files() | (_spi_driver(plan) if plan.line == "spi" else {})


def _spi_driver(plan: LinkPlan) -> Files:
    ports = plan.inputs + plan.outputs
    request = max(port.channel.chunk_bytes for port in plan.inputs) + REQUEST_BYTES
    reply = max(port.channel.chunk_bytes for port in plan.outputs)
    text = render(
        "spi_driver.h",
        plan.name,
        plan=plan,
        ports=ports,
        sizes=[port.layout.size * port.lane_bytes for port in ports],
        ahead=plan.queue_bytes // request * plan.order_is_known,
        longest=max(range(len(plan.inputs)), key=lambda index: plan.inputs[index].chunks),
        patience=plan.most_reply_bytes(reply, 8 * FEWEST_BIT_CYCLES["spi"]),
    )
    return {f"include/{plan.name}_spi.h": text}


def boardless_link_file(design: Design, name: str) -> Files:
    """link.json alone, from which the virtual board makes the link's Verilog when it needs it."""
    return plan_link(design, name).files()


def link_rtl(plan: LinkPlan) -> Files:
    check_port_count(plan)
    module = link_module(plan.name)
    # Wide enough for any clock that synthesis may set, and for a user's own BIT_CYCLES.
    fastest = FASTEST_MHZ if plan.queue_bytes else _FASTEST_ICE40_MHZ
    timer_bits = max(plan.bit_cycles, fastest * 10**6 // min(plan.baud, USUAL_BAUD)).bit_length()
    # Only a frame of one beat can wait in the register that gathers its bytes.
    inputs = (
        replace(port.channel, chunk_beats=max(port.channel.chunk_beats, min(2, port.chunks)))
        for port in plan.inputs
    )
    bridge = Blueprint(
        Bridge,
        inputs=tuple(inputs),
        outputs=tuple(port.channel for port in plan.outputs),
        design_id=plan.design_id,
        line=plan.line,
        timer_bits=timer_bits if plan.line == "uart" else 0,
        queue_words=plan.queue_bytes and plan.queue_bytes + 1,
        carries_state=plan.clears_state or plan.carries_state,
        loads_image=plan.loads_image,
    )
    names = ModuleNames(plan.name)
    inner = names.of_owner("link", bridge.kind)
    values = {"module": module, "timer_bits": timer_bits, "line_pins": LINE_PINS[plan.line]}
    files = component_files({"link": (inner, bridge)}, names, "board", no_progress)
    files[f"board/{module}.v"] = render("link.v", plan.name, bridge=inner, plan=plan, **values)
    if plan.line == "uart":
        length = render("board/bit_length.v", plan.name, mark=SETTING_MARK, **values)
        files[f"board/{module}_bit_length.v"] = length
    return files | store_files(plan.store, plan.name)
