"""A classifier in a LiteX SoC for the ULX3S, whose RISC-V processor runs firmware.c.

python examples/litex_soc/soc.py [MODEL DATA] [--multipliers N] [--bitstream]

The same Verilog is simulated in Verilator and routed. Not tried on a physical board.
"""

import argparse
import json
import logging
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
from litex.build.io import CRG
from litex.soc.integration import export
from litex.soc.integration.common import get_mem_data
from litex.soc.integration.soc_core import SoCCore
from litex_boards.platforms import radiona_ulx3s

import hwgen
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.toolchain import find_router, find_tool, simulation_environment
from hwgen.frontends.zoo import zoo_model

HERE = Path(__file__).resolve().parent
HERTZ, BAUD = 25_000_000, 1_000_000
SAMPLES, CODE_BYTES, STACK_BYTES = 10, 4096, 1024


def make_soc(design: Path, rom_bytes: int, ram_bytes: int, cpu: str = "serv") -> SoCCore:
    """SERV is the smallest RISC-V processor. It runs from the board's oscillator."""
    logging.disable(logging.INFO)  # LiteX lists all its parts
    platform = radiona_ulx3s.Platform(device="LFE5U-85F")
    soc = SoCCore(
        platform,
        HERTZ,
        cpu_type=cpu,
        integrated_rom_size=1 << (rom_bytes - 1).bit_length(),
        integrated_sram_size=1 << (ram_bytes - 1).bit_length(),
        uart_baudrate=BAUD,
        with_timer=False,
    )
    soc.crg = CRG(platform.request("clk25"), platform.request("rst"))
    soc.comb += platform.request("wifi_gpio0").eq(1)  # or the board may reboot
    runpy.run_path(str(design / "bus" / "net_litex.py"))["add_to"](soc)
    soc.finalize()
    return soc


def compile_firmware(soc: SoCCore, work: Path, arrays: dict[str, bytes], **macros: object) -> Path:
    """With the C compiler that comes with Zig, which pip can install."""
    lines = [
        f"static const ALIGNED uint8_t {n}[] = {{{str(list(b))[1:-1]}}};\n"
        for n, b in arrays.items()
    ]
    (work / "data.h").write_text("".join(lines))
    regions = export.get_linker_regions(soc.mem_regions)
    (work / "link.ld").write_text(regions + (HERE / "firmware.ld").read_text())
    registers = json.loads(export.get_csr_json(soc.csr_regions))["csr_registers"]
    macros |= {name.upper(): f"{registers[name]['addr']}u" for name in ("uart_rxtx", "uart_txfull")}
    macros["NET_BASE"] = f"{soc.mem_regions['net'].origin}u"
    zig = [sys.executable, "-m", "ziglang"]
    flags = "cc -target riscv32-freestanding -mcpu=generic_rv32 -Os -Wall -Werror"
    # With relative paths, Zig's cache would give the firmware of another folder.
    includes = ["-I", work, "-I", work / "net" / "include"]
    defines = [f"-D{name}={value}" for name, value in macros.items()]
    link = [HERE / "firmware.c", "-T", "link.ld", "-o", "firmware.elf"]
    subprocess.run([*zig, *flags.split(), *includes, *defines, *link], cwd=work, check=True)
    copy = "objcopy -O binary firmware.elf firmware.bin"
    subprocess.run([*zig, *copy.split()], cwd=work, check=True)
    return work / "firmware.bin"


def simulate(soc: SoCCore, gateware: Path, most_cycles: int) -> str:
    """What the firmware prints."""
    flags = "--binary -j 2 --timescale 1ns/1ns --top-module terminal"
    flags += " -Wno-fatal -Wno-lint -Wno-style -Wno-COMBDLY"
    timing = [f"-GBIT_CYCLES={HERTZ // BAUD}", f"-GMOST_CYCLES=64'd{most_cycles}"]
    sources = [HERE / "terminal.v", *(source[0] for source in soc.platform.sources)]
    command = ["verilator", *flags.split(), *timing, *sources]
    environment = simulation_environment()
    subprocess.run(command, cwd=gateware, env=environment, stdout=subprocess.DEVNULL, check=True)
    return subprocess.check_output(gateware / "obj_dir" / "Vterminal", cwd=gateware, text=True)


def route(gateware: Path) -> None:
    """With LiteX's script and constraints. The clock is slow, so placement can ignore timing."""
    netlist, (nextpnr, packer) = gateware / "soc.json", find_router(FAMILIES["ecp5"].router)
    device = "--85k --package CABGA381 --speed 6 --lpf soc.lpf --no-tmdriv --router router2"
    commands = [
        [nextpnr, *device.split(), "--json", "soc.json", "--textcfg", "soc.config"],
        [packer, "--compress", "soc.config", "--bit", "soc.bit"],
    ]
    if not netlist.exists():
        commands.insert(0, [find_tool("yosys"), "soc.ys"])
    with (gateware / "route.log").open("w") as log:
        for command in commands:
            subprocess.run(command, cwd=gateware, stdout=log, stderr=log, check=True)
    print(re.findall("Max frequency.*", (gateware / "route.log").read_text())[-1])
    print(f"Wrote {gateware / 'soc.bit'}")


def classify(model: str, samples: np.ndarray, work: Path, **options: object) -> np.ndarray:
    """The model's outputs as the firmware reports them. `options` are those of `emit_rtl`."""
    work = work.resolve()
    design, gateware = work / "net", work / "gateware"
    facts = hwgen.emit_rtl(model, design, name="net", bus="wishbone", **options)["design"]
    driver = runpy.run_path(str(design / "bus" / "net_driver.py"))
    [source], [result] = driver["INPUTS"], driver["OUTPUTS"]
    arrays = {"samples": source.checked(source.encode(samples)).tobytes()}
    if "IMAGE_FILE" in driver:
        arrays["image"] = driver["IMAGE_FILE"].read_bytes()

    stored, printed = sum(map(len, arrays.values())), len(samples) * result.frame_bytes
    soc = make_soc(design, CODE_BYTES + stored, STACK_BYTES + printed)
    score = f"{np.dtype(result.code).name}_t"
    firmware = compile_firmware(soc, work, arrays, SAMPLES=len(samples), SCORE=score)
    soc.init_rom("rom", get_mem_data(str(firmware), endianness="little"), auto_size=False)
    soc.build(build_dir=str(gateware), build_name="soc", run=False)
    for stale in "soc.json", "soc.bit":
        (gateware / stale).unlink(missing_ok=True)

    cycles = 10**6 + 20 * len(samples) * facts["latency_cycles"] + 50_000 * printed
    text = simulate(soc, gateware, cycles)
    print(*re.findall("(?:scores|status).*", text), sep="\n")
    if "status 0x00" not in text:
        sys.exit("The driver reports an error. net_bus.h explains its status.")
    codes = bytes.fromhex("".join(re.findall(r"scores (\w+)", text)))
    return result.decode(np.frombuffer(codes, result.code))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="zoo:mlp", help="quantized, with one input")
    parser.add_argument("data", nargs="?", help="an .npz file, whose first array has the samples")
    parser.add_argument("--multipliers", type=int, default=8)
    parser.add_argument("--architecture", choices=("stream", "engine"), default="stream")
    parser.add_argument("--bitstream", action="store_true", help="also route the SoC")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/litex"))
    given = parser.parse_args()
    if not (given.data or zoo_model(given.model)):
        parser.error("give the model's data too")
    with np.load(given.data or zoo_model(given.model).data_file) as arrays:
        samples = next(iter(arrays.values()))[:SAMPLES]

    options = {"multipliers": given.multipliers, "architecture": given.architecture}
    outputs = classify(given.model, samples, given.output, **options)
    [expected] = hwgen.run(given.output / "net" / "model" / "net.hwg", samples).outputs.values()
    np.testing.assert_array_equal(outputs, expected)
    print(f"The firmware's {len(outputs)} results equal the golden model's.")
    if given.bitstream:
        route(given.output.resolve() / "gateware")


if __name__ == "__main__":
    main()
