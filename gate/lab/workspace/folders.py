"""Lists a folder that a test, or its user, may remove at any moment."""

from __future__ import annotations

import os


def entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []
