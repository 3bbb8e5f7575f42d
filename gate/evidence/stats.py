"""How much some runs say, and how many it takes to call a test fixed, or broken by a change."""

from __future__ import annotations

import math

from gate.evidence.observation import Tally

CONFIDENCE = 0.95
LEAST = 20
"""So many put a failure rate under 14%."""
_AFTER_A_RELAPSE = 0.99
_FALSE_ALARMS = 0.001
_STRAIGHT_PASSES, _PASSES = 6, 11
MOST_FAILURES = 40
"""The search for a regression ends here. By then, a control that passes 2 times in 5 has nearly always shown it."""


def upper_bound(runs: int) -> float:
    """The highest failure rate that this many clean runs leave plausible."""
    return 1 - math.pow(1 - CONFIDENCE, 1 / runs) if runs else 1.0


def doubt_left(runs: int) -> str:
    """What this many clean runs cannot rule out, as a sentence."""
    if (bound := upper_bound(runs)) > 0.5:
        return "So few runs say little about how often it fails."
    return f"It could still fail up to {percent(bound)} of the time."


def runs_to_see(rate: float, confidence: float = CONFIDENCE) -> int:
    """How many runs show a failure of this rate at least once, by default with 95% confidence."""
    return 1 if rate >= 1 else math.ceil(math.log(1 - confidence) / math.log(1 - rate))


def by_chance(hits: int, runs: int, other_hits: int, other_runs: int) -> float:
    """The chance of this many hits or more if both groups had the same rate: Fisher's one-sided test."""
    total = hits + other_hits
    ways = sum(math.comb(runs, k) * math.comb(other_runs, total - k) for k in range(hits, min(runs, total) + 1))
    return ways / math.comb(runs + other_runs, total)


def percent(rate: float) -> str:
    """Rounded up, since it is used for bounds."""
    return f"{math.ceil(rate * 1000 - 1e-9) / 10:g}%"


def interval(failures: int, runs: int) -> tuple[float, float]:
    """The failure rates that these runs leave plausible: Wilson's 95% interval."""
    z = 1.96
    middle = failures + z**2 / 2
    spread = z * math.sqrt(failures * (runs - failures) / runs + z**2 / 4)
    return max((middle - spread) / (runs + z**2), 0.0), min((middle + spread) / (runs + z**2), 1.0)


def runs_needed(before: Tally, least: int = LEAST, *, unexplained: bool = False) -> int:
    """Enough to see a failure again at the rate of `before`: 29 for one that struck 1 time in 10.

    `unexplained` is for a test that stopped failing with no fix in sight. Waiting for a quiet spell would end in a
    false yes sooner or later, so that takes the lowest rate that is plausible, and more confidence.
    """
    if not before.failures:
        return max(least, 1)
    if unexplained:
        return max(runs_to_see(interval(before.failures, before.runs)[0], _AFTER_A_RELAPSE), least)
    return max(runs_to_see(before.rate), least)


def outruns(control: Tally) -> bool:
    """Whether a control has passed too often for chance, while the change, run by turns with it, never has.

    Suppose that both pass equally often. Each pass is then at least as likely to be the change's, which goes first, so
    the control gets the first 11 at most 1 time in 2,048. It gets 6 in 6 turns at most 1 time in 4,096, which is at a
    rate of one half. Together that is under 1 in 1,000, at any rate.
    """
    passes = control.runs - control.failures
    return passes >= (_PASSES if control.failures else _STRAIGHT_PASSES)


def failures_to_outweigh(record: Tally) -> int | None:
    """How many failures in a row are too many for a test with this record: 3 after 20 passes. None if too many."""
    counts = range(1, MOST_FAILURES + 1)
    return next((n for n in counts if by_chance(n, n, record.failures, record.runs) < _FALSE_ALARMS), None)
