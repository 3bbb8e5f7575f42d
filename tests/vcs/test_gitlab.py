"""GitLab's pipelines, in shallow checkouts made as its runner makes them. The remote is a local bare repository."""

import json

import pytest

from tests.project import GUARDED, HARMLESS, TODAY, entry
from tests.vcs.support import FEES_PATH, NULL, beside, grow, on_disk, publish, spans, summary, touched

README_LOAN = {"quarantine.toml": entry(guards=["README.md"])}


def checkout(repo, commit, origin=None):
    job = beside(repo, "job")
    job.git("init", "-q", "--template=")
    job.git("remote", "add", "origin", (origin or repo.origin).as_uri())
    job.git("fetch", "-q", "--no-tags", "--depth=1", "origin", f"+{commit}:refs/pipelines/1")
    job.git("checkout", "-q", commit)
    job.env |= {"CI": "true", "GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "main", "CI_COMMIT_SHA": commit}
    return job


def run(job, env, *flags, code=0):
    before = on_disk(job)
    report = job.check(*flags, env=env, code=code)
    assert on_disk(job) == before
    return report


def pushed(branch, before, source="push"):
    return {"CI_PIPELINE_SOURCE": source, "CI_COMMIT_BRANCH": branch, "CI_COMMIT_BEFORE_SHA": before}


def proposed(kind="detached", **more):
    request = {"IID": "1", "TARGET_BRANCH_NAME": "main", "EVENT_TYPE": kind, **more}
    return {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_COMMIT_BEFORE_SHA": NULL} | {
        f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()
    }


def merged(repo, onto, head):
    repo.git("switch", "-q", "--detach", onto)
    repo.git("merge", "-q", "--no-ff", "--no-edit", head)
    repo.git("push", "-q", "--force", "origin", "HEAD:refs/merge-requests/1/merge")
    merge = repo.git("rev-parse", "HEAD")
    repo.git("switch", "-q", "topic")
    return merge


def test_a_push_to_main_answers_for_every_commit(repo, start):
    repo.commit(GUARDED)
    head = publish(repo, HARMLESS, "main")
    job = checkout(repo, head)
    for source, flags in (("push", []), ("push", ["--base=main"]), ("parent_pipeline", [])):
        assert spans(run(job, pushed("main", start, source), *flags, code=1)) == [(start, head)]


@pytest.mark.parametrize(("branch", "source"), [("topic", "push"), ("release/1", "push"), ("topic", "web")])
def test_a_new_branch_runs_from_the_merge_base(repo, start, branch, source):
    head = publish(repo, GUARDED, branch)
    repo.land(HARMLESS)
    assert spans(run(checkout(repo, head), pushed(branch, NULL, source), code=1)) == [(start, head)]


def test_a_force_push(repo, start):
    old = publish(repo, HARMLESS, "main")
    repo.git("reset", "-q", "--hard", start)
    head = publish(repo, GUARDED, "main")
    job = checkout(repo, head)
    assert spans(run(job, pushed("main", old), code=1)) == [(old, head)]
    message = run(job, pushed("main", "1" * 40), code=2)
    assert "force push" in message and "--base" in message and "contents: read" not in message


def test_a_force_push_to_a_branch_needs_no_old_commit(repo, start):
    head = publish(repo, GUARDED)
    assert spans(run(checkout(repo, head), pushed("topic", "1" * 40), code=1)) == [(start, head)]


def test_pipelines_with_no_change_to_judge(repo, start):
    job = checkout(repo, start)
    assert "a scheduled pipeline has no range" in summary(run(job, pushed("main", NULL, "schedule")))
    assert "the first push of main has no range" in summary(run(job, pushed("main", NULL)))
    assert run(job, {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_TAG": "v1"})["ranges"] == []


def test_missing_variables_are_no_pass(repo, start):
    job = checkout(repo, start)
    assert "CI_PIPELINE_SOURCE" in run(job, {}, code=2)
    assert "CI_COMMIT_BEFORE_SHA" in run(job, pushed("main", "--upload-pack=x"), code=2)
    assert "gone was not found" in run(job, proposed(TARGET_BRANCH_NAME="gone"), code=2)


def test_a_detached_pipeline_sees_a_loan_taken_since(repo, start):
    repo.commit(HARMLESS)
    grow(repo, "topic", 50)
    head = publish(repo, {})
    repo.land(README_LOAN | GUARDED)
    report = run(checkout(repo, head), proposed(DIFF_BASE_SHA=start, TARGET_BRANCH_SHA=""), code=1)
    assert (spans(report), touched(report)) == ([(start, head)], ["README.md"])


def test_a_merged_result_is_not_blamed_for_the_target_until_a_loan_is_taken(repo):
    head, landed = publish(repo, HARMLESS), repo.land(GUARDED)
    merge = merged(repo, landed, head)
    job, env = checkout(repo, merge), proposed("merged_result", SOURCE_BRANCH_SHA=head, TARGET_BRANCH_SHA=landed)
    assert spans(run(job, env)) == [(landed, merge)]
    repo.land(README_LOAN)
    assert touched(run(job, env, code=1)) == ["README.md"]


def test_a_train_holds_a_change_to_the_loans_ahead_of_it(repo, start):
    ahead = merged(repo, start, publish(repo, README_LOAN | GUARDED, "ahead"))
    repo.git("reset", "-q", "--hard", start)
    head = publish(repo, HARMLESS)
    merge = merged(repo, ahead, head)
    report = run(
        checkout(repo, merge), proposed("merge_train", SOURCE_BRANCH_SHA=head, TARGET_BRANCH_SHA=ahead), code=1
    )
    assert (spans(report), touched(report)) == ([(ahead, merge)], ["README.md"])


def test_a_fast_forward_train_answers_for_every_commit(repo, start):
    repo.commit(GUARDED)
    head = publish(repo, HARMLESS)
    env = proposed("merge_train", SOURCE_BRANCH_SHA=head, TARGET_BRANCH_SHA=start)
    assert touched(run(checkout(repo, head), env, code=1)) == [FEES_PATH]


def test_a_fork_is_held_to_the_target_projects_branch(repo):
    head, fork = repo.commit(GUARDED), repo.origin.with_name("fork.git")
    repo.git("init", "-q", "--bare", "-b", "main", fork)
    repo.git("push", "-q", fork, "HEAD:refs/heads/main")
    repo.git("push", "-q", "origin", "HEAD:refs/merge-requests/1/head")
    repo.land(HARMLESS)
    env = proposed(PROJECT_ID="1", PROJECT_URL=repo.origin.as_uri().removesuffix(".git")) | {"CI_PROJECT_ID": "2"}
    assert touched(run(checkout(repo, head, fork), env, code=1)) == [FEES_PATH]


def test_the_override_label(repo):
    job = checkout(repo, publish(repo, GUARDED))
    report = run(job, proposed(LABELS="bug,quarantine-override"))
    assert (report["ok"], report["blocked"]) == (False, False)
    run(job, proposed(LABELS="no-quarantine-override,quarantine-override-2"), code=1)
    run(job, proposed(LABELS="quarantine-override", TARGET_BRANCH_NAME="gone"), code=2)


def test_code_quality(repo):
    repo.land({"quarantine.toml": entry(guards=[FEES_PATH, "README.md"])})
    job = checkout(repo, publish(repo, GUARDED | HARMLESS))
    done = job.gate("check", "--format=gitlab", f"--today={TODAY}", env=proposed(), code=1)
    readme, fees = json.loads(done.stdout)
    assert (fees["check_name"], fees["severity"]) == ("guard-touched", "blocker")
    assert fees["location"] == {"path": FEES_PATH, "lines": {"begin": 6}}
    assert "An overdue book costs" in fees["description"] and "error[guard-touched]" in done.stderr
    assert readme["fingerprint"] != fees["fingerprint"]
    (untold,) = json.loads(job.gate("check", "--format=gitlab", code=2).stdout)
    assert (untold["check_name"], untold["severity"]) == ("could-not-tell", "blocker")
