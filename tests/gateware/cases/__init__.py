"""The instances under test, by Verilator build. Each name becomes part of a Verilog name."""

from tests.gateware.cases import arrays, cores, rescales, separable, streams, tiles, windows

BUILDS = {
    "transport": streams.CASES | windows.CASES | separable.CASES,
    "arithmetic": arrays.CASES | cores.CASES | rescales.CASES | tiles.CASES,
}
