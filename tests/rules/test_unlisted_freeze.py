import ast

import pytest

import gate
from tests.project import TEST, TEST_FEES, TODAY, marked
from tests.rules.freezes import (
    BASE,
    CODE,
    FILE,
    FLAKY_THERE,
    GO,
    HEIR,
    JAVA,
    JS,
    LEDGER,
    RENAMED,
    ROWS,
    RUST,
    SKIP,
    TWINS,
    UNUSUAL,
    WINDOWS,
    cases,
    exempt,
    fees,
    loans,
    other,
    rows,
)

CART = "import pytest\n\n\ndef test_a():\n    cart = make(items, owner)\n    assert cart.total(rate) == expected\n"
PADDING = "    x = [[-1 + 2 * 3], {4: (5, 6)}, not -7 < 8]\n"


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
    renamed_and_padded=({FILE: CART}, {FILE: marked(CART.replace("test_a", "test_b"), "test_b", SKIP) + PADDING}),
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
    assert set(parsed) == {TEST_FEES.encode(), RENAMED.encode(), fees()[FILE].encode()}


def test_an_entry_that_landed_after_the_branch_began_lists_the_freeze(project):
    project.start("").land(loans(TEST))
    assert gate.check(project.write(fees() | CODE).root, today=TODAY).findings == ()


@cases(
    widened=(fees(FLAKY_THERE), fees(FLAKY_THERE.replace("== 'nt'", "in ('nt', 'java')"))),
    condition_restated=(fees(FLAKY_THERE), fees(FLAKY_THERE.replace("os.name == 'nt'", "WINDOWS"))),
    hanging_indent=({}, fees(WINDOWS.replace("needs fork", "no hanging indent"))),
)
def test_what_may_or_may_not_freeze_more_is_a_warning(judge, before, after):
    assert [finding.severity for finding in judge("unlisted-freeze", before, after)] == ["warning"]


def ci(systems="ubuntu-latest"):
    steps = "[{uses: actions/setup-python@v5, with: {python-version: '3.12'}}, {run: pytest}]"
    job = f"{{strategy: {{matrix: {{os: [{systems}]}}}}, runs-on: '${{{{ matrix.os }}}}', steps: {steps}}}"
    return {".github/workflows/ci.yml": f"on: push\njobs:\n  test: {job}\n"}


def skipped_if(condition):
    return fees(f"pytest.mark.skipif({condition}, reason='later')")


@cases(
    any_python=({}, skipped_if("sys.version_info >= (3,)")),
    major=({}, skipped_if("sys.version_info[0] == 3")),
    pinned_python=(ci(), skipped_if("sys.version_info[:2] > (3, 10)")),
    linux=(ci(), skipped_if("sys.platform.startswith('linux') or slow()")),
    not_windows=(ci("ubuntu-latest, macos-14"), skipped_if("os.name != 'nt'")),
    widened=(ci() | fees(WINDOWS), skipped_if("os.name in ('nt', 'posix')")),
    go=(ci() | other(GO), other(GO, 'if runtime.GOOS == "linux" { t.Skip() }')),
    js=(ci() | other(JS), other(JS, ".skipIf(process.platform !== 'win32')")),
    java=(ci() | other(JAVA), other(JAVA, "@EnabledOnOs(OS.WINDOWS)")),
    rust=(ci() | other(RUST), other(RUST, "#[cfg_attr(unix, ignore)]\n")),
)
def test_a_skip_that_holds_wherever_ci_runs_is_an_error(judge, before, after):
    assert [finding.severity for finding in judge("unlisted-freeze", before, after)] == ["error"]


@cases(
    no_ci=({}, skipped_if("sys.platform == 'linux'")),
    another_leg=(ci("ubuntu-latest, windows-latest"), skipped_if("sys.platform == 'linux'")),
    own_runner=(ci("self-hosted"), skipped_if("sys.platform == 'linux'")),
    old_python=(ci(), skipped_if("sys.version_info < (3, 11)")),
    second_condition=(ci(), skipped_if("sys.platform == 'linux' and is_root()")),
    a_feature=(ci(), skipped_if("lacks_posix_spawn")),
    restated=(ci() | skipped_if("not has_registry()"), skipped_if("os.name != 'nt'")),
)
def test_a_skip_that_may_let_the_test_run_in_ci_is_a_warning(judge, before, after):
    assert [finding.severity for finding in judge("unlisted-freeze", before, after)] == ["warning"]


@pytest.mark.parametrize(
    "test",
    ["{mark}def test_{name}():\n    assert tax(1)\n", "{mark}class Test{name}:\n    def test_it(self): tax(1)\n"],
)
def test_a_skipped_test_excuses_only_one_of_its_renamed_copies(judge, test):
    def copies(**marks):
        tests = (test.format(name=name, mark=mark) for name, mark in marks.items())
        return {"tests/test_tax.py": "import pytest\n" + "".join(tests)}

    skip = "@pytest.mark.skip(reason='It needs a printer.')\n"
    before = copies(A=skip, B="")
    assert not judge("unlisted-freeze", before, copies(C="", D=skip))
    assert len(judge("unlisted-freeze", before, copies(C=skip, D=skip))) == 1
