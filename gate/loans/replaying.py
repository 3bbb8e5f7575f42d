"""Reruns quarantined tests, and writes down what happened."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError, Refusal
from gate.lab.bench import Bench, Settings
from gate.lab.matrix import diagnose
from gate.ledger.disk import Book, top_of
from gate.ledger.editing import add_replay
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.loans import conditions
from gate.loans.evidence import Count, from_reports, mixture, require_local, tally
from gate.loans.finding import index_of, project_for
from gate.vcs.repo import Repo

RUNS = 40


class Replayed(NamedTuple):
    """`error` is set, and nothing is written, if there is no evidence."""

    entry: Entry
    seen: Count
    diff: Sequence[str] = ()
    error: GateError | None = None


def replay(
    book: Book,
    entries: Sequence[Entry],
    reports: Sequence[Path],
    runs: int | None,
    settings: Settings,
    cwd: Path,
    today: datetime.date,
    *,
    dry_run: bool,
) -> Iterator[Replayed]:
    """Each row is written as soon as it is known, so that a later failure loses none."""
    commit = (
        top_of(book.root) and Repo(book.root).ask("rev-parse", "--short", "--verify", "--quiet", "HEAD")
    ) or "none"
    reported = from_reports(book, entries, reports) if reports else None
    for entry in entries:
        try:
            if reported is None:
                count = _here(book, entry, runs or max(RUNS, book.ledger.policy.min_replay_runs), settings, cwd)
            elif not (count := reported[entry.test]).runs:
                raise Refusal(
                    f"{entry.spelled} ran in none of the reports", "give the reports of the suite that runs it"
                )
            row = {"date": today, "commit": commit, "runs": count.runs, "failures": count.failures}
            yield Replayed(
                entry, count, _append(book, entry, row | {"seeds": None if reports else [settings.seed]}, dry_run)
            )
        except GateError as error:
            yield Replayed(entry, Count(), error=error)


def _append(book: Book, entry: Entry, row: dict[str, object], dry_run: bool) -> list[str]:
    known = {key: value for key, value in row.items() if value is not None}
    return save(book, lambda text, ledger: add_replay(text, index_of(ledger, entry.test), known), dry_run=dry_run)


def _here(book: Book, entry: Entry, runs: int, settings: Settings, cwd: Path) -> Count:
    require_local(entry)
    with Bench(project_for(book, entry.test, cwd), settings, [entry.test]) as bench:
        bench.require(entry.test)
        cause = conditions.failing(bench, entry)
        if cause is None:  # Runs alone would call every victim of pollution fixed.
            found = diagnose(bench, entry.test, cwd, runs=min(runs, RUNS))
            cause = found.cause.trial
            table = conditions.recorded(found, entry.folder, datetime.date.min)
            entry = replace(entry, attribution=found.cause.attribution, matrix=table)
            bench.renew_budget()
        trials = list(mixture(bench, entry, cause, math.ceil(runs / 2) if cause else runs))
        return tally(bench, entry, trials[-runs:])
