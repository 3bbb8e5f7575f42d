"""`--pre-push`, given git's lines or pre-commit's variables."""

import pytest

from tests.project import GUARDED, HARMLESS
from tests.vcs.support import FEES_PATH, NULL, beside, clone, mend, on_disk, publish, spans, summary, touched


def line(after, branch, before=NULL):
    return f"HEAD@{{2 days ago}} {after} refs/heads/{branch} {before}\n"


def push(repo, *lines, remote="origin", code=0):
    return repo.check("--pre-push", remote, stdin="".join(lines), code=code)


def variables(branch, before=None, after=None):
    ends = {"PRE_COMMIT_FROM_REF": before, "PRE_COMMIT_TO_REF": after} if after else {}
    return ends | {
        "PRE_COMMIT": "1",
        "PRE_COMMIT_REMOTE_NAME": "origin",
        "PRE_COMMIT_LOCAL_BRANCH": "refs/heads/topic",
        "PRE_COMMIT_REMOTE_BRANCH": f"refs/heads/{branch}",
    }


def test_each_branch_is_judged_and_tags_and_deletions_are_not(repo, start):
    first, second = publish(repo, GUARDED, "release/1"), repo.commit(HARMLESS)
    before = on_disk(repo)
    report = push(
        repo,
        f"refs/tags/v1 {second} refs/tags/v1 {NULL}\n",
        line(NULL, "old", start),
        line(second, "release/1", first),
        line(second, "main", start),
        code=1,
    )
    assert spans(report) == [(first, second), (start, second)]
    assert touched(report) == [FEES_PATH]
    assert on_disk(repo) == before


def test_a_second_push_to_a_branch_gets_the_pull_requests_verdict(repo, start):
    first, second = publish(repo, GUARDED), repo.commit(HARMLESS)
    repo.git("switch", "-q", "main")
    assert spans(push(repo, line(second, "topic", first), code=1)) == [(start, second)]
    assert spans(push(repo, line(second, "topic", "1" * 40), remote=repo.origin, code=1)) == [(start, second)]


def test_a_forced_push_that_rewinds_a_trunk(repo, start):
    landed = repo.land(GUARDED)
    assert touched(push(repo, line(start, "main", landed), code=1)) == [FEES_PATH]


def test_empty_input_and_wrong_input(repo):
    assert spans(push(repo)) == []
    assert "not what git gives a pre-push hook" in push(repo, "library/fees.py\n", code=2)


def test_a_trunk_whose_remote_commit_is_unknown(repo):
    theirs = publish(clone(repo), HARMLESS, "main")
    ours = repo.commit(GUARDED)
    mend(repo, push(repo, line(ours, "main", theirs), code=2))
    assert spans(push(repo, line(ours, "main", theirs), code=1)) == [(theirs, ours)]


@pytest.mark.parametrize("branch", ["main", "trunk"])
def test_the_first_push_to_an_empty_remote_has_no_range(repo, branch):
    empty = beside(repo, "empty.git")
    empty.git("init", "-q", "--bare")
    repo.git("remote", "remove", "origin")
    repo.git("remote", "add", "origin", empty.root)
    repo.git("branch", "-M", "main", branch)
    head = repo.commit(GUARDED)
    report = push(repo, line(head, branch))
    assert spans(report) == [(None, head)]
    assert "only the ledger's own rules" in summary(report)


def test_the_first_push_of_main_may_follow_another_branch(repo, start):
    publish(repo, HARMLESS)
    for folder, ref in ((repo.origin, "refs/heads/main"), (repo.root, "refs/remotes/origin/main")):
        repo.git("-C", folder, "update-ref", "-d", ref)
    assert spans(push(repo, line(start, "main"))) == [(None, start)]


def test_a_new_trunk_is_not_its_own_target(repo, start):
    head = repo.commit(GUARDED)
    assert spans(push(repo, line(head, "release/2"), code=1)) == [(start, head)]
    repo.git("update-ref", "refs/remotes/origin/release/2", head)  # deleted on the remote, and not pruned
    assert spans(push(repo, line(head, "release/2"), code=1)) == [(start, head)]


@pytest.mark.parametrize("branch", ["develop", "release/2"])
def test_the_branch_that_gate_base_names_is_not_its_own_target(repo, start, branch):
    repo.git("switch", "-q", "-c", branch)
    repo.git("config", "gate.base", branch)
    first, second = repo.commit(GUARDED), repo.commit(HARMLESS)
    assert spans(push(repo, line(first, branch), code=1)) == [(start, first)]
    assert spans(push(repo, line(second, branch, first))) == [(first, second)]


def test_pre_commits_from_ref_does_not_blame_the_author_for_main(repo):
    pushed = publish(repo, HARMLESS)
    landed = repo.land(GUARDED)
    repo.git("merge", "-q", "--no-edit", "origin/main")
    head = repo.git("rev-parse", "HEAD")
    assert spans(repo.check("--pre-push", env=variables("topic", pushed, head))) == [(landed, head)]


def test_pre_commit_pushing_a_deletion_of_a_file_to_a_trunk(repo, start):
    head = repo.commit({FEES_PATH: None})
    report = repo.check("--pre-push", env=variables("main", start, head), code=1)
    assert (spans(report), touched(report)) == ([(start, head)], [FEES_PATH])


def test_pre_commit_sets_neither_end_on_a_root_push(repo, start):
    head = repo.commit(GUARDED)
    repo.git("switch", "-q", "main")
    assert spans(repo.check("--pre-push", env=variables("topic"), code=1)) == [(start, head)]
    repo.git("update-ref", "-d", "refs/remotes/origin/main")
    assert spans(repo.check("--pre-push", env=variables("main"))) == [(None, head)]


def test_pre_commit_run_by_hand_judges_the_branch(repo, start):
    head = repo.commit(GUARDED)
    assert spans(repo.check("--pre-push", env={"PRE_COMMIT": "1"}, code=1)) == [(start, head)]


def test_variables_of_an_outer_pre_commit_do_not_hide_gits_lines(repo, start):
    head = repo.commit(GUARDED)
    repo.git("switch", "-q", "main")
    report = repo.check("--pre-push", "origin", stdin=line(head, "topic"), env={"PRE_COMMIT": "1"}, code=1)
    assert spans(report) == [(start, head)]
