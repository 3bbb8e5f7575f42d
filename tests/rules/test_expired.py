import pytest

from tests.project import GUARDED, HARMLESS, day, entry
from tests.rules.judging import judged


@pytest.mark.parametrize(("left", "rules"), [(0, ["expiring?"]), (-1, ["expired"])])
def test_a_loan_holds_through_its_last_day(project, left, rules):
    assert judged(project.start(entry(expires=day(left))).write(HARMLESS)) == rules


def test_expiry_may_block_only_its_guards(project):
    project.start('[policy]\nexpired_blocks = "guards"\n' + entry(expires=day(-1))).write(HARMLESS)
    assert judged(project) == ["expired?"]
    assert project.check(code=1, env={"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "schedule"})["ok"] is False
    assert judged(project.write(GUARDED)) == ["expired", "guard-touched"]
