"""The systems around a shell: a Zynq's block design, and the example of a LiteX SoC."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import hwgen
from tests.system.manual.pages import CHECKOUT

VIVADO = """#!/usr/bin/env tclsh
proc unknown args {puts $args; return [lindex $args end]}
proc save {path} {file mkdir [file dirname $path]; close [open $path w]}
proc add_files {flag path} {if {$path ne "-top"} {file size $path}}
proc get_property args {return $::env(SLACK)}
proc launch_runs args {save $::out/system/system.gen/sources_1/bd/system/hw_handoff/system.hwh}
proc write_bitstream {force path} {save $path}
source [lsearch -inline $argv *.tcl]
"""


@pytest.mark.skipif(not shutil.which("tclsh"), reason="needs tclsh")
def test_the_block_design_connects_every_port_and_needs_its_timing(tmp_path):
    folder = tmp_path / "a design"
    hwgen.emit_rtl("zoo:mlp", folder, board="pynq-z2", name="net", multipliers=2, clock=125)
    (vivado := tmp_path / "vivado").write_text(VIVADO)
    vivado.chmod(0o755)

    def make(slack):
        command = ["make", "-s", "bitstream", f"VIVADO={vivado}"]
        environment = {**os.environ, "SLACK": slack}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        return done, sorted(path.name for path in folder.glob("build/synth/*"))

    late, products = make("-0.1")
    assert "misses its clock of 125 MHz" in late.stderr and not products
    done, products = make("0.1")
    assert done.returncode == 0 and products == ["net.bit", "net.hwh"]
    assert "PCW_FPGA0_PERIPHERAL_FREQMHZ 125" in done.stdout
    ports = re.findall(
        r"put +wire (?:\S+ )?(\w+_axi|\w+)", (folder / "bus/net_shell.v").read_text()
    )
    assert set(re.findall(r"connect_bd\w+ .*network/(\w+)", done.stdout)) == set(ports)
    assert "Accelerator" in hwgen.write_report(folder).with_name("README.md").read_text()


def test_firmware_in_a_litex_soc_gets_the_golden_results(tmp_path):
    command = [sys.executable, CHECKOUT / "examples/litex_soc/soc.py", "-o", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "10 results equal the golden model's" in done.stdout, done.stdout + done.stderr
