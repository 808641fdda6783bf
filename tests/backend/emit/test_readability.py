"""What an engineer finds in rtl/."""

import re
from itertools import groupby

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.names import ModuleNames, top_module
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from tests.backend.emit.designs import emit

DECLARED = re.compile(r"\b(?:wire|reg) +(?:signed )?(?:\[\d+:\d+\] )?(\w+)")
# A wire without a name in the source ends in a word for its operation.
MADE_UP = re.compile(
    r"_(sum|difference|product|negated|inverted|both|either|differs|all|any|parity|equal|unequal"
    r"|shifted|below|at_most|above|at_least|choice|otherwise|condition|held)(_[2-9]\d*)?$|^_"
)


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    """The report's stages, and the text of each stage's module and of its parts."""
    folder = tmp_path_factory.mktemp("readable")
    report = hwgen.emit_rtl("zoo:residual", folder, name="net")
    paths = [folder / path for path in (folder / "rtl/files.f").read_text().split()]
    assert paths == sorted(folder.glob("rtl/*.v"))
    written = [path for path in paths if not re.match("net_(top|rom_)", path.stem)]
    return report["design"]["stages"], {path.stem: path.read_text() for path in written}


def test_modules_are_named_for_their_layer_or_their_sizes(design):
    stages, modules = design
    assert not [name for name in modules if re.search(r"_[0-9a-f]{8}$", name)]
    owners = []
    for name, text in modules.items():
        assert f"\nmodule {name} (\n" in text
        if own := re.search(r'^// (?:For layer|Layer) "(.+)", in u_(\w+):', text, re.M):
            assert name.startswith(f"net_{own[2]}")
            owners.append(own[1])
        else:
            assert "\n// Shared by u_" in text
    layers = [layer for layer, _ in groupby(owners)]
    assert len(layers) == len(set(layers)) > 3
    assert {stage["module"] for stage in stages} < modules.keys()
    assert any(re.fullmatch(r"net_queue_width\d+_depth\d+", name) for name in modules)


def test_each_module_says_what_it_is(design):
    for name, text in design[1].items():
        head, _, ports = text[: text.index("\n);\n")].partition(f"\nmodule {name} (")
        assert re.search(r"^//\n// [A-Z]\w+ \w+", head, re.M), name
        assert re.search(r"^// Parameters \(built in\):\n//   \w+ +\S", head, re.M), name
        assert re.search(r"^// Latency: \d+ cycles?\.$", head, re.M), name
        for port in DECLARED.findall(ports)[2:]:
            assert re.search(
                rf"^//   {re.sub(r'__[a-z]+$', '__[*]', port)} +(in|out)put", head, re.M
            )


def test_ports_and_signals_have_their_source_names(design):
    modules = design[1]
    matvec = next(text for name, text in modules.items() if name.endswith("_matvec"))
    assert DECLARED.findall(matvec[: matvec.index("\n);\n")]) == [
        *("clk", "rst", "i__start", "i__payload", "o__start", "o__payload"),
        *("weights__addr", "weights__data"),
    ]
    code = re.sub(r"//.*", "", "".join(modules.values()))
    signals = DECLARED.findall(code)
    assert len(list(filter(MADE_UP.search, signals))) <= 0.05 * len(signals)
    assert not re.search(r"begin\s+end|if \(1'b|\bcasez\b", code)
    assert not any("lint_off" in text for text in modules.values())


def test_equal_stages_share_a_module_and_one_is_singular(tmp_path):
    builder = ProgramBuilder("net")
    value = builder.input("x", (1, 1, 2), Range(0, 15))
    for name in ("first", "second", "third"):
        sums = builder.conv(value, np.array([[[[1, 3]]], [[[3, 1]]]]), name=name)
        value = builder.rescale(sums, name=name, shift=2)
    stages = emit(builder.finish(value), tmp_path, multipliers=3)["design"]["stages"]
    modules = {stage["name"]: stage["module"] for stage in stages}
    assert modules["first"] == modules["second"]
    assert "first" not in modules["first"]
    text = (tmp_path / "rtl/net_top.v").read_text() + (tmp_path / "README.md").read_text()
    assert "with 1 multiplier." in text
    assert not re.findall(r"(?<![\d.,/=])(?<!x )1 (?!is|has)[a-z]+s\b", text)


def test_two_designs_share_no_name_however_their_words_divide():
    words, names = ["a", "b", "top", "layer"], []
    for cut in range(1, len(words)):
        design, layer = "_".join(words[:cut]), "_".join(words[cut:])
        modules = ModuleNames(design)
        names += [top_module(design), modules.of_owner(layer, "layer")]
        names += [modules.of_owner(layer.removesuffix("_layer"), "fifo")]
    assert len(set(names)) == len(names)
