"""`gate init`."""

from collections.abc import Iterator
from pathlib import Path

import click

from gate.errors import GateError
from gate.init.files import WORKFLOWS, write_ledger, write_workflow
from gate.init.freezes import count_freezes
from gate.init.hook import install_hook
from gate.init.step import Step
from gate.text import printable
from gate.vcs.repo import Repo


@click.command()
@click.option("--hook", is_flag=True, help="Install the pre-push hook. An existing hook is kept, and still runs.")
@click.option("--github", is_flag=True, help="Write GitHub Actions workflows: the check, and a weekly replay.")
def init(hook: bool, github: bool) -> None:
    """Set the gate up in this repository.

    Writes a starter ledger if there is none. It overwrites nothing of yours, so it is safe to run again.
    """
    todo: list[str] = []
    # Each step is told as it happens, so that a later failure does not hide what was written.
    for step in _steps(Repo(Path.cwd()), hook, github):
        click.echo(printable(step.done))
        todo += step.todo
    todo.append("Run `gate check` to judge your working tree.")
    if not hook and not github:
        todo.append("Run `gate init --hook` to judge each push, and `gate init --github` to judge each pull request.")
    click.echo("\nNext:")
    for line in dict.fromkeys(todo):
        click.echo(f"  - {printable(line)}")


def _steps(repo: Repo, hook: bool, github: bool) -> Iterator[Step]:
    if repo.text("rev-parse", "--is-inside-work-tree") != "true":
        raise GateError(f"{repo.root} is not in a working tree", "run this among the files of a clone")
    yield write_ledger(repo)
    yield from count_freezes(repo)
    if hook:
        yield install_hook(repo)
    if github:
        for name in WORKFLOWS:
            yield write_workflow(repo, name)
