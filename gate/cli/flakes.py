"""The commands for the store of CI's runs: `gate record` adds to it, and `gate flakes` reads it."""

from __future__ import annotations

import datetime
import re
from pathlib import Path
from typing import Any

import click

from gate.cli.options import PATH, format_option, is_given, show, show_as, show_json, today_option
from gate.errors import GateError
from gate.flakes import store
from gate.flakes.record import Given, record_run, runs_in
from gate.flakes.store import KEEP_DAYS, days_before
from gate.output.document import written
from gate.output.flakes import as_data, recording_data, recording_text, sections
from gate.report.flakes import Checkout, rank
from gate.text import some
from gate.vcs.repo import Repo

_TOP = 30
_UTC = datetime.timezone.utc
_fetch_option = click.option("--fetch", is_flag=True, help="First get the runs that the remote has.")
_remote_option = click.option("--remote", metavar="NAME", help="The remote that holds the runs. By default, origin.")


def time(value: str) -> datetime.datetime:
    """The type of an option that takes a moment."""
    try:
        if re.fullmatch(r"@?\d{9,11}(\.\d+)?", value.strip()):
            return datetime.datetime.fromtimestamp(float(value.strip().lstrip("@")), _UTC)
        moment = datetime.datetime.fromisoformat(re.sub("[zZ]$", "+00:00", value.strip()))
        return moment.replace(tzinfo=moment.tzinfo or _UTC).astimezone(_UTC)
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter("write it as 2031-03-10T14:30:00Z, or as seconds since 1970") from None


@click.command()
@click.argument("reports", nargs=-1, metavar="XML...", type=PATH)
@click.option("--commit", metavar="REV", help="The commit that was tested. By default the CI's, or HEAD.")
@click.option("--branch", metavar="NAME", help="Its branch. By default the CI's, or the one checked out.")
@click.option("--job", metavar="NAME", help="Give each leg of a matrix a name of its own. By default, the CI's.")
@click.option("--at", type=time, help="When the tests ran, in ISO 8601; in UTC if it has no zone. By default, now.")
@click.option("--platform", help="Where they ran, as `platforms` spells it. By default, the job's name tells, or here.")
@_fetch_option
@click.option("--push", is_flag=True, help="Share the runs with the remote. In CI, only a fork may fail to.")
@_remote_option
@click.option(
    "--keep-days",
    type=click.IntRange(1),
    metavar="N",
    help=f"Set how long the store keeps runs, for every job. A new store keeps {KEEP_DAYS} days.",
)
@today_option
@format_option()
def record(reports: tuple[Path, ...], today: datetime.date, form: str, **given: Any) -> None:
    """Store the outcomes of one test run, for `gate flakes`.

    \b
    Example:
      gate record reports/junit.xml --push

    The reports are of one run of one job. With no reports, only fetches or pushes. Exits 0 whatever the tests did.
    """
    if not (reports or given["fetch"] or given["push"]):
        raise click.UsageError("Name the run's JUnit reports.")
    origin = Given(*map(given.pop, Given._fields))
    done = record_run(Path.cwd(), reports, origin, today, **given)
    show_as(form, recording_data(done), recording_text(done))


@click.command()
@click.argument("reports", nargs=-1, metavar="[XML...]", type=PATH)
@_fetch_option
@_remote_option
@click.option("--job", "jobs", multiple=True, metavar="NAME", help="Use only this job's runs. May be repeated.")
@click.option("--days", type=click.IntRange(0), metavar="N", help="Use only the runs of the last N days.")
@click.option("--top", type=click.IntRange(1), metavar="N", help=f"List N tests. By default {_TOP}, and all in JSON.")
@today_option
@format_option("markdown")
def flakes(
    reports: tuple[Path, ...],
    fetch: bool,
    remote: str | None,
    jobs: tuple[str, ...],
    days: int | None,
    top: int | None,
    today: datetime.date,
    form: str,
) -> None:
    """Rank the flaky and broken tests in the recorded runs.

    \b
    Example:
      gate flakes --fetch --top 10

    It reads what `gate record` stored. Given JUnit reports, it uses those instead: each is one run, and all must be
    of the same code and job. Exits 0 whatever it finds.
    """
    cwd = Path.cwd()
    if reports:
        if fetch or jobs or days is not None:
            raise click.UsageError("--fetch, --job and --days are for the store, not for reports.")
        checkout = Checkout.around(cwd)
        ranking = rank(runs_in(reports, checkout.root), checkout, ordered=False)
    else:
        repo = Repo(cwd)
        keeper = store.Keeper(repo, remote, today) if fetch else None
        if keeper:
            keeper.fetch()
        files = store.here(repo).files
        if days is not None:
            files = store.since(files, days_before(today, days))
        runs, warnings = store.read(repo, files)
        warnings += keeper.warnings if keeper else []
        if is_given("today"):
            runs = [run for run in runs if run.origin.at.date() <= today]
        if unknown := set(jobs).difference(known := {run.origin.job for run in runs}):
            cause = f"no run of the job {min(unknown)} is recorded"
            raise GateError(cause, f"the jobs are {some(sorted(known), 10)}" if known else "give --fetch")
        runs = [run for run in runs if not jobs or run.origin.job in jobs]
        ranking = rank(runs, Checkout.around(cwd, repo), warnings)
    if form == "json":
        show_json(as_data(ranking, top))
    else:
        show(written(sections(ranking, top or _TOP), form))
