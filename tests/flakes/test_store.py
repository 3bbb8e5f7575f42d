"""The store in a git ref: sharing it, pruning it, and reading what anyone may have pushed."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gate.flakes import store
from gate.flakes.run import REF, Origin, laid_out
from tests.flakes.support import CI, report
from tests.project import BIN, ROOT, TEST, TODAY, day


def remote_tip(ci):
    return ci.project.git("ls-remote", "origin", REF).partition("\t")[0]


def files(ci):
    return ci.project.git("ls-tree", "-r", "--name-only", REF).split()


def committed(ci, *dates):
    """Put commits of those dates on main, after one more of the first."""
    for date in (dates[0], *dates):
        ci.project.git("commit", "-qm", "Work", "--allow-empty", env={"GIT_COMMITTER_DATE": f"{date}T12:00:00Z"})
    ci.project.git("push", "-q", "origin", "main")


def rewrite(ci, changes):
    """Push a store that someone made by hand from this clone's."""
    git, env = ci.project.git, {"GIT_INDEX_FILE": str(ci.project.root.with_name("index"))}
    git("read-tree", REF, env=env)
    for path, content in changes.items():
        if content is None:
            git("update-index", "--force-remove", path, env=env)
        else:
            blob = git("hash-object", "-w", "--stdin", stdin=content)
            git("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}", env=env)
    git("push", "-qf", "origin", git("commit-tree", "-m", "by hand", git("write-tree", env=env)) + f":{REF}")


def test_recording_twice_changes_nothing(ci):
    file = ci.file(report(test_late_fee="F"))
    assert ci.json("record", file, f"--today={TODAY}")["recorded"]
    tip = ci.project.git("rev-parse", REF)
    assert not ci.json("record", file, file, f"--today={day(1)}")["recorded"]
    assert ci.project.git("rev-parse", REF) == tip


def test_a_report_that_tells_its_time_is_one_run_whatever_at_says(ci):
    stamped = report(test_late_fee="F").replace("<testsuite ", '<testsuite timestamp="2031-03-09T10:00:00" ')
    assert [ci.record(xml=stamped)["recorded"] for _ in range(2)] == [True, False]


def test_recording_touches_only_its_ref(ci):
    ci.project.write({"notes.txt": "mine"}).git("add", "notes.txt")
    state = [("status", "--porcelain"), ("for-each-ref",), ("reflog", "--all")]
    before = [ci.project.git(*words).splitlines() for words in state]
    ci.record("--push", test_late_fee=".")
    assert [
        [line for line in ci.project.git(*words).splitlines() if not line.endswith(REF)] for words in state
    ] == before
    assert not (ci.project.root / ".git/FETCH_HEAD").exists()


@pytest.mark.parametrize("options", [(), ("--depth=1",), ("--filter=blob:none",)])
def test_a_clone_has_no_runs_until_it_fetches(ci, options):
    ci.project.git("-C", ci.project.origin, "config", "uploadpack.allowFilter", "true")
    ci.project.land({"README.md": "More.\n"})
    ci.record("--push", "--commit=main", test_late_fee="F")
    clone = ci.clone("clone", *options)
    shallow = clone.project.git("rev-parse", "--is-shallow-repository")
    assert "gate flakes --fetch" in clone.gate("flakes")
    assert clone.record("--push", test_late_fee=".")["pushed"]
    assert ci.flakes("--fetch")[TEST]["status"] == "flaky"
    assert clone.project.git("rev-parse", "--is-shallow-repository") == shallow


def test_sha256(project):
    ci = CI(project.start("", init=["--object-format=sha256"]))
    ci.series("F.", "--push")
    assert ci.clone("clone").flakes("--fetch")[TEST]["status"] == "flaky"


def test_twenty_jobs_that_push_at_once_lose_no_run(ci):
    file, clones = ci.file(report(test_late_fee=".")), [ci.clone(f"job{n}", "--depth=1") for n in range(20)]
    words = ["record", file, "--push", "--format=json", f"--today={TODAY}"]
    with ThreadPoolExecutor(20) as pool:
        jobs = [pool.submit(clone.project.gate, *words, f"--job={n}") for n, clone in enumerate(clones)]
    assert [json.loads(job.result().stdout)["pushed"] for job in jobs] == [True] * 20
    assert ci.runs("--fetch") == 20


def test_jobs_that_share_a_clone_lose_no_run(ci):
    words = [BIN / "gate", "record", ci.file(report(test_late_fee=".")), f"--today={TODAY}"]
    jobs = [subprocess.Popen([*words, f"--job={n}"], cwd=ci.project.root) for n in range(4)]
    assert [job.wait() for job in jobs] == [0] * 4 and ci.runs() == 4


def test_one_report_recorded_in_two_clones_on_two_days_is_one_run(ci):
    file, clone = ci.file(report(test_late_fee=".")), ci.clone("clone")
    clone.gate("record", file, f"--today={day(-1)}")
    ci.gate("record", file, "--push", f"--today={TODAY}")
    clone.gate("record", "--push", f"--today={TODAY}")
    assert ci.runs("--fetch") == 1


def test_old_runs_go_and_leave_no_history(ci):
    ci.record("--push", days_ago=91, test_old="F")
    ci.record("--push", days_ago=90, test_kept=".")
    stale = ci.clone("stale")
    assert stale.runs("--fetch") == 2
    assert ci.record("--push", days_ago=0, test_late_fee=".")["dropped"] == 1
    stale.gate("record", "--push", f"--today={TODAY}")
    assert ci.runs("--fetch") == stale.runs() == 2
    assert ci.project.git("rev-list", "--count", REF) == "1"
    assert {path.partition("/")[0] for path in files(ci)} == {str(day(-90)), str(TODAY), "version", "keep-days"}
    assert "more than 90 days old" in ci.record(days_ago=200, test_late_fee="F")["warnings"][0]
    ci.record("--keep-days=7", days_ago=0, test_late_fee=".")
    assert ci.runs() == 2


def test_a_fetch_keeps_what_the_remote_keeps(ci):
    ci.record("--push", "--keep-days=365", days_ago=300, test_late_fee=".")
    ci.record("--push", "--keep-days=365", days_ago=0, test_late_fee=".")
    clone = ci.clone("clone")
    assert clone.runs("--fetch", f"--today={TODAY}") == 2
    assert clone.runs("--days=30", f"--today={TODAY}") == clone.runs(f"--today={day(-1)}") == 1


def test_the_store_remembers_how_long_it_keeps_runs(ci):
    ci.record("--push", "--keep-days=365", days_ago=200, test_late_fee=".")
    offline = ci.clone("offline")
    offline.record("--keep-days=7", test_late_fee=".")
    assert offline.json("record", "--push", f"--today={TODAY}")["dropped"] == 0
    assert ci.clone("plain").record("--push", test_late_fee=".")["dropped"] == 0
    ci.record(days_ago=300, test_late_fee="F")
    assert ci.runs("--fetch", f"--today={TODAY}") == 4
    said = ci.gate("record", "--push", "--keep-days=30", f"--today={TODAY}")
    assert "dropped 2 runs more than 30 days old" in said
    assert "dropped 1 run " in offline.json("flakes", "--fetch", f"--today={TODAY}")["warnings"][0]
    assert offline.record("--push", days_ago=40, test_late_fee=".")["dropped"] == 1


@pytest.mark.parametrize("ahead", [2, 60, 4000])
def test_a_job_with_a_wrong_clock_drops_nothing(ci, ahead):
    committed(ci, TODAY, day(ahead))
    for days_ago in (90, 0):
        ci.record("--push", days_ago=days_ago, test_late_fee=".")
    wrong = ci.clone("wrong")
    for later in (ahead, ahead + 1):
        assert wrong.record("--push", f"--today={day(later)}", days_ago=-later, test_late_fee=".")["dropped"] == 0
    assert ci.record("--push", days_ago=0, test_late_fee=".")["dropped"] == 0
    assert ci.clone("fresh").runs("--fetch") == 5


def test_a_store_of_version_1_keeps_every_run_until_it_is_told(ci):
    committed(ci, day(300))
    ci.project.git("fast-import", "--quiet", stdin=(ROOT / "tests/flakes/version1.fast-import").read_text())
    ci.project.git("push", "-q", "origin", REF)
    clone, later = ci.clone("clone"), f"--today={day(300)}"
    clone.record(later, days_ago=-300, test_late_fee=".")
    assert clone.json("record", "--push", later)["pushed"] and ci.runs("--fetch") == 5
    assert ci.project.git("show", f"{REF}:version") == "2"
    assert clone.json("record", "--push", "--keep-days=90", later)["dropped"] == 4


def test_unknown_files_are_passed_on_and_a_damaged_setting_drops_nothing(ci):
    ci.record(days_ago=200, test_late_fee=".")
    unknown = {"notes/a b": "one", 'é "q"\n': "two", f"{day(-200)}/extra.json": "three"}
    rewrite(ci, unknown | {"keep-days": "a year"})
    clone = ci.clone("clone")
    assert clone.record("--push", test_late_fee=".")["pushed"] and clone.runs() == 2
    assert {path: clone.project.git("show", f"{REF}:{path}") for path in unknown} == unknown


def test_a_failed_fetch_does_not_cost_the_run(ci):
    assert "cannot fetch" in ci.record("--fetch", "--remote=nowhere", code=2, test_late_fee=".")
    assert ci.runs() == 1


@pytest.mark.parametrize("options", [(), ("--depth=1",)])
def test_a_push_sends_only_the_new_run(ci, options):
    for days_ago in (3, 2, 1):
        ci.record("--push", days_ago=days_ago, test_late_fee=".")
    ci.project.git("-C", ci.project.origin, "config", "receive.unpackLimit", "1")
    ci.clone("clone", *options).record("--push", test_late_fee="F")
    (pack,) = (ci.project.origin / "objects/pack").glob("*.pack")
    # The commit, two trees and the run, and at most a base for each delta.
    assert 4 <= int.from_bytes(pack.read_bytes()[8:12], "big") <= 7


def stored_keys(runs_keys):
    """How many keys the store's files hold for those runs."""
    runs = []
    for keys in runs_keys:
        runs.append(laid_out(Origin(None), dict.fromkeys(keys, "."), {}, runs))
        assert sorted(runs[-1].ran()) == sorted(keys)
    return sum(len(run.extra) for run in runs) + sum(len(each.keys) for each in {run.roster for run in runs})


@pytest.mark.parametrize("lasting", [1, 2, 5])
def test_ids_that_keep_changing_cost_no_more_than_they_take_to_list(lasting):
    runs = [[*map(str, range(200)), *(f"{run // lasting}-{n}" for n in range(200))] for run in range(60)]
    assert stored_keys(runs) <= 400 * 60


def test_shuffled_shards_come_to_share_a_roster():
    chance, keys = random.Random(1), list(map(str, range(2000)))
    runs = [chance.sample(keys, 500) for _ in range(60)]
    assert stored_keys(runs) - stored_keys(runs[:30]) <= 30 * 100


def test_runs_share_their_list_of_tests(ci):
    tests = {f"test_{n}": "." for n in range(300)}
    for added in range(3):
        ci.record(**tests, **{f"test_new_{added}": "F"})
    assert sum(path.endswith(".tests") for path in files(ci)) == 1
    assert {test: seen["runs"] for test, seen in ci.flakes().items()} == {
        f"tests/test_fees.py::test_new_{added}": 1 for added in range(3)
    }


def test_a_refused_push_is_a_warning(ci):
    hook = ci.project.origin / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho 'read-only token' >&2\nexit 1\n")
    hook.chmod(0o755)
    done = ci.record("--push", test_late_fee=".")
    assert not done["pushed"] and "read-only token" in done["warnings"][0] and ci.runs() == 1


@pytest.mark.parametrize(("forge", "remedy"), [("GITLAB_CI", "Allow Git push"), ("GITHUB_ACTIONS", "contents: write")])
def test_a_projects_own_job_fails_if_it_shares_nothing(ci, forge, remedy):
    hook = ci.project.origin / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert remedy in ci.record("--push", env={forge: "true"}, code=2, test_late_fee=".") and ci.runs() == 1
    ci.project.commit({"quarantine.toml": "version = 1\n"})
    tests = "sh", "-c", 'echo \'<testsuite><testcase classname="a" name="b"/></testsuite>\' > ../out.xml'
    done = ci.project.gate("run", "--record", "--push", "--junit=../out.xml", "--", *tests, env={forge: "true"}, code=2)
    assert remedy in done.stderr


def test_on_github_git_is_given_the_token(ci):
    hook = ci.project.origin / "hooks/pre-receive"  # A local push drops git's own variables, but not the values.
    hook.write_text('#!/bin/sh\nenv | grep -q "^GIT_CONFIG_VALUE_.*basic eC1hY2Nlc3MtdG9rZW46dA=="\n')
    hook.chmod(0o755)
    assert ci.record("--push", env={"GITHUB_ACTIONS": "true", "GATE_GITHUB_TOKEN": "t"}, test_late_fee=".")["pushed"]


def test_a_forks_job_does_not_push_and_its_main_is_no_trunk(ci):
    repos = {"head": {"repo": {"full_name": "fork/library"}}, "base": {"repo": {"full_name": "team/library"}}}
    event = ci.file(json.dumps({"pull_request": repos}), "event.json")
    env = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": str(event)}
    done = ci.record("--push", "--branch=main", env=env, test_late_fee=".")
    assert (done["pushed"], done["trunk"], remote_tip(ci)) == (False, False, "")
    assert "a fork's job cannot push" in done["warnings"][0]


def test_the_pre_push_hook_does_not_run(ci):
    hook = ci.project.root / ".git/hooks/pre-push"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert ci.record("--push", test_late_fee=".")["pushed"]


@pytest.mark.parametrize("remote", ["nowhere", "--upload-pack=touch ran"])
def test_a_remote_that_cannot_be_read_is_an_error_and_the_run_is_kept(ci, remote):
    assert "cannot fetch the recorded runs" in ci.record("--push", f"--remote={remote}", code=2, test_late_fee=".")
    assert ci.runs() == 1 and not (ci.project.root / "ran").exists()


@pytest.mark.parametrize(
    ("version", "said"), [("3\n", "has format version 3"), ("one\n", "is not a store"), (None, "is not a store")]
)
def test_another_format_is_an_error_and_is_never_overwritten(ci, version, said):
    ci.record(test_late_fee=".")
    rewrite(ci, {"version": version})
    theirs = remote_tip(ci)
    assert said in ci.record("--push", code=2, test_late_fee="F")
    assert said in ci.gate("flakes", "--fetch", code=2)
    assert remote_tip(ci) == theirs != ci.project.git("rev-parse", REF)
    ci.project.git("update-ref", REF, theirs)
    assert said in ci.record(code=2, test_late_fee="F") and said in ci.gate("flakes", code=2)
    assert ci.project.git("rev-parse", REF) == theirs


def test_damaged_runs_are_left_out(ci):
    ci.record(test_late_fee="F")
    path = next(path for path in files(ci) if path.endswith(".run"))
    sound = json.loads(ci.project.git("show", f"{REF}:{path}"))
    wrong = [None, 1.5, -1, 10**30, "x" * 501, [[]], {"a": 1}]
    texts = [json.dumps(sound | {key: value}) for key in sound if key != "trunk" for value in wrong]
    texts += ["", "[]", "[" * 100_000, json.dumps(sound | {"outcomes": "FF"}), json.dumps(sound | {"at": "2031-03-09"})]
    texts += [json.dumps(sound | {"commit": "--output=x"}), json.dumps(sound | {"roster": "../version"})]
    rewrite(ci, {f"{day(-1)}/{n:020}.run": text for n, text in enumerate(texts)} | {"notes/a b": "?"})
    found = ci.json("flakes", "--fetch")
    assert found["runs"] == 1 and f"left out {len(texts)} damaged" in found["warnings"][0]
    assert ci.record("--push", test_late_fee=".")["pushed"]


def test_limits(ci, monkeypatch):
    for days_ago in (3, 2, 1):
        ci.record(days_ago=days_ago, test_late_fee=".")
    monkeypatch.setattr(store, "MAX_READ_BYTES", 10)
    found = ci.json("flakes")
    assert found["runs"] == 1 and "left out 2 older runs" in found["warnings"][0]
    monkeypatch.setattr(store, "MAX_FILES", 11)
    assert ci.record(days_ago=0, test_late_fee=".")["dropped"] == 2
    assert {path.partition("/")[0] for path in files(ci)} == {str(day(-1)), str(TODAY), "version", "keep-days"}
    monkeypatch.setattr(store, "MAX_FILES", 5)
    assert "past the limit of 5 files" in ci.gate("flakes", code=2)
