"""Turn a trained neural network into a bit-exact streaming FPGA design.

The names in `__all__` are the public API. They load on first use, so that `hwgen --help` is quick.
"""

from typing import TYPE_CHECKING, Any

from hwgen.errors import CheckError, HwgenError, InputError

if TYPE_CHECKING:
    from hwgen.api import (
        BoardRun,
        BuildResult,
        HostLink,
        ModelSummary,
        RunResult,
        Simulation,
        VirtualBoard,
        build,
        emit_rtl,
        explain,
        inspect,
        quantize,
        run,
        run_float,
        simulate,
        synthesize,
    )

__version__ = "0.1.0"

__all__ = [
    "BoardRun",
    "BuildResult",
    "CheckError",
    "HostLink",
    "HwgenError",
    "InputError",
    "ModelSummary",
    "RunResult",
    "Simulation",
    "VirtualBoard",
    "build",
    "emit_rtl",
    "explain",
    "inspect",
    "quantize",
    "run",
    "run_float",
    "simulate",
    "synthesize",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hwgen' has no attribute {name!r}")
    import hwgen.api

    return getattr(hwgen.api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
