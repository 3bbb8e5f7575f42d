import json

import pytest

from gate.forges.catalog import current_forge
from gate.forges.forge import RunFacts

COMMIT = "c" * 40
GITLAB = {"GITLAB_CI": "true", "CI_COMMIT_SHA": COMMIT, "CI_DEFAULT_BRANCH": "main", "CI_JOB_NAME": "test: [3.12]"}


def run_facts(env):
    return current_forge(env).facts()


@pytest.fixture
def github(tmp_path):
    def facts(name, ref, payload=(), **env):
        event = tmp_path / "event.json"
        event.write_text(json.dumps({"repository": {"default_branch": "main"}, **dict(payload)}))
        usual = {"GITHUB_ACTIONS": "true", "GITHUB_SHA": COMMIT, "GITHUB_REPOSITORY": "shop/till", "GITHUB_JOB": "test"}
        return run_facts(usual | {"GITHUB_EVENT_NAME": name, "GITHUB_REF": ref, "GITHUB_EVENT_PATH": str(event)} | env)

    return facts


def test_outside_ci_nothing_is_known():
    assert current_forge({"GITHUB_SHA": COMMIT}) is None


def test_a_github_push(github):
    assert github("push", "refs/heads/main") == RunFacts(COMMIT, "main", "test", "main", False)
    assert github("push", "refs/tags/main").branch == "refs/tags/main"
    assert github("push", "refs/heads/main", GITHUB_EVENT_PATH="missing.json").branch == "main"


@pytest.mark.parametrize(
    ("repository", "head", "branch", "is_fork"),
    [
        ({"full_name": "shop/till"}, "fix", "fix", False),
        ({"full_name": "shop/till"}, "main", "refs/pull/7/merge", False),
        ({"full_name": "other/till"}, "main", "refs/pull/7/merge", True),
        (None, "fix", "refs/pull/7/merge", True),
    ],
)
def test_a_pull_request_is_never_the_trunk(github, repository, head, branch, is_fork):
    payload = {"pull_request": {"head": {"repo": repository}}}
    facts = github("pull_request", "refs/pull/7/merge", payload, GITHUB_HEAD_REF=head)
    assert (facts.branch, facts.is_fork) == (branch, is_fork)


def test_an_event_about_another_commit_names_none(github):
    facts = github("pull_request_target", "refs/heads/main")
    assert (facts.commit, facts.branch) == (None, None)


def test_a_github_job_names_its_leg(github):
    leg = {"RUNNER_OS": "Linux", "RUNNER_ARCH": "X64", "pythonLocation": "/opt/hostedtoolcache/Python/3.12.4/x64"}
    assert github("push", "", GITHUB_WORKFLOW="ci", **leg).job == "ci / test (Linux, X64, Python 3.12)"


def test_a_gitlab_push():
    assert run_facts(GITLAB | {"CI_COMMIT_BRANCH": "main"}) == RunFacts(COMMIT, "main", "test: [3.12]", "main", False)


@pytest.mark.parametrize(
    ("source", "branch", "is_fork"), [("1", "fix", False), ("2", "refs/merge-requests/7/head", True)]
)
def test_a_merge_request(source, branch, is_fork):
    request = {"IID": "7", "SOURCE_BRANCH_NAME": "fix", "PROJECT_ID": "1", "SOURCE_PROJECT_ID": source}
    facts = run_facts(GITLAB | {f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()})
    assert (facts.branch, facts.is_fork) == (branch, is_fork)
