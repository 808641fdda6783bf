"""Every pass by name, with its documented arguments. docs/passes.md is made from it."""

from hwgen.catalogue import (  # noqa: F401  (they register)
    analyses,
    emitting,
    interface,
    metadata,
    onnx_tools,
    reports,
    runtime,
    tensorrt,
    transforms,
)
from hwgen.catalogue.context import Context, PassResult
from hwgen.catalogue.entry import KINDS, Argument, PassInfo, register
from hwgen.catalogue.lookup import find_pass, list_passes
from hwgen.catalogue.running import run_pass

__all__ = [
    "KINDS",
    "Argument",
    "Context",
    "PassInfo",
    "PassResult",
    "find_pass",
    "list_passes",
    "register",
    "run_pass",
]
