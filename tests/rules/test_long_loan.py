from tests.project import day, entry
from tests.rules.judging import SHELF_ENTRY, judged, ledger


def test_long_loan_concerns_only_the_change_that_takes_it(project):
    project.start(entry(expires=day(90)))
    assert judged(project.write(ledger(entry(expires=day(80), note="shorter")))) == []
    assert judged(project.write(ledger(entry(expires=day(90)) + entry(**SHELF_ENTRY, expires=day(30))))) == []
    assert judged(project.write(ledger(entry(expires=day(90)) + entry(**SHELF_ENTRY, expires=day(31))))) == [
        "long-loan"
    ]
