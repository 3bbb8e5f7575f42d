"""The forges that the gate knows."""

from __future__ import annotations

from gate.forges.forge import Environment, Forge
from gate.forges.github import GITHUB
from gate.forges.gitlab import GITLAB

FORGES = (GITHUB, GITLAB)
TOKEN_VARIABLES = tuple(forge.token_variable for forge in FORGES)


def current_forge(environ: Environment) -> Forge | None:
    return next((forge for forge in FORGES if environ.get(forge.variable) == "true"), None)
