"""The range of a GitHub Actions run, from its event."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.errors import GateError
from gate.vcs.change import Range
from gate.vcs.fetching import Fetcher, FetchFailed
from gate.vcs.objects import OBJECT_ID, is_null
from gate.vcs.refs import HEADS, Refs, Tip
from gate.vcs.repo import Repo
from gate.vcs.targets import Ledgers, Targets, branch_range, direct_range, named_target, no_range

_NAME_A_BASE = "name the commit to compare with in --base (the action's `base` input)"
_RUNS = {"schedule": "a scheduled run", "workflow_dispatch": "a run started by hand"}


@dataclass(frozen=True)
class _Event:
    name: str
    payload: Any
    env: Mapping[str, str]

    def get(self, field: str, variable: str = "") -> str:
        """A dotted field of the payload, else a variable, else nothing."""
        value = self.payload
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, str) and value else self.env.get(variable, "")

    def tip(self, name: str, field: str, variable: str = "") -> Tip:
        commit = self.get(field, variable)
        if not OBJECT_ID.fullmatch(commit):
            raise GateError(f"the {self.name} event has no commit id in {field}", _NAME_A_BASE)
        return Tip(name, commit)


def github_ranges(repo: Repo, ledgers: Ledgers, *, base: str | None, env: Mapping[str, str]) -> list[Range]:
    repo.set_environment(_credentials(env))
    fetcher = Fetcher(Refs(repo))
    name = env.get("GITHUB_EVENT_NAME", "")
    if base:
        # That event checks out the base branch, which holds nothing of the pull request.
        head = _proposed(fetcher, _event(env)) if name == "pull_request_target" else _checked_out(fetcher)
        target = fetcher.find(base)
        if name == "push" and target.branch:
            event = _event(env)
            if target.is_branch(fetcher.refs.remote, event.get("ref", "GITHUB_REF").removeprefix(HEADS)):
                return _push(fetcher, event, ledgers, target)
        return [_since(fetcher, target, head)]
    if name.startswith("pull_request"):
        return [_pull_request(fetcher, _event(env))]
    if name == "push":
        return _push(fetcher, _event(env), ledgers)
    if name == "merge_group":
        event = _event(env)
        before = event.tip("the queue's base", "merge_group.base_sha")
        return [_between(fetcher, before, event.tip("the queued merge", "merge_group.head_sha", "GITHUB_SHA"))]
    if not name:
        raise GateError("GITHUB_ACTIONS is set, but GITHUB_EVENT_NAME is not", _NAME_A_BASE)
    return [no_range(_checked_out(fetcher).commit, _RUNS.get(name, f"a {name} run"))]


def _pull_request(fetcher: Fetcher, event: _Event) -> Range:
    """GitHub keeps the old test merge when a pull request's base is changed, so it counts only on the base's tip."""
    branch = event.get("pull_request.base.ref", "GITHUB_BASE_REF")
    merge = _test_merge(fetcher, event)
    parents = fetcher.repo.objects.parents(merge.commit) if merge else []
    try:
        target = fetcher.branches(branch).tips.get(branch)
    except FetchFailed:
        # The payload's base.sha goes stale when the branch moves, so it serves only to vouch for the test merge.
        if not merge or event.get("pull_request.base.sha") != parents[0] or event.get("changes.base.ref.from"):
            raise
        target = Tip(branch, parents[0])
    if target is None:
        raise GateError(f"the pull request's base branch {branch} was not found", _NAME_A_BASE)
    if merge and parents[0] == target.commit:
        return _between(fetcher, Tip(branch, target.commit), merge)
    head = Tip("the pull request's head", parents[1]) if merge else _proposed(fetcher, event)
    fetcher.require([target, head])
    return _since(fetcher, target, head)


def _test_merge(fetcher: Fetcher, event: _Event) -> Tip | None:
    """GitHub's merge of the pull request into its base, if this run has one."""
    merge = Tip("the test merge", event.env.get("GITHUB_SHA") or _checked_out(fetcher).commit)
    if event.name == "pull_request_target" or not OBJECT_ID.fullmatch(merge.commit):
        return None
    with suppress(FetchFailed):  # it is replaced whenever either side moves
        fetcher.require([merge])
        parents = fetcher.repo.objects.parents(merge.commit)
        if len(parents) == 2 and event.get("pull_request.head.sha") in (parents[1], ""):
            return merge
    return None


def _push(fetcher: Fetcher, event: _Event, ledgers: Ledgers, named: Tip | None = None) -> list[Range]:
    ref = event.get("ref", "GITHUB_REF")
    if not ref:
        raise GateError("the push event names no ref", _NAME_A_BASE)
    if not ref.startswith(HEADS):
        return []
    branch, default = ref.removeprefix(HEADS), event.get("repository.default_branch")
    after = event.tip(branch, "after", "GITHUB_SHA")
    if is_null(after.commit):
        return []
    fetcher.require([after])
    if branch != default:
        targets = Targets(fetcher, fetcher.branches(default), ledgers)
        if not targets.is_trunk(branch):
            named = named or named_target(fetcher.refs, None)
            # A branch that is named as the target counts as a trunk: measured against itself, it would always pass.
            if not (named and named.is_branch(fetcher.refs.remote, branch)):
                return [_since(fetcher, named or targets.nearest([after.commit]), after)]
        default = targets.branches.default.branch if targets.branches.default else ""
    before = event.tip(f"{branch} before the push", "before")
    if not is_null(before.commit):
        try:
            return [_between(fetcher, before, after)]
        except FetchFailed as error:
            raise GateError(str(error), f"if a force push removed it, {_NAME_A_BASE}; else {error.help}") from error
    if branch == default:
        return [no_range(after.commit, f"the first push of {branch}")]
    return [_since(fetcher, targets.nearest([after.commit], besides=branch), after)]


def _between(fetcher: Fetcher, before: Tip, after: Tip) -> Range:
    fetcher.require([before, after])
    return direct_range(before, after)


def _since(fetcher: Fetcher, target: Tip, head: Tip) -> Range:
    return branch_range(fetcher, target, [head.commit], head.commit, str(head))


def _proposed(fetcher: Fetcher, event: _Event) -> Tip:
    head = event.tip("the pull request's head", "pull_request.head.sha")
    fetcher.require([head])
    return head


def _checked_out(fetcher: Fetcher) -> Tip:
    head = fetcher.refs.revision("HEAD")
    if head is None:
        raise GateError("no commit is checked out", "run actions/checkout before the gate")
    return head


def _event(env: Mapping[str, str]) -> _Event:
    path = env.get("GITHUB_EVENT_PATH")
    try:
        payload = json.loads(Path(path).read_bytes()) if path else {}
    except (OSError, ValueError) as error:
        raise GateError(f"cannot read GitHub's event from {path}: {error}", _NAME_A_BASE) from error
    return _Event(env["GITHUB_EVENT_NAME"], payload, env)


def _credentials(env: Mapping[str, str]) -> dict[str, str]:
    """Settings that send the token to GitHub alone. They travel in variables, as a command line is public."""
    settings = {"GIT_TERMINAL_PROMPT": "0"}
    if token := env.get("GATE_GITHUB_TOKEN"):
        server = env.get("GITHUB_SERVER_URL") or "https://github.com"
        login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        # The empty value drops the header that the checkout may have left: GitHub refuses a request with two.
        for number, value in enumerate(("", f"AUTHORIZATION: basic {login}"), first):
            settings[f"GIT_CONFIG_KEY_{number}"] = f"http.{server.rstrip('/')}/.extraheader"
            settings[f"GIT_CONFIG_VALUE_{number}"] = value
        settings["GIT_CONFIG_COUNT"] = str(first + 2)
    return settings
