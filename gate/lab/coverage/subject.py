"""Which definitions a test seems to be about, going by names alone."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import NamedTuple


class Subject(NamedTuple):
    """A test's file, and the words of its code."""

    file: str
    words: Collection[str]

    def signs(self, path: str, definition: str) -> int:
        """One if the test names the definition, and one if the files go together, as `test_tls.py` and `tls.py` do."""
        stem = re.escape(PurePosixPath(path).stem.strip("_"))
        is_its_file = re.search(rf"(^|[_.]){stem}([_.]|$)", PurePosixPath(self.file).stem)
        return bool(is_its_file) + (definition.rpartition(".")[2] in self.words)
