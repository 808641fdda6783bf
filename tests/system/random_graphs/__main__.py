"""Checks many random graphs, or a saved one. docs/evidence.md says how to use it."""

import argparse
import gc
import logging
import os
import shlex
import sys
from collections import Counter
from pathlib import Path

from hwgen.ops import OPERATORS
from tests.system.random_graphs import bench, hunt
from tests.system.random_graphs.specimen import Specimen

_BATCH = 25


def _options(arguments):
    parser = argparse.ArgumentParser("python -m tests.system.random_graphs", description=__doc__)
    add = parser.add_argument
    add("--graphs", type=int, default=1000, help="how many must pass; refusals do not count")
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first graph")
    add("--simulator", choices=[*bench.SIMULATORS, "none"], default="icarus")
    add("--engine", action="store_true", help="build engines in place of stages")
    add("--shrink", type=int, default=150, help="how many simpler graphs to try after a failure")
    add("--keep-going", action="store_true", help="do not stop at a failure")
    add("--failures", type=Path, default=Path("build/random-graphs"), help="where to save them")
    add("--replay", type=Path, help="the folder of a saved graph")
    return parser.parse_args(arguments)


def say(text):
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


def main(arguments=None):
    options = _options(arguments)
    simulator = None if options.simulator == "none" else options.simulator
    if options.replay:
        (outcome,) = hunt.check([Specimen.load(options.replay)], simulator)
        say(outcome.report if outcome.failure else outcome.refusal or "It passes.")
        return int(bool(outcome.failure or outcome.refusal))

    counts, operators, first = Counter(), set(), options.first
    while left := options.graphs - counts["passed"] - counts["failed"]:
        indices = range(first, first := first + min(left, _BATCH))
        outcomes = hunt.check(
            [hunt.draw(options.seed, index, options.engine) for index in indices], simulator
        )
        for index, outcome in zip(indices, outcomes, strict=True):
            if outcome.failure:
                counts["failed"] += 1
                _report_failure(options, index, outcome, simulator)
                if not options.keep_going:
                    return 1
            elif outcome.refusal:
                counts["refused"] += 1
                say(f"Graph {index} is refused: {outcome.refusal}")
            else:
                stages = len(outcome.trial.design.stages)
                counts.update(passed=1, stages=stages, extremes=outcome.extremes)
                operators |= outcome.operators
        say(
            f"{counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed; "
            f"{len(operators)} of {len(OPERATORS)} operators; {sum(os.times()[:4]):.0f} CPU-seconds"
        )
        if counts["refused"] > max(options.graphs, _BATCH):
            return 1
        gc.collect()
    say(f"{counts['stages']} stages; {counts['extremes']} first layers reached their extremes.")
    say(f"Operators not met: {', '.join(sorted(set(OPERATORS) - operators)) or 'none'}.")
    return int(bool(counts["failed"]))


def _report_failure(options, index, outcome, simulator):
    say(f"Graph {index} FAILS: {outcome.report}")
    specimen = hunt.draw(options.seed, index, options.engine)
    if options.shrink:
        specimen, outcome = hunt.shrink(
            options.seed, index, outcome, simulator, options.shrink, options.engine
        )
    specimen.save(folder := options.failures / f"{options.seed}-{index}")
    kinds = ", ".join(node.op_type for node in specimen.model.graph.node)
    say(f"Shrunk to {kinds}: {outcome.report}")
    replay = ["--replay", str(folder), "--simulator", options.simulator]
    say(f"To see it again: python -m tests.system.random_graphs {shlex.join(replay)}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    gc.disable()  # collecting once per batch nearly halves the time that Amaranth takes
    sys.exit(main())
