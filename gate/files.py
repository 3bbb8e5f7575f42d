"""Writing a user's file whole or not at all."""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from gate.errors import GateError

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_EXECUTABLE = stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH


def refuse_read_only(file: Path) -> None:
    """The system would not stop us: replacing a file takes only its folder's permission, and root may write to any."""
    if file.exists() and not (file.stat().st_mode & _WRITABLE and os.access(file, os.W_OK)):
        raise GateError(f"{file} is read-only", "it was left as it is; make it writable, and try again")


def write_whole(file: Path, content: bytes, *, executable: bool = False) -> None:
    """Write a draft beside the file, and rename it. A file that was there hands on its mode and its owner."""
    refuse_read_only(file)
    draft = file.with_name(f".{file.name}.tmp")
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as opened:
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        before = (file if file.exists() else draft).stat()
        draft.chmod(before.st_mode | (_EXECUTABLE if executable else 0))
        if sys.platform != "win32":
            with suppress(OSError):  # Only root may give a file away.
                os.chown(draft, before.st_uid, before.st_gid)
        draft.replace(file)
    except OSError as error:
        raise GateError(
            f"cannot write {file}: {error.strerror}", "it was left as it is; mend that, and try again"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
