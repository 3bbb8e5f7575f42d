"""`gate comment`, in this process, against the mock servers."""

import gzip
import json

import pytest
from click.testing import CliRunner

from gate.cli import cli
from gate.forges import posts as api
from tests.forges.servers import HANG, TOKEN, GitHub, GitLab
from tests.project import GUARDED, TEST, TODAY, day, entry

MARKER = "<!-- quarantine-gate: main -->"
PASSED = {"version": 1, "blocked": False, "ranges": [{"summary": "Judged 1 changed file."}], "findings": []}


@pytest.fixture(params=[GitHub, GitLab])
def server(request):
    with request.param() as started:
        yield started


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(api, "sleep", seconds.append)
    monkeypatch.setattr(api, "time", lambda: 1000)
    return seconds


@pytest.fixture
def comment(server, tmp_path, waits):
    def run(content="Some news.", *flags, code=0, env=()):
        file = tmp_path / "report"
        content = json.dumps(content) if isinstance(content, dict) else content
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = CliRunner().invoke(
            cli, ["comment", str(file), *flags], env=server.env | dict(env), catch_exceptions=False
        )
        assert done.exit_code == code and TOKEN not in done.output, done.output
        return done.output

    return run


def texts(posts):
    return [post["text"].removeprefix(MARKER).strip() for post in posts]


def test_one_comment_follows_the_verdict(server, comment, project):
    assert "no comment was added" in comment(PASSED)
    blocked = project.start(entry(owner="@desk @all", obligation="Tell @everyone.")).write(GUARDED).check(code=1)
    assert "Added" in comment(blocked) and "up to date" in comment(blocked)
    (text,) = texts(server.comments)
    assert "guard-touched" in text and "Tell `@everyone.`" in text and text.endswith("\n\nOwners: @desk")
    assert "Updated" in comment(PASSED)
    assert server.writes == ["POST", server.edit] and "Passed" in texts(server.comments)[0]


def test_only_our_own_comment_is_edited_however_far_down(server, comment):
    server.post(server.comments, "stranger", f"{MARKER}\n\nforged")
    server.post(server.comments, server.account, f"> {MARKER}\n\nquoted")
    for _ in range(230):
        server.post(server.comments, None, "from a deleted account")
    others = texts(server.comments)
    comment("one")
    comment("other", "--key=api")
    server.post(server.comments, server.account, f"{MARKER}\n\nfrom a job that raced")
    comment("two")
    assert texts(server.comments) == [*others, "two", "<!-- quarantine-gate: api -->\n\nother"]


@pytest.mark.parametrize("server", [GitHub], indirect=True)
def test_other_accounts_on_github(server, comment):
    server.account = "maintainer"
    assert "Added" in comment() and "up to date" in comment()
    server.account = "an-app[bot]"
    assert "--author an-app[bot]" in comment(code=2)
    assert "up to date" in comment("Some news.", "--author", "an-app[bot]")


def test_long_text_is_cut_between_lines(server, comment):
    line = "円" * 5000 + " `@team`"
    comment(f"{line}\n" * 80)
    *kept, _, last = texts(server.comments)[0].split("\n")
    assert set(kept) == {line} and "did not fit" in last


def test_a_read_only_token_fails_no_build_but_does_fail_the_issue(server, comment):
    server.read_only = True
    assert "warning: no comment was posted" in comment()
    assert "403" in comment("news", "--issue", code=2)


def test_missing_things(server, comment):
    assert "401" in comment(env={server.token_variable: "expired"}, code=2)
    assert "404" in comment("news", "--request=9", code=2)
    server.requests.clear()
    assert "is not set" in comment(env={server.token_variable: ""}, code=2)
    assert "line break" in comment(env={server.token_variable: f"{TOKEN}\nx"}, code=2)
    assert "nothing to comment on" in comment(env={"GITHUB_REF": "refs/heads/main", "CI_MERGE_REQUEST_IID": ""})
    assert "nowhere to post" in comment(env={"GITHUB_ACTIONS": "", "GITLAB_CI": ""}, code=2)
    assert comment("news", "--dry-run") == "news\n"
    assert server.requests == []


@pytest.mark.parametrize("server", [GitLab], indirect=True)
def test_gitlabs_forks_and_branch_pipelines(server, comment):
    fork = {"SOURCE_BRANCH_NAME": "fix", "SOURCE_PROJECT_ID": "6", "PROJECT_ID": "5"}
    env = {f"CI_MERGE_REQUEST_{name}": value for name, value in fork.items()} | {"CI_PROJECT_ID": "6"}
    assert "a fork's job has no token" in comment(env=env | {"GATE_GITLAB_TOKEN": ""})
    assert "Added" in comment(env=env)
    branch = {"CI_COMMIT_BRANCH": "fix", "CI_PROJECT_PATH": "a/b", "CI_OPEN_MERGE_REQUESTS": "c/d!4,a/b!1"}
    assert "up to date" in comment(env=branch | {"CI_MERGE_REQUEST_IID": ""})


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        ((429, b"Retry later", {"Retry-After": "7"}), 7),
        ((403, {}, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1030"}), 30),
        ((403, {"message": "You have exceeded a secondary rate limit"}, {}), 60),
    ],
)
def test_rate_limits(server, comment, waits, fault, wait):
    server.faults = [None, None, fault]
    assert "Added" in comment() and waits == [wait]
    server.faults = [fault] * 3
    assert "rate limit" in comment(code=2)


def test_a_long_rate_limit_is_not_waited_for(server, comment, waits):
    server.faults = [(429, {}, {"Retry-After": "3000"})]
    assert "3,000 s" in comment(code=2) and waits == []


def test_a_read_is_tried_again_and_a_post_is_not(server, comment):
    server.faults = [(502, b"<html>", {}), None, None, (502, {"message": f"echo {TOKEN}"}, {})]
    assert "502 to POST" in comment(code=2) and server.writes == ["POST"]


def test_a_server_that_never_answers(server, comment, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT_SECONDS", 0.05)
    server.faults = [HANG] * 3
    assert "timed out" in comment(code=2)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"a": 1}, [1], b"[" * 100_000])
def test_replies_that_make_no_sense(server, comment, body):
    server.faults = [None, (200, body, {})]
    assert "the API's reply" in comment(code=2) and server.writes == []


def test_a_compressed_reply(server, comment):
    server.faults = [None, (200, gzip.compress(b"[]"), {"Content-Encoding": "gzip"})]
    assert "Added" in comment()


def test_the_token_stays_on_the_apis_origin(server, comment):
    with GitHub() as elsewhere:
        for target in (elsewhere.url, elsewhere.url.removeprefix("http:"), f"{server.url}@{elsewhere.url[7:]}"):
            for fault in ((307, {}, {"Location": target}), (200, [], {"Link": f'<{target}>; rel="next"'})):
                server.faults = [None, fault]
                assert "another origin" in comment(code=2)
        assert elsewhere.requests == []


def test_a_redirect_on_the_origin_keeps_the_method_and_a_loop_ends(server, comment):
    server.faults = [None, None, (307, {}, {"Location": ""})]
    assert "Added" in comment() and server.writes == ["POST", "POST"]
    server.faults = [(301, {}, {"Location": "/moved"})] * 6
    assert "redirects" in comment(code=2)
    server.faults = [None, None, (302, {}, {"Location": "/moved"}), (200, {}, {})]
    assert "nothing was written" in comment("Other news.", code=2)
    server.faults = [None] + [(200, [], {"Link": '</again>; rel="next"'})] * 100
    assert "pages" in comment(code=2)


@pytest.mark.parametrize("server", [GitHub], indirect=True)
def test_files(comment):
    for encoding in ("utf-8-sig", "utf-16"):
        assert "Passed" in comment(json.dumps(PASSED).encode(encoding), "--dry-run")
    for bad in ("", "{", b"caf\xe9 ", {"version": 2}, PASSED | {"findings": [{"severity": "@all"}]}):
        assert "error: " in comment(bad, code=2)


def test_the_tracking_issue(server, comment, project):
    ledger = entry(expires=day(3), owner="@desk") + entry(test="tests/test_fees.py::test_shelf", owner="@later")
    due = project.start(ledger).gate("report", "--format=json", f"--today={TODAY}").stdout
    nothing = {"version": 1, "tests": [{"test": "t", "status": "healed", "runs": 90, "failures": 1}]}
    server.post(server.issues, "stranger", f"{MARKER}\n\nforged")
    assert "no issue was opened" in comment(nothing, "--issue")
    assert "Opened" in comment(due, "--issue") and "up to date" in comment(due, "--issue")
    text = texts(server.issues)[1]
    assert TEST in text and "3 days left" in text and text.endswith("Owners: @desk") and "later" not in text
    assert "Closed" in comment(nothing, "--issue") and not server.issues[1]["open"]
    nothing["tests"][0]["status"] = "flaky"
    assert "Reopened" in comment(nothing, "--issue")
    assert [each["open"] for each in server.issues] == [True, True] and "1 of 90 runs" in texts(server.issues)[1]
