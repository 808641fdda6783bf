"""`make program` on the boards that need a vendor's tool, with stand-ins that run its script."""

import os
import shutil
import subprocess

import pytest

from tests.backend.synthesis.conftest import emit_tiny

pytestmark = pytest.mark.skipif(not shutil.which("tclsh"), reason="needs tclsh")

TOOL = """#!/usr/bin/env tclsh
proc unknown args {}
proc package args {}
proc save {path text} {set file [open $path w]; puts $file $text; close $file}
proc get_property args {return $::env(SLACK)}
proc write_bitstream {force path} {save $path bits}
proc set_parameter {flag name value} {if {![file isdirectory $value]} {error "no $value"}}
proc execute_flow args {
  save tiny_board.sta.summary "Type  : Setup\\nSlack : 4.0\\nType  : Hold\\nSlack : $::env(SLACK)"
  save tiny_board.rbf bits
}
set script [lsearch -inline $argv *.tcl]
set argc 0
source $script
"""


@pytest.mark.parametrize(
    ("board", "tool", "loaded"),
    [
        ("arty-a7-100", "vivado", "--board arty_a7_100t build/synth/tiny.bit"),
        ("de10-nano", "quartus_sh", "/../linux64/blaster_6810.hex build/synth/tiny.rbf"),
    ],
)
def test_only_a_fresh_bitstream_that_meets_timing_is_loaded(tmp_path, board, tool, loaded):
    folder, tools = emit_tiny(tmp_path / "design", board, 50), tmp_path / "bin"
    tools.mkdir()
    for name, text in ((tool, TOOL), ("openFPGALoader", '#!/bin/sh\necho "loads $*"\n')):
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)

    def program(slack):
        environment = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}", "SLACK": slack}
        command = ["make", "-s", "program"]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    late = program("-0.2")
    assert late.returncode and "misses its clock" in late.stderr and "loads" not in late.stdout
    assert program("0.2").stdout.strip().endswith(loaded)
    bitstream = folder / loaded.split()[-1]
    assert bitstream.exists()
    emit_tiny(folder, board, 100)
    assert not bitstream.exists()
