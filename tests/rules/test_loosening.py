"""A change cannot loosen what judges it."""

import pytest

from tests.project import GUARDED, HARMLESS, SUBSTITUTE, TEST, TEST_FEES, TEST_RULES, day, entry
from tests.rules.judging import judged, replay, said, verdict

SHELF = {"test": "tests/test_fees.py::test_shelf", "obligation": "A shelf is a capital.", "substitute": "a.Shelf::b"}


def ledger(text):
    return {"quarantine.toml": text}


@pytest.mark.parametrize(
    "guards", [["pytest.ini"], ["library/**", "!library/fees.py"], ["library/fees.py::shelf"], ["library/fees.py::*"]]
)
def test_narrowing_lands_alone(project, guards):
    project.start().write(ledger(entry(guards=guards)))
    assert judged(project) == ["ledger-relaxed?"]
    assert judged(project.write(GUARDED)) == ["guard-touched", "ledger-relaxed?"]


def test_widening_relaxes_nothing_but_listing_a_pattern_does(project):
    project.start(entry(guards=["library/*.py"]))
    assert judged(project.write(ledger(entry(guards=["library/"])))) == []
    project.write(ledger(entry(guards=["library/fees.py", "library/__init__.py"])))
    assert "library/*.py" in said(project, "ledger-relaxed")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", 'mode = "warn"'),
        ("", "max_days = 31"),
        ("max_entries = 3", ""),
        ("", 'expired_blocks = "guards"'),
        ("", "min_replay_runs = 19"),
        ("require = ['test']", ""),
        ("", "trunks = ['topic']"),
        ("never = ['a/**']", ""),
        ("", "wake = true"),
    ],
)
def test_each_setting_reports_its_loosening_only(project, before, after):
    project.start(f"[policy]\n{before}\n").write(ledger(f"[policy]\n{after}\n"))
    assert judged(project) == ["ledger-relaxed?"]
    project.commit()
    project.git("push", "-q", "origin", "HEAD:main")
    assert judged(project.write(ledger(f"[policy]\n{before}\n"))) == []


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


@pytest.mark.parametrize(
    ("rows", "rules"),
    [
        ("", ["unbacked-extension"]),
        (replay(day(-14)), []),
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


def test_long_loan_concerns_only_the_change_that_takes_it(project):
    project.start(entry(expires=day(90)))
    assert judged(project.write(ledger(entry(expires=day(80), note="shorter")))) == []
    assert judged(project.write(ledger(entry(expires=day(90)) + entry(**SHELF, expires=day(30))))) == []
    assert judged(project.write(ledger(entry(expires=day(90)) + entry(**SHELF, expires=day(31))))) == ["long-loan"]


def test_budget(project):
    one = "[policy]\nmax_entries = 1\n"
    project.start(one + entry())
    (finding,) = verdict(project.write(ledger(one + entry() + entry(**SHELF)))).findings
    assert (finding.rule, finding.test) == ("over-budget", SHELF["test"])
    assert "over-budget" in judged(project.write(ledger(entry() + entry(**SHELF))))
    assert judged(project.write(ledger(one + entry(**SHELF)))) == ["ledger-relaxed?"]


def test_budget_counts_what_the_target_added_meanwhile(project):
    one = "[policy]\nmax_entries = 1\n"
    project.start(one).commit(ledger(one + entry()))
    project.land(ledger(one + entry(**SHELF)))
    assert judged(project) == ["over-budget"]


def test_untouched_entry_follows_the_target(project):
    project.start(entry(expires=day(-1))).commit(ledger(entry(expires=day(-1)) + entry(**SHELF)) | HARMLESS)
    assert judged(project) == ["expired"]
    project.land(ledger(entry()))
    assert judged(project) == []
    project.commit(ledger(entry(expires=day(-1), note="seen again") + entry(**SHELF)))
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
    broken = entry(**SHELF | {"attribution": "todo"}, expires=day(-1), guards=["gone.py"])
    project.start(entry(expires=day(-1)) + broken)
    left = ["expired?", "invalid-entry?", "stale-entry?"]
    assert judged(project.write(ledger(entry() + replay(day(0)) + broken))) == left
    assert judged(project.write(ledger(broken) | GUARDED)) == sorted([*left, "ledger-relaxed?"])
    assert "expired" in judged(project.write(ledger(entry(expires=day(-1), note="edited") + broken)))


def test_replay_rows_land_on_an_expired_entry(project):
    project.start(entry(expires=day(-1))).write(ledger(entry(expires=day(-1)) + replay(day(0))))
    assert judged(project) == ["expired?"]


def test_release_does_not_excuse_deleting_another_entrys_substitute(project):
    project.start(entry() + entry(**SHELF)).write(ledger(entry()) | {"tests/test_rules.py": None})
    assert "weak-substitute" in judged(project)


def test_repair_of_an_unreadable_target_lands(project):
    project.start("[[quarantine")
    assert "line 1" in project.check("--warn-only", code=2)
    assert judged(project.write(ledger(entry()))) == ["invalid-entry?"]
    assert "guard-touched" in judged(project.write(GUARDED))


@pytest.mark.parametrize(
    ("before", "files", "says"),
    [
        (entry(), ledger(entry(test="tests/test_fees.py")), "widened"),
        (entry(), ledger(entry(action="skip")), "skipped"),
        (entry(platforms=["win32"]), ledger(entry()), "more platforms"),
        (entry(), ledger(""), "unchanged"),
        (entry(), ledger("") | {"tests/test_fees.py": TEST_FEES.replace("== 50", "> 0")}, "edited"),
        (entry(), ledger("") | {"tests/test_fees.py": None}, "deleted"),
        ("", ledger(None), "ledger is deleted"),
        ("", ledger(f"[[exempt]]\ntest = '{TEST}'\nreason = 'Needs a printer.'\n"), "Needs a printer"),
        (
            entry() + "[quarantine.proof]\ncaught = 3\n",
            {"tests/test_rules.py": TEST_RULES.replace(">", ">=")},
            "proven",
        ),
    ],
)
def test_relaxation_is_named(project, before, files, says):
    assert says in said(project.start(before).write(files), "ledger-relaxed")


def test_a_new_negation_does_not_lift_never(project):
    project.start("[policy]\nnever = ['tests/test_fees.py']\n")
    lifted = f"[policy]\nnever = ['tests/test_fees.py', '!{TEST}']\n"
    assert judged(project.write(ledger(lifted + entry()))) == ["ledger-relaxed?", "protected-test"]
    project.land(ledger(lifted))
    project.git("merge", "-q", "main")
    assert judged(project.write(ledger(lifted + entry()))) == []
    assert judged(project.write(ledger(lifted.replace("']", "', 'a/**']") + entry()))) == []


FROM_SVC = {"test": f"../{TEST}", "substitute": f"../{SUBSTITUTE}", "guards": ["../library/fees.py"]}


def test_a_ledger_in_warn_mode_is_no_way_round_the_one_that_governs_the_test(project):
    warn = '[policy]\nmode = "warn"\n'
    project.start("", {"svc/quarantine.toml": warn}).write(GUARDED | {"svc/quarantine.toml": warn + entry(**FROM_SVC)})
    assert verdict(project).blocked


def test_a_second_ledger_is_no_way_round_the_budget(project):
    project.start("[policy]\nmax_entries = 1\n" + entry(**SHELF)).write({"svc/quarantine.toml": entry(**FROM_SVC)})
    assert "entry 2 of quarantine.toml" in said(project, "over-budget")


def test_a_new_ledger_at_the_root_is_not_the_first(project):
    exempt = f"[[exempt]]\ntest = 'svc/{TEST}'\nreason = 'Needs the reader.'\n"
    project.start("", folder="svc/").write(ledger(exempt) | {"svc/library/loans.py": "DAYS = 21\n"})
    assert "mixed-freeze" in judged(project)


def test_a_repair_brings_no_new_loan_for_free(project):
    project.start(entry(**SHELF, expires=day(90)) + "[[\n")
    assert judged(project.write(ledger(entry(**SHELF, expires=day(90))))) == ["invalid-entry?"]
    project.write(ledger(entry(**SHELF, expires=day(90)) + entry(expires=day(90))))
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
