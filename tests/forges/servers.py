"""Mock servers on loopback for the parts of GitHub's and GitLab's REST APIs that the gate uses."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "the-token-of-this-job"
HANG = "hang"


class Server:
    """`faults` are replies, as (status, body, headers), that the next requests get. None lets one through."""

    def __init__(self):
        self.requests, self.faults, self.comments, self.issues = [], [], [], []
        self.read_only = False
        self._ids, self._closed = itertools.count(1), threading.Event()
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
                mock.requests.append((self.command, self.path))
                reply = (mock.faults.pop(0) if mock.faults else None) or mock.serve(self, body)
                if reply == HANG:
                    mock._closed.wait()
                    return
                status, content, headers = reply
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in (headers | {"Content-Length": str(len(content))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *args):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self):
        return [method for method, _ in self.requests if method != "GET"]

    def post(self, posts, author, text):
        posts.append({"id": next(self._ids), "author": author, "text": text, "open": True})
        return posts[-1]

    def serve(self, request, body):
        url, method = urlsplit(request.path), request.command
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}, {}
        if url.path == f"{self.prefix}/user":
            return self.user()
        if self.read_only and method != "GET":
            return 403, self.refusal, {}
        for pattern, posts, field in self.routes():
            if found := re.fullmatch(self.prefix + pattern, url.path):
                if len(body.get(field, "")) > self.limit:
                    return 422, {"message": "Body is too long"}, {}
                if not found.groups():
                    if method == "GET":
                        return self.page(posts, field, url)
                    return 201, self.shown(self.post(posts, self.account, body[field]), field), {}
                (post,) = (each for each in posts if each["id"] == int(found[1]))
                if method == "DELETE":
                    posts.remove(post)
                    return 204, b"", {}
                if method == self.edit:
                    post.update(text=body[field], open=self.is_open(body, post["open"]))
                    return 200, self.shown(post, field), {}
        return 404, {"message": "Not Found"}, {}

    def page(self, posts, field, url):
        query = dict(parse_qsl(url.query))
        size, number = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        posts, headers = self.listed(posts, query), {}
        if number * size < len(posts):
            headers = self.next_page(f"{url.path}?{urlencode(query | {'page': number + 1})}", number + 1)
        return 200, [self.shown(each, field) for each in posts[(number - 1) * size : number * size]], headers


class GitHub(Server):
    prefix, edit, limit, account = "", "PATCH", 65_536, "github-actions[bot]"
    token_variable = "GATE_GITHUB_TOKEN"
    refusal = {"message": "Resource not accessible by integration"}  # noqa: RUF012

    @property
    def env(self):
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": "shop/till",
            "GITHUB_REF": "refs/pull/1/merge",
            "GATE_GITHUB_TOKEN": TOKEN,
            "no_proxy": "*",
        }

    def user(self):
        return (403, self.refusal, {}) if self.account.endswith("[bot]") else (200, {"login": self.account}, {})

    def routes(self):
        issues = "/repos/shop/till/issues"
        yield from ((issues + end, self.comments, "body") for end in ("/1/comments", r"/comments/(\d+)"))
        yield from ((issues + end, self.issues, "body") for end in ("", r"/(\d+)"))

    def listed(self, posts, query):
        posts = [each for each in posts if query.get("creator") in (None, each["author"])]
        return posts if query.get("state") == "all" else [each for each in posts if each["open"]]

    def next_page(self, path, number):
        return {"Link": f'<{self.url}/first>; rel="first", <{self.url}{path}>; rel="next"'}

    def shown(self, post, field):
        user, state = post["author"] and {"login": post["author"]}, "open" if post["open"] else "closed"
        return {"id": post["id"], "number": post["id"], "user": user, field: post["text"], "state": state}

    def is_open(self, body, was):
        return body["state"] == "open" if "state" in body else was


class GitLab(Server):
    prefix, edit, limit, account = "/api/v4", "PUT", 1_000_000, "project_5_bot"
    token_variable = "GATE_GITLAB_TOKEN"
    refusal = {"error": "insufficient_scope"}  # noqa: RUF012

    @property
    def env(self):
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": self.url + self.prefix,
            "CI_PROJECT_ID": "5",
            "CI_MERGE_REQUEST_IID": "1",
            "GATE_GITLAB_TOKEN": TOKEN,
            "no_proxy": "*",
        }

    def user(self):
        return 200, {"username": self.account}, {}

    def routes(self):
        for end in ("", r"/(\d+)"):
            yield "/projects/5/merge_requests/1/notes" + end, self.comments, "body"
            yield "/projects/5/issues" + end, self.issues, "description"

    def listed(self, posts, query):
        posts = [each for each in posts if query.get("author_username") in (None, each["author"])]
        return posts if query.get("sort") == "asc" else posts[::-1]

    def next_page(self, path, number):
        return {"X-Next-Page": str(number), "Link": f'<{self.url}{path}>; rel="next"'}

    def shown(self, post, field):
        author, state = {"username": post["author"]}, "opened" if post["open"] else "closed"
        return {"id": post["id"], "iid": post["id"], "author": author, field: post["text"], "state": state}

    def is_open(self, body, was):
        return {"reopen": True, "close": False}.get(body.get("state_event"), was)
