"""Changed paths: nothing in a name, a setting or a layout may hide one."""

import os
import sys

import pytest

from tests.project import FEES, GUARDED, HARMLESS, Project, entry
from tests.vcs.support import FEES_PATH, beside, clone, publish, spans, summary, touched

ODD = ["a b", "line\nbreak", "cr\r", "tab\t", 'quo"te', "back\\slash", "-dash", "naïve", "*", ":(top)x", " edge "]
if sys.platform == "linux":  # other file systems refuse it
    ODD.append(os.fsdecode(b"latin\xe9"))


def each_stage(repo):
    """The paths that are stopped on disk, then staged, then committed."""
    yield touched(repo.check(code=1))
    repo.git("add", "--all")
    yield touched(repo.check("--staged", code=1))
    repo.git("commit", "-q", "-m", "edit")
    yield touched(repo.check("--head", "HEAD", code=1))


def test_odd_names(project):
    old, new = ([f"data/{age}/{name}" for name in ODD] for age in ("old", "new"))
    project.start(entry(guards=["data/"]), dict.fromkeys(old, "before"))
    project.write(dict.fromkeys(old + new, "after"))
    assert list(each_stage(project)) == [sorted(old + new)] * 3


def test_every_kind_of_edit(project):
    kinds = ["deleted", "mode", "moved-out", "now-folder", "now-link"]
    files = {f"data/{name}": name for name in [*kinds, "same"]}
    project.start(entry(guards=["data/"]), files | {"outside": "outside", ".gitignore": "*.log\n"})
    data = project.root / "data"
    project.write({"data/deleted": None, "data/now-folder": None, "data/now-link": None, "data/ignored.log": ""})
    project.write({"data/now-folder/file": "inside", "data/same": "same"})
    (data / "mode").chmod(0o755)
    (data / "moved-out").rename(project.root / "moved")
    (project.root / "outside").rename(data / "moved-in")
    (data / "now-link").symlink_to("nowhere")
    expected = sorted(f"data/{name}" for name in [*kinds, "moved-in", "now-folder/file"])
    assert list(each_stage(project)) == [expected] * 3


def test_settings_hide_nothing(project):
    project.start(entry(guards=["library/"]))
    for setting in (
        "diff.relative=true diff.renames=copies diff.external=false color.ui=always "
        "status.showUntrackedFiles=no status.branch=true status.renames=copies core.abbrev=4"
    ).split():
        project.git("config", *setting.split("="))
    project.write(GUARDED | {"library/new.py": "x = 1\n"})
    assert touched(project.check(code=1, cwd="tests")) == [FEES_PATH, "library/new.py"]


def test_converted_line_ends_are_no_change(repo):
    repo.git("config", "core.autocrlf", "true")
    repo.write({FEES_PATH: FEES.replace("\n", "\r\n")})
    assert "0 changed files" in summary(repo.check())


def test_a_file_that_is_untracked_again_but_unchanged(repo):
    repo.git("rm", "-q", "--cached", FEES_PATH)
    assert "0 changed files" in summary(repo.check())


def test_a_submodule_bump_counts_even_when_it_is_ignored(project):
    inner = Project(project.root / "vendor")
    inner.git("init", "-q")
    first = inner.commit({"lib.c": "one"})
    modules = '[submodule "vendor"]\n\tpath = vendor\n\turl = ./vendor\n'
    project.start(entry(guards=["vendor/lib.c"]), {".gitmodules": modules})
    project.land({".gitmodules": modules + "\tignore = all\n"})
    project.git("merge", "-q", "main")
    project.git("config", "diff.ignoreSubmodules", "all")
    inner.write({"stray.o": ""})
    assert "0 changed files" in summary(project.check())
    second = inner.commit({"lib.c": "two"})
    assert touched(project.check(code=1)) == ["vendor"]
    project.git("update-index", "--cacheinfo", f"160000,{second},vendor")
    assert touched(project.check("--staged", code=1)) == ["vendor"]
    project.git("commit", "-q", "--allow-empty", "-m", "bump")
    assert touched(project.check("--head", "HEAD", code=1)) == ["vendor"]
    inner.git("checkout", "-q", first)
    assert "0 changed files" in summary(project.check())


def test_sha256(project):
    project.start(init=["--object-format=sha256"]).write(GUARDED)
    assert list(each_stage(project)) == [[FEES_PATH]] * 3
    base, head, null = *project.git("rev-parse", "main", "topic").split(), "0" * 64
    lines = f"refs/heads/topic {head} refs/heads/topic {null}\n(delete) {null} refs/heads/old {base}\n"
    assert spans(project.check("--pre-push", stdin=lines, code=1)) == [(base, head)]


def test_reftable(project):
    if project.run("git", "init", "--ref-format=reftable", "../probe").returncode:
        pytest.skip("reftable needs git 2.45")
    project.start(init=["--ref-format=reftable"]).commit(GUARDED)
    assert touched(project.check(code=1)) == [FEES_PATH]


def test_a_linked_worktree(repo):
    linked = beside(repo, "linked")
    repo.land(GUARDED)
    repo.git("worktree", "add", "-q", "-b", "other", linked.root)
    linked.commit(HARMLESS)
    linked.git("merge", "-q", "--no-commit", "origin/main")
    hook = {"GIT_DIR": linked.git("rev-parse", "--absolute-git-dir")}
    assert "0 changed files, both sides" in summary(linked.check("--staged", env=hook, cwd="tests"))
    linked.write({FEES_PATH: FEES + "# edit\n"})
    for env in ({}, hook):
        report = linked.check(code=1, env=env, cwd="tests")
        assert touched(report) == [FEES_PATH]
        assert "2 changed files" in summary(report)


@pytest.mark.parametrize("kind", ["--bare", "--filter=tree:0"])
def test_a_bare_or_partial_clone(repo, kind):
    repo.git("-C", repo.origin, "config", "uploadpack.allowFilter", "true")
    publish(repo, GUARDED)
    assert touched(clone(repo, kind).check("--head", "topic", code=1)) == [FEES_PATH]
