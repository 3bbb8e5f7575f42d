import pytest

from tests.project import TEST, entry
from tests.rules.judging import judged, ledger


@pytest.mark.parametrize(
    ("never", "test", "rules"),
    [
        ("tests/**", TEST, ["protected-test"]),
        ("*::test_late_*", TEST, ["protected-test"]),
        ("test_late_fee", "tests/test_fees.py", ["protected-test"]),
        (TEST, "tests/test_fees.py", ["protected-test"]),
        (TEST, f"{TEST}[1]", ["protected-test"]),
        ("tests/security/**", TEST, []),
    ],
)
def test_protected_test(project, never, test, rules):
    assert judged(project.start(f"[policy]\nnever = ['{never}']\n" + entry(test=test))) == rules


def test_a_new_negation_does_not_lift_never(project):
    project.start("[policy]\nnever = ['tests/test_fees.py']\n")
    lifted = f"[policy]\nnever = ['tests/test_fees.py', '!{TEST}']\n"
    assert judged(project.write(ledger(lifted + entry()))) == ["ledger-relaxed?", "protected-test"]
    project.land(ledger(lifted))
    project.git("merge", "-q", "main")
    assert judged(project.write(ledger(lifted + entry()))) == []
    assert judged(project.write(ledger(lifted.replace("']", "', 'a/**']") + entry()))) == []
