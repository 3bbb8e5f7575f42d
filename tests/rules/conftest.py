import pytest

import gate
from tests.project import TODAY, Project


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("freezing") / "project").start("")
    return project, project.git("rev-parse", "HEAD")


@pytest.fixture
def judge(shared):
    """The findings of a rule on the working tree `after`, against a commit of `before`."""
    project, start = shared

    def findings(rule, before, after):
        project.git("reset", "-q", "--hard", start)
        project.git("clean", "-qfd")
        base = project.commit(before) if before else start
        verdict = gate.check(project.write(after).root, base=base, today=TODAY)
        return [finding for finding in verdict.findings if finding.rule == rule]

    return findings
