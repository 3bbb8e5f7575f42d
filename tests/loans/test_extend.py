import pytest

from tests.loans.flakes import CAUSES, CULPRIT, entries, lay, recorded, row, suggested
from tests.project import TEST, TODAY, day, entry


def extend(project, *args, **options):
    return project.gate("extend", TEST, *args, f"--today={TODAY}", **options)


@pytest.mark.parametrize("rows", ["", row(19, 1), row(10, 1) * 2, row(40, 1, day(-15)), row(40, 1, day(1))])
def test_needs_one_fresh_row_of_enough_runs(project, rows):
    assert f"`gate replay {TEST}`" in extend(lay(project, entry() + rows), "--days=25", code=1).stderr
    assert project.read("quarantine.toml") == entry() + rows


def test_moves_only_the_date_and_counts_from_today(project):
    ledger = ("# ours\n" + entry() + row(20, 1, day(-14))).replace("\n", "\r\n")
    project.start(ledger)
    assert f"+expires = {day(30)}" in extend(project, "--days=30", "--dry-run").stdout
    assert "max_days" in extend(project, "--days=31", code=1).stderr
    assert project.read("quarantine.toml") == ledger
    assert "failed 1 of 20 runs" in extend(project, "--days=30").stdout
    assert project.read("quarantine.toml") == ledger.replace(str(day(20)), str(day(30)))
    assert project.check()["findings"] == []


def test_a_replay_in_which_every_run_failed_backs_nothing(project):
    assert "broken" in extend(lay(project, entry() + row(20, 20)), "--days=25", code=1).stderr
    assert project.read("quarantine.toml") == entry() + row(20, 20)


def test_names_reports_where_local_runs_are_no_evidence(project):
    assert "--from" in extend(lay(project, entry(platforms=["sunos5"])), "--days=25", code=1).stderr


@pytest.mark.parametrize(
    ("rule", "was", "now", "folder"), [("expired", -1, -1, ""), ("unbacked-extension", 3, 25, "my app/")]
)
def test_the_commands_that_a_finding_suggests_clear_it(project, rule, was, now, folder):
    def ledger(days):
        loan = recorded("order", culprits=[CULPRIT], fields={"expires": day(days)})
        return {f"{folder}quarantine.toml": "[policy]\nmin_replay_runs = 45\n" + loan}

    files = {folder + name: text for name, text in CAUSES["order"][0].items()}
    project.start(folder=folder, files=files | ledger(was)).write(ledger(now))
    (finding,) = project.check(code=1)["findings"]
    assert finding["rule"] == rule
    for args in suggested(finding["help"])[-2:]:
        project.gate(*args, f"--today={TODAY}")
    assert project.check()["findings"] == []
    assert entries(project, f"{folder}quarantine.toml")[0]["replay"][0]["failures"] == 23
