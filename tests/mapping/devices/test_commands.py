"""`--board`, `hwgen boards` and `hwgen inspect`, and the files that come of them."""

import json
import re
from pathlib import Path

import pytest

import hwgen
from hwgen.mapping.devices.board import builtin_boards
from tests.cli.conftest import cli  # noqa: F401
from tests.system.flow.networks import Chain

# ruff: noqa: F811
EMIT = "emit model.onnx --calibrate data.npz --name net --multipliers 2 -o out"


def report():
    return json.loads(Path("out/report.json").read_bytes())


@pytest.mark.parametrize("name", ["icebreaker", "ulx3s-85f", "pynq-z2", "de10-nano"])
def test_every_port_has_its_pin_and_every_named_file_exists(cli, name):
    assert cli(f"{EMIT} --board {name} --link uart").status == 0
    section = report()["board"]
    wrapper = Path("out/board/net_board.v").read_text()
    lines = Path("out", section["constraints"]).read_text().splitlines()
    pins = builtin_boards()[name].ports
    assert re.findall(r"put +wire (\w+)", wrapper) == list(pins)
    for port, pin in pins.items():
        assert any({port, pin.pin} <= set(re.split(r"\W+|PIN_", line)) for line in lines)
    for source in section["sources"]:
        assert re.search(rf"module {Path(source).stem}\b", Path("out", source).read_text())
    scripts = list(Path("out").glob("*/*.tcl"))
    assert len(scripts) == 2 + bool(section["vendor_tool"])
    for script in scripts:
        named = re.findall(r"\b(?:rtl|board|vendor)/\w+\.\w+", script.read_text())
        assert "rtl/net_top.v" in named and all(Path("out", path).is_file() for path in named)


def test_the_achieved_clock_is_used_everywhere(cli):
    outcome = cli(f"{EMIT} --board tangnano-20k --clock 50")
    assert "50.143 MHz" in outcome.err
    assert report()["design"]["clock_mhz"] == report()["board"]["clock_mhz"] == 50.142857
    assert "-period 19.943" in Path("out/vendor/net.xdc").read_text()


@pytest.mark.parametrize("options", ["--board icebreaker --clock 14", "--board icebraker"])
def test_a_refusal_writes_nothing(cli, options):
    assert cli(f"{EMIT} {options}").status == 2
    assert not Path("out").exists()


def test_an_own_board_starts_from_a_listed_one(cli):
    assert all(name in cli("boards").out for name in builtin_boards())
    text = cli("boards ulx3s-85f").out
    Path("my board.toml").write_text(re.sub(r"(?m)^(button|led_|default_mhz).*", "", text))
    Path("options.toml").write_text('board = "my board.toml"')
    assert cli(f"{EMIT} --config options.toml").status == 0
    assert (report()["board"]["name"], report()["board"]["clock_mhz"]) == ("my-board", 25)

    Path("small.toml").write_text(text.replace("logic_cells = 83640", "logic_cells = 100"))
    outcome = cli(f"{EMIT} --board small.toml")
    assert outcome.status == 1 and "logic cells" in outcome.err


def test_inspect_judges_a_float_model_without_data(cli):
    assert "Too large" not in cli("inspect model.onnx").out
    # 320 kbit of weights; the iCEBreaker has 120.
    Chain(200).dense(200, 200, name="wide").save("wide.onnx")
    assert hwgen.inspect("wide.onnx").boards == dict.fromkeys(builtin_boards(), True)
    assert re.search("Fits with an engine.*: icebreaker", cli("inspect wide.onnx").out)
    Chain(1000).dense(1000, 1000, name="wide").save("wider.onnx")
    assert re.search("Too large for.*arty-a7-100", cli("inspect wider.onnx").out)
