"""An edit changes what it is for, and leaves comments, order, unknown keys, the BOM and line ends."""

import codecs
import datetime
import re

import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.errors import GateError
from gate.ledger import disk
from gate.ledger.editing import add_entry, add_replay, edited, remove_entry, set_expiry, set_table
from tests.project import TODAY

ROW = {"date": TODAY, "commit": "3f2a9c1", "runs": 40, "failures": 3, "seeds": list(range(1000, 1030))}
PROOF = {"status": "proven", "caught": 2, "reason": None}
OLD_ROW = "date = 2030-01-01, commit = 'a', runs = 1, failures = 0"

# Each % becomes a number of its own, so that a comment can be told from every other.
REMARKS = st.sampled_from(["", "# c%.", '  # c%. don\'t "quote" [[quarantine]] ]', "\t# c%. é\u2028x = 1"])
UNKNOWN = [
    "k% = 'a # b'",
    '"k% x" = """\n[[quarantine]]\nexpires = 1 # no\n"""',
    "k% = [\n  1, # c%.\n  ['a]'],\n]",
    "k%.x = { expires = 1 }",
    "k% = '''it's\\'''",
]
EXPIRIES = ["expires = 2030-01-01", "  expires='2030-01-01'", '"expires" = 2030-01-01 10:00:00']
REPLAYS = ["replay = []", f"replay = [\n  {{ {OLD_ROW} }}, # c%.\n]"]
TABLES = [
    ["[quarantine.proof]", "status = 'un#proven'", 'reason = "a \\" # b"', "k% = 1"],
    ["[ quarantine.proof ]"],
    ["[quarantine.matrix]", "runs = 1"],
]


@st.composite
def ledgers(draw):
    def lines(statements):
        before = st.sampled_from(["", "", "\n", "# c%.\n"])
        return "".join(f"{draw(before)}{each}{draw(REMARKS)}\n" for each in statements)

    blocks = []
    for number in range(draw(st.integers(1, 3))):
        keys = [f"test = 'a.B::t{number}'", draw(st.sampled_from(EXPIRIES)), draw(st.sampled_from(UNKNOWN))]
        replay = draw(st.sampled_from([None, "table", *REPLAYS]))
        tables = draw(st.sampled_from([[], *TABLES])) + ["[[quarantine.replay]]", *OLD_ROW.split(", ")] * (
            replay == "table"
        )
        body = lines([*draw(st.permutations(keys + [replay] * (replay in REPLAYS))), *tables])
        blocks.append(draw(st.sampled_from(["\n", "\n# c%.\n", "", "# c%.\n"])) + "[[quarantine]]\n" + body)
    numbers = iter(range(1000))
    head, *blocks, tail = (
        re.sub("%", lambda _: str(next(numbers)), part)
        for part in (
            "# c%.\nversion = 1\n",
            *blocks,
            draw(st.sampled_from(["", "\n# c%.\n", "\n[policy]\nwake = true\n"])),
        )
    )
    return head, blocks, tail


def is_within(few, many):
    rest = iter(many)
    return all(each in rest for each in few)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("ledger") / "quarantine.toml"


@settings(max_examples=60)
@given(ledgers(), st.integers(0, 5), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans(), st.text())
def test_edits_lose_nothing(file, parts, index, end, bom, is_cut, words):
    head, blocks, tail = parts
    index %= len(blocks)
    old = "".join([head, *blocks, tail]).removesuffix("\n" * is_cut).replace("\n", end)
    file.write_bytes(codecs.BOM_UTF8 * bom + old.encode())
    fields = {
        "test": f"a.py::t[{words}]",
        "obligation": words,
        "guards": [words] * 9,
        "matrix": {"cells": {"a": words}},
    }
    edits = {
        "add": lambda text: add_entry(text, fields),
        "expiry": lambda text: set_expiry(text, index, TODAY),
        "replay": lambda text: add_replay(text, index, ROW),
        "proof": lambda text: set_table(text, index, "proof", PROOF),
        "remove": lambda text: remove_entry(text, index),
    }
    for name, edit in edits.items():
        content = edited(disk.load(file), lambda text, _, edit=edit: edit(text))[1]
        assert content.startswith(codecs.BOM_UTF8) == bom
        new, wanted = content.decode("utf-8-sig"), tomli.loads(old)
        assert not {"\r", "\n"} & set(new.replace(end, ""))
        own, kept = wanted["quarantine"][index], old
        if name == "add":
            wanted["quarantine"].append(fields)
            assert new.startswith(old)
        elif name == "expiry":
            own["expires"] = TODAY
        elif name == "replay":
            own.setdefault("replay", []).insert(0 if "replay = [" in blocks[index] else 9, ROW)
            assert is_within(old, new)
        elif name == "proof":
            own.setdefault("proof", {}).update(status="proven", caught=2)
            own["proof"].pop("reason", None)
        else:
            wanted["quarantine"].remove(own)
            wanted = {key: value for key, value in wanted.items() if value != []}
            kept = "".join([head, *blocks[:index], *blocks[index + 1 :], tail])
        assert repr(tomli.loads(new)) == repr(wanted)  # A repr shows the order of keys too.
        assert re.findall(r"# c\d+\.[^\r\n]*", new) == re.findall(r"# c\d+\.[^\r\n]*", kept)
        for other in blocks[:index] + blocks[index + 1 :]:
            assert other.strip("\n").replace("\n", end) in new


A, B = "[[quarantine]]\ntest = 'a'\n", "[[quarantine]]\ntest = 'b'\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", B),
        ("# ours", f"# ours\n\n{B}"),
        ("quarantine = []  # none [yet]\n", f"# none [yet]\n\n{B}"),
        ("[quarantine]\ntest = 'a'\n", f"{A}\n{B}"),
    ],
)
def test_adding_to_a_ledger_with_no_array_of_entries(old, new):
    assert add_entry(old, {"test": "b", "owner": None}) == new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"# ours\n{A}\n# why b\n{B}", f"# ours\n\n# why b\n{B}"),
        (f"# ours\n\n# why a\n{A}\n{B}", f"# ours\n\n{B}"),
        (f"version = 1\n\n# payments\n\n{A}{B}", f"version = 1\n\n# payments\n\n{B}"),
        (f"{A}\n[policy]\nwake = true\n\n[quarantine.proof]\ncaught = 1\n", "\n[policy]\nwake = true\n"),
    ],
)
def test_a_removed_entry_takes_only_its_own_comments(old, new):
    assert remove_entry(old, 0) == new


def test_a_loosely_typed_date_is_replaced():
    assert set_expiry(f"{A}Expires = 2030/1/2# soon", 0, datetime.date(2031, 1, 2)) == f"{A}Expires = 2031-01-02# soon"


def test_an_inline_table_is_refused_and_not_guessed_at():
    inline = "quarantine = [{ test = 'a' }]\n"
    for edit in (
        lambda: add_entry(inline, {"test": "b"}),
        lambda: remove_entry(inline, 0),
        lambda: set_table(A + "proof = { caught = 1 }\n", 0, "proof", PROOF),
    ):
        with pytest.raises(GateError, match="inline table"):
            edit()
