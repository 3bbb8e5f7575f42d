"""`gate triage`."""

from __future__ import annotations

from pathlib import Path

import click

from gate.cli.lab import lab_options, runs_option, scope_option
from gate.cli.options import Words, format_option, ledgers_option, show, show_json
from gate.evidence.stats import LEAST
from gate.judge import reader_of
from gate.lab.session import Settings
from gate.loans import triage as old_marks
from gate.output.triage import Asked, as_data, as_text
from gate.vcs.repo import Repo


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@scope_option
@runs_option(old_marks.RUNS, f"The most runs of one test alone. It takes {LEAST} to say that one passes.")
@ledgers_option
@lab_options()
@format_option()
def triage(paths: Words, scope: Words, runs: int, ledgers: tuple[Path, ...], settings: Settings, form: str) -> None:
    """Find which old skips and retries are still needed.

    \b
    Example:
      gate triage tests

    Runs each marked test that no entry or exemption covers, with its mark lifted, in copies of the working tree. Each
    passes, is flaky, is broken or stays untested. A skip that does not say that the test is flaky is lifted only if you
    name the test. A PATH is a folder, a file or a test, and is also the default for --scope. Changes no file, and
    exits 0 whatever the tests do. After Ctrl-C, it prints what it has.
    """
    cwd = Path.cwd().resolve()
    repo = Repo(cwd)
    results, interrupt = old_marks.triage(repo, reader_of(repo, ledgers), paths, scope, runs, settings)
    asked = Asked(repo.root, cwd, settings.budget)
    if form == "json":
        show_json({**as_data(results, asked), "interrupted": interrupt is not None})
    else:
        show(as_text(results, asked))
    if interrupt:
        settings.warn("It was interrupted, so these are only the results so far.")
        raise interrupt
