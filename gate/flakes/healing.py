"""Whether a quarantined test has passed for long enough since it last failed."""

from __future__ import annotations

from collections.abc import Sequence

from gate.flakes.questions import Sighting


def up_to_last_failure(sightings: Sequence[Sighting]) -> tuple[int, int]:
    """Failures and runs. Later runs may be from after a fix, and would make the flake seem rarer than it was."""
    last = max((number for number, each in enumerate(sightings, 1) if each.failed), default=0)
    failures = sum(each.failed for each in sightings)
    return failures, last + sum(each.retried for each in sightings)


def clean_since_failure(sightings: Sequence[Sighting]) -> list[Sighting]:
    last = max((number for number, each in enumerate(sightings, 1) if each.failed), default=0)
    return list(sightings[last:])
