"""A quick look at an edit to a Python test file, so that the audit parses few of them. In doubt, it says no."""

from __future__ import annotations

import re
from functools import lru_cache

from gate.rules.context.new_marks import may_have_marks

# A piece is a top-level statement, a method, or a decorator of either.
_PIECE = re.compile(rb"\n\n*(?=[^\s)\]}#]|    (?:@|def |async def ))")
_TEST = re.compile(rb"(?:    )?(?:async )?def test\w*")
_CLASS_LEVEL = re.compile(rb"\n {1,4}[^\s)#]")
_CALLS_A_TEST = re.compile(rb"test\w*\s*\(")
_REACHES_NO_OTHER = tuple(
    indent + start for indent in (b"", b"    ") for start in (b"def test", b"@pytest.mark.", b"@unittest.")
)
_BOUND = re.compile(rb"(?:def|as) (\w+)|\b(\w+)(?::.*)? *=")


def is_plain_edit(old: bytes, new: bytes, *, may_add: bool) -> bool:
    """Whether it only rewrites or adds tests that no mark can reach, so that every test is as awake as it was."""
    before, after = _pieces(old), _pieces(new)
    edited = _edited_tests(before, after, may_add)
    if edited is None or not all(map(_is_plain_test, edited)):
        return False
    # A helper, a fixture or an alias can skip a test that only names it.
    rest = b"\n".join([piece for piece in after if not piece.startswith(_REACHES_NO_OTHER)])
    if not may_have_marks(".py", rest):
        return True
    bound = {name for names in _BOUND.findall(rest) for name in names}
    return bound.isdisjoint(re.findall(rb"\w+", b" ".join(edited)))


@lru_cache(maxsize=256)  # One edit's new version is the next one's old.
def _pieces(content: bytes) -> list[bytes]:
    return _PIECE.split(content.rstrip())


def _edited_tests(before: list[bytes], after: list[bytes], may_add: bool) -> list[bytes] | None:
    """Both versions of each test that differs. None if anything else does, or if a test is gone or has moved."""
    edited = []
    at = 0
    for number, piece in enumerate(after):
        was = before[at] if at < len(before) else b""
        if piece != was:
            if not (name := _name(piece)):
                return None
            edited.append(piece)
            if name != _name(was):
                takes_a_decorator = after[number - 1].lstrip().startswith(b"@")
                ends_a_class = was.startswith(b" ") and not piece.startswith(b" ")
                if not may_add or takes_a_decorator or ends_a_class:
                    return None
                continue
            edited.append(was)
        at += 1
    return edited if at == len(before) else None


def _name(piece: bytes) -> bytes:
    found = _TEST.match(piece)
    return found[0] if found else b""


def _is_plain_test(piece: bytes) -> bool:
    return not (
        may_have_marks(".py", piece)
        or _CALLS_A_TEST.search(piece, len(_name(piece)))
        or (piece.startswith(b" ") and _CLASS_LEVEL.search(piece))
    )
