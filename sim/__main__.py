"""`python -m tb`, from an emitted folder: simulates the stored vectors without hwgen."""

import argparse
import logging
import os
import shutil
import signal
import sys
from pathlib import Path

log = logging.getLogger("tb")
_PROGRAMS = {"verilator": "verilator", "icarus": "iverilog"}


def _environment(program: Path) -> dict[str, str]:
    """What hwgen has installed needs the other programs in its folder."""
    environment = dict(os.environ)
    if shutil.which(program.name) != str(program):
        environment["PATH"] = f"{program.parent}{os.pathsep}{environment.get('PATH', '')}"
        environment.pop("VERILATOR_ROOT", None)  # it would lead to another Verilator's files
    if shutil.which("ccache", path=environment["PATH"]):
        environment.setdefault("OBJCACHE", "ccache")
    return environment


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare the design with its stored vectors.")
    parser.add_argument("--samples", type=int, help="run only the first so many")
    parser.add_argument("--stalls", type=float, default=0.0, help="fraction of cycles to pause")
    parser.add_argument("--seed", type=int, default=0, help="of the stalls and resets")
    parser.add_argument("--resets", type=int, default=0, help="how often to reset in mid-frame")
    parser.add_argument("--simulator", type=str.lower, choices=_PROGRAMS, default="verilator")
    parser.add_argument("--waves", action="store_true", help="write an FST file")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO, stream=sys.stdout)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch folders go too
    # The folder's other package, which keeps report.json.
    from flow.errors import FlowError
    from flow.results import recording
    from flow.tools import Tools, cache_folder

    try:
        import numpy as np

        from .builder import build
        from .icarus import build_icarus
        from .job import describe_ending
        from .plan import VECTORS_FILE, BenchError, Plan, Vectors, plain_count
        from .runner import Runner, check_options, expected_cycles
    except ImportError as error:
        log.error("%s. Run: %s -m pip install -r tb/requirements.txt", error, sys.executable)
        return 2

    folder = Path(__file__).resolve().parent.parent
    try:
        check_options(options.samples, options.stalls, options.resets)
        environment = _environment(Tools().program(_PROGRAMS[options.simulator]))
        environment["HWGEN_CACHE"] = str(cache_folder())
        with recording(folder, "sim") as record:
            plan, vectors = Plan.load(folder), Vectors.load(folder / VECTORS_FILE)
            samples = options.samples
            if samples and samples > len(vectors):
                log.warning("Only %d samples are stored. `hwgen sim` can add more.", len(vectors))
            if samples is None and options.simulator == "icarus":  # it is slow
                samples = plain_count(plan.interval)
            vectors = vectors.take(np.arange(len(vectors))[:samples])
            rough = options.samples is None
            if options.simulator == "icarus":
                simulator = build_icarus(folder, plan, environment, waves=options.waves)
            else:
                cycles = expected_cycles(
                    plan, len(vectors), stalls=options.stalls, resets=options.resets, rough=rough
                )
                simulator = build(folder, plan, environment, waves=options.waves, cycles=cycles)
            runner = Runner(folder, plan, simulator, vectors, environment)
            summary = runner.run(
                stalls=options.stalls,
                seed=options.seed,
                waves=options.waves,
                resets=options.resets,
                rough=rough,
            ).summary
            record(summary)
    except (BenchError, FlowError, OSError) as error:
        log.error("%s", error)
        return 2
    except KeyboardInterrupt:
        return 130
    if options.waves:
        log.info("Waves: %s", summary["waves"])
    if not summary["passed"]:
        log.error("FAIL: %s", summary["failure"])
        return 1
    if summary["ending"]:
        log.info("%s", describe_ending(summary["ending"]))
    log.info(
        "PASS: %(samples)s samples, %(mismatches)s mismatches, interval %(interval_cycles)s "
        "cycles, latency %(latency_cycles)s cycles" + " (with stalls)" * (options.stalls > 0),
        summary,
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
