"""What the lab can do with a test on this machine."""

from __future__ import annotations

from typing import NamedTuple

from gate.errors import GateError
from gate.lab.runners.catalog import preset_for
from gate.lab.runners.command import NO_COVERAGE
from gate.ledger.disk import LedgerFile
from gate.ledger.runners import runner_of
from gate.loans.lookup import project_for
from gate.testid import file_of, is_pytests, parse_id


class Reach(NamedTuple):
    runner: str = ""
    """The same for tests that one session can run."""
    obstacle: GateError | None = None
    """Why it cannot be run."""
    untraced: str | None = None
    """Why it has no coverage, and so no guards of the gate's and no proof."""


def reach_of(ledger_file: LedgerFile, test: str) -> Reach:
    table = runner_of(ledger_file.ledger.runners, test)
    if is_pytests(test) and not table:
        return Reach("pytest")
    try:
        if not parse_id(test).file and not table:
            raise GateError("its id names no file", "write it as path::name, and give the ledger a [[runner]] table")
        if not (ledger_file.root / file_of(test)).is_file():
            raise GateError(f"there is no file {file_of(test)}", "correct its path")
        project = project_for(ledger_file, test, ledger_file.root)
        if not (preset := preset_for(project, file_of(test))):
            raise GateError("it is not a test of pytest, Vitest, Jest or Go", "give the ledger a [[runner]] table")
    except GateError as error:
        return Reach(obstacle=error, untraced=str(error))
    return Reach(f"{preset.name} in {project.folder or './'}", None, NO_COVERAGE if project.table else None)
