import pytest

from gate.report.old_marks import reason_of
from tests.project import TEST_FEES, Project, day, entry, marked
from tests.report.test_report import HOSTILE, Elements, on, report
from tests.source.files import suite

OLD = marked(TEST_FEES, "test_shelf", "pytest.mark.xfail(reason='wrong shelf')")
NEWER = marked(OLD, "test_late_fee", "pytest.mark.flaky(reruns=2)  # slow disk")
UNCOMMITTED = {"tests/test_a.py": "import pytest\n@pytest.mark.skip\ndef test_new(): pass\n"}


@pytest.fixture
def aged(project):
    project.start("", {"CODEOWNERS": "/tests/test_a.py @desk\n"})
    project.commit({"tests/test_fees.py": OLD}, **on(-400))
    project.commit({"tests/test_fees.py": NEWER}, **on(-30))
    project.commit({"tests/test_fees.py": "# Fees.\n" + NEWER}, **on(-2))
    return project.write(UNCOMMITTED)


def facts(project, *keys):
    return [tuple(mark[key] for key in keys) for mark in report(project)["unlisted_freezes"]]


def test_oldest_first_in_every_format(aged):
    assert facts(aged, "kind", "reason", "since", "age_days", "owner") == [
        ("xfail", "wrong shelf", str(day(-400)), 400, "test"),
        ("retry", "slow disk", str(day(-30)), 30, "test"),
        ("skip", None, None, None, "@desk"),
    ]
    for form in ("text", "markdown", "html"):
        out = report(aged, form)
        wanted = ("test_shelf", "wrong shelf", "400 days", "retry", "slow disk", "30 days", "not committed", "@desk")
        places = [out.index(text) for text in wanted]
        assert places == sorted(places), form


def test_shallow_clone_says_what_it_cannot_tell(aged, tmp_path):
    aged.git("clone", "-q", "--depth=3", aged.root.as_uri(), tmp_path / "shallow")
    assert facts(Project(tmp_path / "shallow"), "age_days", "owner", "age") == [
        (None, None, "at least 400 days (this clone is too shallow to tell)"),
        (30, "test", "30 days"),
    ]


def test_blame_that_fails_leaves_the_age_unknown(aged):
    aged.git("config", "blame.ignoreRevsFile", "missing")
    assert sum(age.startswith("unknown (git blame failed") for (age,) in facts(aged, "age")) == 2


def test_reason_stays_text(project):
    project.start("", {"tests/test_fees.py": marked(TEST_FEES, "test_shelf", f"pytest.mark.skip({HOSTILE!r})")})
    assert not {tag for tag, _ in Elements(report(project, "html")).found} & {"script", "img"}
    assert "alert" in report(project, "text") and "\x1b" not in report(project, "text")


@pytest.mark.parametrize(
    ("path", "source", "reason"),
    [
        ("test_a.py", "WHY = 'slow'\n@pytest.mark.skip(\n  reason=WHY)\ndef test(): pass", "slow"),
        ("test_a.py", "\n@pytest.mark.skipif('CI', reason=f'slow on {x}')\ndef test(): pass", "slow on …"),
        ("test_a.py", "\n@pytest.mark.xfail('os.getenv(\"CI\")')\ndef test(): pass", ""),
        ("test_a.py", "\n@unittest.skipIf(os.getenv('CI'), 'slow')\ndef test(): pass", "slow"),
        ("test_a.py", "def test():\n    pytest.xfail('slow')", "slow"),
        ("test_a.py", "def test():\n    raise SkipTest('slow')", "slow"),
        ("test_a.py", "\ufeff# slow\r\n@flaky  # noqa\r\ndef test(): pass", "slow"),
        ("a_test.go", 'package a\nfunc TestA(t *testing.T) { t.Skip(\n"slow") }', "slow"),
        ("CartTest.java", 'class CartTest { @Test @Disabled("slow") void a() {} }', "slow"),
        ("CartTest.java", 'class CartTest { @Test void a() { assumeTrue(env("CI"), "slow"); } }', "slow"),
        ("a.rs", '#[test]\n#[ignore = "slow"]\nfn a() {}', "slow"),
        ("a.test.js", "test('adds up', { skip: 'slow' }, () => {})", "slow"),
        ("a.test.js", "\nit.skip('adds up', () => {})", ""),
        ("a.test.js", "// slow\nit.skip('adds up', () => {})", "slow"),
    ],
)
def test_reasons(path, source, reason):
    assert reason_of(the_mark(path, source), source.encode().splitlines()) == reason


@pytest.mark.parametrize(
    ("code", "stops"),
    [
        ("@pytest.mark.xfail(run=True)\ndef test(): pass", False),
        ("@pytest.mark.xfail(run=False)\ndef test(): pass", True),
        ("def test(): raise pytest.xfail.Exception('wipes the disk')", True),
        ("def test(): pytest.xfail('wipes the disk')", True),
    ],
)
def test_which_xfails_stop_a_test(code, stops):
    assert the_mark("test_a.py", f"import pytest\n{code}").stops == stops


def the_mark(path, source):
    ((mark,),) = (test.marks for test in suite({path: source}).tests(path))
    return mark


def test_share_of_a_proof_in_every_format(project):
    project.start(entry() + "[quarantine.proof]\ntried = 30\nmutants = 8\ncaught = 5\n")
    for form in ("text", "markdown", "html", "json"):
        assert "catches 5 of the 8 mutants that the quarantined test catches (62%)" in str(report(project, form))
    assert report(project)["entries"][0]["proof_share"] == {"tried": 30, "mutants": 8, "caught": 5, "percent": 62}
