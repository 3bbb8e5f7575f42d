"""GitLab's REST API for notes and issues."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from gate.forges.board import Post, required
from gate.forges.gitlab.pipeline import TOKEN


class GitLabBoard:
    limit = 1_000_000

    def __init__(self, env: Mapping[str, str], author: str | None) -> None:
        from gate.forges.api import Api  # The HTTP client is slow to import, and `gate check` needs none.

        self._author = author
        # A fork's merge request belongs to the project that it is for.
        self._project = f"/projects/{quote(required(env, 'CI_MERGE_REQUEST_PROJECT_ID', 'CI_PROJECT_ID'), safe='')}"
        self._api = Api(
            required(env, "CI_API_V4_URL"),
            required(env, TOKEN),
            {"Accept": "application/json"},
            access=f"set {TOKEN} to an access token with the scope `api` and the role Reporter, not the job's",
        )

    def account(self) -> str:
        return self._author or self._api.call("GET", "/user").text("username")

    def comments(self, request: int) -> Iterator[Post]:
        for each in self._api.pages(f"{self._notes(request)}?order_by=created_at&sort=asc&per_page=100"):
            if not each.get("system"):
                yield Post(
                    f"{self._notes(request)}/{each.number('id')}", each.text("author.username"), each.text("body")
                )

    def add_comment(self, request: int, text: str) -> Post:
        made = self._api.call("POST", self._notes(request), {"body": text})
        return Post(f"{self._notes(request)}/{made.number('id')}", made.text("author.username"), text)

    def edit_comment(self, post: Post, text: str) -> None:
        self._api.call("PUT", post.path, {"body": text})

    def delete_comment(self, post: Post) -> None:
        self._api.call("DELETE", post.path)

    def issues(self, author: str) -> Iterator[Post]:
        for each in self._api.pages(f"{self._project}/issues?author_username={quote(author)}&sort=asc&per_page=100"):
            path = f"{self._project}/issues/{each.number('iid')}"
            yield Post(path, each.text("author.username"), each.text("description"), each.text("state") == "opened")

    def add_issue(self, title: str, text: str) -> Post:
        made = self._api.call("POST", f"{self._project}/issues", {"title": title, "description": text})
        return Post(f"{self._project}/issues/{made.number('iid')}", made.text("author.username"), text)

    def edit_issue(self, post: Post, text: str, is_open: bool) -> None:
        change = {} if post.is_open == is_open else {"state_event": "reopen" if is_open else "close"}
        self._api.call("PUT", post.path, {"description": text, **change})

    def _notes(self, request: int) -> str:
        return f"{self._project}/merge_requests/{request}/notes"
