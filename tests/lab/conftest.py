import json
import os
import tempfile
import textwrap

import pytest
from click.testing import CliRunner

from gate.cli import cli
from gate.lab import project as lab
from gate.lab.causes import cause_named
from gate.lab.diagnose.search import diagnose
from gate.lab.session import Session, Settings
from tests.project import Project

VICTIM = "test_m.py::test_victim"
IMPORTS = "import datetime, os, random, subprocess, sys, threading, time, unittest\nimport pytest\nimport shop\n"


class Zoo(Project):
    """A project with a planted flake. Its pytest loads no plugin but ours, unless a test asks.

    `outside` is a folder that no trial restores, and the planted tests find it as `shop.OUTSIDE`.
    """

    def __init__(self, root, monkeypatch):
        super().__init__(root)
        self._monkeypatch = monkeypatch
        self.outside, self.temporary = root.with_name("outside"), root.with_name("temporary")
        self.outside.mkdir()
        self.temporary.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(self.temporary))
        self.set(TMPDIR=str(self.temporary), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        shop = f"""\
            import pathlib
            STATE = {{}}
            OUTSIDE = pathlib.Path({str(self.outside)!r})
            ORIGINAL = pathlib.Path({str(root)!r})

            def turn():
                "Stands in for chance: how many times any process has called this before."
                with open(OUTSIDE / "turns", "a") as file:
                    file.write(".")
                    return file.tell() - 1
        """
        self.write({"pytest.ini": "[pytest]\n", "shop.py": textwrap.dedent(shop)})
        (self.outside / "turns").touch()

    def set(self, **variables):
        for name, value in variables.items():
            self.env[name] = value
            self._monkeypatch.setenv(name, value)

    def load_plugins(self):
        self.set(PYTEST_DISABLE_PLUGIN_AUTOLOAD="")

    def plant(self, source=None, **others):
        """The source of test_m.py, and of other modules by name."""
        sources = others if source is None else {"test_m": source, **others}
        return self.write({f"{name}.py": IMPORTS + textwrap.dedent(text) for name, text in sources.items()})

    def snapshot(self):
        found = {}
        for path in self.root.rglob("*"):
            if "gate-diagnoses" in path.parts:  # It is kept in .git on purpose.
                continue
            content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(self.root))] = content, path.lstat().st_mode
        return found

    def invoke(self, *args, cwd=".", code=0):
        """Runs the command in this process, and checks that it leaves nothing changed and nothing behind."""
        self._monkeypatch.chdir(self.root / cwd)
        before, temporary = self.snapshot(), os.listdir(self.temporary)
        done = CliRunner().invoke(cli, ["matrix", *args], catch_exceptions=False)
        assert done.exit_code == code, done.output
        assert self.snapshot() == before
        assert os.listdir(self.temporary) == temporary
        return done

    def matrix(self, *args, test=VICTIM, cwd=".", runs=5, reproduce=True):
        """The JSON report. Its command is run in the real project, and has to fail there in the test itself."""
        found = json.loads(self.invoke(*filter(None, [test]), f"--runs={runs}", "--format=json", *args, cwd=cwd).stdout)
        if found["attribution"] == "unreproduced":
            assert found["reproduce"] is None
        elif reproduce:
            assert found["reproduce"], found
            done = self.run("sh", "-c", found["reproduce"], cwd=cwd, env={"COLUMNS": "500"})
            failed = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
            assert done.returncode == 1, done.stdout + done.stderr
            assert any(found["test"].partition("::")[2] in line for line in failed), done.stdout
        return found

    def search(self, cause, **settings):
        """The diagnosis from only the cell of one cause, and with no command. It takes a fraction of the matrix."""
        with Session(lab.Project(self.root), Settings(**settings), [VICTIM]) as session:
            return diagnose(session, VICTIM, runs=5, causes=[cause_named(cause)])

    def refusal(self, *args):
        return self.invoke(*args, code=2).output


def verdict(found):
    return found["attribution"], *found["culprits"]


def named(diagnosis):
    return diagnosis.attribution, *diagnosis.explanation.culprits


def bystanders(number, name="bystander"):
    return "".join(f"\ndef test_{name}_{each}(): pass\n" for each in range(number))


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    return Zoo(tmp_path / "project", monkeypatch)
