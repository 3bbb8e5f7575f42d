"""A runner that starts a process for each trial. All that it knows of the program is in a `Preset`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from gate.errors import GateError
from gate.lab.budget import Budget, Limits
from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.scheduling import Load
from gate.lab.runners.preset import Ended, Job, Preset, Site
from gate.lab.runners.program import Overran, busy, run_program
from gate.lab.runners.runner import Collections, Step
from gate.lab.runners.titles import meant_by, stands_for
from gate.lab.trial import Collection, Result, Run, Seen, Trial
from gate.lab.workspace.copy import Workspace, remove_tree
from gate.lab.workspace.pool import Workspaces
from gate.testid import file_of

_MOST_OUTPUT = 20_000


class OneShot:
    def __init__(self, workspaces: Workspaces, preset: Preset, lift: Sequence[str]) -> None:
        self.name, self.forks = preset.name, False
        self._workspaces, self._preset, self._lift = workspaces, preset, tuple(lift)
        self._lanes: dict[int, Workspace] = {}
        self._collections: dict[tuple[str, ...], Collection] = {}

    def usual(self, seed: int) -> Conditions:
        return Conditions()

    def prepare(self, paths: tuple[str, ...] | None, usual: Conditions) -> None:
        pass

    def collect(self, paths: tuple[str, ...], usual: Conditions, limits: Limits) -> Collection:
        if paths not in self._collections:
            self._collections[paths] = self._preset.collect(self._site(0, limits.collecting, limits.budget), paths)
        return self._collections[paths]

    def why_not(self, trial: Trial) -> str | None:
        if trial.times > 1 and not self._preset.repeats:
            return f"{self.name} cannot run a test twice in one process"
        for each in trial.conditions:
            if not isinstance(each, (Load, *self._preset.conditions)):
                return f"{self.name} cannot set `{next(iter(each.as_table()))}`"
        return None

    def run(self, trial: Trial, usual: Conditions, lane: int, limits: Limits) -> Result:
        subjects = self._meant(trial.subjects, limits)
        job = Job((*self._meant(trial.before, limits), *subjects), trial.conditions, trial.times)
        site = self._site(lane, limits.collecting, limits.budget, trial.mutant)
        load, started = trial.conditions.get(Load), time.monotonic()
        try:
            with busy(load.load if load else 0):
                ended = site.run(self._preset.watched(site, self._step(job), cover=trial.cover))
        except Overran as error:
            return Result((Run(subjects[0], "hang", f"it did not finish in {error.seconds:.3g} s"),))
        lines = self._preset.lines(site) if trial.cover else {}
        seen = Seen(lines=dict.fromkeys(subjects, lines), loaded=tuple(lines))
        return self._result(site, ended, subjects)._replace(seconds=time.monotonic() - started, seen=seen)

    def commands(
        self, trial: Trial, essential: Conditions, culprits: Sequence[str], collections: Collections
    ) -> Iterator[list[Step]]:
        yield [self._step(Job((*trial.before, *trial.subjects), trial.conditions, trial.times))]

    def run_command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        for _ in range(tries):
            site = self._site(0, limits.collecting, limits.budget)
            result = self._result(site, site.run(self._preset.watched(site, steps[0], cover=False)), subjects)
            if result.failed is not False:
                break
        return result

    def close(self, limits: Limits) -> None:
        pass

    def _meant(self, tests: Sequence[str], limits: Limits) -> tuple[str, ...]:
        found: list[str] = []
        for test in tests:
            if not (meant := meant_by(test, self.collect((file_of(test),), Conditions(), limits).tests)):
                raise GateError(f"unknown test {test}", f"{self.name} finds no such test there")
            found += meant
        return tuple(found)

    def _step(self, job: Job) -> Step:
        step = self._preset.command(job)
        return step._replace(variables={**job.conditions.variables, **step.variables})

    def _result(self, site: Site, ended: Ended, subjects: Sequence[str]) -> Result:
        runs = [
            run for run in self._preset.outcomes(site, ended) if any(stands_for(each, run.test) for each in subjects)
        ]
        return Result(tuple(runs), output=(ended.stdout + ended.stderr)[-_MOST_OUTPUT:])

    def _site(self, lane: int, seconds: float, budget: Budget, mutant: tuple[str, str] | None = None) -> Site:
        if lane not in self._lanes:
            self._lanes[lane] = self._workspaces.new()
        workspace = self._lanes[lane]
        workspace.restore(workspace.pristine)
        for path in dict.fromkeys(map(file_of, self._lift)):
            own = [test for test in self._lift if file_of(test) == path]
            if lifted := self._preset.lifted(path, (workspace.tree / path).read_bytes(), own):
                workspace.overwrite(path, lifted)
        if mutant:
            workspace.overwrite(*mutant)
        scratch, cache = workspace.home / "scratch", workspace.home / "cache"
        cache.mkdir(exist_ok=True)

        def run(step: Step) -> Ended:
            return run_program(self._workspaces, workspace, step, seconds, budget)

        remove_tree(scratch)
        scratch.mkdir()
        return Site(workspace.tree, self._workspaces.project.folder, scratch, cache, run)
