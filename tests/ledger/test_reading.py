import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.errors import GateError
from gate.ledger.model import MAX_BYTES, Policy
from gate.ledger.reading import read_ledger
from tests.project import ROOT, TEST, day, entry

EXAMPLE = (ROOT / "quarantine.example.toml").read_bytes()


def read(text, path="quarantine.toml"):
    return read_ledger(text.encode() if isinstance(text, str) else text, path)


def faults(text):
    ledger = read(text)
    found = [*ledger.faults, *(fault for record in (*ledger.entries, *ledger.exemptions) for fault in record.faults)]
    return [(fault.line, f"{fault.message}; {fault.help}") for fault in found]


def with_line(key, line):
    return entry(**{key: None}).rstrip() + f"\n{line}\n"


def test_example_loads_and_shows_the_defaults():
    ledger = read(EXAMPLE)
    assert faults(EXAMPLE) == []
    assert ledger.policy == Policy()
    assert set(ledger.lines) == {*vars(Policy()), *(f"rules.{rule}" for rule in Policy().rules.by_id())}
    assert ledger.entries[0].replay[0] == (datetime.date(2027, 1, 2), "3f2a9c1", 40, 3)
    assert ledger.exemptions[0].reason == "Needs the card reader."


@pytest.mark.parametrize(
    "saved",
    [
        entry().encode("utf-8-sig"),
        entry().replace("\n", "\r\n"),
        entry().rstrip(),
        entry().replace("[[quarantine]]", "[[Quarantine]]").replace("guards", "GUARDS"),
        entry().replace("[[quarantine]]", "[quarantine]"),
        entry(test=f" {TEST} ", attribution=" order\t"),
        entry(test="./" + TEST.replace("/", "\\")),
        entry(guards="library/fees.py"),
        entry(guards=["./library/fees.py"]),
        entry(guards=["library\\fees.py"]),
        entry(expires=str(day(20))),
        entry(expires=f"{day(20):%Y/%m/%d}"),
        with_line("expires", f"expires = {day(20):%Y/%m/%d}"),
        with_line("expires", "expires = 2031-3-30"),
        with_line("expires", f"expires = {day(20)}T09:30:00Z"),
        with_line("expires", f"expires = {day(20)} 09:30:00"),
    ],
)
def test_as_people_save_it(saved):
    assert faults(saved) == []
    assert read(saved).entries == read(entry()).entries


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        (entry(expires="01/02/2031"), 7, "ambiguous"),
        (with_line("expires", "expires = 01/02/2031"), 7, "ambiguous"),
        (entry(expires="2031-02-30"), 7, "not on the calendar"),
        (entry(expires=True), 7, "not a date"),
        (entry(guards=["*.{ts,tsx}"]), 6, "brace"),
        (entry(guards=[]), 6, "empty"),
        (entry(guards=["!a.py"]), 6, "only negations"),
        (entry(guards=[3]), 6, "list of texts"),
        (with_line("guards", 'guards = "library\\fees.py"'), 7, "single quotes"),
        (entry(obligation="  "), 3, "empty"),
        (entry(attribution="Flaky."), 4, "names no cause"),
        (entry(attribution="It is just a flaky test"), 4, "names no cause"),
        (entry(attribution="TODO: find out"), 4, "names no cause"),
        (entry(attribution="broken"), 4, "not a flake"),
        (entry(substitute=None), 1, "`substitute` is missing"),
        (entry(action="ignore"), 8, '"mute" or "skip"'),
        (entry().replace("obligation", "obligaton"), 3, "did you mean `obligation`"),
        (entry().replace("quarantine", "quarentine"), 1, "did you mean `quarantine`"),
        ("\n[policy]\nmax_day = 3\n", 3, "did you mean `max_days`"),
        ("[policy]\nmax_days = true\n", 2, "whole number"),
        (entry() + entry(), 10, "already listed on line 1"),
        (f"[[exempt]]\ntest = '{TEST}'\n", 1, "`reason` is missing"),
        (entry() + "[[quarantine.replay]]\ndate = 2031-03-01\ncommit = 'a'\nruns = 2\nfailures = 3\n", 13, "more than"),
    ],
)
def test_fault_names_its_cause_and_line(text, line, says):
    ((found, message),) = faults(text)
    assert found == line
    assert says in message


def test_all_faults_in_one_run_with_lines_past_long_strings():
    text = '[[quarantine]]\nnote = """\n[[quarantine]]\ntest = 1\n"""\n' + entry(expires="soon", guards=3)[15:]
    assert [line for line, _ in faults(text + entry(test="a.py::b", attribution="todo"))] == [10, 11, 16]


def test_unknown_key_is_kept_with_a_warning():
    (read_entry,) = read(entry(team="core")).entries
    assert read_entry.unknown == {"team": "core"}
    assert [fault.warning for fault in read_entry.faults] == [True]


def test_one_bad_guard_lifts_no_other():
    assert [guard.text for guard in read(entry(guards=["{a,b}", "c.py"])).entries[0].guards] == ["c.py"]


def test_ids_are_relative_to_the_ledger_and_keep_their_parameters():
    (read_entry,) = read(entry(test="../t/test_a.py::test_b[x\\n::y]"), "svc/a/quarantine.toml").entries
    assert read_entry.test == "svc/t/test_a.py::test_b[x\\n::y]"


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (entry().encode("utf-16"), "UTF-16"),
        (entry().encode("utf-16-le"), "UTF-16"),
        (entry(note="café").encode("cp1252"), "line 8"),
        (entry() + "owner = \n", "line 9"),
        (entry() + "<<<<<<< HEAD\n", "merge conflict"),
        (entry() + "owner = \u201cme\u201d\n", "curly"),
        (entry().replace("\n", "\r"), "carriage return"),
        (f"```toml\n{entry()}```\n", "Markdown fence"),
        (entry().replace("= ", "=\xa0"), "non-breaking"),
        ("version = 2\n", "upgrade"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (b"#" * (MAX_BYTES + 1), "5 MiB"),
        ("[[quarantine]]\n" * 10_001, "10,000"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_unreadable(content, says):
    with pytest.raises(GateError) as caught:
        read(content)
    assert says in f"{caught.value} {caught.value.help}"


PIECES = [b"", b"\n", b"[", b"]]", b"'", b'"""', b"\\", b"=", b"\xff", b"\0", b"{a=1}", b"1e999", b"-1", b"[[]]", b"!"]


@given(st.lists(st.tuples(st.integers(0, len(EXAMPLE)), st.integers(0, 40), st.sampled_from(PIECES)), max_size=3))
def test_mangled_ledger_gives_faults_or_a_clear_error(edits):
    content = EXAMPLE
    for at, length, piece in edits:
        content = content[:at] + piece + content[at + length :]
    try:
        ledger = read(content)
    except GateError as error:
        assert error.help
        return
    for each in ledger.entries:
        whole = each.test and each.obligation and each.attribution and each.substitute and each.guards and each.expires
        assert whole or any(not fault.warning for fault in each.faults)
    assert all(1 <= line <= content.count(b"\n") + 1 for line, _ in faults(content))


VALUES = st.sampled_from(["1", "-1", "1.5", "nan", "true", "''", "[]", "[[]]", "[1, 'a']", "{}", "{a = 1}", "10:00:00"])
KEYS = st.sampled_from(
    "test guards substitute expires opened owner platforms matrix proof replay action require trunks never version "
    "policy quarantine exempt mode wake".split()
)


@given(st.sampled_from(["", "[policy]", "[[quarantine]]", "[[exempt]]"]), KEYS, VALUES)
def test_no_type_of_value_crashes_the_reader(header, key, value):
    try:
        found = faults(f"{header}\n{key} = {value}\n")
    except GateError as error:
        assert "upgrade" in error.help
    else:
        assert found or not header.startswith("[[")


def test_version_1_opens_whole():
    content = (ROOT / "tests/ledger/version1.toml").read_bytes()
    ledger = read(content)
    (loan,) = ledger.entries
    assert faults(content) == [] and len(ledger.exemptions) == 1
    assert (loan.expires, loan.opened, loan.replay[0].failures) == (day(20), day(0), 20)
    assert [guard.definition for guard in loan.guards] == ["line_amount", "settle", "payable"]
    assert loan.has("proof") and loan.matrix["culprits"] == ["tests/test_cash.py::test_cash_rounds_to_five_cents"]


def test_blank_items_empty_an_entry_but_leave_a_runner_idle():
    assert "`guards` is empty" in faults(with_line("guards", "guards = [' ']"))[0][1]
    assert faults("[[runner]]\npaths = [' ']\ncommand = 'make test'\njunit = 'out.xml'\n") == []
