"""Turns the JUnit reports of one run into a recorded run. No message or output is kept: they may hold secrets."""

from __future__ import annotations

import datetime
import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.evidence.failure import Failure, Place, failure_in
from gate.flakes import store
from gate.flakes.jobs import lost_in
from gate.flakes.run import (
    COMMIT,
    EDITED,
    FAILED,
    FAILURES,
    MAX_TEXT,
    MUTED,
    PASSED,
    RETRIED,
    XFAILED,
    Origin,
    SuiteRun,
    laid_out,
    plain_link,
    ungrouped,
)
from gate.forges.catalog import current_forge
from gate.forges.forge import RunFacts
from gate.junit.cases import JUnitCase
from gate.junit.keys import key_of
from gate.junit.reader import JUnitReport, distinct_reports, reports_in
from gate.junit.reruns import flaked
from gate.languages.catalog import PYTHON
from gate.ledger.revisions import ledgers_on_disk
from gate.secrets import mask, masker
from gate.testid import is_source_path
from gate.vcs.refs import HEADS, USUAL_DEFAULTS, Refs
from gate.vcs.repo import Repo

_OTHER_DEFAULTS = ("trunk", "develop")
"""For a clone that does not know its default branch."""
_PLATFORMS = {"win32": "windows|win32|win64|win", "darwin": "macos|darwin|osx|mac", "linux": "linux|ubuntu"}
_MAX_COMMIT_BYTES = 1 << 20
_HEADERS = re.compile(rb"tree (\w+)\n(?:parent (\w+)\n)?(?:(?:.+\n)*?committer .*> (\d{1,18}) )?")
_MAX_DESCRIBED = 200
_WORST_LAST = (FAILURES + PASSED)[::-1]
# A message may start with any word, a secret too, so only one that is shaped like an exception's name is a type.
_TYPE = re.compile(r"(?:[A-Z][A-Za-z]{0,60})?(?:Error|Exception|Failure|Failed|Timeout|Expired|Warning|Exit)")
_FRAME = re.compile(r"(?<![\w./\\-])([\w./\\-]{1,300}\.\w{1,6}):(\d{1,9})\b")
_UNKNOWN = datetime.datetime.min.replace(tzinfo=datetime.timezone.utc)


class Given(NamedTuple):
    """What the user said about a run."""

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    at: datetime.datetime | None = None
    platform: str | None = None


class NotShared(GateError):
    """A job that the forge would let push has shared nothing."""


class Recording(NamedTuple):
    """What `gate record` did. `origin` is None if there were no reports, and the store was only fetched or pushed."""

    origin: Origin | None = None
    tests: int = 0
    failures: int = 0
    new: bool = False
    pushed: bool = False
    dropped: int = 0
    warnings: Sequence[str] = ()


def record_run(
    folder: Path,
    reports: Sequence[Path],
    given: Given,
    today: datetime.date,
    *,
    fetch: bool = False,
    push: bool = False,
    remote: str | None = None,
    keep_days: int | None = None,
    seen: Sequence[JUnitReport] = (),
) -> Recording:
    """Add the run that wrote these reports to the store of the repository around `folder`, and share it if asked.

    `seen` is what the hooks of `gate run` saw of the same run.
    """
    repo, forge = Repo(folder), current_forge(os.environ)
    facts = forge.facts() if forge else RunFacts()
    keeper, done, warnings = store.Keeper(repo, remote, today, keep_days), Recording(), []
    outcomes = read_outcomes(reports, repo.root, seen) if reports or seen else None
    pushes, unfetched = push and not facts.is_fork, None
    if fetch or (pushes and outcomes):  # The run can then share a roster with earlier ones.
        try:
            keeper.fetch()
        except GateError as error:
            unfetched = error  # It waits until the run is safe in this clone.
    if outcomes:
        origin, letters = _origin(repo, reports, given, facts, today), outcomes.letters
        # A run that is recorded twice gets one name. `--at` tells apart two reports that hold no time.
        when = given.at.isoformat() if given.at and not outcomes.is_dated else ""
        name = store.run_file("\n".join((outcomes.digest, origin.commit, origin.branch, origin.job, when)))
        is_new = keeper.add(name, partial(laid_out, origin, letters, outcomes.failures, lost=outcomes.lost))
        done = Recording(origin, len(letters), sum(letter != PASSED for letter in letters.values()), is_new)
    if unfetched and not pushes:  # A push fetches again.
        raise unfetched
    if pushes:
        try:
            done = done._replace(pushed=keeper.push())
        except GateError as error:
            if forge:  # It is no fork's job, and nobody reads the log of one that passed.
                remedy = f"{forge.push_access}; or {error.help or 'leave out --push'}"
                raise NotShared(f"the runs were not shared: {error}", remedy) from error
            if not isinstance(error, store.NotPushed):
                raise
            warnings.append(f"cannot push the runs, as is usual in a fork's job or with a read-only token: {error}")
    elif push:
        warnings.append("a fork's job cannot push, so the run is recorded only in this clone")
    return done._replace(dropped=len(keeper.dropped), warnings=[*keeper.warnings, *warnings])


def _origin(repo: Repo, reports: Sequence[Path], given: Given, facts: RunFacts, today: datetime.date) -> Origin:
    """Where and when the run took place: by the user's word, or else by the CI's, or else by the checkout's."""
    refs = Refs(repo)
    named = given.commit or facts.commit
    found = refs.find(named or "HEAD")
    commit = found.commit if found else (named or "").lower()
    if not COMMIT.fullmatch(commit):
        cause = f"{named} is no commit of this clone, and no commit's id" if named else "the repository has no commit"
        raise GateError(cause, "give the id of the commit that was tested with --commit")
    # The object names the parent even where a shallow clone hides it.
    headers = _HEADERS.match(repo.objects.read(commit, _MAX_COMMIT_BYTES) or b"") if found else None
    tree, parent, date = (each.decode() for each in headers.groups(b"")) if headers else ("", "", "")
    committed = int(date or 0)

    default = refs.branches(refs.remote).default
    branch = given.branch or facts.branch or repo.ask("symbolic-ref", "--quiet", "HEAD") or ""
    branch = branch.removeprefix(HEADS)
    if not branch and found and default and repo.ask("merge-base", commit, default.commit) == commit:
        branch = default.branch
    names = (facts.trunk, *USUAL_DEFAULTS, *([default.branch] if default else _OTHER_DEFAULTS))
    trunks = [pattern for ledger in ledgers_on_disk(repo, required=False) for pattern in ledger.policy.trunks]
    trunk = not facts.is_fork and (branch in names or any(fnmatchcase(branch, pattern) for pattern in trunks))

    # Failing, editing and passing is a fix, not a flake. In CI the edits are the build's own, such as a version stamp.
    if not named and (edits := _edits(repo, reports)):
        tree = hashlib.sha256(ascii((tree, edits)).encode()).hexdigest()
        branch, trunk, committed = branch + EDITED, False, 0

    job = given.job or facts.job or "default"
    platform = given.platform or _platform_in(job)
    if max(map(len, (branch, job, platform))) > MAX_TEXT:
        raise GateError(f"the name of a branch, job or platform may have {MAX_TEXT} characters", "give a shorter one")
    now = datetime.datetime.combine(today, datetime.datetime.now(datetime.timezone.utc).timetz())
    branch, job, platform = map(mask, (branch, job, platform))
    attempt, leg = (mask(text or "")[-MAX_TEXT:] for text in (facts.attempt, facts.leg))
    link = plain_link(mask(facts.link or ""))
    return Origin(given.at or now, commit, branch, job, trunk, platform, tree, parent, committed, attempt, leg, link)


def _edits(repo: Repo, reports: Sequence[Path]) -> dict[str, str]:
    """The tracked files that differ from HEAD, with a digest of each. A report that is tracked is no edit."""
    own = {report.resolve() for report in reports_in(reports)}
    changed = repo.fields("diff", "--name-only", "-z", "--no-renames", "--no-relative", "HEAD", "--")
    files = {path: repo.root / path for path in changed if repo.root / path not in own}
    return {
        path: hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "" for path, file in files.items()
    }


def _platform_in(job: str) -> str:
    """The platform that a job's name gives, or else this one. One job often records the reports of others."""
    named = [name for name, words in _PLATFORMS.items() if re.search(f"(?<![a-z])({words})(?![a-z])", job.lower())]
    return named[0] if len(named) == 1 else sys.platform


class Outcomes(NamedTuple):
    """The tests of one run, as its reports give them."""

    letters: dict[str, str]
    """By key, for the tests that ran."""
    failures: dict[str, Failure]
    digest: str
    """Equal for copies of the same reports."""
    is_dated: bool
    lost: tuple[str, ...]
    """The keys of the reports in which most tests failed."""


def read_outcomes(paths: Iterable[Path], root: Path, seen: Iterable[JUnitReport] = ()) -> Outcomes:
    """The reports are of one run. A test that fails in one of them and passes in another may have been retried.

    A report of reruns holds only tests that another report has too. Two reports that each have tests of their own are
    of two suites, and a name that they share is two tests'.
    """
    reports, failures, digests, is_dated = [], {}, [], False
    by_key: dict[str, list[str]] = defaultdict(list)
    for report in chain(seen, distinct_reports(paths)):
        digests.append(report.digest)
        is_dated = is_dated or bool(report.stamp)
        own_letters, own_failures = _outcomes_in(report, root)
        failures.update(own_failures)
        reports.append(own_letters.keys())
        for key, letter in own_letters.items():
            by_key[key].append(letter)
    rerun = {key for keys in reports if all(len(by_key[each]) > 1 for each in keys) for key in keys}
    letters = {}
    for key, own in by_key.items():
        is_retried = key in rerun and len(set(own)) > 1 and (PASSED in own or RETRIED in own)
        letters[key] = RETRIED if is_retried else max(own, key=_WORST_LAST.index)
    digest = hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
    return Outcomes(letters, failures, digest, is_dated, lost_in(reports, letters))


def runs_in(paths: Iterable[Path], root: Path) -> list[SuiteRun]:
    """A run for each report, in the order given, for use with no store. All are taken to be of one commit and job."""
    runs: list[SuiteRun] = []
    for report in distinct_reports(paths, keep_undated=True):
        runs.append(laid_out(Origin(_UNKNOWN, trunk=True), *_outcomes_in(report, root), runs[-1:]))
    return runs


def _outcomes_in(report: JUnitReport, root: Path) -> tuple[dict[str, str], dict[str, Failure]]:
    by_key = defaultdict(list)
    for case in report.cases:
        if (case.classname or case.own) and not case.subtest_failed:
            by_key[ungrouped(key_of(case, root))].append(case)
    hide, letters, failures = masker(), dict[str, str](), dict[str, Failure]()
    for unmasked, cases in by_key.items():
        # Tests that differ only in a secret get one key. They are not attempts of one test, so the worst one counts.
        key, letter = hide(unmasked), RETRIED if flaked(cases) else max(map(_letter, cases), key=_WORST_LAST.index)
        letters[key] = max(letter, letters.get(key, letter), key=_WORST_LAST.index)
        described = (_describe(case) for case in cases if case.outcome == "failed")
        if len(failures) < _MAX_DESCRIBED and (failure := next(filter(any, described), None)):
            failures[key] = failure
    return letters, failures


def _letter(case: JUnitCase) -> str:
    if case.xfailed:
        return MUTED if case.muted else XFAILED
    return FAILED if case.failed else PASSED


def _describe(case: JUnitCase) -> Failure:
    """The failure's type, and the last line of the test's own file that its traceback names."""
    stated = re.match(r"(?:[\w$]+\.)*(\w+)(?::|$)", case.text.lstrip()[:300].partition("\n")[0])
    types = (failure_in(case.text, "", case.message).type, stated[1] if stated else "")
    own = {*re.split(r"[.$/]", case.classname), *re.split(r"[./\\]", case.file)[-2:-1]}
    place = None
    for path, line in _FRAME.findall(case.text):
        name = re.split(r"[/\\]", path)[-1]
        if is_source_path(name) and name.partition(".")[0] in own:
            place = Place(name, int(line))
            if not PYTHON.owns(name):  # Only Python puts the innermost frame last.
                break
    return Failure(next(filter(_TYPE.fullmatch, types), ""), place)
