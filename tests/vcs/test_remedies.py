"""When the gate cannot tell it exits 2, and the command that it suggests mends the fault."""

import sys

import pytest

from tests.project import GUARDED, HARMLESS
from tests.vcs.support import FEES_PATH, NULL, clone, mend, publish, spans, touched


@pytest.fixture
def forked(repo):
    """`topic` and `main` have both moved, and both are pushed."""
    repo.commit(GUARDED)
    publish(repo, {"notes.txt": "later"})
    repo.land(HARMLESS)
    return repo


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--depth=1", "no target was found"),
        ("--single-branch", "no target was found"),
        ("--depth=1 --no-single-branch", "too shallow"),
    ],
)
def test_a_clone_that_lacks_the_trunk_or_the_history(forked, start, options, cause):
    copy = clone(forked, "--branch=topic", *options.split())
    message = copy.check("--warn-only", code=2)
    assert cause in message
    mend(copy, message)
    assert spans(copy.check(code=1)) == [(start, "worktree")]


def test_a_trunk_that_was_fetched_apart_at_depth_one(forked, start):
    copy = clone(forked, "--branch=topic", "--depth=1")
    copy.git("fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
    mend(copy, copy.check(code=2))
    assert spans(copy.check(code=1)) == [(start, "worktree")]


@pytest.mark.parametrize("base", ["main", "origin/main~1", "origin/HEAD", "HEAD~2", "refs/tags/v1", "v1", "COMMIT"])
def test_a_base_that_was_not_fetched(forked, start, base):
    forked.git("push", "-q", "origin", "main:refs/tags/v1")
    base = forked.git("rev-parse", "main") if base == "COMMIT" else base
    copy = clone(forked, "--branch=topic", "--depth=1", "--no-tags")
    message = copy.check("--base", base, code=2)
    assert f"the base {base} was not found" in message
    mend(copy, message)
    assert spans(copy.check("--base", base, code=1)) == [(start, "worktree")]


def test_a_shallow_clone_that_reaches_the_merge_base_is_enough(forked):
    copy = clone(forked, "--depth=1")
    copy.commit(GUARDED)
    assert touched(copy.check(code=1)) == [FEES_PATH]


def test_a_default_branch_with_an_unusual_name(repo):
    repo.git("-C", repo.origin, "branch", "-m", "main", "trunk")
    repo.git("branch", "-m", "main", "trunk")
    repo.git("fetch", "-q", "--prune")
    repo.git("update-ref", "--no-deref", "-d", "refs/remotes/origin/HEAD")  # a newer git's fetch sets it
    repo.commit(GUARDED)
    mend(repo, repo.check(code=2))
    assert touched(repo.check(code=1)) == [FEES_PATH]


def test_a_master_that_was_left_behind_is_not_the_target(repo, start):
    repo.git("branch", "-m", "main", "master")
    repo.git("-C", repo.origin, "branch", "-m", "main", "trunk")
    trunk = publish(repo, GUARDED, "trunk")
    repo.git("fetch", "-q", "--prune")
    repo.git("update-ref", "--no-deref", "-d", "refs/remotes/origin/HEAD")
    head = repo.commit(HARMLESS)
    assert spans(repo.check("--pre-push", "origin", stdin=f"HEAD {head} refs/heads/topic {NULL}\n")) == [(trunk, head)]
    mend(repo, repo.check(code=2))
    assert spans(repo.check()) == [(trunk, "worktree")]


def test_a_clone_of_one_branch_can_fetch_its_own_main(forked, start):
    copy = clone(forked, "--branch=topic", "--single-branch")
    copy.git("fetch", "-q", "origin", "main:main")
    assert spans(copy.check(code=1)) == [(start, "worktree")]


@pytest.mark.parametrize("flag", ["--base=--output=x", "--base=main..topic", "--base=HEAD:README.md", "--head=nope"])
def test_a_name_that_no_fetch_can_supply(repo, flag):
    message = repo.check(flag, code=2)
    assert "was not found" in message
    assert "git fetch" not in message
    mend(repo, message)
    assert repo.git("status", "--porcelain") == ""


def test_a_setting_that_names_nothing(repo):
    repo.git("config", "gate.base", "gone")
    assert "gate.base gone was not found" in repo.check(code=2)


def test_unrelated_history(repo):
    repo.git("checkout", "-q", "--orphan", "apart")
    repo.commit(GUARDED)
    assert "shares no history with origin/main" in repo.check(code=2)


@pytest.mark.parametrize("env", [{}, {"GIT_PYTHON_REFRESH": "quiet"}])
def test_git_is_missing(repo, tmp_path, env):
    assert "git was not found" in repo.check(code=2, env={"PATH": str(tmp_path), **env})


def test_outside_a_repository(project, tmp_path):
    assert "not in a git repository" in project.check(code=2, env={"GIT_CEILING_DIRECTORIES": str(tmp_path)})


def test_dubious_ownership_shows_gits_own_remedy(repo, tmp_path):
    repo.env |= {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": str(tmp_path / "config")}
    message = repo.check(code=2)
    assert "dubious ownership" in message
    assert f"git config --global --add safe.directory {repo.root}" in message
    repo.git("config", "--global", "--add", "safe.directory", repo.root)
    assert repo.check()["ok"]


def test_a_damaged_repository(repo):
    blob = repo.git("rev-parse", "HEAD:quarantine.toml")
    (repo.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert f"git object {blob} is missing" in repo.check("--head", "HEAD", code=2)


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
@pytest.mark.parametrize("line", ["check >/dev/full", "--version >/dev/full", "check --base=nope 2>/dev/full"])
def test_output_to_a_full_disk(repo, line):
    done = repo.run("sh", "-c", f'"$0" -m gate {line}', sys.executable, env={"PYTHONUNBUFFERED": ""})
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
