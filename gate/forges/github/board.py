"""GitHub's REST API for comments and issues."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from gate.forges.board import Forbidden, Post, required
from gate.forges.github.event import TOKEN

_JOB_ACCOUNT = "github-actions[bot]"


class GitHubBoard:
    limit = 65_536

    def __init__(self, env: Mapping[str, str], author: str | None) -> None:
        from gate.forges.api import Api  # The HTTP client is slow to import, and `gate check` needs none.

        self._author = author
        self._issues = f"/repos/{quote(required(env, 'GITHUB_REPOSITORY'))}/issues"
        self._api = Api(
            required(env, "GITHUB_API_URL"),
            required(env, TOKEN),
            {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
            access="give the job `pull-requests: write` for a comment, or `issues: write` for the tracking issue",
        )

    def account(self) -> str:
        try:
            return self._author or self._api.call("GET", "/user").text("login")
        except Forbidden:  # A job's token is no user's, and may not ask.
            return _JOB_ACCOUNT

    def comments(self, request: int) -> Iterator[Post]:
        for each in self._api.pages(f"{self._issues}/{request}/comments?per_page=100"):
            yield Post(f"{self._issues}/comments/{each.number('id')}", each.text("user.login"), each.text("body"))

    def add_comment(self, request: int, text: str) -> Post:
        made = self._api.call("POST", f"{self._issues}/{request}/comments", {"body": text})
        return Post(f"{self._issues}/comments/{made.number('id')}", made.text("user.login"), text)

    def edit_comment(self, post: Post, text: str) -> None:
        self._api.call("PATCH", post.path, {"body": text})

    def delete_comment(self, post: Post) -> None:
        self._api.call("DELETE", post.path)

    def issues(self, author: str) -> Iterator[Post]:
        for each in self._api.pages(f"{self._issues}?creator={quote(author)}&state=all&direction=asc&per_page=100"):
            if not each.get("pull_request"):
                path = f"{self._issues}/{each.number('number')}"
                yield Post(path, each.text("user.login"), each.text("body"), each.text("state") == "open")

    def add_issue(self, title: str, text: str) -> Post:
        made = self._api.call("POST", self._issues, {"title": title, "body": text})
        return Post(f"{self._issues}/{made.number('number')}", made.text("user.login"), text)

    def edit_issue(self, post: Post, text: str, is_open: bool) -> None:
        self._api.call("PATCH", post.path, {"body": text, "state": "open" if is_open else "closed"})
