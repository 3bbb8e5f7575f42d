"""The services that host a repository and run its CI, and what the gate asks of them."""

from __future__ import annotations

from collections.abc import Mapping

from gate.forges.facts import RunFacts

__all__ = ["RunFacts", "run_facts"]


def run_facts(environ: Mapping[str, str]) -> RunFacts:
    """What the CI says about this run. It never fails: outside a forge's CI, every field is None."""
    from gate.forges.catalog import current_forge  # A check outside CI should not pay to load the forges.

    forge = current_forge(environ)
    return forge.facts(environ) if forge else RunFacts()
