import os

import pytest
from hypothesis import HealthCheck, settings

from tests.project import Project, clean_environment

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Keep the developer's git configuration and CI's variables away from code that runs in this process."""
    clean = clean_environment()
    for name in os.environ.keys() - clean.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in clean.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def empty_repository(tmp_path, monkeypatch):
    """Makes the current folder the top of a repository with an empty ledger, for commands that need no git."""
    (tmp_path / ".git").mkdir()
    (tmp_path / "quarantine.toml").touch()
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
