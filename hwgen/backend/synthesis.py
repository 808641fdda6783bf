"""Runs a folder's synthesis flow with tools that install themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hwgen.backend.emit.clock import tune_clock
from hwgen.backend.flow.errors import DesignFailure, FlowError, TooLarge
from hwgen.backend.flow.families import Router
from hwgen.backend.flow.steps import Flow
from hwgen.backend.flow.tools import Tools
from hwgen.backend.toolchain import find_router, find_tool
from hwgen.support.errors import CheckError, InputError
from hwgen.support.progress import Progress, no_progress


class TooLargeError(CheckError):
    """The design does not pack, place or route on its device."""


class _InstallingTools(Tools):
    def program(self, name: str) -> Path:
        return find_tool(name)

    def router(self, router: Router) -> tuple[Path, Path]:
        return find_router(router)


@contextmanager
def open_flow(folder: Path, progress: Progress, **settings: Any) -> Iterator[Flow]:
    """The folder's flow, whose errors become hwgen's."""
    try:
        yield Flow(
            folder, _InstallingTools(), announce=lambda text: progress(text, 0, 0), **settings
        )
    except TooLarge as error:
        raise TooLargeError(str(error)) from error
    except DesignFailure as error:
        raise CheckError(str(error)) from error
    except FlowError as error:
        raise InputError(str(error)) from error
    except OSError as error:
        raise InputError(f"Cannot synthesize in {folder}: {error}") from error


def synthesize(
    directory: str | Path,
    *,
    route: bool = True,
    route_seed: int = 1,
    time_limit: float | None = None,
    draft: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Returns report.json's new `synth` section."""
    folder = Path(directory).resolve()
    with open_flow(folder, progress, seed=route_seed, time_limit=time_limit, draft=draft) as flow:
        if route and flow.target.tuning:
            flow.run("pnr", tuning=True)
            tune_clock(folder)
        return flow.run("bitstream" if route else "synth")
