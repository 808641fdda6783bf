import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext

import pytest

import hwgen
from hwgen.backend.flow import figures, steps
from hwgen.backend.flow.analysis import analyse
from hwgen.backend.flow.errors import FlowError
from hwgen.backend.flow.families import FAMILIES, RESOURCES
from hwgen.backend.flow.legality import check_route
from hwgen.backend.flow.routed import read_routed
from hwgen.backend.toolchain import find_router, find_tool
from tests.backend.synthesis.conftest import emit_tiny


def report(folder):
    return json.loads((folder / "report.json").read_bytes())


def edit_report(folder, change):
    contents = report(folder)
    change(contents)
    (folder / "report.json").write_text(json.dumps(contents))


def make(folder, *arguments):
    """Where hwgen cannot be imported."""
    (folder.parent / "hwgen.py").write_text("raise ImportError('hwgen is not installed')")
    environment = {**os.environ, "PYTHONPATH": str(folder.parent)}
    command = ["make", "--no-print-directory", f"PYTHON={sys.executable}", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def check_bitstream(folder, preamble):
    synth = report(folder)["synth"]
    assert preamble in (folder / synth["bitstream"]).read_bytes()[:200]
    assert synth["fmax_mhz"] >= report(folder)["board"]["clock_mhz"]
    assert synth["critical_path"]["layers"] and synth["hold_slack_ns"] >= 0
    # On nextpnr's own delays, the analysis must find what nextpnr does.
    build = folder / "build/synth"
    [clock] = json.loads((build / "timing.json").read_bytes())["fmax"].values()
    period = analyse(read_routed(build / "routed.sdf", build / "routed.json"), "").period
    assert 1e6 / period == pytest.approx(clock["achieved"], rel=1e-4)
    layers = {layer["name"]: layer for layer in synth["layers"]}
    assert layers["dense"]["logic_cells"] > 20 and synth["wrapper"]["logic_cells"] > 100
    for resource in RESOURCES:
        parts = [*layers.values(), synth["wrapper"]]
        assert sum(part[resource] for part in parts) == synth[resource]
    return synth, layers


def test_ice40_bitstream(built):
    synth, _ = check_bitstream(built, bytes.fromhex("7eaa997e"))
    assert synth["logic_cells"] <= synth["placed"]["ICESTORM_LC"]["used"]
    assert synth["bram"] == synth["placed"]["ICESTORM_RAM"]["used"]


def test_ecp5_bitstream_through_make(tmp_path):
    folder = emit_tiny(tmp_path / "design", "orangecrab-25f", 48)
    find_tool("yosys")
    find_router(FAMILIES["ecp5"].router)
    result = make(folder, "bitstream")
    assert result.returncode == 0, result.stdout + result.stderr
    synth, layers = check_bitstream(folder, bytes.fromhex("ffffbdb3"))
    cells = synth["cells"]
    sites = cells["LUT4"] + 2 * cells["CCU2C"] + 6 * cells.get("TRELLIS_DPR16X4", 0)
    assert synth["logic_cells"] == sites
    assert layers["dense"]["dsp"] == synth["placed"]["MULT18X18D"]["used"] == 2

    assert make(folder, "--question", "bitstream").returncode == 0
    for changed in (next(folder.glob("mem/*.mem")), folder / "rtl/tiny_top.v"):
        assert (
            " synth"
            in make(folder, "-n", "-W", os.path.relpath(changed, folder), "bitstream").stdout
        )
    plan = make(folder, "-n", "-W", "board/tiny.lpf", "bitstream").stdout
    assert " pnr" in plan and " synth" not in plan
    assert make(folder, "program", "LOADER=echo").stdout.rstrip().endswith(synth["bitstream"])

    activities = []
    assert hwgen.synthesize(folder, progress=lambda *told: activities.append(told)) == synth
    assert not activities
    assert make(folder, "clean").returncode == 0
    assert "synth" not in report(folder) and not (folder / "build").exists()


def test_no_route_reports_only_the_area(built):
    synth = hwgen.synthesize(built, route=False)
    assert synth == report(built)["synth"] and synth["logic_cells"]
    assert "fmax_mhz" not in synth and "bitstream" not in synth


def test_a_missed_clock_fails_with_advice_and_leaves_no_bitstream(built):
    edit_report(built, lambda contents: contents["board"].update(clock_mhz=400))
    with pytest.raises(hwgen.CheckError, match=r"(?s)MHz of 400 MHz.*Critical path: .*--clock \d+"):
        hwgen.synthesize(built)
    synth = report(built)["synth"]
    assert not synth["timing_met"] and "bitstream" not in synth
    assert not list(built.glob("build/synth/*.bin"))
    again = make(built, "bitstream")
    assert again.returncode and "misses its clock" in again.stdout


def test_a_near_miss_is_placed_again(built, monkeypatch):
    shares, timing = iter([0.95, 0.97, 1.02]), figures.timing

    def measured(target, netlist, report, design):
        for clock in report["fmax"].values():
            clock["achieved"] = target.clock_mhz * next(shares)
        return timing(target, netlist, report, design)

    monkeypatch.setattr(figures, "timing", measured)
    synth = hwgen.synthesize(built, route_seed=5)
    assert synth["route_seed"] == 6 and synth["timing_met"] and "bitstream" in synth


def alter_routed(monkeypatch, change):
    def altered(*paths):
        design = read_routed(*paths)
        change(design)
        return design

    monkeypatch.setattr(steps, "read_routed", altered)


def test_a_hold_violation_fails_after_other_seeds_and_leaves_no_bitstream(built, monkeypatch):
    def delay_the_clock_of_the_ram(design):
        design.wires = [
            w._replace(early=w.early + 9000, late=w.late + 9000) if w.sink[1] == "RCLK" else w
            for w in design.wires
        ]

    alter_routed(monkeypatch, delay_the_clock_of_the_ram)
    monkeypatch.setattr(steps, "_RETRIES", 1)
    with pytest.raises(hwgen.CheckError, match=r"hold time: .* ns too early at .*/RADDR"):
        hwgen.synthesize(built, route_seed=5)
    synth = report(built)["synth"]
    assert synth["hold_slack_ns"] < 0 and synth["fmax_mhz"] > 24 and synth["route_seed"] == 6
    assert not synth["timing_met"] and not list(built.glob("build/synth/*.bin"))
    assert "hold time" in make(built, "bitstream", "ROUTE_SEED=5").stdout


def test_a_block_without_delays_gives_no_fmax_and_no_bitstream(built, monkeypatch):
    def disguise_the_ram(design):
        for cell in design.cells.values():
            cell.kind = cell.kind.replace("ICESTORM_RAM", "UNKNOWN_RAM")

    alter_routed(monkeypatch, disguise_the_ram)
    with pytest.raises(hwgen.CheckError, match=r"cannot be timed.*UNKNOWN_RAM.RDATA"):
        hwgen.synthesize(built, route_seed=5)
    synth = report(built)["synth"]
    assert not synth["timing_met"] and "fmax_mhz" not in synth
    assert "UNKNOWN_RAM.RADDR" in synth["untimed"] and not list(built.glob("build/synth/*.bin"))


def test_a_design_that_does_not_fit_names_the_resource_and_the_layer(built):
    edit_report(built, lambda contents: contents["board"]["resources"].update(logic_cells=10))
    with pytest.raises(hwgen.CheckError, match=r"logic cells of 10, .* too many.*dense \("):
        hwgen.synthesize(built)


def test_a_changed_memory_is_synthesized_again_and_a_time_limit_leaves_no_old_result(built):
    memory = next(built.glob("mem/*.mem"))
    memory.write_text("\n".join(reversed(memory.read_text().split())))
    with pytest.raises(hwgen.CheckError, match=r"yosys did not finish within .* 0.01 s"):
        hwgen.synthesize(built, time_limit=0.01)
    assert "synth" not in report(built) and not list(built.glob("build/synth/*.bin"))


def test_broken_verilog_is_bad_input(built):
    (built / "rtl/tiny_top.v").write_text("module (")
    with pytest.raises(hwgen.InputError, match=r"(?s)yosys failed.*tiny_top.v"):
        hwgen.synthesize(built)
    assert "synth" not in report(built)


def test_another_folder_is_refused_and_left_alone(tmp_path):
    with pytest.raises(hwgen.InputError, match="not a whole folder"):
        hwgen.synthesize(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_vendor_board_is_synthesized_but_not_routed(tmp_path):
    folder = emit_tiny(tmp_path / "design", "de10-nano", 50)
    synth = hwgen.synthesize(folder)
    assert synth["logic_cells"] > 100 and synth["dsp"] == 2
    assert "vendor" in synth["note"] and "bitstream" not in synth
    assert "needs Quartus" in make(folder, "bitstream", "QUARTUS=absent").stdout


def test_the_netlist_equals_the_golden_model_and_a_wrong_cell_shows(built):
    assert hwgen.simulate(built, netlist=True, samples=4, stalls=0.3).mismatches == 0
    assert report(built)["sim"]["netlist"]
    netlist = built / "build/synth/core.v"
    text = netlist.read_text()
    assert text.count("SB_MAC16 ") == 1  # for both products
    # Only the netlist changes, so this fails unless the netlist is what runs.
    netlist.write_text(text.replace("SB_CARRY ", "wrong_carry ") + _WRONG_CARRY)
    with pytest.raises(hwgen.CheckError, match="synthesis has changed"):
        hwgen.simulate(built, netlist=True, samples=4)


_WRONG_CARRY = "module wrong_carry(output CO, input I0, I1, CI); assign CO = I0 & I1; endmodule\n"


def test_other_families_have_no_netlist_simulation(tmp_path):
    with pytest.raises(hwgen.InputError, match=r"Gowin.*Only ECP5 and iCE40"):
        hwgen.simulate(emit_tiny(tmp_path, "tangnano-20k", 27), netlist=True)


def test_nextpnr_keeps_our_sites_and_wires_and_packs_the_same_logic_as_without_them(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(steps, "_FEW_BLOCKS", 0)
    synth = hwgen.synthesize(emit_tiny(tmp_path, "orangecrab-25f", 48))
    assert synth["timing_met"] and synth["dsp"] == 2 and synth["bram"] > 0
    assert synth["logic_cells"] < synth["packed_cells"] == synth["placed"]["TRELLIS_COMB"]["used"]

    def cells(file):
        modules = json.loads((tmp_path / "build/synth" / file).read_bytes())["modules"].values()
        return {name: cell for module in modules for name, cell in module["cells"].items()}

    routed = cells("routed.json")
    ours = {name: cell["attributes"].get("BEL") for name, cell in cells("placed.json").items()}
    left = {n for n, cell in routed.items() if cell["attributes"]["NEXTPNR_BEL"] != ours.get(n)}
    assert {routed[n]["type"] for n in left if "PACKER" not in n} <= {
        "TRELLIS_IO",
        "DCCA",
        "EHXPLLL",
    }

    def switches(file):
        modules = json.loads((tmp_path / "build/synth" / file).read_bytes())["modules"].values()
        wires = [wire["attributes"] for module in modules for wire in module["netnames"].values()]
        return {name for wire in wires for name in wire.get("ROUTING", "").split(";")[1::3] if name}

    given, used = switches("placed.json"), switches("routed.json")
    tracks = {name for name in used if re.search(r"[HV]0[26]\w+$", name)}
    assert len(given & used) > 0.99 * len(given) and len(tracks - given) < 0.1 * len(tracks)
    # The second cell of a slice passes a carry on in no time, as in chains that nextpnr packs.
    delays = (tmp_path / "build/synth/routed.sdf").read_text()
    carries = re.findall(r"IOPATH FCI FCO \((\d+)", delays)
    assert 0.3 < carries.count("0") / len(carries) <= 0.5

    nextpnr, _ = find_router(FAMILIES["ecp5"].router)
    files = ["--json", "build/synth/netlist.json", "--write", "build/synth/plain.json"]
    subprocess.run([nextpnr, "--25k", "--pack-only", "-q", *files], cwd=tmp_path, check=True)
    assert _logic(routed) == _logic(cells("plain.json"))


def _logic(cells):
    """The parameters and drivers of each cell. Those that start or end a chain have no own name."""
    constants = {"$constant0": "$PACKER_GND", "$constant1": "$PACKER_VCC"}
    drivers = {
        bits[0]: ("end" if name.startswith("$nextpnr_") else constants.get(name, name), port)
        for name, cell in cells.items()
        for port, bits in cell["connections"].items()
        if bits and cell["port_directions"][port] == "output"
    }
    logic = {}
    for name, cell in cells.items():
        if cell["type"] != "TRELLIS_IO" and not name.startswith(("$nextpnr_", "$constant")):
            ports = {
                "DI" if port == "M" else port: bits
                for port, bits in cell["connections"].items()
                if bits and port not in ("FCO", "F1")
            }
            parameters = {key: value for key, value in cell["parameters"].items() if key != "SD"}
            logic[name] = parameters, {port: drivers.get(bits[0]) for port, bits in ports.items()}
    return logic


@pytest.mark.parametrize(
    ("mode", "second", "fault"),
    [
        ("LOGIC", "X3/Y2/D1;;1", None),
        ("LOGIC", "X3/Y2/D0;;1", "b shares the wire X3/Y2/D0"),
        ("CCU2", "", "a enters X3/Y2/SLICEA.K0 on D instead of B"),
        ("DPRAM", "", "instead of B"),
    ],
)
def test_a_shared_wire_or_a_wrong_pin_of_a_lut_is_found(mode, second, fault):
    first = "X3/Y2/D0;;1;X3/Y2/B0_SLICE;X3/Y2/0_0_D0->0_0_B0_SLICE;1"
    cell = {"attributes": {"NEXTPNR_BEL": "X3/Y2/SLICEA.K0"}, "parameters": {"MODE": mode}}
    nets = {
        name: {"bits": [bit], "attributes": {"ROUTING": routing}}
        for bit, (name, routing) in enumerate({"a": first, "b": second}.items())
    }
    with pytest.raises(FlowError, match=fault) if fault else nullcontext():
        check_route({"cells": {"lut": cell}, "netnames": nets})
