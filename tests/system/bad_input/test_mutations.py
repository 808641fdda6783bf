"""A short run of benchmarks/mutations.py, and proof that its verdicts can be failures."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks import mutations
from hwgen.support.errors import InputError
from tests import CHECKOUT


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads its memory from /proc")
def test_mutated_files_end_in_a_result_or_a_refusal(tmp_path):
    options = ["--files", "300", "--suffix", ".onnx", ".tflite", ".hwg", "--work", tmp_path]
    run = subprocess.run(
        [sys.executable, "-m", "benchmarks.mutations", "--no-public", *options],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    records = map(json.loads, (tmp_path / "records.jsonl").read_text().splitlines())
    outcomes = Counter(each["outcome"] for each in records)
    assert outcomes["result"] > 50 and outcomes["refusal"] > 50 and outcomes["emitted"]


@pytest.mark.parametrize(
    ("error", "cause", "outcome"),
    [
        (InputError("It has no outputs."), None, "refusal"),
        (KeyError("axis"), None, "failure"),
        (InputError("It cannot be computed."), MemoryError(), "failure"),
    ],
)
def test_only_a_refusal_with_a_cause_counts(monkeypatch, error, cause, outcome):
    def fail():
        raise error from cause

    monkeypatch.setattr(mutations, "compile_file", fail)
    assert mutations.outcome_of()[0] == outcome
