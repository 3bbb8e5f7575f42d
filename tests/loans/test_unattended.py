"""`gate add --flakiest` and `gate release --healed`, and the links to CI's runs that they show."""

import json
from datetime import datetime, timezone

import pytest
import tomli

from gate.flakes.run import Origin, Roster, SuiteRun, decode_run, encode_run
from gate.forges.catalog import current_forge
from gate.ledger.disk import find
from gate.loans.study import OpenLedger, Options
from gate.loans.unattended import draft_obligation
from tests.flakes.support import CI, report
from tests.loans import asked, checking, flaking
from tests.project import SUBSTITUTE, TEST, TODAY, entry

LINK = "https://ci.example.invalid/team/library/-/jobs/7"
JOB = {"GITLAB_CI": "true", "CI_JOB_URL": LINK, "CI_COMMIT_BRANCH": "main"}
GONE = "tests/test_fees.py::test_gone"
POLLUTED = checking("fees.FREE = True", "tests/test_a.py::test_first") | flaking(
    'r"""Fees $(touch hacked) @all \\n/merge"""\nassert late_fee(2) == 50\nassert not hasattr(fees, "FREE")'
)
MATRIX = "[quarantine.matrix]\nhash_seed = 1\nrandom_seed = 1\nruns = 10\nfailures = 5\n\n"
QUICK = ("--runs=3", "--budget=300", f"--today={TODAY}")
# Put before a job's script, it gives the same commands a date, and fewer runs.
BRIEFLY = f"""gate() {{
  case $1 in
    add) command gate "$@" {" ".join(QUICK)} ;;
    replay) command gate "$@" --runs=2 ;;
    *) command gate "$@" ;;
  esac
}}
"""


def with_a_flake(project, ledger="version = 1\n", files=()):
    """The remote has a flake in its recorded runs."""
    project.start(ledger, POLLUTED | dict(files))
    ci = CI(project)
    ci.series("F.F", "--push", env=JOB)
    return project


def recorded(project):
    ci = CI(project)
    for worst, other in ("FF", "F.", ".."):
        ci.record(test_gone=worst, test_late_fee=other, test_b=".", test_c=".", test_d=".", test_e=".", env=JOB)
    return ci


def test_a_refusal_is_explained_and_the_next_flake_gets_the_loan(project):
    recorded(project.start("version = 1\n", POLLUTED))
    gone, lent = asked(project, "add", "--flakiest=1", "--owner=@fees", *QUICK)["attempts"]
    assert (gone["test"], gone["ok"], lent["test"], lent["run"]) == (GONE, False, TEST, LINK)
    assert "test_gone" in gone["why"] or "missing" in gone["why"]
    (written,) = tomli.loads(project.read("quarantine.toml"))["quarantine"]
    assert written["obligation"].startswith("Draft: Fees $(touch") and written["owner"] == "@fees"
    assert (written["substitute"], written["proof"]["status"]) == (SUBSTITUTE, "proven")


def test_a_known_flake_is_no_substitute(project):
    ci = CI(project.start("version = 1\n", POLLUTED))
    for letter in "F.":
        rules = report(test_fee_grows_with_days=letter).replace("test_fees", "test_rules")
        ci.record(xml=f"<testsuites>{report(test_late_fee=letter, test_b='.', test_c='.')}{rules}</testsuites>")
    attempts = asked(project, "add", "--flakiest=1", *QUICK, code=1)["attempts"]
    assert [(each["test"], each["ok"]) for each in attempts] == [(TEST, False), (SUBSTITUTE, False)]


def test_a_full_ledger_takes_no_more(project):
    ci = recorded(project.start("[policy]\nmax_entries = 1\n" + entry(test="tests/test_fees.py::test_shelf")))
    assert ci.gate("add", "--flakiest=2", *QUICK, code=1).count("is full: `max_entries` is 1") == 2
    assert not project.git("status", "--porcelain")


def test_a_released_test_gets_no_loan_for_its_old_failures(project):
    ci = recorded(project.start())
    project.write({"quarantine.toml": "version = 1\n"})
    assert "released after its last recorded failure" in ci.gate("add", "--flakiest=1", *QUICK, code=1)
    project.commit(env={"GIT_COMMITTER_DATE": f"{TODAY}T00:00:00Z"})
    assert "released after its last recorded failure" in ci.gate("add", "--flakiest=1", *QUICK, code=1)


def test_a_clean_replay_does_not_release_a_test_that_fails(project):
    replay = f"[[quarantine.replay]]\ndate = {TODAY}\ncommit = 'abc1234'\nruns = 40\nfailures = 0\n"
    project.start(entry(attribution="nondeterministic") + MATRIX + replay, flaking("assert late_fee(2) == 51"))
    assert f"No release: {TEST}" in project.gate("release", "--healed", code=1).stdout
    assert not project.git("status", "--porcelain")


def test_usage(project):
    ci = CI(project.start())
    assert "no runs are recorded here" in ci.gate("add", "--flakiest=1")
    assert "No quarantined test looks healed" in ci.gate("release", "--healed")
    assert "takes no TEST" in ci.gate("add", TEST, "--flakiest=1", code=2)
    assert "takes no --unproven" in ci.gate("release", "--healed", "--unproven", code=2)
    assert "Name the test" in ci.gate("add", code=2)


def test_drafts(project):
    sources = {
        "test_a.py": 'def test_fee():\n    """A fee\n    is due.\n\n    More."""\ndef test_due_date(): pass\n',
        "a.test.js": "describe('a cart', () => { it('adds VAT', () => {}) })",
        "a_test.go": "package a\n// Old.\n\n// Fees add\n// up.\n//nolint:all\nfunc TestFee(t *testing.T) {}\n"
        "func TestHTTPRetry(t *testing.T) {}\n",
        "FeeTest.java": "class FeeTest {\n/**\n * Fees add up.\n * @see Fee\n */\n@Test void adds() {}\n}",
        "a.rs": "/// Fees add up\n#[test]\nfn adds() {}\n",
    }
    drafts = {
        "test_a.py::test_fee": "A fee is due.",
        "test_a.py::test_due_date[a_b]": "Due date (a_b).",
        "a.test.js::a cart > adds VAT": "A cart adds VAT.",
        "a_test.go::TestFee": "Fees add up.",
        "a_test.go::TestHTTPRetry": "Http retry.",
        "FeeTest.java::adds": "Fees add up.",
        "a.rs::adds": "Fees add up.",
    }
    ledger = OpenLedger(find(project.start(files=sources).root), Options())
    assert {test: draft_obligation(ledger, test).removeprefix("Draft: ") for test in drafts} == drafts


def test_flakes_shows_the_link(project):
    ci = recorded(project.start())
    assert ci.flakes()[TEST]["link"] == LINK
    assert LINK in ci.gate("flakes") and f"]({LINK})" in ci.gate("flakes", "--format=markdown")


def test_githubs_link_names_the_attempt():
    names = {
        "ACTIONS": "true",
        "SERVER_URL": "https://a.invalid",
        "REPOSITORY": "o/r",
        "RUN_ID": "5",
        "RUN_ATTEMPT": "2",
    }
    facts = current_forge({f"GITHUB_{name}": value for name, value in names.items()}).facts()
    assert facts.link == "https://a.invalid/o/r/actions/runs/5/attempts/2"


@pytest.mark.parametrize("link", ["javascript:alert(1)", "https://a.invalid/) @all", "https://me:pw@a.invalid/"])
def test_a_stored_link_that_is_no_plain_address_is_dropped(link):
    roster = Roster(())
    run = SuiteRun(Origin(datetime(2031, 1, 1, tzinfo=timezone.utc), "abcd", link=link), roster, (), "")
    content = encode_run(run, "roster")
    assert json.loads(content)["link"] == link and decode_run(content, lambda name: roster).origin.link == ""
