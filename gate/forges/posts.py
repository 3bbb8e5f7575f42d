"""Keeping one comment, or one issue, up to date, through a forge's REST API.

A post is ours if our account wrote it and it starts with our marker. Anyone can paste the marker, and the account may
write other things, so neither is enough alone.
"""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import sleep, time
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from gate.errors import GateError
from gate.forges.forge import Board, field_of, text_of

TIMEOUT_SECONDS = 20.0
_TRIES = 3
_LONGEST_WAIT_SECONDS = 60
_MOST_REDIRECTS = 5
_MOST_PAGES = 100
_LATER = "run the job again later"
_CHECK_ADDRESS = "check the API's address"
_ISSUE_TITLE = "Quarantined and flaky tests"


class Forbidden(GateError):
    """The service knows the token, and does not let it do this."""


class _Post(NamedTuple):
    path: str  # its address in the API
    author: str
    text: str
    is_open: bool


class Poster:
    """Keeps the post that has this `key`. `author` names the token's account; without it, the API is asked."""

    def __init__(self, board: Board, token: str, key: str, author: str | None) -> None:
        self._board, self._api = board, _Api(board, token)
        self._marker = f"<!-- quarantine-gate: {key} -->"
        self._account = author or self._own_account()
        self.room = board.limit - len(self._marked(""))  # the most characters that a text may have

    def keep_comment(self, text: str, is_news: bool) -> str:
        """Returns what was done. Text that is no news replaces an older comment, but does not start one."""
        if not (ours := self._ours()):
            if not is_news:
                return "There is nothing to report, so no comment was added."
            self._add(text)
            return "Added the comment."
        is_current = ours[0].text == self._marked(text)
        if not is_current:
            self._edit(ours[0], text)
        for twin in ours[1:]:  # Two jobs that start together can each add one.
            self._api.call("DELETE", twin.path)
        return "The comment is up to date." if is_current else "Updated the comment."

    def keep_issue(self, text: str, is_news: bool) -> str:
        """Returns what was done. The issue is open for as long as there is news."""
        if not (ours := self._ours()):
            if not is_news:
                return "There is nothing to report, so no issue was opened."
            self._add(text, title=_ISSUE_TITLE)
            return "Opened the tracking issue."
        issue = next((each for each in ours if each.is_open), ours[0])
        if issue.is_open != is_news:
            self._edit(issue, text, **(self._board.reopen if is_news else self._board.close))
            return (
                "Reopened the tracking issue." if is_news else "Closed the tracking issue: there is nothing to report."
            )
        if issue.text == self._marked(text):
            return "The tracking issue is up to date."
        self._edit(issue, text)
        return "Updated the tracking issue."

    def _own_account(self) -> str:
        try:
            return text_of(self._api.call("GET", "/user"), self._board.author_field.rpartition(".")[2])
        except Forbidden:
            if not self._board.job_account:
                raise
            return self._board.job_account

    def _marked(self, text: str) -> str:
        return f"{self._marker}\n\n{text.rstrip()}"

    def _ours(self) -> list[_Post]:
        listed = self._api.pages(f"{self._board.path}?{self._board.query.format(author=quote(self._account))}")
        posts = (self._read(each) for each in listed if not field_of(each, self._board.skipped_field))
        return [post for post in posts if self._is_by_us(post) and post.text.startswith(self._marker)]

    def _is_by_us(self, post: _Post) -> bool:
        return post.author.lower() == self._account.lower()

    def _read(self, post: Any) -> _Post:
        board = self._board
        if not isinstance(number := field_of(post, board.id_field), int):
            raise GateError(f"the API's reply has no number in `{board.id_field}`", _CHECK_ADDRESS)
        author, text = text_of(post, board.author_field), text_of(post, board.text_field).replace("\r\n", "\n").strip()
        return _Post(f"{board.item_path or board.path}/{number}", author, text, field_of(post, "state") != "closed")

    def _add(self, text: str, **fields: str) -> None:
        post = self._read(
            self._api.call("POST", self._board.path, {self._board.text_field: self._marked(text), **fields})
        )
        if not self._is_by_us(post):
            raise GateError(
                f"it was posted as {post.author}, not {self._account}, so the next run would post another",
                f"pass --author {post.author}",
            )

    def _edit(self, post: _Post, text: str, **fields: str) -> None:
        self._api.call(self._board.edit_method, post.path, {self._board.text_field: self._marked(text), **fields})


class _Api:
    """A client for a forge's REST API. It sends the token only to the API's own origin, wherever a reply points."""

    def __init__(self, board: Board, token: str) -> None:
        if not re.fullmatch(r"[!-~]+", token):
            raise GateError("the token holds a space, a line break or a character that is not ASCII", "set it again")
        if not re.match(r"https?://[^/@]+(?:/|$)", board.api):
            raise GateError("the API's address is not a plain http or https URL", "leave it as the CI sets it")
        self._token, self._access = token, board.access
        try:
            self._client = httpx.Client(
                base_url=board.api,
                headers={**board.headers, "Authorization": f"Bearer {token}", "User-Agent": "quarantine-gate"},
                verify=ssl.create_default_context(),  # The system's authorities, which may include a company's own.
                timeout=TIMEOUT_SECONDS,
                follow_redirects=True,  # A renamed repository answers with one.
                max_redirects=_MOST_REDIRECTS,
                event_hooks={"request": [self._require_origin]},
            )
        except (httpx.InvalidURL, ValueError, ImportError) as error:  # A SOCKS proxy needs one more package.
            raise GateError(f"cannot use the API's address or the proxy's: {self._shown(error)}") from None

    def call(self, method: str, path: str, body: Mapping[str, str] | None = None) -> Any:
        """The JSON of the reply."""
        return _parsed(self._request(method, path, body))

    def pages(self, path: str) -> Iterator[Any]:
        """Every item of a list. `path` has a query."""
        url = path
        for _ in range(_MOST_PAGES):
            reply = self._request("GET", url, None)
            if not isinstance(items := _parsed(reply), list):
                raise GateError("the API's reply is not a list", _CHECK_ADDRESS)
            yield from items
            # Behind a proxy GitLab's links may name another host, so its page number is preferred.
            if (number := reply.headers.get("X-Next-Page", "")).isdecimal():
                url = f"{path}&page={int(number)}"
            elif "next" in reply.links:
                try:
                    url = str(reply.url.join(reply.links["next"]["url"]))
                except (httpx.InvalidURL, ValueError):
                    raise GateError("the API's reply has a link that is not a URL", _CHECK_ADDRESS) from None
            else:
                return
        raise GateError(f"the list has over {_MOST_PAGES} pages, so the gate cannot tell which post is its own")

    def _request(self, method: str, url: str, body: Mapping[str, str] | None) -> httpx.Response:
        """Tries again after a rate limit or an outage. A POST that may have arrived is never repeated."""
        tries = 0
        while True:
            tries += 1
            may_repeat = tries < _TRIES and method != "POST"
            try:
                reply = self._client.request(method, url, json=body)
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                if not (may_repeat and isinstance(error, httpx.TransportError)):
                    host = self._client.base_url.host
                    raise GateError(f"no answer from {host}: {self._shown(error)}", _LATER) from None
                sleep(tries)
                continue
            if reply.request.method != method:  # After a 301 or a 302, httpx asks with GET, which changes nothing.
                raise GateError(f"the API redirected a {method}, so nothing was written", _CHECK_ADDRESS)
            if reply.is_success or (method == "DELETE" and reply.status_code == 404):
                return reply
            if (wait := _rate_limit(reply)) is not None:
                if tries == _TRIES or wait > _LONGEST_WAIT_SECONDS:
                    raise GateError(f"the API's rate limit is used up, for another {wait:,.0f} s", _LATER)
                sleep(wait)
            elif reply.is_server_error and may_repeat:
                sleep(tries)
            else:
                raise self._refusal(reply)

    def _require_origin(self, request: httpx.Request) -> None:
        url, root = request.url, self._client.base_url
        if (url.scheme, url.host, url.port) != (root.scheme, root.host, root.port):
            cause = f"the API points to {self._shown(url)}, which is another origin, so the token was not sent there"
            raise GateError(cause, _CHECK_ADDRESS)

    def _refusal(self, reply: httpx.Response) -> GateError:
        said, status = None, reply.status_code
        with suppress(GateError):
            said = _parsed(reply)
        reasons = (field_of(said, field) for field in ("message", "error_description", "error"))
        reason = self._shown(next(filter(None, reasons), "no reason given"))
        cause = f"the API answered {status} to {reply.request.method} {reply.url.path}: {reason}"
        if status == 403:
            return Forbidden(cause, self._access)
        return GateError(cause, self._access if status in (401, 404) else _LATER if status >= 500 else "")

    def _shown(self, said: object) -> str:
        return str(said).replace(self._token, "***")[:300]


def _parsed(reply: httpx.Response) -> Any:
    try:
        return reply.json() if reply.content else None
    except (ValueError, RecursionError):
        raise GateError("the API's reply is not JSON", _CHECK_ADDRESS) from None


def _rate_limit(reply: httpx.Response) -> float | None:
    """The seconds to wait, if the reply says that too much was asked. GitHub may say so with a 403."""
    if reply.status_code not in (403, 429):
        return None
    if (seconds := reply.headers.get("Retry-After", "")).isdecimal():
        return float(seconds)
    for prefix in ("X-RateLimit", "RateLimit"):
        reset = reply.headers.get(f"{prefix}-Reset", "")
        if reply.headers.get(f"{prefix}-Remaining") == "0" and reset.isdecimal():
            return max(float(reset) - time(), 0)
    return _LONGEST_WAIT_SECONDS if reply.status_code == 429 or b"rate limit" in reply.content.lower() else None
