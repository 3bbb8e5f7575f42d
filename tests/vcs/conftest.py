import shutil

import pytest

from tests.project import Project
from tests.vcs.support import TRUNKS


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("template") / "project").start(TRUNKS, init=["--template="])


@pytest.fixture
def repo(template, tmp_path):
    """A started project, whose ledger makes `release/*` trunks. Copying one is quicker than building it."""
    shutil.copytree(template.root.parent, tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path / "project")
    project.git("remote", "set-url", "origin", project.origin)
    return project


@pytest.fixture(scope="session")
def start(template):
    """The first commit, where `main` and `topic` both begin."""
    return template.git("rev-parse", "HEAD")
