"""`gate init --gitlab`, and the scripts of the jobs that it writes."""

import json

import pytest
import yaml

from tests.forges.servers import GitLab
from tests.init.copies import lend
from tests.project import GUARDED, TEST, day, entry
from tests.vcs.support import publish
from tests.vcs.test_gitlab import checkout, proposed

PIPELINE, JOBS = ".gitlab-ci.yml", ".gitlab/quarantine-gate.yml"


def run(project, workspace, name, env):
    script = yaml.safe_load(project.read(JOBS))[name]["script"]
    return workspace.run("sh", "-ec", "\n".join(script), env=env)


def test_a_new_pipeline(project):
    said = project.start().gate("init", "--gitlab").stdout
    assert "On GitLab" in said and "replace the placeholder" in said
    assert yaml.safe_load(project.read(PIPELINE))["include"] == [{"local": JOBS}]
    assert "CI_MERGE_REQUEST_IID" in yaml.safe_load(project.read(JOBS))["quarantine-gate"]["rules"][0]["if"]
    project.commit()
    assert "includes the jobs already" in project.gate("init", "--gitlab").stdout
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("existing", "stage", "has_rules"),
    [
        (b"\xef\xbb\xbfstages: [.pre, lint, unit]\r\na:\r\n  script: !reference [.b, script]\r\n", "lint", False),
        (b"spec: {}\n---\nstages: [build]\na:\n  only: [merge_requests]\n", "build", True),
        (b"# .gitlab/quarantine-gate.yml, merge_request \xe9\n: [", "test", False),
        (b"", "test", False),
    ],
)
def test_an_existing_pipeline_is_only_read(project, existing, stage, has_rules):
    said = project.start(files={PIPELINE: existing}).gate("init", "--gitlab").stdout
    assert (project.root / PIPELINE).read_bytes() == existing
    assert f"No job runs until you add `- local: {JOBS}`" in said
    jobs = yaml.safe_load(project.read(JOBS))
    assert (jobs[".quarantine-gate"]["stage"], "rules" in jobs["quarantine-gate"]) == (stage, has_rules)


def test_the_check_and_its_comment(project):
    workspace = checkout(project, publish(lend(project), GUARDED))
    project.gate("init", "--gitlab")
    with GitLab() as server:
        for target, code, said in (("main", 1, "guard-touched"), ("gone", 2, "could not tell")):
            assert run(project, workspace, "quarantine-gate", proposed(TARGET_BRANCH_NAME=target)).returncode == code
            assert len(json.loads(workspace.read("gl-code-quality-report.json"))) == 1
            done = run(project, workspace, "quarantine-comment", server.env)
            assert done.returncode == 0, done.stderr
            (comment,) = server.comments
            assert said in comment["text"]


def test_the_tracking_issue(project):
    project.start(entry(expires=day(-20_000))).gate("init", "--gitlab")
    with GitLab() as server:
        done = run(project, project, "quarantine-issue", server.env)
        assert done.returncode == 0, done.stderr
        assert TEST in server.issues[0]["text"]
