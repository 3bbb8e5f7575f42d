"""Reports to record, and `gate` in this process."""

import contextlib
import itertools
import json
import os
from xml.sax.saxutils import quoteattr

from click.testing import CliRunner

from gate.cli import cli
from tests.project import TODAY, day

BODIES = {
    ".": "",
    "F": '<failure message="assert 1 == 2">tests/test_fees.py:7: AssertionError</failure>',
    "R": '<flakyFailure message="slow"/>',
    "M": '<skipped type="pytest.xfail" message="quarantined: order, 3 days left"/>',
    "X": '<skipped type="pytest.xfail" message="not built yet"/>',
    "-": "<skipped/>",
}


def report(**outcomes):
    """pytest's report of tests/test_fees.py, from a letter for each test."""
    cases = (
        f'<testcase classname="tests.test_fees" name={quoteattr(name)}>{BODIES[letter]}</testcase>'
        for name, letter in outcomes.items()
    )
    return f'<testsuite name="pytest">{"".join(cases)}</testsuite>'


@contextlib.contextmanager
def inside(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


class CI:
    """Records runs in a project, each a minute after the one before."""

    def __init__(self, project):
        self.project, self._minutes = project, itertools.count()

    def gate(self, *args, code=0, env=None, cwd="."):
        with inside(self.project.root / cwd):
            done = CliRunner().invoke(cli, [str(word) for word in args], env=env, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.output

    def json(self, *args, **options):
        return json.loads(self.gate(*args, "--format=json", **options))

    def file(self, xml, name="report.xml"):
        path = self.project.root.with_name(name)
        path.write_text(xml)
        return path

    def record(self, *args, xml=None, days_ago=1, code=0, env=None, **outcomes):
        minute = next(self._minutes)
        at = f"--at={day(-days_ago)}T{minute // 60:02}:{minute % 60:02}:00Z"
        words = ("record", self.file(xml or report(**outcomes)), at, f"--today={TODAY}", *args)
        return self.gate(*words, code=code, env=env) if code else self.json(*words, env=env)

    def series(self, letters, *args, name="test_late_fee", **options):
        for letter in letters:
            self.record(*args, **{name: letter, "test_shelf": "."}, **options)

    def flakes(self, *args):
        return {each["test"]: each for each in self.json("flakes", *args)["tests"]}

    def runs(self, *args):
        return self.json("flakes", *args)["runs"]

    def clone(self, name, *options):
        other = type(self.project)(self.project.root.with_name(name))
        other.git("clone", "-q", *options, self.project.origin.as_uri(), ".")
        clone = CI(other)
        clone._minutes = self._minutes
        return clone
