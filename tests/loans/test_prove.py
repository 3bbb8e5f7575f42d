"""`gate prove`: a substitute counts only if it can fail."""

import pytest

from gate.lab.substitutes.mutation import fairly
from gate.lab.workspace.confinement import has_landlock
from gate.languages.mutants import mutants_of
from gate.ledger.reading import read_ledger
from tests.loans import RULES, asked, checking, flaking, lend
from tests.project import FEES, SUBSTITUTE, TEST, TEST_RULES, TODAY, entry

# With no constant, no mutant needs a new process.
PLAIN = {"library/fees.py": FEES.replace("* DAILY", "* 25")}


def proof(project, *args, code=0):
    return asked(project, "prove", TEST, *args, code=code)["proofs"][0]


def fates(found):
    return {each["diff"][-1].removeprefix("+ "): each["substitute"] for each in found["mutants"]}


def test_survivors_are_shown_as_diffs_and_the_proof_is_recorded(project):
    ledger = "# ours\n" + entry()
    lend(project, ledger=ledger)
    before = (project.root / "library/fees.py").stat().st_ctime_ns
    shown = project.gate("prove", "--write", f"--today={TODAY}").stdout
    share = "caught 4 of the 5 mutants that the quarantined test catches (80%)."
    assert shown.startswith(f"proven: {TEST}\n  The substitute passed 10 runs, and {share}")
    assert "survived: library/fees.py:1\n    - DAILY = 25\n    + DAILY = 26\n" in shown
    recorded = f'[quarantine.proof]\nstatus = "proven"\ndate = {TODAY}\ntried = 6\nmutants = 5\ncaught = 4\n'
    assert project.read("quarantine.toml").rstrip() == ledger + recorded.rstrip()
    assert (project.root / "library/fees.py").stat().st_ctime_ns == before
    assert project.git("status", "--porcelain", "--ignored") == "M quarantine.toml"


def test_every_definition_has_a_mutant_before_any_has_two():
    code = "".join(f"def f{n}(a):\n    if a > 1:\n        return a + 2\n" for n in range(40)).encode()
    every = list(mutants_of("m.py", code, ["*"], range(1, 121)))
    order = fairly(every)
    assert set(order) == set(every) and len({each.definition for each in order[:40]}) == 40
    assert {each.kind for each in order[:30]} == {each.kind for each in every}
    assert max(each.line for each in order[:30]) > 90


def test_a_dry_run_writes_nothing(project):
    lend(project, PLAIN, ledger=entry())
    shown = project.gate("prove", "--write", "--dry-run", "--mutants=1", f"--today={TODAY}").stdout
    assert "+tried = 2\n" in shown
    assert project.read("quarantine.toml") == entry()


NOT_FREE = "assert late_fee(2) == 50 and not hasattr(fees, 'FREE')"
COUNTED = "tally = os.environ['TALLY']; open(tally, 'a').write('.'); runs = os.path.getsize(tally)\n"


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (checking("assert late_fee(2) == late_fee(2)"), "cannot fail"),
        (checking("1 / late_fee(2)"), "cannot fail"),
        (checking("assert fees.shelf('a') == 'A'"), "executes none of the guarded code"),
        (checking("assert late_fee(2) == 50 and random.random() < 0.5"), "failed on run"),
        (checking("assert late_fee(2) == 50 and os.environ['PYTHONHASHSEED'] == '1'"), "failed on run 9"),
        (checking(COUNTED + "late_fee(2)\nassert runs < 12"), "failed with no mutant"),
        (checking(COUNTED + "late_fee(2)\nassert runs < 12 or runs % 3 == 2"), "cannot fail"),
        (checking("pytest.importorskip('no_such_module')"), "is skipped"),
        (checking("assert late_fee(2) == 50", above="@pytest.mark.flaky(reruns=2)"), "is marked"),
        ({RULES: ""}, "does not exist"),
        (checking("fees.FREE = True", "tests/test_a.py::test_a") | checking(NOT_FREE), "fails after the other tests"),
    ],
    ids="tautology crash elsewhere random hash decays flickers skipped retried gone polluted".split(),
)
def test_a_weak_substitute_is_refused(project, tmp_path, files, reason):
    ledger = entry(guards=["library/fees.py::late_fee"])
    (tally := tmp_path / "tally").touch()
    lend(project, PLAIN | files, ledger=ledger).env["TALLY"] = str(tally)
    found = asked(project, "prove", "--write", f"--today={TODAY}", f"--share={tally}", code=1)
    assert not found["ok"]
    assert reason in found["proofs"][0]["reason"]
    assert project.read("quarantine.toml") == ledger


@pytest.mark.skipif(not has_landlock(), reason="needs Landlock")
def test_a_write_that_a_subprocess_is_refused_in_silence_is_no_catch(project, tmp_path):
    write = f"os.system('echo 1 2>/dev/null >{tmp_path}/%d' % os.getpid())\nlate_fee(2)\n"
    lend(project, PLAIN | checking(write + f"assert os.path.exists('{tmp_path}/%d' % os.getpid())"), ledger=entry())
    assert "seems to write outside its copy" in project.gate("prove", TEST, code=2).stderr


def test_a_test_that_comes_later_does_not_spoil_a_substitute(project):
    lend(project, PLAIN | checking("fees.FREE = True", "tests/test_z.py::test_z") | checking(NOT_FREE), ledger=entry())
    assert [proof(project)[key] for key in ("status", "note")] == ["proven", None]


def test_less_than_half_is_partial_in_the_output_the_ledger_and_the_report(project):
    lend(project, checking("assert late_fee(2) != 0"), ledger="[policy]\nrequire = ['proof']\n" + entry())
    shown = project.gate("prove", "--write", f"--today={TODAY}").stdout
    assert shown.startswith(f"partial: {TEST}") and "caught 2 of the 5 mutants" in shown
    assert 'status = "partial"' in project.read("quarantine.toml")
    assert project.check()["findings"] == []
    (reported,) = asked(project, "report", f"--today={TODAY}")["entries"]
    assert not reported["proven"] and reported["proof"].startswith("partial: catches 2 of the 5")


@pytest.mark.parametrize(
    ("table", "status"),
    [
        ("tried = 9\nmutants = 4\ncaught = 2", "proven"),
        ("tried = 9\nmutants = 5\ncaught = 2", "partial"),
        ("mutants = 5\ncaught = 5\nreason = 'the quarantined test could not pass here'", "unproven"),
    ],
)
def test_a_stored_proof_is_judged_by_its_counts(table, status):
    text = f"version = 1\n{entry()}[quarantine.proof]\nstatus = 'proven'\n{table}\n"
    assert read_ledger(text.encode(), "quarantine.toml").entries[0].proof_status == status


@pytest.mark.parametrize("body", ["assert late_fee(2) == 51", "pytest.importorskip('card_reader')"])
def test_nothing_is_proven_for_a_test_that_cannot_pass_here(project, body):
    lend(project, PLAIN | flaking(body), ledger=entry())
    assert "cannot show which bugs it would catch" in project.gate("prove", TEST, "--write", code=2).stderr
    assert project.read("quarantine.toml") == entry()


def twins(body, above=""):
    """A quarantined test, and a substitute that is the same."""
    return flaking(body, above=above) | checking(body, above=above)


SHAPES = """\
    import functools

    LIMIT = 7

    def doubled(function):
        @functools.wraps(function)
        def wrapper(n):
            return function(n) * 2
        return wrapper

    @doubled
    def decorated(n):
        return n + 10

    def adder(step):
        def add(n):
            return n + step
        return add

    add_three = adder(3)

    class Till:
        FEE = 40

        @staticmethod
        def charge(n):
            if n > LIMIT:
                return n + Till.FEE
"""


def test_mutants_reach_decorated_functions_methods_closures_and_constants(project):
    body = "assert (decorated(5), add_three(5), Till.charge(8)) == (30, 8, 48)"
    files = twins(body, above="from library.shapes import add_three, decorated, Till")
    lend(project, {"library/shapes.py": SHAPES} | files)
    found = fates(proof(project, "--substitute", SUBSTITUTE, "--guard", "shapes.py"))
    assert set(found.values()) == {"caught"} and "if n >= LIMIT:" not in found
    wanted = {
        "return function(n) + 2",
        "return n + 11",
        "return n - step",
        "return n - Till.FEE",
        "if not (n > LIMIT):",
    }
    assert wanted | {"return 0", "LIMIT = 8", "FEE = 41"} <= set(found)


def test_crashes_and_hangs_are_not_catches(project):
    source = """\
        SIZES = (1,)
        assert SIZES == (1,)

        def late_fee(days):
            assert days == 2
            while days == 0:
                pass
            return SIZES
    """
    lend(project, {"library/fees.py": source, "tests/conftest.py": "import library.fees"} | twins("late_fee(2)"))
    flags = ("--substitute", SUBSTITUTE, "--guard=library/fees.py::late_fee", "--timeout=3")
    assert "catches nothing" in project.gate("prove", TEST, *flags, code=2).stderr


def test_a_substitute_that_only_crashes_or_hangs_catches_nothing(project):
    files = flaking("assert late_fee(0) == 1") | checking("while late_fee(0) == 0: pass\n'ab'[late_fee(0)]")
    lend(project, {"library/fees.py": "def late_fee(days):\n    return days + 1\n"} | files, ledger=entry())
    found = proof(project, code=1)
    assert (found["caught"], fates(found)["return 0"], fates(found)["return days + 2"]) == (0, "hung", "crashed")


def test_a_script_in_another_encoding_is_mutated_for_a_subprocess(project):
    script = "# coding: latin-1\nimport sys\nunused = 1\nsys.stdout.write(ascii('é' * 2))\n".encode("latin-1")
    body = "assert subprocess.check_output([sys.executable, 'tool.py']) == ascii('éé').encode()"
    lend(project, {"tool.py": script} | twins(body, above="import subprocess, sys"))
    found = fates(proof(project, "--substitute", SUBSTITUTE, "--guard", "tool.py"))
    assert found["sys.stdout.write(ascii('é' * 3))"] == "caught" and "unused = 2" not in found


def test_shared_folders_and_the_data_of_tests_are_not_mutated(project):
    files = {"tests/data.py": "FEE = 50"} | checking("assert late_fee(2) == FEE", above="from tests.data import FEE")
    lend(project, files, ledger=entry(guards=["*.py"]))
    assert "nothing to mutate" in project.gate("prove", TEST, "--share", "library", code=2).stderr
    assert project.read("library/fees.py") == FEES


def test_one_skipped_parameter_does_not_spoil_a_substitute(project):
    cases = "@pytest.mark.parametrize('n', [1, 2])\ndef test_each(n):\n    n == 1 or pytest.importorskip('no_such')\n"
    files = {RULES: f"{TEST_RULES}\n{cases}    assert late_fee(n) == 25\n"}
    assert proof(lend(project, PLAIN | files), "--substitute", f"{RULES}::test_each", "--mutants=1")["ok"]


def test_what_cannot_be_proven_is_told_apart_from_a_refusal(project):
    entries = entry(substitute="app.FeeTest::grows") + entry(test="a.B::c")
    entries += entry(test="tests/test_fees.py::test_shelf", guards=["README.md"])
    found = asked(lend(project, ledger=entries), "prove", code=2)
    assert [each["reason"] for each in found["unproven"]] == [
        "the substitute app.FeeTest::grows cannot be proven here: its id names no file"
        " (write it as path::name, and give the ledger a [[runner]] table)",
        "the quarantined test cannot show which bugs it would catch: its id names no file"
        " (write it as path::name, and give the ledger a [[runner]] table)",
        "the guards cover no code that the gate can mutate",
    ]
    assert "the quarantined test itself" in proof(project, "--substitute", TEST, code=1)["reason"]
    assert "has no entry" in project.gate("prove", SUBSTITUTE, code=2).stderr


@pytest.mark.parametrize(
    ("code", "body", "counts"),
    [
        ("f'Dear {n}, it is due'", "assert 'Dear 1, it' in late_fee(1)", True),
        ("'Fee ' + str(n)", "assert late_fee(1).startswith('Fee ')", True),
        ("sorted(set(n))", "assert len(late_fee('aab')) == 2", True),
        ("dict(name=n.strip())", "assert late_fee(' a ')['name'] == 'a'", True),
        ("n * 25", "from library.till import charge\ncharge(late_fee(2))", False),
        ("n * 25", "from library.till import assert_owed\nassert_owed(late_fee(2))", True),
        ("n * 25", "try:\n    1 / late_fee(2)\nexcept Exception:\n    pytest.fail('it crashed')", False),
    ],
)
def test_what_counts_as_a_check(project, code, body, counts):
    till = "def charge(n):\n    assert n > 0\ndef assert_owed(n):\n    assert n > 0\n"
    lend(project, {"library/fees.py": f"def late_fee(n):\n    return {code}\n", "library/till.py": till} | twins(body))
    done = project.gate("prove", TEST, "--substitute", SUBSTITUTE, "--guard", "fees.py", code=0 if counts else 2)
    assert ("catches nothing" not in done.stderr) == counts
