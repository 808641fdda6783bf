"""Plants faults in emitted designs, counts what `hwgen sim` catches, and writes the table in
docs/evidence.md.

A design's faults share one build, each behind a switch that is read when the simulator starts.
Each design's results are kept, so the designs can be run one at a time.
"""

import argparse
import functools
import json
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from faults_proofs import proved_equivalent
from faults_sites import KINDS, SWITCH_FILE, Fault, choose_faults, with_switches
from onnx import TensorProto, helper, numpy_helper, save
from tables import MODELS, WORK, write_table

import hwgen
from hwgen.backend.simulation import simulate
from hwgen.backend.toolchain import simulation_environment
from hwgen.sim.job import Job
from hwgen.sim.plan import VECTORS_FILE, Plan, Vectors
from hwgen.sim.runner import Runner
from hwgen.support.errors import CheckError, InputError

FOLDER = WORK / "faults"
DESIGNS = ("mlp", "cnn", "residual", "binary", "unrolled", "kws", "engine")
PER_KIND = 10
CHECKSUMS_FILE = "checksums.hex"
STOPPED = "A stream differs from its stored checksum"
_LOGGED_CHECKSUM = re.compile(r'\$fdisplay\(frames_log, "[^"]*", (\w+), ([^,]+),[^;]*, (\w*sum)\);')
_OWN_CHECK = re.compile(rf"{STOPPED}.*|Assertion failed in \w+_harness.*")
_tools = functools.cache(simulation_environment)


def emit(design: str, folder: Path, models: Path) -> None:
    if design == "unrolled":
        hwgen.emit_rtl(small_dense_network(folder.with_suffix(".onnx")), folder, interval=1)
    elif design == "engine":
        hwgen.emit_rtl("zoo:cnn", folder, architecture="engine")
    elif design == "kws":
        hwgen.emit_rtl(models / "mlperf_kws_int8" / "model.tflite", folder)
    else:
        hwgen.emit_rtl(f"zoo:{design}", folder)


def small_dense_network(model: Path) -> Any:
    chance = np.random.default_rng(0)
    shapes = {"w1": (8, 6), "b1": (6,), "w2": (6, 4), "b2": (4,)}
    weights = [
        numpy_helper.from_array(chance.normal(0, 0.4, shape).astype(np.float32), name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Gemm", ["x", "w1", "b1"], ["sums"], "hidden"),
        helper.make_node("Tanh", ["sums"], ["levels"], "tanh"),
        helper.make_node("Gemm", ["levels", "w2", "b2"], ["y"], "scores"),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 8])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 4])
    graph = helper.make_graph(nodes, "unrolled", [x], [y], weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), model)
    # Quantized apart, so that this folder too stores no real samples.
    return hwgen.quantize(model, calibrate=chance.normal(size=(256, 8)).astype(np.float32))


def add_switches(folder: Path, faults: Sequence[Fault]) -> None:
    for file in {fault.file for fault in faults if not fault.in_memory}:
        inside = [(number, fault) for number, fault in enumerate(faults, 1) if fault.file == file]
        (folder / file).write_text(with_switches((folder / file).read_text("utf-8"), inside))
    (folder / SWITCH_FILE).write_text("0\n")


def stop_at_first_mismatch(folder: Path) -> None:
    """The testbench compares checksums after each batch. This has its harness do so at once."""
    plan, sums = Plan.load(folder), Vectors.load(folder / VECTORS_FILE).checksums
    (folder / CHECKSUMS_FILE).write_text("".join(f"{each:x}\n" for each in sums.flat))
    parts, harness = (folder / name for name in plan.sources[-2:])
    for path in parts, harness:
        check = r"\g<0> stop_if_wrong(\1, \2, \3);"
        path.write_text(_LOGGED_CHECKSUM.sub(check, path.read_text("utf-8")))
    parts.write_text(f"""
        function automatic void stop_if_wrong(int probe, int frame, logic [63:0] sum);
          static logic [63:0] stored [{sums.size}];
          static bit is_read = 0;
          if (!is_read) $readmemh("{CHECKSUMS_FILE}", stored);
          is_read = 1;
          if (frame < {len(sums)} && sum != stored[frame * {sums.shape[1]} + probe])
            $fatal(1, "{STOPPED}: probe %0d, frame %0d", probe, frame);
        endfunction\n{parts.read_text("utf-8")}""")


@contextmanager
def planted(folder: Path, fault: Fault, switch: int | None) -> Iterator[None]:
    """Turns on the fault's switch, or makes the plain edit where it has none."""
    edits = fault.in_memory or switch is None
    path = folder / (fault.file if edits else SWITCH_FILE)
    sound = path.read_text("utf-8")
    path.write_text(fault.applied(sound) if edits else f"{switch:x}\n")
    try:
        yield
    finally:
        path.write_text(sound)


def without_replay(_: Runner, job: Job, frame: int, sample: int, probe: int, **__: Any) -> str:
    """The replay that finds a difference's position would double the time, and decides nothing."""
    return f"Probe {probe} differs in frame {job.first_sample + frame}."


def failure(folder: Path) -> str | None:
    """That of `hwgen sim DIR` on one core. A failed build or a crashed simulator is no catch."""
    with (
        mock.patch.object(Runner, "_explain", without_replay),
        mock.patch("hwgen.sim.runner.cores", lambda: 1),
        mock.patch("hwgen.backend.simulation.run.simulation_environment", _tools),
    ):
        try:
            simulate(folder)
        except CheckError as error:
            return str(error).splitlines()[0]
        except InputError as error:
            if found := _OWN_CHECK.search(str(error)):
                return found[0]
            print(f"No verdict: {error}", flush=True)
    return None


def measure(design: str, seed: int, rebuilt: int, models: Path) -> Iterator[dict[str, Any]]:
    """So many faults as are `rebuilt` are also planted by a plain edit, in the plain testbench."""
    folder, sound, edited = (FOLDER / f"{design}{end}" for end in ("", "-sound", "-edited"))
    for each in folder, sound, edited:
        shutil.rmtree(each, ignore_errors=True)
    emit(design, folder, models)
    for copy in sound, edited:
        shutil.copytree(folder, copy)
    chance = random.Random(f"{seed} {design}")
    faults = choose_faults(folder, PER_KIND, chance)
    add_switches(folder, faults)
    stop_at_first_mismatch(folder)
    with mock.patch("hwgen.sim.runner.cores", lambda: 1):
        simulate(folder)  # with no fault switched on, it must build and pass
    compared = chance.sample([fault for fault in faults if not fault.in_memory], rebuilt)
    for number, fault in enumerate(faults, 1):
        with planted(folder, fault, number):
            caught = failure(folder)
        if fault in compared:
            with planted(edited, fault, None):
                if bool(failure(edited)) != bool(caught):
                    raise SystemExit(f"The switch differs from the plain edit: {fault}")
        proved = (fault in compared or not caught) and proved_equivalent(sound, fault)
        if proved and caught:
            raise SystemExit(f"A fault that was caught is proved equivalent: {fault}")
        if not caught:
            verdict = "Proved equivalent" if proved else "Missed"
            print(f"{verdict} in {design}, number {number}: {fault}", flush=True)
        yield {"design": design, **asdict(fault), "caught": caught, "proved": proved}


def row(name: str, results: Sequence[dict[str, Any]]) -> list[object]:
    caught, proved = (sum(bool(result[key]) for result in results) for key in ("caught", "proved"))
    others = len(results) - proved
    return [name, len(results), proved, caught, others - caught, f"{caught / others:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=DESIGNS, help="by default all")
    parser.add_argument("--models", type=Path, default=MODELS, help="has mlperf_kws_int8/")
    parser.add_argument("--seed", type=int, default=7, help="chooses the faults")
    parser.add_argument(
        "--rebuilt", type=int, default=1, help="faults per design to compare with the plain edit"
    )
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = {design: FOLDER / f"{design}-seed{options.seed}.json" for design in DESIGNS}
    for design in options.designs:
        found = list(measure(design, options.seed, options.rebuilt, options.models))
        files[design].write_text(json.dumps(found, indent=1))
        print(*row(design, found))
    if all(file.is_file() for file in files.values()):
        results = [result for file in files.values() for result in json.loads(file.read_text())]
        rows = [
            row(name, [result for result in results if result[key] == name])
            for key, names in (("design", DESIGNS), ("kind", KINDS))
            for name in names
        ]
        header = ["Design or kind", "Planted", "Proved equivalent", "Caught", "Missed", "Share"]
        write_table("evidence.md", "caught", header, [*rows, row("**all**", results)])


if __name__ == "__main__":
    main()
