"""Finds why a test is flaky, and keeps the answer in git's folder for the next command on the same tree.

`gate matrix` may take minutes to find a race. `gate add` then asks the same `Inquiry`, and has that answer at once.
A kept diagnosis shows how a test once failed, never that it is fixed. So replays and releases do not come here.
"""

from __future__ import annotations

import datetime
import hashlib
import json
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from gate.defaults import RUNS
from gate.errors import GateError
from gate.evidence.failure import Failure
from gate.files import write_whole
from gate.flakes.history import history_in
from gate.lab.causes import BROKEN, NONDETERMINISTIC, UNCONFIRMED, UNREPRODUCED
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.record import Recorded, read_record
from gate.lab.diagnose.search import diagnose, with_command
from gate.lab.project import Project
from gate.lab.python import python_for
from gate.lab.recorded import matrix_table, spelled_from
from gate.lab.runners.catalog import locate
from gate.lab.session import Session, Settings
from gate.lab.trial import with_own_file
from gate.ledger.disk import top_of
from gate.ledger.model import NAME
from gate.loans.study import Study, scope_in
from gate.secrets import mask_data, mask_id
from gate.vcs.repo import Repo

_KEPT_SECONDS = 7 * 24 * 3600
_UNEXPLAINED = (NONDETERMINISTIC.name, UNREPRODUCED.name, UNCONFIRMED.name)
_OF_THE_SHELL = (
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|(COLOR)?TERM(INFO)?|.*_(COLORS?|SESSION|SESSION_ID)"
    r"|(TERM|ITERM|TMUX|SSH|XDG_SESSION|DBUS_SESSION)(_.*)?"
)
"""Variables that differ from one terminal or command to the next."""
_NO_INPUT = {".git", "__pycache__", NAME}


class Answer(NamedTuple):
    """What a loan needs of a diagnosis, as plain data that can be stored."""

    attribution: str
    summary: str
    first_move: str
    message: str
    detail: str
    matrix: dict[str, Any]
    """`[quarantine.matrix]` for a ledger at the repository's top."""
    never_passed: bool
    effort: dict[str, float]
    """How hard the search was allowed to look."""
    seed: int
    record: str
    """Identifies the failure from CI that the search started from, if there was one."""
    note: str = ""
    """If it was kept by an earlier command, a sentence that tells the user so."""

    @property
    def is_explained(self) -> bool:
        return self.attribution not in _UNEXPLAINED

    def given_to(self, study: Study) -> Study:
        """The study with this cause in its entry, dated today, and with its paths spelt from the entry's ledger."""
        matrix = spelled_from(study.entry.folder, self.matrix | {"date": study.ledger.today})
        return study.with_terms(attribution=self.attribution, matrix=matrix)


@dataclass
class Inquiry:
    """The question of why a test is flaky on this tree, and how hard a search for the answer may look."""

    session: Session
    test: str
    scope: tuple[str, ...]
    runs: int = RUNS
    recorded: Recorded | None = None
    seconds: float = math.inf

    def answer(self) -> Answer:
        """The answer that is kept, or else that of a new search, which is then kept.

        A kept answer that names no cause is used only if this search would look no harder, and with the same seed.
        """
        session, kept = self.session, self.kept()
        if kept and (not self.recorded or kept.record == _digest(self.recorded)):
            is_harder = any(amount > kept.effort[name] for name, amount in self._effort().items())
            if kept.is_explained or not (is_harder or kept.seed != session.settings.seed):
                return kept
        found = diagnose(
            session, self.test, scope=self.scope, runs=self.runs, recorded=self.recorded, seconds=self.seconds
        )
        if found.explanation.cause not in (NONDETERMINISTIC, UNREPRODUCED) and not _never_passed(found):
            found = with_command(session, found, Path.cwd())  # A cause is a fact only once a plain command shows it.
        return self.keep(found)

    def keep(self, found: Diagnosis) -> Answer:
        """Stores a diagnosis, unless it names no cause and the kept one does.

        Nor is one stored if the test never passed: that may be mended outside the tree, by starting a database.
        """
        answer = Answer(
            attribution=found.attribution,
            summary=found.summary,
            first_move=found.first_move,
            message=found.message,
            detail=found.failure.detail if found.failure else "",
            matrix=matrix_table(found, "", datetime.date.min, self.scope) | {"date": None},
            never_passed=_never_passed(found),
            effort=self._effort(),
            seed=self.session.settings.seed,
            record=_digest(self.recorded),
        )
        file, kept = self._file, self.kept()
        if file and not answer.never_passed and (answer.is_explained or not (kept and kept.is_explained)):
            content = mask_data(answer._asdict())
            with suppress(OSError, GateError):  # git's folder may be read-only, which only costs a later search.
                file.parent.mkdir(exist_ok=True)
                write_whole(file, json.dumps({"verdict": content, "digest": _digest(content)}).encode())
                for old in filter(_is_old, file.parent.iterdir()):
                    old.unlink()
        return answer

    def kept(self) -> Answer | None:
        """The answer of an earlier command. None if its file is missing, old or damaged."""
        file = self._file
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            if file and not _is_old(file):
                stored = json.loads(file.read_bytes())
                if stored["digest"] == _digest(stored["verdict"]):
                    kept = Answer(**stored["verdict"])
                    note = f"Reused the diagnosis ({kept.attribution}) that an earlier command made on this tree."
                    return kept._replace(note=f"{note} `gate matrix` always searches afresh.")
        return None

    def _effort(self) -> dict[str, float]:
        settings = self.session.settings
        seconds = min(self.seconds, settings.budget)
        return {"runs": self.runs, "seconds": seconds, "delay": settings.max_delay, "jobs": settings.jobs}

    @cached_property
    def _file(self) -> Path | None:
        """Where the answer is kept. Its name is a digest of all that could change it. None outside a git repository."""
        project, settings = self.session.project, self.session.settings
        if not (settings.lab and top_of(project.root)):
            return None
        try:
            folder = Repo(project.root).git_dir / "gate-diagnoses"
        except GateError:  # `gate matrix` needs no git.
            return None
        python = python_for(project.root, project.root / project.folder)
        inputs = [
            (mask_id(self.test), sorted(with_own_file(self.scope, self.test)), project.folder, project.table),
            (settings.timeout, settings.fork, sorted(settings.share)),
            mask_data(sorted(each for each in os.environ.items() if not re.fullmatch(_OF_THE_SHELL, each[0]))),
            (version("quarantine-gate"), python.executable, python.version),
            sorted(each.name for site in python.sites for each in Path(site).glob("*.dist-info")),
            sorted(_contents(settings.lab.snapshot(project.root, settings.share), project.root)),
        ]
        return folder / f"{_digest(inputs)}.json"


def search_afresh(
    typed: str, scope: tuple[str, ...], runs: int, record: Path | None, settings: Settings
) -> tuple[Diagnosis, Project]:
    """`gate matrix`, which needs no ledger. It looks for the failure in `record`, or else for CI's usual one."""
    project, test = locate(typed, Path.cwd())
    recorded = read_record(record, test, project) if record else None
    wanted, note = (None, "") if record else _failure_in_ci(project, test)
    others = scope_in(project.root, scope)
    with Session(project, settings, [test]) as session:
        found = diagnose(session, test, scope=others, runs=runs, recorded=recorded, wanted=wanted)
        found = with_command(session, replace(found, notes=(*found.notes, note)) if note else found, Path.cwd())
        Inquiry(session, found.test, others, runs, recorded).keep(found)
    return found, project


def _failure_in_ci(project: Project, test: str) -> tuple[Failure | None, str]:
    """The failure to look for, and a note. A store that cannot be read does not hold the search up."""
    try:
        history = history_in(project.root)
        return history.usual_failure(test, project.folder) if history else (None, "")
    except GateError as error:
        return None, f"The recorded runs were not used: {error}."


def with_kept_cause(session: Session, study: Study) -> tuple[Study, str]:
    """An entry that records no failure takes on the kept cause, if there is one. The note then says so."""
    kept = None if study.entry.matrix.get("failures") else Inquiry(session, study.entry.test, study.scope).kept()
    return (kept.given_to(study), kept.note) if kept and kept.is_explained else (study, "")


def _never_passed(found: Diagnosis) -> bool:
    always_failed = bool(found.message) and all(cell.failures == cell.runs for cell in found.cells.values())
    return always_failed or found.explanation.cause is BROKEN


def _is_old(file: Path) -> bool:
    return file.stat().st_mtime < time.time() - _KEPT_SECONDS


def _contents(snapshot: dict[str, tuple[str, str]], root: Path) -> Iterator[tuple[str, str]]:
    """The files that the trials see, whether git tracks them or not, and where their links lead."""
    for name, (kind, source) in snapshot.items():
        parts = name.split("/")
        if parts[:2] == ["tree", root.name] and _NO_INPUT.isdisjoint(parts[2:]):
            if kind == "file":
                yield name, hashlib.sha256(Path(source).read_bytes()).hexdigest()
            elif kind == "link":
                yield name, source


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()
