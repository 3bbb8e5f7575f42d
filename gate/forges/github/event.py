"""The event that started a GitHub Actions run."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.errors import GateError
from gate.forges.facts import RunFacts

TOKEN = "GATE_GITHUB_TOKEN"
# These run on the default branch's commit, and the job then often checks out another.
_ABOUT_ANOTHER_COMMIT = ("pull_request_target", "workflow_run", "issue_comment")


@dataclass(frozen=True)
class Event:
    name: str
    payload: Any
    env: Mapping[str, str]

    def value(self, field: str) -> Any:
        """A dotted field of the payload, or None."""
        value = self.payload
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def get(self, field: str, variable: str = "") -> str:
        """A dotted field of the payload that is text, else a variable, else nothing."""
        value = self.value(field)
        return value if isinstance(value, str) and value else self.env.get(variable, "")


def read_event(env: Mapping[str, str], remedy: str = "") -> Event:
    path = env.get("GITHUB_EVENT_PATH")
    try:
        payload = json.loads(Path(path).read_bytes()) if path else {}
    except (OSError, ValueError) as error:
        raise GateError(f"cannot read GitHub's event from {path}: {error}", remedy) from error
    return Event(env.get("GITHUB_EVENT_NAME", ""), payload, env)


def facts(env: Mapping[str, str]) -> RunFacts:
    try:
        event = read_event(env)
    except GateError:  # A container that the job started may have the variables and lack the file.
        event = Event(env.get("GITHUB_EVENT_NAME", ""), {}, env)
    trunk = event.get("repository.default_branch") or None
    is_fork = _is_fork(event)
    if event.name in _ABOUT_ANOTHER_COMMIT:
        return RunFacts(job=_job(env), trunk=trunk, is_fork=is_fork)
    ref = env.get("GITHUB_REF", "")
    branch = env.get("GITHUB_HEAD_REF")
    if not branch:
        branch = ref.removeprefix("refs/heads/")
    elif is_fork or branch == trunk:
        branch = ref
    return RunFacts(env.get("GITHUB_SHA") or None, branch or None, _job(env), trunk, is_fork)


def _is_fork(event: Event) -> bool | None:
    if not event.name.startswith("pull_request"):
        return False if event.name else None
    base = event.get("pull_request.base.repo.full_name", "GITHUB_REPOSITORY")
    if not base or not event.value("pull_request.head"):
        return None
    return event.get("pull_request.head.repo.full_name") != base  # A deleted fork has no name.


def _job(env: Mapping[str, str]) -> str | None:
    """Such as `ci / test (Linux, X64, Python 3.12)`. No variable holds a matrix's values, but these often differ."""
    name = " / ".join(filter(None, (env.get("GITHUB_WORKFLOW"), env.get("GITHUB_JOB"))))
    python = re.search(r"[/\\](Python|PyPy)[/\\](\d+\.\d+)", env.get("pythonLocation", ""))
    leg = ", ".join(filter(None, (env.get("RUNNER_OS"), env.get("RUNNER_ARCH"), python and " ".join(python.groups()))))
    return f"{name} ({leg})" if name and leg else name or None


def request_number(env: Mapping[str, str]) -> int | None:
    number = read_event(env).value("pull_request.number")
    if isinstance(number, int):
        return number
    found = re.fullmatch(r"refs/pull/([0-9]+)/\w+", env.get("GITHUB_REF", ""))
    return int(found[1]) if found else None
