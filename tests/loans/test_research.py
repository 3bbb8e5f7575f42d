"""A loan in one command: which code is guarded, what a proof is about, and which substitute is taken."""

import pytest
import tomli

from gate.lab.substitutes.coverage import sample_order
from tests.loans import RULES, TERMS, asked, checking, flaking, lend
from tests.project import SUBSTITUTE, TEST, TODAY, entry

ADD = ("add", TEST, *TERMS, "--attribution=order")
DESK = """\
    import logging

    def audit(text):
        return text.upper()

    def send(body, chunked):
        if chunked:
            body = body + "|"
        return body

    def charge(days):
        audit("charge")
        if days > 3:
            logging.getLogger("desk").warning("very late")
        return send(str(days * 25), True)
"""
USES = "from library.desk import audit, charge, send"
LOGS = f"{USES}\ndef test_late_fee(caplog):\n    charge(9)\n    assert len(caplog.records) == 1\n"


def others(number, body="assert audit('a') == 'A' and send('a', False) == 'a'", above=""):
    return {RULES: USES + "\nimport pytest\n" + "".join(f"{above}\ndef test_{n}(): {body}\n" for n in range(number))}


def desk(project, files, ledger=None):
    return lend(project, {"library/desk.py": DESK, "tests/test_fees.py": LOGS} | files, ledger=ledger)


def names(guards):
    return {each.partition("::")[2] for each in guards}


def test_what_many_awake_tests_execute_is_left_out_unless_a_line_of_it_is_particular(project):
    found = asked(desk(project, others(4)), "guards", TEST)
    assert names(found["guards"]) == {"send", "charge"}
    reason = "it is also executed by 4 other tests"
    assert found["shared"] == [{"guard": "library/desk.py::audit", "tests": 4, "reason": reason}]
    everything = asked(project, "guards", TEST, "--all")
    assert (names(everything["guards"]), everything["shared"]) == ({"audit", "send", "charge"}, [])
    assert asked(project, "guards", TEST, "--scope=tests/test_fees.py")["shared"] == []


def test_tests_that_are_quarantined_verify_nothing(project):
    desk(project, others(4, above="@pytest.mark.xfail(reason='flaky')"))
    assert asked(project, "guards", TEST)["shared"] == []


def test_it_never_proposes_no_guard(project):
    assert asked(desk(project, others(5, "charge(9)")), "guards", TEST)["guards"]


def test_among_many_definitions_those_stay_that_the_test_is_about_or_that_nothing_else_executes(project):
    steps = "".join(f"def step{n}(): return 1\n" for n in range(20))
    engine = f"{steps}def lonely(): return 1\ndef run(alone):\n    alone and lonely()\n"
    engine += "".join(f"    step{n}()\n" for n in range(20))
    above = "from library.engine import run"
    lend(project, {"library/engine.py": engine} | flaking("run(1)", above=above) | checking("run(0)", above=above))
    found = asked(project, "guards", TEST)
    assert (names(found["guards"]), len(found["shared"])) == ({"run", "lonely"}, 20)


def test_a_sample_takes_turns_between_neighbours_and_other_files():
    tests = [f"{file}.py::t{n}" for file in "abcd" for n in range(20)]
    order = sample_order(tests, "a.py", 1)
    assert sorted(order) == sorted(tests) and order[:8] == tests[:8]
    assert {each[0] for each in order[:48]} == set("abcd")


def test_a_substitute_that_checks_something_else_is_refused(project):
    desk(project, checking("assert charge(9) == '225|'", above=USES))
    done = project.gate(*ADD, "--substitute", SUBSTITUTE, code=1)
    assert "caught none of the 2 mutants that the quarantined test catches" in done.stderr
    assert project.git("status", "--porcelain") == ""


def test_with_no_candidate_it_shows_what_a_new_test_must_catch_and_such_a_test_is_then_taken(project):
    desk(project, checking("assert charge(9) == '225|'", above=USES))
    shown = project.gate(*ADD, code=1).stdout
    assert 'a new test must catch: library/desk.py:14\n  - logging.getLogger("desk").warning("very late")' in shown
    assert project.git("status", "--porcelain") == ""

    project.write({"tests/test_new.py": LOGS.replace("late_fee", "logs")})
    shown = project.gate(*ADD).stdout
    assert "Chose tests/test_new.py::test_logs as the substitute." in shown
    assert "caught 2 of the 2 mutants that the quarantined test catches (100%)" in shown
    written = tomli.loads(project.read("quarantine.toml"))["quarantine"][0]
    assert written["substitute"] == "tests/test_new.py::test_logs"
    assert written["proof"] == {"status": "proven", "date": TODAY, "tried": 25, "mutants": 2, "caught": 2}


@pytest.mark.parametrize("stable", ["tests/test_more.py::test_positive", "tests/test_then.py::test_positive"])
def test_a_candidate_that_is_not_stable_gives_way_to_the_next(project, stable):
    """The two execute the same lines, so their names decide which of them is tried first."""
    best = checking("assert late_fee(2) == 50 and os.environ['PYTHONHASHSEED'] == '1'")
    lend(project, best | checking("assert late_fee(2) > 0", stable))
    assert asked(project, *ADD, "--dry-run")["entry"]["substitute"] == stable


def test_a_test_that_catches_nothing_gets_no_proof(project):
    lend(project, flaking("late_fee(2)"))
    assert "catches nothing" in project.gate(*ADD, code=1).stderr
    assert "catches nothing" in project.gate(*ADD, "--substitute", SUBSTITUTE).stdout
    assert tomli.loads(project.read("quarantine.toml"))["quarantine"][0]["proof"]["status"] == "unproven"
    assert "catches nothing" in project.gate("prove", TEST, "--write", code=2).stderr


@pytest.mark.parametrize(
    "flake",
    [
        "assert random.random() > 0.5",
        "open(os.environ['TALLY'], 'a').write('.')\nassert os.path.getsize(os.environ['TALLY']) % 2",
    ],
    ids=["fails under the usual seed", "fails every other time"],
)
def test_a_failure_that_is_only_the_flake_is_no_catch(project, tmp_path, flake):
    (tally := tmp_path / "tally").touch()
    lend(project, flaking(f"late_fee(2)\n{flake}"), ledger=entry()).env["TALLY"] = str(tally)
    assert "catches nothing" in project.gate("prove", TEST, f"--share={tally}", code=2).stderr


def test_a_check_in_a_callback_counts(project):
    fees = "def late_fee(days, then):\n    then(days * 25)\n"
    body = "def then(fee):\n    assert fee == 50\nlate_fee(2, then)"
    lend(project, {"library/fees.py": fees} | flaking(body) | checking(body), ledger=entry())
    assert asked(project, "prove", TEST)["proofs"][0]["share"] == 1


def test_a_test_with_a_retry_mark_keeps_it(project):
    lend(project, flaking("assert late_fee(2) == 50", above="@pytest.mark.flaky(reruns=2)"))
    found = asked(project, *ADD, "--substitute", SUBSTITUTE, "--guard=library/fees.py", "--no-prove")
    assert (found["entry"]["action"], found["notes"]) == ("keep", [])
