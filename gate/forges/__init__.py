"""The services that host a repository and run its CI, and what the gate asks of them."""

from gate.forges.catalog import run_facts
from gate.forges.facts import RunFacts

__all__ = ["RunFacts", "run_facts"]
