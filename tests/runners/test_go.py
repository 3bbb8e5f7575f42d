"""What is particular to `go test`, on the real program. The life-cycle tests have the rest."""

import os
import shutil
from contextlib import contextmanager

import pytest

from gate.errors import GateError
from gate.lab.causes import MAP_ORDER
from gate.lab.conditions.startup import Processors, RaceDetector, Shuffle
from gate.lab.diagnose.search import diagnose, with_command
from gate.lab.runners.catalog import locate
from gate.lab.runners.go.preset import Go
from gate.lab.runners.runner import CannotRun
from gate.lab.session import Session, Settings
from gate.lab.substitutes.coverage import definitions_in, executed_by
from gate.lab.substitutes.mutation import Fates
from gate.lab.trial import Trial
from gate.languages.mutants import mutants_of
from tests.project import Project

FILE = "svc/till/till_test.go"
CODE = """\
package till

import "example.com/lib"

var table = build()

func build() []int {
	return []int{4}
}

func Total(n int) int {
	return lib.Double(n) + table[0]
}

func Unused() int {
	return 3
}
"""
TESTS = """\
package till

import (
	"os"
	"runtime"
	"testing"
)

var runs int

func TestMain(m *testing.M) {
	code := m.Run()
	if runs < 0 {
		println("a goroutine leaked")
		code = 1
	}
	os.Exit(code)
}

func TestTotal(t *testing.T) {
	if got := Total(3); got != 10 {
		t.Fatalf("got %d", got)
	}
}

func TestTitles(t *testing.T) {
	for _, title := range []string{"a.c", "abc", "f(x) [1]|$", `"q" 'é' \\d`, "in/out", "twice", "twice"} {
		t.Run(title, func(t *testing.T) {})
	}
}

func TestOnce(t *testing.T) {
	t.Log("noise")
	if runs++; runs > 1 {
		t.Errorf("run %d", runs)
	}
}

func TestPanics(t *testing.T) {
	t.Run("checks", func(t *testing.T) { t.Error("panic: no") })
	t.Run("dies", func(t *testing.T) { _ = table[runs+9] })
}

func TestLater(t *testing.T) {}

func TestExits(t *testing.T) { os.Exit(3) }

func TestLeaks(t *testing.T) { runs = -1 }

func TestFrozen(t *testing.T) {
	t.Skip("flaky")
	if runtime.GOMAXPROCS(0) == 7 {
		t.Error("seven")
	}
}

func TestPlatform(t *testing.T) {
	if runtime.GOOS != "plan9" {
		t.Skip("needs Plan 9")
	}
}

func TestFindsItsFile(t *testing.T) {
	_, file, _, _ := runtime.Caller(0)
	if _, err := os.Stat(file); err != nil {
		t.Fatal(err)
	}
}
"""
WORKSPACE = {
    "go.work": "go 1.20\nuse ./svc\nuse ./lib\n",
    "lib/go.mod": "module example.com/lib\ngo 1.20\n",
    "lib/lib.go": "package lib\n\nfunc Double(n int) int {\n\treturn n * 2\n}\n",
    "svc/go.mod": "module example.com/svc\ngo 1.20\n",
    "svc/till/till.go": CODE,
    FILE: TESTS,
    "svc/till/a_test.go": 'package till_test\nimport "testing"\nfunc TestOutside(t *testing.T) {}\n',
    "svc/till/tagged_test.go": '//go:build slow\n\npackage till\nimport "testing"\nfunc TestTagged(t *testing.T) {}\n',
    "svc/broken/b_test.go": 'package broken\nimport "testing"\nfunc TestB(t *testing.T) { nothing() }\n',
}


def needs_go(test):
    return pytest.mark.slow(pytest.mark.skipif(not shutil.which("go"), reason="go is not on the PATH")(test))


@contextmanager
def opened(project, *tests):
    with Session(locate(tests[0], project.root)[0], Settings(timeout=200), tests) as session:
        yield session


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("go") / "a project")
    project.git("init", "-q")
    project.commit(WORKSPACE)
    with opened(project, f"{FILE}::TestFrozen", f"{FILE}::TestPlatform") as session:
        yield session
    assert not project.git("status", "--porcelain", "--ignored")


def trial(*names):
    return Trial(tuple(f"{FILE}::{name}" for name in names), (FILE,))


def outcomes(result):
    return {run.test.partition("::")[2]: run.outcome for run in result.runs}


@needs_go
def test_tests_are_collected_in_the_order_in_which_they_run(lab):
    tests = lab.collection(("svc/till",)).tests
    assert (tests[0], tests[-1], len(tests)) == (f"{FILE}::TestTotal", "svc/till/a_test.go::TestOutside", 11)
    assert set(lab.collection(()).tests) == {*tests, "svc/broken/b_test.go::TestB"}
    with pytest.raises(GateError, match="undefined: nothing"):
        lab.require("svc/broken/b_test.go::TestB")
    with pytest.raises(GateError, match="build constraints"):
        lab.require("svc/till/tagged_test.go::TestTagged")


MAPS = """\
package maps

import "testing"

func TestFirstKey(t *testing.T) {
	for key := range map[string]bool{"a": true, "b": true, "c": true} {
		if key != "a" {
			t.Fatal(key)
		}
		break
	}
}

func TestSelect(t *testing.T) {
	ready := make(chan bool)
	close(ready)
	for range map[string]bool{"a": true, "b": true} {
	}
	select {
	case <-ready:
	case <-ready:
		t.Fatal("the second was taken")
	}
}
"""


@needs_go
def test_the_order_of_maps_is_told_from_other_chance(project):
    project.git("init", "-q")
    project.commit({"go.mod": "module example.com/maps\ngo 1.20\n", "m_test.go": MAPS})
    with opened(project, test := "m_test.go::TestFirstKey") as session:
        found = with_command(session, diagnose(session, test, causes=[MAP_ORDER], runs=5), project.root)
        assert found.attribution == "map-order"
        assert project.run("sh", "-c", found.reproduce).returncode == 1
        pinned = found.explanation.trial._replace(subjects=("m_test.go::TestSelect",), times=60)
        assert {run.outcome for run in session.run(pinned).runs} == {"passed", "assertion"}


@needs_go
def test_titles_stay_text(lab):
    titles = [f"TestTitles/{each}" for each in ("a.c", "f(x)_[1]|$", "\"q\"_'é'_\\d", "in/out", "twice#01")]
    result = lab.run(trial(*titles))
    assert outcomes(result) == dict.fromkeys(titles, "passed")
    assert "abc" not in result.output


@needs_go
def test_a_repeat_shares_a_process_and_a_second_trial_is_not_cached(lab):
    for _ in range(2):
        first, second = lab.run(trial("TestOnce")._replace(times=2)).runs
        assert (first.outcome, second.outcome, second.message) == ("passed", "assertion", "run 2")
        assert second.identity.place[:2] == (FILE, 35)


@needs_go
def test_a_panic_is_a_crash_and_the_tests_that_it_hides_do_not_pass(lab):
    result = lab.run(trial("TestPanics", "TestLater"))
    assert outcomes(result).pop("TestLater", None) != "passed"
    wanted = {"TestPanics": "crash", "TestPanics/checks": "assertion", "TestPanics/dies": "crash"}
    assert wanted.items() <= outcomes(result).items()
    assert str(result.failure.identity) == f"panic at {FILE}:41"
    assert "index out of range" in result.failure.message


@needs_go
def test_a_process_that_ends_badly_is_no_pass(lab):
    assert outcomes(lab.run(trial("TestExits"))) == {"TestExits": "crash"}
    assert "a goroutine leaked" in lab.run(trial("TestLeaks")).failure.message


@needs_go
def test_a_freeze_is_lifted_and_a_deliberate_skip_stays(lab):
    result = lab.run(trial("TestFrozen", "TestPlatform", "TestFindsItsFile").under(Processors(7)))
    assert outcomes(result) == {"TestFrozen": "assertion", "TestPlatform": "skipped", "TestFindsItsFile": "passed"}


@needs_go
def test_a_shuffle_is_the_trials_and_not_that_of_goflags(lab, monkeypatch):
    monkeypatch.setenv("GOFLAGS", "-shuffle=2 -failfast")
    names = ["TestTotal", "TestOnce", "TestLater", "TestFrozen", "TestFindsItsFile"]
    assert list(outcomes(lab.run(trial(*names).under(Processors(7))))) == names
    one, again = (list(outcomes(lab.run(trial(*names).under(Shuffle(2))))) for _ in range(2))
    assert one == again != names


@needs_go
def test_coverage_crosses_modules_and_leaves_out_what_loading_runs(lab):
    found = definitions_in(lab, executed_by(lab, trial("TestTotal")).lines)
    assert found == {"lib/lib.go": ["Double"], "svc/till/till.go": ["Total"]}


@needs_go
def test_only_a_failed_check_catches_a_mutant(lab):
    mutants = {each.diff[1]: each for each in mutants_of("svc/till/till.go", CODE.encode(), ["Total"], {12})}
    wrong, panics = mutants["+ return lib.Double(n) - table[0]"], mutants["+ return lib.Double(n) + table[1]"]
    broken = wrong._replace(edit=wrong.edit._replace(text=b"&&"))
    fates = [Fates().under(lab, trial("TestTotal"), each) for each in (wrong, broken, panics)]
    assert fates == ["caught", "crashed", "crashed"]


@needs_go
def test_the_race_detector_is_untested_where_it_does_not_build(lab, monkeypatch):
    lab.require(f"{FILE}::TestTotal")
    monkeypatch.setenv("GOARCH", "386")
    with pytest.raises(CannotRun, match=r"-race does not build here: .*-race"):
        lab.run(trial("TestTotal").under(RaceDetector(True)))


@needs_go
@pytest.mark.parametrize("needs", ["go 1.999.0", "go 1.20\nrequire example.com/private v1.0.0"])
def test_nothing_is_downloaded(project, monkeypatch, tmp_path, needs):
    """The proxy is a folder, so a download that was tried would name it."""
    monkeypatch.setenv("GOPROXY", (tmp_path / "the-proxy").as_uri())
    monkeypatch.setenv("GOFLAGS", "-mod=mod")
    test = 'package a\nimport ("testing"; _ "example.com/private")\nfunc TestA(t *testing.T) {}\n'
    project.write({"go.mod": f"module a\n{needs}\n", "a_test.go": test})
    with opened(project, "a_test.go::TestA") as session, pytest.raises(GateError) as error:
        session.require("a_test.go::TestA")
    assert "the-proxy" not in str(error.value)
    assert "go mod download" in f"{error.value} {error.value.help}"


def test_a_missing_go_gets_its_install_line(project, monkeypatch):
    project.write(WORKSPACE)
    found = locate(FILE, project.root)[0]
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(GateError, match="`go` is not on the PATH") as error:
        Session(found, Settings(), [f"{FILE}::TestTotal"])
    assert "apt install golang-go" in error.value.help


@pytest.mark.parametrize(
    ("body", "test", "wanted"),
    [
        ('t.Skipf("bug %d", n)', "TestA", 'if false { t.Skipf("bug %d", n) }'),
        ('if os.Getenv("CI") != "" { t.SkipNow() }', "TestA", "{ if false { t.SkipNow() } }"),
        ('t.Run("a b", func(t *testing.T) { t.Skip() })', "TestA/a_b", "{ if false { t.Skip() } })"),
        ('t.Skip()\nt.Run("a", func(t *testing.T) {})', "TestA/a", "if false { t.Skip() }"),
        ("freeze(t)", "TestA", 'if false { t.Skip("broken") }'),
        ('if os.Getenv("CI") != "" { freeze(t) }', "TestA", "if false { freeze(t) }"),
        ('t.Run("a", func(t *testing.T) { t.Skip() })\nt.Run("b", func(t *testing.T) {})', "TestA/b", None),
        ("if testing.Short() { t.Skip() }", "TestA", None),
    ],
)
def test_which_skips_are_lifted(body, test, wanted):
    source = f'package a\nfunc TestA(t *testing.T) {{\n{body}\n}}\nfunc freeze(t *testing.T) {{ t.Skip("broken") }}\n'
    found = Go.lifted("a_test.go", source.encode(), [f"a_test.go::{test}"])
    assert (wanted in found and found.count("if false") == 1) if wanted else found is None
