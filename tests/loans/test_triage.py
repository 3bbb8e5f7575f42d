import shlex

import pytest

from gate.evidence import stats
from gate.languages.marks import other_platform
from gate.selection.suite import scan
from tests.loans import TERMS, asked, lend
from tests.project import SUBSTITUTE, Project, entry

MARKS = """
    import contextlib, functools, os, random, sys, unittest, pytest
    from library import fees

    @pytest.mark.skip(reason="flaky")
    def test_mended(): pass

    @pytest.mark.xfail(strict=True)
    def test_strict_mended(): pass

    @pytest.mark.xfail(strict=True)
    def test_strict(): assert fees.late_fee(1) == 0

    @pytest.mark.flaky(reruns=50)
    def test_retried(): assert fees.late_fee(random.randrange(2)) == 25

    def test_imperative():
        pytest.skip("flaky")
        assert fees.late_fee(1) == 0

    def test_swallowed():
        try: assert fees.late_fee(1) == 0
        except AssertionError: pytest.skip("flaky")

    @pytest.mark.skip("flaky")
    def test_victim(): assert not hasattr(fees, "sale")

    @pytest.mark.skip("flaky")
    def test_brittle(): assert fees.sale

    @pytest.mark.skip("flaky")
    def test_crash(): os._exit(3)

    @pytest.mark.skip("flaky")
    @pytest.mark.parametrize("days", [0, 1])
    def test_mixed(days): assert days

    @pytest.mark.skip("flaky")
    @pytest.mark.parametrize("days", [1, 2])
    def test_agreeing(days): assert days

    @pytest.mark.parametrize("days", [0, pytest.param([1], marks=pytest.mark.skip("flaky"))])
    def test_unspelt(days): assert days

    @pytest.mark.parametrize("days", [0, pytest.param(1, marks=pytest.mark.xfail)])
    def test_one_row(days): assert days

    @pytest.mark.skipif(sys.platform == "freebsd14", reason="hangs")
    def test_elsewhere(): pass

    @pytest.mark.skipif(sys.version_info >= (3, 99), reason="hangs")
    def test_on_a_later_python(): pass

    @pytest.mark.xfail(os.getenv("ON_A_BIG_MACHINE"), reason="flaky")
    def test_on_another_machine(): pass

    @pytest.mark.skipif(sys.platform == "plan9", reason="needs a fork")
    @pytest.mark.skipif(sys.version_info < (3, 99), reason="hangs")
    def test_on_this_python(): pass

    @pytest.mark.skip(reason="flaky")
    def test_needs_more(): pytest.importorskip("card_reader")

    @pytest.mark.skip("flaky")
    @pytest.mark.slow
    def test_deselected(): pass

    @pytest.mark.skipif(sys.platform != "plan9", reason="needs Plan 9")
    def test_deliberate(): pass

    @pytest.mark.skip("flaky")
    def test_exempt(): pass

    def retry(test):
        def again():
            with contextlib.suppress(AssertionError): return test()
        return again

    @retry
    def test_hidden(): assert fees.late_fee(1) == 0

    def rerun(test):
        @functools.wraps(test)
        def again():
            with contextlib.suppress(AssertionError): return test()
        return again

    @rerun
    def test_unwrapped(): pass

    class Shelf(unittest.TestCase):
        @unittest.expectedFailure
        def test_expected(self): self.fail("no shelf")

        @unittest.skipIf(sys.version_info < (3, 99), "flaky")
        def test_here(self): pass

        @unittest.skipIf(sys.version_info >= (3, 99), "flaky")
        def test_there(self): pass
"""
SKIPPED = "import pytest\n@pytest.mark.skip('flaky')\ndef test_it(): pass\n"
FILES = {
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = -m 'not slow'\n",
    "tests/test_marks.py": MARKS,
    "tests/test_sale.py": "from library import fees\ndef test_sale(): fees.sale = True\n",
    "tests/test_module.py": "import pytest\npytest.skip('flaky', allow_module_level=True)\ndef test_it(): pass\n",
    "tests/test_import.py": "import card_reader\n" + SKIPPED,
    "web/till.test.js": "it.skip('adds up', () => {}); // flaky\n",
}
LEDGER = (
    entry(test="tests/test_marks.py::test_unspelt[0]")
    + "[[exempt]]\ntest = 'tests/test_marks.py::test_exempt'\nreason = 'Needs a printer.'\n"
)


def by_name(report):
    return {each["test"].removeprefix("tests/").removeprefix("test_marks.py::"): each for each in report["tests"]}


def outcomes(report):
    return {name: each["obstacle"] or each["outcome"] for name, each in by_name(report).items()}


@pytest.fixture(scope="module")
def triaged(tmp_path_factory):
    project = lend(Project(tmp_path_factory.mktemp("triage") / "project"), FILES, ledger=LEDGER)
    return project, asked(project, "triage", "--runs=20", "--budget=900")


def test_each_kind_of_mark(triaged):
    project, report = triaged
    assert outcomes(report) == {
        "test_mended": "passes",
        "test_strict_mended": "passes",
        "test_strict": "broken",
        "test_retried": "flaky",
        "test_imperative": "broken",
        "test_swallowed": "broken",
        "test_victim": "flaky",
        "test_brittle": "flaky",
        "test_crash": "broken",
        "test_mixed[0]": "broken",
        "test_mixed[1]": "passes",
        "test_agreeing": "passes",
        "test_unspelt": "passes",
        "test_one_row[1]": "passes",
        "test_elsewhere": "platform",
        "test_on_a_later_python": "platform",
        "test_on_another_machine": "platform",
        "test_on_this_python": "passes",
        "Shelf::test_here": "passes",
        "Shelf::test_there": "platform",
        "test_hidden": "retry",
        "test_unwrapped": "passes",
        "test_needs_more": "skipped",
        "test_deselected": "deselected",
        "Shelf::test_expected": "broken",
        "test_module.py::test_it": "passes",
        "test_import.py::test_it": "collection",
        "web/till.test.js::adds up": "runner",
    }
    found = by_name(report)
    assert report["totals"] == {"passes": 10, "flaky": 3, "broken": 6, "untested": 9}
    assert found["test_mended"]["bound"] == pytest.approx(stats.upper_bound(20), abs=1e-4)
    assert found["test_mended"]["after_others"] and found["test_strict"]["bound"] is None
    assert "could not lift @retry" in found["test_hidden"]["reason"]
    assert "card_reader" in found["test_needs_more"]["reason"]
    assert "card_reader" in found["test_import.py::test_it"]["reason"]
    assert project.git("status", "--porcelain") == ""


LOAN = (*TERMS, "--attribution=random", "--guard=library/fees.py", "--no-prove", "--dry-run")


@pytest.mark.parametrize(
    ("name", "more", "said"),
    [
        ("test_mended", ["--runs=1", "--budget=2"], "test_mended"),
        ("test_hidden", ["--runs=1", "--budget=2"], "test_hidden"),
        ("test_strict", ["--runs=2"], "broken"),
        ("test_swallowed", ["--runs=1", "--budget=2"], "test_swallowed"),
        ("test_deselected", ["--runs=1", "--budget=2"], "test_deselected"),
        ("test_retried", [*LOAN, f"--substitute={SUBSTITUTE}"], "Dry run"),
        ("web/till.test.js::adds up", [*LOAN, f"--substitute={SUBSTITUTE}"], "Dry run"),
        ("test_elsewhere", ["--runs=1"], "its mark holds on BSD"),
        ("test_needs_more", [], "1 marked test: 1 untested."),
        ("test_import.py::test_it", [], "cannot be collected"),
    ],
)
def test_next_command_runs(triaged, name, more, said):
    project, report = triaged
    gate, *words = shlex.split(by_name(report)[name]["next"])
    assert gate == "gate" and said in project.gate(*words, *more).stdout


def test_scope_decides_the_other_tests_and_commands_suit_the_folder(triaged):
    project, _ = triaged
    words = ("triage", "test_marks.py::test_victim", "--runs=1")
    (apart,) = asked(project, *words, cwd="tests")["tests"]
    (beside,) = asked(project, *words, "--scope=test_sale.py", cwd="tests")["tests"]
    assert (apart["obstacle"], apart["after_others"], beside["outcome"]) == ("budget", True, "flaky")
    assert apart["reason"] == "1 pass cannot clear its mark, which takes 20"
    assert beside["next"] == "gate add test_marks.py::test_victim --scope=test_sale.py"


def test_budget_that_ends_at_once(triaged):
    project, _ = triaged
    (found,) = asked(project, "triage", "tests/test_module.py", "--budget=0.001")["tests"]
    assert (found["outcome"], found["obstacle"]) == ("untested", "budget")
    out = project.gate(*shlex.split(found["next"])[1:], "--runs=20").stdout
    assert "passes: tests/test_module.py::test_it" in out and "up to 14%" in out


def test_files_that_end_a_collection_or_share_a_name_stop_no_other(project):
    files = {"tests/a/test_same.py": SKIPPED, "tests/b/test_same.py": SKIPPED}
    lend(project, files | {"tests/test_z.py": "import os; os._exit(1)\n" + SKIPPED})
    assert list(outcomes(asked(project, "triage", "--runs=1")).values()) == ["budget", "budget", "collection"]


@pytest.mark.parametrize("options", [[], ["--no-fork"], ["--jobs=2"]])
def test_every_test_runs_once_before_any_runs_twice_and_a_hang_stops_none(project, tmp_path, options):
    source = "import threading, pytest\npytestmark = pytest.mark.skip('flaky')\n"
    for name in "abcd":
        source += f"def test_{name}():\n    print('{name}', file=open({str(tmp_path / 'log')!r}, 'a'), flush=True)\n"
        source += "    threading.Event().wait()\n" * (name == "a")
    (tmp_path / "log").touch()
    options = ["--runs=1", "--timeout=2", f"--share={tmp_path / 'log'}", *options]
    report = asked(lend(project, {"tests/test_o.py": source}), "triage", *options)
    assert list(outcomes(report).values()) == ["broken", "budget", "budget", "budget"]
    assert "did not finish" in report["tests"][0]["reason"]
    assert sorted((tmp_path / "log").read_text().split()[:4]) == list("abcd")


def test_nothing_to_do_and_bad_paths(project):
    lend(project)
    assert asked(project, "triage")["tests"] == []
    assert "there is no nowhere" in project.gate("triage", "nowhere", code=2).stderr
    assert "outside the repository" in project.gate("triage", "..", code=2).stderr


@pytest.mark.parametrize(
    ("condition", "where"),
    [
        ("sys.platform == 'win32'", "on Windows"),
        ("sys.platform != 'win32'", ""),
        ("not sys.platform.startswith('linux')", "outside Linux"),
        ("sys.platform in ('darwin', 'linux')", ""),
        ("platform.system() == 'Darwin'", "on macOS"),
        ("os.name != 'posix'", "outside POSIX"),
        ("IS_PYPY", "on PyPy"),
        ("platform.python_implementation() == 'PyPy'", "on PyPy"),
        ("os.getenv('CI')", ""),
        ("sys.platform == 'win32' and not X", "on Windows"),
        ("sys.platform == 'linux' and not X", ""),
        ("sys.platform == 'win32' or X", ""),
        ("IS_PYPY and sys.platform == 'linux'", "on PyPy"),
        ("WINDOWS or (MACOS and X != 1)", "on Windows or on macOS"),
        ("not (LINUX or X)", "outside Linux"),
        ("not (LINUX and X)", ""),
    ],
)
def test_other_platforms(condition, where):
    source = f"import os, platform, sys, pytest\n@pytest.mark.skipif({condition}, reason='flaky')\ndef test_a(): pass"
    (test,) = scan("test_a.py", source.encode())
    assert other_platform([mark.key for mark in test.silencing_marks], ("linux", "cpython")) == where


@pytest.mark.parametrize(
    ("condition", "where"),
    [("isWindows && !slow", "on Windows"), ("isWindows || slow", ""), ("!(isLinux || slow)", "outside Linux")],
)
def test_other_platforms_in_javascript(condition, where):
    source = f"it('adds', function () {{ if ({condition}) this.skip('flaky') }})"
    (test,) = scan("a.test.js", source.encode())
    assert other_platform([mark.key for mark in test.silencing_marks], ("linux", "cpython")) == where


@pytest.mark.parametrize(
    "marks",
    [
        "@pytest.mark.skip(reason='Wipes the database.')",
        "@pytest.mark.xfail(run=False)",
        "@pytest.mark.flaky\n@pytest.mark.skip",
    ],
)
def test_a_skip_that_does_not_say_flaky_runs_only_once_it_is_named(project, marks):
    lend(project, {"tests/test_wipe.py": f"import pytest\n{marks}\ndef test_wipe(): pass\n"})
    (listed,) = asked(project, "triage", "tests/test_wipe.py")["tests"]
    assert (listed["obstacle"], listed["runs"]) == ("unnamed", 0)
    (named,) = asked(project, *shlex.split(listed["next"])[1:], "--runs=2")["tests"]
    assert named["runs"] == 2


def test_a_test_that_has_to_write_outside_is_untested_until_that_is_shared(project, tmp_path):
    (tmp_path / "out").mkdir()
    lend(project, {"tests/test_it.py": SKIPPED.replace("pass", "open('../out/log', 'w').close()")})
    (found,) = asked(project, "triage", "--runs=2")["tests"]
    assert (found["obstacle"], list((tmp_path / "out").iterdir())) == ("confined", [])
    share = shlex.split(found["reason"].rpartition(" add ")[2])
    assert asked(project, "triage", "--runs=2", *share)["tests"][0]["runs"] == 2


def test_a_go_test_is_held_back_with_a_subtest_whose_skip_does_not_say_flaky(project):
    source = """
        package shop
        import "testing"
        func TestAll(t *testing.T) {
            t.Skip("flaky")
            t.Run("wipe", func(t *testing.T) {
                t.Skip("Wipes the database.")
            })
        }
    """
    report = asked(lend(project, {"shop_test.go": source}), "triage", "shop_test.go")
    assert [each["obstacle"] for each in report["tests"]] == ["unnamed", "unnamed"]
