"""Keeping one comment, or one issue, up to date.

A post is ours if our account wrote it and it starts with our marker. Anyone can paste the marker, and the account may
write other things, so neither is enough alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from gate.errors import GateError

ISSUE_TITLE = "Quarantined and flaky tests"


class Forbidden(GateError):
    """The service knows the token, and does not let it do this."""


@dataclass(frozen=True)
class Post:
    """A comment or an issue. `path` is its address in the API."""

    path: str
    author: str
    text: str
    is_open: bool = True


class Board(Protocol):
    """A project's comments and issues. Lists come oldest first."""

    limit: int
    """The most characters that a post may hold."""

    def account(self) -> str: ...
    def comments(self, request: int) -> Iterable[Post]: ...
    def add_comment(self, request: int, text: str) -> Post: ...
    def edit_comment(self, post: Post, text: str) -> None: ...
    def delete_comment(self, post: Post) -> None: ...
    def issues(self, author: str) -> Iterable[Post]: ...
    def add_issue(self, title: str, text: str) -> Post: ...
    def edit_issue(self, post: Post, text: str, is_open: bool) -> None: ...


def marker(key: str) -> str:
    return f"<!-- quarantine-gate: {key} -->"


def keep_comment(board: Board, request: int, key: str, text: str, is_news: bool) -> str:
    """Returns what was done. Text that is no news replaces an older comment, but does not start one."""
    account, text = board.account(), f"{marker(key)}\n\n{text}"
    ours = _ours(board.comments(request), account, key)
    if not ours:
        if not is_news:
            return "There is nothing to report, so no comment was added."
        _require_author(board.add_comment(request, text), account)
        return "Added the comment."
    is_current = _says(ours[0], text)
    if not is_current:
        board.edit_comment(ours[0], text)
    for twin in ours[1:]:  # Two jobs that start together can each add one.
        board.delete_comment(twin)
    return "The comment is up to date." if is_current else "Updated the comment."


def keep_issue(board: Board, key: str, text: str, is_news: bool) -> str:
    """The issue is open for as long as there is news."""
    account, text = board.account(), f"{marker(key)}\n\n{text}"
    ours = _ours(board.issues(account), account, key)
    if not ours:
        if not is_news:
            return "There is nothing to report, so no issue was opened."
        _require_author(board.add_issue(ISSUE_TITLE, text), account)
        return "Opened the tracking issue."
    issue = next((each for each in ours if each.is_open), ours[0])
    if _says(issue, text) and issue.is_open == is_news:
        return "The tracking issue is up to date."
    board.edit_issue(issue, text, is_news)
    if issue.is_open == is_news:
        return "Updated the tracking issue."
    return "Reopened the tracking issue." if is_news else "Closed the tracking issue: there is nothing to report."


def required(env: Mapping[str, str], *names: str) -> str:
    """The first of these variables that is set."""
    for name in names:
        if value := env.get(name, "").strip():
            return value
    raise GateError(
        f"{names[-1]} is not set", "the CI sets it for each job; pass it on to any container that you start"
    )


def _ours(posts: Iterable[Post], account: str, key: str) -> list[Post]:
    return [post for post in posts if post.author.lower() == account.lower() and post.text.startswith(marker(key))]


def _says(post: Post, text: str) -> bool:
    return post.text.replace("\r\n", "\n").strip() == text.strip()


def _require_author(post: Post, account: str) -> None:
    if post.author.lower() != account.lower():
        raise GateError(
            f"it was posted as {post.author}, not {account}, so the next run would post another",
            f"pass --author {post.author}",
        )
