"""The ports and paths that a test uses, named alike in every process and every copy of the tree."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2, "shutil.rmtree": 1, "sqlite3.connect": 1}
_LISTS = ("os.listdir", "os.scandir")
EVENTS = {*_CHANGES, *_LISTS, "open", "socket.bind"}
_PRIVATE = re.compile(
    r"pytest-of-|__pycache__|\.pytest_cache|\.hypothesis|gate-neighbour|:memory:|^/(dev|proc)/|\.py$|site-packages"
)


class Resources:
    def __init__(self, root: Path) -> None:
        temporary = (
            os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
        )  # `tempfile` would remember its answer.
        self._folders = (f"{root}{os.sep}", ""), (f"{temporary}{os.sep}", "$TMPDIR/")

    def touched(self, event: str, arguments: tuple[Any, ...]) -> list[tuple[str, bool]]:
        """For one of the audit EVENTS: names such as `port 8080` or `data/cache.json`, and whether it alters them."""
        if event == "socket.bind" and isinstance(address := arguments[1], tuple):
            return [(f"port {address[1]}", True)] if address[1] else []
        paths = arguments[1:2] if event == "socket.bind" else arguments[: _CHANGES.get(event, 1)]
        alters = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)) if event == "open" else event not in _LISTS
        names = [self.name(path) for path in paths if path and isinstance(path, str | bytes | os.PathLike)]
        return [(name, alters) for name in names if not _PRIVATE.search(name)]

    def name(self, path: str | bytes | os.PathLike[str]) -> str:
        whole = os.path.abspath(os.fsdecode(path))
        folder, label = next(((folder, label) for folder, label in self._folders if whole.startswith(folder)), ("", ""))
        return label + whole[len(folder) :].replace(os.sep, "/")
