"""A runner whose test is a function of the trial, so that the search can meet thousands of flakes in seconds."""

from pathlib import Path

from gate.evidence.failure import Place
from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.delay import Pause
from gate.lab.conditions.startup import HashSeed, RandomSeed
from gate.lab.diagnose.search import diagnose
from gate.lab.project import Project
from gate.lab.runners.pytest.runner import PytestRunner
from gate.lab.session import Session, Settings
from gate.lab.shell import Step
from gate.lab.trial import Change, Collection, Result, Run, Seen, Visit
from gate.testid import file_of

VICTIM = "test_1.py::test_victim"
OTHERS = tuple(f"test_{at // 4}.py::test_{at}" for at in range(12))
TESTS = (*OTHERS[:6], VICTIM, *OTHERS[6:])
LINES = tuple(Place("app.py", line) for line in range(1, 9))
DATED = Seen(uses={"clock": LINES[:1]})
THREADED = Seen(visits=tuple(Visit(Pause("line", place), place.line % 2, 1) for place in LINES))


class FakeRunner:
    name = "a fake"
    can = PytestRunner.can

    def __init__(self, fails, cannot=lambda trial: None, watched=DATED, tests=TESTS):
        self.tests = tests
        self.fails, self.why_not, self.watched, self.forks = fails, cannot, watched, True

    def usual(self, seed):
        return Conditions((HashSeed(seed), RandomSeed(seed)))

    def prepare(self, paths, usual):
        pass

    def collect(self, paths, usual, limits):
        tests = tuple(test for test in self.tests if not paths or file_of(test) in paths)
        return Collection(tests, files=tuple(dict.fromkeys(map(file_of, tests))))

    def run(self, trial, usual, lane, limits):
        is_new = trial.fresh or not self.forks
        turns = [trial._replace(fresh=is_new, times=turn + 1) for turn in range(trial.times)]
        runs = tuple(Run(trial.subjects[-1], "assertion" if self.fails(turn) else "passed") for turn in turns)
        seen = self.watched if trial.observe else Seen()
        return Result(runs, seen=seen._replace(changes=(Change("variable", "x", "is set"),) * bool(trial.before)))

    def commands(self, trial, essential, culprits, collections):
        self._spelled = trial._replace(fresh=True)
        yield [Step({}, ["fake"])]

    def prepare_command(self, steps, subjects):
        pass

    def run_command(self, steps, tries, subjects, limits):
        results = [self.run(self._spelled, None, 0, limits) for _ in range(tries)]
        return next((result for result in results if result.failed), results[-1])

    def close(self, limits):
        pass


class FakeSession(Session):
    def source(self, path):
        return b""


def simulate(fails, seed=1, runs=20, max_delay=0.5, **options):
    session = FakeSession(
        Project(Path("nowhere")), Settings(seed=seed, max_delay=max_delay), runner=FakeRunner(fails, **options)
    )
    return diagnose(session, VICTIM, runs=runs)
