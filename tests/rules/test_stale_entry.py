import pytest

from tests.project import TEST_FEES, entry
from tests.rules.judging import judged


@pytest.mark.parametrize(
    "ledger",
    [
        entry(test="tests/test_fees.py::test_gone"),
        entry(test="tests/test_gone.py"),
        entry(guards=["library/fees.py", "library/fee.py"]),
        entry(guards=["library/fees.py::late_fees"]),
        entry(guards=["library/fees.py", "!library/"]),
        entry(guards=["quarantine.toml"]),
        "[[exempt]]\ntest = 'tests/test_fees.py::test_gone'\nreason = 'Needs a printer.'\n",
    ],
)
def test_stale_entry(project, ledger):
    assert judged(project.start(ledger)) == ["stale-entry"]


def test_inherited_test_has_the_benefit_of_the_doubt(project):
    source = TEST_FEES + "\nfrom base import Base\n\nclass TestKind(Base):\n    pass\n"
    project.start(entry(test="tests/test_fees.py::TestKind::test_any"), {"tests/test_fees.py": source})
    assert judged(project) == []


def test_another_runners_test_is_deleted_with_its_file(project):
    path = "src/test/java/shop/CartTest.java"
    project.start(entry(test="shop.CartTest::adds"), {path: "class CartTest {\n @Test void adds() { go(); }\n}\n"})
    assert judged(project.write({path: None})) == ["stale-entry"]
