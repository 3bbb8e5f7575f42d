"""Git's object store, read through one long-lived `git cat-file --batch`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from gate.errors import GateError

OBJECT_ID = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")

_BATCH = 60  # requests that fit in the smallest pipe, so that writing them never waits for us to read
_CACHE_BYTES = 32 << 20


def is_null(object_id: str) -> bool:
    return not object_id.strip("0")


def object_id(kind: str, content: bytes, *, sha256: bool) -> str:
    import hashlib  # seldom needed

    stored = b"%s %d\0%s" % (kind.encode(), len(content), content)
    return hashlib.new("sha256" if sha256 else "sha1", stored, usedforsecurity=False).hexdigest()


class Objects:
    """Reads objects by full id. A name that a user typed can end git's process, so those go to `rev-parse`."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start
        self._process: Any = None
        self._unread = 0
        self._cache: dict[str, bytes] = {}
        self._room = _CACHE_BYTES

    def close(self) -> None:
        self._process, self._unread = None, 0

    def commit(self, oid: str) -> str | None:
        """The commit that an id stands for, if this clone has it."""
        if not OBJECT_ID.fullmatch(oid) or is_null(oid):
            return None
        self._request([oid + "^{commit}"])
        header = self._header()
        return header[0] if header else None

    def parents(self, commit: str) -> list[str]:
        """The parents that a commit names, even where a shallow clone hides them."""
        headers = (self.read(commit, _CACHE_BYTES) or b"").partition(b"\n\n")[0]
        return [line[7:].decode() for line in headers.split(b"\n") if line.startswith(b"parent ")]

    def read(self, oid: str, limit: int) -> bytes | None:
        """An object's content, or None if it is longer than the limit."""
        if oid in self._cache:
            return self._cache[oid] if len(self._cache[oid]) <= limit else None
        self._request([oid])
        header = self._header()
        if header is None:
            raise GateError(f"git object {oid} is missing", "run `git fsck` to see what is damaged, or clone again")
        return self._body(*header) if header[1] <= limit else None

    def prefetch(self, oids: Iterable[str]) -> None:
        """Read many objects in few round trips, for as long as the cache has room."""
        wanted = list(set(oids) - self._cache.keys())
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            self._request(batch)
            for _ in batch:
                header = self._header()
                if header and header[1] <= self._room:
                    self._body(*header)

    def _request(self, names: list[str]) -> None:
        self._process = self._process or self._start()
        self._skip_unread()
        with suppress(BrokenPipeError):  # reading the answer reports why git ended
            self._process.stdin.write("".join(f"{name}\n" for name in names).encode())
            self._process.stdin.flush()

    def _header(self) -> tuple[str, int] | None:
        self._skip_unread()
        line = self._process.stdout.readline()
        if not line:
            raise self._ended()
        oid, *kind_and_size = line.decode().split()
        if len(kind_and_size) != 2:
            return None
        size = int(kind_and_size[1])
        self._unread = size + 1
        return oid, size

    def _body(self, oid: str, size: int) -> bytes:
        content = self._take(size)
        if size <= self._room:
            self._room -= size
            self._cache[oid] = content
        return content

    def _skip_unread(self) -> None:
        # Left until the next request, so that refusing a huge object takes no time.
        while self._unread:
            self._take(min(self._unread, 1 << 20))

    def _take(self, size: int) -> bytes:
        content: bytes = self._process.stdout.read(size)
        if len(content) < size:
            raise self._ended()
        self._unread -= size
        return content

    def _ended(self) -> GateError:
        reason = str(self._process.communicate()[1], "utf-8", "surrogateescape").strip()
        self.close()
        return GateError(f"git cat-file failed: {reason}", "mend what git reports, then try again")
