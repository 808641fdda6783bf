"""The instances under test, by Verilator build. Each name becomes part of a Verilog name."""

from tests.gateware.cases import arrays, cores, planned, rescales, streams, tiles, windows

BUILDS = {
    "transport": streams.CASES | windows.CASES | planned.CASES,
    "arithmetic": arrays.CASES | cores.CASES | rescales.CASES | tiles.CASES,
}
