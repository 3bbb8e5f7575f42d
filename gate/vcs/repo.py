"""Running git. Only GitPython's command runner is used: its object API misreads several kinds of repository."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gate.errors import GateError

OBJECT_ID = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")

_BATCH = 60  # requests that fit in the smallest pipe, so that writing them never waits for us to read
_CACHE_BYTES = 32 << 20
# No index refresh, and no local replacement refs that the remote would not see.
_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
_OLDEST_GIT = (2, 31)  # the first to read settings from GIT_CONFIG_COUNT, which is how a token reaches it
_WHERE = ("rev-parse", "--is-shallow-repository", "--show-cdup", "--absolute-git-dir")
_NO_GIT = ("git was not found", "install git and put it on PATH")


class GitFailed(GateError):
    def __init__(self, subcommand: str, status: int, stderr: str) -> None:
        super().__init__(f"git {subcommand} failed: {stderr.strip()}", "mend what git reports, then try again")
        self.status = status
        self.stderr = stderr


class Repo:
    """The repository that holds a folder. `root` is the top of its working tree."""

    def __init__(self, folder: Path) -> None:
        try:
            from git import Git, GitCommandNotFound  # slow, and raises when there is no git to run
        except ImportError as error:
            raise GateError(*_NO_GIT) from error
        if not folder.is_dir():
            raise GateError(f"{folder} is not a folder", "name a folder inside a git repository")
        self._git = Git
        self.root = folder.resolve()
        self._env = _READ_ONLY | _hook_location(self.root)
        self._expected: dict[tuple[str, ...], Any] = {}
        try:
            self.expect(*_WHERE)
            if (version := Git().version_info) < _OLDEST_GIT:
                found, needed = (".".join(map(str, each)) for each in (version, _OLDEST_GIT))
                raise GateError(f"git {found} is too old: the gate needs {needed} or later", "put a newer git on PATH")
            answer = self.text(*_WHERE)
        except GitCommandNotFound as error:  # GIT_PYTHON_REFRESH lets the import pass
            raise GateError(*_NO_GIT) from error
        except GitFailed as error:
            if "not a git repository" in error.stderr:
                raise GateError(f"{self.root} is not in a git repository", "run this inside one") from error
            raise
        shallow, *up, git_dir = answer.split("\n", 2)
        self.shallow = shallow == "true"
        self.root = self.root.joinpath(*up).resolve()
        self.git_dir = Path(git_dir)
        self.objects = Objects(partial(_start, Git(self.root), self._env, "cat-file", "--batch"))
        self.listings: dict[str, Mapping[str, str]] = {}  # see change.tree_at

    @cached_property
    def config(self) -> Mapping[str, str]:
        """The last value of each of git's settings."""
        settings = (setting.partition("\n") for setting in self.fields("config", "--list", "-z"))
        return {key: value if has_value else "true" for key, has_value, value in settings}

    def set_environment(self, env: Mapping[str, str]) -> None:
        """Give variables to every later git process."""
        self._env.update(env)
        self._expected.clear()
        self.objects.close()

    def expect(self, *args: str) -> None:
        """Start a query now, so that git works while we do. The next `run` with these arguments takes its answer."""
        self._expected[args] = _start(self._git(self.root), self._env, *args)

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Git's whole output. Names that are not UTF-8 survive as surrogates."""
        process = None if env else self._expected.pop(args, None)
        process = process or _start(self._git(self.root), {**self._env, **(env or {})}, *args)
        out, err = process.communicate(stdin)
        if process.returncode:
            raise GitFailed(args[0], process.returncode, str(err, "utf-8", "surrogateescape"))
        return str(out, "utf-8", "surrogateescape")

    def text(self, *args: str) -> str:
        return self.run(*args).removesuffix("\n")

    def fields(self, *args: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return self.run(*args).split("\0")[:-1]

    def ask(self, *args: str) -> str | None:
        """The answer to a query whose exit status 1 means "there is none"."""
        try:
            return self.text(*args)
        except GitFailed as error:
            if error.status == 1:
                return None
            raise

    def cut_off(self, commits: Sequence[str], base: str | None = None) -> set[str]:
        """The commits behind these, and above the base, whose parents a shallow clone hides."""
        if not self.shallow:
            return set()
        ends = self.run("rev-list", "--max-parents=0", *commits, *([f"^{base}"] if base else []), "--").split()
        return set(filter(self.objects.parents, ends))

    def relative(self, path: Path) -> str:
        """A path on disk, as git names it."""
        try:
            return (path.parent.resolve() / path.name).relative_to(self.root).as_posix()
        except ValueError:
            raise GateError(f"{path} is outside the repository {self.root}", "name a path inside it") from None


def _start(runner: Any, env: Mapping[str, str], *args: str) -> Any:
    """Starts git with pipes on all three streams. The process is ended when the result is dropped."""
    program = runner.GIT_PYTHON_GIT_EXECUTABLE or "git"
    return runner.execute([program, *args], as_process=True, istream=subprocess.PIPE, env=env)


def _hook_location(folder: Path) -> dict[str, str]:
    """The variables that keep git pointed at the right tree inside a hook.

    Hooks in a linked worktree get GIT_DIR alone, which makes git take any current folder for the top.
    """
    if "GIT_DIR" not in os.environ:
        return {}
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    work_tree = os.environ.get("GIT_WORK_TREE") or top
    location = {"GIT_DIR": os.path.abspath(os.environ["GIT_DIR"])}
    return location | ({"GIT_WORK_TREE": os.path.abspath(work_tree)} if work_tree else {})


def is_null(object_id: str) -> bool:
    return not object_id.strip("0")


def blob_id(content: bytes, *, sha256: bool) -> str:
    stored = b"blob %d\0%s" % (len(content), content)
    return hashlib.new("sha256" if sha256 else "sha1", stored, usedforsecurity=False).hexdigest()


class Objects:
    """Git's objects, read by full id through one long-lived `git cat-file --batch`.

    A name that a user typed can end that process, so those go to `rev-parse`.
    """

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start
        self._process: Any = None
        self._cache: dict[str, bytes] = {}
        self._room = _CACHE_BYTES

    def close(self) -> None:
        self._process = None

    def commit(self, oid: str) -> str | None:
        """The commit that an id stands for, if this clone has it."""
        if not OBJECT_ID.fullmatch(oid) or is_null(oid):
            return None
        self._request([oid + "^{commit}"])
        return self._answer(_CACHE_BYTES)[0]

    def parents(self, commit: str) -> list[str]:
        """The parents that a commit names, even where a shallow clone hides them."""
        headers = (self.read(commit, _CACHE_BYTES) or b"").partition(b"\n\n")[0]
        return [line[7:].decode() for line in headers.split(b"\n") if line.startswith(b"parent ")]

    def read(self, oid: str, limit: int) -> bytes | None:
        """An object's content, or None if it is longer than the limit."""
        if oid in self._cache:
            return self._cache[oid] if len(self._cache[oid]) <= limit else None
        self._request([oid])
        found, content = self._answer(limit)
        if found is None:
            raise GateError(f"git object {oid} is missing", "run `git fsck` to see what is damaged, or clone again")
        return content

    def hold(self, content: bytes) -> str:
        """An id by which `read` gives this content. Nothing is written."""
        self._cache[oid := blob_id(content, sha256=False)] = content
        return oid

    def prefetch(self, oids: Iterable[str]) -> None:
        """Read many objects in few round trips, for as long as the cache has room."""
        wanted = list(set(oids) - self._cache.keys())
        for start in range(0, len(wanted), _BATCH):
            self._request(batch := wanted[start : start + _BATCH])
            for _ in batch:
                self._answer(_CACHE_BYTES)
                if self._process is None:
                    break
            if self._room <= 0:
                return

    def _request(self, names: list[str]) -> None:
        self._process = self._process or self._start()
        with suppress(BrokenPipeError):  # reading the answer reports why git ended
            self._process.stdin.write("".join(f"{name}\n" for name in names).encode())
            self._process.stdin.flush()

    def _answer(self, limit: int) -> tuple[str | None, bytes | None]:
        """The next object's id, which is None if it is missing, and its content, which is None if it is too long."""
        match self._process.stdout.readline().split():
            case [_, _]:
                return None, None
            case [oid, _, size] if int(size) > limit:
                self.close()  # Starting git again is quicker than reading past a huge object.
                return oid.decode(), None
            case [oid, _, size]:
                content = self._process.stdout.read(int(size))
                if self._process.stdout.read(1):  # The line end that follows a whole object.
                    if self._room > 0:
                        self._room -= len(content)
                        self._cache[oid.decode()] = content
                    return oid.decode(), content
        reason = str(self._process.communicate()[1], "utf-8", "surrogateescape").strip()
        self.close()
        raise GateError(f"git cat-file failed: {reason}", "mend what git reports, then try again")
