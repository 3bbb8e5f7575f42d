"""Several remotes: a fork that is behind its source, and remotes whose commits nobody has accepted."""

import pytest

from tests.project import FEES, GUARDED, HARMLESS, entry
from tests.vcs.support import FEES_PATH, NULL, spans, touched


def add_remote(repo, name, commit, branch="main"):
    """Another repository, with one branch at this commit."""
    path = repo.origin.with_name(f"{name}.git")
    repo.git("init", "-q", "--bare", "--template=", path)
    repo.git("remote", "add", name, path)
    repo.git("push", "-q", name, f"{commit}:refs/heads/{branch}")


def push(repo, remote, branch="topic", before=NULL, code=0):
    line = f"HEAD {repo.git('rev-parse', 'HEAD')} refs/heads/{branch} {before}\n"
    return repo.check("--pre-push", remote, stdin=line, code=code)


@pytest.mark.parametrize("branch", ["main", "master"])
def test_a_branch_from_upstream_answers_only_for_its_own_commits(repo, branch):
    add_remote(repo, "upstream", theirs := repo.commit(GUARDED), branch)
    mine = repo.commit(HARMLESS)
    assert spans(push(repo, "origin")) == [(theirs, mine)]
    assert spans(repo.check()) == [(theirs, "worktree")]
    repo.commit({FEES_PATH: FEES + "LIMIT = 3\n"})
    assert touched(push(repo, "origin", code=1)) == [FEES_PATH]


def test_a_branch_from_another_of_upstreams_trunks(repo, start):
    add_remote(repo, "upstream", start)
    repo.git("push", "-q", "upstream", f"{repo.commit(GUARDED)}:refs/heads/not-a-trunk")
    push(repo, "origin", code=1)
    repo.git("push", "-q", "upstream", "HEAD:refs/heads/release/1")
    push(repo, "origin")


def test_a_branch_from_origin_pushed_to_a_fork(repo, start):
    add_remote(repo, "fork", start)
    repo.git("reset", "-q", "--hard", theirs := repo.land(GUARDED))
    mine = repo.commit(HARMLESS)
    assert spans(push(repo, "fork")) == [(theirs, mine)]


@pytest.mark.parametrize(("own", "code"), [({"NOTES": "mine"}, 0), ({"quarantine.toml": entry(owner="fork")}, 1)])
def test_a_fork_keeps_its_own_terms(repo, own, code):
    add_remote(repo, "upstream", repo.commit(GUARDED))
    repo.land(own)
    push(repo, "origin", code=code)


def test_a_contributors_main_branch_excuses_nothing(repo):
    add_remote(repo, "contributor", repo.commit(GUARDED))
    repo.git("branch", "--set-upstream-to=contributor/main")
    push(repo, "origin", code=1)
    repo.check(code=1)


def test_a_forks_main_branch_excuses_nothing_upstream(repo, start):
    add_remote(repo, "upstream", start)
    repo.git("reset", "-q", "--hard", repo.land(GUARDED))
    push(repo, "upstream", code=1)


def test_a_push_to_a_trunk_answers_for_all_that_it_adds(repo, start):
    add_remote(repo, "upstream", repo.commit(GUARDED))
    push(repo, "origin", "main", start, code=1)


def test_a_fork_that_was_pushed_to_but_never_fetched(repo, start):
    add_remote(repo, "upstream", start)
    for ref in ("HEAD", "main"):
        repo.git("update-ref", "--no-deref", "-d", f"refs/remotes/origin/{ref}")
    repo.commit(GUARDED)
    repo.git("push", "-q", "origin", "HEAD:refs/heads/topic")
    assert spans(repo.check(code=1)) == [(start, "worktree")]
