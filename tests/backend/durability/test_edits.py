"""No command loses what the user wrote or edited."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import hwgen
from hwgen.api.regression.baseline import check_no_comments, write_baseline
from hwgen.backend.emit.writer import write_folder
from hwgen.backend.flow.clean import clean
from hwgen.steps.options.writer import write_configuration
from hwgen.support import own_files
from hwgen.support.errors import InputError
from hwgen.support.outputs import save_outputs
from tests.backend.emit.designs import contents

MODEL = "zoo:mlp"
OPTIONS = {"board": "icebreaker", "multipliers": 2}


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emitted")
    hwgen.emit_rtl(MODEL, folder, name="net", **OPTIONS)
    return folder


@pytest.fixture
def design(emitted, tmp_path):
    return shutil.copytree(emitted, tmp_path / "design")


def append(path, text=b"\n# mine\n"):
    path.write_bytes(path.read_bytes() + text)


def test_edits_are_named_and_stay_until_force(design, emitted):
    [pins] = design.glob("board/*.pcf")
    for path in (pins, design / "rtl/net_top.v", design / "rtl/files.f"):
        append(path)
    before = contents(design)
    names = rf"board/{pins.name}, rtl/files.f, rtl/net_top.v, .*--force"
    with pytest.raises(InputError, match=names):
        hwgen.build(MODEL, design, name="other", **OPTIONS)
    with pytest.raises(InputError, match=names):
        hwgen.run_pass("emit_top_level", MODEL, directory=design)
    assert contents(design) == before
    hwgen.emit_rtl(MODEL, design, name="net", force=True, **OPTIONS)
    assert contents(design) == contents(emitted)
    append(pins)
    hwgen.run_pass("emit_board", MODEL, directory=design, name="net", force=True, **OPTIONS)
    assert contents(design) == contents(emitted)


def test_results_a_page_a_lost_file_and_line_endings_are_no_edits(design):
    hwgen.write_report(design)
    hwgen.write_report(design)
    report = json.loads((design / "report.json").read_bytes())
    (design / "report.json").write_text(json.dumps(report | {"sim": {"passed": True}}))
    (design / "NOTICE").unlink()
    (design / "Makefile").write_bytes((design / "Makefile").read_bytes().replace(b"\n", b"\r\n"))
    write_folder(design, {"a": b""})
    assert set(contents(design)) == {"a", ".hwgen-files", ".hwgen-checksums"}


def test_an_edited_report_or_page_is_an_edit(design):
    append(hwgen.write_report(design))
    with pytest.raises(InputError, match=r"report\.html was edited.*--force"):
        hwgen.write_report(design)
    report = json.loads((design / "report.json").read_bytes())
    report["design"]["clock_mhz"] = 7
    (design / "report.json").write_text(json.dumps(report))
    with pytest.raises(InputError, match=r"report\.html, report\.json"):
        write_folder(design, {"a": b""})


def test_a_folder_of_an_earlier_release_keeps_a_copy_of_what_changes(tmp_path):
    write_folder(tmp_path, {"same": b"1", "rtl/changed": b"2", "gone": b"3"})
    (tmp_path / ".hwgen-checksums").unlink()
    for content in (b"4", b"5"):
        write_folder(tmp_path, {"same": b"1", "rtl/changed": content})
    assert contents(tmp_path / ".hwgen-replaced") == {"1/rtl/changed": b"2", "1/gone": b"3"}


def test_force_keeps_a_copy_of_a_file_that_was_never_hwgens(tmp_path):
    (tmp_path / "Makefile").write_bytes(b"mine")
    write_folder(tmp_path, {"Makefile": b"new"}, force=True)
    assert (tmp_path / "Makefile").read_bytes() == b"new"
    assert contents(tmp_path / ".hwgen-replaced") == {"1/Makefile": b"mine"}


WRITERS = {
    "a.toml": lambda path, force: write_configuration(path, {"force": force}, {}, "Widths"),
    "a.npz": lambda path, force: save_outputs({"y": np.arange(3)}, path, force),
    "a.onnx": lambda path, force: hwgen.export(MODEL, "onnx", path, force=force),
    "a.mlir": lambda path, force: hwgen.export(MODEL, "mlir", path, force=force),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_single_file_is_replaced_only_while_it_is_hwgens(tmp_path, name):
    path, write = tmp_path / name, WRITERS[name]
    path.write_bytes(b"mine")
    with pytest.raises(InputError, match=rf"{name} exists.*--force"):
        write(path, False)
    assert path.read_bytes() == b"mine"
    write(path, True)
    written = path.read_bytes()
    write(path, False)
    assert contents(tmp_path) == {name: written} and b"force" not in written
    append(path)
    with pytest.raises(InputError, match=rf"{name} was edited.*--force"):
        write(path, False)


def test_readers_pass_over_the_checksum(tmp_path):
    for name in ("a.npz", "a.onnx"):
        WRITERS[name](tmp_path / name, False)
    assert np.load(tmp_path / "a.npz")["y"].tolist() == [0, 1, 2]
    model = onnx.load(tmp_path / "a.onnx")
    onnx.checker.check_model(model)
    assert model.metadata_props[-1].key == own_files.ONNX_KEY


def test_a_file_of_an_earlier_release_is_kept_as_a_copy(tmp_path):
    earlier = b"# Widths from `hwgen search`, for a drop of at most 1 points.\nclock = 7\n"
    (tmp_path / "a.toml").write_bytes(earlier)
    WRITERS["a.toml"](tmp_path / "a.toml", False)
    assert (tmp_path / "a.replaced-1.toml").read_bytes() == earlier


def test_search_quantize_and_regress_refuse_before_they_work(tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text(f'[models.a]\nmodel = "{MODEL}"\n')
    commands = {
        "a.toml": lambda path: hwgen.search("absent.onnx", "absent.npz", path, max_drop=1),
        "a.hwg": lambda path: hwgen.quantize("absent.onnx", path),
        "a.xml": lambda path: hwgen.regress(suite, junit=path, jobs=1),
    }
    for name, command in commands.items():
        (tmp_path / name).write_bytes(b"clock = 7\n")
        with pytest.raises(InputError, match=rf"{name} exists.*--force"):
            command(tmp_path / name)
        assert (tmp_path / name).read_bytes() == b"clock = 7\n"


def test_an_edited_export_folder_is_refused(tmp_path):
    hwgen.export(MODEL, "hls", tmp_path)
    append(tmp_path / "Makefile")
    with pytest.raises(InputError, match="edits to Makefile"):
        hwgen.export(MODEL, "hls", tmp_path)


def test_comments_in_a_baseline_are_not_lost(tmp_path):
    write_baseline(path := tmp_path / "b.toml", {"case #1": {"dsp": 1}})
    check_no_comments(path)
    append(path)
    with pytest.raises(InputError, match=r"comment in line 6.*--force"):
        check_no_comments(path)


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


def test_clean_removes_only_what_the_tools_made(design):
    mine = ["build/netlist/notes/a.txt", "build/sim/view.gtkw", "build/synth/good.bin"]
    made = ["build/sim/simulator-plain-0123456789abcdef", "build/sim/run-ab_12345/0/log.txt"]
    made += ["build/synth/net.bin", "build/synth/pnr.log", "build/netlist/tb/net_harness.sv"]
    placing = ["place.log", "place.done.json", "wide.json", "cut.json", "placed.json"]
    made += [f"build/synth/{name}" for name in placing]
    fill(design, [*mine, *made, "build/mine"])
    assert clean(design) == mine
    assert {f"build/{name}" for name in contents(design / "build")} == {*mine, "build/mine"}
    assert clean(design, force=True) == []
    assert set(contents(design / "build")) == {"mine"}


def test_the_repositorys_clean_leaves_designs(tmp_path):
    shutil.copy(Path(hwgen.__file__).parents[1] / "Makefile", tmp_path)
    fill(tmp_path, ["build/design/a.v", "build/lib/hwgen/a.py", "dist/hwgen-1.whl", "dist/mine"])
    said = subprocess.check_output(["make", "-s", "clean"], cwd=tmp_path, text=True)
    assert set(contents(tmp_path)) == {"Makefile", "build/design/a.v", "dist/mine"}
    assert "build/design stays" in said
    subprocess.check_output(["make", "clean", "FORCE=1"], cwd=tmp_path)
    assert set(contents(tmp_path)) == {"Makefile"}
