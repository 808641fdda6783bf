"""The cocotb testbench. Each emitted folder has a copy, which needs only cocotb and NumPy."""
