"""The lab's temporary folder, and the copies of the working tree in it."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gate.lab.processes import Interrupts
from gate.lab.project import Project
from gate.lab.workspace.copy import Workspace, remove_tree
from gate.lab.workspace.layout import survey, with_edits, without_links
from gate.lab.workspace.outside import Outside

# For each path, a git mode and the content that it gets in every copy. None deletes it.
Edits = Mapping[str, tuple[str, bytes] | None]


class Workspaces:
    """What a runner needs to run tests safely: copies of the tree, the record of writes outside them, and Ctrl-C."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.outside = Outside()
        self.interrupts = Interrupts()
        self._numbers = itertools.count()
        self._home: Path | None = None

    def open(self, shared: Sequence[Path], edits: Edits, warn: Callable[[str], None]) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="gate-")).resolve()
        layout = survey(self.project.root, shared, self._home)
        if edits:
            layout = with_edits(layout, self.project.root, edits, self._home / "edits")
        self._layout = without_links(layout, self._home, warn)

    def new(self) -> Workspace:
        assert self._home
        return Workspace(self._home / str(next(self._numbers)), self.project.root, self._layout)

    def close(self) -> None:
        if self._home:
            remove_tree(self._home)
