"""What merging two edits of one text file would give. It is done here, since git would take a process for each."""

from __future__ import annotations

from difflib import SequenceMatcher


def merged_text(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The text with both edits applied. None if they overlap or adjoin, which git calls a conflict."""
    lines = base.splitlines()
    edits = {
        (start, end, tuple(side[first:last]))
        for side in (ours.splitlines(), theirs.splitlines())
        for kind, start, end, first, last in SequenceMatcher(None, lines, side).get_opcodes()
        if kind != "equal"
    }
    merged: list[bytes] = []
    done = -1
    for start, end, new in sorted(edits):
        if start <= done:
            return None
        merged += (*lines[max(done, 0) : start], *new)
        done = end
    return b"\n".join([*merged, *lines[max(done, 0) :], b""])
