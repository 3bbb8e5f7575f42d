"""What GitLab's predefined variables say about a pipeline."""

from __future__ import annotations

from collections.abc import Mapping

from gate.forges.facts import RunFacts

TOKEN = "GATE_GITLAB_TOKEN"
OVERRIDE_LABEL = "quarantine-override"


def is_overridden(env: Mapping[str, str]) -> bool:
    return OVERRIDE_LABEL in map(str.strip, env.get("CI_MERGE_REQUEST_LABELS", "").split(","))


def facts(env: Mapping[str, str]) -> RunFacts:
    trunk = env.get("CI_DEFAULT_BRANCH") or None
    source, target = env.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID"), env.get("CI_MERGE_REQUEST_PROJECT_ID")
    branch = env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
    is_fork: bool | None = False
    if branch:
        is_fork = source != target if source and target else None
        if is_fork or branch == trunk:
            branch = f"refs/merge-requests/{env.get('CI_MERGE_REQUEST_IID', '')}/head"
    elif tag := env.get("CI_COMMIT_TAG"):
        branch = f"refs/tags/{tag}"
    else:
        branch = env.get("CI_COMMIT_BRANCH") or env.get("CI_COMMIT_REF_NAME")
    # A job's name holds its matrix's values, as in `test: [3.12, linux]`.
    return RunFacts(env.get("CI_COMMIT_SHA") or None, branch or None, env.get("CI_JOB_NAME") or None, trunk, is_fork)


def request_number(env: Mapping[str, str]) -> int | None:
    """A branch pipeline lists its open merge requests, as `group/project!7,group/project!9`. The first is taken."""
    named = [env.get("CI_MERGE_REQUEST_IID", "")]
    if env.get("CI_COMMIT_BRANCH") != env.get("CI_DEFAULT_BRANCH"):
        own = f"{env.get('CI_PROJECT_PATH')}!"
        named += [each.removeprefix(own) for each in env.get("CI_OPEN_MERGE_REQUESTS", "").split(",")]
    return next((int(each) for each in named if each.isdecimal()), None)
