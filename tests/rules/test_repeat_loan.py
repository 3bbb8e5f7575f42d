import pytest

from tests.project import day, entry
from tests.rules.judging import SHELF_ENTRY, judged, ledger


@pytest.mark.parametrize(
    ("released", "again", "rules"),
    [
        (-30, entry(), ["repeat-loan?"]),
        (-1, entry(test="tests/test_fees.py"), ["repeat-loan?"]),
        (-31, entry(), []),
        (-1, entry(**SHELF_ENTRY), []),
    ],
)
def test_a_recent_release_of_the_same_test(project, released, again, rules):
    project.start().commit(ledger(""), env={"GIT_COMMITTER_DATE": f"{day(released)}T12:00:00Z"})
    project.git("push", "-q", "origin", "HEAD:main")
    assert judged(project.write(ledger(again))) == rules
