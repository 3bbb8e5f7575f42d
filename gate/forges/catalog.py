"""The forges that the gate knows."""

from __future__ import annotations

from gate.forges.facts import RunFacts
from gate.forges.forge import Environment, Forge
from gate.forges.github import GITHUB
from gate.forges.gitlab import GITLAB

FORGES = (GITHUB, GITLAB)
TOKEN_VARIABLES = tuple(forge.token_variable for forge in FORGES)


def current_forge(environ: Environment) -> Forge | None:
    return next((forge for forge in FORGES if environ.get(forge.variable) == "true"), None)


def run_facts(environ: Environment) -> RunFacts:
    """What the CI says about this run. It never fails: outside a forge's CI, every field is None."""
    forge = current_forge(environ)
    return forge.facts(environ) if forge else RunFacts()
