"""The search under a runner that takes only a filter and a seed. It is simulated, so that flakes are cheap."""

import itertools
import random
from pathlib import Path

import pytest

from gate.lab.conditions.startup import Load, Locale, MapOrder, Processors, RaceDetector, Repeats, Shuffle
from gate.lab.diagnose.search import diagnose
from gate.lab.project import Project
from gate.lab.runners.one_shot import OneShot
from gate.lab.runners.runner import Abilities, CannotRun, meant_by, varying
from gate.lab.session import Session, Settings
from gate.lab.trial import Collection, Run, Trial
from gate.testid import covers, function_of

TESTS = tuple(f"a_test.go::Test{at}" for at in range(12))
VICTIM = TESTS[5]


class Preset:
    name = "a fake"
    can = Abilities(varying(Shuffle, Processors, RaceDetector, Repeats, MapOrder), trace=True, repeat=True, mix=True)

    def group(self, file):
        return file


class Simulated(OneShot):
    """`fails` is given the tests that ran before the victim, and the job."""

    def __init__(self, fails):
        super().__init__(None, Preset(), ())
        self.fails, self.processes = fails, 0

    def _collection(self, paths, lane, limits):
        return self._collections.setdefault(paths, Collection(TESTS, files=("a_test.go",)))

    def _reset(self, lane, mutant=None):
        return None

    def _step(self, job):
        return job

    def _execute(self, lane, job, seconds, limits, cover=False, warm=False):
        self.processes += 1
        shuffle = job.conditions.get(Shuffle)
        order = random.Random(shuffle.shuffle).sample(TESTS, len(TESTS)) if shuffle else TESTS
        order = [test for test in order if test in job.tests] * job.times
        failed = [test == VICTIM and self.fails(order[:at], job) for at, test in enumerate(order)]
        return [Run(test, "assertion" if bad else "passed") for test, bad in zip(order, failed, strict=True)], ""


def session_of(fails, seed=1):
    session = Session(Project(Path("nowhere")), Settings(seed=seed), runner=Simulated(fails))
    session.source = lambda path: b""
    return session


@pytest.mark.parametrize("culprit", [test for test in TESTS if test != VICTIM])
@pytest.mark.parametrize("seed", range(3))
def test_any_culprit_is_found_in_few_processes(culprit, seed):
    session = session_of(lambda before, job: culprit in before, seed)
    found = diagnose(session, VICTIM)
    assert (found.attribution, found.explanation.culprits) == ("order", (culprit,))
    assert session.runner.processes <= 24


def zone(job):
    return job.conditions.variables.get("TZ", "")


@pytest.mark.parametrize(
    ("fails", "attribution", "culprits"),
    [
        (lambda before, job: {TESTS[1], TESTS[9]} <= set(before), "order", {TESTS[1], TESTS[9]}),
        (lambda before, job: TESTS[2] not in before, "brittle", {TESTS[2]}),
        (lambda before, job: TESTS[8] in job.tests, "parallel", {TESTS[8]}),
        (lambda before, job: VICTIM in before, "self-polluting", set()),
        (lambda before, job: before.count(VICTIM) == 70, "nondeterministic", set()),
        (lambda before, job: zone(job) == "Asia/Kathmandu", "clock", set()),
        (lambda before, job: zone(job) != "America/New_York", "clock", set()),
        (lambda before, job: Locale("tr_TR.UTF-8") in job.conditions, "locale", set()),
        (lambda before, job: RaceDetector(True) in job.conditions, "race", set()),
        (lambda before, job: MapOrder(3) in job.conditions, "map-order", set()),
        (lambda before, job: Processors(1) in job.conditions, "load", set()),
        (lambda before, job: bool(job.conditions.get(Load)), "load", set()),
        (lambda before, job: True, "broken", set()),
        (lambda before, job: False, "unreproduced", set()),
    ],
)
def test_each_cause_is_named(fails, attribution, culprits):
    found = diagnose(session_of(fails), VICTIM)
    assert (found.attribution, set(found.explanation.culprits)) == (attribution, culprits)


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.8])
def test_chance_is_seldom_given_a_cause(rate):
    def named(seed):
        chance = random.Random(seed)
        return diagnose(session_of(lambda before, job: chance.random() < rate, seed), VICTIM).attribution

    assert [named(seed) for seed in range(100)].count("nondeterministic") >= 97


def test_the_order_of_maps_is_tried_even_when_the_user_has_waited_long_enough():
    by_chance = itertools.cycle((False, True))

    def fails(before, job):
        order = job.conditions.get(MapOrder)
        return order.map_order > 0 if order else next(by_chance)

    assert diagnose(session_of(fails), VICTIM, seconds=0).attribution == "map-order"


@pytest.mark.parametrize("stale", range(1, 6))
def test_a_culprit_comes_first_whatever_seed_is_recorded(stale):
    session = session_of(lambda before, job: TESTS[9] in before)
    assert session.run(session.alone(VICTIM).under(Shuffle(stale)).after((TESTS[9],))).failed


def test_an_order_that_no_seed_gives_is_no_pass():
    with pytest.raises(CannotRun, match="none of 16 seeds"):
        session_of(lambda before, job: False).run(Trial((VICTIM,), (), tuple(set(TESTS) - {VICTIM})))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cart > adds [1]", ["cart > adds [1]"]),
        ("cart adds [1]", ["cart > adds [1]"]),
        ("cart::adds [1]", ["cart > adds [1]"]),
        ("adds [1]", ["cart > adds [1]"]),
        ("cart", ["cart > adds [1]", "cart > adds"]),
        ("cart > adds", ["cart > adds"]),
        ("cart > add", []),
        ("cart > .*", []),
    ],
)
def test_spellings_of_a_title(typed, meant):
    collected = [f"a.test.ts::{title}" for title in ("cart > adds [1]", "cart > adds", "carts")]
    assert meant_by(f"a.test.ts::{typed}", collected) == [f"a.test.ts::{title}" for title in meant]


def test_titles_have_parents_and_no_parameters():
    assert function_of("a.test.ts::adds[1]") == "a.test.ts::adds[1]"
    assert covers("a_test.go::TestA", "a_test.go::TestA/b/c") and covers("a.test.ts::a", "a.test.ts::a > b")
    assert not covers("a.test.ts::GET ", "a.test.ts::GET /cart") and not covers("a_test.go::TestA", "a_test.go::TestAB")
