"""A muted failure is run again, and fails the run if the change is what broke it."""

import json
import sys
from functools import cache
from pathlib import Path

import pytest

from gate.evidence import stats
from gate.evidence.observation import Tally
from gate.lab.python import python_for
from gate.ledger import disk
from gate.muting.control import Control, controls
from gate.muting.pytest_plugin.rechecking import options_in
from tests.project import FEES, HARMLESS, NEVER, TEST, TEST_FEES, entry

LOAN = entry(expires=NEVER, guards=["README.md"])
DEARER = {"library/fees.py": FEES.replace("25", "2500")}
LEAK = "SEEN = []\n\n\ndef test_leak():\n    SEEN.append(1)\n\n\n"
POLLUTED = TEST_FEES.replace("def test_late_fee():", LEAK + "def test_late_fee():\n    assert not SEEN")
RECORD = "[quarantine.matrix]\nalone = { runs = 20, failures = 0 }\n"


def run(project, code, *args, seconds="600", **options):
    done = project.run(sys.executable, "-m", "pytest", *args, env={"GATE_RECHECK_SECONDS": seconds}, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def run_from_the_gate(project, code):
    """The same rechecks, but started by `gate run`, whose many reruns are forks here."""
    command = sys.executable, "-m", "pytest", "-p", "no:quarantine", "--junitxml=../junit.xml"
    env = {"GATE_RECHECK_SECONDS": "600"}
    return project.gate(
        "run", "--junit=../junit.xml", "--tests-failed-code=1", "--", *command, env=env, code=code
    ).stdout


def found(project, root=None):
    ledger = disk.load((root or project.root) / "quarantine.toml")
    return [control.name for control in controls(ledger, ledger.ledger.entries[0])]


def test_the_flake_costs_one_run_and_stays_muted(project):
    project.start(LOAN, {"tests/test_fees.py": POLLUTED}).commit(HARMLESS)
    assert f"still the flake: {TEST} (it passed on rerun 1)" in run(project, 0)


def test_an_unlucky_hash_seed_is_not_kept_for_the_reruns(project):
    unlucky = "import os\ndef test_late_fee(): assert os.environ['PYTHONHASHSEED'] != '77'\n"
    project.start(LOAN.replace('"order"', '"hash-seed"'), {"tests/test_fees.py": unlucky}).env["PYTHONHASHSEED"] = "77"
    assert f"still the flake: {TEST}" in run(project, 0)


def test_a_regression_fails_the_run_and_its_report_and_the_command_shows_it(project):
    project.load_plugins("xdist").start(LOAN, {"tests/test_fees.py": POLLUTED}).write(DEARER)
    said = run(project, 1, "-n1", f"--junitxml={project.root.parent}/junit.xml")
    assert f"error: this change broke {TEST}: it failed all of 7 reruns, and passed 6 of 6 at " in said
    assert "obligation: An overdue book costs the daily fee for each day." in said
    assert project.git("status", "--porcelain") == "M library/fees.py"
    assert "this change broke" in project.gate("results", "../junit.xml", code=1).stdout
    assert "5000 == 50" in project.run("sh", "-c", said.partition("to see it: ")[2].splitlines()[0]).stdout


def test_gate_run_fails_for_a_regression_and_blames_nothing_else(project):
    project.start(LOAN + RECORD, DEARER)
    (project.root / ".git").rename(project.root.parent / "gone")
    said = project.gate("run", "--", sys.executable, "-m", "pytest", env={"GATE_RECHECK_SECONDS": "600"}, code=1).stdout
    assert "this change broke" in said and "the runner exited" not in said


def test_a_test_that_fails_on_the_control_too_is_broken_and_stays_muted(project):
    project.start(LOAN + RECORD, DEARER).commit(HARMLESS)
    assert f"warning: {TEST} is broken, and stays muted" in run_from_the_gate(project, 0)


def test_a_branch_that_renames_the_test_as_it_breaks_it_is_not_its_own_control(project):
    renamed = {"quarantine.toml": LOAN + RECORD, "tests/test_fees.py": TEST_FEES}
    project.start(LOAN.replace("test_late_fee", "test_old"), {"tests/test_fees.py": "def test_old(): pass\n"})
    project.commit(renamed | DEARER)
    assert "it is a part of this change" in run_from_the_gate(project, 1)


def test_with_no_control_the_recorded_passes_stand_in_and_the_run_keeps_its_options(project):
    warning = FEES.replace("    return max", "    __import__('warnings').warn('old')\n    return max")
    project.start(LOAN + RECORD, {"library/fees.py": warning})
    (project.root / ".git").rename(project.root.parent / "gone")
    said = run(project, 1, "-W", "error::UserWarning", TEST)
    assert "it failed all of 3 reruns, and its entry records 20 passes in 20 (no earlier commit could be had)" in said


@pytest.mark.parametrize(("seconds", "why"), [("0", "GATE_RECHECK_SECONDS is 0"), ("soon", "must be a whole number")])
def test_a_failure_that_is_not_run_again_is_called_unchecked(project, seconds, why):
    said = run(project.start(LOAN, DEARER), 0, seconds=seconds)
    assert f"the failure of {TEST} is unchecked" in said
    assert why in said


def test_the_control_is_the_merge_base_and_on_a_trunk_the_start_of_the_loan(project):
    began = project.start("").land({"quarantine.toml": LOAN})[:7]
    base = project.land(HARMLESS)[:7]
    project.git("merge", "main")
    assert found(project) == [f"{base}, the merge base", f"{began}, where the loan began"]
    for arguments in (["main"], ["--detach", "main"]):
        project.git("switch", *arguments)
        assert found(project) == [f"{began}, where the loan began"]


def test_a_shallow_clone_fetches_its_control(project):
    began = project.start("").land({"quarantine.toml": LOAN})[:7]
    base = project.land(HARMLESS)[:7]
    project.git("merge", "main")
    project.commit(DEARER)
    project.git("push", "origin", "topic")
    for branch, name in (("main", f"{began}, where the loan began"), ("topic", f"{base}, the merge base")):
        project.git("clone", "--depth=1", "--branch", branch, project.origin.as_uri(), f"../{branch}")
        assert found(project, project.root.parent / branch)[0] == name


def test_a_push_to_the_trunk_in_ci_is_held_to_the_start_of_the_loan(project, monkeypatch):
    began = project.start("").land({"quarantine.toml": LOAN})[:7]
    before, after = project.land(DEARER), project.land(HARMLESS)
    project.git("switch", "main")
    event = {"ref": "refs/heads/main", "before": before, "after": after, "repository": {"default_branch": "main"}}
    project.write({"../event.json": json.dumps(event)})
    variables = {"ACTIONS": "true", "EVENT_NAME": "push", "EVENT_PATH": f"{project.root.parent}/event.json"}
    for name, value in (variables | {"SHA": after, "REF": "refs/heads/main", "REF_NAME": "main"}).items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert found(project) == [f"{began}, where the loan began"]


def test_a_tags_pipeline_has_no_merge_base(project, monkeypatch):
    began = project.start("").land({"quarantine.toml": LOAN})[:7]
    project.git("switch", "--detach", "main")
    for name, value in {"GITLAB_CI": "true", "CI_COMMIT_TAG": "v1", "CI_DEFAULT_BRANCH": "main"}.items():
        monkeypatch.setenv(name, value)
    assert found(project) == [f"{began}, where the loan began"]


def test_a_control_that_may_run_the_changes_code_is_none(project, monkeypatch):
    project.write({"src/library/fees.py": FEES, "site/library/fees.py": FEES, "src/library/new.py": "x = 1\n"})
    python = python_for(project.root, project.root)._replace(sites=(str(project.root / "site"),))
    monkeypatch.setattr("gate.muting.control.python_for", lambda *_: python)
    assert "installed copy" in Control("", {"src/library/fees.py": None}).why_unfaithful(project.root)
    assert "built or installed" in Control("", {"uv.lock": None}).why_unfaithful(project.root)
    assert not Control("", {"src/library/new.py": None}).why_unfaithful(project.root)


def test_a_rerun_keeps_the_options_but_for_those_that_write_elsewhere():
    words = "--cov tests -W error --html /out/a.html --basetemp=../t -c /shop/ci.ini --cov-report=xml:/c.xml tests"
    assert options_in(words.split(), ["tests"], Path("/shop")) == ["--cov", "tests", "-W", "error", "-c", "ci.ini"]
    addresses = ["--base-url", "http://localhost:8000", "--db=postgres://localhost/shop"]
    assert options_in(addresses, [], Path("/shop")) == addresses


def test_an_honest_change_is_blamed_less_than_once_in_a_thousand_at_any_rate():
    @cache
    def blamed(rate, control):
        if stats.outruns(control):
            return 1
        if control.is_broken or control.runs == stats.MOST_FAILURES:
            return 0
        passes, fails = (Tally(control.runs + 1, control.failures + failed) for failed in (0, 1))
        return rate * ((1 - rate) * blamed(rate, passes) + rate * blamed(rate, fails))

    assert 0 < max(blamed(percent / 100, Tally()) for percent in range(101)) < 0.001
