"""A small real project in a real repository, and the means to run the gate on it."""

import datetime
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from gate.forges.catalog import CI_VARIABLES
from tests import forked

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
PYTEST = [[python, "-m", "pytest"] for python in (sys.executable, str(BIN / "python"))]

# No test depends on the real date: it passes `--today`, or uses an expiry that never comes.
TODAY = datetime.date(2031, 3, 10)
NEVER = datetime.date(9999, 1, 1)

TEST = "tests/test_fees.py::test_late_fee"
SUBSTITUTE = "tests/test_rules.py::test_fee_grows_with_days"

FEES = '''\
DAILY = 25


def late_fee(days):
    """Cents owed on an overdue book."""
    return max(days, 0) * DAILY


def shelf(title):
    return title[0].upper()
'''
TEST_FEES = """\
import pytest

from library.fees import late_fee, shelf


def test_late_fee():
    assert late_fee(2) == 50


def test_shelf():
    assert shelf("emma") == "E"
"""
TEST_RULES = """\
import pytest

from library.fees import late_fee


def test_fee_grows_with_days():
    assert late_fee(3) > late_fee(2) > late_fee(0) == 0
"""
FILES = {
    "library/__init__.py": "",
    "library/fees.py": FEES,
    "tests/test_fees.py": TEST_FEES,
    "tests/test_rules.py": TEST_RULES,
    "pytest.ini": "[pytest]\npythonpath = .\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "README.md": "A lending library.\n",
}
GUARDED = {"library/fees.py": FEES.replace("max(days, 0)", "min(days, 30)")}
HARMLESS = {"README.md": "A small lending library.\n"}


def day(offset):
    return TODAY + datetime.timedelta(days=offset)


def entry(**overrides):
    """An entry as TOML. Strings, lists and dates are written as such; None leaves a field out."""
    fields = {
        "test": TEST,
        "obligation": "An overdue book costs the daily fee for each day.",
        "attribution": "order",
        "substitute": SUBSTITUTE,
        "guards": ["library/fees.py"],
        "expires": day(20),
        **overrides,
    }
    lines = [
        f"{key} = {value if isinstance(value, datetime.date) else json.dumps(value, ensure_ascii=False)}\n"
        for key, value in fields.items()
        if value is not None
    ]
    return "[[quarantine]]\n" + "".join(lines) + "\n"


def marked(source, name, mark):
    """The source with a decorator on one of its functions."""
    assert f"def {name}(" in source
    return source.replace(f"def {name}(", f"@{mark}\ndef {name}(")


def clean_environment():
    foreign = ("GIT_", "GITHUB_", "RUNNER_", "CI", "PRE_COMMIT", "PYTEST_", "GATE_", "NO_COLOR", "FORCE_COLOR")
    foreign += ("GITLAB_", "PYTHONDONTWRITEBYTECODE", *CI_VARIABLES)
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)} | {
        "PATH": os.pathsep.join(dict.fromkeys([str(BIN), *os.environ["PATH"].split(os.pathsep)])),
        # A pytest that a test starts loads only our plugin, which halves its cost. See `Project.load_plugins`.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "-p quarantine",
        # Most tests of muting plant a test that always fails, and each recheck of one would start twenty processes.
        "GATE_RECHECK_SECONDS": "0",
        "GIT_CONFIG_GLOBAL": str(ROOT / "tests/gitconfig"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "test",
        "GIT_AUTHOR_EMAIL": "test@example.invalid",
        "GIT_AUTHOR_DATE": f"{TODAY}T12:00:00Z",
        "GIT_COMMITTER_NAME": "test",
        "GIT_COMMITTER_EMAIL": "test@example.invalid",
        "GIT_COMMITTER_DATE": f"{TODAY}T12:00:00Z",
    }


USUAL = clean_environment()


@cache
def _empty_repositories(*options):
    """A folder with an empty `project` and `origin.git`. Copying them is quicker than `git init`."""
    folder = tempfile.TemporaryDirectory()
    empty = Project(Path(folder.name, "project"))
    empty.git("init", "-q", "-b", "main", *options)
    empty.git("init", "-q", "-b", "main", "--bare", *options, empty.origin)
    for sample in list(Path(folder.name).rglob("*.sample")):
        sample.unlink()
    return folder


def _copy(source, target):
    """Like `shutil.copytree`, without the modes and times, which take most of its time."""
    os.makedirs(target, exist_ok=True)
    for item in list(os.scandir(source)):
        (_copy if item.is_dir() else shutil.copyfile)(item.path, os.path.join(target, item.name))


class Project:
    """A folder to run commands in. `start` makes it a clone with `main` pushed and `topic` checked out."""

    def __init__(self, root):
        self.root = root
        self.origin = root.with_name("origin.git")
        self.env = clean_environment()
        self.usual = USUAL
        root.mkdir(exist_ok=True)

    def start(self, ledger=None, files=(), *, folder="", init=()):
        empty = Path(_empty_repositories(*init).name)
        _copy(empty / "project/.git", self.root / ".git")
        _copy(empty / "origin.git", self.origin)
        with open(self.root / ".git/config", "a", encoding="utf-8") as config:
            url = json.dumps(str(self.origin), ensure_ascii=False)
            config.write(f'[remote "origin"]\n\turl = {url}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n')
        own = FILES | {"quarantine.toml": entry() if ledger is None else ledger}
        first = self.commit({folder + name: text for name, text in own.items()} | dict(files))
        # This is what a push would do, without the six processes that it takes.
        _copy(self.root / ".git/objects", self.origin / "objects")
        self.write(dict.fromkeys([self.origin / "refs/heads/main", ".git/refs/remotes/origin/main"], f"{first}\n"))
        self.git("switch", "-q", "-c", "topic")
        return self

    def load_plugins(self, *names):
        """Have pytest load these plugins too, such as "xdist". With no name it loads all that are installed."""
        if names:
            self.env["PYTEST_ADDOPTS"] += "".join(f" -p {name}" for name in names)
        else:
            self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "", "PYTEST_ADDOPTS": ""}
        return self

    def set_date(self, date):
        """Sets the day for commands that cannot be given `--today`, such as a hook, or one that a doc spells out."""
        dated = {"PYTHONPATH": str(ROOT / "tests/dated")}
        self.env |= dated | {"TEST_TODAY": str(date)}
        self.usual = USUAL | dated

    def run(self, *argv, cwd=".", env=(), stdin=""):
        argv, cwd, env = [str(word) for word in argv], self.root / cwd, self.env | dict(env)
        if argv[:3] in PYTEST and forked.can_fork_pytest(cwd, env, self.usual):
            return forked.run_pytest(argv[3:], cwd, env, stdin, self.usual)
        return subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )

    def git(self, *args, **options):
        done = self.run("git", *args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def run_gate(self, args, cwd, env, stdin):
        if forked.can_fork(env, self.usual):
            return forked.run_gate(args, cwd, env, stdin, self.usual)
        return self.run(BIN / "gate", *args, cwd=cwd, env=env, stdin=stdin)

    def gate(self, *args, code=0, cwd=".", env=(), stdin=""):
        done = self.run_gate([str(word) for word in args], self.root / cwd, self.env | dict(env), stdin)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def check(self, *args, code=0, **options):
        """The JSON report of `gate check`, or its error message if the expected exit code is 2."""
        done = self.gate("check", "--format=json", f"--today={TODAY}", *args, code=code, **options)
        return done.stderr if code == 2 else json.loads(done.stdout)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def write(self, files):
        """Write files; None deletes one."""
        for name, content in dict(files).items():
            path = self.root / name
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def commit(self, files=(), **options):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "-q", "--no-verify", "--allow-empty", "-m", "edit", **options)
        return self.git("rev-parse", "HEAD")

    def land(self, files):
        """Push a commit to main while `topic` stays behind."""
        self.git("switch", "-q", "main")
        commit = self.commit(files)
        self.git("push", "-q", "--no-verify", "origin", "main")
        self.git("switch", "-q", "topic")
        return commit
