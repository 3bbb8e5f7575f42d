import json
import sys

import pytest

from tests.loans.flakes import CAUSES, CULPRIT, FILE, counted, entries, lay, recorded, replay, row, source
from tests.project import BIN, SUBSTITUTE, TEST, TODAY, entry
from tests.results.support import SAMPLES

STEADY = recorded("nondeterministic")


def seen(project, *args, **options):
    report = json.loads(replay(project, "--format=json", *args, **options).stdout)
    return [(each["verdict"], each["failures"], each["runs"]) for each in report["replays"]]


def report(project, *flags):
    project.run(BIN / "pytest", "-p", "no:randomly", FILE, "--junitxml=out/junit.xml", *flags)
    return "out/junit.xml"


@pytest.mark.parametrize("cause", CAUSES)
def test_half_of_the_runs_are_under_the_cause(project, cause):
    files, ledger = CAUSES[cause]
    assert seen(lay(project, ledger, files), "--runs=2", "--seed=7") == [("still flakes", 1, 2)]


def test_a_file_that_the_next_process_reads_as_it_imports(project):
    files = source("assert not LOCKED", "open('lock', 'w').close()")
    files[FILE] += "LOCKED = os.path.exists('lock')\n"
    assert seen(lay(project, CAUSES["external-state"][1], files), "--runs=8") == [("still flakes", 4, 8)]


def test_new_seeds_reach_what_is_drawn_at_import(project):
    (met := project.root.with_name("met")).mkdir()
    files, ledger = CAUSES["random"]
    files = files | source("open(os.path.join(MET, str(DRAWN)), 'w').close()")
    files[FILE] += f"MET, DRAWN = {str(met)!r}, random.random()\n"
    replay(lay(project, ledger, files), "--runs=12", "--seed=7")
    assert len(list(met.iterdir())) >= 7  # The recorded seed, and six new ones.


def test_a_culprit_that_is_skipped_in_its_own_process_shows_nothing(project):
    lay(project, CAUSES["external-state"][1], source(other="__import__('pytest').skip('no disk')"))
    assert "has to run first, and is skipped here" in replay(project, "--runs=2", code=2).stderr


def test_a_cause_that_also_takes_its_hash_seed(project):
    files = source(other="fees.DAILY += os.environ['PYTHONHASHSEED'] == '77'")
    lay(project, recorded("order", culprits=[CULPRIT], hash_seed=77), files)
    assert seen(project, "--runs=1") == [("always fails", 1, 1)]


def test_row_is_appended_and_the_rest_is_kept(project, fake_runner):
    ledger = "# ours\n" + STEADY + row(20, 1)
    said = replay(project.start(ledger), "--seed=7").stdout
    assert "looks fixed" in said and f"`gate release {TEST}`" in said
    commit = project.git("rev-parse", "--short", "HEAD")
    assert entries(project)[0]["replay"][1] == {
        "date": TODAY,
        "commit": commit,
        "runs": 40,
        "failures": 0,
        "seeds": [7],
    }
    assert project.read("quarantine.toml").startswith(ledger.rstrip())
    assert project.git("status", "--porcelain") == "M quarantine.toml"


def test_always_fails_under_a_lifted_skip_and_dry_run(project):
    lay(
        project,
        STEADY,
        {FILE: "import pytest\n\n@pytest.mark.skip('flaky')\ndef test_late_fee():\n    assert 1 == 2\n"},
    )
    said = replay(project, "--runs=10", "--dry-run").stdout
    assert "always fails" in said and "is broken, not flaky" in said and "assert 1 == 2" in said
    assert "+failures = 10" in said and project.read("quarantine.toml") == STEADY


@pytest.mark.parametrize(
    "ledger", [entry(), recorded("order", culprits=[f"{FILE}::test_renamed"])], ids=["hand", "gone"]
)
def test_with_no_usable_record_the_polluter_is_found_again(project, ledger):
    assert seen(lay(project, ledger, CAUSES["order"][0]), "--runs=2") == [("still flakes", 1, 2)]


def test_a_failure_that_only_the_search_saw_is_counted(project):
    files, counter = counted(project, 1000)
    counter.write_text("." * 998)
    ((verdict, failures, runs),) = seen(lay(project, entry(), files), "--runs=2")
    assert (verdict, failures) == ("still flakes", 1) and runs > 2


def test_a_culprit_that_dies_is_not_left_out(project):
    lay(project, CAUSES["order"][1], source(other="os._exit(1)"))
    assert "the process died" in replay(project, code=2).stderr
    assert "replay" not in entries(project)[0]


def test_a_misspelt_test_gets_a_question(project, fake_runner):
    ledger = entry(test=f"{TEST}[day]") + recorded("nondeterministic", fields={"test": CULPRIT})
    fake_runner.tests = (f"{TEST}[days]", CULPRIT)
    said = replay(lay(project, ledger, source()), "--runs=1", test=(), code=2).stdout
    assert f"did you mean {TEST}[days]?\n" in said


def test_entries_that_cannot_run_do_not_cost_the_others_their_rows(project):
    others = entry(test="shop.OrdersTest::settles") + entry(test=CULPRIT, platforms=["sunos5"])
    lay(project, others + recorded("nondeterministic", fields={"platforms": [sys.platform]}))
    assert [each[0] for each in seen(project, "--runs=1", test=())] == ["not replayed", "not replayed", "looks fixed"]
    project.write({"quarantine.toml": entry(test="tests/test_gone.py::test_gone") + STEADY})
    assert "does not exist" in replay(project, "--runs=1", test=(), code=2).stdout
    assert ["replay" in each for each in entries(project)] == [False, True]


@pytest.mark.parametrize("fields", [{"test": TEST, "platforms": ["sunos5"]}, {"test": "shop.OrdersTest::settles"}])
def test_local_runs_are_no_evidence(project, fields):
    assert "--from" in replay(lay(project, entry(**fields)), test=[fields["test"]], code=1).stderr
    assert project.read("quarantine.toml") == entry(**fields)


def test_a_deliberate_skip_is_no_evidence(project):
    lay(project, STEADY, source("pytest.importorskip('card_reader')"))
    assert "deliberately skipped" in replay(project, code=2).stderr


@pytest.mark.parametrize(
    ("sample", "test", "expected"),
    [
        ("maven/reports/{}", "shop.OrdersTest::settles", (2, 2)),
        ("maven/reports/{}", "shop.OrdersTest", (2, 2)),
        ("maven4/reports/{}", "shop.OrdersTest::settlesTwice", (2, 3)),
        ("maven4/reports/{}", "shop.OrdersTest::passesOnRetry", (2, 4)),
        ("node/reports/{}/junit.xml", "test/orders.test.mjs::orders > settles", (2, 2)),
        ("jest/reports/{}/files.xml", "test/orders.test.js::orders > settles", (2, 2)),
        ("vitest/reports/{}/junit.xml", "test/orders.test.mjs", (2, 2)),
    ],
)
def test_reports_of_other_runners(project, sample, test, expected):
    reports = [SAMPLES / sample.format(state) for state in ("flaky", "broken")]
    assert seen(lay(project, entry(test=test)), "--from", *reports, test=[test])[0][1:] == expected
    assert "seeds" not in entries(project)[0]["replay"][0]


def test_reports_of_a_muted_failure(project):
    lay(project, entry(expires=TODAY.max), CAUSES["order"][0])
    said = replay(project, "--from", report(project)).stdout
    assert "1 of 1" in said and "broken" not in said and "needs a replay of 20 runs" in said


def test_reports_with_reruns(project):
    lay(project, entry(platforms=["sunos5"]), source("SEEN.append(1); assert len(SEEN) == 3"))
    named = report(project, "-prerunfailures", "--reruns=5", "-o", "junit_suite_name=unit")
    assert seen(project, "--from", named) == [("still flakes", 2, 3)]


def test_repeated_passes_are_passes(project):
    lay(project, entry(), source("pass"))
    twice = report(project, "-pxdist", "--dist=each", "--tx=2*popen")
    assert seen(project, "--from", twice) == [("looks fixed", 0, 2)]


def test_a_failure_with_a_teardown_error_is_one_run(project):
    conftest = "import pytest\n\n@pytest.fixture(autouse=True)\ndef bad():\n    yield\n    raise OSError\n"
    lay(project, entry(), source("assert False") | {"tests/conftest.py": conftest})
    assert seen(project, "--from", report(project, "--no-quarantine")) == [("always fails", 1, 1)]


def test_reports_in_which_it_did_not_run(project):
    ledger = entry(action="skip", expires=TODAY.max) + entry(test=SUBSTITUTE)
    done = replay(lay(project, ledger), "--from", report(project), "--format=json", test=(), code=1)
    assert json.loads(done.stdout)["written"] is False and project.read("quarantine.toml") == ledger


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--from", "missing.xml"], "cannot read"),
        (["--from", "README.md"], "not well-formed"),
        (["--from", "a.xml", "--runs=3"], "takes no --scope or --runs"),
        ([SUBSTITUTE], "no entry"),
    ],
)
def test_bad_input(project, args, message):
    assert message in replay(lay(project, entry()), *args, test=(), code=2).stderr
