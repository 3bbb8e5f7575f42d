"""What `results`, `matrix`, `replay`, `extend`, `release` and the report make of the recorded runs."""

import subprocess
import sys

import pytest

from gate.flakes.run import REF
from tests.flakes.support import report
from tests.flakes.test_store import rewrite
from tests.project import FEES, TEST, TEST_FEES, TODAY, day, entry

DATED = f"--today={TODAY}"
FIX = {"library/fees.py": FEES.replace("max(days, 0)", "max(0, days)")}
ELSEWHERE = "--job=elsewhere", "--platform=plan9"


@pytest.fixture
def loan(ci):
    """An entry for a platform that this is not, and a policy that asks for few runs."""
    loan = entry(platforms=["plan9"], opened=day(-2))  # A release counts no run that is older than the loan.
    ci.project.commit({"quarantine.toml": "[policy]\nmin_replay_runs = 3\n" + loan})
    return ci


def test_results_tells_a_known_flake_from_a_new_failure(ci):
    failing = ci.file(report(test_late_fee="F", test_shelf="F", test_new="F"), "now.xml")
    plain, plain_data = ci.gate("results", failing, code=1), ci.json("results", failing, code=1)
    assert "note:" not in plain and list(plain_data["failures"][0]) == ["test", "message"]
    ci.series("F..")
    assert [each["history"] for each in ci.json("results", failing, code=1)["failures"]] == [
        "a known flake: it failed 1 of 3 recorded runs",
        "it never failed before, in 3 recorded runs",
        "it is in no recorded run",
    ]
    lines = ci.gate("results", failing, code=1).splitlines()
    assert [line for line in lines if not line.startswith(" note: ")] == plain.splitlines() != lines


def test_a_newer_store_changes_no_verdict(ci):
    ci.series("F")
    rewrite(ci, {"version": "3\n"})
    ci.project.git("fetch", "-q", "origin", f"+{REF}:{REF}")
    assert "format version 3" in ci.gate("results", ci.file(report(test_late_fee="F")), code=1)
    assert "format version 3" in ci.gate("report")
    write = f"open('new.xml', 'w').write({report(test_late_fee='.')!r})"
    assert "was not recorded" in ci.gate("run", "--record", "--junit=new.xml", "--", sys.executable, "-c", write)


def test_results_does_not_import_git_where_there_is_no_store(ci):
    failing = ci.file(report(test_late_fee="F"))
    words = [sys.executable, "-Ximporttime", "-m", "gate", "results", failing]
    imports = subprocess.run(words, cwd=ci.project.root, capture_output=True, text=True).stderr
    assert "gate.flakes.history" in imports and "gate.vcs" not in imports and "gate.flakes.store" not in imports


def test_run_records_what_pytest_retried_and_muted(ci):
    source = """\
import itertools
import pytest

tries = itertools.count()

@pytest.mark.flaky(reruns=2)
def test_shelf():
    assert next(tries)

@pytest.mark.flaky(reruns=2)
def test_hopeless():
    raise KeyError("s3cret")

def test_late_fee():
    assert 0
"""
    ci.project.commit({"tests/test_fees.py": source, "quarantine.toml": entry(expires=day(10**6))})
    ci.project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    pytest_run = "pytest", "-prerunfailures", "-pquarantine", "--junitxml=../out.xml"
    ci.project.gate("run", "--record", "--push", "--junit=../out.xml", DATED, "--", *pytest_run, code=1)
    found = ci.clone("clone").flakes("--fetch")
    assert {test.rpartition("::")[2]: (seen["recent"], seen["spoiled"]) for test, seen in found.items()} == {
        "test_shelf": ("R", 0),
        "test_hopeless": ("F", 1),
        "test_late_fee": ("M", 0),
    }
    assert found["tests/test_fees.py::test_hopeless"]["failure"] == "KeyError at test_fees.py:12"
    assert ci.project.run("git", "grep", "s3cret", REF).returncode == 1


def test_matrix_looks_for_the_recorded_failure_where_its_line_is_now(ci):
    ci.series("F.")
    broken = TEST_FEES.replace("def test_late_fee():", "def test_late_fee():\n    assert not late_fee(1)")
    ci.project.write({"tests/test_fees.py": broken}).env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    said = ci.project.gate("matrix", TEST, "--runs=1", "--seed=1").stdout
    assert "It failed 1 of 2 recorded runs, most often with AssertionError at test_fees.py:7" in said
    assert "This is not the failure that was seen" in said


def test_replay_and_extend_count_recent_runs_on_the_entrys_platform(loan):
    assert "--from" in loan.gate("replay", TEST, DATED, code=1)
    loan.series("F", *ELSEWHERE, days_ago=15)
    assert "in no recorded run in the last 14 days" in loan.gate("replay", TEST, DATED, code=1)
    loan.series("M", *ELSEWHERE)
    loan.series("..")
    assert "has no replay" in loan.gate("extend", TEST, "--days=25", DATED, code=1)
    loan.series("R.", *ELSEWHERE)
    (row,) = loan.json("replay", TEST, "--dry-run", DATED)["replays"]
    assert (row["runs"], row["failures"], row["source"]) == (4, 2, "history")
    assert loan.json("extend", TEST, "--days=25", DATED)["evidence"]["runs"] == 4
    assert loan.json("check", "--base=HEAD", DATED)["findings"] == []


def test_extend_refuses_a_test_that_is_broken_in_ci(loan):
    loan.series("MMM", *ELSEWHERE)
    before = loan.project.read("quarantine.toml")
    assert "broken and not flaky" in loan.gate("extend", TEST, "--days=25", DATED, code=1)
    assert loan.project.read("quarantine.toml") == before


def test_release_counts_only_runs_that_have_the_fix(loan):
    before = loan.project.git("rev-parse", "HEAD")
    loan.series(".F", *ELSEWHERE)
    assert "still fails: 1 of 2 recorded runs" in loan.gate("release", TEST, code=1)
    loan.project.write(FIX)
    assert "commit the fix" in loan.gate("release", TEST, code=1)
    fix = loan.project.commit()
    loan.series("..", *ELSEWHERE, f"--commit={before}")
    loan.series(".", *ELSEWHERE, "--commit=abcdef12")
    loan.series(".", "--job=here")
    loan.series("....", *ELSEWHERE)
    assert f"4 recorded runs after {fix[:7]} cannot show" in loan.gate("release", TEST, code=1)
    loan.series(".", *ELSEWHERE)
    loan.series("F", *ELSEWHERE, "--commit=abcdef34", "--branch=someones-mistake", days_ago=2)
    assert loan.json("release", TEST, "--dry-run")["runs"] == 5
    loan.series("F", *ELSEWHERE, "--commit=abcdef56")
    assert "still fails" in loan.gate("release", TEST, code=1)


def test_a_fix_elsewhere_takes_more_runs_and_later_code(loan):
    loan.series("FFFF.", *ELSEWHERE)
    loan.series("." * 20, *ELSEWHERE)
    assert "It has passed 0 on later code" in loan.gate("release", TEST, code=1)
    loan.project.commit({"README.md": "A new image for CI.\n"})
    assert loan.json("report", DATED)["healed"] == [{"test": TEST, "ledger": "quarantine.toml", "clean_runs": 21}]
    assert "Loans that look healed" in loan.gate("report", DATED)
    assert loan.json("report", f"--today={day(30)}")["healed"] == []
    loan.series("." * 20, *ELSEWHERE)
    healed = loan.flakes()[TEST]
    assert healed["status"] == "healed" and "Released" in loan.gate(*healed["next"].split()[1:])


def test_runs_from_before_a_loan_do_not_heal_it(loan):
    loan.series("FFFF." + "." * 20, *ELSEWHERE, days_ago=3)
    assert (loan.flakes()[TEST]["status"], loan.json("report", DATED)["healed"]) == ("flaky", [])
    loan.gate(*loan.flakes()[TEST]["next"].split()[1:], DATED)
    loan.project.commit({"quarantine.toml": ""})
    assert loan.flakes()[TEST]["status"] == "healed"


def test_clean_runs_here_do_not_release_what_still_fails_in_ci(ci, fake_runner):
    ci.project.commit({"quarantine.toml": "[policy]\nmin_replay_runs = 3\n" + entry(attribution="unreproduced")})
    ci.project.commit(FIX)
    ci.series("F.F.")
    assert "2 of 4" in ci.gate("replay", TEST, DATED)
    assert "still fails: 2 of 4 recorded runs" in ci.gate("release", TEST, code=1)
    assert "Released" in ci.gate("release", TEST, "--unproven")


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_the_report_lists_flakes_with_no_loan(ci, form):
    assert "unlisted_flakes" not in ci.json("report")
    ci.series("R")
    said = ci.gate("report", DATED, f"--format={form}")
    assert "Flakes with no loan (1)" in said and TEST in said
    ci.project.write({"quarantine.toml": entry()})
    assert ci.json("report", DATED)["unlisted_flakes"] == []


def test_a_loan_does_not_look_healed_while_its_test_ranks_as_flaky(loan):
    loan.series("FFFF." + "." * 20, *ELSEWHERE)
    assert loan.json("report", DATED)["healed"]
    loan.series("F.", *ELSEWHERE, "--commit=abcdef34", "--branch=a-change")
    assert (loan.flakes()[TEST]["status"], loan.json("report", DATED)["healed"]) == ("flaky", [])


def test_markdown_gives_the_main_facts_a_column_each(loan):
    loan.series("F.", *ELSEWHERE)
    assert "| Evidence | Next | More |" in loan.gate("flakes", "--format=markdown")
    assert "| Guards | Cause | More |" in loan.gate("report", DATED, "--format=markdown")
