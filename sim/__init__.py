"""The testbench that is copied into every emitted folder. It never imports hwgen."""
