"""`gate init`."""

from collections.abc import Iterator
from pathlib import Path

import click

from gate.errors import GateError
from gate.init.ci import write_pipeline, write_workflows
from gate.init.hooks import install_agent_hook, install_hook
from gate.init.steps import SetupStep, count_marks, next_steps, write_ledger
from gate.selection.agents import AGENTS
from gate.text import printable
from gate.vcs.repo import Repo


@click.command()
@click.option("--hook", is_flag=True, help="Install the pre-push hook. An existing hook is kept, and still runs.")
@click.option("--github", is_flag=True, help="Write GitHub workflows: the check, the tests and a weekly replay.")
@click.option("--gitlab", is_flag=True, help="Write GitLab jobs. An existing .gitlab-ci.yml is left as it is.")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(AGENTS)),
    help="Add the gate to this coding agent's hooks. May be repeated.",
)
def init(hook: bool, github: bool, gitlab: bool, agents: tuple[str, ...]) -> None:
    """Set the gate up in this repository.

    \b
    Example:
      gate init --hook --github

    Writes a starter ledger if there is none. It overwrites nothing of yours, so it is safe to run again.

    The CI jobs set the project up with uv, poetry, pip, npm, pnpm or Go, as the files at its top say.
    """
    steps = []
    # Each step is told as it happens, so that a later failure does not hide what was written.
    for step in _steps(Repo(Path.cwd()), hook, github, gitlab, agents):
        click.echo(printable(step.done))
        steps.append(step)
    click.echo("\nNext:")
    for line in next_steps(steps, enforced=hook or github or gitlab):
        click.echo(f"  - {printable(line)}")


def _steps(repo: Repo, hook: bool, github: bool, gitlab: bool, agents: tuple[str, ...]) -> Iterator[SetupStep]:
    if repo.text("rev-parse", "--is-inside-work-tree") != "true":
        raise GateError(f"{repo.root} is not in a working tree", "run this among the files of a clone")
    yield write_ledger(repo)
    yield from count_marks(repo)
    if hook:
        yield install_hook(repo)
    for agent in agents:
        yield install_agent_hook(repo, agent)
    if github:
        yield from write_workflows(repo)
    if gitlab:
        yield from write_pipeline(repo)
