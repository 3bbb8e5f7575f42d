"""A runner whose test is a function of the trial, so that the search can meet thousands of flakes in seconds."""

from pathlib import Path

from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.seeds import HashSeed, RandomSeed
from gate.lab.diagnose.search import diagnose
from gate.lab.project import Project
from gate.lab.session import Session, Settings
from gate.lab.trial import Collection, Result, Run, Seen
from gate.testid import file_of

VICTIM = "test_1.py::test_victim"
OTHERS = tuple(f"test_{at // 4}.py::test_{at}" for at in range(12))
TESTS = (*OTHERS[:6], VICTIM, *OTHERS[6:])


class FakeRunner:
    name = "a fake"

    def __init__(self, fails, cannot=lambda trial: None):
        self.fails, self.why_not, self.forks = fails, cannot, True

    def usual(self, seed):
        return Conditions((HashSeed(seed), RandomSeed(seed)))

    def prepare(self, paths, usual):
        pass

    def collect(self, paths, usual, limits):
        tests = tuple(test for test in TESTS if not paths or file_of(test) in paths)
        return Collection(tests, files=tuple(dict.fromkeys(map(file_of, tests))))

    def run(self, trial, usual, lane, limits):
        is_new = trial.fresh or not self.forks
        turns = [trial._replace(fresh=is_new, times=turn + 1) for turn in range(trial.times)]
        runs = tuple(Run(VICTIM, "assertion" if self.fails(turn) else "passed") for turn in turns)
        return Result(runs, seen=Seen(changes=("x is set",) * bool(trial.before)))


def simulate(fails, seed=1, runs=20, **options):
    session = Session(Project(Path("nowhere")), Settings(seed=seed), runner=FakeRunner(fails, **options))
    return diagnose(session, VICTIM, runs=runs)
