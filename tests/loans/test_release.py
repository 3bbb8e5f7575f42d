import pytest

from gate.lab.recorded import failure_rate
from gate.ledger.reading import read_ledger
from tests.loans.flakes import CAUSES, CULPRIT, FILE, entries, lay, recorded, replay, row, source, suggested
from tests.project import GUARDED, SUBSTITUTE, TEST, TEST_FEES, TODAY, day, entry, marked
from tests.results.support import SAMPLES

JAVA = "shop.OrdersTest::settlesTwice"


def refusal(project, *args, test=TEST):
    before = project.read("quarantine.toml")
    said = project.gate("release", test, *args, code=1).stderr
    assert project.read("quarantine.toml") == before
    return said


def reports(project, number, content):
    project.write({f"ci/{at}.xml": content.replace(b' time="', b' time="%d' % at, 1) for at in range(number)})
    return "--from", "ci"


def test_a_loan_from_add_through_a_stopped_change_to_release(project):
    project.start("version = 1\n", CAUSES["order"][0])
    obligation = "--obligation=An overdue book costs the daily fee for each day."
    project.gate("add", TEST, obligation, f"--substitute={SUBSTITUTE}", f"--today={TODAY}")
    assert "still flakes" in replay(project, "--runs=2").stdout
    project.land({})
    project.git("merge", "-q", "main")
    (finding,) = project.write(GUARDED).check(code=1)["findings"]
    args, waking = suggested(finding["help"])
    assert waking == ["check", "--wake"]
    assert "assert 60 == 50" in project.gate(*args, code=1).stderr
    fixed = source(other="fees.DAILY = 30; fees.DAILY = 25")
    assert "under its recorded cause (order)" in project.write(fixed).gate(*args).stdout
    assert entries(project) == [] and project.check()["ok"]


@pytest.mark.parametrize("cause", CAUSES)
def test_refuses_while_the_cause_holds(project, cause):
    files, ledger = CAUSES[cause]
    assert "still fails: 1 of 1 run" in refusal(lay(project, ledger, files))


@pytest.mark.parametrize(
    ("line", "said"), [("moon = 'full'", "does not know"), ("clock = 'noon'", "cannot be repeated")]
)
def test_a_recorded_condition_that_cannot_be_repeated_is_an_error(project, line, said):
    ledger = CAUSES["order"][1].replace("[quarantine.matrix]\n", f"[quarantine.matrix]\n{line}\n")
    for command in ("release", "replay"):
        assert said in lay(project, ledger, source()).gate(command, TEST, code=2).stderr
    assert project.read("quarantine.toml") == ledger


def test_a_brittle_test_that_now_stands_alone_and_dry_run(project, fake_runner):
    said = lay(project, CAUSES["brittle"][1], source()).gate("release", TEST, "--dry-run").stdout
    assert "Would release" in said and "-[[quarantine]]" in said
    assert project.read("quarantine.toml") == CAUSES["brittle"][1]


def test_one_in_forty(project, fake_runner):
    trials = []
    lay(project, recorded("nondeterministic", runs=40, failures=1))
    fake_runner.fails = lambda trial: trials.append(trial) or len(trials) == 40
    assert "1 of 40 runs" in refusal(project)
    said = project.gate("release", TEST).stdout
    assert "119 runs under its recorded cause" in said and "it failed 1 of 40 recorded runs" in said
    assert len(trials) == 40 + 2 * 119 and entries(project) == []


def test_a_budget_too_short_for_the_rate(project, fake_runner):
    lay(project, recorded("nondeterministic", runs=10**9, failures=1))
    assert "raise --budget" in refusal(project, "--budget=0.2")


@pytest.mark.parametrize("ledger", [entry(), recorded("order", culprits=["tests/test_gone.py"])], ids=["hand", "gone"])
def test_with_no_usable_record_the_matrix_finds_the_polluter(project, ledger):
    assert "still fails (order)" in refusal(lay(project, ledger, CAUSES["order"][0]))


def test_culprit_deleted_and_the_matrix_passes(project, fake_runner):
    said = lay(project, recorded("order", culprits=[CULPRIT])).gate("release", TEST).stdout
    assert "whole matrix" in said and "a recorded culprit is gone" in said and entries(project) == []


@pytest.mark.parametrize(
    ("rows", "rate"),
    [
        ([(40, 0)], None),
        ([(40, 1), (40, 0)], (1, 40)),
        ([(40, 0), (40, 0), (40, 1), (40, 0)], (1, 120)),
        ([(40, 1), (40, 40)], (1, 40)),
        ([(40, 40)], (40, 40)),
    ],
)
def test_the_recorded_rate(rows, rate):
    ledger = entry() + "".join(row(*counts, day(at)) for at, counts in enumerate(rows))
    found = failure_rate(read_ledger(ledger.encode(), "quarantine.toml").entries[0])
    assert (found.failures, found.runs) == (rate or (0, 0))


def test_a_frozen_test(project):
    lay(project, entry(), {FILE: marked(TEST_FEES, "test_late_fee", "pytest.mark.flaky(reruns=3)")})
    assert "still marked" in refusal(project)


def test_a_deleted_test(project):
    assert "is still in" in refusal(lay(project, entry()), "--deleted")
    (args,) = suggested(refusal(project.write({FILE: None})))
    project.gate(*args)
    assert entries(project) == []


def test_another_runner_takes_enough_clean_reports(project):
    lay(project, entry(test=JAVA) + row(40, 1))
    clean, red = (SAMPLES / f"maven/reports/{state}/TEST-shop.OrdersTest.xml" for state in ("flaky", "broken"))
    assert "--from" in refusal(project, test=JAVA)
    said = refusal(project, *reports(project, 3, clean.read_bytes()), test=JAVA)
    assert "3 clean runs" in said and "it takes 119" in said
    assert "118 clean runs" in refusal(project, *reports(project, 118, clean.read_bytes()), test=JAVA)
    project.write({f"copies/{at}.xml": clean.read_bytes() + b"\n" * at for at in range(119)})
    assert "1 clean run" in refusal(project, "--from", "copies", test=JAVA)
    enough = reports(project, 119, clean.read_bytes())
    assert "still fails: 1 of 120" in refusal(project, *enough, red, test=JAVA)
    project.gate("release", JAVA, *enough)
    assert entries(project) == []


def test_a_rate_under_a_forced_cause_does_not_make_one_report_enough(project):
    lay(project, CAUSES["order"][1], source()).run("pytest", "--no-quarantine", "--junitxml=junit.xml")
    assert "it takes 20" in refusal(project, "--from", "junit.xml")
    project.gate("release", TEST, *reports(project, 20, project.read("junit.xml").encode()))
    assert entries(project) == []


def test_another_platform(project):
    assert "runs here are no evidence" in refusal(lay(project, entry(platforms=["sunos5"])))


def test_a_second_polluter(project):
    files = source() | {"tests/test_a.py": "from library import fees\ndef test_a():\n    fees.DAILY = 30\n"}
    assert "still fails after other tests" in refusal(lay(project, CAUSES["order"][1], files))


def test_a_file_that_the_next_process_reads_as_it_imports(project):
    files = source("assert not LOCKED", "open('lock', 'w').close()")
    files[FILE] += "LOCKED = os.path.exists('lock')\n"
    assert "still fails after other tests" in refusal(lay(project, CAUSES["order"][1], files))


def test_a_second_culprit_that_leaves_a_file_for_the_next_import(project):
    files = source("assert not LOCKED") | {"tests/test_z.py": "def test_z():\n    open('lock', 'w').close()\n"}
    files[FILE] += "LOCKED = os.path.exists('lock')\n"
    assert "still fails after other tests" in refusal(lay(project, CAUSES["external-state"][1], files))


def test_a_second_bad_moment(project):
    ledger = recorded("clock", clock="2000-01-31T12:00:00+00:00", zone="UTC")
    files = source("assert datetime.datetime.now().hour != 2")
    assert "still fails at other moments" in refusal(lay(project, ledger, files))


@pytest.mark.parametrize(
    ("head", "body", "said"),
    [
        ("", "pytest.importorskip('no_database')", "is skipped here"),
        ("", "import no_database", "fails here"),
        ("pytest.importorskip('no_database')", "pass", "skipped here"),
        ("import no_database", "pass", "cannot be collected"),
    ],
)
def test_a_culprit_that_does_not_get_to_pollute_here_is_no_evidence(project, head, body, said):
    culprit = f"import pytest\nfrom library import fees\n{head}\ndef test_a(): {body}; fees.DAILY = 30\n"
    lay(project, recorded("order", culprits=["tests/test_a.py::test_a"]), {"tests/test_a.py": culprit})
    for name in ("release", "replay"):
        assert said in project.gate(name, TEST, code=2).stderr


def test_a_second_polluter_that_is_too_slow_is_not_passed_over(project):
    lay(project, CAUSES["order"][1], source() | {"tests/test_a.py": "import signal\ndef test_a(): signal.pause()\n"})
    assert "test_a did not finish, and may be" in project.gate("release", TEST, "--timeout=3", code=2).stderr


@pytest.mark.parametrize("body", ["pass", "late_fee(2)", "assert True"])
def test_a_test_that_was_emptied_while_it_slept(project, body):
    project.start(recorded("self-polluting")).commit({FILE: TEST_FEES.replace("assert late_fee(2) == 50", body)})
    assert "checks nothing now" in refusal(project)


def test_a_test_that_now_steps_around_its_cause(project):
    files, ledger = CAUSES["order"]
    project.start(ledger, files).commit(source("if fees.DAILY != 25: return", "fees.DAILY = 30"))
    said = refusal(project)
    assert "now runs only under a condition" in said and "--unproven" in said
    project.gate("release", TEST, "--unproven", *reports(project, 20, suite_of("test_other", "test_late_fee")))


def test_a_retry_that_cannot_be_lifted(project):
    retry = "def retry(test):\n    def again(): pass\n    return again\n"
    lay(project, recorded("self-polluting"), {FILE: retry + marked(TEST_FEES, "test_late_fee", "retry")})
    assert "still marked with @retry" in refusal(project)
    assert "could not lift @retry" in replay(project, "--runs=2", code=2).stderr


def suite_of(*names, stamp=TODAY):
    cases = "".join(f'<testcase classname="tests.test_fees" name="{name}" time="1"/>' for name in names)
    return f'<testsuite name="pytest" timestamp="{stamp}T12:00:00">{cases}</testsuite>'.encode()


@pytest.mark.parametrize(
    ("cause", "report", "said"),
    [
        ("order", suite_of("test_late_fee"), "test_other did not run and pass"),
        ("order", suite_of("test_late_fee", "test_other"), "test_other did not run and pass before it"),
        ("order", suite_of("test_other", "test_late_fee", stamp=day(-1)), "older than the loan"),
        ("brittle", suite_of("test_other", "test_late_fee"), "test_other may have set it up"),
    ],
    ids=["no culprit", "culprit last", "old", "set up"],
)
def test_reports_of_runs_that_could_not_have_failed(project, cause, report, said):
    lay(project, recorded(cause, fields={"opened": TODAY}, culprits=[CULPRIT]), source())
    assert said in refusal(project, *reports(project, 20, report))


@pytest.mark.parametrize("cause", ["clock", "order"])
def test_reports_do_not_release_a_forced_cause_with_only_a_comment_changed(project, cause):
    files, ledger = CAUSES[cause]
    project.start(ledger, files).commit({FILE: f"# Looked at.\n{files[FILE]}"})
    clean = reports(project, 20, suite_of("test_other", "test_late_fee"))
    assert "nothing shows that" in refusal(project, *clean)
    project.write(source()).gate("release", TEST, *clean)


def test_chance_that_is_settled_at_import_takes_new_processes(project):
    counter = project.root.with_name("imports")
    files = source("assert TURN % 3")
    files[FILE] += f"\nwith open({str(counter)!r}, 'a') as file:\n    file.write('.')\n    TURN = file.tell()\n"
    project.start("", files).env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    terms = "--obligation=It is owed.", f"--substitute={SUBSTITUTE}", "--no-prove", "--runs=10", f"--today={TODAY}"
    project.gate("add", TEST, *terms)
    assert entries(project)[0]["matrix"]["fork"] is False
    assert "3 of 9" in replay(project, "--runs=9").stdout
