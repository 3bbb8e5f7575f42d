"""The forges that the gate knows."""

from __future__ import annotations

from collections.abc import Mapping

from gate.forges.facts import RunFacts
from gate.forges.github import event
from gate.forges.gitlab import pipeline


def run_facts(environ: Mapping[str, str]) -> RunFacts:
    """What the CI says about this run. It never fails: outside CI, every field is None."""
    if environ.get("GITHUB_ACTIONS") == "true":
        return event.facts(environ)
    if environ.get("GITLAB_CI") == "true":
        return pipeline.facts(environ)
    return RunFacts()
