"""Placing and routing, the copies that prepare for it, and designs that are too large."""

import itertools
import json

import pytest

import hwgen
from hwgen.backend import synthesis
from hwgen.backend.flow import fanout, packing, placer, router
from hwgen.backend.flow.editing import Editor
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.flow.runner import congestion
from hwgen.backend.flow.tools import device_databases
from hwgen.backend.toolchain import find_router

ROWS = [row for row in range(2, 30) if row != 10]
DSP_SITES = [f"X{x}/Y10/MULT18_0" for x in range(4, 40, 4)]


def empty():
    return Editor({"cells": {}, "ports": {}, "netnames": {"last": {"bits": [10**6]}}})


def chain(kinds, resets=1):
    """Cells in a row, with names that say nothing about their order."""
    netlist, names = empty(), [f"cell{index * 37 % 1009}" for index in range(len(kinds))]
    for index, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        source, result = {"LUT4": "AZ", "TRELLIS_FF": ("DI", "Q")}.get(kind, ("A0", "P0"))
        inputs = {source: index + 100, "CLK": 2, "LSR": 2000 + index % resets}
        netlist.add(name, kind, {}, inputs, {result: index + 101})
    return netlist, names


def test_cells_get_sites_of_their_own_beside_their_neighbours_and_tiles_have_one_reset():
    kinds = (["MULT18X18D", "TRELLIS_FF"] + ["LUT4", "TRELLIS_FF", "TRELLIS_FF"] * 30) * 9
    netlist, names = chain(kinds, resets=2)
    placer.place(netlist, packing.Device(range(2, 40), ROWS, {"MULT18X18D": DSP_SITES}, {}), 1)
    sites = [netlist.cells[name]["attributes"]["BEL"] for name in names]
    assert len(set(sites)) == len(sites) and set(DSP_SITES) < set(sites)
    places = [packing.place_of(site) for site in sites]
    steps = [abs(x - a) + abs(y - b) for (x, y), (a, b) in itertools.pairwise(places)]
    assert max(steps) < 16 and sum(steps) / len(steps) < 1.5  # by chance, about 55 and 22
    at = dict(zip(names, places, strict=True))
    resets = {(at[name], netlist.net(name, "LSR")) for name in netlist.of_type("TRELLIS_FF")}
    assert len(resets) == len(dict(resets))


def test_a_pins_flip_flop_is_left_to_nextpnr_and_draws_the_logic_before_it():
    netlist, names = chain(["LUT4", "TRELLIS_FF"] * 40)
    netlist.cells[names[-1]]["attributes"]["syn_useioff"] = "true"
    pins = {netlist.net(names[-1], "Q"): (0, 2)}
    placer.place(netlist, packing.Device(range(2, 40), ROWS, {"DP16KD": []}, pins), 1)
    assert "BEL" not in netlist.cells[names[-1]]["attributes"] and netlist.net(names[-1], "DI")
    assert sum(packing.place_of(netlist.cells[names[-2]]["attributes"]["BEL"])) < 10


def test_flip_flops_with_more_resets_than_there_are_tiles_find_no_room():
    netlist, _ = chain(["TRELLIS_FF"] * 10, resets=10)
    with pytest.raises(placer.NoRoom):
        placer.place(netlist, packing.Device(range(3), [0, 1, 2], {"DP16KD": []}, {}), 1)


def test_nets_that_cannot_all_have_wires_end_the_route():
    ecp5, netlist = FAMILIES["ecp5"].router, empty()
    for number, part in enumerate("ABC"):  # a tile has wires for two resets
        netlist.add(f"source{part}", "TRELLIS_FF", {}, {}, {"Q": number + 2})
        netlist.add(f"reader{part}", "TRELLIS_FF", {}, {"LSR": number + 2}, {})
        netlist.cells[f"source{part}"]["attributes"]["BEL"] = f"X20/Y20/SLICE{part}.FF0"
        netlist.cells[f"reader{part}"]["attributes"]["BEL"] = f"X24/Y20/SLICE{part}.FF0"
    database = device_databases(ecp5, find_router(ecp5)[0]) / "chipdb-25k.bin"
    with pytest.raises(router.Congested) as failure:
        router.route(netlist, database)
    assert 0 < failure.value.wires < 4


def test_each_copy_of_a_busy_flip_flop_serves_neighbours():
    netlist, names = chain(["LUT4"] * 4 * fanout.MOST_READERS)
    netlist.add("before", "TRELLIS_FF", {}, {"DI": 3}, {"Q": 4})
    netlist.add("busy", "TRELLIS_FF", {}, {"DI": 4}, {"Q": 5})
    for name in names:
        netlist.connect(name, "B", 5)
    fanout.copy_busy_drivers(netlist)
    drivers = [netlist.drivers[netlist.net(name, "B")] for name in names]
    assert len(list(itertools.groupby(drivers))) == len(set(drivers)) == 4
    assert {netlist.net(driver, "DI") for driver in drivers} == {4}


@pytest.mark.parametrize(
    ("counts", "stuck"),
    [
        ([], 0),
        ([int(40_000 * 0.9**n) for n in range(110)], 0),
        ([9000, 5000] + [4500] * 9, 0),
        ([9000, 5000] + [4500] * 10, 4500),
        ([9000] + [2] * 150, 0),
        ([9000] + [2] * 201, 2),
    ],
)
def test_a_route_is_given_up_only_when_it_has_stopped_gaining(counts, stuck):
    log = "".join(f"Info: iter={n} wires=9 overused={count} \n" for n, count in enumerate(counts))
    assert congestion(log) == stuck


@pytest.mark.parametrize("fastest", [True, False])
def test_only_the_fastest_design_steps_back_until_it_routes(fastest, tmp_path, monkeypatch):
    tried = []

    def synthesize(folder, **_):
        tried.append(json.loads((folder / "report.json").read_bytes())["design"])
        if len(tried) == 1:
            raise synthesis.TooLargeError("The design does not fit.")

    monkeypatch.setattr(synthesis, "synthesize", synthesize)
    options = {"board": "icebreaker", "samples": 1, "fastest": fastest}
    if not fastest:
        with pytest.raises(hwgen.CheckError, match="does not fit"):
            hwgen.build("zoo:mlp", tmp_path, **options)
        return
    built = hwgen.build("zoo:mlp", tmp_path, **options)
    first, second = (design["estimate"]["logic_cells"] for design in tried)
    assert second < first and built.report["design"] == tried[1]
    assert built.simulation.latency_cycles == tried[1]["latency_cycles"]
