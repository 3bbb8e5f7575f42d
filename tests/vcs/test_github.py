"""GitHub's events, in checkouts made as actions/checkout makes them. The remote is a local bare repository."""

import json

import pytest

from tests.project import GUARDED, HARMLESS, entry
from tests.vcs.support import FEES_PATH, NULL, beside, clone, grow, on_disk, publish, spans, summary, touched


def checkout(repo, commit, branch=None):
    job = beside(repo, "job")
    job.git("init", "-q", "--template=")
    job.git("remote", "add", "origin", repo.origin.as_uri())
    job.git("fetch", "-q", "--no-tags", "--depth=1", "origin", f"+{commit}:refs/remotes/origin/{branch or 'pull'}")
    job.git("checkout", "-q", *(["-B", branch] if branch else []), commit)
    return job


def run(job, name, payload, sha, *flags, code=0):
    """Every run also shows that no file, ref or index changed."""
    event = job.root.with_name("event.json")
    event.write_text(payload if isinstance(payload, str) else json.dumps(payload))
    env = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(event), "GITHUB_SHA": sha}
    before = on_disk(job)
    report = job.check(*flags, env=env, code=code)
    assert on_disk(job) == before
    return report


def pushed(branch, before, after):
    return {"ref": f"refs/heads/{branch}", "before": before, "after": after, "repository": {"default_branch": "main"}}


def proposed(head, stale):
    return {"pull_request": {"head": {"sha": head}, "base": {"ref": "main", "sha": stale}}}


@pytest.mark.parametrize("checked_out", ["merge", "head"])
def test_a_pull_request_runs_from_the_first_parent_of_the_test_merge(repo, start, checked_out):
    head, landed = publish(repo, HARMLESS), repo.land(GUARDED)
    repo.git("switch", "-q", "--detach", "main")
    repo.git("merge", "-q", "--no-edit", head)
    repo.git("push", "-q", "origin", "HEAD:refs/pull/1/merge")
    merge = repo.git("rev-parse", "HEAD")
    job = checkout(repo, merge if checked_out == "merge" else head)
    report = run(job, "pull_request", proposed(head, start), merge)
    assert spans(report) == [(landed, merge)]
    assert "1 changed file," in summary(report)
    assert job.run("git", "cat-file", "-e", start).returncode, "fetched more than it needed"


def test_a_pull_request_whose_test_merge_is_gone(repo, start):
    head = publish(repo, GUARDED)
    repo.land(HARMLESS)
    report = run(checkout(repo, head), "pull_request", proposed(head, start), "1" * 40, code=1)
    assert spans(report) == [(start, head)]


def test_pull_request_target_judges_the_pull_request_and_not_the_checkout(repo, start):
    head = publish(repo, GUARDED)
    job = checkout(repo, start, "main")
    for flags in ([], ["--base", "main"]):
        assert spans(run(job, "pull_request_target", proposed(head, start), start, *flags, code=1)) == [(start, head)]


def test_a_merge_queue(repo, start):
    repo.commit(GUARDED)
    head = publish(repo, HARMLESS, "gh-readonly-queue/main/pr-1")
    report = run(
        checkout(repo, head), "merge_group", {"merge_group": {"base_sha": start, "head_sha": head}}, head, code=1
    )
    assert (spans(report), touched(report)) == ([(start, head)], [FEES_PATH])


@pytest.mark.parametrize("branch", ["main", "release/1"])
def test_a_push_to_a_trunk_runs_from_its_last_commit(repo, branch):
    before, after = repo.commit(GUARDED), publish(repo, HARMLESS, branch)
    assert spans(run(checkout(repo, after, branch), "push", pushed(branch, before, after), after)) == [(before, after)]


@pytest.mark.parametrize(("branch", "base"), [("main", "origin/main"), ("develop", "develop")])
def test_a_push_to_the_branch_that_base_names_is_not_measured_against_itself(repo, start, branch, base):
    after = publish(repo, GUARDED, branch)
    report = run(checkout(repo, after, branch), "push", pushed(branch, start, after), after, "--base", base, code=1)
    assert spans(report) == [(start, after)]


@pytest.mark.parametrize(("branch", "before"), [("topic", NULL), ("topic", "1" * 40), ("release/2", NULL)])
def test_a_new_or_forced_branch_runs_from_the_merge_base(repo, start, branch, before):
    repo.commit(GUARDED)
    after = publish(repo, HARMLESS, branch)
    job = checkout(repo, after, branch)
    assert spans(run(job, "push", pushed(branch, before, after), after, code=1)) == [(start, after)]


def test_history_is_deepened_as_far_as_the_nearest_trunk(repo):
    release = publish(repo, GUARDED, "release/1")
    grow(repo, "topic", 50)
    grow(repo, "main", 200)
    repo.git("push", "-q", "origin", "main")
    after = publish(repo, HARMLESS)
    assert spans(run(checkout(repo, after, "topic"), "push", pushed("topic", NULL, after), after)) == [(release, after)]


def test_a_full_clone_is_never_made_shallow(repo, start):
    after = publish(repo, GUARDED)
    job = clone(repo, "--branch=topic")
    repo.land(HARMLESS)
    assert spans(run(job, "push", pushed("topic", NULL, after), after, code=1)) == [(start, after)]
    assert job.git("rev-parse", "--is-shallow-repository") == "false"


def test_a_trunks_last_commit_is_gone_after_a_forced_push(repo, start):
    after = publish(repo, GUARDED, "main")
    job, event = checkout(repo, after, "main"), pushed("main", "1" * 40, after)
    assert "if a force push removed it, name the commit to compare with in --base" in run(
        job, "push", event, after, code=2
    )
    assert spans(run(job, "push", event, after, "--base", start, code=1)) == [(start, after)]


@pytest.mark.parametrize("base", ["v1", "HEAD~1", "origin/main~1"])
def test_base_beats_the_event_and_is_fetched(repo, start, base):
    head = publish(repo, GUARDED)
    repo.land(HARMLESS)
    repo.git("tag", "-a", "-m", "one", "v1", "main")
    repo.git("push", "-q", "origin", "v1")
    assert spans(run(checkout(repo, head), "schedule", {}, head, "--base", base, code=1)) == [(start, head)]


def test_a_base_older_than_all_history(repo):
    head = publish(repo, GUARDED)
    assert "HEAD~9 was not found" in run(checkout(repo, head), "schedule", {}, head, "--base", "HEAD~9", code=2)


def test_runs_without_a_range_say_so(repo, start):
    job = checkout(repo, start, "main")
    for name, payload in (("schedule", {}), ("workflow_dispatch", {}), ("push", pushed("main", NULL, start))):
        report = run(job, name, payload, start)
        assert spans(report) == [(None, start)]
        assert "has no range" in summary(report)
    report = run(job, "schedule", {}, start, "--today=2040-01-01", code=1)
    assert [finding["rule"] for finding in report["findings"]] == ["expired"]


def test_tags_and_deletions_are_passed_over(repo, start):
    for payload in (pushed("old", start, NULL), {"ref": "refs/tags/v1", "before": NULL, "after": start}):
        assert spans(run(repo, "push", payload, start)) == []


@pytest.mark.parametrize(
    ("name", "payload", "cause"),
    [("push", "{", "cannot read GitHub's event"), ("merge_group", "[]", "no commit id"), ("", "{}", "EVENT_NAME")],
)
def test_a_broken_event_never_passes(repo, start, name, payload, cause):
    assert cause in run(repo, name, payload, start, "--warn-only", code=2)


def test_a_remote_out_of_reach_needs_a_full_checkout(repo, start):
    after = publish(repo, GUARDED)
    shallow, full = checkout(repo, after, "topic"), clone(repo, "--branch=topic")
    repo.origin.rename(repo.origin.with_name("away"))
    event = pushed("topic", NULL, after)
    assert "fetch-depth: 0" in run(shallow, "push", event, after, code=2)
    assert spans(run(full, "push", event, after, code=1)) == [(start, after)]


def merged_into(repo, base, head):
    repo.git("switch", "-q", "--detach", base)
    repo.git("merge", "-q", "--no-ff", "--no-edit", head)
    repo.git("push", "-q", "origin", "HEAD:refs/pull/1/merge")
    return repo.git("rev-parse", "HEAD")


def test_a_retargeted_pull_request_is_held_to_the_loans_of_its_new_base(repo):
    old = repo.land({"quarantine.toml": ""})
    repo.git("reset", "-q", "--hard", old)
    head = publish(repo, GUARDED)
    repo.land({"quarantine.toml": entry()})
    merge = merged_into(repo, old, head)
    report = run(checkout(repo, merge), "pull_request", proposed(head, old), merge, code=1)
    assert (spans(report), touched(report)) == ([(old, head)], [FEES_PATH])


def test_a_retargeted_pull_request_answers_for_the_branch_that_it_was_stacked_on(repo, start):
    below, head = publish(repo, GUARDED, "below"), publish(repo, HARMLESS)
    merge = merged_into(repo, below, head)
    assert spans(run(checkout(repo, merge), "pull_request", proposed(head, below), merge, code=1)) == [(start, head)]


def test_a_retargeted_pull_request_is_not_blamed_for_its_new_base(repo, start):
    landed, head = publish(repo, GUARDED, "main"), publish(repo, HARMLESS)
    merge = merged_into(repo, start, head)
    assert spans(run(checkout(repo, merge), "pull_request", proposed(head, start), merge)) == [(landed, head)]


def test_with_the_remote_out_of_reach_the_event_must_vouch_for_the_test_merge(repo, start):
    head = publish(repo, HARMLESS)
    merge = merged_into(repo, start, head)
    job = checkout(repo, merge)
    job.git("fetch", "-q", "--depth=2", "origin", merge)
    repo.origin.rename(repo.origin.with_name("away"))
    assert spans(run(job, "pull_request", proposed(head, start), merge)) == [(start, merge)]
    retargeted = proposed(head, start) | {"changes": {"base": {"ref": {"from": "old"}}}}
    for event in (proposed(head, "1" * 40), retargeted):
        assert "cannot list the remote's branches" in run(job, "pull_request", event, merge, code=2)
