"""Reports that gotestsum wrote for samples/go."""

import pytest

from gate.junit.reader import cases_of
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
