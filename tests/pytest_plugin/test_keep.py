"""A kept test's own retries absorb a flake, and a real break fails the run."""

import pytest

from tests.pytest_plugin.running import FLAKY, loan, run, suite, summary

RETRIED = "RUNS = []\n@pytest.mark.flaky(reruns=2)\ndef test_flaky():\n    RUNS.append(1)\n    assert len(RUNS) > {}\n"


@pytest.mark.parametrize(("failures", "code", "word"), [(1, 0, "passed"), (9, 1, "failed (not muted)")])
def test_only_its_own_mark_absorbs_a_failure(project, failures, code, word):
    suite(project, RETRIED.format(failures), loan(action="keep"))
    assert f"{word}: {FLAKY}" in summary(run(project, "-p", "rerunfailures", "--junitxml=junit.xml", code=code))
    project.gate("results", "junit.xml", f"--exit-code={code}", code=code)


def test_its_substitute_must_still_run(project):
    skipped = {"tests/test_stable.py": "def test_stable():\n    pytest.skip()\n"}
    suite(project, RETRIED.format(0), loan(action="keep"), skipped)
    assert "nothing stands in" in run(project, "-p", "rerunfailures", code=1)


@pytest.mark.parametrize(("narrow", "wide", "code"), [("keep", "mute", 1), ("mute", "keep", 0)])
def test_the_narrowest_entry_decides_here_and_in_reports(project, narrow, wide, code):
    suite(project, ledger=loan(action=narrow) + loan("tests/test_a.py", action=wide))
    run(project, code=code)
    run(project, "--no-quarantine", "--junitxml=junit.xml", code=1)
    project.gate("results", "junit.xml", code=code)
