"""What `gate check` makes of the languages."""

import subprocess
import sys

import pytest

from tests.project import FEES, TEST_FEES, TODAY, entry, marked
from tests.rules.judging import judged, said

SCRIPT = "it('pays', () => { pay() })\n"
GO = "package till\n\nfunc TestPays(t *testing.T) { pay() }\n"


def grammars_loaded(project):
    code = (
        f"import datetime, re, sys, gate; gate.check('.', today={TODAY!r});"
        "print(*sorted(name for name in sys.modules if re.fullmatch('tree_sitter[a-z_]*|gate.*mutants', name)))"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=project.root, capture_output=True, text=True, check=True)
    return run.stdout.split()


def test_only_the_grammars_that_a_change_needs_are_loaded(project):
    project.start(entry(guards=["library/fees.py::late_fee"]), {"pay.test.ts": SCRIPT, "till_test.go": GO})
    project.write({"library/fees.py": FEES + "x = 1\n", "tests/test_fees.py": marked(TEST_FEES, "test_shelf", "slow")})
    assert grammars_loaded(project) == []
    assert grammars_loaded(project.write({"till_test.go": GO + "\n"})) == ["tree_sitter", "tree_sitter_go"]
    assert "mutants" not in str(grammars_loaded(project.write({"pay.test.ts": SCRIPT + "\n"})))


@pytest.mark.parametrize("substitute", ["pay.test.ts::refunds", "till_test.go::TestNo", "example.test/till::TestNo"])
def test_an_invented_substitute_is_refused(project, substitute):
    files = {"pay.test.ts": SCRIPT, "till_test.go": GO, "go.mod": "module example.test/till\n"}
    project.start(entry(substitute=substitute), files)
    assert said(project, "weak-substitute") == f"the substitute {substitute} does not exist"


def test_a_new_substitute_that_may_be_generated_gets_a_warning(project):
    project.start("", {"pay.test.ts": "contractTests(bank)\n"})
    project.write({"quarantine.toml": entry(substitute="pay.test.ts::refunds")})
    assert judged(project) == ["weak-substitute?"]


@pytest.mark.parametrize(("path", "source"), [("pay.test.ts", SCRIPT), ("a_test.go", GO), ("test_a.py", "x = 1\n")])
def test_a_test_file_that_does_not_parse_is_reported(project, path, source):
    project.start("", {path: source}).write({path: source + ")) (\n"})
    assert judged(project) == ["unlisted-freeze?"]
    assert f"{path} does not parse at line {source.count(chr(10)) + 1}" in said(project, "unlisted-freeze")


@pytest.mark.parametrize(("was", "severity"), [("", ""), ("@pytest.mark.skip\n", "?")], ids=["new", "old"])
def test_a_skip_in_a_python_file_that_does_not_parse(project, was, severity):
    source = "def test_a():\n    assert f(1) == 2\n)) (\n"
    project.start("", {"test_a.py": was + source}).write({"test_a.py": f"# Do not skip.\n@pytest.mark.skip\n{source}"})
    assert judged(project) == [f"unlisted-freeze{severity}"]


def test_the_tests_of_a_python_file_that_does_not_parse_are_not_called_removed(project):
    source = "def test_a():\n    assert f(1) == 2\n"
    project.start("", {"test_a.py": source}).write({"test_a.py": source + ")) (\n"})
    assert sorted(judged(project)) == ["hidden-test?", "unlisted-freeze?"]
    assert "cannot parse its file" in said(project, "hidden-test")


def test_a_substitute_is_not_assumed_in_a_file_that_does_not_parse(project):
    project.start(entry(substitute="pay.test.ts::refunds"), {"pay.test.ts": SCRIPT + ")) (\n"})
    assert judged(project) == ["weak-substitute"]
    assert "does not parse" in said(project, "weak-substitute")


@pytest.mark.parametrize(
    ("guard", "source"),
    [
        ("web/cart.ts::total", "// note\nfunction total() { return 1 }\nfunction other() { return 2 }\n"),
        ("till.go::Total", "package till // note\nfunc Total() int { return 1 }\nfunc Other() int { return 2 }\n"),
        ("cart.rs::Cart::total", "// note\nimpl Cart { fn total() -> u8 { 1 }\nfn other() -> u8 { 2 } }\n"),
    ],
)
def test_a_definition_guard(project, guard, source):
    path = guard.partition("::")[0]
    project.start(entry(guards=[guard]), {path: source})
    assert judged(project.write({path: source.replace("note", "remark").replace("2", "3")})) == []
    assert judged(project.write({path: source.replace("1", "3")})) == ["guard-touched"]
    assert "stale-entry" in judged(project.write({path: source, "quarantine.toml": entry(guards=[guard + "s"])}))
