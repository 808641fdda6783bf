"""The bridge between a host and the core's AXI4-Stream ports. docs/formats.md is its protocol."""
