"""An ECP5 netlist, rewritten and run on hwgen's cell models, does what its Verilog does."""

import json
import re
import subprocess
from pathlib import Path

from hwgen.backend.flow import fanout
from hwgen.backend.flow.editing import Editor
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.simulation.netlist import ecp5_models
from hwgen.backend.toolchain import find_tool, tool_environment

DESIGN = """
module ram #(parameter BITS = 1, WORDS = 1) (
    input clk, write, read, blank, input [5:0] to, from, input [35:0] in, output reg [35:0] out);
  (* ram_style = "block", no_rw_check *) reg [BITS-1:0] words [0:WORDS-1];
  reg [BITS-1:0] word;
  localparam STEP = WORDS / 64;
  always @(posedge clk) begin
    if (write && to != from) words[to * STEP + to % STEP] <= in;
    if (read) word <= words[from * STEP + from % STEP];
    out <= blank ? 36'h5 : word;
  end
endmodule

module NAME (input clk, input [63:0] in, output reg [36*12-1:0] out);
  wire [35:0] w1, w2, w4, w9, w18, w36, banked;
  wire [5:0] to = in[41:36], from = in[47:42];
  wire write = in[48], enable = in[49], blank = in[50];
  ram #(1, 16384) bits1 (clk, write, 1'b1, 1'b0, to, from, in[35:0], w1);
  ram #(2, 8192) bits2 (clk, write, 1'b1, 1'b0, to, from, in[35:0], w2);
  ram #(4, 4096) bits4 (clk, write, 1'b1, blank, to, from, in[35:0], w4);
  ram #(9, 2048) enabled (clk, write, enable, 1'b0, to, from, in[35:0], w9);
  ram #(18, 1024) bits18 (clk, write, 1'b1, blank, to, from, in[35:0], w18);
  ram #(36, 512) bits36 (clk, write, 1'b1, 1'b0, to, from, in[35:0], w36);
  ram #(1, 32768) two_banks (clk, write, 1'b1, blank, to, from, in[35:0], banked);

  (* rom_style = "block" *) reg [35:0] rom [0:63];
  integer n;
  initial for (n = 0; n < 64; n = n + 1) rom[n] = n * 36'h9e3779b97;
  reg [35:0] word, constant, inner, plain, held, reset;
  reg mixed;
  reg signed [7:0] a;
  reg signed [10:0] b;
  reg signed [17:0] c;
  always @(posedge clk) begin
    word <= rom[from];
    constant <= word;
    {a, b} <= in[18:0];
    mixed <= in[51] ^ in[52];
    if (enable) c <= in[35:18];
    inner <= a * b;
    plain <= in[17:0] * in[35:18];
    if (enable) held <= a * c;
    reset <= blank ? 0 : b * c;
    out <= {w1, w2, w4, w9, w18, w36, banked, constant ^ {36{mixed}}, inner, plain, held, reset};
  end
endmodule
"""

BENCH = """
module bench;
  reg clk = 0;
  reg [63:0] in = 0;
  wire [36*12-1:0] expected, got;
  source source (clk, in, expected);
  netlist netlist (.clk(clk), .in(in), .out(got));
  integer cycle, same = 0;
  initial begin
    for (cycle = 0; cycle < 600; cycle = cycle + 1) begin
      in = {$random, $random};
      if (cycle < 64) in[48:36] = {1'b1, ~cycle[5:0], cycle[5:0]};
      #1 clk = 1;
      #1 clk = 0;
      if (cycle >= 100 && expected == got) same = same + 1;
    end
    $display("%0d cycles agree", same);
  end
endmodule
"""


def test_the_netlist_changes_only_where_every_cycle_stays_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(fanout, "MOST_READERS", 2)

    def run(*command):
        environment = tool_environment("iverilog")
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
        return done.stdout

    yosys, family = find_tool("yosys"), FAMILIES["ecp5"]
    (tmp_path / "design.v").write_text(DESIGN.replace("NAME", "netlist"))
    script = f"{family.command} -top netlist -run :check; blackbox =A:whitebox; write_json n.json"
    log = run(yosys, "-p", script, "design.v")
    netlist = json.loads((tmp_path / "n.json").read_bytes())
    editor = Editor(netlist["modules"]["netlist"])
    for rewrite in family.router.rewrites:
        rewrite(editor)
    editor.finish()

    def parameters(kind):
        return {name: editor.cells[name]["parameters"] for name in editor.of_type(kind)}

    copies = {editor.kind(name) for name in editor.cells if name.startswith("$copy")}
    assert copies == {"LUT4", "TRELLIS_FF"}
    rams = parameters("DP16KD")
    assert [n.split(".")[0] for n in rams if "OUTREG" not in rams[n].values()] == ["enabled"]
    assert len(rams) == 9 and sorted(map(len, parameters("MULT18X18D").values())) == [0, 1, 1, 3]

    (tmp_path / "n.json").write_text(json.dumps(netlist))
    run(yosys, "-p", "read_json n.json; opt_clean -purge; write_verilog -noattr netlist.v")
    library = Path(re.findall(r"input from `(.*cells_sim\w*\.v)'", log)[0])
    (tmp_path / "cells.v").write_bytes(ecp5_models(library))
    (tmp_path / "bench.v").write_text(DESIGN.replace("NAME", "source") + BENCH)
    run("iverilog", "-g2012", "-s", "bench", "-o", "bench", "bench.v", "netlist.v", "cells.v")
    assert "500 cycles agree" in run("vvp", "bench")
