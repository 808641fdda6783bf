"""Runs the cases of a suite that have changed, and judges all of them."""

import logging
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from hwgen.api.regression.baseline import (
    check_no_comments,
    check_not_edited,
    compare,
    loses_unsealed,
    read_baseline,
    sealed,
    write_baseline,
)
from hwgen.api.regression.inputs import Packer
from hwgen.api.regression.junit import junit_xml
from hwgen.api.regression.measure import measure
from hwgen.api.regression.record import Record
from hwgen.api.regression.results import CaseResult, Figures, RegressResult
from hwgen.api.regression.suite import Case, read_suite
from hwgen.api.regression.tools import Versions, versions
from hwgen.support.errors import CheckError, HwgenError, InputError
from hwgen.support.options import FilePath
from hwgen.support.outputs import check_destination
from hwgen.support.own_files import JUNIT, keep_copy, make_way, write_own
from hwgen.support.plugins import load_plugins
from hwgen.support.progress import Progress, no_progress
from hwgen.support.toml_file import unknown_key
from hwgen.support.wording import counted
from hwgen.support.workers import Reply, Workers, open_workers
from hwgen.support.workers.parcel import Parcel, pack_plugins

_log = logging.getLogger(__name__)


def regress(
    suite: FilePath,
    output: FilePath | None = None,
    *,
    baseline: FilePath | None = None,
    junit: FilePath | None = None,
    accept: bool = False,
    rerun: bool = False,
    force: bool | None = False,
    only: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    plugins: Sequence[FilePath] = (),
    progress: Progress = no_progress,
) -> RegressResult:
    """Run a suite; see docs/simulation.md. Cases that fail raise no error here: see `passed`."""
    plugins, suite = load_plugins(plugins), Path(suite).expanduser()
    every = read_suite(suite)
    cases = _chosen(every, [only] if isinstance(only, str) else only)
    folder = Path(output or suite.with_suffix(".results")).expanduser()
    baseline = Path(baseline or suite.with_suffix(".baseline.toml")).expanduser()
    junit = Path(junit or folder / "junit.xml").expanduser()
    if junit.suffix.lower() != ".xml":
        raise InputError(f"Name the JUnit report FILE.xml, not {junit}.")
    inputs = [
        suite,
        *plugins,
        *(v for case in every for v in (*case.options.values(), *case.files)),
    ]
    check_destination(baseline, inputs)
    check_destination(junit, [*inputs, baseline])
    stored = read_baseline(baseline)
    gone = stored.keys() - {case.name for case in every}
    if accept and not force:
        check_no_comments(baseline)
        check_not_edited(baseline, stored, gone | {case.name for case in cases})

    ran: dict[str, CaseResult] = {}
    with open_workers(jobs, scheduler) as workers:
        runner = _Runner(workers, Packer(pack_plugins(plugins)), Record(folder))
        make_way(junit, JUNIT, force)
        junit.unlink(missing_ok=True)  # an interrupted run must not leave an older verdict
        progress("Running the cases", 0, len(cases))
        for result in runner.results(cases, rerun):
            ran[result.name] = result
            progress("Running the cases", len(ran), len(cases))

    results = tuple(_judged(ran[case.name], case, stored.get(case.name), accept) for case in cases)
    if accept:
        # Another run may have accepted other cases in the meantime.
        stored = read_baseline(baseline)
        new = {name: figures for name, figures in stored.items() if name not in gone}
        new |= {result.name: sealed(result.figures) for result in results if result.passed}
        if not force and loses_unsealed(stored, new):
            keep_copy(baseline)
        write_baseline(baseline, new)
    elif gone:
        _log.warning(
            "The baseline has %s that the suite has not, such as %r. --accept removes them.",
            counted(len(gone), "case"),
            min(gone),
        )
    write_own(junit, junit_xml(suite.stem, results), JUNIT, force)
    return RegressResult(cases=results, baseline=baseline, junit=junit)


def _chosen(cases: list[Case], patterns: Sequence[str]) -> list[Case]:
    def matches(case: Case, pattern: str) -> bool:
        return pattern in (case.name, case.model) or fnmatchcase(case.name, pattern)

    for pattern in patterns:
        if not any(matches(case, pattern) for case in cases):
            raise InputError(unknown_key(pattern, [case.name for case in cases], "case"))
    return [case for case in cases if not patterns or any(matches(case, p) for p in patterns)]


class _Runner:
    """Gives results as they come. A case that ran through has "passed", whatever its figures."""

    def __init__(self, workers: Workers, packer: Packer, record: Record) -> None:
        self._workers, self._packer, self._record = workers, packer, record
        self._running: dict[Future[Reply], tuple[Case, str | None, float]] = {}
        self._tools: Versions = {}

    def results(self, cases: Sequence[Case], rerun: bool) -> Iterator[CaseResult]:
        for case in cases:
            while len(self._running) >= self._workers.slots:
                yield from self._finished()
            try:
                shipment = self._packer.shipment(case)
            except InputError as error:
                yield self._failed(case, error)
                continue
            if not rerun and (figures := self._record.figures(case, shipment.digest, self._has)):
                yield replace(_passed(case, figures), unchanged=True)
                continue
            self._record.forget(case)
            future = self._workers.submit(shipment.parcel, measure, shipment.case)
            self._running[future] = case, shipment.digest, time.monotonic()
        while self._running:
            yield from self._finished()

    def _has(self, tools: Versions) -> bool:
        """Asks a worker, once for each tool: a cluster's are not this machine's."""
        if unknown := sorted(tools.keys() - self._tools.keys()):
            reply = self._workers.submit(Parcel(), versions, unknown).result()
            if reply.error:
                return False
            self._tools |= reply.value
        return tools.items() <= self._tools.items()

    def _finished(self) -> Iterator[CaseResult]:
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            (case, digest, start), reply = self._running.pop(future), future.result()
            if reply.error:
                result = self._failed(case, reply.error)
            else:
                figures, tools = reply.value
                self._record.keep(case, digest, figures, tools)
                result = _passed(case, figures)
            notes = (*reply.warnings, *result.notes)
            yield replace(result, notes=notes, seconds=time.monotonic() - start)

    def _failed(self, case: Case, error: HwgenError) -> CaseResult:
        _log.debug("%s failed.%s", case.name, "".join(getattr(error, "__notes__", ())))
        config = shlex.quote(str(self._record.configuration(case)))
        return CaseResult(
            name=case.name,
            model=case.model,
            status="failed" if isinstance(error, CheckError) else "error",
            figures={},
            problems=(str(error),),
            notes=(f"To repeat it: hwgen build --config {config}",),
        )


def _passed(case: Case, figures: Figures) -> CaseResult:
    return CaseResult(name=case.name, model=case.model, status="passed", figures=figures)


def _judged(
    result: CaseResult, case: Case, baseline: Mapping[str, float] | None, accept: bool
) -> CaseResult:
    if not result.passed:
        return result
    if not baseline:
        if accept:
            return replace(result, status="accepted")
        return replace(result, status="new", notes=(*result.notes, "It has no baseline."))
    behind, notes = compare(result.figures, baseline, case.tolerances)
    if accept and (behind or notes):
        return replace(result, status="accepted", notes=(*result.notes, *behind, *notes))
    return replace(
        result,
        status="behind" if behind else "passed",
        problems=tuple(behind),
        notes=(*result.notes, *notes),
    )
