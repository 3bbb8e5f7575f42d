"""`gate matrix`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gate.cli.check import Asked, conclude
from gate.cli.lab import A_MINUTE, lab_options, record_option, runs_option, scope_option
from gate.cli.options import Words, format_option, hide_progress, is_given, ledgers_option, show_as
from gate.defaults import RUNS
from gate.findings import Finding, Judgement, Verdict
from gate.judge import blocks, context_of
from gate.ledger.revisions import LedgerReader
from gate.text import count
from gate.vcs.change import Range, edits_for, read_change
from gate.vcs.repo import Repo

if TYPE_CHECKING:
    from gate.lab.session import Settings

OpenLab = Callable[[], "Settings"]


@click.command()
@click.argument("test", required=False)
@scope_option
@runs_option(RUNS, "How hard to look: runs alone, and random seeds.")
@record_option("Start from a failure in a JUnit report, or one that `pytest --quarantine-record` saved.")
@click.option("--changed", is_flag=True, help="Vet the tests that a change adds or edits. The budget is then 60 s.")
@click.option("--base", metavar="REF", help="With --changed: the target, as for `gate check`.")
@click.option("--head", metavar="REF", help="With --changed: vet this commit, not the working tree.")
@click.option("--staged", is_flag=True, help="With --changed: vet what is staged.")
@click.option("--warn-only", is_flag=True, help="With --changed: report errors, and exit 0.")
@ledgers_option
@lab_options(lazily=True)
@format_option("markdown", "github", "gitlab")
def matrix(
    test: str | None, scope: Words, runs: int, record: Path | None, changed: bool, settings: OpenLab, **given: Any
) -> None:
    """Find why a test is flaky.

    \b
    Example:
      gate matrix tests/test_fees.py::test_late_fee

    Runs it alone, after other tests, with pauses, and under other seeds and clocks, in copies of the working tree.
    Exits 0 with any verdict, and 2 if the test cannot be run. TEST may be left out if --from holds only one.

    It always searches afresh. `gate add`, `suggest` and `prove` reuse its answer for a week, while the files, the
    environment, --scope, --share and --timeout stay the same.

    With --changed, each test that the change adds or edits gets a short matrix, and is tried as a polluter of the rest.
    That exits 1 only for a flake that a command repeats.
    """
    asked = Asked(**given)
    if changed:
        if test or record or is_given("runs"):
            raise click.UsageError("--changed finds its own tests, and takes no TEST, --from or --runs.")
        conclude(asked, partial(_vet, settings, scope, bool(asked.head or asked.staged)))
    if not asked.is_plain or asked.form not in ("text", "json"):
        raise click.UsageError("--base, --head, --staged, --ledger, --warn-only and CI's formats need --changed.")
    # --changed often has no test to run, and then does without the lab.
    from gate.lab.diagnose.record import read_record
    from gate.loans.diagnoses import search_afresh
    from gate.output.matrix import as_data, as_text

    if test is None:
        if record is None:
            raise click.UsageError("Name the test.")
        test = read_record(record, None).test
    found, project = search_afresh(test, scope, runs, record, settings())
    show_as(asked.form, as_data(found, project), as_text(found, project))


def _vet(
    open_lab: OpenLab, scope: Words, is_off_disk: bool, repo: Repo, reader: LedgerReader, ranges: list[Range]
) -> Verdict:
    judgements = []
    for each in ranges:
        context = context_of(change := read_change(repo, each), reader, None, {}, needs_ledger=False)
        tests = {test: line for test, line in context.sources.written().items() if not context.listed.covering(test)}
        findings, summary = list[Finding](), f"No test to vet is added or edited, {each.label}."
        if tests:
            from gate.loans.changed import screen
            from gate.loans.study import scope_in

            settings = open_lab()
            settings = settings if is_given("budget") else settings._replace(budget=A_MINUTE)
            edits = (edits_for(change, change.head) or None) if is_off_disk else None
            findings, ran = screen(settings, context, tests, scope_in(repo.root, scope), edits)
            hide_progress()
            summary = f"Ran {ran:,} of {count(len(tests), 'added or edited test')}, {each.label}."
        judgements.append(Judgement(each.base, each.head, summary, tuple(findings), blocks(context, findings)))
    return Verdict(tuple(judgements))


diagnose_command = click.Command(
    "diagnose",
    callback=matrix.callback,
    params=matrix.params,
    help=str(matrix.help).replace("gate matrix", "gate diagnose"),
    short_help="Another name for `gate matrix`.",
)
