"""GitLab: what a pipeline's variables say, the range that it has to judge, and notes and issues."""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import quote

from gate.errors import GateError
from gate.forges.forge import Board, Forge, RangeFinder, RunFacts, git_login
from gate.vcs.change import Range
from gate.vcs.ranges import Ledgers, no_range
from gate.vcs.refs import Tip, ask_remote
from gate.vcs.repo import OBJECT_ID, GitFailed, Repo, is_null

_NAME_A_BASE = "name the commit to compare with in --base"
_TOKEN_SETTINGS = "Settings > CI/CD > Job token permissions"
_ACCESS = (
    f"let the job's token read the project that the change is for: there, add this fork to the allowlist under"
    f" {_TOKEN_SETTINGS}. Or fetch the target and pass --base"
)
_RUNS = {"schedule": "a scheduled pipeline", "web": "a pipeline started by hand"}


class GitLab(Forge):
    push_access = f'turn on "Allow Git push requests to the repository" under {_TOKEN_SETTINGS}'

    def is_overridden(self) -> bool:
        return "quarantine-override" in map(str.strip, self.env.get("CI_MERGE_REQUEST_LABELS", "").split(","))

    def facts(self) -> RunFacts:
        env = self.env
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
        job, pipeline = env.get("CI_JOB_NAME") or None, env.get("CI_PIPELINE_ID") or None
        leg = pipeline and f"{job} {env.get('CI_NODE_INDEX', '')}"
        link = env.get("CI_JOB_URL")
        return RunFacts(env.get("CI_COMMIT_SHA") or None, branch or None, job, trunk, is_fork, pipeline, leg, link)

    def request_number(self) -> int | None:
        """A branch pipeline lists its open requests, as `group/project!7,group/project!9`. The first is taken."""
        named = [self.env.get("CI_MERGE_REQUEST_IID", "")]
        if self.env.get("CI_COMMIT_BRANCH") != self.env.get("CI_DEFAULT_BRANCH"):
            own = f"{self.env.get('CI_PROJECT_PATH')}!"
            named += [each.removeprefix(own) for each in self.env.get("CI_OPEN_MERGE_REQUESTS", "").split(",")]
        return next((int(each) for each in named if each.isdecimal()), None)

    def ranges(self, repo: Repo, ledgers: Ledgers, base: str | None) -> list[Range]:
        repo.set_environment({"GIT_TERMINAL_PROMPT": "0"})
        env, finder = self.env, RangeFinder(repo, ledgers, _ACCESS, _NAME_A_BASE)
        source, branch = env.get("CI_PIPELINE_SOURCE"), env.get("CI_COMMIT_BRANCH", "")
        if base:
            target = finder.obtain(base)
            if branch and target.is_branch(finder.remote, branch):
                return [self._branch(finder, target)]
            return [finder.since(target, finder.revision("HEAD") or self._tip("the pipeline's commit"))]
        if proposed_for := env.get("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"):
            return [_detached(finder, proposed_for, self._tip("the pull request's head"))]
        # A child pipeline has another source, and its parent's variables.
        if source == "merge_request_event" or env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"):
            self._turn_to_target_project(finder)
            return [self._merge_request(finder)]
        if env.get("CI_COMMIT_TAG"):
            return []
        if not source or not branch:
            missing = "CI_COMMIT_BRANCH" if source else "CI_PIPELINE_SOURCE"
            raise GateError(f"GITLAB_CI is set, but {missing} is not", _NAME_A_BASE)
        return [self._branch(finder, None)]

    def _branch(self, finder: RangeFinder, named: Tip | None) -> Range:
        head, default = self._tip(self.env["CI_COMMIT_BRANCH"]), self.env.get("CI_DEFAULT_BRANCH", "")
        # The branch's latest pipeline decides whether it may merge, so one started by hand must judge it too.
        if found := finder.of_branch(head, default, named):
            return found
        source = self.env.get("CI_PIPELINE_SOURCE", "push")
        if source in ("push", "parent_pipeline"):
            before = self._tip(f"{head.name} before the push", "CI_COMMIT_BEFORE_SHA")
            if source == "push" or not is_null(before.commit):
                return finder.of_trunk(before, head, default)
        return no_range(head.commit, _RUNS.get(source, f"a pipeline whose source is {source}"))

    def _merge_request(self, finder: RangeFinder) -> Range:
        branch, kind = self.env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"), self.env.get("CI_MERGE_REQUEST_EVENT_TYPE")
        if not branch:
            raise GateError("the merge request's pipeline has no CI_MERGE_REQUEST_TARGET_BRANCH_NAME", _NAME_A_BASE)
        if kind not in ("merged_result", "merge_train"):
            return _detached(finder, branch, self._tip("the merge request's head"))
        merge = self._tip("the train's merge" if kind == "merge_train" else "the merged result")
        finder.require([merge])
        parents = finder.repo.objects.parents(merge.commit)
        name = "the train before it" if kind == "merge_train" else branch
        if len(parents) != 2 or self.env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "") not in (parents[1], ""):
            # The commits were squashed or rebased, so the first parent may be one of the change's own.
            return finder.between(self._tip(name, "CI_MERGE_REQUEST_TARGET_BRANCH_SHA"), merge)
        if kind == "merged_result":
            # A job that is retried keeps its old merge, which lacks any loan that was taken since.
            with suppress(GitFailed):
                target = ask_remote(finder.repo, finder.remote).tips.get(branch)
                if target and target.commit != parents[0]:
                    return finder.since(target, Tip("the merge request's head", parents[1]))
        return finder.between(Tip(name, parents[0]), merge)

    def _turn_to_target_project(self, finder: RangeFinder) -> None:
        """In a fork's pipeline, fetch from the project that the change is for: a fork's author sets its ledger."""
        own, target = self.env.get("CI_PROJECT_ID"), self.env.get("CI_MERGE_REQUEST_PROJECT_ID")
        if not own or not target or own == target:
            return
        page = self.env.get("CI_MERGE_REQUEST_PROJECT_URL")
        if not page:
            raise GateError("this is a fork's pipeline, but CI_MERGE_REQUEST_PROJECT_URL is not set", _NAME_A_BASE)
        if server := self.env.get("CI_SERVER_URL"):
            finder.repo.set_environment(git_login(self.env, server, "gitlab-ci-token", self.env.get("CI_JOB_TOKEN")))
        finder.remote = page.removesuffix(".git") + ".git"  # It has the merge request's commits too.

    def _tip(self, name: str, variable: str = "CI_COMMIT_SHA") -> Tip:
        commit = self.env.get(variable, "")
        if not OBJECT_ID.fullmatch(commit):
            raise GateError(f"the pipeline has no commit id in {variable}", _NAME_A_BASE)
        return Tip(name, commit)

    def board(self, request: int | None) -> Board:
        # A fork's merge request belongs to the project that it is for.
        number = self.env.get("CI_MERGE_REQUEST_PROJECT_ID", "").strip() or self.required("CI_PROJECT_ID")
        project = f"/projects/{quote(number, safe='')}"
        return Board(
            api=self.required("CI_API_V4_URL"),
            access="set GATE_GITLAB_TOKEN to an access token with the scope `api` and the role Reporter, not the job's",
            limit=1_000_000,
            path=f"{project}/merge_requests/{request}/notes" if request else f"{project}/issues",
            query=("order_by=created_at" if request else "author_username={author}") + "&sort=asc&per_page=100",
            id_field="id" if request else "iid",
            text_field="body" if request else "description",
            author_field="author.username",
            skipped_field="system",
            edit_method="PUT",
            close={"state_event": "close"},
            reopen={"state_event": "reopen"},
        )


def _detached(finder: RangeFinder, branch: str, head: Tip) -> Range:
    """The range of a proposed change that GitLab has not merged, measured against the tip of its target branch.

    CI_MERGE_REQUEST_DIFF_BASE_SHA would not do: its ledger lacks any loan that was taken since.
    """
    target = finder.branches_now(branch).tips.get(branch)
    if target is None:
        raise GateError(f"the target branch {branch} was not found", _NAME_A_BASE)
    return finder.since(target, head)
