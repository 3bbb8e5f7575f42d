"""The project as seen from the current folder: its ledgers, and the test ids that can be typed there. Needs no git."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.ledger.model import MAX_BYTES, NAME, Entry, Ledger, relative_id
from gate.ledger.reading import read_ledger
from gate.testid import file_of, is_pytests, parse_id, with_head
from gate.text import command

USERS_FLAGS = ContextVar[Callable[[str], Sequence[str]]]("USERS_FLAGS", default=lambda verb: ())
"""Given a command's name, the flags of the running command that it should have too, such as `--scope=tests/unit`."""
_COPIES = frozenset(("node_modules", "site-packages", "build", "dist", "target"))


class LedgerFile(NamedTuple):
    """A ledger and its place. `root` is the top of the repository, which its ids and guards are relative to."""

    root: Path
    ledger: Ledger

    @property
    def file(self) -> Path:
        return self.root / self.ledger.path


def top_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def nearest(folder: Path) -> Path | None:
    """The closest ledger at or above a folder. The search stops at the top of the repository."""
    for above in (folder, *folder.parents):
        if (above / NAME).is_file():
            return above / NAME
        if (above / ".git").exists():
            break
    return None


def relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def load(file: Path) -> LedgerFile:
    root = top_of(file.parent) or file.parent
    with file.open("rb") as opened:
        return LedgerFile(root, read_ledger(opened.read(MAX_BYTES + 1), relative(file, root)))


def near_and_below(folder: Path) -> list[LedgerFile]:
    """The nearest ledger, and those in the folders below. Other repositories and installed packages are left out."""
    below = [folder / path for path in files_below(folder, {NAME}) if path != NAME]
    near = [find(folder)] if nearest(folder) or not below else []
    return [*near, *map(load, below)]


def files_below(folder: Path, named: Container[str] | None = None) -> Iterator[str]:
    """The paths of a project's own files, or of those with certain names, relative to the folder."""
    for at, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_own_folder(at, name))
        yield from (relative(Path(at, name), folder) for name in names if named is None or name in named)


def _is_own_folder(parent: str, name: str) -> bool:
    return not (name.startswith(".") or name in _COPIES or os.path.exists(os.path.join(parent, name, ".git")))


def why_shadowed(ledger_file: LedgerFile, entry: Entry) -> str | None:
    """Why an entry mutes nothing, if its test has a nearer ledger than this one."""
    folder = (ledger_file.root / file_of(entry.test)).parent
    if is_pytests(entry.test) and (near := nearest(folder)) and near != ledger_file.file:
        return f"its test has a nearer ledger, {relative(near, ledger_file.root)}"
    return None


def find(folder: Path, named: Path | None = None) -> LedgerFile:
    """The ledger that `--ledger` names, or else the nearest."""
    if named:
        file = Path(os.path.abspath(named / NAME if named.is_dir() else named))
        if not file.is_file():
            raise GateError(f"there is no ledger {named}", "check --ledger")
        return load(file)
    if found := nearest(folder):
        return load(found)
    raise GateError(f"there is no {NAME} in {folder} or above it", "run `gate init`, or name one with --ledger")


def path_in(typed: str) -> str:
    return file_of(typed.strip()).replace("\\", "/")


def file_nearby(typed: str, cwd: Path, *more: Path) -> Path | None:
    """The file of an id whose path is from here, from `more`, from the ledger or from the repository's top."""
    if os.path.isfile(here := os.path.abspath(os.path.join(cwd, path_in(typed)))):
        return Path(here)
    ledger = nearest(cwd)
    starts = filter(None, (*more, ledger.parent if ledger else None, top_of(cwd)))
    return next(filter(os.path.isfile, (Path(os.path.abspath(start / path_in(typed))) for start in starts)), None)


def file_by_any_ledger(typed: str, cwd: Path) -> Path | None:
    """The file of an id as some ledger of the repository spells it, if only one has such a file."""
    files = {Path(os.path.abspath(ledger.parent / path_in(typed))) for ledger in ledgers_around(cwd)}
    found = list(filter(os.path.isfile, files))
    return found[0] if len(found) == 1 else None


def ledgers_around(cwd: Path) -> list[Path]:
    """Every ledger of the repository that holds this folder."""
    top = top_of(cwd)
    return [top / path for path in files_below(top, {NAME})] if top else []


def as_typed(test: str, root: Path, folder: str = "") -> str:
    """An id from `root`, spelt so that the gate's commands take it in the current folder.

    It is spelt from `folder` where that works. So a test of `web/` is `src/a.test.ts::x` to a user who is in `web/`,
    and `web/src/a.test.ts::x` to one at the top.
    """
    cwd, spelled, file = Path.cwd(), relative_id(test, folder), root / file_of(test)
    if not (parse_id(test).file and cwd.is_relative_to(root)):
        return spelled
    if file_nearby(spelled, cwd) == (file if os.path.isfile(file) else None):
        return spelled
    return with_head(test, relative(file, cwd))


def gate_words(verb: str, test: str, *options: str, root: Path | None = None, folder: str = "") -> tuple[str, ...]:
    """The words of a command about a test, such as `gate release TEST`, that works in the current folder.

    It keeps the user's flags, except those that `options` set anew.
    """
    test = as_typed(test, root or _root_here(), folder)
    anew = {option.partition("=")[0] for option in options}
    options = (*(flag for flag in USERS_FLAGS.get()(verb) if flag.partition("=")[0] not in anew), *options)
    return ("gate", verb, *options, "--", test) if test.startswith("-") else ("gate", verb, test, *options)


def gate_command(verb: str, test: str, *options: str) -> str:
    """That command, to quote in a message."""
    return command(*gate_words(verb, test, *options))


def from_here(path: str) -> str:
    """A path from the repository's top, as an option takes it in the current folder."""
    return relative(_root_here() / path, Path.cwd())


def _root_here() -> Path:
    cwd = Path.cwd()
    return top_of(cwd) or (nearest(cwd) or cwd / NAME).parent
