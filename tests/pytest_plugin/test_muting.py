import datetime
import re
import sys

import pytest

from tests.project import BIN, NEVER
from tests.pytest_plugin.running import FAILS, FLAKY, PAST, RANDOMLY, RERUNS, STABLE, XDIST, loan, run, suite, summary

A = "tests/test_a.py::"
STRICT = ("-W", "error", "--strict-markers", "-o", "xfail_strict=true")
MIXED = """
    def test_flaky():
        open("ran", "w").close()
        assert False
    @pytest.mark.xfail(strict=True)
    def test_lucky(): pass
    def test_hangs(): raise SystemExit("it ran")
    def test_fine(): pass
    @pytest.mark.skip
    def test_unlisted(): pass
"""
MIXED_LEDGER = loan() + loan(A + "test_lucky") + loan(A + "test_hangs", action="skip")
MIXED_SUMMARY = [
    "6 tests, 2 verifying, 3 quarantined, 1 skipped or xfailed",
    f"failed: {FLAKY}",
    f"skipped: {A}test_hangs",
    f"passed: {A}test_lucky",
]


def failures(output):
    return set(re.findall(r"(?m)^(?:FAILED|ERROR) tests/test_a.py::(.*?)(?: - .*)?$", output))


def test_listed_tests_run_and_cannot_fail_the_run(project, either_pytest):
    assert summary(run(suite(project, MIXED, MIXED_LEDGER), *STRICT)) == MIXED_SUMMARY
    assert (project.root / "ran").exists()


@pytest.mark.parametrize("plugins", [XDIST, RANDOMLY, RERUNS, (*XDIST, *RANDOMLY, *RERUNS)], ids=" ".join)
def test_other_plugins_change_nothing(project, plugins):
    output = run(suite(project, MIXED, MIXED_LEDGER), *STRICT, *plugins)
    assert summary(output) == MIXED_SUMMARY
    assert "rerun" not in output.splitlines()[-1]


def test_the_entry_point_loads_it_and_the_flag_turns_it_off(project):
    suite(project).load_plugins()
    assert project.run(BIN / "pytest").returncode == 0
    assert project.run(BIN / "pytest", "-p", "no:quarantine").returncode == 1
    assert summary(run(project, "--runxfail", code=1))[1:] == [f"failed (not muted): {FLAKY}"]
    assert "= quarantine =" not in run(project, "--no-quarantine", code=1)


def test_days_left_and_the_last_day(project):
    clock = "import datetime, gate.ledger.model\ngate.ledger.model.utc_today = lambda: datetime.date(2001, 1, 1)\n"
    ledger = loan(expires=PAST) + loan(A + "test_b", expires=PAST + datetime.timedelta(14))
    output = run(suite(project, FAILS + "def test_b(): pass", ledger, {"conftest.py": clock}))
    assert f"failed: {FLAKY} (ends today)" in output
    assert f"passed: {A}test_b (14 days left)" in output


@pytest.mark.parametrize("has_ledger", [True, False])
def test_it_imports_no_git_and_without_a_ledger_does_nothing(project, has_ledger):
    suite(project, "import sys\ndef test_flaky(): print('\\nloaded', *sys.modules)")
    if not has_ledger:  # One above the repository is another project's.
        (project.root / "quarantine.toml").rename(project.root.parent / "quarantine.toml")
    output = project.run(BIN / "pytest", "-s").stdout  # A fork would have a part of the gate loaded already.
    loaded = set(re.search(r"(?m)^loaded (.*)", output)[1].split())
    assert not loaded & {"git", "click", "gate.vcs"}
    assert ("gate.ledger" in loaded) == ("= quarantine =" in output) == has_ledger


def test_entries_that_mute_nothing(project, either_pytest):
    void = {
        "expired": {"expires": PAST},
        "expired_skip": {"expires": PAST, "action": "skip"},
        "no_cause": {"attribution": "flaky"},
        "no_date": {"expires": None},
        "promise": {"substitute": "TODO"},
        "itself": {"substitute": A + "test_itself"},
        "protected": {},
        "elsewhere": {"platforms": ["sunos"]},
    }
    ledger = "[policy]\nnever = ['test_protected']\n" + loan(A + "test_here", platforms=[sys.platform])
    ledger += "".join(loan(f"{A}test_{name}", **fields) for name, fields in void.items())
    source = "".join(f"def test_{name}(): assert False\n" for name in (*void, "here", "unlisted"))
    output = run(suite(project, source, ledger), *STRICT, code=1)
    assert failures(output) == {f"test_{name}" for name in (*void, "unlisted")}
    assert f"{A}test_expired mutes nothing: it expired on 2001-01-01" in output
    assert output.count("mutes nothing") == len(void) - 1


@pytest.mark.parametrize(
    ("ledger", "args"), [(b"[[quarantine", XDIST), (loan().encode("utf-16"), ()), (f"version = 2\n{loan()}", ())]
)
def test_a_broken_ledger_mutes_nothing_and_says_so(project, ledger, args):
    output = run(suite(project, ledger=ledger), *STRICT, *args, code=1)
    assert failures(output) == {"test_flaky"}
    assert output.count("warning: nothing is muted: quarantine.toml") == 1


def test_collection_errors_are_never_muted(project, either_pytest):
    assert "1 error" in run(suite(project, "import missing_module", loan("tests/test_a.py")), code=2)


def test_ids_match_exactly(project, either_pytest):
    source = """
        @pytest.mark.parametrize("x", ["a::b", "a::b2", "[0]", "*", "a@b", "a", "é", "c/d", "c\\\\d", "x y", ""])
        def test_p(x): assert False
        @pytest.mark.parametrize("x", [1, 2])
        def test_all(x): assert x == 1
        def test_all_more(): assert False
        class TestBox:
            class TestInner:
                def test_one(self): assert False
        class TestBoxes:
            def test_one(self): assert False
    """
    listed = [f"test_p[{x}]" for x in ("a::b", "[0]", "*", "a@b", r"\xe9", "c/d", r"c\\d", "x y", "")]
    output = run(suite(project, source, "".join(loan(A + name) for name in (*listed, "test_all", "TestBox"))), code=1)
    assert failures(output) == {"test_p[a::b2]", "test_p[a]", "test_all_more", "TestBoxes::test_one"}
    assert f"1 failed, 1 passed: {A}test_all" in summary(output)


def test_xdist_groups_do_not_change_an_id(project):
    output = run(suite(project, "@pytest.mark.xdist_group('db')\n" + FAILS), *XDIST, "--dist=loadgroup")
    assert summary(output)[1:] == [f"failed: {FLAKY}"]


@pytest.mark.parametrize(
    ("cwd", "args"),
    [("tests", ["--rootdir=."]), ("..", ["--rootdir=.", "project"]), ("docs", ["--rootdir=.", "../tests"])],
)
def test_any_rootdir(project, cwd, args):
    output = run(suite(project, files={"docs/index.md": ""}), *args, cwd=cwd)
    assert summary(output) == ["2 tests, 1 verifying, 1 quarantined", f"failed: {FLAKY}"]


def test_the_nearest_ledger_applies(project):
    files = {
        "api/quarantine.toml": loan("test_api.py::test_flaky", substitute=f"../{STABLE}"),
        "api/test_api.py": FAILS + "def test_outer(): assert False",
    }
    output = run(suite(project, ledger=loan() + loan("api/test_api.py::test_outer"), files=files), code=1)
    assert summary(output)[1:3] == ["failed: test_api.py::test_flaky", f"failed: {FLAKY}"]
    assert "mutes nothing: its test has a nearer ledger, api/quarantine.toml" in output
    assert "FAILED api/test_api.py::test_outer" in output


def test_unittest_classes_and_doctests(project, either_pytest):
    source = '''
        import unittest
        def half():
            """
            >>> 1
            2
            """
        class Case(unittest.TestCase):
            def test_twice(self):
                self.addCleanup(lambda: 1 / 0)
                self.fail()
            @unittest.expectedFailure
            def test_lucky(self): pass
            def test_unlisted(self): self.fail()
    '''
    ledger = loan(A + "Case::test_twice") + loan(A + "Case::test_lucky") + loan(A + "test_a.half")
    assert failures(run(suite(project, source, ledger), "--doctest-modules", code=1)) == {"Case::test_unlisted"}


@pytest.mark.parametrize("plugins", [(), XDIST, RERUNS], ids=" ".join)
def test_subtests(project, plugins):
    source = """
        import unittest
        def test_flaky(subtests):
            for n in (0, 1):
                with subtests.test(n=n): assert n
        def test_stand_in(subtests):
            with subtests.test(): pytest.skip("one case")
        class Case(unittest.TestCase):
            def test_rows(self):
                for n in (0, 1):
                    with self.subTest(n=n): self.assertTrue(n)
    """
    ledger = loan(substitute=A + "test_stand_in") + loan(A + "Case")
    output = run(suite(project, source, ledger), *plugins)
    assert summary(output) == ["4 tests, 2 verifying, 2 quarantined", f"failed: {A}Case", f"failed: {FLAKY}"]


def test_a_tests_own_setup_and_teardown_are_muted(project, either_pytest):
    source = """
        @pytest.fixture
        def early(): 1 / 0
        @pytest.fixture
        def late():
            yield
            1 / 0
        def test_setup(early): pass
        def test_teardown(late): pass
        def test_both(late, request): request.addfinalizer(lambda: 1 / 0)
    """
    assert summary(run(suite(project, source, loan("tests/test_a.py"))))[1:] == ["3 failed: tests/test_a.py"]


def test_errors_in_tearing_down_what_is_shared_are_not_muted(project, either_pytest):
    source = """
        import unittest
        @pytest.fixture(scope="class")
        def shared():
            yield
            raise OSError("leak")
        @pytest.fixture(scope="class", params=[1, 2])
        def each(request):
            yield
            assert request.param == 2
        class TestFixture:
            def test_it(self, shared): pass
        class TestBeside:
            def test_it(self, shared, request): request.addfinalizer(lambda: 1 / 0)
        class TestNode:
            def test_it(self, request): request.node.parent.addfinalizer(lambda: 1 / 0)
        class TestParams:
            def test_it(self, each): pass
        class Case(unittest.TestCase):
            @classmethod
            def tearDownClass(cls): raise OSError("class leak")
            def tearDown(self): self.fail()
            def test_it(self): self.fail()
    """
    output = run(suite(project, source, loan("tests/test_a.py")), code=1)
    assert {name.partition("::")[0] for name in failures(output)} == {
        *("TestFixture", "TestBeside", "TestNode", "TestParams", "Case")
    }
    assert "OSError: class leak" in output


def test_a_crashed_worker_is_not_muted(project):
    output = run(suite(project, "import os\ndef test_flaky(): os._exit(1)"), *XDIST, code=1)
    assert summary(output)[1:] == [f"failed (not muted): {FLAKY}"]


def test_an_interrupted_test_did_not_pass(project):
    output = run(suite(project, "def test_flaky(): raise KeyboardInterrupt"), code=2)
    assert f"unfinished: {FLAKY}" in summary(output)


def test_a_ledgers_text_stays_text(project):
    ledger = loan(A + "test_x[\x1b[2J##[error]]", expires=PAST) + loan(expires=NEVER)
    output = run(suite(project, ledger=ledger))
    assert "## [error]" in output and "\x1b" not in output


def test_ids_as_a_junit_report_spells_them(project):
    suite(project, ledger=loan("tests.test_a::test_flaky", substitute="tests.test_stable::test_stable"))
    assert summary(run(project))[0] == "2 tests, 1 verifying, 1 quarantined"
    project.write({"tests/test_stable.py": "import pytest\ndef test_stable():\n    pytest.skip()\n"})
    assert "substitute" in run(project, code=1)
