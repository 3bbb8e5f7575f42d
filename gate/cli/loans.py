"""The commands for a loan that is running: `gate replay`, `gate extend`, `gate fix` and `gate release`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from gate.cli.lab import A_MINUTE, Words, loan_options, runs_option
from gate.cli.options import (
    dry_run_option,
    format_option,
    ledger_option,
    listed_tests,
    pass_flags_on,
    show,
    show_as,
    show_json,
    today_option,
)
from gate.errors import GateError, Refusal
from gate.evidence.observation import Tally
from gate.ledger.typed import gate_command
from gate.loans.release import release_entry
from gate.loans.replay import RUNS, Replayed, ending, extend_entry, replay_entries
from gate.loans.study import OpenLedger, Options, open_ledger, study_of
from gate.loans.unattended import Attempt, release_healed
from gate.output.loans import attempt_data, attempt_text, written
from gate.output.terminal import columns, warning_lines
from gate.repair.fix import find_fix, verify_working_tree
from gate.text import count, printable, sentence

_reports_option = click.option(
    "--from",
    "reports",
    multiple=True,
    metavar="XML...",
    help="Take the counts from these JUnit reports or folders of them, and run nothing.",
)


def _test_and_reports(words: Words, reports: Words, **excluded: object) -> tuple[str | None, list[Path]]:
    """Tell the test from the reports: `--from *.xml` gives the option one file, and leaves the rest as arguments.

    `excluded` has the values of the options that make no sense beside `--from`.
    """
    more = [word for word in words if reports and (word.lower().endswith(".xml") or os.path.isdir(word))]
    tests = [word for word in words if word not in more]
    if len(tests) > 1:
        raise click.UsageError(f"Unexpected argument {tests[1]!r}. Name one test.")
    for name, value in excluded.items():
        if reports and value:
            raise click.UsageError(f"--{name} and --from exclude each other.")
    return next(iter(tests), None), [Path(each) for each in (*reports, *more)]


@click.command()
@click.argument("words", nargs=-1, shell_complete=listed_tests, metavar="[TEST]")
@_reports_option
@runs_option(None, f"For each entry. By default {RUNS}, or `min_replay_runs` if that is more.")
@loan_options(writes=True, seed=None)
@format_option()
def replay(words: Words, reports: Words, runs: int | None, options: Options, form: str) -> None:
    """Rerun quarantined tests and append the evidence.

    \b
    Example:
      gate replay tests/test_fees.py::test_late_fee --runs 50

    Half of the runs are under the conditions of the cause, and half under new seeds. With no TEST, replays every
    entry that can be run here. Exits 0 whatever the tests do, and 1 if no entry could be run.
    """
    test, files = _test_and_reports(words, reports, scope=options.scope, runs=runs)
    ledger = open_ledger(test, options)
    done = list(replay_entries(ledger, ledger.entries_for(test), files, runs))
    options.settings.progress("", 0, None)
    if test and done[0].error:
        raise done[0].error
    errors = [each.error for each in done if each.error]
    data = {"written": not ledger.dry_run and len(errors) < len(done), "replays": list(map(_replay_data, done))}
    diff = [line for each in done for line in each.diff]
    show_as(form, data, *_replay_lines(done, ledger), *written(ledger.path, diff, ledger.dry_run))
    # An entry of another runner or platform is only passed over. A replay of nothing at all is a mistake.
    if not all(isinstance(error, Refusal) for error in errors):
        sys.exit(2)
    if errors and len(errors) == len(done):
        sys.exit(1)


def _verdict(seen: Tally) -> str:
    return "still flakes" if seen.is_flaky else "always fails" if seen.failures else "looks fixed"


def _replay_data(done: Replayed) -> dict[str, object]:
    return {
        "test": done.entry.spelled,
        "runs": done.seen.runs,
        "failures": done.seen.failures,
        "verdict": "not replayed" if done.error else _verdict(done.seen),
        "reason": str(done.error) if done.error else None,
        **({"source": "history"} if done.from_history else {}),
    }


def _replay_lines(done: list[Replayed], ledger: OpenLedger) -> list[str]:
    least = ledger.policy.min_replay_runs
    if not done:
        return ["The ledger has no entries."]
    rows = [
        (_verdict(seen), f"{seen.failures:,} of {seen.runs:,}", entry.spelled) for entry, seen, *_ in done if seen.runs
    ]
    notes = []
    for entry, seen, _, error, from_history in done:
        if from_history:
            notes.append(f"The count of {entry.spelled} is from CI's recorded runs.")
        if error:
            notes.append(sentence(f"Not replayed: {' '.join(str(error).split())}; {error.help}"))
        elif not seen.failures:
            unmark = "remove its retry mark and " if entry.action == "keep" else ""
            reports = ", with --from and CI's reports" if ledger.why_not_here(entry) and not from_history else ""
            notes.append(f"To end its loan, {unmark}run {gate_command('release', entry.test)}{reports}.")
        elif seen.is_broken:
            hidden = "no retry will help" if entry.action == "keep" else "its entry hides that"
            notes.append(f"{entry.spelled} is broken, not flaky, and {hidden}. {seen.message}".rstrip())
        if 0 < seen.runs < least:
            notes.append(f"An extension of {entry.spelled} needs a replay of {least:,} runs.")
    return [*(columns(("Verdict", "Failed", "Test"), rows) if rows else ()), *map(printable, notes)]


@click.command()
@click.argument("test", shell_complete=listed_tests)
@click.option("--days", type=click.IntRange(0), required=True, metavar="N", help="Counted from today.")
@dry_run_option
@ledger_option
@today_option
@format_option()
def extend(test: str, days: int, form: str, **given: Any) -> None:
    """Move an entry's expiry, on fresh evidence.

    \b
    Example:
      gate extend tests/test_fees.py::test_late_fee --days 7

    Exits 1, and writes nothing, without a recent `gate replay` of enough runs.
    """
    pass_flags_on()
    ledger = open_ledger(test, Options(**given))
    (entry,), expires = ledger.entries_for(test), ending(ledger, days)
    row, diff = extend_entry(ledger, entry, expires)
    data = {"test": entry.spelled, "written": not ledger.dry_run, "expires": expires, "evidence": row._asdict()}
    lines = [
        f"The loan on {entry.spelled} {'would hold' if ledger.dry_run else 'now holds'} through {expires}.",
        f"On {row.date} it failed {row.failures:,} of {count(row.runs, 'run')}.",
    ]
    show_as(form, data, *map(printable, lines), *written(ledger.path, diff, ledger.dry_run))


@click.command()
@click.argument("test", shell_complete=listed_tests)
@click.option("--write", is_flag=True, help="Apply the patch to the working tree.")
@click.option(
    "--model-command",
    metavar="CMD",
    help="If the gate has no patch, pipe the diagnosis and the code to this shell command, which prints a unified "
    "diff. It is told why one was refused, and asked three times at most.",
)
@click.option(
    "--verify", is_flag=True, help="Judge your own fix: what is uncommitted, or else the branch since its merge base."
)
@loan_options(budget=1800, patience=A_MINUTE)
@format_option()
def fix(test: str, write: bool, model_command: str | None, verify: bool, options: Options, form: str) -> None:
    """Print a verified patch for a flaky test.

    \b
    Example:
      gate fix tests/test_fees.py::test_late_fee --write

    The test has to fail without the patch, and with it meet what `gate release` asks and catch the same mutants. No
    other test may break or be weakened. Exits 1, and changes nothing, if there is no such patch. TEST needs no entry.
    """
    if verify and (write or model_command):
        raise click.UsageError("--verify excludes --write and --model-command.")
    study = study_of(test, options)
    done = verify_working_tree(study) if verify else find_fix(study, model_command, write)
    options.settings.progress("", 0, None)
    text = done.diff.decode(errors="replace")
    if form == "json":
        show_json({"test": study.entry.spelled, "written": write, **done._asdict(), "diff": text})
        return
    # A file or `git apply` gets the exact bytes, and nothing else.
    readable = "".join(f"{printable(line.expandtabs(4))}\n" for line in text.splitlines())
    click.echo(readable if sys.stdout.isatty() else done.diff, nl=False)
    what = "The working tree" if verify else "The patch was applied. It" if write else "This patch"
    lines = [f"{what} fixes {study.entry.spelled} ({done.attribution}).", *done.observed]
    click.echo("\n".join([*map(printable, lines), *warning_lines(done.warnings)]), err=not verify)


@click.command()
@click.argument("words", nargs=-1, shell_complete=listed_tests, metavar="TEST")
@_reports_option
@click.option(
    "--healed",
    is_flag=True,
    help="In place of TEST, try each entry of every ledger whose last replay had no failure, or that looks healed in "
    "the recorded runs. Exits 0 unless every one is refused.",
)
@click.option("--deleted", is_flag=True, help="The test was deleted on purpose, so there is nothing to run.")
@click.option("--unproven", is_flag=True, help="Release a test on clean runs, though no edit near it looks like a fix.")
@loan_options(writes=True, budget=1800, seed=None)
@format_option("markdown")
def release(
    words: Words, reports: Words, healed: bool, deleted: bool, unproven: bool, options: Options, form: str
) -> None:
    """Remove an entry once its test is shown to be fixed.

    \b
    Example:
      gate release tests/test_fees.py::test_late_fee

    Reruns the test under its recorded cause, until so many runs have passed that luck is unlikely. Exits 1, and writes
    nothing, while the test still fails or is still marked.
    """
    test, files = _test_and_reports(words, reports, scope=options.scope, deleted=deleted)
    if healed:
        others = {"--from": reports, "--scope": options.scope, "--deleted": deleted, "--unproven": unproven}
        refuse_beside("--healed", {"TEST": test, **others, "--ledger": options.ledger})
        show_attempts(release_healed(options), options, form, "No quarantined test looks healed.")
        return
    if test is None or form == "markdown":
        raise click.UsageError("--format markdown is for --healed." if test else "Name the test.")
    ledger, dry_run = open_ledger(test, options), options.dry_run
    (entry,) = ledger.entries_for(test)
    runs, summary, warnings, diff = release_entry(ledger, entry, files, deleted=deleted, unproven=unproven)
    options.settings.progress("", 0, None)
    data = {"test": entry.spelled, "written": not dry_run, "runs": runs, "summary": summary, "warnings": warnings}
    lines = [f"{'Would release' if dry_run else 'Released'} {entry.spelled}.", summary]
    show_as(form, data, *map(printable, lines), *warning_lines(warnings), *written(ledger.path, diff, dry_run))


def refuse_beside(flag: str, given: dict[str, object]) -> None:
    """Refuses the options that are about one test, beside a flag that chooses the tests itself."""
    if name := next((name for name, value in given.items() if value), None):
        raise click.UsageError(f"{flag} chooses the tests, so it takes no {name}.")


def show_attempts(attempts: Iterable[Attempt], options: Options, form: str, if_none: str) -> None:
    """Prints each as it ends. If all were refused it exits 1, or 2 if the gate could not tell for one."""
    made, dry_run = [], options.dry_run
    for attempt in attempts:
        made.append(attempt)
        options.settings.progress("", 0, None)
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
