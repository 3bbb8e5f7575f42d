import os
import subprocess
import tempfile

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from gate.cli import cli
from tests import forked
from tests.lab.fake_runner import FakeRunner
from tests.project import SUBSTITUTE, TEST, USUAL, Project, clean_environment

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """A worker often waits for a pause or a process, so one more than there are cores keeps them busy."""
    return (yield) + 1


@pytest.fixture(scope="session", autouse=True)
def own_temporary_folder(tmp_path_factory):
    """Lock files, and whatever a killed command leaves, go where pytest clears up. A short name suits sockets."""
    folder = str(tmp_path_factory.mktemp("t", numbered=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Keep the developer's git configuration and CI's variables away from code that runs in this process."""
    clean = clean_environment()
    for name in os.environ.keys() - clean.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in clean.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def quick_starts(monkeypatch):
    """The lab's pytest starts as a fork. A file that needs true new processes overrides this with an empty fixture."""
    forking = forked.forking_subprocess(forked.dispatcher, USUAL)
    monkeypatch.setattr("gate.lab.runners.pytest.process.subprocess", forking)


@pytest.fixture
def empty_repository(tmp_path, monkeypatch):
    """Makes the current folder the top of a repository with an empty ledger, for commands that need no git."""
    (tmp_path / ".git").mkdir()
    (tmp_path / "quarantine.toml").touch()
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def fake_runner(project, monkeypatch):
    """`project.gate` runs in this process, and its trials start no pytest. For tests of what a command decides.

    The library's tests pass, unless a test sets `fake_runner.fails` to a function of the trial.
    """
    runner = FakeRunner(lambda trial: False, tests=(TEST, "tests/test_fees.py::test_shelf", SUBSTITUTE))

    def run_gate(args, cwd, env, stdin):
        monkeypatch.chdir(cwd)
        done = CliRunner(env=env).invoke(cli, args, stdin, catch_exceptions=False)
        return subprocess.CompletedProcess(args, done.exit_code, done.stdout, done.stderr)

    monkeypatch.setattr("gate.lab.session.runner_for", lambda *_: runner)
    monkeypatch.setattr(project, "run_gate", run_gate)
    return runner
