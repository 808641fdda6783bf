"""Amaranth components as Verilog that people can read.

`elaboration` takes a component apart. `statements` reads each part into a `netlist`, with the help
of `values` and `choices`. `simplify` and `naming` tidy that, and `printer` writes it under its
`heading`.

Amaranth's own netlist takes several times as long to build, and would only be converted again. So
the first three modules use classes and fields that Amaranth 0.5 does not document.
"""
