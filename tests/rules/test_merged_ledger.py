import pytest

from tests.project import GUARDED, HARMLESS, TEST, TEST_RULES, day, entry
from tests.rules.judging import FROM_SVC, SHELF_ENTRY, judged, ledger, replay, verdict


def test_first_ledger_sets_its_own_policy(project):
    project.start(files=ledger(None)).write(
        GUARDED | ledger('[policy]\nmode = "warn"\nmax_days = 90\n' + entry(expires=day(80)))
    )
    assert judged(project) == ["guard-touched"]
    assert not verdict(project).blocked


def test_new_ledger_in_a_subfolder_is_no_way_round(project):
    moved = entry(
        test="test_fees.py::test_late_fee",
        substitute="test_rules.py::test_fee_grows_with_days",
        guards=["../library/fees.py"],
        expires=day(80),
    )
    project.start().write(
        GUARDED | ledger("") | {"tests/quarantine.toml": '[policy]\nmode = "warn"\nmax_days = 99\n' + moved}
    )
    assert {"guard-touched", "long-loan", "unbacked-extension"} < set(judged(project))
    assert verdict(project).blocked


def test_untouched_entry_follows_the_target(project):
    project.start(entry(expires=day(-1))).commit(ledger(entry(expires=day(-1)) + entry(**SHELF_ENTRY)) | HARMLESS)
    assert judged(project) == ["expired"]
    project.land(ledger(entry()))
    assert judged(project) == []
    project.commit(ledger(entry(expires=day(-1), note="seen again") + entry(**SHELF_ENTRY)))
    assert judged(project) == []


def test_release_on_the_target_frees_an_older_branch(project):
    project.start().commit(GUARDED)
    project.land(ledger(""))
    assert judged(project) == []


def test_substitute_that_the_target_added_to_a_file_that_the_branch_edits(project):
    project.start("", {"tests/test_rules.py": "import pytest\n"}).commit(
        {"tests/test_rules.py": "# rules\nimport pytest\n"}
    )
    project.land(ledger(entry()) | {"tests/test_rules.py": TEST_RULES})
    assert judged(project) == []


def test_repairs_do_not_block_each_other(project):
    broken = entry(**SHELF_ENTRY | {"attribution": "todo"}, expires=day(-1), guards=["gone.py"])
    project.start(entry(expires=day(-1)) + broken)
    left = ["expired?", "invalid-entry?", "stale-entry?"]
    assert judged(project.write(ledger(entry() + replay(day(0)) + broken))) == left
    assert judged(project.write(ledger(broken) | GUARDED)) == left
    assert "expired" in judged(project.write(ledger(entry(expires=day(-1), note="edited") + broken)))


def test_a_fault_that_the_target_mended_stays_mended_when_its_line_moves(project):
    project.start(entry() + entry(note="twice"))
    project.land(ledger(entry() + entry(test=SHELF_ENTRY["test"], note="twice")))
    assert "invalid-entry" not in judged(project.write(ledger("# moved\n" + entry() + entry(note="edited"))))


def test_replay_rows_land_on_an_expired_entry(project):
    project.start(entry(expires=day(-1))).write(ledger(entry(expires=day(-1)) + replay(day(0))))
    assert judged(project) == ["expired?"]


def test_release_does_not_excuse_deleting_another_entrys_substitute(project):
    project.start(entry() + entry(**SHELF_ENTRY)).write(ledger(entry()) | {"tests/test_rules.py": None})
    assert "weak-substitute" in judged(project)


def test_repair_of_an_unreadable_target_lands(project):
    project.start("[[quarantine")
    assert "line 1" in project.check("--warn-only", code=2)
    assert judged(project.write(ledger(entry()))) == ["invalid-entry?"]
    assert "guard-touched" in judged(project.write(GUARDED))


def test_a_ledger_in_warn_mode_is_no_way_round_the_one_that_governs_the_test(project):
    warn = '[policy]\nmode = "warn"\n'
    project.start("", {"svc/quarantine.toml": warn}).write(GUARDED | {"svc/quarantine.toml": warn + entry(**FROM_SVC)})
    assert verdict(project).blocked


def test_a_new_ledger_at_the_root_is_not_the_first(project):
    exempt = f"[[exempt]]\ntest = 'svc/{TEST}'\nreason = 'Needs the reader.'\n"
    project.start("", folder="svc/").write(ledger(exempt) | {"svc/library/loans.py": "DAYS = 21\n"})
    assert "mixed-freeze" in judged(project)


def test_a_repair_brings_no_new_loan_for_free(project):
    project.start(entry(**SHELF_ENTRY, expires=day(90)) + "[[\n")
    assert judged(project.write(ledger(entry(**SHELF_ENTRY, expires=day(90))))) == ["invalid-entry?"]
    project.write(ledger(entry(**SHELF_ENTRY, expires=day(90)) + entry(expires=day(90))))
    assert judged(project) == ["invalid-entry?", "long-loan"]


@pytest.mark.parametrize("text", ["version = 2\n", "# and so on...\n[[\n"])
def test_a_subfolders_ledger_that_cannot_be_read_blocks_only_its_folder(project, text):
    project.start("", {"svc/quarantine.toml": text})
    assert judged(project.write(HARMLESS)) == ["invalid-entry?"]
    assert "svc/quarantine.toml" in project.write({"svc/a.py": ""}).check(code=2)


def test_a_later_version_can_be_taken_back_only_in_a_change_of_its_own(project):
    assert judged(project.start("version = 2\n").write(ledger("version = 1\n"))) == ["invalid-entry?"]
    assert "upgrade" in project.write(GUARDED).check(code=2)


def test_a_rename_takes_away_the_substitute_that_the_target_has_added(project):
    project.start("").commit({"tests/test_rules.py": None, "tests/test_props.py": TEST_RULES})
    added = {"tests/test_rules.py": TEST_RULES + "\n\ndef test_new():\n    assert late_fee(1)\n"}
    project.land(added | ledger(entry(substitute="tests/test_rules.py::test_new")))
    assert judged(project) == ["weak-substitute"]
