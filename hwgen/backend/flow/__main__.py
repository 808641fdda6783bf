"""`python -m flow STEP`, from an emitted folder: what its Makefile runs."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
from pathlib import Path

from .clean import clean
from .errors import FlowError
from .figures import describe
from .flash import check_flash
from .processes import started
from .steps import STEPS, Flow
from .target import Target
from .tools import Tools

log = logging.getLogger("flow")


def _build(folder: Path, options: argparse.Namespace) -> int:
    settings = {"seed": options.seed, "time_limit": options.limit, "draft": options.draft}
    flow = Flow(folder, Tools(), announce=log.info, **settings)
    figures = flow.run(options.step)
    log.info("%s", "\n".join(describe(figures)))
    wanted = {"synth": "logic_cells", "pnr": "fmax_mhz", "bitstream": "bitstream"}[options.step]
    return 0 if wanted in figures else FlowError.exit_status


def _lint(folder: Path) -> int:
    verilator, core = Tools().program("verilator"), Target.load(folder).core
    command = [str(verilator), "--lint-only", "--top-module", core, "-f", "rtl/files.f"]
    with started(command, cwd=folder) as tool:
        return tool.wait()


def _clean(folder: Path, force: bool) -> int:
    if kept := clean(folder, force=force):
        log.info("These stay, since the tools did not make them: %s", ", ".join(kept))
        log.info("To remove them too, run `make clean FORCE=1`, which passes --force.")
    return 0


def _address(text: str) -> int:
    return int(text, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Take the design to a bitstream.")
    parser.add_argument("step", choices=[*STEPS, "lint", "clean", "check-flash"])
    parser.add_argument("--seed", type=int, default=1, help="of the placement")
    parser.add_argument("--limit", type=float, help="seconds that the tools may take")
    parser.add_argument("--draft", action="store_true", help="synthesize only changed layers")
    parser.add_argument("--force", action="store_true", help="clean removes your files too")
    parser.add_argument("--bitstream-at", type=_address, default=0, help="in the flash")
    parser.add_argument("--folder", type=Path, default=Path(__file__).resolve().parent.parent)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO, stream=sys.stdout)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that cleanups run
    folder = options.folder.resolve()
    try:
        if options.step in STEPS:
            return _build(folder, options)
        if options.step == "check-flash":
            check_flash(folder, options.bitstream_at)
            return 0
        return _lint(folder) if options.step == "lint" else _clean(folder, options.force)
    except (FlowError, OSError) as error:
        log.error("%s", error)
        return getattr(error, "exit_status", FlowError.exit_status)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
