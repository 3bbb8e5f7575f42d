import ast

import pytest

import gate
from tests.project import SUBSTITUTE, TEST, TEST_FEES, TODAY, Project, entry, marked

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


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("freezing") / "project").start("")
    return project, project.git("rev-parse", "HEAD")


@pytest.fixture
def judge(shared):
    """The findings of a rule on the working tree `after`, against a commit of `before`."""
    project, start = shared

    def findings(rule, before, after):
        project.git("reset", "-q", "--hard", start)
        project.git("clean", "-qfd")
        base = project.commit(before) if before else start
        verdict = gate.check(project.write(after).root, base=base, today=TODAY)
        return [finding for finding in verdict.findings if finding.rule == rule]

    return findings


def cases(**table):
    return pytest.mark.parametrize(("before", "after"), table.values(), ids=list(table))


@cases(
    conditional_but_flaky=({}, fees(FLAKY_THERE)),
    retried=({}, fees("pytest.mark.flaky(reruns=2)")),
    order_dependent=({}, fees(WINDOWS.replace("needs fork", "order-dependent"))),
    no_rows_left=(rows("1"), rows("")),
    rows_from_a_function=(
        rows("1"),
        {FILE: f"import pytest\ndef rows(): return [pytest.param(1, marks={SKIP})]\n" + ROWS.replace("[%s]", "rows()")},
    ),
    renamed=({}, {FILE: marked(RENAMED, "test_overdue", SKIP)}),
    moved=({}, {FILE: None, "tests/unit/test_new.py": fees()[FILE]}),
    moved_and_renamed=({}, {FILE: None, "tests/test_new.py": marked(RENAMED, "test_overdue", SKIP)}),
    module=(rows("1"), {FILE: ROWS % "1" + f"pytestmark = {SKIP}\n"}),
    parameter=(rows("1, 2"), rows("1, pytest.param(2, OFF)")),
    parameter_relabelled=(rows("1, 2"), rows("1, pytest.param(2, id='two', OFF)")),
    parameter_to_whole=(rows("1, pytest.param(2, OFF)"), {FILE: marked(ROWS % "1, 2", "test_late_fee", SKIP)}),
    another_parameter_listed=(rows("1, 2") | loans(f"{TEST}[1]"), rows("1, pytest.param(2, OFF)")),
    deliberate_to_flaky=(fees(WINDOWS), fees(FLAKY_THERE)),
    retry_to_skip=(fees("pytest.mark.flaky"), fees()),
    second_platform=(fees(FLAKY_THERE), fees(f"{FLAKY_THERE}\n@{FLAKY_THERE.replace('nt', 'posix')}")),
    another_test_listed=(loans(f"{FILE}::test_shelf"), fees()),
    entry_removed=(loans(TEST), fees() | loans()),
    heir=({FILE: HEIR % ""}, {FILE: HEIR % f"@{SKIP}"}),
    override=({FILE: HEIR % ""}, {FILE: HEIR % "" + f"    @{SKIP}\n    def test_a(self): super().test_a()\n"}),
    base=({"tests/base.py": BASE % ""}, {"tests/base.py": BASE % f"@{SKIP}"}),
    unusual_name=(UNUSUAL, {"qa/check_fees.py": fees()[FILE]}),
    setting_dropped=(UNUSUAL, {"qa/check_fees.py": fees()[FILE], "pytest.ini": ""}),
    java=(other(JAVA), other(JAVA, "@Disabled")),
    js=(other(JS), other(JS, ".skip")),
    js_retitled=(other(JS), {JS[0]: (JS[1] % ".skip").replace("adds", "sums")}),
    go=(other(GO), other(GO, "t.Skip()")),
    rust=(other(RUST), other(RUST, "#[ignore]\n")),
)
def test_an_unlisted_freeze_is_an_error(judge, before, after):
    assert [finding.severity for finding in judge("unlisted-freeze", before, after)] == ["error"]


@cases(
    conditional=({}, fees(WINDOWS)),
    born_flaky=({}, {FILE: TEST_FEES + "@pytest.mark.flaky\ndef test_new(): connect()\n"}),
    go_short=(other(GO), other(GO, "if testing.Short() { t.Skip() }")),
)
def test_a_lesser_mark_is_a_warning(judge, before, after):
    assert [finding.severity for finding in judge("unlisted-freeze", before, after)] == ["warning"]


@cases(
    entry=({}, fees() | loans(TEST)),
    earlier_entry_for_the_file=(loans(FILE), fees()),
    exemption=({}, fees() | exempt()),
    parameter_listed=(rows("1, 2"), rows("1, pytest.param(2, OFF)") | loans(f"{TEST}[2]")),
    untold_parameter_listed=(rows("1, f()"), rows("1, pytest.param(f(), OFF)") | loans(f"{TEST}[n1]")),
    class_listed=({FILE: HEIR % ""}, {FILE: HEIR % f"@{SKIP}"} | loans(f"{FILE}::TestFees")),
    inherited_listed=(
        {FILE: HEIR % "", "tests/base.py": BASE % ""},
        {"tests/base.py": BASE % f"@{SKIP}"} | loans(f"{FILE}::TestFees::test_a"),
    ),
    generated_listed=(fees("expand([1])"), fees(f"expand([1])\n@{SKIP}") | loans(f"{TEST}_0")),
    formatted=(fees(WINDOWS), fees('pytest.mark.skipif(\n    (os.name=="nt"),\n    reason="no fork",\n)')),
    reworded=(fees(f"{SKIP}(reason='later')"), fees(f"{SKIP}(reason='flaky')")),
    eased=(fees(), fees("pytest.mark.flaky")),
    old_mark_renamed=(fees(), {FILE: marked(RENAMED, "test_overdue", SKIP)}),
    old_mark_moved=({FILE: TWINS}, {FILE: None, "tests/test_new.py": TWINS}),
    old_row_relabelled=(rows("1, pytest.param(2, OFF)"), rows("1, pytest.param(2, id='two', OFF)")),
    new_row=(rows("1"), rows("1, pytest.param(2, OFF)")),
    new_test=({}, {FILE: TEST_FEES + "@pytest.mark.xfail\ndef test_new(): connect()\n"}),
    not_a_test_file=({"qa/check_fees.py": TEST_FEES}, {"qa/check_fees.py": fees()[FILE]}),
    java_by_name=(other(JAVA), other(JAVA, "@Disabled") | loans("shop.CartTest::adds")),
    java_by_class=(other(JAVA), other(JAVA, "@Disabled") | loans("shop.CartTest")),
    js_by_file=(other(JS), other(JS, ".skip") | loans(JS[0])),
    js_by_junit_id=(other(JS), other(JS, ".skip") | loans("cart adds::cart adds")),
    js_formatted=(other(JS, ".skip"), {JS[0]: (JS[1] % "\n.skip").replace("'", '"')}),
    go_by_package=(other(GO), other(GO, "t.Skip()") | loans("example.test/cart::TestAdds")),
)
def test_no_unlisted_freeze(judge, before, after):
    assert judge("unlisted-freeze", before, after) == []


def test_the_finding_points_at_the_mark(judge):
    [finding] = judge("unlisted-freeze", {}, fees())
    assert (finding.test, finding.path, finding.line) == (TEST, FILE, 6)


def test_a_ledger_in_a_subfolder_judges_only_that_folder(judge):
    assert judge("unlisted-freeze", {LEDGER: None, f"web/{LEDGER}": ""}, fees()) == []


def test_files_that_no_rule_needs_are_not_parsed(judge, monkeypatch):
    parsed, parse = [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda source, **options: parsed.append(source) or parse(source, **options))
    after = {"library/skip.py": "skip = 1\n", FILE: RENAMED, "qa/check_fees.py": fees()[FILE]}
    assert judge("unlisted-freeze", UNUSUAL, after)
    assert set(parsed) == {TEST_FEES.encode(), fees()[FILE].encode()}


@cases(
    entry=({}, loans(TEST) | CODE),
    exemption=({}, exempt() | fees() | CODE),
    whole_file=(fees(), loans(FILE) | CODE),
    deliberately_skipped=(fees(WINDOWS), loans(TEST) | CODE),
    exempt_but_awake=(exempt(), loans(TEST) | CODE),
    renamed=({}, loans(f"{FILE}::test_overdue") | {FILE: RENAMED} | CODE),
    entry_pointed_at_another_test=(loans(f"{FILE}::test_shelf"), loans(TEST) | CODE),
    second_parameter=(rows("1, 2") | loans(f"{TEST}[1]"), loans(f"{TEST}[1]", f"{TEST}[2]") | CODE),
    widened=(rows("1, 2") | loans(f"{TEST}[1]"), loans(TEST) | CODE),
    inherited=({FILE: HEIR % ""}, loans(f"{FILE}::TestFees::test_a") | CODE),
    requirements=({}, loans(TEST) | {"requirements.txt": "click\n"}),
    code_called_a_test_file=({}, loans(TEST) | CODE | {"tests/pytest.ini": "[pytest]\npython_files = loans.py"}),
    tests_beside_code=({"pytest.ini": "[pytest]\npython_files = *.py"}, loans(TEST) | CODE),
    java=(other(JAVA), loans("shop.CartTest::adds") | CODE),
    rust_code=(other(RUST), loans("src/cart.rs::adds") | {RUST[0]: RUST[1] % "#[ignore]\n" + "fn more() {}\n"}),
)
def test_a_freeze_mixed_with_code_is_an_error(judge, before, after):
    assert [finding.severity for finding in judge("mixed-freeze", before, after)] == ["error"]


@cases(
    tests_and_prose=({}, loans(TEST) | fees() | {"README.md": "", "docs/a.txt": "", "conftest.py": ""}),
    first_ledger=({LEDGER: None}, loans(TEST) | CODE),
    already_frozen=(fees(), loans(TEST) | CODE),
    frozen_parameter=(rows("1, pytest.param(2, OFF)"), loans(f"{TEST}[2]") | CODE),
    narrowed=(loans(FILE), loans(TEST) | CODE),
    entry_edited=(loans(TEST), {LEDGER: entry(owner="payments")} | CODE),
    entry_follows_a_rename=(loans(TEST), loans(f"{FILE}::test_overdue") | {FILE: RENAMED} | CODE),
    new_test=({}, loans(f"{FILE}::test_new") | {FILE: TEST_FEES + "def test_new(): connect()\n"} | CODE),
    unusual_name=(UNUSUAL, loans("qa/check_fees.py::test_shelf") | {"qa/check_fees.py": RENAMED}),
    java_id_respelt=(other(JAVA) | loans("shop.CartTest::adds"), loans(f"{JAVA[0]}::adds") | CODE),
    rust_mark=(other(RUST), loans("src/cart.rs::adds") | other(RUST, "#[ignore]\n")),
)
def test_no_mixed_freeze(judge, before, after):
    assert judge("mixed-freeze", before, after) == []


def test_a_test_that_only_the_target_has_is_an_existing_test(project):
    project.start("").land({"tests/test_new.py": "def test_new(): pass\n"})
    project.write({LEDGER: entry(test="tests/test_new.py", substitute=SUBSTITUTE)} | CODE)
    assert [finding.rule for finding in gate.check(project.root, today=TODAY).findings] == ["mixed-freeze"]


def test_an_entry_that_landed_after_the_branch_began_lists_the_freeze(project):
    project.start("").land(loans(TEST))
    assert gate.check(project.write(fees() | CODE).root, today=TODAY).findings == ()


@cases(
    widened=(fees(FLAKY_THERE), fees(FLAKY_THERE.replace("== 'nt'", "in ('nt', 'posix')"))),
    condition_restated=(fees(FLAKY_THERE), fees(FLAKY_THERE.replace("os.name == 'nt'", "WINDOWS"))),
    hanging_indent=({}, fees(WINDOWS.replace("needs fork", "no hanging indent"))),
)
def test_what_may_or_may_not_freeze_more_is_a_warning(judge, before, after):
    assert [finding.severity for finding in judge("unlisted-freeze", before, after)] == ["warning"]
