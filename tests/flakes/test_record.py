"""What `gate record` takes from reports, flags and CI, and how `gate flakes` shows it."""

import shlex

import pytest
from markdown_it import MarkdownIt

from gate.flakes.record import read_outcomes
from gate.flakes.run import REF
from gate.junit.keys import Speller, reported_id
from tests.flakes.support import CI, report
from tests.project import HARMLESS, ROOT, TEST, TODAY, entry
from tests.test_docs import blocks

FAILS = '<failure message="no"/>'


def suite(*bodies, classname="shop.OrdersTest", name="settles", title="all", more=""):
    cases = "".join(f'<testcase classname="{classname}" name="{name}">{body}</testcase>' for body in bodies)
    return f'<testsuite name="{title}" {more}>{cases}</testsuite>'


@pytest.mark.parametrize(
    ("reports", "letters"),
    [
        ([suite("<flakyFailure/>")], "R"),
        ([suite(FAILS + "<rerunFailure/>")], "F"),
        ([suite(FAILS, "")], "R"),
        ([suite(FAILS), suite("")], "R"),
        ([suite(FAILS, "", title="shop.OrdersTest")], "R"),
        ([suite("", "", title="pytest", more='tests="1"')], "R"),
        ([suite("", FAILS, title="pytest", more='tests="1"')], "F"),
        ([suite("", "", title="pytest", more='tests="2"')], "."),
        ([suite(FAILS, "", classname="a.test.ts")], "F"),
        ([suite(FAILS, "", name="[1] a")], "F"),
        ([suite("<skipped/>")], ""),
        ([suite('<error message="collection failure"/>', classname="")], ""),
    ],
)
def test_outcomes(tmp_path, reports, letters):
    for number, xml in enumerate(reports):
        (tmp_path / f"{number}.xml").write_text(xml)
    assert "".join(read_outcomes([tmp_path], tmp_path).letters.values()) == letters


@pytest.mark.parametrize(
    ("classname", "body", "failure"),
    [
        (
            "shop.OrdersTest",
            "java.io.IOException: x\n at A.b(A.java:3)\n at O.s(OrdersTest.java:9)",
            "IOException at OrdersTest.java:9",
        ),
        ("src/a.test.ts", "TypeError: x\n at src/a.test.ts:4:2\n at src/a.test.ts:8:1", "TypeError at a.test.ts:4"),
        ("tests.test_a", "tests/test_a.py:3: in f\ntests/test_a.py:8: OSError", "OSError at test_a.py:8"),
        ("tests.test_a", "Hunter2: at hunter2.py:1", "None"),
    ],
)
def test_only_a_failures_type_and_place_are_kept(tmp_path, classname, body, failure):
    (tmp_path / "a.xml").write_text(suite(f"<failure>{body}</failure>", classname=classname))
    assert str(next(iter(read_outcomes([tmp_path], tmp_path).failures.values()), None)) == failure


@pytest.mark.parametrize(
    ("key", "test"),
    [
        ("pytest\ttests.test_a.TestB\t\ttest_c[x.y]", "api/tests/test_a.py::TestB::test_c[x.y]"),
        ("pytest\ttests.test_twin\t\ttest_c", "tests.test_twin::test_c"),
        ("\tsrc/a.test.ts\t\tcart > adds", "web/src/a.test.ts::cart > adds"),
        ("\tshop.OrdersTest\t\tsettles", "shop.OrdersTest::settles"),
    ],
)
def test_spelling(key, test):
    paths = ["api/tests/test_a.py", "api/tests/test_twin.py", "job/tests/test_twin.py", "web/src/a.test.ts"]
    assert Speller(paths).id_of(key) == test and reported_id(key).endswith(key.rpartition("\t")[2])


def test_defaults_come_from_the_ci_and_else_the_checkout(ci):
    def facts(*args, **options):
        done = ci.record(*args, test_late_fee=".", **options)
        return done["commit"], done["branch"], done["trunk"], done["job"]

    head = ci.project.commit({"quarantine.toml": "[policy]\ntrunks = ['release/*']\n"})
    assert facts() == (head, "main", True, "default")
    gitlab = {"GITLAB_CI": "true", "CI_COMMIT_SHA": "a" * 40, "CI_JOB_NAME": "unit", "CI_COMMIT_BRANCH": "next"}
    assert facts(env=gitlab) == ("a" * 40, "next", False, "unit")
    assert facts(env=gitlab | {"CI_DEFAULT_BRANCH": "next"})[2]
    assert facts("--commit=main", "--branch=release/2", "--job=j", env=gitlab) == (head, "release/2", True, "j")
    ci.project.git("switch", "-q", "--detach", "origin/main")
    assert facts()[1:3] == ("main", True)


def test_two_commits_of_one_tree_are_the_same_code_and_an_edit_is_not(ci):
    ci.series("F")
    ci.project.write(HARMLESS)
    ci.series(".")
    assert ci.flakes()[TEST]["status"] == "suspect"
    ci.project.git("checkout", "--", ".")
    ci.project.commit()
    ci.series(".")
    assert ci.flakes()[TEST]["status"] == "flaky"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--commit=mian"], "no commit of this clone"),
        (["--commit=--all"], "no commit of this clone"),
        (["--at=yesterday"], "write it as"),
        (["--at=0001-01-01T00:00:00+09:00"], "write it as"),
        (["--job=" + "j" * 501], "500 characters"),
        (["missing.xml"], "cannot read the report"),
    ],
)
def test_bad_input_records_nothing(ci, words, said):
    assert said in ci.record(*words, code=2, test_late_fee=".")
    assert not ci.project.git("for-each-ref", REF)


@pytest.mark.parametrize("at", ["2031-03-09T12:00:00Z", "2031-03-09 14:00+02:00", "2031-03-09T12:00", "1930824000"])
def test_times(ci, at):
    ci.record(f"--at={at}", test_late_fee="F")
    assert ci.flakes()[TEST]["last_failed"] == "2031-03-09T12:00:00+00:00"


def test_the_ranking(ci):
    ci.project.commit({"CODEOWNERS": "tests/ @library/fees\n", "quarantine.toml": entry(owner="@library/desk")})
    for late_fee, shelf in ("MF", "M.", ".."):
        ci.record(test_late_fee=late_fee, test_shelf=shelf, test_gone="F")
    found = ci.json("flakes", cwd="tests")["tests"]
    assert [(each["status"], each["spoiled"], each["owner"], each["next"].split()[:3]) for each in found] == [
        ("flaky", 1, "@library/fees", ["gate", "matrix", "test_fees.py::test_shelf"]),
        ("flaky", 0, "@library/desk", ["gate", "replay", "test_fees.py::test_late_fee"]),
        ("broken", 3, "@library/fees", ["git", "show", "--stat"]),
    ]
    assert "CODEOWNERS" in ci.project.git(*shlex.split(found[2]["next"])[1:])
    assert "1 of 3 runs, 33.3% (6.1% to 79.2%)" in ci.gate("flakes")
    assert "To see 2 more tests" in ci.gate("flakes", "--top=1", "--job=default")
    assert "the jobs are default" in ci.gate("flakes", "--job=nightly", code=2)


def test_a_jobs_counts_have_only_the_documented_keys(ci):
    ci.series("F.")
    (flake,) = ci.flakes().values()
    assert flake["jobs"] == [{"job": "default", "runs": 2, "failures": 1}]


def test_plain_reports_need_no_store_and_no_git(project):
    ci = CI(project.write({"tests/test_fees.py": ""}))
    files = [ci.file(report(test_late_fee=letter, test_shelf="F"), f"{n}.xml") for n, letter in enumerate("..FFFFFF")]
    assert [(test, seen["status"], seen["failures"]) for test, seen in ci.flakes(*files).items()] == [
        (TEST, "flaky", 6),
        ("tests/test_fees.py::test_shelf", "broken", 8),
    ]


def test_users_text_stays_text(ci):
    name = "test_a[`@all` <b>|https://example.invalid\n::error::x\x9b ##[group]]"
    ci.series("F.", "--job=@all <i>\n::error::\x1b[2J", name=name)
    text, markdown = ci.gate("flakes"), ci.gate("flakes", "--format=markdown")
    assert not any(each in text + markdown for each in ("\n::", "\x1b", "\x9b", "##["))
    tokens = [token for block in MarkdownIt().enable("table").parse(markdown) for token in block.children or ()]
    assert not [token for token in tokens if token.type != "code_inline" and set(token.content) & set("@<")]
    assert shlex.split(next(iter(ci.flakes().values()))["next"])[2] == f"tests/test_fees.py::{name}"


def test_the_manuals_commands(ci):
    ci.project.write({"junit.xml": report(a="R"), "first.xml": report(a="F"), "second.xml": report(a=".")})
    done = ci.project.run("sh", "-ec", "".join(blocks("docs/flakes.md", "sh")[:-1]))
    assert done.returncode == 0 and done.stdout.count("flaky: tests/test_fees.py::a") == 2
    ci.project.git("push", "origin", f":{REF}")
    ci.project.git("update-ref", "-d", REF)
    assert ci.runs("--fetch") == 0


def test_a_store_of_version_1_opens_and_takes_runs(ci):
    """The sample is what the first release wrote. It is never edited."""
    ci.project.git("fast-import", "--quiet", stdin=(ROOT / "tests/flakes/version1.fast-import").read_text())
    found = ci.json("flakes", f"--today={TODAY}")
    assert [
        [each[key] for key in ("test", "status", "runs", "failures", "recent", "failure")] for each in found["tests"]
    ] == [
        [TEST, "flaky", 4, 3, "F.RM", "AssertionError at test_fees.py:7"],
        ["tests/test_fees.py::test_new", "broken", 2, 2, "FF", "AssertionError at test_fees.py:7"],
    ]
    ci.series(".")
    assert ci.runs() == found["runs"] + 1 == 5 and not found["warnings"]


def test_a_tracked_report_and_a_touched_file_are_no_edits(ci):
    ci.project.commit({"junit.xml": ""})
    for letter in "F.":
        ci.project.write({"junit.xml": report(test_late_fee=letter), "README.md": ci.project.read("README.md")})
        assert ci.json("record", "junit.xml", f"--today={TODAY}")["branch"] == "main"
    assert ci.flakes()[TEST]["status"] == "flaky"


def test_a_default_branch_that_the_clone_cannot_name(project):
    project.git("init", "-q", "-b", "trunk")
    project.commit()
    assert CI(project).record(test_late_fee=".")["trunk"]
