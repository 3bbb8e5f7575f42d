"""GitLab, and its pipelines."""

from gate.forges.forge import Forge
from gate.forges.gitlab import board, pipeline, ranges

GITLAB = Forge(
    name="GitLab",
    variable="GITLAB_CI",
    token_variable=pipeline.TOKEN,
    facts=pipeline.facts,
    ranges=ranges.ranges,
    is_overridden=pipeline.is_overridden,
    request_number=pipeline.request_number,
    board=board.GitLabBoard,
)
