"""An entry's counts from the runs that CI recorded, for where runs here cannot tell."""

from __future__ import annotations

import datetime
from collections.abc import Sequence

from gate.errors import Refusal
from gate.evidence import stats
from gate.evidence.observation import Tally
from gate.flakes.history import history_in
from gate.flakes.questions import Sighting, StoredRuns, around_last_failure, tally_of
from gate.lab.recorded import failure_rate
from gate.ledger.disk import LedgerFile
from gate.ledger.model import EVIDENCE_DAYS, Entry
from gate.loans.fixes import UNCOMMITTED, since_fix
from gate.loans.observing import why_not_here
from gate.text import command, count

_FETCH = command("gate", "flakes", "--fetch")


class CiCounts:
    """An entry's recorded runs since the last change that may have fixed it, and how often it failed before."""

    def __init__(
        self, history: StoredRuns, ledger_file: LedgerFile, entry: Entry, sightings: Sequence[Sighting]
    ) -> None:
        self._entry, self._least = entry, ledger_file.ledger.policy.min_replay_runs
        self.runs_here = not why_not_here(ledger_file, entry)
        self._before = around_last_failure(sightings)[0]
        self._fix, self._since = since_fix(history.repo, entry, sightings)

    @property
    def has_failed(self) -> bool:
        return bool(self._before.failures)

    def recent(self, today: datetime.date) -> Tally:
        """The runs after the fix that are fresh enough to back an extension."""
        return tally_of([each for each in self._since if 0 <= (today - each.origin.at.date()).days <= EVIDENCE_DAYS])

    def none_recent(self) -> Refusal:
        cause = f"{self._entry.spelled} is in no recorded run{self._after} in the last {EVIDENCE_DAYS} days"
        return Refusal(cause, f"run {_FETCH}, or give CI's reports with --from")

    def shown_fixed(self, began: datetime.date | None) -> tuple[int, str]:
        """The clean runs since the loan `began`, and what they show. Refuses if they are too few."""
        entry, before, seen = self._entry, self._before, tally_of(self._since)
        needed = stats.runs_needed(failure_rate(entry), stats.runs_needed(before, self._least))
        if seen.failures:
            needed = max(needed, stats.runs_needed(before, unexplained=True))
        # It may have been fixed elsewhere, but no run of code on which it failed can show that.
        failing = {each.tree for each in self._since if each.failed}
        later = [each for each in around_last_failure(self._since)[1] if not began or each.origin.at.date() >= began]
        clean = sum(each.tree not in failing for each in later)
        rate = f"It failed {before.failures:,} of {count(before.runs, 'recorded run')} before." if before.runs else ""
        if clean >= needed:
            when = " after its last failure" if seen.failures else self._after
            bound = stats.doubt_left(clean)
            return clean, f"It passed {count(clean, 'recorded run')}{when}. {bound} {rate}".rstrip()
        other = "give --unproven to go by runs here" if self.runs_here else "give CI's reports with --from"
        if seen.failures:
            cause = f"{entry.spelled} still fails: {seen.failures:,} of {count(seen.runs, 'recorded run')}{self._after}"
            more = f"It has passed {clean:,} on later code, and a fix elsewhere would take {needed:,} to show."
            raise Refusal(f"{cause}\n{more}", f"fix it, let CI run it, and run {_FETCH}; or {other}")
        cause = f"{count(clean, 'recorded run')}{self._after} cannot show that {entry.spelled} is fixed"
        first = "commit the fix, " if self._fix == UNCOMMITTED else ""
        raise Refusal(
            f"{cause}: it takes {needed:,}\n{rate}", f"{first}let CI run it more, and run {_FETCH}; or {other}"
        )

    @property
    def _after(self) -> str:
        return f" after {self._fix}" if self._fix else ""


def ci_counts(ledger_file: LedgerFile, entries: Sequence[Entry]) -> dict[str, CiCounts]:
    """For the entries that have recorded runs, and that cannot be run here or were never made to fail here."""
    wanted = [entry for entry in entries if why_not_here(ledger_file, entry) or not entry.matrix.get("failures")]
    history = history_in(ledger_file.root) if wanted else None
    if history is None:
        return {}
    found = history.sightings(wanted)
    return {each.test: CiCounts(history, ledger_file, each, found[each.test]) for each in wanted if found[each.test]}
