"""Runs a test command with the hooks inside its runners, and judges what they and its reports say of its tests.

Reports that were there before are told apart from those that it wrote, and none is deleted.
"""

from __future__ import annotations

import datetime
import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.forges.catalog import TOKEN_VARIABLES
from gate.junit.reader import cases_in, reports_below
from gate.lab.runners.catalog import FAMILIES
from gate.lab.shell import Step
from gate.ledger.disk import LedgerFile, top_of
from gate.muting.hooks import Hooked, Line
from gate.muting.terms import LEDGER_VARIABLE, RECHECK_VARIABLE, RUN_VARIABLE, Recheck, is_shard, recheck_seconds
from gate.muting.verdict import Invocation, MutedFailure, RunVerdict, asking, judge_run
from gate.text import some

_REMEDY = "make the command write its JUnit XML there; if it stopped early, its output says why"
_UNSEEN_REMEDY = (
    "if it stopped early, its output says why. A script must add to PYTHONPATH, NODE_OPTIONS and GOFLAGS, not"
    " overwrite them, and pytest must load plugins. For a container, or a runner that the gate has no hook for, make it"
    " write JUnit XML and name that with --junit"
)


class Finished(NamedTuple):
    """A run that has been judged, and what the store of runs needs of it."""

    verdict: RunVerdict
    reports: list[Path]
    """Those of the runners that no hook reached."""
    hooked: Hooked


def run_tests(
    run: Invocation,
    places: Sequence[str],
    ledgers: Sequence[LedgerFile],
    today: datetime.date,
    *,
    is_named: bool = False,
    keep_stdout_clear: bool = False,
) -> Finished:
    """Run the command. It must write a report in each place, which is a file, a folder or a glob pattern.

    With `is_named`, the one ledger is the user's choice, and holds in place of any that is nearer to a test.
    """
    seconds = recheck_seconds(os.environ)
    before = {report: _stamp(report) for place in places for report in _reports_at(place)}
    with tempfile.TemporaryDirectory(prefix="gate-run-") as folder:
        Path(folder, "ask.json").write_text(json.dumps(asking(ledgers, today)), "utf-8")
        env = {name: value for name, value in os.environ.items() if name not in TOKEN_VARIABLES}
        env |= {RUN_VARIABLE: folder, LEDGER_VARIABLE: str(ledgers[0].file) if is_named else ""}
        for family in FAMILIES:
            env |= family.hook(Path(folder), Step(env, run.command))
        code = _wait_for(run.command, env, keep_stdout_clear)
        hooked = Hooked(Path(folder))
    fresh, stale = _written(places, before, hooked, code)
    reports, unseen = hooked.split(fresh, (top_of(Path.cwd()) or Path.cwd()).resolve())

    if code == 1 and any(each.status == "regression" for each in hooked.rechecks):
        code = 0  # The hook failed the run for that regression, which the verdict has too.
    run = run._replace(code=code, is_shard=is_shard(os.environ), partial=hooked.partial, by_folder=hooked.by_folder)
    cases = chain(map(Line.case, hooked.lines), unseen, cases_in(reports) if reports else ())
    verdict = judge_run(ledgers, cases, today, sys.platform, run)
    verdict.rechecks = hooked.rechecks + ([] if run.signal else _rechecked(verdict.muted, seconds))
    verdict.warnings += [each for each in hooked.remarks if each not in verdict.errors + verdict.warnings]
    if stale:
        verdict.warnings.append(f"left out as stale, since this run did not write them: {some(stale)}")
    return Finished(verdict, reports, hooked)


def _written(
    places: Sequence[str], before: Mapping[Path, object], hooked: Hooked, code: int
) -> tuple[list[Path], list[str]]:
    """The reports that the command wrote, and the older ones beside them. Raises GateError if it wrote too little."""
    ended = f"was ended by signal {-code}" if code < 0 else f"exited {code}"
    if not hooked.reached_a_runner and not places:
        raise GateError(f"the command {ended}, and the gate saw none of its tests", _UNSEEN_REMEDY)
    had_nothing_to_do = hooked.partial and not hooked.lines
    fresh, stale = [], []
    for place in places:
        found = _reports_at(place)
        written = [report for report in found if _stamp(report) != before.get(report)]
        if not written and not had_nothing_to_do:
            left = "; what is there is stale, from an earlier run" if found else ""
            raise GateError(f"the command {ended} and wrote no report at {place}{left}", _REMEDY)
        fresh += [report for report in written if not (hooked.partial and _is_empty(report))]
        stale += [str(report) for report in sorted(set(found) - set(written))]
    return fresh, stale


def _rechecked(failures: Sequence[MutedFailure], seconds: float) -> list[Recheck]:
    if not failures or not seconds:
        return [failure.rechecked("unchecked", f"{RECHECK_VARIABLE} is 0") for failure in failures]
    from gate.muting.recheck import recheck  # It loads the rest of the lab.

    return recheck(failures, Path.cwd(), seconds)


def _is_empty(report: Path) -> bool:
    text = report.read_bytes()
    return b'tests="0"' in text and b"<testcase" not in text


def _reports_at(place: str) -> list[Path]:
    paths = [place] if Path(place).exists() else sorted(glob.glob(place, recursive=True))
    return [report for path in paths for report in reports_below(Path(path)) if report.exists()]


def _stamp(report: Path) -> tuple[int, ...]:
    """A value that changes when the file is written.

    It is compared with its earlier self and not with the clock, which a container or a file server may not share.
    """
    status = report.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino


def _wait_for(command: Sequence[str], env: Mapping[str, str], keep_stdout_clear: bool) -> int:
    program = shutil.which(command[0]) or command[0]  # On Windows, only this finds npx.cmd.
    received: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def note(number: int, _: object) -> None:
        received.append(number)
        # The terminal sends Ctrl-C to the command too, and a second one would cut its teardown short.
        if child and number != signal.SIGINT:
            child.send_signal(number)

    handlers = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        child = subprocess.Popen([program, *command[1:]], stdout=sys.stderr if keep_stdout_clear else None, env=env)
        if received:  # It came while the command was starting.
            child.terminate()
        code = child.wait()
    except OSError as error:
        remedy = "give the program and its arguments as separate words after --; for a shell line, use sh -c or cmd /c"
        raise GateError(f"cannot run {command[0]}: {error.strerror}", remedy) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return -received[0] if received else code
