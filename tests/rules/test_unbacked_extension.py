import pytest

from tests.project import TEST_FEES, day, entry
from tests.rules.judging import judged, ledger, replay


@pytest.mark.parametrize(
    ("rows", "rules"),
    [
        ("", ["unbacked-extension"]),
        (replay(day(-14)), []),
        (replay(day(0)).replace("failures = 1", "failures = 39"), []),
        (replay(day(0)).replace("failures = 1", "failures = 40"), ["unbacked-extension"]),
        (replay(day(-15)), ["unbacked-extension"]),
        (replay(day(1)), ["unbacked-extension"]),
        (replay(day(0), runs=19) * 2, ["unbacked-extension"]),
    ],
)
def test_extension_needs_fresh_evidence(project, rows, rules):
    assert judged(project.start().write(ledger(entry(expires=day(30)) + rows))) == rules


@pytest.mark.parametrize("changed", [{"obligation": "Reworded."}, {"substitute": "a.B::c"}])
def test_renamed_entry_keeps_its_clock(project, changed):
    renamed = {"tests/test_fees.py": TEST_FEES.replace("test_late_fee", "test_overdue")}
    test = "tests/test_fees.py::test_overdue"
    project.start().write(renamed | ledger(entry(test=test, **changed)))
    assert judged(project) == []
    assert judged(project.write(ledger(entry(test=test, expires=day(21), **changed)))) == ["unbacked-extension"]
