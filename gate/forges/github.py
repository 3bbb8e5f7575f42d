"""GitHub: the event that started an Actions run, the range that it has to judge, and comments and issues."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from gate.errors import GateError
from gate.forges.forge import Board, Forge, RangeFinder, RunFacts, field_of, git_login, text_of
from gate.vcs.change import Range
from gate.vcs.ranges import Ledgers, no_range
from gate.vcs.refs import HEADS, FetchFailed, Tip
from gate.vcs.repo import OBJECT_ID, Repo, is_null

# These run on the default branch's commit, and the job then often checks out another.
_ABOUT_ANOTHER_COMMIT = ("pull_request_target", "workflow_run", "issue_comment")
_ACCESS = "give the job `contents: read` and its token, or check out with `fetch-depth: 0`"
_NAME_A_BASE = "name the commit to compare with in --base (the action's `base` input)"
_RUNS = {"schedule": "a scheduled run", "workflow_dispatch": "a run started by hand"}


class Event(NamedTuple):
    """What started the run, such as a `push`, with the JSON that GitHub wrote about it."""

    name: str
    payload: Any
    env: Mapping[str, str]

    def get(self, field: str, variable: str = "") -> str:
        """A dotted field of the payload that is text, else a variable, else nothing."""
        return text_of(self.payload, field) or self.env.get(variable, "")

    def tip(self, name: str, field: str, variable: str = "") -> Tip:
        commit = self.get(field, variable)
        if not OBJECT_ID.fullmatch(commit):
            raise GateError(f"the {self.name} event has no commit id in {field}", _NAME_A_BASE)
        return Tip(name, commit)

    def proposed(self) -> Tip:
        return self.tip("the pull request's head", "pull_request.head.sha")

    def is_fork(self) -> bool | None:
        if not self.name.startswith("pull_request"):
            return False if self.name else None
        base = self.get("pull_request.base.repo.full_name", "GITHUB_REPOSITORY")
        if not base or not field_of(self.payload, "pull_request.head"):
            return None
        return self.get("pull_request.head.repo.full_name") != base  # A deleted fork has no name.


class GitHub(Forge):
    push_access = "give the job `contents: write`, and this step the job's token in the variable GATE_GITHUB_TOKEN"

    def _event(self, remedy: str = _NAME_A_BASE) -> Event:
        path = self.env.get("GITHUB_EVENT_PATH")
        try:
            payload = json.loads(Path(path).read_bytes()) if path else {}
        except (OSError, ValueError) as error:
            raise GateError(f"cannot read GitHub's event from {path}: {error}", remedy) from error
        return Event(self.env.get("GITHUB_EVENT_NAME", ""), payload, self.env)

    def facts(self) -> RunFacts:
        env = self.env
        try:
            event = self._event()
        except GateError:  # A container that the job started may have the variables and lack the file.
            event = Event(env.get("GITHUB_EVENT_NAME", ""), {}, env)
        facts = RunFacts(job=self._job(), trunk=event.get("repository.default_branch") or None, is_fork=event.is_fork())
        if run := env.get("GITHUB_RUN_ID"):
            number = env.get("GITHUB_RUN_ATTEMPT", "1")
            server, repository = env.get("GITHUB_SERVER_URL"), env.get("GITHUB_REPOSITORY")
            link = f"{server}/{repository}/actions/runs/{run}/attempts/{number}" if server and repository else None
            facts = facts._replace(attempt=f"{run}/{number}", link=link)
        if event.name in _ABOUT_ANOTHER_COMMIT:
            return facts
        ref, branch = env.get("GITHUB_REF", ""), env.get("GITHUB_HEAD_REF")
        if not branch or facts.is_fork or branch == facts.trunk:
            branch = ref if branch else ref.removeprefix(HEADS)
        return facts._replace(commit=env.get("GITHUB_SHA") or None, branch=branch or None)

    def _job(self) -> str | None:
        """A name for the job, such as `ci / test (Linux, X64, Python 3.12)`. GitHub does not tell a matrix's values."""
        name = " / ".join(filter(None, map(self.env.get, ("GITHUB_WORKFLOW", "GITHUB_JOB"))))
        python = re.search(r"[/\\](Python|PyPy)[/\\](\d+\.\d+)", self.env.get("pythonLocation", ""))
        parts = (self.env.get("RUNNER_OS"), self.env.get("RUNNER_ARCH"), " ".join(python.groups()) if python else "")
        leg = ", ".join(filter(None, parts))
        return f"{name} ({leg})" if name and leg else name or None

    def request_number(self) -> int | None:
        number = field_of(self._event(remedy="").payload, "pull_request.number")
        if isinstance(number, int):
            return number
        found = re.fullmatch(r"refs/pull/([0-9]+)/\w+", self.env.get("GITHUB_REF", ""))
        return int(found[1]) if found else None

    def ranges(self, repo: Repo, ledgers: Ledgers, base: str | None) -> list[Range]:
        repo.set_environment(self.credentials())
        finder = RangeFinder(repo, ledgers, _ACCESS, _NAME_A_BASE)
        name = self.env.get("GITHUB_EVENT_NAME", "")
        if base:
            # That event checks out the base branch, which holds nothing of the pull request.
            head = self._event().proposed() if name == "pull_request_target" else _checked_out(finder)
            target = finder.obtain(base)
            if name == "push" and target.branch:
                event = self._event()
                if target.is_branch(finder.remote, event.get("ref", "GITHUB_REF").removeprefix(HEADS)):
                    return _push(finder, event, target)
            return [finder.since(target, head)]
        if name.startswith("pull_request"):
            return [_pull_request(finder, self._event())]
        if name == "push":
            return _push(finder, self._event(), None)
        if name == "merge_group":
            event = self._event()
            before = event.tip("the queue's base", "merge_group.base_sha")
            return [finder.between(before, event.tip("the queued merge", "merge_group.head_sha", "GITHUB_SHA"))]
        if not name:
            raise GateError("GITHUB_ACTIONS is set, but GITHUB_EVENT_NAME is not", _NAME_A_BASE)
        return [no_range(_checked_out(finder).commit, _RUNS.get(name, f"a {name} run"))]

    def credentials(self) -> dict[str, str]:
        server = self.env.get("GITHUB_SERVER_URL") or "https://github.com"
        return git_login(self.env, server, "x-access-token", self.env.get(self.token_variable))

    def board(self, request: int | None) -> Board:
        issues = f"/repos/{quote(self.required('GITHUB_REPOSITORY'))}/issues"
        return Board(
            api=self.required("GITHUB_API_URL"),
            headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
            access="give the job `pull-requests: write` for a comment, or `issues: write` for the tracking issue",
            job_account="github-actions[bot]",
            limit=65_536,
            path=f"{issues}/{request}/comments" if request else issues,
            item_path=f"{issues}/comments" if request else issues,
            query="per_page=100" if request else "creator={author}&state=all&direction=asc&per_page=100",
            id_field="id" if request else "number",
            text_field="body",
            author_field="user.login",
            skipped_field="pull_request",
            edit_method="PATCH",
            close={"state": "closed"},
            reopen={"state": "open"},
        )


def _pull_request(finder: RangeFinder, event: Event) -> Range:
    """The range of a pull request: GitHub's test merge if that sits on the tip of the base branch, or else its head.

    The test merge may be stale, since GitHub keeps the old one when a pull request is given another base.
    """
    branch = event.get("pull_request.base.ref", "GITHUB_BASE_REF")
    merge = _test_merge(finder, event)
    parents = finder.repo.objects.parents(merge.commit) if merge else []
    try:
        target = finder.branches_now(branch).tips.get(branch)
    except FetchFailed:
        # The payload's base.sha goes stale when the branch moves, so it serves only to vouch for the test merge.
        if not merge or event.get("pull_request.base.sha") != parents[0] or event.get("changes.base.ref.from"):
            raise
        target = Tip(branch, parents[0])
    if target is None:
        raise GateError(f"the pull request's base branch {branch} was not found", _NAME_A_BASE)
    if merge and parents[0] == target.commit:
        return finder.between(Tip(branch, target.commit), merge)
    head = Tip("the pull request's head", parents[1]) if merge else event.proposed()
    return finder.since(target, head)


def _test_merge(finder: RangeFinder, event: Event) -> Tip | None:
    """GitHub's merge of the pull request into its base, if this run has one."""
    merge = Tip("the test merge", event.env.get("GITHUB_SHA") or _checked_out(finder).commit)
    if event.name == "pull_request_target" or not OBJECT_ID.fullmatch(merge.commit):
        return None
    with suppress(FetchFailed):  # it is replaced whenever either side moves
        finder.require([merge])
        parents = finder.repo.objects.parents(merge.commit)
        if len(parents) == 2 and event.get("pull_request.head.sha") in (parents[1], ""):
            return merge
    return None


def _push(finder: RangeFinder, event: Event, named: Tip | None) -> list[Range]:
    ref, default = event.get("ref", "GITHUB_REF"), event.get("repository.default_branch")
    if not ref:
        raise GateError("the push event names no ref", _NAME_A_BASE)
    if not ref.startswith(HEADS):
        return []
    head = event.tip(ref.removeprefix(HEADS), "after", "GITHUB_SHA")
    if is_null(head.commit):
        return []
    found = finder.of_branch(head, default, named)
    return [found or finder.of_trunk(event.tip(f"{head.name} before the push", "before"), head, default)]


def _checked_out(finder: RangeFinder) -> Tip:
    head = finder.revision("HEAD")
    if head is None:
        raise GateError("no commit is checked out", "run actions/checkout before the gate")
    return head
