import datetime
import json
import random
import re

import pytest

import gate
from gate.ledger.revisions import LedgerReader
from gate.report import audit as history
from gate.vcs.log import first_parents
from gate.vcs.repo import Repo
from tests.project import (
    FEES,
    FILES,
    GUARDED,
    HARMLESS,
    ROOT,
    SUBSTITUTE,
    TEST,
    TEST_FEES,
    TEST_RULES,
    TODAY,
    Project,
    day,
    entry,
    marked,
)

LEDGER = "quarantine.toml"
OTHER = "tests/test_other.py"
PLAIN = "import pytest\n\n\ndef test_one():\n    assert 1\n"


def on(offset):
    return {"env": {"GIT_COMMITTER_DATE": f"{day(offset)}T12:00:00Z"}}


def audit(project, *args, **options):
    return json.loads(project.gate("audit", "--format=json", *args, **options).stdout)


def stopped(project, *args):
    return {stop["commit"]: stop["rules"] for stop in audit(project, *args)["stopped"]}


def write_history(project, commits):
    """Commit each (day, files) on main, in one git process."""
    project.git("init", "-q", "-b", "main")
    stream = ""
    for offset, files in commits:
        seconds = (day(offset) - datetime.date(1970, 1, 1)).days * 86400
        stream += f"commit refs/heads/main\ncommitter t <t@example.invalid> {seconds} +0000\ndata 0\n"
        for path, text in files.items():
            stream += f"D {path}\n" if text is None else f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"
    project.git("fast-import", "--quiet", stdin=stream)


def audited(project):
    """Each commit with the audit's reasons for stopping it."""
    repo = Repo(project.root)
    commits = first_parents(repo, None, None)
    stops = {commit.id: set(reasons) for commit, reasons in history.audit(repo, commits, LedgerReader()).stops}
    return [(commit, stops.get(commit.id, set())) for commit in commits[1:]]


def assert_agrees_with_check(project, commit, reasons):
    try:
        verdict = gate.check(project.root, base=commit.parent, head=commit.id, today=commit.date)
    except gate.GateError as error:
        expected = [] if "there is no quarantine.toml" in str(error) else ["invalid-entry"]
        assert [reason.rule for reason in reasons] == expected, commit
    else:
        assert reasons == {(f.rule, f.ledger, f.test) for f in verdict.findings if f.severity == "error"}, commit


def test_each_commit_is_judged_by_the_ledger_of_its_day(project):
    project.start("[policy]\nmode = 'warn'\n" + entry())
    touching = project.commit(GUARDED)
    project.commit(HARMLESS, **on(20))
    late = project.commit({"notes.md": "late"}, **on(21))
    project.commit({LEDGER: ""}, **on(22))
    project.commit({"library/fees.py": FEES}, **on(22))
    report = audit(project)
    assert (report["commits"], report["blocked"], report["unverified"]) == (6, 2, 1)
    assert report["entries"] == [{"test": TEST, "ledger": LEDGER, "blocked": 2, "unverified": 1}]
    assert project.gate("audit").stdout == (
        f"The gate would have stopped 2 of 6 commits (33%), from {TODAY} to {day(22)}.\n"
        "By rule: guard-touched 1, expired 1.\n"
        "1 patch shipped unverified.\n\n"
        "Stopped  Entry                              Ledger\n"
        f"2        {TEST}  quarantine.toml\n\n"
        "Latest:\n"
        f"  {late[:7]}  {day(21)}  edit  (expired)\n"
        f"  {touching[:7]}  {TODAY}  edit  (guard-touched)\n"
    )
    assert stopped(project, "--last=3") == stopped(project, f"--since={day(21)}") == {late: ["expired"]}
    assert audit(project, f"--since={day(23)}")["commits"] == 0


def test_what_if_applies_todays_guards_even_uncommitted(project):
    project.start(files={LEDGER: None})
    daily = project.commit({"library/fees.py": FEES.replace("25", "30")})
    reader = project.commit({"library/fees.py": FEES.replace("25", "30").replace("upper", "title")})
    assert audit(project)["before_ledger"] == 3
    assert "gate init" in project.gate("audit", "--what-if", code=2).stderr
    project.write({LEDGER: entry(expires=day(-99))})
    assert set(stopped(project, "--what-if")) == {daily, reader}
    project.write({LEDGER: entry(guards=["library/fees.py::late_fee"])})
    assert set(stopped(project, "--what-if")) == {daily}


def test_what_if_excuses_a_move_that_stays_guarded(project):
    project.start(entry(guards=["library/**"]))
    project.commit({"library/fees.py": None, "library/fines.py": FEES})
    out = project.commit({"library/fines.py": None, "fines.py": FEES})
    assert set(stopped(project, "--what-if")) == {out}


def test_a_merge_counts_once_whatever_git_is_set_to(project):
    project.start()
    project.commit(GUARDED)
    project.commit(HARMLESS)
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-ff", "topic", "-m", "\x1b[2J\t##[error]")
    for setting in ("diff.relative=true", "log.diffMerges=off", "color.ui=always", "log.showRoot=false"):
        project.git("config", *setting.split("="))
    report = audit(project, cwd="tests")
    assert (report["commits"], report["blocked"]) == (2, 1)
    assert r"\x1b[2J\t## [error]" in project.gate("audit").stdout


def test_odd_file_names(project):
    project.start(entry(guards=["*.py", "*.txt"]), {"a.txt": ""})
    commits = [project.commit({name: "x"}) for name in (":a.txt", "\nb.txt", "c\udcff.txt")]
    assert set(stopped(project)) == set(commits)


def test_a_named_ledger_alone(project):
    project.start(files={"other.toml": entry(guards=["README.md"])})
    project.commit(GUARDED)
    readme = project.commit(HARMLESS)
    assert set(stopped(project, "--ledger=other.toml")) == {readme}
    assert "check --ledger" in project.gate("audit", "--ledger=typo.toml", code=2).stderr


def test_a_shallow_clone_says_how_to_get_the_rest(project):
    project.start().commit(GUARDED)
    project.commit(HARMLESS)
    clone = Project(project.root.with_name("clone"))
    clone.git("clone", "-q", "--depth=2", project.root.as_uri(), ".")
    text = clone.gate("audit").stdout
    assert "0 of 1 commit " in text
    clone.git(*re.search(r"`git (.*?)`", text)[1].split())
    assert "1 of 3 commits" in clone.gate("audit").stdout


def test_no_commits_and_bad_input(project):
    assert "not in a git repository" in project.gate("audit", code=2).stderr
    project.git("init", "-q")
    assert audit(project)["commits"] == 0
    assert "--last" in project.gate("audit", "--last=0", code=2).stderr
    assert "--since" in project.gate("audit", "--since=last week", code=2).stderr


def test_a_damaged_repository_is_no_stopped_commit(project):
    blob = project.start().git("rev-parse", f"HEAD:{LEDGER}")
    (project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert "is missing" in project.gate("audit", code=2).stderr


ALIAS = PLAIN.replace("\n\n\n", "\n\nslow = pytest.mark.skip\n\n\ndef unrelated():\n    pass\n\n\n")
HELPER = PLAIN.replace("\n\n\n", "\n\n\ndef later():\n    pytest.skip()\n\n\n")
FIXTURE = marked(HELPER, "later", "pytest.fixture")
SWITCH = "OFF = False\n\n\ndef unrelated():\n    pass\n\n\n" + marked(PLAIN, "test_one", "pytest.mark.skipif(OFF)")
TWO = marked(PLAIN, "test_one", "pytest.mark.skip") + "\n\ndef test_two():\n    assert 2\n"
CALLED = PLAIN + "\n\ndef test_two():\n    pytest.skip()\n"
CLASS = "import pytest\noff = pytest.mark.skip\nclass TestIt:\n    def test_one(self):\n        assert 1\n"
FROZEN = "import pytest\n\npytestmark = pytest.mark.skip\n\n\ndef test_old():\n    assert 0\n"
SETTING = {"pytest.ini": "[pytest]\npython_files = check_*.py\n"}
FREEZES = {
    "an alias": ({OTHER: ALIAS}, {OTHER: marked(ALIAS, "test_one", "slow")}),
    "a helper": ({OTHER: HELPER}, {OTHER: HELPER.replace("assert 1", "later()")}),
    "a fixture": ({OTHER: FIXTURE}, {OTHER: FIXTURE.replace("test_one()", "test_one(later)")}),
    "a constant": ({OTHER: SWITCH}, {OTHER: SWITCH.replace("False", "True")}),
    "a deletion under a mark": ({OTHER: TWO}, {OTHER: TWO.replace("def test_one():\n    assert 1\n\n\n", "")}),
    "another test": ({OTHER: CALLED}, {OTHER: CALLED.replace("assert 1", "test_two()")}),
    "the end of a class": ({OTHER: CLASS}, {OTHER: CLASS + "    pytestmark = off\n"}),
    "being in CI": (
        {OTHER: PLAIN},
        {OTHER: "import os\nif not os.getenv('CI'):\n    def test_one():\n        assert 1\n"},
    ),
    "a move": (
        {OTHER: PLAIN, "tests/test_z.py": FROZEN},
        {OTHER: None, "tests/test_z.py": FROZEN + "\n\ndef test_one():\n    assert 1\n"},
    ),
    "an unusual name": (
        SETTING | {"check_it.py": PLAIN},
        {"check_it.py": marked(PLAIN, "test_one", "pytest.mark.skip")},
    ),
    "javascript": ({"a.test.js": "it('adds', () => {})\n"}, {"a.test.js": "it.skip('adds', () => {})\n"}),
}


@pytest.mark.parametrize("way", FREEZES)
def test_every_way_to_freeze_a_test_is_counted(project, way):
    before, after = FREEZES[way]
    write_history(project, [(0, FILES | {LEDGER: entry()}), (0, HARMLESS), (0, before), (0, {}), (0, after)])
    commit, reasons = audited(project)[-1]
    assert {reason.rule for reason in reasons} == {"unlisted-freeze"}
    assert_agrees_with_check(project, commit, reasons)


def test_a_test_that_was_added_quietly_can_be_listed(project):
    grown = {"tests/test_fees.py": TEST_FEES + "\n\ndef test_new():\n    assert 1\n"}
    ledger = entry() + entry(test="tests/test_fees.py::test_new", obligation="New books are free.")
    write_history(project, [(0, FILES | {LEDGER: entry()}), (0, grown), (0, {LEDGER: ledger}), (0, HARMLESS)])
    assert [reasons for _, reasons in audited(project)] == [set()] * 3


def test_no_version_of_a_file_is_parsed_twice(project, monkeypatch):
    from gate.languages.python import tests

    edits = [
        {"tests/test_fees.py": TEST_FEES.replace("50", str(n)), OTHER: TWO.replace("assert 2", f"assert {n + 1}")}
        for n in range(20)
    ]
    write_history(project, [(0, files) for files in (FILES | {LEDGER: entry(), OTHER: TWO}, *edits, GUARDED)])
    parsed, outline = [], tests.outline
    monkeypatch.setattr(tests, "outline", lambda content: parsed.append(content.decode()) or outline(content))
    assert sum(bool(reasons) for _, reasons in audited(project)) == 1
    assert TEST_RULES in parsed and len(parsed) == len(set(parsed))


def random_ledger(rng, today):
    guards = (["library/fees.py"], ["library/**", "!library/tax.py"], ["library/fees.py::late_fee"], ["library/t*"])
    policy = rng.choice(["", "", "mode = 'warn'", "expired_blocks = 'guards'", "never = ['test_added']"])
    text = f"[policy]\n{policy}\n" + entry(
        test=rng.choice([TEST, TEST, "tests/test_fees.py", "tests/test_fees.py::test_added"]),
        guards=rng.choice(guards),
        expires=day(today + rng.randrange(2, 33)),
    )
    return rng.choice(
        [text] * 9 + [text + f"[[exempt]]\ntest = '{OTHER}::test_one'\nreason = 'Slow.'\n", "", "[", None]
    )


def random_edit(rng, today):
    n = rng.randrange(100)
    nested = entry(
        test=f"../{TEST}", substitute=f"../{SUBSTITUTE}", guards=["../library/tax.py"], expires=day(today + 5)
    )
    fees = TEST_FEES.replace("50", str(n))
    versions = {
        "README.md": [str(n)],
        "web/page.txt": [str(n), None],
        "library/tax.py": [str(n), "1", None],
        "library/toll.py": ["1", None],
        "library/fees.py": [FEES, FEES + f"# {n}\n", FEES.replace("25", str(n)), FEES.replace("late_fee", "fine")],
        "tests/test_fees.py": [fees] * 4 + [fees + "\n\ndef test_added():\n    pass\n"] * 4 + [PLAIN],
        "tests/test_rules.py": [TEST_RULES + f"    assert {n}\n"] * 8
        + [marked(TEST_RULES, "test_fee_grows_with_days", "pytest.mark.skip"), None],
        OTHER: [PLAIN, None, *(files[OTHER] for pair in FREEZES.values() for files in pair if OTHER in files)],
    }
    if n < 12:
        return {LEDGER: random_ledger(rng, today)} if n > 2 else {f"web/{LEDGER}": rng.choice([nested, nested, None])}
    path = rng.choice(list(versions))
    return {path: rng.choice(versions[path])}


@pytest.mark.parametrize("seed", range(3))
def test_a_random_history_gets_the_verdicts_of_gate_check(project, seed):
    rng = random.Random(seed)
    commits = [(0, FILES | {LEDGER: entry(), OTHER: PLAIN})]
    for number in range(70):
        edits = [random_edit(rng, number // 2) for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 3]))]
        commits.append((number // 2, {path: text for edit in edits for path, text in edit.items()}))
    write_history(project, commits)
    verdicts = audited(project)
    for commit, reasons in verdicts:
        assert_agrees_with_check(project, commit, reasons)
    assert {bool(reasons) for _, reasons in verdicts} == {True, False}


def test_the_documented_rollout(project):
    section = (ROOT / "docs/setup.md").read_text("utf-8").partition("## Rolling it out")[2]
    warning, what_if, count = re.findall(r"(?ms)^```\w+\n(.*?)^```", section)
    project.start(files={LEDGER: None}).git("switch", "-q", "main")
    project.write({LEDGER: warning + entry()})
    assert "Today's guards would have stopped 0 of 1 commit" in project.run("sh", "-ec", what_if).stdout
    project.commit({}, **on(0))
    project.commit(GUARDED, **on(3))
    assert "would have stopped 1 of" in project.run("sh", "-ec", count).stdout
    assert not project.check("--base=HEAD~")["ok"]
    project.commit({LEDGER: entry()})
    project.write({"library/fees.py": FEES})
    assert project.check("--base=HEAD", code=1)["blocked"]
