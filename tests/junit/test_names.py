"""Names that a runner decorated, and cases that share a name."""

from pathlib import Path

import pytest

from gate.junit.keys import Speller, covered, key_of
from gate.junit.matching import named_like
from gate.junit.reader import cases_of
from gate.junit.reruns import attempts, flaked
from tests.results.support import case, element, failed, failing, listing, report, results, suite, write

pytestmark = pytest.mark.usefixtures("empty_repository")

SUMS, PASSING = "shop.Props::sums", case("shop.Props", "sums")
SPEC, JAVA = "a.spec.js", "src/test/java/shop/OrdersTest.java"
ORDERS = """class OrdersTest {
  @Test @DisplayName("settles an \\"order\\" (late)") void settles() {}
  @ParameterizedTest @ValueSource(ints = {1, 2}) public void rounds(int n) {}
  @DisplayName("Taxes")
  @ParameterizedTest(name = "{0} is taxed") @MethodSource("goods") void taxes(String good) {}
  @RepeatedTest(2) void repeats() {}
}"""


def browser(project, *cases):
    return suite(SPEC, *cases, hostname=project)


def node26(block, name):
    return suite("till", suite(block, failing(f"till.{block}", name, file=f"/ci/{SPEC}")))


@pytest.mark.parametrize(
    ("test", "own", "other"),
    [
        (
            f"{SPEC}::till > opens",
            browser("webkit", failing(SPEC, "[webkit] till \u203a opens")),
            browser("webkit", failing(SPEC, "[slow] till \u203a opens")),
        ),
        (f"{SPEC}::till > cash > opens", node26("cash", "opens"), node26("card", "opens")),
        ("test::till > cash > opens", node26("cash", "opens"), node26("card", "opens")),
        ("till.cash::opens", node26("cash", "opens"), node26("card", "opens")),
        (
            "test_a.py::TestA::test_s",
            failing("test_a.TestA", "test_s [m.x] (k='a b')", file="test_a.py"),
            failing("test_a.TestA", "test_sum (i=1)", file="test_a.py"),
        ),
        ("test_a.py::test_s[x@y]", failing("test_a", "test_s[x@y]@db"), failing("test_a", "test_s[x@z]@db")),
        (
            f"{SPEC}::till > opens",
            suite("Mocha Tests", failing("till", "opens", file=SPEC)),
            suite("Mocha Tests", failing("shop", "opens", file=SPEC)),
        ),
        (
            "spec/a_spec.rb::opens",
            failing("spec.a_spec", "opens", file="spec/a_spec.rb"),
            failing("spec.a_spec", "opens (late)", file="spec/a_spec.rb"),
        ),
    ],
    ids=range(8),
)
def test_a_decorated_name_matches_its_entry_and_no_other_does(test, own, other):
    listing(test, SUMS)
    results(report(own, PASSING), code=0)
    assert len(failed(report(other, PASSING))) == 1


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("settles", 'settles an "order" (late)'),
        ("rounds", "[2] 2"),
        ("rounds", "rounds(int)[2] 2"),
        ("taxes", "tea is taxed"),
        ("taxes", "Taxes tea is taxed"),
        ("repeats", "repetition 1 of 2"),
    ],
)
def test_the_source_tells_the_method_of_a_display_name(method, name):
    write(JAVA, ORDERS)
    path = report(failing("shop.OrdersTest", name), PASSING)
    for each in ("settles", "rounds", "taxes", "repeats"):
        listing(f"{JAVA}::{each}", SUMS)
        results(path, code=int(each != method))


def test_where_two_methods_show_one_name_only_the_stack_tells():
    write(JAVA, ORDERS + "@ParameterizedTest void splits(int n) {}")
    listing("shop.OrdersTest::rounds", SUMS)
    assert "have a name like it" in results(report(failing("shop.OrdersTest", "[1] 1"), PASSING), code=1)
    for inner, outer, code in (("splits", "rounds", 0), ("rounds", "splits", 1)):
        stack = "".join(f"\n\tat app//shop.OrdersTest.{each}(OrdersTest.java:3)" for each in (inner, outer))
        results(report(case("shop.OrdersTest", "[1] 1", element("failure", stack)), PASSING), code=code)


def test_what_resembles_an_entry():
    alike = ["shop.OrdersTest::Settles twice a day", "shop.OrdersTest::setlesTwice()", "shop.Till::settles_twice[1]"]
    alike.append("test::orders > setles twice")
    others = ["shop.OrdersTest::sums", "shop.Till::setlesTwice", "shop.Till::[1] a"]
    assert named_like(f"{JAVA}::settlesTwice", alike + others) == alike


def test_namesakes_are_not_reruns():
    two_browsers = list(cases_of(report(browser("webkit", failing(SPEC, "a")), browser("firefox", case(SPEC, "a")))))
    assert [each.variant for each in two_browsers] == ["webkit", "firefox"]
    assert not flaked(two_browsers)
    two_examples = suite("rspec", failing("spec.a_spec", "till opens"), case("spec.a_spec", "till opens"))
    assert not flaked(list(cases_of(report(two_examples))))


def test_the_same_path_in_two_packages_has_two_keys():
    root, files = Path.cwd(), [f"{at}/{name}" for at in ("api", "web") for name in (SPEC, "tests/test_a.py")]
    for file in files:
        write(file, "")
    cases = suite(SPEC, case(SPEC, "a")), suite("pytest", case("tests.test_a", "a@db"))
    keys = [key_of(each, root) for at in ("api", "web") for each in cases_of(report(*cases, to=f"{at}/out/a.xml"))]
    ids = [f"{file}::a" for file in files]
    assert list(map(Speller(files).id_of, keys)) == ids
    assert covered(keys, ids, root, "") == {test: [key] for test, key in zip(ids, keys, strict=True)}


def test_nextest_may_fail_a_test_that_passed_on_its_rerun():
    path = report(case("shop", "settles", '<failure type="flaky failure"/><flakyFailure/>'))
    assert failed(path) == {"shop::settles"}
    assert [each.outcome for each in attempts(list(cases_of(path)))] == ["failed", "passed"]


def test_gradle_runs_a_class_again_whose_set_up_failed():
    name = "shop.OrdersTest"
    first = failing(name, "initializationError"), case(name, "settles()")
    results(report(suite(name, *first, case(name, "initializationError"), failures=1)), code=0)
    results(report(suite(name, *first, failures=1)), code=1)
