"""The commands of a loan's life: `gate add`, `gate replay`, `gate extend`, `gate fix` and `gate release`."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from gate.cli.lab import A_MINUTE, all_option, loan_options, record_option, runs_option
from gate.cli.options import (
    Words,
    dry_run_option,
    format_option,
    hide_progress,
    ledger_option,
    listed_tests,
    pass_flags_on,
    show,
    show_as,
    show_json,
    today_option,
)
from gate.defaults import RUNS
from gate.errors import GateError, Refusal
from gate.lab.substitutes.ranking import Ranking
from gate.ledger.model import USUAL_DAYS
from gate.loans.add import NoSubstitute, Request, take_loan
from gate.loans.release import release_entry
from gate.loans.replay import REPLAY_RUNS, extend_entry, replay_entries
from gate.loans.study import OpenLedger, Options, Support, open_ledger, study_of
from gate.loans.unattended import Attempt, release_healed, take_flakiest
from gate.output.loans import (
    attempt_data,
    attempt_text,
    findings_text,
    loan_data,
    loan_text,
    mutant_data,
    mutants_text,
    ranking_text,
    replay_data,
    replays_text,
    written,
)
from gate.output.terminal import warning_lines
from gate.repair.fix import find_fix, verify_working_tree
from gate.text import count, printable


@click.command()
@click.argument("test", required=False)
@click.option(
    "--flakiest",
    type=click.IntRange(1),
    metavar="N",
    help="In place of TEST, take up to N loans on the worst recorded flakes that have none. Each obligation is "
    'drafted from a docstring or title, and starts with "Draft:". Exits 0 unless every flake is refused.',
)
@click.option("--obligation", metavar="TEXT", help="What the test promises, as a sentence about behaviour.")
@click.option("--substitute", multiple=True, metavar="ID", help="The stable test that stands in. May be repeated.")
@click.option(
    "--days",
    type=click.IntRange(0),
    metavar="N",
    help=f"The length of the loan. By default {USUAL_DAYS}, or `max_days` if that is less.",
)
@click.option("--attribution", metavar="CAUSE", help="The cause, in place of a search for it.")
@click.option("--guard", multiple=True, metavar="PATTERN", help="A guard. Coverage is not run. May be repeated.")
@click.option("--files", "whole_files", is_flag=True, help="Guard whole files, not definitions.")
@all_option
@click.option("--no-prove", is_flag=True, help="Do not prove the substitute. The entry says so.")
@click.option("--owner", help="Who answers for the loan.")
@click.option("--issue", help="Where the fix is tracked.")
@click.option("--note", help="Anything else that a reader should know.")
@click.option(
    "--action",
    type=click.Choice(["mute", "skip", "keep"]),
    help="With skip, the test is not run at all. With keep, its retry mark stays and nothing is muted.",
)
@click.option("--platform", multiple=True, metavar="NAME", help="Mute it only there, such as win32. May be repeated.")
@runs_option(RUNS, "As for `gate matrix`.")
@record_option("As for `gate matrix`.")
@loan_options(writes=True, patience=A_MINUTE)
@format_option("markdown")
def add(test: str | None, flakiest: int | None, options: Options, form: str, **given: Any) -> None:
    """Take a loan on a flaky test.

    \b
    Example:
      gate add tests/test_fees.py::test_late_fee --obligation "A late book costs 25 cents a day."

    Finds the cause, proposes guards, proves the substitute and writes the entry. Exits 1, and writes nothing, for a
    broken test or a substitute that cannot fail. On a terminal it asks for what is missing. Elsewhere, with no
    --substitute, it takes the best that it can prove.
    """
    request = Request(**given)
    if flakiest:
        terms = {f"--{key}": given[key] for key in ("obligation", "substitute", "attribution", "guard")}
        others = {"--no-prove": request.no_prove, "--from": request.record, "--ledger": options.ledger}
        _refuse_beside("--flakiest", {"TEST": test, **terms, **others})
        _show_attempts(take_flakiest(flakiest, request, options), options, form, "No recorded flake lacks a loan.")
        return
    if test is None or form == "markdown":
        raise click.UsageError("--format markdown is for --flakiest." if test else "Name the test, or give --flakiest.")
    ledger = open_ledger(test, options, may_be_new=True)
    test, choose = ledger.id_of(test), None
    ledger.expiry_after(request.days)  # Too long a loan is refused before any question.
    support = ledger.support_for(test)
    if sys.stdin.isatty():
        request, choose = _answered(request, support, ledger.policy.require), functools.partial(_choose, ledger)
    elif not request.obligation:
        raise click.UsageError("Give --obligation: what the test promises, as a sentence about behaviour.")
    elif not request.substitute and (request.no_prove or support.untraced):
        why = f" Here it can prove none: {support.untraced}." if support.untraced else ""
        how = f" To mend that, {support.obstacle.help}." if support.obstacle else ""
        raise click.UsageError(printable(f"Give --substitute. The gate picks only one that it can prove.{why}{how}"))
    try:
        loan = take_loan(ledger, test, request, choose)
    except NoSubstitute as refusal:
        loan, uncaught, notes = refusal.loan, refusal.ranking.uncaught, refusal.loan.notes + refusal.ranking.notes
        data = loan_data(loan, ledger, written=False) | {"uncaught": list(map(mutant_data, uncaught)), "notes": notes}
        wanted = mutants_text("a new test must catch", uncaught)
        show_as(form, data, *findings_text(loan, ledger), *wanted, *map(printable, notes))
        raise
    show_as(form, loan_data(loan, ledger, written=not ledger.dry_run), *loan_text(loan, test, ledger))


def _answered(request: Request, support: Support, required: tuple[str, ...]) -> Request:
    """Asks for what no step can find."""
    questions = {"obligation": "What does the test promise? One sentence about behaviour"}
    if support.obstacle:
        questions["attribution"] = "Why does it flake?"
    if support.untraced:
        questions["guard"] = "Which code does it protect? A path or a pattern"
    questions |= {key: f"The policy requires `{key}`" for key in ("owner", "issue", "note") if key in required}
    missing = {key: question for key, question in questions.items() if not getattr(request, key)}
    answers: dict[str, Any] = {key: click.prompt(question, err=True) for key, question in missing.items()}
    if "guard" in answers:
        answers["guard"] = [answers["guard"]]
    return request._replace(**answers)


def _choose(ledger: OpenLedger, ranking: Ranking | None, refusal: str | None) -> str:
    hide_progress()
    offered = ranking.candidates if ranking else []
    if refusal:
        click.echo(printable("refused: " + "; ".join(refusal.splitlines())), err=True)
    elif ranking:
        click.echo("\n".join(ranking_text(ranking, ledger.root, ledger.folder)), err=True)
    best = "1" if offered and offered[0].caught and not refusal else None
    question = "The substitute: a number or a test id" if offered else "The substitute"
    answer = click.prompt(question, best, err=True).strip()
    numbered = {str(number): each.test for number, each in enumerate(offered, 1)}
    return numbered.get(answer) or ledger.id_of(answer)


_reports_option = click.option(
    "--from",
    "reports",
    multiple=True,
    metavar="XML...",
    help="Take the counts from these JUnit reports or folders of them, and run nothing.",
)


def _test_and_reports(words: Words, reports: Words) -> tuple[str | None, list[Path]]:
    """Tell the test from the reports: `--from *.xml` gives the option one file, and leaves the rest as arguments."""
    more = [word for word in words if reports and (word.lower().endswith(".xml") or os.path.isdir(word))]
    tests = [word for word in words if word not in more]
    if len(tests) > 1:
        raise click.UsageError(f"Unexpected argument {tests[1]!r}. Name one test.")
    return next(iter(tests), None), [Path(each) for each in (*reports, *more)]


@click.command()
@click.argument("words", nargs=-1, shell_complete=listed_tests, metavar="[TEST]")
@_reports_option
@runs_option(None, f"For each entry. By default {REPLAY_RUNS}, or `min_replay_runs` if that is more.")
@loan_options(writes=True, new_seed=True)
@format_option()
def replay(words: Words, reports: Words, runs: int | None, options: Options, form: str) -> None:
    """Rerun quarantined tests and append the evidence.

    \b
    Example:
      gate replay tests/test_fees.py::test_late_fee --runs 50

    Half of the runs are under the conditions of the cause, and half under new seeds. With no TEST, replays every
    entry that can be run here. Exits 0 whatever the tests do, and 1 if no entry could be run.
    """
    test, files = _test_and_reports(words, reports)
    if reports and (options.scope or runs):
        raise click.UsageError("--from runs nothing, so it takes no --scope or --runs.")
    ledger = open_ledger(test, options)
    done = list(replay_entries(ledger, ledger.entries_for(test), files, runs))
    if test and done[0].error:
        raise done[0].error
    errors = [each.error for each in done if each.error]
    data = {"written": not ledger.dry_run and len(errors) < len(done), "replays": list(map(replay_data, done))}
    diff = [line for each in done for line in each.diff]
    show_as(form, data, *replays_text(done, ledger), *written(ledger.path, diff, ledger.dry_run))
    # An entry of another runner or platform is only passed over. A replay of nothing at all is a mistake.
    if not all(isinstance(error, Refusal) for error in errors):
        sys.exit(2)
    if errors and len(errors) == len(done):
        sys.exit(1)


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
    (entry,), expires = ledger.entries_for(test), ledger.expiry_after(days)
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
    hide_progress()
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
@loan_options(writes=True, budget=1800, new_seed=True)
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
    test, files = _test_and_reports(words, reports)
    if reports and (options.scope or deleted):
        raise click.UsageError("--from goes by reports, so it takes no --scope or --deleted.")
    if healed:
        others = {"--from": reports, "--scope": options.scope, "--deleted": deleted, "--unproven": unproven}
        _refuse_beside("--healed", {"TEST": test, **others, "--ledger": options.ledger})
        _show_attempts(release_healed(options), options, form, "No quarantined test looks healed.")
        return
    if test is None or form == "markdown":
        raise click.UsageError("--format markdown is for --healed." if test else "Name the test.")
    ledger, dry_run = open_ledger(test, options), options.dry_run
    (entry,) = ledger.entries_for(test)
    runs, summary, warnings, diff = release_entry(ledger, entry, files, deleted=deleted, unproven=unproven)
    data = {"test": entry.spelled, "written": not dry_run, "runs": runs, "summary": summary, "warnings": warnings}
    lines = [f"{'Would release' if dry_run else 'Released'} {entry.spelled}.", summary]
    show_as(form, data, *map(printable, lines), *warning_lines(warnings), *written(ledger.path, diff, dry_run))


def _refuse_beside(flag: str, given: dict[str, object]) -> None:
    """Refuses the options that are about one test, beside a flag that chooses the tests itself."""
    if name := next((name for name, value in given.items() if value), None):
        raise click.UsageError(f"{flag} chooses the tests, so it takes no {name}.")


def _show_attempts(attempts: Iterable[Attempt], options: Options, form: str, if_none: str) -> None:
    """Prints each as it ends. If all were refused it exits 1, or 2 if the gate could not tell for one."""
    made, dry_run = [], options.dry_run
    for attempt in attempts:
        made.append(attempt)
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
