"""Damages model files at random. Each must end in a result or in a clear refusal, within the caps.

    python -m benchmarks.mutations --seed 1 2 3 --table   writes docs/evidence.md
    python -m benchmarks.mutations --seed 1 --only 77     one file of that run again
    python -m benchmarks.mutations --seed 1 --resume      goes on with a run that was stopped

Files that fail are kept in --work. The exit status is 1 if there are any. Linux only.
"""

import argparse
import gc
import json
import logging
import math
import multiprocessing
import os
import resource
import tempfile
import time
import traceback
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.tables import MODELS, WORK, write_table
from hwgen.api import commands as api
from hwgen.api.pipelines import prepared_graph
from hwgen.data import sample_shape
from hwgen.graph.detection import detection_of
from hwgen.graph.state import user_inputs
from hwgen.support.errors import InputError
from hwgen.support.progress import no_progress
from tests.system.bad_input import keras_seeds, seeds, special_seeds
from tests.system.bad_input.mutators import mutate

MOST_SECONDS = 20
MOST_BYTES = 2 * 10**9
EMITTED_SHARE = 0.03
SAMPLES, LARGE_FRAME = 2, 2**20
PUBLIC_MODELS = {"TFLite": "sine_int8", "ONNX, float": "mnist_cnn_float", "QONNX": "tfc_w1a1"}
# An InputError with one of these passes on a fault, and names no cause in the file.
NO_CAUSE = ("Traceback", "Unable to allocate")
# By name: the suffix, the seed models, and the share of all files. PyTorch comes last, because it
# makes every later worker larger.
FORMATS = {
    "ONNX, float": (".onnx", seeds.onnx_float, 0.24),
    "ONNX, Q/DQ and QOperator": (".onnx", seeds.onnx_quantized, 0.09),
    "QONNX": (".onnx", seeds.qonnx, 0.06),
    "ONNX, minifloats and blocks": (".onnx", special_seeds.onnx_formats, 0.08),
    "ONNX, recurrent and detectors": (".onnx", special_seeds.onnx_state_and_detectors, 0.05),
    "TFLite": (".tflite", seeds.tflite, 0.2),
    "TFLite, state and detectors": (".tflite", special_seeds.tflite_state_and_detectors, 0.06),
    ".hwg": (".hwg", seeds.hwg, 0.15),
    ".hwg, formats, state and detectors": (".hwg", special_seeds.hwg, 0.045),
    ".pt2": (".pt2", seeds.pt2, 0.005),
    "Keras, .keras": (".keras", keras_seeds.archives, 0.01),
    "Keras, .h5": (".h5", keras_seeds.hdf5, 0.01),
}
HEADER = (
    "Format",
    "Files",
    "Results",
    "Also emitted",
    "Refusals",
    "Failures",
    "Slowest, s",
    "Peak, MB",
)


def samples_for(graph):
    """Ones and zeros, which every kind of input takes, with fractions where it holds floats."""
    random, feeds = np.random.default_rng(0), {}
    is_large = any(math.prod(tensor.shape) > LARGE_FRAME for tensor in graph.tensors.values())
    for tensor in (graph.tensors[name] for name in user_inputs(graph)):
        values = random.random(
            (1 if is_large else SAMPLES, *sample_shape(tensor.shape)), np.float32
        )
        feeds[tensor.name] = (values if "float" in tensor.dtype else values < 0.5).astype(
            tensor.dtype
        )
    return feeds


def compile_file(path, emits, calibrates):
    """Import, quantization, lowering and the golden model; with `emits`, mapping and emission."""
    graph = prepared_graph(path, {}, no_progress)
    feeds = samples_for(graph)
    # As a file's keys, these also suit a model that came quantized.
    ranges = {"calibrate": feeds} if calibrates else {"default_range": (-1, 1)}
    quantized = api.quantize(graph, config=ranges, accept_loss=True)
    for name, values in api.run(quantized, feeds).outputs.items():
        # A detector's unused rows are NaN.
        assert detection_of(graph) or not np.isnan(values).any(), f"the result {name!r} holds NaN"
    if emits:
        with tempfile.TemporaryDirectory() as folder:
            api.emit_rtl(quantized, folder)
    return "emitted" if emits else "result"


def outcome_of(*trial):
    """`result`, `emitted`, `refusal` or `failure`, and the message."""
    try:
        return compile_file(*trial), ""
    except Exception as error:
        cause = error
        while cause and not isinstance(cause, MemoryError):
            cause = cause.__cause__ or cause.__context__
        is_clear = not cause and not any(word in str(error) for word in NO_CAUSE)
        if isinstance(error, InputError) and is_clear:
            return "refusal", str(error)
        frames = traceback.extract_tb((cause or error).__traceback__)
        own = [f"{Path(f.filename).name}:{f.lineno}" for f in frames if "/hwgen/" in f.filename]
        return "failure", f"{type(error).__name__} at {' < '.join(own[:-4:-1])}: {error}"


def _status_bytes(key):
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024


def _cpu_seconds():
    return sum(os.times()[:4])


def serve(pipe):
    # This only protects the machine. What counts is the resident peak.
    room = _status_bytes("VmData") + 2 * MOST_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (room, room))
    while True:
        trial = pipe.recv()
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak anew
        # A busy machine must not decide the outcome, so the kernel ends a worker by its CPU time.
        start = _cpu_seconds()
        hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + MOST_SECONDS + 1, hard))
        outcome = outcome_of(*trial)
        peak = _status_bytes("VmHWM")
        if outcome[0] == "emitted":  # Yosys writes the Verilog in a process of its own
            peak = max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
        pipe.send((*outcome, _cpu_seconds() - start, peak))


class Worker:
    """A fork of this process, which is replaced when it dies."""

    def __init__(self):
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=serve, args=(far_end,), daemon=True)
        self._process.start()
        far_end.close()

    def close(self):
        self._process.kill()
        self._process.join()

    def attempt(self, *trial):
        self._pipe.send(trial)
        try:
            if self._pipe.poll(10 * MOST_SECONDS):
                outcome, message, seconds, peak = self._pipe.recv()
                if seconds > MOST_SECONDS or peak > MOST_BYTES:
                    outcome, message = "failure", f"over the caps: {seconds:.0f} s, {peak:,} bytes"
                return {"outcome": outcome, "message": message, "seconds": seconds, "peak": peak}
        except EOFError:
            pass
        self.close()
        message = f"the worker hung, ran out of time or crashed (status {self._process.exitcode})"
        self.__init__()
        return {"outcome": "failure", "message": message, "seconds": 0, "peak": 0}


def run_format(name, files, options):
    """A record for each (seed, number) in `files`."""
    (suffix, make, _), work = FORMATS[name], options.work
    models = make()
    public = MODELS / PUBLIC_MODELS.get(name, "none")
    if public.is_dir() and not options.no_public:
        models[public.name] = (public / f"model{suffix}").read_bytes()
    # Whatever is loaded on first use is then loaded once, and not in each worker.
    warm = work / f"warm{suffix}"
    warm.write_bytes(next(iter(models.values())))
    compile_file(warm, name == next(iter(FORMATS)), True)
    warm.unlink()
    gc.freeze()
    worker = Worker()
    for seed, number in files:
        random = Random(f"{seed} {number}")
        model = random.choice(sorted(models))
        mutation, content = mutate(models[model], suffix, random)
        path = work / f"{seed}-{number}{suffix}"
        path.write_bytes(content)
        emits, calibrates = random.random() < EMITTED_SHARE, random.random() < 0.7
        record = {"file": path.name, "format": name, "model": model, "mutation": mutation}
        record |= {"emits": emits, "calibrates": calibrates}
        record |= worker.attempt(path, emits, calibrates)
        if record["outcome"] == "failure":
            print(f"{path} ({model}): {record['message'][:220]!r}", flush=True)
        else:
            path.unlink()
        yield record
    worker.close()


def row(name, records):
    count = Counter(record["outcome"] for record in records)
    counts = len(records), count["result"] + count["emitted"], count["emitted"], count["refusal"]
    slowest, peak = (max(record[key] for record in records) for key in ("seconds", "peak"))
    return [
        name,
        *(f"{n:,}" for n in counts),
        count["failure"],
        f"{slowest:.1f}",
        f"{peak / 1e6:,.0f}",
    ]


def planned(options):
    """By format, the (seed, number) of each file, under the file's name."""
    files, shares = defaultdict(dict), [share for *_, share in FORMATS.values()]
    for seed in options.seed:
        for number, name in enumerate(Random(seed).choices(list(FORMATS), shares, k=options.files)):
            suffix = FORMATS[name][0]
            if number in (options.only or [number]) and suffix in (options.suffix or [suffix]):
                files[name][f"{seed}-{number}{suffix}"] = seed, number
    return {name: files[name] for name in FORMATS if name in files}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=10_000, help="for each seed")
    parser.add_argument("--seed", type=int, nargs="+", default=[0])
    parser.add_argument("--resume", action="store_true", help="keep the last run's records")
    parser.add_argument("--suffix", nargs="+", help="leave out the files of other formats")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the files to run")
    parser.add_argument("--no-public", action="store_true", help="use only generated models")
    parser.add_argument("--work", type=Path, default=WORK / "mutations")
    parser.add_argument("--table", action="store_true", help="write the figures into the manual")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"  # a fork would wait for ever for PyTorch's threads
    logging.disable()
    warnings.simplefilter("ignore")
    journal, files = options.work / "records.jsonl", planned(options)
    with journal.open("a+" if options.resume else "w+", buffering=1) as lines:
        lines.seek(0)
        done = {record["file"]: record for record in map(json.loads, lines)}
        for name, wanted in files.items():
            if left := [place for file, place in wanted.items() if file not in done]:
                for record in run_format(name, left, options):
                    done[record["file"]] = record
                    lines.write(json.dumps(record) + "\n")
    found = {name: [done[file] for file in wanted] for name, wanted in files.items()}
    records = [record for part in found.values() for record in part]
    rows = [row(*entry) for entry in (*found.items(), ("All", records))]
    for line in (HEADER, *rows):
        print(*line, sep=" | ")
    print(f"{_cpu_seconds():.0f} CPU seconds")
    if options.table:
        write_table("evidence.md", "mutations", HEADER, rows)
    raise SystemExit(any(record["outcome"] == "failure" for record in records))


if __name__ == "__main__":
    main()
