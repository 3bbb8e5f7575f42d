from tests.project import GUARDED, HARMLESS, day, entry
from tests.rules.judging import judged, verdict


def test_warn_mode_reports_and_does_not_block(project):
    result = verdict(project.start('[policy]\nmode = "warn"\n' + entry()).write(GUARDED))
    assert (result.ok, result.blocked) == (False, False)


def test_ledger_in_a_subfolder_minds_its_own(project):
    ledger = entry(expires=day(-1), guards=["library/fees.py", "../shared/**"])
    project.start(ledger, {"shared/a.py": "", "other/a.py": ""}, folder="svc/")
    assert judged(project) == ["expired"]
    assert judged(project.write({"other/a.py": "1"})) == ["expired?"]
    assert judged(project.write({"shared/a.py": "1"})) == ["expired", "guard-touched"]
    assert judged(project.write({"shared/a.py": "", "svc/README.md": ""})) == ["expired"]


def test_unreadable_ledger_in_a_subfolder_stops_only_its_own(project):
    project.start(files={"svc/quarantine.toml": "oops"}).write(HARMLESS)
    assert judged(project) == ["invalid-entry?"]
    assert "svc/quarantine.toml, line 1" in project.write({"svc/a.py": ""}).check(code=2)


def test_named_ledgers_are_the_only_ones_judged(project):
    project.start(files={"ci/loans.toml": ""}).write(GUARDED)
    assert judged(project, ledgers=["ci/loans.toml"]) == []
    assert judged(project, ledgers=["."]) == ["guard-touched"]
    assert "ci/none.toml" in project.check("--ledger=ci/none.toml", "--warn-only", code=2)
