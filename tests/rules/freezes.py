"""Test files with and without marks, and ledgers that list them."""

import pytest

from tests.project import TEST, TEST_FEES, entry, marked

LEDGER = "quarantine.toml"
FILE = "tests/test_fees.py"
SKIP = "pytest.mark.skip"
WINDOWS = "pytest.mark.skipif(os.name == 'nt', reason='needs fork')"
FLAKY_THERE = WINDOWS.replace("needs fork", "flaky")
CODE = {"library/loans.py": "DAYS = 21\n"}
RENAMED = TEST_FEES.replace("test_late_fee", "test_overdue")
ROWS = "import pytest\n@pytest.mark.parametrize('n', [%s])\ndef test_late_fee(n):\n    assert n\n"
HEIR = "import pytest\nfrom base import Base\n%s\nclass TestFees(Base):\n    kind = 1\n"
BASE = "import pytest\nclass Base:\n    %s\n    def test_a(self): assert self.kind\n"
TWINS = "import pytest\nclass TestA:\n    def test_x(self): go()\n@pytest.mark.skip\nclass TestB(TestA): pass\n"
UNUSUAL = {"pytest.ini": "[pytest]\npython_files = check_*.py test_*.py\n", "qa/check_fees.py": TEST_FEES}
JAVA = "src/test/java/shop/CartTest.java", "class CartTest {\n  %s @Test void adds() { go(); }\n}\n"
JS = "web/cart.test.js", "describe('cart', () => {\n  it%s('adds', () => { go() })\n})\n"
GO = "cart/cart_test.go", "func TestAdds(t *testing.T) {\n\t%s\n\tadd()\n}\n"
RUST = "src/cart.rs", "fn go() {}\n#[test]\n#[ignore]\nfn old() {}\n#[test]\n%sfn adds() { go() }\n"


def fees(mark=SKIP):
    return {FILE: marked(TEST_FEES, "test_late_fee", mark)}


def rows(text):
    return {FILE: ROWS % text.replace("OFF", f"marks={SKIP}")}


def other(language, mark=""):
    return {language[0]: language[1] % mark}


def loans(*tests):
    return {LEDGER: "".join(entry(test=test) for test in tests)}


def exempt(test=TEST):
    return {LEDGER: f"[[exempt]]\ntest = '{test}'\nreason = 'Needs the card reader.'\n"}


def cases(**table):
    return pytest.mark.parametrize(("before", "after"), table.values(), ids=list(table))
