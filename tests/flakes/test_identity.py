"""Namesakes are not retries, a lost shard is not many flakes, and what the gate prints can be typed."""

import json
import shlex

import pytest

from gate.flakes import store
from gate.flakes.run import Origin, Roster, SuiteRun
from gate.lab.project import Project
from gate.lab.runners.catalog import typed_file
from gate.ledger.disk import gate_command
from gate.loans.study import Options, open_ledger
from gate.vcs.repo import Repo
from tests.flakes.support import report
from tests.project import entry

LATE_FEE = "tests/test_fees.py::test_late_fee"


def statuses(ci):
    return {test.partition("::")[2]: each["status"] for test, each in ci.flakes().items()}


def record_together(ci, *reports):
    files = [ci.file(xml, f"{number}.xml") for number, xml in enumerate(reports[1:])]
    ci.record(*files, xml=reports[0])


def github(attempt):
    return {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7", "GITHUB_RUN_ATTEMPT": attempt}


def gitlab(node):
    return {"GITLAB_CI": "true", "CI_PIPELINE_ID": "7", "CI_JOB_NAME": f"test {node}/2", "CI_NODE_INDEX": node}


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ([(github("1"), "F"), (github("1"), ".")], "suspect"),
        ([(github("1"), "F"), (github("1"), "."), (github("2"), "."), (github("2"), "F")], "broken"),
        ([(github("1"), "F"), (github("1"), "."), (github("2"), ".")], "flaky"),
        ([(gitlab("1"), "F"), (gitlab("2"), "."), (gitlab("1"), "F")], "broken"),
        ([(gitlab("1"), "F"), (gitlab("2"), "."), (gitlab("1"), ".")], "flaky"),
    ],
)
def test_another_leg_is_no_retry(ci, runs, status):
    for env, letter in runs:
        ci.record("--job=test", env=env, test_late_fee=letter)
    assert statuses(ci) == {"test_late_fee": status}


@pytest.mark.parametrize(("second", "status"), [({}, "flaky"), ({"test_web": "."}, "suspect")])
def test_only_a_report_with_no_test_of_its_own_is_a_rerun(ci, second, status):
    record_together(ci, report(test_loads="F", test_api="."), report(test_loads=".", **second))
    assert statuses(ci) == {"test_loads": status}


def test_two_browsers_are_two_tests(ci):
    for browser, body in [("chromium", ""), ("webkit", "<failure/>")] * 2:
        case = f'<testcase classname="cart.spec.ts" name="pays">{body}</testcase>'
        suite = f'<testsuite name="cart.spec.ts" hostname="{browser}">{case}</testsuite>'
        ci.record(xml=f'<testsuites id="" name="">{suite}</testsuites>')
    (flake,) = ci.json("flakes")["tests"]
    assert (flake["status"], flake["evidence"][:10]) == ("broken", "In webkit:")


def shard(name, letter, size=15):
    return report(**{f"test_{name}{number}": letter for number in range(size)})


def test_a_lost_shard_is_left_out_and_the_others_count(ci):
    for letter in "F.":
        record_together(ci, shard("a", letter), shard("b", ".", 200), report(test_late_fee=letter))
    assert statuses(ci) == {"test_late_fee": "flaky"}
    assert ci.json("flakes")["outages"] == 1


def test_a_shard_that_stays_lost_is_broken(ci):
    for number in range(3):
        ci.project.git("commit", "--allow-empty", "-qm", str(number))
        record_together(ci, shard("a", "F"), shard("b", ".", 200))
    assert list(statuses(ci).values()) == ["broken"] * 15


def test_tests_that_cannot_connect_are_an_outage_in_one_report_too(ci):
    for letter in "F.":
        xml = report(**{f"test_{number}": letter if number < 15 else "." for number in range(200)})
        ci.record(xml=xml.replace("AssertionError", "ConnectionRefusedError").replace("assert 1 == 2", "down"))
    assert statuses(ci) == {}


def test_an_xdist_group_is_no_part_of_the_id_even_in_an_earlier_store(ci):
    ci.record(**{"test_late_fee[a@b]@db": "."})
    repo = Repo(ci.project.root)
    (new,), _ = store.read(repo, store.here(repo).files)
    origin = Origin(new.origin.at, new.origin.commit, "main", "default", True)
    old = SuiteRun(origin, Roster(("pytest\ttests.test_fees\t\ttest_late_fee[a@b]@db",)), (), "F")
    files = dict(store.files_for(old, store.run_file("old")))
    path = next(path for path in files if path.endswith(".run"))
    fields = {key: value for key, value in json.loads(files[path]).items() if key not in ("attempt", "leg", "lost")}
    files[path] = json.dumps(fields).encode()
    store.update(repo, lambda stored: stored._replace(files={**stored.files, **files}))
    (flake,) = ci.flakes().values()
    assert (flake["status"], shlex.split(flake["next"])) == ("flaky", ["gate", "matrix", f"{LATE_FEE}[a@b]"])


def test_a_muted_failure_that_the_recheck_called_a_regression_is_a_failure(ci):
    note = '<properties><property name="quarantine-gate.unfinished" value="this change broke it"/></properties>'
    xml = report(test_late_fee="M", test_shelf=".").replace('"pytest">', f'"pytest">{note}')
    ci.record(xml=xml)
    ci.record(xml=xml)
    assert statuses(ci) == {"test_late_fee": "broken"}
    ci.project.write({"quarantine.toml": entry(test=LATE_FEE, platforms=["plan9"])})
    assert "still fails: 1 of 1" in ci.gate("release", LATE_FEE, f"--from={ci.file(xml)}", code=1)


@pytest.fixture
def packages(ci):
    """The top and `web/` each have a ledger and a tests/test_fees.py."""
    tests = ("tests/test_fees.py::test_web", "tests/test_only.py::test_a", "tests/test_gone.py::test_a", "shop.A::b")
    sources = dict.fromkeys(("web/tests/test_fees.py", "web/tests/test_only.py"), "")
    ci.project.write({"web/quarantine.toml": "".join(entry(test=test) for test in tests), **sources})
    ci.project.write({"quarantine.toml": entry(test=LATE_FEE)})
    return ci.project.root


@pytest.mark.parametrize("folder", [".", "tests", "web", "web/tests"])
def test_a_printed_id_names_its_test_wherever_the_user_is(packages, monkeypatch, folder):
    monkeypatch.chdir(cwd := packages / folder)
    for name in ("tests/test_fees.py", "web/tests/test_fees.py"):
        shown = Project(packages, name.removesuffix("tests/test_fees.py")).shown(f"{name}::test_a")
        assert typed_file(shown, cwd) == packages / name
    assert typed_file("tests/test_only.py::test_a", cwd) == packages / "web/tests/test_only.py"
    for test in (LATE_FEE, "web/tests/test_fees.py::test_web", "web/tests/test_gone.py::test_a", "shop.A::b"):
        typed = shlex.split(gate_command("release", test).strip("`"))[-1]
        assert [each.test for each in open_ledger(typed, Options()).entries_for(typed)] == [test]
