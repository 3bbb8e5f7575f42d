import pytest

from tests.project import GUARDED, HARMLESS, SUBSTITUTE, TEST, TEST_FEES, TEST_RULES, day, entry, marked
from tests.rules.judging import judged, said, verdict

SHELF = "tests/test_fees.py::test_shelf"


@pytest.mark.parametrize(("left", "rules"), [(8, []), (7, ["expiring?"]), (0, ["expiring?"]), (-1, ["expired"])])
def test_expiry(project, left, rules):
    assert judged(project.start(entry(expires=day(left))).write(HARMLESS)) == rules


def test_expiry_may_block_only_its_guards(project):
    project.start('[policy]\nexpired_blocks = "guards"\n' + entry(expires=day(-1))).write(HARMLESS)
    assert judged(project) == ["expired?"]
    assert project.check(code=1, env={"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "schedule"})["ok"] is False
    assert judged(project.write(GUARDED)) == ["expired", "guard-touched"]


@pytest.mark.parametrize(
    ("substitute", "says"),
    [
        ("https://example.invalid/a.py::b", "link"),
        ("#412", "ticket"),
        ("SHOP-412", "ticket"),
        ("will add one later", "not a test id"),
        ("TODO::later", "not a test id"),
        ("README.md", "does not exist"),
        ("library/fees.py", "does not exist"),
        ("tests/test_rules.py::test_planned", "does not exist"),
        ("JIRA::SHOP-412", "ticket"),
        (SUBSTITUTE.replace(".py", ""), "does not exist"),
        (f"{SUBSTITUTE}()", "does not exist"),
        ("tests.test_fees::test_late_fee", "itself"),
        (TEST, "itself"),
        (f"{TEST}[1]", "itself"),
        ("tests/test_fees.py", "itself"),
        ([SUBSTITUTE, "soon"], "soon"),
    ],
)
def test_weak_substitute(project, substitute, says):
    project.start(entry(substitute=substitute))
    assert judged(project) == ["weak-substitute"]
    assert says in said(project, "weak-substitute")


@pytest.mark.parametrize("substitute", ["com.shop.FeesTest::grows", "tests/test_rules.py", f"{SUBSTITUTE}[a]"])
def test_sound_substitute(project, substitute):
    assert judged(project.start(entry(substitute=substitute))) == []


def test_substitute_must_stay_awake(project):
    project.start().write({"tests/test_rules.py": marked(TEST_RULES, "test_fee_grows_with_days", "pytest.mark.xfail")})
    assert "is frozen by @pytest.mark.xfail (tests/test_rules.py:6)" in said(project, "weak-substitute")
    other = entry(test=SUBSTITUTE, obligation="Fees grow.", substitute=SHELF)
    project.write({"tests/test_rules.py": TEST_RULES, "quarantine.toml": entry() + other})
    assert judged(project) == ["weak-substitute"]


def test_substitute_of_another_runner_may_not_be_deleted(project):
    script = "test('grows', () => {});\ntest('other', () => {});\n"
    project.start(entry(substitute="web/fees.test.js::grows"), {"web/fees.test.js": script})
    assert judged(project.write({"web/fees.test.js": script + "// note\n"})) == []
    assert judged(project.write({"web/fees.test.js": "test('other', () => {});\n"})) == ["weak-substitute"]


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


@pytest.mark.parametrize(
    ("never", "test", "rules"),
    [
        ("tests/**", TEST, ["protected-test"]),
        ("*::test_late_*", TEST, ["protected-test"]),
        ("test_late_fee", "tests/test_fees.py", ["protected-test"]),
        (TEST, "tests/test_fees.py", ["protected-test"]),
        (TEST, f"{TEST}[1]", ["protected-test"]),
        ("tests/security/**", TEST, []),
    ],
)
def test_protected_test(project, never, test, rules):
    assert judged(project.start(f"[policy]\nnever = ['{never}']\n" + entry(test=test))) == rules


def test_policy_requires_more_fields(project):
    policy = "[policy]\nrequire = ['owner', 'team']\n"
    assert judged(project.start(policy + entry())) == ["invalid-entry"] * 2
    assert judged(project.write({"quarantine.toml": policy + entry(owner="@a", team="core")})) == []


def test_warn_mode_reports_and_does_not_block(project):
    result = verdict(project.start('[policy]\nmode = "warn"\n' + entry()).write(GUARDED))
    assert (result.ok, result.blocked) == (False, False)


def test_ledger_in_a_subfolder_minds_its_own(project):
    ledger = entry(expires=day(-1), guards=["library/fees.py", "../shared/**"])
    project.start(ledger, {"shared/a.py": "", "other/a.py": ""}, folder="svc/")
    assert judged(project) == ["expired"]
    assert judged(project.write({"other/a.py": "1"})) == ["expired?"]
    assert judged(project.write({"shared/a.py": "1"})) == ["expired", "guard-touched"]
    assert judged(project.write({"shared/a.py": "", "svc/README.md": ""})) == ["expired"]


def test_unreadable_ledger_in_a_subfolder_stops_only_its_own(project):
    project.start(files={"svc/quarantine.toml": "oops"}).write(HARMLESS)
    assert judged(project) == ["invalid-entry?"]
    assert "svc/quarantine.toml, line 1" in project.write({"svc/a.py": ""}).check(code=2)


def test_named_ledgers_are_the_only_ones_judged(project):
    project.start(files={"ci/loans.toml": ""}).write(GUARDED)
    assert judged(project, ledgers=["ci/loans.toml"]) == []
    assert judged(project, ledgers=["."]) == ["guard-touched"]
    assert "ci/none.toml" in project.check("--ledger=ci/none.toml", "--warn-only", code=2)


@pytest.mark.parametrize(("rows", "rules"), [("['eur']", ["weak-substitute"]), ("CURRENCIES", []), ("['usd']", [])])
def test_a_substitutes_row_is_deleted(project, rows, rules):
    source = "import pytest\n@pytest.mark.parametrize('c', %s)\ndef test_a(c): assert c\n"
    project.start(entry(substitute="tests/test_c.py::test_a[usd]"), {"tests/test_c.py": source % "['eur', 'usd']"})
    assert judged(project.write({"tests/test_c.py": source % rows})) == rules


def test_another_runners_test_is_deleted_with_its_file(project):
    path = "src/test/java/shop/CartTest.java"
    project.start(entry(test="shop.CartTest::adds"), {path: "class CartTest {\n @Test void adds() { go(); }\n}\n"})
    assert judged(project.write({path: None})) == ["stale-entry"]
