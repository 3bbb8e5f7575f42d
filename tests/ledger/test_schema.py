import json

import pytest
import tomli
from hypothesis import example, given
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from gate.errors import GateError
from gate.ledger.reading import read_ledger
from gate.ledger.schema import ENTRY, POLICY, TOP, schema
from tests.project import ROOT, entry

VALIDATOR = Draft7Validator(schema(), format_checker=Draft7Validator.FORMAT_CHECKER)
VALUES = ["1", "-1", "true", "''", "'a.py::b'", "'todo'", "'warn'", "'skip'", "'*.{a,b}'", "[]", "['a']", "[1]", "{}"]


def by_schema(text):
    # Editors give a TOML date to a schema as text.
    return VALIDATOR.is_valid(json.loads(json.dumps(tomli.loads(text), default=str)))


def by_loader(text):
    try:
        ledger = read_ledger(text.encode(), "quarantine.toml")
    except GateError:
        return False
    records = (*ledger.entries, *ledger.exemptions)
    return not ledger.faults and all(fault.warning for record in records for fault in record.faults)


def test_published_schema_is_current_and_knows_every_key(project):
    Draft7Validator.check_schema(schema())
    assert project.gate("schema").stdout == (ROOT / "quarantine.schema.json").read_text("utf-8")
    top = schema()["properties"]
    assert set(top) == set(TOP)
    assert set(top["policy"]["properties"]) == set(POLICY)
    assert set(top["quarantine"]["items"]["properties"]) == set(ENTRY)


@pytest.mark.parametrize(
    "text", ["", entry(), entry(team="core"), (ROOT / "quarantine.example.toml").read_text("utf-8")]
)
def test_both_accept(text):
    assert by_schema(text) and by_loader(text)


@pytest.mark.parametrize(
    "text",
    [
        *(entry(**{key: None}) for key in ENTRY if ENTRY[key].required),
        entry(expires="01/02/2031"),
        entry(expires="2031-02-30"),
        entry(attribution="broken"),
        "version = 2",
        "[polcy]",
        "[policy]\nrules = 'off'",
        "[policy.rules]\nexpired = 'off'",
        "[policy.rules]\nremoved-test = false",
        "[policy.rules]\nremoved-test = 'warn'",
        "[policy]\nmax_day = 3",
        "[[exempt]]\ntest = 'a.py::b'",
        entry() + "[[quarantine.replay]]\ndate = 2031-01-01\n",
    ],
)
def test_both_refuse(text):
    assert not by_schema(text) and not by_loader(text)


@given(st.sampled_from([*ENTRY, *POLICY]), st.sampled_from(VALUES))
@example("guards", "[]")
def test_what_the_schema_accepts_the_loader_accepts(key, value):
    text = (entry(**{key: None}) if key in ENTRY else "[policy]\n") + f"{key} = {value}\n"
    # An empty text in place of a list is forgiven by the loader alone.
    assert by_schema(text) == by_loader(text) or (value == "''" and by_loader(text))
