"""Where a runner's tests live, and how their ids are spelt there."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gate.ledger.disk import as_typed
from gate.ledger.model import RunnerTable, relative_id


class Project(NamedTuple):
    """Where some tests live. `root` is what a trial copies, and ids are relative to it.

    The runner starts in `folder`: `web/` for tests that are run from there, and "" for the root.
    """

    root: Path
    folder: str = ""
    table: RunnerTable | None = None
    """The ledger's `[[runner]]` for these tests, if it has one."""
    words: tuple[str, ...] = ()
    """The runner's command line, in a run that the trials are to repeat."""

    def shown(self, test: str) -> str:
        """An id for a message, which the user can give to another command."""
        return as_typed(test, self.root, self.folder)

    def for_runner(self, test: str) -> str:
        """An id as its runner spells it."""
        return relative_id(test, self.folder)
