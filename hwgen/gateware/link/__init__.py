"""The bridge between a UART and the core's AXI4-Stream ports. docs/host-link.md is its protocol."""
