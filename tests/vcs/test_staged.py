"""`--staged`, and the kinds of index that git keeps."""

import pytest

from tests.project import FEES, FILES, GUARDED, HARMLESS, day, entry
from tests.vcs.support import FEES_PATH, on_disk, spans, summary, touched


def test_runs_from_head_to_the_index(repo):
    head = repo.commit(GUARDED)
    repo.write({FEES_PATH: FEES + "# more\n"})
    report = repo.check("--staged")
    assert spans(report) == [(head, "index")]
    assert "Nothing is staged." in summary(report)
    repo.git("add", "--all")
    repo.write(GUARDED | {"quarantine.toml": "not toml ["})
    assert touched(repo.check("--staged", code=1)) == [FEES_PATH]


def test_the_first_commit_of_a_repository(project):
    project.git("init", "-q")
    project.write(FILES | {"quarantine.toml": entry()}).git("add", "--all")
    for flags in (["--staged"], []):
        assert "8 changed files, an empty repository to" in summary(project.check("--warn-only", *flags))


def test_while_merging_only_what_differs_from_both_parents_counts(repo):
    repo.commit(HARMLESS)
    repo.land(GUARDED)
    repo.git("merge", "-q", "--no-commit", "origin/main")
    assert "0 changed files, both sides of the merge" in summary(repo.check("--staged"))
    repo.write({FEES_PATH: FEES + "# slipped in\n"}).git("add", "--all")
    assert touched(repo.check("--staged", code=1)) == [FEES_PATH]


def test_conflicts_are_refused_in_the_index_and_judged_on_disk(repo):
    repo.commit({FEES_PATH: FEES.replace("max(days, 0)", "days")})
    repo.land(GUARDED)
    assert repo.run("git", "merge", "origin/main").returncode == 1
    assert f"unmerged paths: {FEES_PATH}" in repo.check("--staged", code=2)
    assert touched(repo.check(code=1)) == [FEES_PATH]
    repo.write(GUARDED).git("add", "--all")
    assert touched(repo.check("--staged")) == []


@pytest.mark.parametrize("absolute", [True, False])
def test_reads_the_index_that_git_names(repo, absolute):
    # `git commit -a` and `git commit PATH` stage into a temporary index.
    env = {"GIT_INDEX_FILE": str(repo.root / ".git/next") if absolute else ".git/next"}
    repo.write(GUARDED).git("add", "--all", env=env)
    assert touched(repo.check("--staged", code=1, env=env, cwd="tests")) == [FEES_PATH]


@pytest.mark.parametrize(
    "setup",
    ["update-index --index-version 4", "update-index --split-index", "sparse-checkout set --sparse-index library"],
)
def test_every_kind_of_index_is_read_and_left_alone(repo, setup):
    repo.git(*setup.split())
    repo.write(GUARDED).git("add", FEES_PATH)
    (repo.root / "README.md").touch()  # makes `git status` want to refresh the index
    before = on_disk(repo)
    for flags in (["--staged"], []):
        report = repo.check(*flags, code=1)
        assert [finding["rule"] for finding in report["findings"]] == ["guard-touched"]
        assert "1 changed file," in summary(report)
    assert on_disk(repo) == before


def test_a_change_outside_the_sparse_checkout_counts(repo):
    repo.commit(GUARDED)
    repo.git("sparse-checkout", "set", "--sparse-index", "tests")
    assert not (repo.root / FEES_PATH).exists()
    assert touched(repo.check(code=1)) == [FEES_PATH]


SHELF = {"test": "tests/test_fees.py::test_shelf", "obligation": "A shelf is a capital.", "substitute": "a.Shelf::b"}


@pytest.mark.parametrize(
    ("before", "ours", "rules"),
    [
        ("", entry(), ["guard-touched"]),
        (entry(), "", []),
        (entry(guards=["README.md"], expires=day(-1)), entry(guards=["README.md"]), []),
    ],
    ids=["added", "released", "extended"],
)
def test_while_merging_the_ledger_keeps_what_each_parent_did(project, before, ours, rules):
    gap = "\n#\n#\n#\n\n"
    project.start(gap + before).commit({"quarantine.toml": gap + ours})
    project.land({"quarantine.toml": entry(**SHELF, guards=["pytest.ini"]) + gap + before})
    project.git("merge", "-q", "--no-commit", "origin/main")
    assert project.check("--staged")["findings"] == []
    project.write(GUARDED).git("add", "--all")
    assert [each["rule"] for each in project.check("--staged", code=len(rules))["findings"]] == rules


def test_while_merging_a_definition_that_one_parent_edited_is_not_touched(project):
    project.start(entry(guards=[f"{FEES_PATH}::late_fee"])).commit({FEES_PATH: FEES.replace("upper", "lower")})
    project.land(GUARDED)
    project.git("merge", "-q", "--no-commit", "origin/main")
    assert touched(project.check("--staged")) == []
    project.write({FEES_PATH: project.read(FEES_PATH).replace("30", "31")}).git("add", "--all")
    assert touched(project.check("--staged", code=1)) == [FEES_PATH]
