"""The forges that the gate knows, and whether it is running in a CI. A forge's code is loaded only in its own jobs."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gate.forges.forge import Forge

FORGES = {"GitHub": "GITHUB_ACTIONS", "GitLab": "GITLAB_CI"}
"""Each forge's name, and the variable that is `true` in its jobs. The class `GitHub` is in `github.py`, and so on."""

TOKEN_VARIABLES = {f"GATE_{name.upper()}_TOKEN": name for name in FORGES}
"""Where the gate is given each forge's token. The tests that it runs never see these."""

# Most services set the first. The others are for those that do not, and for containers that are given only some.
CI_VARIABLES = (
    "CI",
    *FORGES.values(),
    "BUILDKITE",
    "CIRCLECI",
    "CODEBUILD_BUILD_ID",
    "GO_PIPELINE_NAME",
    "JENKINS_URL",
    "TEAMCITY_VERSION",
    "TF_BUILD",
    "bamboo_buildKey",
)


def is_ci(env: Mapping[str, str]) -> bool:
    return any(env.get(name, "").lower() not in ("", "0", "false") for name in CI_VARIABLES)


def current_forge(env: Mapping[str, str]) -> Forge | None:
    """The forge whose CI the gate is running in."""
    for token_variable, name in TOKEN_VARIABLES.items():
        if env.get(FORGES[name]) == "true":
            kind: type[Forge] = getattr(import_module(f"gate.forges.{name.lower()}"), name)
            return kind(env, token_variable)
    return None
