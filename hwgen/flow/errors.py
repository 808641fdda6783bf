"""The two ways in which the flow stops."""


class FlowError(Exception):
    """The flow could not run, so nothing is known about the design."""

    exit_status = 2


class DesignFailure(FlowError):
    """The design does not fit, misses its clock, or does not finish in time."""

    exit_status = 1
