import pytest

from tests.flakes.support import CI


@pytest.fixture
def ci(project):
    """A clone on `main`, with an empty ledger."""
    project.start("").git("switch", "-q", "main")
    return CI(project)
