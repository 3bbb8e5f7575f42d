"""Small projects with one flake each, and entries that record its cause as `gate add` does."""

import json
import re
import shlex

import tomli

from tests.project import FILES, TEST, TODAY, entry

FILE = "tests/test_fees.py"
CULPRIT = f"{FILE}::test_other"
# pytest-randomly would derive each test's seed from ours.
OUR_SEEDS = {"pytest.ini": FILES["pytest.ini"] + "addopts = -p no:randomly\n"}
_HEAD = "import datetime\nimport os\nimport random\n\nimport pytest\n\nfrom library import fees\n\nSEEN = []\n"


def source(check="pass", other="pass"):
    """The flake's file. `check` runs in the flake, and `other` in the test before it."""
    flake = f"def test_late_fee():\n    {check}\n    assert fees.late_fee(2) == 50\n"
    return {FILE: f"{_HEAD}\n\ndef test_other():\n    {other}\n\n\n{flake}"}


def recorded(attribution, *, fields=(), **matrix):
    table = {"runs": 10, "failures": 10, "hash_seed": 1, "random_seed": 1, **matrix}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
    return f"{entry(attribution=attribution, **dict(fields))}[quarantine.matrix]\n{lines}\n"


def row(runs, failures, date=TODAY):
    return f"[[quarantine.replay]]\ndate = {date}\ncommit = 'abc1234'\nruns = {runs}\nfailures = {failures}\n\n"


def counted(project, every):
    """A flake that fails on each `every`th run, and the file outside the tree in which it counts them."""
    counter = project.root.with_name("runs")
    counter.write_text("")
    place = repr(str(counter))
    return source(f"open({place}, 'a').write('.'); assert os.path.getsize({place}) % {every}"), counter


CAUSES = {
    "order": (source(other="fees.DAILY = 30"), recorded("order", culprits=[CULPRIT])),
    "external-state": (
        source("assert not os.path.exists('lock')", "open('lock', 'w').close()"),
        recorded("external-state", culprits=[CULPRIT]),
    ),
    "background-writer": (
        source(
            "import threading; assert threading.active_count() == (SEEN or [threading.active_count()])[0]",
            "import threading as t; SEEN.append(t.active_count()); "
            "t.Thread(target=t.Event().wait, daemon=True).start()",
        ),
        recorded("background-writer", culprits=[CULPRIT]),
    ),
    "brittle": (source("assert SEEN", "SEEN.append(1)"), recorded("brittle", culprits=[CULPRIT])),
    "self-polluting": (source("SEEN.append(1); assert SEEN == [1]"), recorded("self-polluting")),
    "clock": (
        source("assert datetime.date.today() != datetime.date(2000, 2, 29)"),
        recorded("clock", clock="2000-02-29T12:00:00+00:00", zone="UTC"),
    ),
    "hash-seed": (source("assert os.environ['PYTHONHASHSEED'] != '1'"), recorded("hash-seed")),
    "random": (source("assert random.random() != random.Random(1).random()") | OUR_SEEDS, recorded("random")),
}


def lay(project, ledger, files=()):
    """For commands that need no history."""
    return project.write(FILES | {"quarantine.toml": ledger} | dict(files))


def entries(project, name="quarantine.toml"):
    return tomli.loads(project.read(name)).get("quarantine", [])


def replay(project, *args, test=(TEST,), **options):
    return project.gate("replay", *test, *args, f"--today={TODAY}", **options)


def suggested(text):
    """The arguments of each `gate` command that a message quotes."""
    return [shlex.split(each) for each in re.findall(r"`gate ([^`]+)`", text)]
