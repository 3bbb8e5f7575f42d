from tests.project import entry
from tests.rules.judging import judged


def test_policy_requires_more_fields(project):
    policy = "[policy]\nrequire = ['owner', 'team']\n"
    assert judged(project.start(policy + entry())) == ["invalid-entry"] * 2
    assert judged(project.write({"quarantine.toml": policy + entry(owner="@a", team="core")})) == []
