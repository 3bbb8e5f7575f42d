"""GitHub, and its Actions."""

from gate.forges.forge import Forge
from gate.forges.github import board, event, ranges

GITHUB = Forge(
    name="GitHub",
    variable="GITHUB_ACTIONS",
    token_variable=event.TOKEN,
    facts=event.facts,
    ranges=ranges.ranges,
    is_overridden=lambda env: False,  # The workflow turns the label into `warn-only`, if its owners want one.
    request_number=event.request_number,
    board=board.GitHubBoard,
)
