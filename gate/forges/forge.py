"""What the gate asks of a forge: a service, such as GitHub, that hosts a repository and runs its CI."""

from __future__ import annotations

import base64
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from gate.errors import GateError
from gate.vcs.change import WORKTREE, Range, read_change
from gate.vcs.ranges import Ledgers, Targets, branch_range, direct_range, named_target, no_range
from gate.vcs.refs import Fetcher, FetchFailed, Tip
from gate.vcs.repo import Repo, is_null


class RunFacts(NamedTuple):
    """What a CI says about the run that the gate is part of. Each field is None where it does not say.

    `trunk` is the name of the default branch. The `branch` of a proposed change is never that name, even if it comes
    from a fork's `main`. `job` tells the legs of a matrix apart, as far as the CI's variables do.

    `attempt` is equal for jobs that the CI started together. Within one, records of the same `leg` are retries of one
    job. Where the CI names no leg, each record is another job's.
    """

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    trunk: str | None = None
    is_fork: bool | None = None
    attempt: str | None = None
    leg: str | None = None
    link: str | None = None
    """The address of the run's page."""


class Board(NamedTuple):
    """How a forge's REST API reaches one list of posts: the comments on a proposed change, or the project's issues."""

    api: str  # the API's address
    access: str  # the remedy when the token is turned down
    limit: int  # the most characters that a post may hold
    path: str  # where posts are listed and added
    query: str  # lists them oldest first; `{author}` stands for our account
    id_field: str
    text_field: str
    author_field: str  # such as `user.login`; its last part also names the account in the reply to `/user`
    skipped_field: str  # set on the items of the list that are not posts
    edit_method: str
    close: Mapping[str, str]  # the fields that close an issue
    reopen: Mapping[str, str]
    item_path: str = ""  # where a post is found by its id, if not under `path`
    job_account: str = ""  # the account of a token that may not ask for `/user`
    headers: Mapping[str, str] = {}


class Forge(ABC):
    """One forge, as a job's variables show it. To add another, subclass this, and list it in `catalog.py`."""

    push_access: str
    """The remedy when a job cannot push the recorded runs."""

    def __init__(self, env: Mapping[str, str], token_variable: str) -> None:
        self.env, self.token_variable = env, token_variable

    @abstractmethod
    def facts(self) -> RunFacts:
        """What the CI says about this run. It never fails."""

    @abstractmethod
    def ranges(self, repo: Repo, ledgers: Ledgers, base: str | None) -> list[Range]:
        """What this run has to judge, given `--base`. It fetches the commits that the checkout lacks."""

    @abstractmethod
    def request_number(self) -> int | None:
        """The pull or merge request that this run is for."""

    @abstractmethod
    def board(self, request: int | None) -> Board:
        """The comments of the request with this number or, for None, the project's issues."""

    def is_overridden(self) -> bool:
        """Whether a label lets the change through. On GitHub the workflow turns the label into `warn-only`."""
        return False

    def credentials(self) -> Mapping[str, str]:
        """The variables with which git reaches the repository, where the checkout may have left no way to."""
        return {}

    def required(self, name: str) -> str:
        if value := self.env.get(name, "").strip():
            return value
        raise GateError(f"{name} is not set", "the CI sets it for each job; pass it on to any container that you start")


class RangeFinder(Fetcher):
    """Makes the ranges that a job has to judge on any forge: a push, a proposed change, or one commit on another."""

    def __init__(self, repo: Repo, ledgers: Ledgers, access: str, name_a_base: str) -> None:
        """`name_a_base` is the remedy when the job does not say what to compare with."""
        super().__init__(repo, access)
        self._ledgers, self._name_a_base = ledgers, name_a_base

    def between(self, before: Tip, after: Tip) -> Range:
        self.require([before, after])
        return direct_range(before, after)

    def since(self, target: Tip, head: Tip) -> Range:
        self.require([target, head])
        return branch_range(self, target, [head.commit], head.commit, str(head))

    def of_branch(self, head: Tip, default: str, named: Tip | None) -> Range | None:
        """A branch against its target. None for a trunk, which is measured against its own past.

        `head` has the branch's name. `default` is that of the default branch, or is empty if it is not known.
        """
        self.require([head])
        if head.name == default:
            return None
        targets = Targets(self, self.branches_now(default), self._ledgers)
        if targets.is_trunk(head.name):
            return None
        named = named or named_target(self, None)
        # A branch that is named as the target counts as a trunk: measured against itself, it would always pass.
        if named and named.is_branch(self.remote, head.name):
            return None
        return self.since(named or targets.nearest([head.commit]), head)

    def of_trunk(self, before: Tip, head: Tip, default: str) -> Range:
        """A push that moved a trunk from `before`, which is null if the push made the trunk."""
        if not is_null(before.commit):
            try:
                return self.between(before, head)
            except FetchFailed as error:
                remedy = f"if a force push removed it, {self._name_a_base}; else {error.help}"
                raise GateError(str(error), remedy) from error
        if head.name != default:
            branches = self.branches_now(default)
            if branches.default and branches.default.branch != head.name:
                target = Targets(self, branches, self._ledgers).nearest([head.commit], besides=head.name)
                return self.since(target, head)
        return no_range(head.commit, f"the first push of {head.name}")


def require_change(repo: Repo, found: Range, base: str | None) -> Range:
    """Refuses a range that holds no commit, unless `--base HEAD` asks for one or the job has edited tracked files.

    A CI that is not a forge's, such as Jenkins, cannot say what was pushed. Its build of the trunk would compare the
    trunk with itself, and always pass.
    """
    head = repo.ask("rev-parse", "--quiet", "--verify", "HEAD") if found.head == WORKTREE else found.head
    if found.base != head:
        return found
    if base != "HEAD":
        change = read_change(repo, found)
        if not any(path in change.base.files for path in change.paths):
            raise GateError(
                f"found no range to judge: the target already has this commit ({found.label})",
                "for a push, give --base the commit that the branch was at before it; "
                "to judge only the ledger and uncommitted files, run `gate check --base HEAD`",
            )
    return found._replace(note="No commit was judged.")


def git_login(env: Mapping[str, str], url: str, user: str, token: str | None) -> dict[str, str]:
    """Variables that make git send a token to this address alone. A command line would be public."""
    settings = {"GIT_TERMINAL_PROMPT": "0"}
    if token:
        login = base64.b64encode(f"{user}:{token}".encode()).decode()
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        # The empty value drops the header that the checkout may have left: GitHub refuses a request with two.
        for number, value in enumerate(("", f"AUTHORIZATION: basic {login}"), first):
            settings[f"GIT_CONFIG_KEY_{number}"] = f"http.{url.rstrip('/')}/.extraheader"
            settings[f"GIT_CONFIG_VALUE_{number}"] = value
        settings["GIT_CONFIG_COUNT"] = str(first + 2)
    return settings


def field_of(document: Any, field: str) -> Any:
    """A field of a forge's JSON, named with dots as in `user.login`. None if it is missing."""
    for key in field.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def text_of(document: Any, field: str) -> str:
    """A field that holds text. It is empty where the JSON has null, as for the author of a deleted account's post."""
    value = field_of(document, field)
    return value if isinstance(value, str) else ""
