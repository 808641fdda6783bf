"""Checks many random graphs, or a saved one. docs/evidence.md says how to use it."""

import argparse
import gc
import logging
import math
import os
import shlex
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.tables import write_table
from hwgen.ops import OPERATORS
from tests.system.random_graphs import bench, hunt, tally
from tests.system.random_graphs.specimen import BUILDS, SOURCES, Specimen

_BATCH = 25
_SOURCE_SHARES, _BUILD_SHARES = (0.5, 0.3, 0.2), (0.65, 0.2, 0.15)


def _options(arguments):
    parser = argparse.ArgumentParser("python -m tests.system.random_graphs", description=__doc__)
    add = parser.add_argument
    add("--graphs", type=int, default=1000, help="how many must pass; refusals do not count")
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first graph")
    add("--simulator", choices=["quickest", *bench.SIMULATORS, "none"], default="quickest")
    add("--source", choices=SOURCES, help="draw only such files")
    add("--build", choices=BUILDS, help="build only this way")
    add("--link", action="store_true", help="also run each board's design through its host link")
    add("--seconds", type=float, default=math.inf, help="start no more graphs after this time")
    add("--shrink", type=int, default=150, help="how many simpler graphs to try after a failure")
    add("--keep-going", action="store_true", help="do not stop at a failure")
    add("--work", type=Path, default=Path("build/random-graphs"), help="for records and failures")
    add("--table", action="store_true", help="write the sums of all records into the manual")
    add("--replay", type=Path, help="the folder of a saved graph")
    return parser.parse_args(arguments)


def say(text):
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


def main(arguments=None):
    options = _options(arguments)
    simulator = None if options.simulator == "none" else options.simulator
    if options.replay:
        (outcome,) = hunt.check([Specimen.load(options.replay)], simulator, options.link)
        say(outcome.report if outcome.failure else outcome.refusal or "It passes.")
        return int(bool(outcome.failure or outcome.refusal))

    counts, first, journal = Counter(), options.first, options.work / "records.jsonl"
    # Only Verilator gains by building many designs at once.
    most, end = 1 if simulator in ("icarus", None) else _BATCH, time.monotonic() + options.seconds
    while (left := options.graphs - counts["passed"] - counts["failed"]) and time.monotonic() < end:
        indices = range(first, first := first + min(left, most))
        batch = [hunt.draw(options.seed, index, **_kind(options, index)) for index in indices]
        outcomes = hunt.check(batch, simulator, options.link)
        for index, specimen, outcome in zip(indices, batch, outcomes, strict=True):
            tally.append(journal, tally.record(options.seed, index, specimen, outcome))
            counts["failed" if outcome.failure else "refused" if outcome.refusal else "passed"] += 1
            if outcome.refusal:
                say(f"Graph {index} is refused: {outcome.refusal}")
            elif outcome.failure:
                _report_failure(options, index, outcome, simulator)
                if not options.keep_going:
                    return 1
            if counts.total() % _BATCH == 0:
                say(_progress(counts, index + 1))
                gc.collect()
        if counts["refused"] > max(options.graphs, _BATCH):
            return 1
    say(_progress(counts, first))
    _report_all(tally.latest(journal), options.table)
    return int(bool(counts["failed"]))


def _progress(counts, following):
    return (
        f"{counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed; "
        f"{sum(os.times()[:4]):.0f} CPU-seconds; the next graph is {following}"
    )


def _report_all(records, writes_table):
    """Of this run and the earlier ones in the same folder."""
    rows, met = tally.rows(records), {name for each in records for name in each["operators"]}
    if writes_table:
        write_table("evidence.md", "random-graphs", tally.HEADER, rows)
    else:
        say("\n".join(" | ".join(row) for row in (tally.HEADER, *rows)))
    say(f"Operators not met: {', '.join(sorted(set(OPERATORS) - met)) or 'none'}.")


def _kind(options, index):
    random = np.random.default_rng([options.seed, index, 1])
    source, build = random.choice(SOURCES, p=_SOURCE_SHARES), random.choice(BUILDS, p=_BUILD_SHARES)
    return {"source": options.source or str(source), "build": options.build or str(build)}


def _report_failure(options, index, outcome, simulator):
    say(f"Graph {index} FAILS: {outcome.report}")
    kind = _kind(options, index)
    specimen = hunt.draw(options.seed, index, **kind)
    if options.shrink:
        specimen, outcome = hunt.shrink(
            options.seed, index, outcome, simulator, options.shrink, **kind
        )
    specimen.save(folder := options.work / f"{options.seed}-{index}")
    say(f"Shrunk to {', '.join(specimen.kinds)}: {outcome.report if options.shrink else ''}")
    replay = ["--replay", str(folder), "--simulator", options.simulator]
    replay += ["--link"] * options.link
    say(f"To see it again: python -m tests.system.random_graphs {shlex.join(replay)}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    gc.disable()  # collecting once per batch nearly halves the time that Amaranth takes
    sys.exit(main())
