"""What other commands ask of the recorded runs. Where there are none, git's library is never loaded."""

from __future__ import annotations

import posixpath
import subprocess
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from gate.evidence.failure import Failure, Place
from gate.evidence.observation import Observation, Tally
from gate.flakes.classify import Assessment, assess
from gate.flakes.jobs import jobs_of
from gate.flakes.run import ABSENT, PASSED, REF, RETRIED, Origin
from gate.junit.keys import covered, reported_id
from gate.ledger.model import Entry, applies_on
from gate.testid import file_of, without_group
from gate.text import count


def history_in(folder: Path) -> StoredRuns | None:
    """The runs that the repository around a folder has recorded or fetched, if any."""
    try:
        asked = subprocess.run(["git", "rev-parse", "--verify", "--quiet", REF], cwd=folder, capture_output=True)
    except OSError:  # Judging a run and diagnosing a test need no git.
        return None
    return None if asked.returncode else StoredRuns(folder)


class Sighting(NamedTuple):
    """One recorded run of an entry's tests. It `failed` if any attempt of any of them did."""

    origin: Origin
    tree: str
    failed: bool
    retried: bool


def tally_of(sightings: Sequence[Sighting]) -> Tally:
    """A run that passed on a retry counts as a failure and then a pass, as it does in a report."""
    attempts = ((True, False) if each.retried else (each.failed,) for each in sightings)
    return Tally.of(Observation(failed) for own in attempts for failed in own)


def around_last_failure(sightings: Sequence[Sighting]) -> tuple[Tally, Sequence[Sighting]]:
    """The tally up to a test's last failure, and its clean runs since.

    The clean runs are kept out of the tally: they may follow a fix, and would make the flake seem rarer than it was.
    """
    last = max((number for number, each in enumerate(sightings, 1) if each.failed), default=0)
    return tally_of(sightings[:last]), sightings[last:]


class StoredRuns:
    """The runs in a repository's store."""

    def __init__(self, folder: Path) -> None:
        from gate.flakes import store
        from gate.vcs.repo import Repo

        self.repo = Repo(folder)
        self.runs, self.warnings = store.read(self.repo, store.here(self.repo).files)
        self.jobs = jobs_of(self.runs)
        self._keys = set[str]().union(*(job.keys for job in self.jobs))

    def remarks(self, tests: Collection[str]) -> dict[str, str]:
        """For tests that have just failed, by the ids that their report gives: a sentence on each one's past."""
        named = {name: test for test in tests for name in (without_group(test), test)}
        ids = {key: reported_id(key) for key in self._keys}
        keys = {key: named[name] for key, name in ids.items() if name in named}
        # Where two packages have one module, its key starts with the package's folder.
        missing = {f".{without_group(test)}": test for test in set(tests).difference(keys.values())}
        endings = tuple(missing)
        for key in (key for key, name in ids.items() if key.startswith("pytest") and name.endswith(endings)):
            keys.setdefault(key, missing[next(filter(ids[key].endswith, endings))])
        remarks = dict.fromkeys(tests, "it is in no recorded run")
        for seen in sorted(assess(self.jobs, keys), key=lambda seen: seen.failures):
            remarks[keys[seen.key]] = _remark(seen)
        return remarks

    def usual_failure(self, test: str, folder: str) -> tuple[Failure, str]:
        """How a test fails in CI, and a note that says so. Both are empty if no failure's type or place is recorded."""
        keys = covered(self._keys, [test], self.repo.root, folder)[test]
        described = [seen for seen in assess(self.jobs, keys) if seen.status and any(seen.failure)]
        if not described:
            return Failure(), ""
        seen = max(described, key=lambda seen: seen.failures)
        failure = seen.failure._replace(place=self._quoted(seen, file_of(test)))
        tally = f"{seen.failures:,} of {count(seen.runs, 'recorded run')}"
        return failure, f"It failed {tally}, most often with {seen.failure}. The search looked for that failure."

    def _quoted(self, seen: Assessment, path: str) -> Place | None:
        """The failure's place, with the text that its line had then, by which the line is found if it has moved."""
        from gate.vcs.change import tree_at

        place, commit = seen.failure.place, self.repo.objects.commit(seen.failed_at)
        if not (place and commit and place.path == posixpath.basename(path)):
            return None
        quoted = Place(path, place.line).quoted(lambda path: tree_at(self.repo, commit).read(path) or b"")
        return quoted if quoted.text else None

    def sightings(self, entries: Sequence[Entry]) -> dict[str, list[Sighting]]:
        """For each entry of one ledger, its runs, oldest first. Outages are left out.

        Clean runs elsewhere say nothing of a flake. So only the entry's platforms count and, if its tests have failed
        there, only the jobs in which they have.
        """
        folder = entries[0].folder if entries else ""
        keys = covered(self._keys, [entry.test for entry in entries], self.repo.root, folder)
        by_job: dict[str, list[list[Sighting]]] = defaultdict(list)
        for job in self.jobs:
            columns = job.columns(key for own in keys.values() for key in own)
            for entry in entries:
                rows = zip(*(columns[key] for key in keys[entry.test] if key in columns), strict=True)
                by_job[entry.test].append(
                    [
                        Sighting(run.origin, tree, letters != {PASSED}, letters - {PASSED} == {RETRIED})
                        for run, tree, row in zip(job.runs, job.trees, rows, strict=False)
                        if (letters := set(row) - {ABSENT}) and applies_on(entry, run.origin.platform)
                    ]
                )
        found = {}
        for entry in entries:
            jobs = [own for own in by_job[entry.test] if any(each.failed for each in own)] or by_job[entry.test]
            found[entry.test] = sorted((each for own in jobs for each in own), key=lambda each: each.origin.at)
        return found


def _remark(seen: Assessment) -> str:
    if not seen.failures:
        return f"it never failed before, in {count(seen.runs, 'recorded run')}"
    tally = f"it failed {seen.failures:,} of {count(seen.runs, 'recorded run')}"
    if seen.status == "flaky":
        return f"a known flake: {tally}"
    if seen.status == "healed":
        return f"a known flake that looked healed: {tally}"
    if seen.since:
        return f"already broken, since {seen.since[:7]}: {tally}"
    return f"{tally}, {'too few to tell why' if seen.status else 'not in the way that a flake does'}"
