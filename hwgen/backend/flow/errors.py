"""The ways in which the flow stops."""

from pathlib import Path


class FlowError(Exception):
    """The flow could not run, so nothing is known about the design."""

    exit_status = 2


class DesignChanged(FlowError):
    """Files were emitted or edited while a run was reading them."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"The design in {folder} changed during this run, so its result is dropped. "
            "Run it again."
        )


class DesignFailure(FlowError):
    """The design does not fit, fails its timing, or does not finish in time."""

    exit_status = 1


class TooLarge(DesignFailure):
    """The device has too few cells or wires for it."""


class TimeLimit(DesignFailure):
    """A failure that takes nothing from what an earlier run found."""
