"""`gate replay`."""

from __future__ import annotations

import datetime
import sys
from pathlib import Path

import click

from gate.cli.lab import lab_options
from gate.cli.options import (
    dry_run_option,
    format_option,
    ledger_option,
    reports_option,
    show,
    show_json,
    split_reports,
    today_option,
)
from gate.errors import Refusal
from gate.lab.bench import Settings
from gate.loans import replaying
from gate.loans.finding import book_for, entries_for
from gate.output.loans import written
from gate.output.tables import columns
from gate.text import command, printable


@click.command()
@click.argument("words", nargs=-1, metavar="[TEST]")
@reports_option
@click.option(
    "--runs",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help=f"For each entry. By default {replaying.RUNS}, or `min_replay_runs` if that is more.",
)
@dry_run_option
@ledger_option
@today_option
@lab_options(seed=None)
@format_option()
def replay(
    words: tuple[str, ...],
    reports: tuple[str, ...],
    runs: int | None,
    dry_run: bool,
    ledger: Path | None,
    today: datetime.date,
    settings: Settings,
    form: str,
) -> None:
    """Rerun quarantined tests and append the evidence.

    Half of the runs are under the conditions of the cause, and half under new seeds. With no TEST, replays every
    entry that can be run here. Exits 0 whatever the tests do.
    """
    cwd = Path.cwd()
    test, files = split_reports(words, reports)
    book = book_for(test, cwd, ledger)
    done = list(
        replaying.replay(book, entries_for(book, test, cwd), files, runs, settings, cwd, today, dry_run=dry_run)
    )
    settings.progress("", 0, None)
    if test and done[0].error:
        raise done[0].error
    if form == "json":
        rows = [
            {"test": each.entry.spelled, "runs": each.seen.runs, "failures": each.seen.failures}
            | {
                "verdict": "not replayed" if each.error else each.seen.verdict,
                "reason": each.error and str(each.error),
            }
            for each in done
        ]
        show_json({"written": not dry_run, "replays": rows})
    else:
        diff = [line for each in done for line in each.diff]
        show(
            "\n".join([*_as_text(done, book.ledger.policy.min_replay_runs), *written(book.ledger.path, diff, dry_run)])
        )
    errors = [each.error for each in done if each.error]
    sys.exit(
        2
        if any(not isinstance(error, Refusal) for error in errors)
        else int(bool(files) and len(errors) == len(done) > 0)
    )


def _as_text(done: list[replaying.Replayed], least: int) -> list[str]:
    counted = [each for each in done if not each.error]
    rows = [
        (each.seen.verdict, f"{each.seen.failures:,} of {each.seen.runs:,}", each.entry.spelled) for each in counted
    ]
    lines = columns(("Verdict", "Failed", "Test"), rows) if rows else [] if done else ["The ledger has no entries."]
    for entry, count, _, error in done:
        if error:
            lines.append(printable(f"Not replayed: {error}; {error.help}."))
        elif not count.failures:
            lines.append(printable(f"To end its loan, run {command('gate', 'release', entry.test)}."))
        elif count.failures == count.runs:
            lines.append(printable(f"{entry.spelled} is broken, not flaky, and its entry hides that: {count.message}"))
        if 0 < count.runs < least:
            lines.append(printable(f"An extension of {entry.spelled} needs a replay of {least:,} runs."))
    return lines
