"""`gate release`."""

from __future__ import annotations

from pathlib import Path

import click

from gate.cli.lab import lab_options, recorded_scope_option, scope_in
from gate.cli.options import (
    dry_run_option,
    format_option,
    ledger_option,
    listed_tests,
    reports_option,
    show,
    show_json,
    split_reports,
)
from gate.lab.project import Project
from gate.lab.session import Settings
from gate.loans.lookup import entries_for, ledger_file_for
from gate.loans.release import release_entry
from gate.output.loans import written
from gate.text import printable


@click.command()
@click.argument("words", nargs=-1, shell_complete=listed_tests, metavar="TEST")
@reports_option
@recorded_scope_option
@click.option("--deleted", is_flag=True, help="The test was deleted on purpose, so there is nothing to run.")
@click.option(
    "--unproven", is_flag=True, help="Release a test that was never seen to fail, though nothing near it changed."
)
@dry_run_option
@ledger_option
@lab_options(budget=1800, seed=None)
@format_option()
def release(
    words: tuple[str, ...],
    reports: tuple[str, ...],
    scope: tuple[str, ...],
    deleted: bool,
    unproven: bool,
    dry_run: bool,
    ledger: Path | None,
    settings: Settings,
    form: str,
) -> None:
    """Remove an entry once its test is shown to be fixed.

    Reruns the recorded cause often enough to see the recorded failure rate with 95% confidence. Exits 1, and writes
    nothing, while the test still fails or is still frozen.
    """
    cwd = Path.cwd()
    test, files = split_reports(words, reports)
    if test is None:
        raise click.UsageError("Name the test.")
    if files and deleted:
        raise click.UsageError("--deleted and --from exclude each other.")
    if files and scope:
        raise click.UsageError("--scope and --from exclude each other.")
    ledger_file = ledger_file_for(test, cwd, ledger)
    scope = scope_in(Project(ledger_file.root), scope)
    (entry,) = entries_for(ledger_file, test, cwd)
    runs, summary, diff, warnings = release_entry(
        ledger_file, entry, files, settings, cwd, deleted=deleted, unproven=unproven, scope=scope, dry_run=dry_run
    )
    settings.progress("", 0, None)
    if form == "json":
        show_json(
            {"test": entry.spelled, "written": not dry_run, "runs": runs, "summary": summary, "warnings": warnings}
        )
    else:
        done = printable(f"{'Would release' if dry_run else 'Released'} {entry.spelled}.")
        show(
            "\n".join(
                [
                    done,
                    printable(summary),
                    *(f"warning: {printable(each)}" for each in warnings),
                    *written(ledger_file.ledger.path, diff, dry_run),
                ]
            )
        )
