"""Cases that look like the quarantined test and are not."""

import pytest

from tests.project import entry
from tests.results.support import case, failed, failing, listing, report, results, suite, write

pytestmark = pytest.mark.usefixtures("empty_repository")

SUMS, PASSING = "shop.Props::sums", case("shop.Props", "sums")


@pytest.mark.parametrize(
    ("test", "other"),
    [
        ("a.test.js::GET", failing("a.test.js", "GET/users")),
        ("a.test.js::mails", failing("a.test.js", "mails@once")),
        ("a.test.js::rounds", failing("rounds(up)", "rounds(up)")),
        ("a.test.js::rounds", failing("test", "rounds[]")),
        ("a.test.js::rounds", failing("my b.test.js", "rounds")),
        ("a.test.js::rounds", failing("rounds", "rounds", file="data.test.js")),
        ("a.test.js::rounds", failing("rounds", "rounds", file="/ci/data.test.js")),
        ("a.test.js::rounds", suite("tax", failing("test", "rounds"))),
        ("orders.py", failing("orders.test_api", "test_lists")),
        ("pay/pay_test.go::TestPay", failing("shop/repay", "TestPay")),
        ("pay/pay_test.go::TestPay", failing("shop/pay", "TestPayment")),
        ("shop.Orders", failing("shop.Orders", "")),
        ("shop.Orders", failing("shop.Orders", "initializationError")),
        ("shop.Orders", suite("shop.Orders", case("shop.Orders", "a"), "<error/>")),
    ],
)
def test_another_failure_is_not_muted(test, other):
    listing(test, SUMS)
    assert len(failed(report(other, PASSING))) == 1


@pytest.mark.parametrize(
    ("test", "own"),
    [
        ("web/a.test.js::rounds", failing("rounds", "rounds", file="C:\\ci\\web\\a.test.js")),
        ("web/a.test.js::rounds", failing("test", "rounds", file="/ci/web/a.test.js")),
        ("web/my a.test.js::rounds", failing("my a.test.js", "rounds")),
        ("e2e/a.spec.ts::cart > adds", failing("a.spec.ts", "cart \u203a adds")),
        ("a.test.js::reads b.js", failing("reads b.js", "reads b.js")),
        ("pay/pay_test.go::TestPay", failing("shop/pay", "TestPay/in_cash")),
        ("shop.Orders::rounds", failing("shop.Orders", "rounds(int, String)[2]")),
        ("shop.Orders::rounds", case("shop.Orders", "rounds", status="FAILED")),
        ("shop::api::pay::rounds", failing("shop::api", "pay::rounds")),
    ],
)
def test_other_spellings_of_the_same_test(test, own):
    path = report(own, PASSING)
    assert len(failed(path)) == 1
    listing(test, SUMS)
    assert not failed(path, code=0)


@pytest.mark.parametrize(
    ("file", "name", "classname"),
    [
        ("tests/test_api.py", "test_lists", "tests.test_api"),
        ("src/test/java/shop/ApiTest.java", "lists", "shop.ApiTest"),
        ("test/api.test.js", "lists", "test/api.test.js"),
    ],
)
def test_two_services_with_the_same_file(file, name, classname):
    write(f"cart/{file}", "")
    write(f"till/node_modules/{file}", "")
    listing(f"cart/{file}::{name}", SUMS)
    cart, till, top = (report(failing(classname, name), PASSING, to=f"{at}/out/a.xml") for at in ("cart", "till", "."))
    results(top, code=0)
    write(f"till/{file}", "")
    results(cart, code=0)
    results(till, code=1)
    results(cart, till, code=1)
    assert f"could be cart/{file}, till/{file}, so no entry applies" in results(top, code=1)
    write("cart/quarantine.toml", entry(test=f"{file}::{name}", substitute=SUMS))
    results("--ledger=cart", top, code=0)
    results("--ledger=cart", till, code=1)


def test_an_absolute_path_means_the_longest_file_that_fits():
    write("web/a.test.js", "")
    listing("a.test.js::rounds", SUMS)
    results(report(failing("rounds", "rounds", file="/ci/web/a.test.js"), PASSING), code=1)
    results(report(failing("rounds", "rounds", file="/ci/a.test.js"), PASSING), code=0)


def test_a_title_in_two_shards_or_a_describe_block_in_two_files():
    listing("a.test.js::cart", SUMS)
    own, other = suite("cart", case("test", "adds")), suite("cart", failing("test", "empties"))
    assert "several tests" in results(report(own, other, PASSING), code=1)
    assert "several tests" in results(report(own, PASSING), report(other, to="second.xml"), code=1)


def test_a_substitute_is_missed_only_where_its_test_did_not_pass():
    listing("shop.Orders::rounds", SUMS)
    results(report(case("shop.Till", "opens")), code=0)
    results(report(case("shop.Orders", "rounds")), code=0)
    skipped = report(case("shop.Orders", "rounds", "<skipped/>"))
    results(skipped, code=1)
    results(skipped, report(PASSING, to="second.xml"), code=0)


def test_a_quarantined_substitute_stands_in_for_nothing():
    write("quarantine.toml", entry(test="shop.A::a", substitute="shop.B::b") + entry(test="shop.B::b", substitute=SUMS))
    path = report(failing("shop.A", "a"), failing("shop.B", "b"), PASSING)
    assert "the substitute shop.B::b failed" in results(path, code=1)


def test_from_the_top_of_a_monorepo_each_test_goes_by_its_own_ledger():
    write(".git/HEAD", "")
    write("svc/tests/test_a.py", "")
    write("svc/quarantine.toml", entry(test="tests/test_a.py::test_a", substitute="tests/test_a.py::test_b"))
    flake = failing("svc.tests.test_a", "test_a")
    assert failed(report(flake, case("svc.tests.test_a", "test_b")), code=0) == set()
    listing("svc/tests/test_a.py::test_c", SUMS)
    assert "was skipped" in results(report(flake, case("svc.tests.test_a", "test_b", "<skipped/>")), code=1)
    assert "has a nearer ledger" in results(report(failing("svc.tests.test_a", "test_c"), PASSING), code=1)


def test_among_several_ledgers_a_classname_holds_only_for_the_reports_in_its_folder():
    write(".git/HEAD", "")
    write("a/quarantine.toml", entry(test="shop.Orders::settles", substitute=SUMS))
    write("b/quarantine.toml", "")
    cases = failing("shop.Orders", "settles"), PASSING
    assert failed(report(*cases, to="a/target/junit.xml"), code=0) == set()
    assert failed(report(*cases, to="b/target/junit.xml")) == {"shop.Orders::settles"}
