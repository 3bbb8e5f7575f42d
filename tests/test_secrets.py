"""No secret is stored, posted or sent, and a masked id still matches its test."""

import html
import json
import os
import shlex
import sys
from unittest.mock import patch
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.flakes.record import read_outcomes
from gate.junit.matching import Matcher
from gate.junit.reader import cases_of
from gate.secrets import mask, mask_id
from gate.testid import covers
from tests.project import entry

TOKEN = "tk_4f9a77c1d2e8b3a6055e41c9d7f2a8b1"
PASSWORD = "Zx81-hunter2"
SECRETS = {"API_TOKEN": TOKEN, "DATABASE_URL": f"postgres://app:{PASSWORD}@db.invalid/shop"}
OTHERS = {"API_TOKEN": "another-1234", "DATABASE_URL": "postgres://app:other@db.invalid/shop"}
LOGIN = "tests/test_db.py::test_login[{masked:API_TOKEN}]"
CONNECTS = "tests/test_db.py::test_connects[postgres://app:{masked}@db.invalid/shop]"
TEST_DB = """\
import os

import pytest

from library.fees import late_fee

SEEN = []


@pytest.mark.parametrize("token", [os.environ.get("API_TOKEN"), "wrong-token"])
def test_login(token):
    assert late_fee(2) == 50
    assert not SEEN, f"refused {token}"
    assert "DOWN" not in os.environ, f"refused {token}"


@pytest.mark.parametrize("url", [os.environ.get("DATABASE_URL"), "sqlite://"])
def test_connects(url):
    if url != "sqlite://":
        SEEN.append(url)
"""


def is_clean(text):
    return TOKEN[:10] not in text and TOKEN[-10:] not in text and PASSWORD not in text


@pytest.fixture
def shop(project):
    project.env |= SECRETS
    project.start("", {"tests/test_db.py": TEST_DB})
    return project


def run_pytest(project, *args, **env):
    return project.run(sys.executable, "-m", "pytest", "-p", "no:randomly", "tests/test_db.py", *args, env=env)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:pw@db/shop", "postgres://app:{masked}@db/shop"),
        ("redis://:p@ss@cache:6379", "redis://:{masked}@cache:6379"),
        (f"https://{TOKEN}@host/x", "https://{masked}@host/x"),
        ("t[https://host/?a=1&access_token=abc123def]", "t[https://host/?a=1&access_token={masked}]"),
        ("ssh://git@host:22/x?key=name", None),
        ("t[http://host:80]@group", None),
    ],
)
def test_credentials_in_a_url(text, masked):
    assert mask(text) == (masked or text) == mask(mask(text))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "1"),
        ("SECRET", "true"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("TOKEN_FILE", "/run/token1"),
        ("PWD", "/home/shop1"),
        ("GIT_AUTHOR_EMAIL", "a1@shop.invalid"),
        ("TOKENIZERS_CACHE", "cache-123"),
    ],
)
def test_what_is_no_secret_stays(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert mask(f"test_a[{value}]") == f"test_a[{value}]"


@given(st.text("aZ9 /+=&<>'\"\\%$é€\n", min_size=1, max_size=8))
def test_every_spelling_of_a_value_is_masked(middle):
    secret = f"Qq1{middle}7Ww"
    in_id = secret.encode("unicode_escape").decode()
    spellings = [secret, in_id, repr(in_id), repr(secret), repr(secret.encode()), json.dumps(secret), json.dumps(in_id)]
    with patch.dict(os.environ, DB_PASSWORD=secret):
        for text in (*spellings, html.escape(secret), quote(secret), quote_plus(secret), shlex.quote(secret)):
            assert "Qq1" not in mask(text) and "7Ww" not in mask(text)
        assert covers(mask_id(f"a.py::t[{secret}]"), f"a.py::t[{in_id}]")


@pytest.mark.parametrize(
    "form", ["host=db password={} user=app", "host=db password='{} 2'", "Server=db;Pwd={};Uid=app"]
)
def test_the_password_of_a_connection_string_is_masked(monkeypatch, form):
    monkeypatch.setenv("DATABASE", form.format(PASSWORD))
    test = f"a.py::t[{form.format(PASSWORD)}]"
    assert is_clean(mask_id(test)) and covers(mask_id(test), test)


def test_pieces_of_a_secret_are_masked(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    assert is_clean(mask(f"assert '{TOKEN[:12]}...{TOKEN[-13:]}' == ''; wrong password {PASSWORD}"))
    assert mask(SECRETS["DATABASE_URL"]) == "postgres://app:{masked}@db.invalid/shop"


@pytest.mark.parametrize(
    ("value", "params", "is_meant"),
    [
        ("another-1234", "another-1234", True),
        ("another-1234", "expired-5678", False),
        ("dummy", "dummy", True),
        (None, TOKEN, True),
        (None, "None", True),
        (None, "wrong-token", False),
    ],
)
def test_what_a_mask_stands_for(monkeypatch, value, params, is_meant):
    monkeypatch.setenv("API_TOKEN", value or "")
    assert covers(LOGIN, f"tests/test_db.py::test_login[{params}]") is is_meant
    assert not covers(LOGIN, f"tests/test_db.py::test_logout[{params}]")


@pytest.mark.parametrize(
    ("test", "classname", "name"),
    [
        (LOGIN, "tests.test_db", f"test_login[{TOKEN}]@group"),
        ("a.test.js::api > takes {masked:API_TOKEN}", "a.test.js", f"api > takes {TOKEN}"),
        ("shop.test/api::TestLogin/with {masked:API_TOKEN}", "shop.test/api", f"TestLogin/with_{TOKEN}"),
    ],
)
def test_a_masked_id_matches_a_reported_case(tmp_path, test, classname, name):
    report = tmp_path / "junit.xml"
    report.write_text(f'<testsuite><testcase classname="{classname}" name="{name}"/></testsuite>')
    assert [match.test for match in Matcher([test], tmp_path, "").matches(*cases_of(report))] == [test]


def test_tests_that_differ_only_in_a_password_are_not_one_flaky_test(tmp_path):
    report = tmp_path / "junit.xml"
    report.write_text(
        '<testsuite name="pytest"><testcase classname="a" name="t[x://u:right@h]"/>'
        '<testcase classname="a" name="t[x://u:wrong@h]"><failure/></testcase></testsuite>'
    )
    assert list(read_outcomes([report], tmp_path).letters.values()) == ["F"]


def test_the_store_the_record_and_the_issue(shop):
    for env in ({}, {"DOWN": "1"}, {}):
        run_pytest(shop, "--junitxml=../junit.xml", **env)
        shop.gate("record", "../junit.xml", "--push", f"--job=on {SECRETS['DATABASE_URL']}")
    stored = shop.git("--git-dir", shop.origin, "grep", "", "refs/quarantine/runs")
    assert "test_login[{masked:API_TOKEN}]" in stored and is_clean(stored)

    run_pytest(shop, "--quarantine-record=../record.json", DOWN="1")
    assert LOGIN in shop.read("../record.json") and is_clean(shop.read("../record.json"))

    flakes = shop.gate("flakes", "--format=json").stdout
    shop.write({"../flakes.json": flakes, "../notes.md": f"Tried {TOKEN}"})
    post = shop.gate("comment", "--issue", "--dry-run", "../flakes.json", "../notes.md").stdout
    assert LOGIN in post and "Tried" in post and is_clean(post)

    suggested = next(each["next"] for each in json.loads(flakes)["tests"] if each["test"] == LOGIN)
    assert LOGIN in shlex.split(suggested)
    found = shop.gate(*shlex.split(suggested)[1:], "--runs=3", "--format=json", env=OTHERS).stdout
    assert CONNECTS in found


@pytest.mark.parametrize("env", [SECRETS, OTHERS, {"API_TOKEN": ""}])
def test_a_masked_entry_mutes_its_test_and_no_other(shop, env):
    shop.write({"quarantine.toml": entry(test=LOGIN)})
    done = run_pytest(shop, "-k", "login", DOWN="1", **env)
    assert "1 failed" in done.stdout and "1 xfailed" in done.stdout and "mutes nothing" not in done.stdout


def test_a_report_is_judged_where_the_secret_is_not_set(shop):
    shop.write({"quarantine.toml": entry(test=LOGIN, substitute=CONNECTS)})
    for chosen, code in (("not wrong", 0), ("", 1)):
        run_pytest(shop, "-k", chosen, "--no-quarantine", "--junitxml=junit.xml", DOWN="1")
        shop.gate("results", "junit.xml", env={"API_TOKEN": "", "DATABASE_URL": ""}, code=code)


def test_a_masked_entry_answers_for_a_mark_on_a_parameter_that_is_written_out(project):
    source = 'import pytest\n\n@pytest.mark.parametrize("url", [%s, "x://h"])\ndef test_a(url):\n    assert url\n'
    project.start("", {"tests/test_a.py": source % '"x://u:pw@h"'})
    project.commit({"tests/test_a.py": source % 'pytest.param("x://u:pw@h", marks=pytest.mark.skip)'})
    project.check(code=1)
    project.commit({"quarantine.toml": entry(test="tests/test_a.py::test_a[x://u:{masked}@h]")})
    project.check()


def test_a_loan_is_written_masked_and_replayed_elsewhere(shop):
    test = f"tests/test_db.py::test_login[{TOKEN}]"
    shop.gate(
        "add", test, f"--obligation={TOKEN} logs in.", "--substitute=tests/test_rules.py::test_fee_grows_with_days"
    )
    ledger = shop.read("quarantine.toml")
    assert LOGIN in ledger and CONNECTS in ledger and is_clean(ledger)

    shop.gate("replay", LOGIN, "--runs=3", env=OTHERS)
    assert "runs = 3\nfailures = 2" in shop.read("quarantine.toml")  # Every other run is after the culprit.
    shop.gate("release", LOGIN, env=OTHERS | {"DATABASE_URL": "postgres://elsewhere"}, code=1)
    shop.write({"tests/test_db.py": TEST_DB.replace("SEEN.append(url)", "pass")})
    shop.gate("release", test)
    assert LOGIN not in shop.read("quarantine.toml")


def test_the_command_that_reproduces_a_flake_holds_no_secret_and_works(shop):
    found = shop.gate("matrix", LOGIN, "--format=json").stdout
    assert is_clean(found)
    assert "refused another-1234" in shop.run("sh", "-c", json.loads(found)["reproduce"], env=OTHERS).stdout


def test_the_model_is_sent_no_secret(shop):
    keeper = shlex.join([sys.executable, "-c", "open('../prompt', 'w').write(open(0).read()); print('ok')"])
    shop.gate("suggest", LOGIN, f"--model-command={keeper}")
    assert "refused {masked:API_TOKEN}" in shop.read("../prompt") and is_clean(shop.read("../prompt"))
