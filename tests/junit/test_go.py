"""Reports that gotestsum wrote for samples/go."""

from pathlib import Path

import pytest

from gate.junit.go import MUTED_NOTE
from gate.junit.reader import cases_of
from gate.lab.runners.catalog import resolve, typed_file
from tests.project import entry
from tests.results.support import SAMPLES, case, element, failed, listing, report, results, suite, verdict, write

pytestmark = pytest.mark.usefixtures("empty_repository")

REPORTS = SAMPLES / "go/reports"
ALL, QUEUE = REPORTS / "broken/junit.xml", "example.org/shop/queue"


@pytest.mark.parametrize(
    "test",
    [
        f"{QUEUE}::TestSettle",
        f"{QUEUE}::TestSettle/eur",
        f"{QUEUE}::TestSettle/eur/in_cash",
        "svc/queue/queue_test.go::TestSettle/eur/in cash",
    ],
)
def test_a_muted_subtest_does_not_fail_its_parents(test):
    write("svc/go.mod", "module example.org/shop // the shop\n")
    everything = failed(ALL)
    listing(test, f"{QUEUE}::TestSum")
    assert {each for each in everything if "TestSettle" in each} == {f"{QUEUE}::TestSettle/eur/in_cash"}
    assert failed(ALL) == everything - {f"{QUEUE}::TestSettle/eur/in_cash"}


def test_go_mod_tells_two_modules_apart():
    write("go.mod", "module example.org/till\n")
    listing("queue/queue_test.go::TestSettle", f"{QUEUE}::TestSum")
    assert not verdict(ALL, code=1)["quarantined"]


def test_a_parents_own_failure_a_panic_and_a_failed_build_stand():
    tests = [f"{QUEUE}::TestOwn/eur", "example.org/shop/boom::TestTake", "example.org/shop/nb::TestA"]
    write("quarantine.toml", "".join(entry(test=test) for test in tests))
    assert failed(ALL) >= {f"{QUEUE}::TestOwn", tests[1], "TestMain"}
    assert "later tests never ran: panic: empty" in results(ALL, code=1)


@pytest.mark.parametrize(
    "output", ["=== RUN   TestA\nno database\n", "log\n" * 500_000 + "panic: test timed out\n"], ids=["exit", "timeout"]
)
def test_a_test_that_ends_its_process(output):
    listing(f"{QUEUE}::TestA", f"{QUEUE}::TestSum")
    cases = case(QUEUE, "TestA", element("failure", output)), case(QUEUE, "TestSum")
    assert "later tests" in results(report(suite(QUEUE, *cases)), code=1)


def test_a_rerun_makes_a_failure_good_and_a_repeat_does_not():
    results(REPORTS / "flaky/rerun.xml", code=0)
    assert [each.retried for each in cases_of(REPORTS / "flaky/rerun.xml")] == [0, 1]
    assert failed(REPORTS / "flaky/count.xml") == {"example.org/shop/rr::TestOnce"}


def output_of(name, printed=""):
    return case(QUEUE, name, element("failure", f"=== RUN   {name}\n{printed}--- FAIL: {name} (0.00s)\n"))


def test_a_repeat_beside_an_example_is_no_rerun():
    listing(f"{QUEUE}::TestOther", f"{QUEUE}::TestSum")
    cases = output_of("TestA"), case(QUEUE, "TestA"), case(QUEUE, "Example")
    assert failed(report(suite(QUEUE, *cases))) == {f"{QUEUE}::TestA"}


@pytest.mark.parametrize(("version", "code"), [("go1.26.3", 0), ("go1.23.1", 1)])
def test_a_compilers_warning_is_no_failure_where_a_failed_build_would_be_a_case(version, code):
    listing(f"{QUEUE}::TestOther", f"{QUEUE}::TestSum")
    cases = element("property", name="go.version", value=version), case(QUEUE, "TestSum")
    results(write("junit.xml", element("testsuites", suite(QUEUE, *cases), errors=3)), code=code)


@pytest.mark.parametrize(
    ("source", "code"),
    [('s.T().Logf("no Error(s): %s", err.Error())', 0), ('s.T().Error("up")', 1), ("check(t)", 1)],
)
def test_the_source_tells_a_parents_log_line_from_its_failure(source, code):
    write("go.mod", "module example.org/shop\n")
    write("queue/suite_test.go", f"package queue\n{source}\n")
    listing(f"{QUEUE}::TestSuite/TestTake", f"{QUEUE}::TestSum")
    cases = output_of("TestSuite", "    suite_test.go:2: up\n"), output_of("TestSuite/TestTake"), case(QUEUE, "TestSum")
    results(report(suite(QUEUE, *cases)), code=code)


def test_the_message_is_testifys_and_not_a_log_line():
    check = "    a_test.go:9: \n        \tError Trace:\ta_test.go:9\n        \tError:      \tShould be true\n"
    printed = f"    a_test.go:8: up\npanic: only a word\n{check}    a_test.go:20: down\n"
    (found,) = cases_of(report(suite(QUEUE, output_of("TestA", printed))))
    assert (found.own, found.message) == (True, "a_test.go:9: Should be true")


def test_a_parent_and_its_subtest_are_one_flake():
    failures = output_of("TestA", "    a_test.go:2: up\n"), output_of("TestA/eur")
    passes = (case(QUEUE, name) for name in ("TestA", "TestA/eur", "TestSum"))
    assert [each.name for each in cases_of(report(suite(QUEUE, *failures, *passes))) if each.retried] == ["TestA/eur"]


def test_a_failure_that_gate_run_showed_as_a_skip_is_still_a_failure():
    skipped = element("skipped", message=f"=== RUN   TestA\n{'log ' * 99}\n    {MUTED_NOTE}\n--- SKIP: TestA (0.00s)\n")
    (found,) = cases_of(report(suite(QUEUE, case(QUEUE, "TestA", skipped))))
    assert (found.failed, found.muted) == (True, True)


def test_an_import_path_leads_to_the_file_of_its_test():
    write("svc/go.mod", "module example.org/shop\n")
    write("svc/queue/a_test.go", "package queue\n\nfunc TestTakeAll(t *testing.T) {}\n")
    file = write("svc/queue/b_test.go", "package queue\n\nfunc TestTake(t *testing.T) {}\n")
    assert resolve(f"{QUEUE}::TestTake/eur", Path.cwd()) == (file.absolute(), "::TestTake/eur")
    assert not typed_file(f"{QUEUE}::TestGone", Path.cwd())
