import pytest

from tests.project import HARMLESS, day, entry
from tests.rules.judging import judged


@pytest.mark.parametrize(("left", "rules"), [(8, []), (7, ["expiring?"])])
def test_notice_is_given_a_week_ahead(project, left, rules):
    assert judged(project.start(entry(expires=day(left))).write(HARMLESS)) == rules
