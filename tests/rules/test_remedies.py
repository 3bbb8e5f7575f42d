"""Each refusal names a way through, and following it clears the refusal."""

import re

from tests.loans.flakes import recorded, suggested
from tests.project import FEES, GUARDED, HARMLESS, TEST, TEST_FEES, TODAY, day, entry
from tests.rules.judging import SHELF_ENTRY, judged, ledger, verdict


def remedy(project, rule):
    return next(finding.help for finding in verdict(project).findings if finding.rule == rule)


def land_the_setting(project, help):
    """In a change of its own, which has to pass."""
    setting = re.search(r"land `(.*?)` under \[policy\]", help)[1]
    project.git("stash", "-q")
    project.write(ledger(f"[policy]\n{setting}\n" + project.read("quarantine.toml"))).check()
    project.commit()
    project.git("push", "-q", "origin", "HEAD:main")
    project.git("stash", "pop", "-q")


def test_waking_is_named_with_how_to_allow_it(project):
    project.start().write({"library/fees.py": FEES.replace("title[0]", "title[:1]")})
    land_the_setting(project, remedy(project, "guard-touched"))
    project.gate(*suggested(remedy(project, "guard-touched"))[0], f"--today={TODAY}")


def test_an_expired_loan_can_be_kept_to_its_guards(project):
    project.start(entry(expires=day(-1))).write(HARMLESS)
    land_the_setting(project, remedy(project, "expired"))
    assert judged(project) == ["expired?"]


def test_that_is_not_offered_to_a_change_that_it_would_not_help(project):
    assert "expired_blocks" not in remedy(project.start(entry(expires=day(-1))).write(GUARDED), "expired")


def test_another_runners_test_is_neither_woken_nor_rerun(project):
    project.start("[policy]\nwake = true\n" + entry(test="a.Fees::late", expires=day(-1))).write(GUARDED)
    assert "--wake" not in remedy(project, "guard-touched")
    assert remedy(project, "expired").count("with --from") == 2


def test_an_expired_loan_is_replayed_and_extended(project, fake_runner):
    project.start(recorded("nondeterministic", fields={"expires": day(-1)})).write(HARMLESS)
    _, replay, extend = suggested(remedy(project, "expired"))
    project.gate(*replay, f"--today={TODAY}")
    project.gate(*extend, f"--today={TODAY}")
    assert judged(project) == []


def test_a_full_ledger_is_replayed_to_find_the_entry_that_looks_fixed(project, fake_runner):
    policy, another = "[policy]\nmax_entries = 1\n", entry(**SHELF_ENTRY)
    full = policy + recorded("nondeterministic")
    project.start(full).write(ledger(full + another))
    (replay,) = suggested(remedy(project, "over-budget"))
    release, *_ = suggested(project.gate(*replay, f"--today={TODAY}").stdout)
    assert release[:2] == ["release", TEST]
    project.gate(*release)
    assert "over-budget" not in judged(project)


def test_a_deleted_test_is_released(project):
    project.start().write({"tests/test_fees.py": re.sub(r"def test_late_fee.*\n.*\n", "", TEST_FEES)})
    project.gate(*suggested(remedy(project, "stale-entry"))[0])
    assert judged(project) == ["ledger-relaxed?"]


def test_a_stale_guard_has_others_proposed(project):
    project.start(entry(guards=["library/gone.py"])).write(HARMLESS)
    assert "library/fees.py" in project.gate(*suggested(remedy(project, "stale-entry"))[0]).stdout
