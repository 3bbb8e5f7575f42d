"""A runner that starts a process for each trial. All that it knows of the program is in a `Preset`.

Such a program takes no order of tests, only a filter and a seed. So a trial that wants one test before another is run
under one seed after another, until the report shows that order.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from gate.errors import GateError
from gate.lab.budget import Budget, Limits, OutOfTime, TookTooLong
from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.startup import Load, MapOrder, Repeats, Shuffle
from gate.lab.runners.runner import (
    CannotRun,
    Collections,
    Ended,
    Preset,
    ProcessJob,
    Runner,
    Site,
    UnknownTest,
    meant_by,
)
from gate.lab.shell import Step
from gate.lab.trial import FAILURES, Collection, Ids, Result, Run, Seen, Trial, files_of
from gate.lab.workspace import processes
from gate.lab.workspace.confinement import restricted
from gate.lab.workspace.copy import is_file, remove_tree, walk
from gate.lab.workspace.pool import Lane, Workspaces
from gate.selection.suite import scan
from gate.testid import covers, enclosing, file_of, is_covered, is_under, overlaps
from gate.text import some

_UNDER_LOAD = (sys.executable, "-m", "gate.lab.load")
_SEEDS = 16
_LEAST_TO_START = 2.0
_TIMED_REPEATS = 10
"""Only a quick test is run in larger batches than this."""
_LEAST_TRACED = 6
"""Each test is traced in a process of its own, so `within` alone would leave too few to choose from."""
_SECONDS_TO_FINISH = 2.0
"""For a run that the budget ends, and again for one that was interrupted."""
_POLL_SECONDS = 0.02
_WARM_RUNS = 40
"""A warm process grows with each run, so after this many a new one takes over."""
_MAP_REPEATS = 100
_MOST_READ = 64 << 20


class OneShot(Runner):
    def __init__(self, workspaces: Workspaces, preset: Preset, lift: Sequence[str]) -> None:
        self.name, self.can, self.forks = preset.name, preset.can, False
        self._workspaces, self._preset, self._lift = workspaces, preset, tuple(lift)
        self._lifted = cache(self._without_marks)
        self._lanes: dict[int, PresetLane] = defaultdict(lambda: PresetLane(workspaces, preset.caches))
        self._collections: dict[Ids, Collection] = {}
        self._collecting = threading.Lock()
        self._ordered: dict[ProcessJob, ProcessJob] = {}
        """For a job that ran its tests in another order than was wanted, the one that did not."""
        self._crashing: set[str] = set()
        self._build = self._start = 0.0
        """The seconds of the first collection, which compiled what it had to, and those of the quickest run."""

    def collect(self, paths: Ids, usual: Conditions, limits: Limits) -> Collection:
        return self._collection(paths, 0, limits)

    def run(self, trial: Trial, usual: Conditions, lane: int, limits: Limits) -> Result:
        if trial.cover:
            return self._traced(trial, lane, limits)
        started = time.monotonic()
        parts = list(self._results(trial, lane, limits))
        runs = tuple(run for part in parts for run in part.runs)
        return parts[-1]._replace(runs=runs, seconds=time.monotonic() - started)

    def commands(
        self, trial: Trial, essential: Conditions, culprits: Sequence[str], collections: Collections
    ) -> Iterator[list[Step]]:
        if trial.conditions.get(MapOrder):  # No command can set it, but each run draws another.
            trial = trial._replace(conditions=trial.conditions.without(MapOrder).plus(Repeats(_MAP_REPEATS)))
        (job,) = self._jobs(trial)
        yield [self._step(each) for each in (*self._elsewhere(trial, job), self._ordered.get(job, job))]

    def run_command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        lane = self._lanes[0]
        for _ in range(tries):
            lane.begin({})
            for step in steps:
                runs, output = self._execute(lane, step, limits.collecting, limits)
            result = Result(self._own(runs, subjects), output=output)
            if result.failed is not False:
                break
        return result

    def close(self, limits: Limits) -> None:
        for lane in self._lanes.values():
            lane.close()

    def _group(self, test: str) -> str:
        return self._preset.group(file_of(test)) if self.can.mix else test

    def _collection(self, paths: Ids, lane: int, limits: Limits) -> Collection:
        with self._collecting:
            if paths not in self._collections:
                started = time.monotonic()
                found = self._preset.collect(self._reset(lane).site(limits), paths)
                self._collections[paths] = found._replace(lifted=any(map(self._lifted, found.files)))
                if not self._build:
                    self._build = self._start = max(time.monotonic() - started, _LEAST_TO_START)
            return self._collections[paths]

    def _results(self, trial: Trial, lane: int, limits: Limits) -> Iterator[Result]:
        """Collect what a trial needs, and then run each process that its subjects take."""
        for file in files_of((*trial.subjects, *trial.before, *trial.among)):
            if not self._collection_of(file):
                self._collection((file,), lane, limits)
        for test in trial.subjects if trial.together else ():
            self._collection((self._group(test),), lane, limits)
        for job in self._jobs(trial):
            yield self._in_order(trial, job, lane, limits)

    def _collection_of(self, file: str) -> Collection | None:
        return next((each for each in list(self._collections.values()) if file in each.files), None)

    def _meant(self, tests: Sequence[str]) -> Ids:
        """The tests that some ids stand for. Their files have been collected."""
        found: list[str] = []
        for test in tests:
            known = self._collection_of(file_of(test)) or self._collections[file_of(test),]
            if not (meant := [test] if known.is_open else meant_by(test, known.tests)):
                raise UnknownTest(f"unknown test {test}", f"{self.name} finds no such test there")
            found += meant
        return tuple(dict.fromkeys(found))

    def _jobs(self, trial: Trial) -> list[ProcessJob]:
        """A job for each process that the subjects take, with the other tests that share it."""
        own, others = self._meant(trial.subjects), self._meant((*trial.before, *trial.among))
        times = trial.times * (trial.conditions.get(Repeats) or Repeats(1)).repeats
        jobs = []
        for group in dict.fromkeys(map(self._group, own)):
            fellows = self._collections[group,].tests if trial.together else ()
            in_scope = [
                test for test in fellows if any(is_under(file_of(test), path) for path in trial.collect or [""])
            ]
            wanted = [test for test in in_scope if test not in self._crashing]
            tests = dict.fromkeys(test for test in (*others, *wanted, *own) if self._group(test) == group)
            jobs.append(ProcessJob(tuple(tests), trial.conditions, times))
        return jobs

    def _elsewhere(self, trial: Trial, job: ProcessJob) -> list[ProcessJob]:
        """Jobs for the tests of `before` that cannot share this job's process. They may still leave a file behind."""
        groups: dict[str, list[str]] = {}
        for test in self._meant(trial.before):
            groups.setdefault(self._group(test), []).append(test)
        return [ProcessJob(tuple(tests), job.conditions) for tests in groups.values() if tests[0] not in job.tests]

    def _in_order(self, trial: Trial, asked: ProcessJob, lane: int, limits: Limits) -> Result:
        """Run a job under one seed after another, until the tests of `before` have come first."""
        own = self._meant(trial.subjects)
        first = [test for test in self._meant(trial.before) if test in asked.tests and test not in own]
        job = self._ordered.get(asked, asked)
        for seed in range(1, _SEEDS + 1):
            result = self._once(trial, job, lane, limits)
            skipped = [test for test, outcome in result.seen.unpassed.items() if outcome == "skipped"]
            if result.lost_to and trial.together and result.lost_to.test in job.tests:
                self._crashing.add(result.lost_to.test)
                job = job._replace(tests=tuple(test for test in job.tests if test != result.lost_to.test))
            elif result.failed is None or set(first) <= {*result.seen.earlier, *skipped}:
                self._ordered[asked] = job
                return result
            else:
                job = job._replace(conditions=job.conditions.plus(Shuffle(seed)))
            if limits.budget.is_spent:
                raise OutOfTime
        if not first:
            raise CannotRun(f"the other tests end the process of {self.name}: {some(sorted(self._crashing))}")
        cause = f"none of {_SEEDS} seeds makes {self.name} run {some(first)} before {some(own)}"
        raise CannotRun(cause, "if that order cannot occur any more, take it out of `culprits`")

    def _once(self, trial: Trial, job: ProcessJob, lane: int, limits: Limits) -> Result:
        own, earlier_jobs = self._meant(trial.subjects), self._elsewhere(trial, job)
        is_alone = set(job.tests) <= set(own) and not earlier_jobs
        seconds = limits.subject * len(job.tests) * min(job.times, _TIMED_REPEATS) + 3 * self._start + self._build
        if trial.cover or trial.conditions.get(Load):  # Its start may take far longer than usual.
            seconds = max(seconds, limits.collecting)
        place, started = self._reset(lane, trial), time.monotonic()
        try:
            runs = [run for each in earlier_jobs for run in self._execute(place, self._step(each), seconds, limits)[0]]
            warm = not (trial.fresh or trial.cover or job.conditions.without(Shuffle))
            last, output = self._execute(place, self._step(job), seconds, limits, cover=trial.cover, warm=warm)
        except TookTooLong as error:
            if not is_alone:
                raise CannotRun(f"{error}, with the other tests", error.help) from None
            return Result((Run(trial.subjects[0], "hang", f"it did not finish in {seconds:.3g} s"),))
        if not (ours := self._own(last, trial.subjects)):
            if crash := next((run for run in last if run.outcome == "crash"), None):
                return Result(lost_to=crash, output=output)
            cause = f"{self.name} ran no test that {some(trial.subjects)} names"
            raise UnknownTest(f"{cause}:\n{output[-2000:]}".rstrip(":\n"), "correct its name, or make it run here")
        self._start = min(self._start, time.monotonic() - started)
        at = next(at for at, run in enumerate(last) if any(overlaps(test, run.test) for test in own))
        asked = (*job.tests, *(test for each in earlier_jobs for test in each.tests))
        ran = [run for run in (*runs, *last) if run.outcome != "skipped" and is_covered(run.test, asked)]
        names = {run.test for run in ran}
        failed = {
            run.test: run.outcome for run in ran if run.outcome in FAILURES and is_covered(run.test, trial.before)
        }
        seen = Seen(
            spawned=False,  # Whatever it starts finds the copy, as it does itself.
            earlier=_outermost([run.test for run in (*runs, *last[:at]) if run.test in names], own),
            beside=_outermost([run.test for run in ran], own),
            unpassed=dict.fromkeys((test for test in self._meant(trial.before) if test not in names), "skipped")
            | failed,
        )
        return Result(ours, seen=seen, output=output)

    def _own(self, runs: Sequence[Run], subjects: Sequence[str]) -> tuple[Run, ...]:
        """The subjects' runs, under ids that the subjects cover. Of their subtests, only those that fail."""
        found: dict[int, Run] = {}
        for subject in subjects:
            meant = self._meant([subject])
            failed = {at for at, run in enumerate(runs) if run.outcome in FAILURES and is_covered(run.test, meant)}
            own = failed | {at for at, run in enumerate(runs) if run.test in meant}
            # A parent may end before it comes to its subtest.
            parents = {parent for test in meant for parent in _parents(test)}
            own = own or {at for at, run in enumerate(runs) if run.outcome != "passed" and run.test in parents}
            found |= {at: runs[at] if covers(subject, runs[at].test) else runs[at]._replace(test=subject) for at in own}
        return tuple(found[at] for at in sorted(found))

    def _traced(self, trial: Trial, lane: int, limits: Limits) -> Result:
        """Trace each subject, or with none each test of `before`. Coverage is by process, so each gets its own."""
        enough = Budget.of(trial.within) if trial.within else Budget()
        runs, lines, output = list[Run](), dict[str, dict[str, set[int]]](), ""
        for done, test in enumerate(trial.subjects or trial.before):
            if enough.is_spent and (done >= _LEAST_TRACED or limits.budget.is_spent):
                break
            one = trial._replace(subjects=(test,), before=trial.before if trial.subjects else ())
            try:
                for result in self._results(one, lane, limits):
                    runs, output = [*runs, *result.runs], result.output
                    if result.failed is not None:
                        for path, numbers in self._preset.lines(self._lanes[lane].site(limits)).items():
                            lines.setdefault(test, {}).setdefault(path, set()).update(numbers)
            except UnknownTest:
                if trial.subjects:
                    raise
        loaded = tuple(dict.fromkeys(path for files in lines.values() for path in files))
        return Result(tuple(runs if trial.subjects else ()), seen=Seen(lines=lines, loaded=loaded), output=output)

    def _step(self, job: ProcessJob) -> Step:
        step, load = self._preset.command(job), job.conditions.get(Load)
        variables = {name: value for name, value in job.conditions.variables.items() if not name.startswith("PYTHON")}
        return Step({**variables, **step.variables}, (*_UNDER_LOAD, str(load.load), *step.argv) if load else step.argv)

    def _execute(
        self, lane: PresetLane, step: Step, seconds: float, limits: Limits, *, cover: bool = False, warm: bool = False
    ) -> tuple[list[Run], str]:
        """The runs, and the end of what was printed."""
        site = lane.site(limits)
        at = len(_UNDER_LOAD) + 1 if tuple(step.argv[: len(_UNDER_LOAD)]) == _UNDER_LOAD else 0
        lane.clear_scratch()
        watched = self._preset.watched(site, step._replace(argv=step.argv[at:]), cover=cover)
        whole = watched._replace(argv=(*step.argv[:at], *watched.argv))
        program, request = (warm and self._preset.warm(whole)) or (whole, None)
        ended = lane.run(program, seconds, limits.budget, request)
        return self._preset.outcomes(site, ended), lane.shown(ended.stdout + ended.stderr)

    def _reset(self, lane: int, trial: Trial | None = None) -> PresetLane:
        lifted = {path: text for path in files_of(self._lift) if (text := self._lifted(path))}
        self._lanes[lane].begin(lifted, trial)
        return self._lanes[lane]

    def _without_marks(self, path: str) -> str | None:
        own = [test for test in self._lift if file_of(test) == path]
        content = self._workspaces.read(path)
        if text := self._preset.lifted(path, content, own):
            marks = [mark for test in scan(path, content) for mark in test.silencing_marks]
            self._workspaces.confined |= not marks or any(mark.effect != "retry" for mark in marks)
        return text


def _outermost(tests: Sequence[str], subjects: Sequence[str]) -> Ids:
    """Without the subjects and their parents, and without a subtest whose parent is there."""
    others = [test for test in dict.fromkeys(tests) if not any(overlaps(test, each) for each in subjects)]
    parents = set(others)
    return tuple(test for test in others if parents.isdisjoint(_parents(test)))


def _parents(test: str) -> list[str]:
    """Only a subtest, `TestA/b`, has any. A title such as `a > b` may stand beside a test called `a`."""
    return [each for each in enclosing(test) if test.startswith(f"{each}/")]


class PresetLane(Lane):
    """A copy of the tree, in which one program runs at a time. Even a confined one may write to `caches`."""

    def __init__(self, workspaces: Workspaces, caches: Sequence[str]) -> None:
        super().__init__(workspaces)
        self._scratch, self._cache = self.home / "scratch", self.home / "cache"
        self._cache.mkdir()
        self._caches, self._edits = caches, 0
        self._warm: dict[str, tuple[subprocess.Popen[bytes], int]] = {}
        """The programs that wait for another request, by how they were started, and how many each has had."""
        self._old_files = {(status.st_size, status.st_mtime_ns) for _, status in walk(self.home)}

    def begin(self, lifted: Mapping[str, str], trial: Trial | None = None) -> None:
        """Put the copy back for a trial, with these versions of the test files."""
        self.reset(trial)
        mutated = dict([trial.mutant]) if trial and trial.mutant else {}
        for path in lifted.keys() - mutated.keys():
            self.overwrite(path, lifted[path])
        self._edits = hash(frozenset({**lifted, **mutated}.items()))
        self.clear_scratch()

    def clear_scratch(self) -> None:
        remove_tree(self._scratch)
        self._scratch.mkdir()

    def site(self, limits: Limits) -> Site:
        run = partial(self.run, seconds=limits.collecting, budget=limits.budget)
        return Site(self.tree, self.workspaces.project.folder, self._scratch, self._cache, run, self._edits)

    def run(self, step: Step, seconds: float, budget: Budget, request: Sequence[str] | None = None) -> Ended:
        """Run a program. One that has to stop early is interrupted as by Ctrl-C, and only then killed.

        With a `request` it is a preset's `warm` program, which is left running for the next.
        """
        home, interrupts, began = self.home, self.workspaces.interrupts, time.time()
        out, err, done = home / "stdout", home / "stderr", self._scratch / "done"
        for file in (out, err):
            file.write_bytes(b"")
        key = ascii((step, self.is_confined))
        process, runs = self._warm.pop(key, (None, 0))
        if process is None or process.poll() is not None:
            started = step._replace(variables={**step.variables, "GATE_LAB_DONE": str(done)})
            process = self._start(started, out, err, subprocess.PIPE if request else subprocess.DEVNULL)
        due, stopped = Budget.of(seconds), False
        try:
            if process.stdin:
                with suppress(OSError):  # It has ended, and its output says why.
                    process.stdin.write(f"{json.dumps(request)}\n".encode())
            while not (due.is_spent or stopped or _ends(process) or done.exists()):
                stopped = budget.left < -_SECONDS_TO_FINISH or interrupts.asked
            code = int(done.read_bytes()) if done.exists() else process.poll()
            if cut_short := code is None:
                processes.interrupt(process.pid)
                grace = Budget.of(_SECONDS_TO_FINISH)
                while not (grace.is_spent or interrupts.insisted or _ends(process)):
                    pass
            elif process.poll() is None and runs < _WARM_RUNS:
                self._warm[key] = process, runs + 1
        finally:
            if key not in self._warm:
                _kill(process)
            processes.kill_strays(home, [pid for each, _ in self._warm.values() for pid in processes.family(each.pid)])
        ended = Ended(code or 0, _end_of(out), _end_of(err))
        self._keep_parked_files(began)
        if cut_short:
            late = f"{os.path.basename(step.argv[0])} did not finish in {seconds:.3g} s"
            raise OutOfTime if stopped else TookTooLong(late)
        return ended

    def close(self) -> None:
        while self._warm:
            _kill(self._warm.popitem()[1][0])

    def _keep_parked_files(self, began: float) -> None:
        """Rescue the files that a test may have moved into its copy from the user's folders.

        They are told by being older than the run. So is a file that a test unpacks in every run, which is kept once.
        """
        old = {
            name: (status.st_size, status.st_mtime_ns)
            for name, status in self.written().items()
            if is_file(status) and status.st_mtime < began - 1 and name not in self.pristine
        }
        self.workspaces.outside.keep(self.home, [name for name in old if old[name] not in self._old_files])
        self._old_files.update(old.values())

    def _start(self, step: Step, out: Path, err: Path, stdin: int) -> subprocess.Popen[bytes]:
        name, folder = step.argv[0], self.folder
        env = {**self.environment(), "PWD": str(folder), "NO_COLOR": "1", **step.variables}
        program = shutil.which(folder / name if os.path.dirname(name) else name, path=env.get("PATH"))
        argv = [program or name, *step.argv[1:]]

        def start() -> subprocess.Popen[bytes]:
            with out.open("ab") as stdout, err.open("ab") as stderr:
                return subprocess.Popen(
                    argv, 0, cwd=folder, env=env, stdin=stdin, stdout=stdout, stderr=stderr, **processes.OWN_GROUP
                )

        try:
            return restricted([*self.writable, *self._caches], start) if self.is_confined else start()
        except (OSError, ValueError) as error:
            raise GateError(f"{name} cannot be started: {error}", "make that command work here first") from None


def _ends(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_POLL_SECONDS)
    return process.returncode is not None


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        processes.kill(process.pid)
    process.communicate()


def _end_of(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_READ))
        return file.read().decode(errors="replace")
