"""Small products in shared DSP blocks, against the Verilog that they came from."""

import json
import shutil
import subprocess
from pathlib import Path

from hwgen.backend.flow.editing import Editor
from hwgen.backend.flow.halves import KEEP_PRODUCTS_BARE, share_blocks
from hwgen.backend.toolchain.tools import tool_environment

PRODUCTS = """
module products(input clk, input [63:0] x, output [127:0] y);
  reg signed [7:0] a, b, c, held;
  reg signed [15:0] both, sharing, enabled, chained;
  reg [15:0] plain;
  always @(posedge clk) begin
    {a, b, c} <= x[23:0];
    if (x[63]) held <= x[31:24];
    both <= a * b;
    sharing <= a * c;
    if (x[62]) enabled <= held * c;
    chained <= $signed(both[11:4]) * $signed({1'b0, x[38:32]});
    plain <= x[47:40] * x[55:48];
  end
  wire signed [15:0] direct = $signed(x[5:0]) * $signed(x[61:56]);
  wire signed [15:0] wide = $signed(x[8:0]) * $signed(x[60:54]);
  assign y = {both + sharing, enabled, chained, plain, direct, wide, a, held, 16'd0};
endmodule
"""
BENCH = """
module bench;
  reg clk = 0;
  reg [63:0] x = -1;
  wire [127:0] wanted, got;
  integer n, right = 0;
  products source(clk, x, wanted);
  joined netlist(.clk(clk), .x(x), .y(got));
  initial begin
    for (n = 0; n < 304; n = n + 1) begin
      #1 clk = 1;
      #1 clk = 0;
      if (n > 2) x = n % 16 ? {$random, $random} : {8{8'h80}};
      #1 right = right + (n > 3 && got === wanted && ^got !== 1'bx);
    end
    $display("%0d right", right);
  end
endmodule
"""


def test_joined_products_keep_every_value_in_every_cycle(tmp_path):
    def run(tool, *command):
        options = {"cwd": tmp_path, "env": tool_environment(tool), "capture_output": True}
        return subprocess.run(command, check=True, text=True, **options).stdout

    (tmp_path / "products.v").write_text(PRODUCTS)
    (tmp_path / "bench.v").write_text(BENCH)
    synth = "synth_ice40 -dsp -top products -run"
    script = f"{synth} :coarse; {KEEP_PRODUCTS_BARE}; {synth} coarse:check; blackbox =A:whitebox"
    run("yosys", "yosys", "-q", "-p", f"read_verilog products.v; {script}; write_json n.json")
    design = json.loads((tmp_path / "n.json").read_text())
    editor = Editor(design["modules"]["products"])
    assert len(editor.of_type("SB_MAC16")) == 7
    share_blocks(editor)
    editor.finish()
    settings = [editor.cells[name]["parameters"] for name in editor.of_type("SB_MAC16")]
    assert len(settings) == 5
    assert any(one["A_REG"] == one["B_REG"] == "1" for one in settings)

    (tmp_path / "n.json").write_text(json.dumps(design))
    script = "read_json n.json; rename products joined; write_verilog -noattr joined.v"
    run("yosys", "yosys", "-q", "-p", script)
    home = Path(shutil.which("yosys", path=tool_environment("yosys")["PATH"])).resolve().parents[1]
    sources = "bench.v", "products.v", "joined.v", home / "share/yosys/ice40/cells_sim.v"
    run("iverilog", "iverilog", "-g2012", "-s", "bench", "-o", "bench.vvp", *sources)
    assert "300 right" in run("iverilog", "vvp", "-n", "bench.vvp")
