"""In a CI whose event the gate does not read, a trunk is not compared with itself and passed."""

import pytest

from tests.project import GUARDED, HARMLESS
from tests.vcs.support import publish, summary

CI = {"CI": "true"}


@pytest.mark.parametrize(
    ("env", "flags"),
    [
        (CI, []),
        ({"JENKINS_URL": "set"}, ["--base=origin/main", "--head=HEAD"]),
        ({"TF_BUILD": "True"}, ["--warn-only"]),
        ({"GITLAB_CI": "true"}, ["--head=HEAD"]),
    ],
)
def test_a_push_to_the_trunk_is_no_pass(repo, env, flags):
    publish(repo, GUARDED, "main")
    repo.write({"build.log": "made by the job\n"})
    message = repo.check(*flags, env=env, code=2)
    assert "found no range to judge" in message and "`gate check --base HEAD`" in message


def test_what_still_passes(repo):
    assert summary(repo.check("--base", "HEAD", env=CI)).endswith("No commit was judged.")
    repo.check(env={"CI": "false"})
    repo.check("--staged", env=CI)
    repo.write(HARMLESS)
    assert summary(repo.check(env=CI)).endswith("No commit was judged.")
    repo.commit()
    assert "No commit" not in summary(repo.check(env=CI))
