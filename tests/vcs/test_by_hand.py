"""`gate check` and `--head`: which target, and which two ends."""

from tests.project import FEES, GUARDED, HARMLESS
from tests.vcs.support import FEES_PATH, TRUNKS, publish, spans, summary, touched


def test_runs_from_the_merge_base_to_the_working_tree(repo, start):
    repo.land(GUARDED)
    repo.commit(HARMLESS)
    repo.write({"untracked.txt": "new"})
    report = repo.check()
    assert spans(report) == [(start, "worktree")]
    assert f"2 changed files, the merge base with origin/main ({start[:7]}) to the working tree" in summary(report)
    repo.write({FEES_PATH: FEES + "# unstaged\n"})
    assert touched(repo.check(code=1, cwd="tests")) == [FEES_PATH]


def test_a_commit_that_the_working_tree_undoes_is_no_change(repo, start):
    commit = repo.commit(GUARDED)
    repo.write({FEES_PATH: FEES})
    assert "0 changed files" in summary(repo.check())
    assert spans(repo.check("--head", "HEAD", code=1)) == [(start, commit)]


def test_head_is_read_from_its_commit_and_not_from_the_checkout(repo):
    repo.commit(GUARDED)
    repo.git("switch", "-q", "main")
    repo.write({"quarantine.toml": "not toml ["})
    assert touched(repo.check("--head", "topic", code=1)) == [FEES_PATH]


def test_unpushed_commits_on_main_are_judged(repo):
    repo.git("switch", "-q", "main")
    repo.commit(GUARDED)
    assert touched(repo.check(code=1)) == [FEES_PATH]


def test_base_beats_the_setting_which_beats_the_trunk(repo, start):
    parent = repo.commit(GUARDED)
    repo.git("branch", "parent")
    repo.git("config", "gate.base", "parent")
    assert spans(repo.check()) == [(parent, "worktree")]
    assert spans(repo.check("--base", "main", code=1)) == [(start, "worktree")]


def test_a_tag_never_stands_in_for_the_branch_of_its_name(repo):
    repo.commit(GUARDED)
    repo.git("tag", "main")
    repo.git("tag", "origin/main")
    for flags in ([], ["--base", "main"], ["--base", "origin/main~0"]):
        assert touched(repo.check(*flags, code=1)) == [FEES_PATH]


def test_an_annotated_tag_can_be_the_base(repo, start):
    repo.git("tag", "-a", "-m", "one", "v1")
    assert spans(repo.check("--base", "v1")) == [(start, "worktree")]


def test_the_remotes_default_branch_comes_before_main(repo):
    develop = publish(repo, GUARDED, "develop")
    repo.git("remote", "set-head", "origin", "develop")
    assert spans(repo.check()) == [(develop, "worktree")]


def test_the_usual_names_stand_in_for_a_default_branch(repo, start):
    repo.commit(GUARDED)
    repo.git("update-ref", "refs/remotes/origin/master", start)
    repo.git("branch", "master", start)
    repo.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/pruned")
    for ref in ("remotes/origin/main", "remotes/origin/master", "heads/main", "heads/master"):
        assert f", {ref.partition('/')[2]} ({start[:7]}) to" in summary(repo.check(code=1))
        repo.git("update-ref", "-d", f"refs/{ref}")


def test_the_remote_need_not_be_called_origin(repo):
    repo.git("remote", "rename", "origin", "upstream")
    assert "upstream/main" in summary(repo.check())


def test_the_nearest_trunk_is_the_target(repo, start):
    release = publish(repo, GUARDED, "release/1")
    publish(repo, HARMLESS, "not-a-trunk")
    assert spans(repo.check()) == [(release, "worktree")]
    assert "origin/main" in summary(repo.check("--head", start))


def test_a_change_cannot_name_its_own_trunk(repo):
    publish(repo, GUARDED | {"quarantine.toml": TRUNKS.replace("release/*", "*")})
    assert touched(repo.check(code=1)) == [FEES_PATH]


def test_a_merged_trunk_is_not_blamed_on_the_branch(repo):
    repo.commit(HARMLESS)
    landed = repo.land(GUARDED)
    repo.git("merge", "-q", "--no-commit", "origin/main")
    assert spans(repo.check()) == [(landed, "worktree")]
    repo.commit()
    assert "1 changed file," in summary(repo.check())


def test_a_replacement_ref_does_not_hide_a_commit(repo, start):
    commit = repo.commit(GUARDED)
    repo.git("replace", commit, start)
    assert touched(repo.check("--head", commit, code=1)) == [FEES_PATH]
