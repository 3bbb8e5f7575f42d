import textwrap

import pytest

from tests.rules.edits import CHECK, GO, JAVA, KT, PY, RS, TS, kinds, replaced, source

TEST = f"def test_tax():\n    {CHECK[PY]}\n"
CLASS = f"class TestTax:\n    def test_tax(self):\n        {CHECK[PY]}\n"


@pytest.mark.parametrize(
    ("path", "edits"),
    [
        *((PY, ("def test_tax", f"def {name}")) for name in ("_test_tax", "xtest_tax", "check_tax", "tax_test")),
        (PY, (TEST, textwrap.indent(TEST, "# "))),
        (PY, (TEST, f'"""\n{TEST}"""\n')),
        (PY, (TEST, "if False:\n" + textwrap.indent(TEST, "    "))),
        (PY, (TEST, "def test_outer():\n    assert tax\n" + textwrap.indent(TEST, "    "))),
        (PY, (TEST, "def parked():\n" + textwrap.indent(TEST, "    "))),
        (PY, (TEST, TEST + "test_tax.__test__ = False\n")),
        (PY, (TEST, "__test__ = False\n" + TEST)),
        (PY, (TEST, TEST + "del test_tax\n")),
        (PY, (TEST, TEST + "test_tax = None\n")),
        (PY, (TEST, TEST + "def test_tax():\n    assert tax(0) == 0\n")),
        (PY, (TEST, "@pytest.fixture\n" + TEST)),
        (PY, (TEST, CLASS.replace("TestTax", "Tax"))),
        (PY, (TEST, "ROWS = []\n@pytest.mark.parametrize('x', ROWS)\n" + TEST)),
        (TS, ("it(", "/* it(", "\n})", "\n}) */")),
        (TS, ("it(", "// it(", "\n    ", "\n// ", "\n})", "\n// })")),
        (TS, ("it(", "if (false) it(")),
        (TS, ("it(", "it.each([])(")),
        (TS, ("it(", "function parked() { it(", "\n})", "\n}) }")),
        (TS, ("it(", "describe('all', () => { return; it(", "\n})", "\n}) })")),
        (GO, ("TestTax", "testTax")),
        (GO, ("TestTax", "Testtax")),
        (GO, ("TestTax", "SkipTestTax")),
        (GO, ("func ", "/* func ", "\n}\n", "\n} */\n")),
        *((GO, ("package", f"{tag}\n\npackage")) for tag in ("//go:build ignore", "// +build a,b")),
        (JAVA, ("  @Test\n", "")),
        (JAVA, ("  @Test\n", "  // @Test\n")),
        (JAVA, ("void", "private void")),
        (JAVA, ("class", "abstract class")),
        (JAVA, ("  @Test\n", "  @ParameterizedTest @ValueSource(ints = {})\n")),
        (KT, ("  @Test\n", "")),
        (RS, ("#[test]", "")),
        (RS, ("#[test]", "#[allow(dead_code)]")),
        (RS, ("#[test]", "#[test]\n#[cfg(any())]")),
        (RS, ("cfg(test)", "cfg(all(test, never))")),
        (RS, ("cfg(test)", "cfg(not(test))")),
    ],
)
def test_a_test_that_no_longer_runs(path, edits):
    assert replaced(path, *edits) == ["hidden"]


@pytest.mark.parametrize(
    "after",
    [
        CLASS.replace("TestTax", "TaxChecks"),
        CLASS.replace("TestTax", "_TestTax"),
        CLASS + "    __test__ = False\n",
        CLASS + "TestTax.__test__ = False\n",
        CLASS + "    def __init__(self):\n        pass\n",
        CLASS + "class TestTax:\n    def test_other(self):\n        assert other()\n",
    ],
)
def test_a_class_that_is_no_longer_collected(after):
    assert kinds({PY: CLASS}, {PY: after}) == ["hidden"]


@pytest.mark.parametrize(
    ("path", "to", "wanted"),
    [
        *((PY, to, ["hidden"]) for to in ("tests/tax.py", "tests/_test_tax.py", f"{PY}.bak", "attic/tax_checks.py")),
        *((TS, to, ["hidden"]) for to in ("web/tax.test.ts.off", "web/tax.test.skip.ts", "web/tax.checks.ts")),
        *((GO, to, ["hidden"]) for to in ("tax/_tax_test.go", "tax/tax_tests.go", "tax/testdata/tax_test.go")),
        (JAVA, "src/main/java/TaxTest.java", ["hidden"]),
        (TS, "web/tax.e2e.ts", ["hidden?"]),
        (GO, "tax/tax_windows_test.go", ["hidden?"]),
        (PY, "tests/unit/tax_test.py", []),
        (TS, "test/tax.js", []),
        (RS, "tests/tax.rs", []),
    ],
)
def test_a_renamed_file(path, to, wanted):
    assert kinds({path: source(path)}, {path: None, to: source(path)}) == wanted


@pytest.mark.parametrize(
    ("path", "edits", "wanted"),
    [
        (GO, ("package", "//go:build windows\n\npackage"), ["hidden?"]),
        (RS, ("#[test]", '#[test]\n#[cfg(feature = "slow")]'), ["hidden?"]),
        (JAVA, ("TaxTest", "TaxChecks"), ["hidden?"]),
        (GO, ("package", "//go:build !windows && go1.21\n\npackage"), []),
        (RS, ("#[test]", "#[tokio::test]"), []),
        (JAVA, ("  @Test\n", "  @RepeatedTest(2)\n"), []),
    ],
)
def test_a_test_that_may_still_run(path, edits, wanted):
    assert replaced(path, *edits) == wanted


def test_a_test_may_become_a_helper():
    assert replaced(PY, TEST, TEST.replace("test_tax", "_tax") + "def test_all():\n    _tax()\n") == []
    assert replaced(GO, "func TestTax", "func TestAll(t *testing.T) { t.Run(`a`, testTax) }\nfunc testTax") == []


def test_a_class_may_become_a_base_in_another_file():
    after = {
        "tests/base.py": CLASS.replace("TestTax", "Shared"),
        PY: "class TestA(base.Shared): ...",
    }
    assert kinds({PY: CLASS}, after) == []


def test_settings_may_collect_other_names():
    before = {PY: CLASS, "pytest.ini": "[pytest]\npython_classes = Test* *Checks\npython_functions = test check\n"}
    assert kinds(before, {PY: CLASS.replace("TestTax", "TaxChecks").replace("test_tax", "check_tax")}) == []


def test_a_comment_that_was_there_hides_nothing():
    comment = textwrap.indent(TEST, "# ")
    assert kinds({PY: comment + TEST}, {PY: comment}) == ["removed"]
