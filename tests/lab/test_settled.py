"""A proof may stop before its last mutant only if that could not change the verdict."""

import random
from pathlib import Path

import pytest

from gate.lab.budget import Budget
from gate.lab.session import Settings
from gate.lab.substitutes.mutation import Fates, Passing, caught_by
from gate.lab.substitutes.prove import prove
from gate.lab.workspace.pool import Project
from gate.languages.mutants import mutants_of
from tests.lab.fake_runner import OTHERS, VICTIM, FakeRunner, FakeSession

CODE = b"def total(n):\n" + b"".join(b"    n = n + %d\n" % at for at in range(40)) + b"    return n\n"
MUTANTS = list(mutants_of("app.py", CODE, ["*"], range(1, 43)))


def proof(share, seed, *, run_cheaply):
    """The quarantined test catches every mutant, and the substitute this share of them."""
    chance = random.Random(seed)
    caught = {mutant.source for mutant in MUTANTS if chance.random() < share}
    runner = FakeRunner(lambda trial: trial.mutant and (trial.subjects == (VICTIM,) or trial.mutant[1] in caught))
    runner.can = runner.can._replace(run_cheaply=run_cheaply)
    session = FakeSession(Project(Path("nowhere")), Settings(), runner=runner)
    session._workspaces.lab.require_room = lambda failure: None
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
