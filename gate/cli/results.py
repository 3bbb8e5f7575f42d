"""The commands that judge a run of the suite against the ledger: `gate results` and `gate run`."""

from __future__ import annotations

import datetime
import sys
from pathlib import Path

import click

from gate.cli.options import PATH, format_option, ledger_option, show, show_as, show_json, today_option
from gate.errors import GateError
from gate.junit.reader import cases_in
from gate.ledger import disk
from gate.muting.timeline import TimelineBuilder
from gate.muting.verdict import Invocation, RunVerdict, judge_run
from gate.output.results import as_data, as_html, as_text, timeline_data, timeline_text

_tests_failed_option = click.option(
    "--tests-failed-code",
    "tests_failed",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="An exit code that means only that tests failed, so that a muted failure excuses it. May be repeated.",
)


@click.command()
@click.argument("reports", nargs=-1, required=True, metavar="XML...", type=PATH)
@click.option(
    "--platform", default=sys.platform, help="Where the tests ran, as `platforms` spells it. By default, here."
)
@click.option(
    "--exit-code",
    type=int,
    default=0,
    metavar="N",
    help="The runner's. A muted failure excuses 1, even if a crash caused it too.",
)
@_tests_failed_option
@click.option("--timeline", is_flag=True, help="Also lay the suites out in time. `--format html` implies it.")
@ledger_option
@today_option
@format_option("html")
def results(
    reports: tuple[Path, ...],
    platform: str,
    exit_code: int,
    tests_failed: tuple[int, ...],
    timeline: bool,
    ledger: Path | None,
    today: datetime.date,
    form: str,
) -> None:
    """Judge any runner's JUnit reports against the ledger.

    \b
    Example:
      gate results reports/junit.xml --exit-code 1

    Exits 0 if only quarantined tests failed and their substitutes passed, 1 otherwise, and 2 if a report is missing,
    empty or cut off. A folder stands for the reports in it.
    """
    recorder, cases = TimelineBuilder(), cases_in(reports)
    watched = recorder.watching(cases) if timeline or form == "html" else cases
    ran = Invocation(exit_code, tests_failed, is_vouched_for=True)
    judged = judge_run(_ledgers(ledger), watched, today, platform, ran)
    _add_history(judged)
    why = "`gate results` runs no tests, so it cannot tell a regression from the flake as `gate run` does"
    judged.rechecks = [failure.rechecked("unchecked", why) for failure in judged.muted]
    if form == "json":
        show_json(as_data(judged) | ({"timeline": timeline_data(recorder.timeline())} if timeline else {}))
    elif form == "html":
        show(as_html(judged, recorder.timeline()))
    else:
        show((f"{timeline_text(recorder.timeline())}\n\n" if timeline else "") + as_text(judged))
    sys.exit(0 if judged.ok else 1)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--junit",
    "places",
    multiple=True,
    metavar="PATH",
    help="Where a runner with no hook writes its JUnit XML: a file, a folder or a quoted pattern. May be repeated.",
)
@_tests_failed_option
@click.option("--record", is_flag=True, help="Also store the run's outcomes, as `gate record` does.")
@click.option("--job", metavar="NAME", help="With --record: the job's name. By default, the CI's.")
@click.option("--push", is_flag=True, help="With --record: share the runs. A CI job that cannot exits 2.")
@ledger_option
@today_option
@format_option()
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def run(
    places: tuple[str, ...],
    tests_failed: tuple[int, ...],
    record: bool,
    job: str | None,
    push: bool,
    ledger: Path | None,
    today: datetime.date,
    form: str,
    command: tuple[str, ...],
) -> None:
    """Run a test command with the quarantined tests' failures muted.

    \b
    Example:
      gate run -- pytest

    pytest, Vitest, Jest, Playwright and Go are muted from inside. Any other runner needs --junit.

    Exits 0 if only quarantined tests failed, each is still the flake and its substitutes passed, 1 otherwise, and 2 if
    the gate saw none of the tests. A report that an earlier run left is never judged.
    """
    if (job or push) and not record:
        raise click.UsageError("--job and --push need --record.")
    from gate.muting.running import run_tests  # It loads git's library, which `gate results` does without.

    ran = Invocation(tests_failed=tests_failed, command=command)
    judged, reports, hooked = run_tests(
        ran, places, _ledgers(ledger), today, is_named=bool(ledger), keep_stdout_clear=form == "json"
    )
    _add_history(judged)
    unshared = None
    if record:
        from gate.flakes.record import Given, NotShared, record_run

        seen = [hooked.as_report()] if hooked.lines else []
        try:
            done = record_run(Path.cwd(), reports, Given(job=job), today, push=push, seen=seen)
            judged.warnings.extend(done.warnings)
        except NotShared as error:
            unshared = error
        except GateError as error:  # A store that cannot be used does not change the tests' verdict.
            judged.warnings.append(f"the run was not {'shared' if push else 'recorded'}: {error}; {error.help}")
    if unshared and not judged.ok:
        judged.warnings.append(f"{unshared}; {unshared.help}")
    show_as(form, as_data(judged), as_text(judged))
    if unshared and judged.ok:
        raise unshared
    sys.exit(0 if judged.ok else 1)


def _ledgers(named: Path | None) -> list[disk.LedgerFile]:
    return [disk.find(Path.cwd(), named)] if named else disk.near_and_below(Path.cwd())


def _add_history(judged: RunVerdict) -> None:
    """Add what the recorded runs say of each failure. That never changes the verdict."""
    if not judged.failures:
        return
    from gate.flakes.history import history_in

    try:
        if history := history_in(Path.cwd()):
            judged.history = history.remarks({each.test for each in judged.failures})
    except GateError as error:
        judged.warnings.append(f"{error}; {error.help}")
