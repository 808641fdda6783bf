"""What a regression run returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hwgen.support.display import shown

Figures = Mapping[str, float]
Status = Literal["passed", "new", "accepted", "behind", "failed", "error"]


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """`problems` says why the case did not pass. An `unchanged` case has an earlier run's figures.

    A "new" case has no baseline. "failed" is a failed check, and "error" any other failure.
    """

    name: str
    model: str
    status: Status
    figures: Figures
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unchanged: bool = False
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return self.status in ("passed", "new", "accepted")


@shown
@dataclass(frozen=True, kw_only=True)
class RegressResult:
    """`baseline` and `junit` are the files that were used."""

    cases: tuple[CaseResult, ...]
    baseline: Path
    junit: Path

    @property
    def passed(self) -> bool:
        return all(case.passed for case in self.cases)
