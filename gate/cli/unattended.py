"""What `gate add --flakiest` and `gate release --healed` share: their options' limits, output and exit code."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import click

from gate.cli.options import show, show_json
from gate.errors import GateError, Refusal
from gate.lab.session import Settings
from gate.loans.unattended import Attempt
from gate.output.loans import attempt_data, attempt_text


def refuse_beside(flag: str, given: dict[str, object]) -> None:
    """Refuses the options that are about one test."""
    if name := next((name for name, value in given.items() if value), None):
        raise click.UsageError(f"{flag} chooses the tests, so it takes no {name}.")


def show_attempts(attempts: Iterable[Attempt], settings: Settings, form: str, dry_run: bool, if_none: str) -> None:
    """Prints each as it ends. If all were refused it exits 1, or 2 if the gate could not tell for one."""
    made = []
    for attempt in attempts:
        made.append(attempt)
        settings.progress("", 0, None)
        if form != "json":
            show(attempt_text(attempt, form))
    errors = [each.outcome for each in made if isinstance(each.outcome, GateError)]
    if form == "json":
        show_json({"written": not dry_run and len(errors) < len(made), "attempts": list(map(attempt_data, made))})
    elif not made:
        show(f"{if_none}\n")
    elif dry_run:
        show("Dry run: no ledger is changed.")
    if errors and len(errors) == len(made):
        sys.exit(1 if all(isinstance(error, Refusal) for error in errors) else 2)
