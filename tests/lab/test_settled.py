"""Neither stopping before the last mutant nor a chance failure may change the verdict of a proof."""

import random
from pathlib import Path

import pytest

from gate.evidence.observation import Tally
from gate.lab.budget import Budget
from gate.lab.project import Project
from gate.lab.session import Settings
from gate.lab.substitutes.mutation import Fates, Passing, caught_by, where_it_passes
from gate.lab.substitutes.prove import prove
from gate.languages.mutants import mutants_of
from tests.lab.fake_runner import OTHERS, VICTIM, FakeRunner, FakeSession

CODE = b"def total(n):\n" + b"".join(b"    n = n + %d\n" % at for at in range(40)) + b"    return n\n"
MUTANTS = list(mutants_of("app.py", CODE, ["*"], range(1, 43)))


def session_of(runner):
    session = FakeSession(Project(Path("nowhere")), Settings(), runner=runner)
    session._workspaces.lab.require_room = lambda failure: None
    return session


def proof(share, seed, *, run_cheaply):
    """The quarantined test catches every mutant, and the substitute this share of them."""
    chance = random.Random(seed)
    caught = {mutant.source for mutant in MUTANTS if chance.random() < share}
    runner = FakeRunner(lambda trial: trial.mutant and (trial.subjects == (VICTIM,) or trial.mutant[1] in caught))
    runner.can = runner.can._replace(run_cheaply=run_cheaply)
    session = session_of(runner)
    checked = caught_by(session, Passing(session.alone(VICTIM), 0), MUTANTS, 30, Budget())
    return prove(session, VICTIM, session.alone(OTHERS[0]), {"app.py": ["*"]}, lambda: checked, Fates())


@pytest.mark.parametrize("share", [0.15, 0.45, 0.5, 0.55, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_the_verdict_is_that_of_all_the_mutants(share, seed):
    whole, short = (proof(share, seed, run_cheaply=each) for each in (True, False))
    assert (short.status, whole.tried) == (whole.status, 60)
    assert len(short.fates) == short.tried >= 30


def test_a_substitute_that_catches_all_needs_half_the_mutants():
    found = proof(1, 0, run_cheaply=False)
    assert (found.status, found.caught, found.tried) == ("proven", 30, 30)


@pytest.mark.parametrize("seed", range(3))
def test_a_test_that_fails_alone_at_times_catches_no_mutant_by_chance(seed):
    chance = random.Random(seed)
    session = session_of(FakeRunner(lambda trial: trial.mutant and chance.random() < 0.3))  # Its first runs all pass.
    passing = where_it_passes(session, [session.alone(VICTIM)], Tally(100, 30))
    assert caught_by(session, passing, MUTANTS, 10, Budget()).mutants == ()
