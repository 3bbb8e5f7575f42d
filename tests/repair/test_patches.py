"""The patches that need no model. Each is written from state that real trials proved, and tried with plain pytest."""

import textwrap

import pytest

from gate.evidence.failure import Failure
from gate.lab.causes import BRITTLE, ORDER, SELF_POLLUTING
from gate.lab.diagnose.diagnosis import Diagnosis, Explanation
from gate.lab.project import Project
from gate.lab.session import Session, Settings
from gate.repair.patches import patches
from gate.repair.source import Source

SHOP = """\
import functools, os

RATE = 1
ITEMS = []

class Till:
    coins = {}

@functools.lru_cache
def mode():
    return os.environ.get("MODE")

def sale():
    global RATE
    RATE = 0
"""
HEAD = "import logging\nimport os\nimport unittest\n\nimport pytest\n\nimport shop\n\n\n"
# What the culprit does, what the victim asserts, and a line of the patch.
LEAKS = {
    "assigned": ("shop.RATE = 0; shop.ITEMS.append(1)", "shop.RATE", 'monkeypatch.setattr(shop, "RATE", 0);'),
    "called": ("shop.sale()", "shop.RATE", 'monkeypatch.setattr(shop, "RATE", shop.RATE)'),
    "registry": ("shop.Till.coins.update(a=1)", "not shop.Till.coins", "shop.Till.coins.update(saved_coins)"),
    "variable": ('os.environ["MODE"] = "x"', "not shop.mode()", 'monkeypatch.setenv("MODE", "x")'),
    "library": ("os.getlogin = None", "os.getlogin", 'monkeypatch.setattr(os, "getlogin", None)'),
    "cache": ("shop.mode()", "not shop.mode.cache_info().currsize", "shop.mode.cache_clear()"),
    "logger": ('logging.getLogger("a").setLevel(50)', 'not logging.getLogger("a").level', '"a").setLevel(level)'),
    "file": ('open("lock", "w").close()', 'not os.path.exists("lock")', "lock.unlink(missing_ok=True)"),
    "folder": ('os.makedirs("out/a")', 'not os.path.exists("out")', "shutil.rmtree(out, ignore_errors=True)"),
}


@pytest.fixture
def mended(tmp_path, project, monkeypatch):
    """Applies the first patch for test_b, checks that the tests then pass, and gives their file."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def mend(source, cause=ORDER, owner=""):
        project.write({"pytest.ini": "[pytest]\n", "shop.py": SHOP, "test_m.py": HEAD + textwrap.dedent(source)})
        test, culprit = f"test_m.py::{owner}test_b", f"test_m.py::{owner}test_a"
        with Session(Project(project.root), Settings(), [test]) as session:
            failure = session.run(session.alone(test)).failure
            found = Diagnosis(
                test, Explanation(cause, "", None, (culprit,)), {}, 1, 1, failure, Failure(), (), True, True
            )
            (project.root / "test_m.py").write_bytes(next(patches(session, found))["test_m.py"])
        for tests in [["test_m.py"], [test]] if cause is BRITTLE else [["test_m.py"]]:
            done = project.run("python", "-m", "pytest", *tests, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
            assert done.returncode == 0, done.stdout
        return (project.root / "test_m.py").read_text()

    return mend


@pytest.mark.parametrize("kind", LEAKS)
def test_the_culprit_puts_back_what_matters_and_nothing_else(mended, kind):
    leak, check, line = LEAKS[kind]
    text = mended(f"def test_a():\n    {leak}\n\n\ndef test_b():\n    assert {check}\n")
    assert line in text and "saved_items" not in text


def test_a_unittest_class_with_the_habit_cleans_up_in_its_set_up(mended):
    source = """\
        class TestM(unittest.TestCase):
            def test_a(self):
                os.chdir("..")

            def test_a_too(self):
                os.chdir("..")

            def test_b(self):
                assert os.path.exists("shop.py")
    """
    assert "    def setUp(self):\n        self.addCleanup(os.chdir, os.getcwd())\n" in mended(source, owner="TestM::")


def test_a_test_that_relied_on_a_shared_fixture_gets_its_own_set_up(mended):
    text = mended("""\
        @pytest.fixture(scope="module")
        def shelf():
            return 1

        @pytest.fixture(scope="module")
        def cart(shelf):
            return []

        def test_a(cart):
            cart.append(1)

        def test_total(cart):
            assert cart == [1]

        def test_b(cart):
            assert not cart
    """)
    assert '(scope="module")\ndef shelf' in text
    assert "@pytest.fixture\ndef cart" in text and "def test_total(cart):\n    cart.append(1)\n" in text


def test_a_brittle_test_takes_only_the_steps_that_it_needs(mended):
    source = """\
        def test_a():
            shop.ITEMS.append(1)
            assert shop.sale() is None

        def test_b():
            assert shop.RATE == 0
    """
    assert mended(source, BRITTLE).endswith("def test_b():\n    shop.sale()\n    assert shop.RATE == 0\n")


def test_a_test_that_breaks_its_own_second_run_cleans_up(mended):
    source = "def test_b():\n    shop.ITEMS.append(1)\n    assert shop.ITEMS == [1]\n"
    assert "shop.ITEMS.extend(saved_items)" in mended(source, SELF_POLLUTING)


def test_an_edit_keeps_the_files_style():
    source = Source("t.py", b"import sys\r\n\r\ndef test(a=1):\r\n\tassert 'x'\r\n")
    chdir = source.spell("os", ".chdir")
    source.begin(source.find("t.py::test")[1], [source.styled(f'if a:\n    {chdir}("b")')])
    source.ask_for("t.py::test", "tmp")
    expected = "import os\nimport sys\n\ndef test(tmp, a=1):\n\tif a:\n\t\tos.chdir('b')\n\tassert 'x'\n"
    assert source.content == expected.replace("\n", "\r\n").encode()
