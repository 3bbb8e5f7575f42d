"""A flake that is already frozen must show its failure, and a deliberate skip must stay."""

import textwrap

import pytest

from gate.lab.project import Project
from gate.lab.session import Session, Settings
from tests.lab.conftest import VICTIM, verdict
from tests.lab.test_order import CLEAN, GUILTY, POLLUTER
from tests.project import NEVER, entry

HELPERS = """
import functools
from unittest import mock
def retry(function):
    @functools.wraps(function)
    def again(*args):
        try:
            function(*args)
        except AssertionError:
            pass
    return again
"""
# A decorator, and a first line. Each test then fails, if it is allowed to.
FROZEN = [
    ("@pytest.mark.skip", ""),
    ("@pytest.mark.skip('no time')", ""),
    ("@pytest.mark.skipif(True, reason='later')", ""),
    ("@pytest.mark.skipif(sys.platform != 'none', reason='flaky here')", ""),
    ("@pytest.mark.skipif(os.environ.get('CI') == 'true', reason='red')", ""),
    (
        "@pytest.mark.skipif(sys.platform == 'none', reason='old')\n@pytest.mark.skipif(os.getenv('CI'), reason='red')",
        "",
    ),
    ("@pytest.mark.xfail", ""),
    ("@pytest.mark.xfail(run=False, strict=True)", ""),
    ("@pytest.mark.flaky(reruns=3)", "if shop.STATE.setdefault('tried', self) is not self: return"),
    ("@unittest.skip('later')", ""),
    ("@unittest.skip", ""),
    ("@unittest.skipIf(os.environ.get('CI'), 'red')", ""),
    ("@unittest.skipUnless(sys.platform == 'none', 'fails intermittently')", ""),
    ("@unittest.expectedFailure", ""),
    ("@mock.patch('shop.STATE', 'patched')\n@unittest.skip('later')", "if shop.STATE != 'patched': return"),
    ("@unittest.skip('later')\n@mock.patch('shop.STATE', 'patched')", "if shop.STATE != 'patched': return"),
    ("@retry", ""),
    ("@mock.patch('shop.STATE', 'patched')\n@retry", "if shop.STATE != 'patched': return"),
    ("", "pytest.skip('later')"),
    ("", "pytest.xfail('later')"),
    ("", "if os.environ.get('CI'): pytest.skip('red')"),
    ("", "self.skipTest('later')"),
    ("", "raise unittest.SkipTest('later')"),
]
DELIBERATE = [
    ("@pytest.mark.skipif(sys.platform != 'none', reason='no reader')", ""),
    ("@pytest.mark.skipif(sys.platform != 'none', reason='no reader')\n@pytest.mark.skip('later')", ""),
    ("@pytest.mark.skipif(sys.platform != 'none', reason='no reader')\n@pytest.mark.xfail", ""),
    ("@(pytest.mark.skip('no reader') if sys.platform != 'none' else pytest.mark.other)", ""),
    ("@unittest.skipUnless(sys.platform == 'none', 'no reader')", ""),
    ("@unittest.skipUnless(sys.platform == 'none', 'no reader')\n@pytest.mark.xfail", ""),
    ("@unittest.skipUnless(sys.platform == 'none', 'no reader')\n@unittest.skip('later')", ""),
    ("@unittest.skip('later')\n@unittest.skipUnless(sys.platform == 'none', 'no reader')", ""),
    ("", "pytest.importorskip('no_reader')"),
    ("", "if sys.platform != 'none': pytest.skip('no reader')"),
    ("", "if sys.platform != 'none': raise unittest.SkipTest('no reader')"),
]


def outcomes(zoo, tests):
    with Session(Project(zoo.root), Settings(), tests) as session:
        trials = [session.alone(test)._replace(collect=()) for test in tests]
        return [[run.outcome for run in session.run(trial).runs] for trial in trials]


@pytest.mark.parametrize(
    ("cases", "outcome"), [(FROZEN, "assertion"), (DELIBERATE, "skipped")], ids=["frozen", "meant"]
)
def test_each_spelling_on_a_method(zoo, cases, outcome):
    zoo.load_plugins()
    zoo.set(CI="true")
    methods = [f"{mark}\ndef test_{at}(self):\n    {line}\n    assert False\n" for at, (mark, line) in enumerate(cases)]
    zoo.plant(f"{HELPERS}\nclass Case(unittest.TestCase):\n{textwrap.indent(''.join(methods), '    ')}")
    found = outcomes(zoo, [f"test_m.py::Case::test_{at}" for at in range(len(cases))])
    assert dict(zip(cases, found, strict=True)) == {case: [outcome] for case in cases}


def test_each_spelling_elsewhere(zoo):
    failing = "def test_it(): assert False"
    cases = {
        "test_module.py::test_it": f"pytestmark = pytest.mark.skip\n{failing}",
        "test_call.py::test_it": f"pytest.skip('later', allow_module_level=True)\n{failing}",
        "test_function.py::test_it": f"@unittest.skip('later')\n{failing}",
        "test_dynamic.py::test_it": "def test_it(request):\n request.applymarker(pytest.mark.xfail)\n assert False",
        "test_param.py::test_it[1]": "@pytest.mark.parametrize('x', [pytest.param(1, marks=pytest.mark.skip)])\n"
        "def test_it(x): assert False",
        "test_class.py::Case::test_it": "@unittest.skip('later')\nclass Case(unittest.TestCase):\n"
        " def test_it(self): assert False",
        "test_heir.py::Case::test_it": "class Base:\n @unittest.skip('flaky')\n def test_it(self): assert False\n"
        "class Case(Base, unittest.TestCase): pass",
        "test_setup.py::Case::test_it": "class Case(unittest.TestCase):\n def setUp(self): self.skipTest('later')\n"
        " def test_it(self): assert False",
    }
    zoo.plant(**{test.partition(".py")[0]: source for test, source in cases.items()})
    assert dict(zip(cases, outcomes(zoo, list(cases)), strict=True)) == {test: ["assertion"] for test in cases}


def test_other_tests_stay_frozen(zoo):
    zoo.plant("@pytest.mark.skip\n" + CLEAN + "@pytest.mark.skip\n" + POLLUTER)
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        assert session.run(session.alone(VICTIM)._replace(before=("test_m.py::test_polluter",))).failed is False


def test_the_command_for_a_skipped_flake_lifts_the_skip(zoo):
    found = zoo.plant("@unittest.skip('flaky')\n" + CLEAN, test_a=POLLUTER).matrix()
    assert verdict(found) == ("order", GUILTY)


@pytest.mark.parametrize("action", ["mute", "skip"])
def test_a_quarantine_hides_nothing(zoo, action):
    zoo.set(PYTEST_ADDOPTS="-p gate.muting.pytest_plugin")
    zoo.write(
        {"quarantine.toml": entry(test=VICTIM, substitute=GUILTY, guards=["shop.py"], expires=NEVER, action=action)}
    )
    found = zoo.plant(CLEAN, test_a=POLLUTER).matrix()
    assert verdict(found) == ("order", GUILTY)
    assert "--no-quarantine" in found["reproduce"]


@pytest.mark.parametrize(
    ("source", "ledger"),
    [
        ("@pytest.mark.skipif(sys.platform != 'none', reason='needs the reader')\n" + CLEAN, ""),
        ("pytest.importorskip('reader', reason='needs the reader')\n" + CLEAN, ""),
        ("@pytest.mark.skip\n" + CLEAN, f"[[exempt]]\ntest = '{VICTIM}'\nreason = 'needs the reader'\n"),
    ],
    ids=["mark", "module", "exemption"],
)
def test_a_deliberate_skip_exits_2(zoo, source, ledger):
    message = zoo.plant(source).write({"quarantine.toml": ledger}).refusal(VICTIM)
    assert f"{VICTIM} is deliberately skipped here" in message
    assert "needs the reader" in message
