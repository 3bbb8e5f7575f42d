"""Removes the control characters that XML forbids. Runners copy them from a test's message into their reports."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

_CHUNK = 1 << 20
_FORBIDDEN = bytes(byte for byte in range(32) if byte not in b"\t\n\r")
_MASK = bytes.maketrans(_FORBIDDEN, b"?" * len(_FORBIDDEN))
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_ESCAPE_REFERENCE = re.compile(rb"&#(?:x0*1[bB]|0*27);")
_FORBIDDEN_REFERENCE = re.compile(rb"&#(?:x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]));")
_OPEN_REFERENCE = re.compile(rb"&[#\w]*\Z")
_LONGEST_REFERENCE = 12


def cleaned(file: BinaryIO) -> Iterator[bytes]:
    """The file in chunks, with no colour codes, and with `?` for any other control character."""
    chunk = file.read(_CHUNK)
    is_utf16 = b"\0" in chunk[:4]  # There, such bytes are halves of ordinary characters.
    while chunk:
        if _OPEN_REFERENCE.search(chunk[-_LONGEST_REFERENCE:]):
            chunk += b"".join(islice(_through_semicolon(file), _LONGEST_REFERENCE))
        if not is_utf16:
            chunk = _COLOUR.sub(b"", _ESCAPE_REFERENCE.sub(b"\x1b", chunk))
            chunk = _FORBIDDEN_REFERENCE.sub(b"?", chunk).translate(_MASK)
        yield chunk
        chunk = file.read(_CHUNK)


def _through_semicolon(file: BinaryIO) -> Iterator[bytes]:
    while byte := file.read(1):
        yield byte
        if byte == b";":
            return
