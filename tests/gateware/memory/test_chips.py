"""The models of the chips must object to what a real chip would."""

import pytest

from hwgen.gateware.memory.flash import FlashSpec
from hwgen.gateware.memory.sdram import Command, SdramSpec
from hwgen.gateware.memory.store import StoreSpec
from tests.gateware.memory.icarus import compiled

# Each line of the script has the pins' levels, and for how many cycles they hold.
BENCH = """{% from "board/image_store.v.j2" import chip_modules, chips %}
module bench;
  reg clk = 0;
  reg [63:0] levels;
  integer script, cycles;
  always #1 clk = !clk;
{{ chips(store, "bench", {"sdram": false, "flash": false}, 8, 8) }}
  assign { {{- store.pins | selectattr(2) | map("first") | join(", ") }}} = levels;
  initial begin
    script = $fopen("script", "r");
    while ($fscanf(script, "%b %d", levels, cycles) == 2) repeat (cycles) @(negedge clk);
    $display("no fault");
    $finish;
  end
endmodule
{{ chip_modules(store, "bench", "bench.v", "image.bin") }}
"""


def player(folder, store):
    run = compiled(folder, BENCH, store=store)

    def play(lines):
        (folder / "script").write_text("".join(f"{bits} {cycles}\n" for bits, cycles in lines))
        return run()

    return play


@pytest.fixture(scope="module")
def sdram(tmp_path_factory):
    store = StoreSpec(SdramSpec(16, 13, 9, 0), None, 64, 20, 100)
    return player(tmp_path_factory.mktemp("sdram"), store)


@pytest.fixture(scope="module")
def flash(tmp_path_factory):
    store = StoreSpec(None, FlashSpec(0, 8, pace=1), 64, 0, 60)
    return player(tmp_path_factory.mktemp("flash"), store)


def do(name, cycles, address=0, drives=False):
    def levels(command, drives):
        return f"{command:03b}00{address:013b}0{drives:b}{0:016b}"

    return [(levels(Command[name], drives), 1), (levels(Command.NOTHING, False), cycles - 1)]


PRECHARGED = do("NOTHING", 20_000) + do("PRECHARGE", 2, 1 << 10)
READY = PRECHARGED + do("REFRESH", 7) * 8 + do("SET_MODE", 2, 0x30)
OPEN = READY + do("ACTIVATE", 5)


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (OPEN + do("WRITE", 2, 0, True) + do("READ", 1) + do("PRECHARGE", 2), "no fault"),
        (do("NOTHING", 19_000) + do("PRECHARGE", 2), "was starting or busy"),
        (PRECHARGED + do("REFRESH", 6) * 2, "was starting or busy"),
        (PRECHARGED + do("ACTIVATE", 2), "before the mode was set"),
        (PRECHARGED + do("SET_MODE", 2, 0x30), "before eight refreshes"),
        (PRECHARGED + do("REFRESH", 7) * 8 + do("SET_MODE", 2, 0x20), "CAS latency 3"),
        (READY + do("ACTIVATE", 1) + do("READ", 1), "used before it was open"),
        (READY + do("ACTIVATE", 4) + do("PRECHARGE", 2), "closed too soon"),
        (OPEN + do("WRITE", 1, 0, True) + do("PRECHARGE", 2), "closed too soon"),
        (OPEN + do("READ", 2) + do("PRECHARGE", 1) + do("ACTIVATE", 2), "opened too soon"),
        (OPEN + do("ACTIVATE", 2), "had one open"),
        (OPEN + do("REFRESH", 7), "found a bank open"),
        (OPEN + do("READ", 2) + do("WRITE", 2, 0, True), "both sides drove"),
        (READY + do("REFRESH", 150) * 30, "no fault"),
        (READY + do("REFRESH", 220) * 30, "refreshes fell behind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_sdram(sdram, script, verdict):
    assert verdict in sdram(script + do("NOTHING", 9))


def command(*sent, gap=3, extra=(), tail=""):
    bits = "".join(f"{byte:08b}" for byte in sent) + tail
    return [("0110", 1), *((f"001{bit}", 1) for bit in bits), *extra, ("1100", gap)]


AWAKE = [("1100", 3), *command(0xAB, gap=180)]
QUAD = AWAKE + command(0x50) + command(0x31, 2)


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (QUAD + command(0x6B, 0, 0, 0, extra=[("0000", 20)]), "no fault"),
        (AWAKE[:1] + command(0x6B, 0, 0, 0), "deep power-down"),
        (AWAKE[:1] + command(0xAB, gap=170) + command(0x50), "selected too soon"),
        (AWAKE + command(0x50, gap=2) + command(0x31, 2), "selected too soon"),
        (AWAKE + command(0x6B, 0, 0, 0), "quad mode off"),
        (AWAKE + command(0x31, 2), "without leave"),
        (AWAKE + command(0x50, tail="0"), "wrong length"),
        (AWAKE + command(0xC7), "unknown command"),
        (QUAD + command(0x6B, 0, 0, 0, 0, 0), "both sides drove"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_flash(flash, script, verdict):
    assert verdict in flash([*script, ("1100", 9)])
