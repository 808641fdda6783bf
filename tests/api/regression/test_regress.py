"""`hwgen regress` and `hwgen search` on this machine's cores."""

import os
import shutil
import time
import tomllib
from xml.etree import ElementTree

import pytest
import tomli_w

import hwgen
from hwgen.api.regression.tools import versions
from hwgen.backend.toolchain import find_tool
from hwgen.quant.calibrators import CALIBRATORS
from hwgen.support.workers import open_workers
from hwgen.support.workers.parcel import Parcel

ODD = '<a> & "b"\n]]>\x01 模型'
SUITE = {
    "calibrate": "data.npz",
    "data": "data.npz",
    "samples": 10,
    "simulate": False,
    "models": {
        "crash": {"model": "net.onnx", "passes": "crash"},
        ODD: {"model": "net.onnx", "passes": "complain"},
        "typo": {"model": "net.onnx", "board": "icebraker"},
        "good": {"model": "net.onnx", "passes": "flaky", "multipliers": 2},
    },
}


@pytest.fixture(scope="module")
def first_run(inputs, plugin, tmp_path_factory):
    folder = shutil.copytree(inputs, tmp_path_factory.mktemp("run") / "my suite")
    (folder / "suite.toml").write_text(tomli_w.dumps(SUITE), "utf-8")
    return folder, hwgen.regress(folder / "suite.toml", jobs=1, plugins=[plugin])


@pytest.fixture
def again(first_run, plugin, command, tmp_path, monkeypatch):
    """Runs the command on the good case, in a copy of the first run's folder."""
    monkeypatch.chdir(shutil.copytree(first_run[0], tmp_path / "copy"))
    return lambda *flags: command(
        "--plugin", plugin, "regress", "suite.toml", "--only=good", *flags
    )


def marks(path="suite.results/junit.xml"):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): [c.tag for c in case if c.tag != "system-out"] for case in cases}


def test_bad_cases_do_not_stop_a_good_one(first_run, inputs, tmp_path):
    crash, odd, typo, good = first_run[1].cases
    assert [case.status for case in first_run[1].cases] == ["error", "failed", "error", "new"]
    assert not first_run[1].passed
    assert "killed by signal 9" in crash.problems[0] and "'icebreaker'" in typo.problems[0]
    assert odd.problems == ("It is <wrong> & \x1b[31m red.",)
    options = {"calibrate": inputs / "data.npz", "multipliers": 2}
    design = hwgen.emit_rtl(inputs / "net.onnx", tmp_path, **options)["design"]
    cycles = {key: design[key] for key in ("interval_cycles", "latency_cycles")}
    assert good.figures == cycles | design["estimate"] | {"accuracy": 80}


def test_a_failed_case_can_be_repeated(first_run):
    (config,) = first_run[0].glob("suite.results/typo-*.toml")
    assert str(config) in first_run[1].cases[2].notes[0]
    with pytest.raises(hwgen.InputError, match="no board 'icebraker'"):
        hwgen.build(config=config)


def test_names_stay_text_in_junit(first_run):
    junit = first_run[1].junit
    assert marks(junit) == {
        "crash": ["error"],
        ODD.replace("\x01", r"\x01"): ["failure"],
        "typo/icebraker": ["error"],
        "good": [],
    }
    (suite,) = ElementTree.parse(junit).getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4120")
    assert suite.find("testcase/failure").text == r"It is <wrong> & \x1b[31m red."


def test_a_skipped_case_is_still_held_to_its_baseline(again, tmp_path):
    baseline = tmp_path / "copy/suite.baseline.toml"
    status, text = again()
    assert status == 0 and "good: It has no baseline" in text and not baseline.exists()
    assert again("--accept")[0] == again()[0] == 0 and marks() == {"good": ["skipped"]}

    accepted = tomllib.loads(baseline.read_text())
    stricter = {"good": accepted["good"] | {"accuracy": 81}, "crash": {"dsp": 1}, "old": {"dsp": 1}}
    baseline.write_text(tomli_w.dumps(stricter))
    for _ in range(2):
        status, text = again()
        assert status == 1 and marks() == {"good": ["failure"]}
        assert "1 unchanged" in text and "accuracy went from 81 to 80" in text and "'old'" in text
    status, text = again("--accept")
    assert status == 2 and "were edited" in text and tomllib.loads(baseline.read_text()) == stricter
    assert again("--accept", "--force")[0] == 0
    assert tomllib.loads(baseline.read_text()) == accepted | {"crash": {"dsp": 1}}


def test_figures_without_a_checksum_are_kept_in_a_copy(again, tmp_path):
    (tmp_path / "copy/suite.baseline.toml").write_text("[good]\naccuracy = 70\n")
    assert again("--accept")[0] == again("--accept")[0] == 0
    (copy,) = tmp_path.glob("copy/*.replaced-*")
    assert copy.read_text() == "[good]\naccuracy = 70\n"


def test_a_failure_is_neither_accepted_nor_skipped(again, monkeypatch, tmp_path):
    again("--accept")
    baseline = (tmp_path / "copy/suite.baseline.toml").read_bytes()
    monkeypatch.setenv("FLAKY", "1")
    assert again("--rerun", "--accept")[0] == 1
    status, text = again()
    assert status == 1 and "0 unchanged" in text and marks() == {"good": ["failure"]}
    assert (tmp_path / "copy/suite.baseline.toml").read_bytes() == baseline


def stand_in(folder, name, version, real="false"):
    """A program that gives this version, and otherwise is `real`."""
    program = folder / name
    program.write_text(
        f'#!/bin/sh\ncase "$1" in --version|-V) echo "{version}";; *) exec "{real}" "$@";; esac\n'
    )
    program.chmod(0o755)


def test_a_case_runs_again_when_one_of_its_tools_has_changed(inputs, tmp_path, monkeypatch):
    tools = {name: find_tool(name) for name in ("verilator", "yosys")}
    shared = {"model": str(inputs / "net.onnx"), "calibrate": str(inputs / "data.npz")}
    shared |= {"multipliers": 1, "simulate": False}
    models = {
        "predicted": shared,
        "simulated": shared | {"simulate": True, "samples": 2},
        "synthesized": shared | {"synthesize": True, "route": False},
    }
    suite = tmp_path / "suite.toml"
    suite.write_text(tomli_w.dumps({"models": models}))

    def ran():
        result = hwgen.regress(suite, jobs=1)
        assert result.passed
        return [case.name for case in result.cases if not case.unchanged]

    # The pinned Verilator has its compiler beside it.
    path = [str(tmp_path), os.environ["PATH"], str(tools["verilator"].parent)]
    monkeypatch.setenv("PATH", os.pathsep.join(path))
    stand_in(tmp_path, "yosys", "Yosys 0.99", tools["yosys"])
    stand_in(tmp_path, "verilator", "Verilator 5.998", tools["verilator"])
    assert ran() == list(models)
    stand_in(tmp_path, "yosys", "Yosys 0.99+12", tools["yosys"])
    assert ran() == ["synthesized"]
    stand_in(tmp_path, "verilator", "Verilator 5.999", tools["verilator"])
    assert ran() == ["simulated"]


def test_the_versions_of_icarus_and_nextpnr(tmp_path, monkeypatch):
    lines = {"iverilog": "Icarus Verilog version 13.0 (devel)", "nextpnr-ice40": "nextpnr-0.11-4"}
    for name, line in (lines | {"icepack": ""}).items():
        stand_in(tmp_path, name, line)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert versions(tmp_path, lines) == lines


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--only", "god"], "Did you mean 'good'"),
        (["--jobs", "0"], "from 1 on"),
        (["--junit", "net.onnx"], "FILE.xml"),
        (["--accept", "--baseline", "suite.toml"], "overwrite an input"),
        (["--accept", "--baseline", "narrow.toml"], "not a baseline"),
        (["-o", "net.onnx"], "Cannot keep results"),
    ],
)
def test_refused_flags(again, flags, cause):
    status, text = again(*flags)
    assert status == 2 and cause in text


def sleep(root, note):
    note.write_text(f"{os.getpid()} {root.parent}")
    time.sleep(600)


def test_closing_ends_a_call_and_removes_its_folder(tmp_path):
    note = tmp_path / "note"
    with open_workers(1, None) as workers:
        future = workers.submit(Parcel(), sleep, note)
        while not (future.done() or (note.exists() and note.read_text())):
            time.sleep(0.05)
    pid, folder = note.read_text().split(" ", 1)
    assert not os.path.exists(folder)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


def test_a_search_with_what_only_this_process_has_registered(inputs, plugin):
    CALIBRATORS.add("only-here", CALIBRATORS["minmax"])
    given = inputs / "net.onnx", inputs / "data.npz"
    options = {"max_drop": 20, "repairs": "none", "calibrator": "only-here"}
    assert hwgen.search(*given, jobs=2, **options) == hwgen.search(*given, jobs=1, **options)
