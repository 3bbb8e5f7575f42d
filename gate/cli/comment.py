"""`gate comment`."""

from __future__ import annotations

import os
import re
from pathlib import Path

import click

from gate.errors import GateError
from gate.forges.catalog import FORGES, current_forge
from gate.forges.posts import Forbidden, Poster
from gate.output.comment import post_text, read_part
from gate.text import printable


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--issue", is_flag=True, help="Keep the tracking issue, not a comment.")
@click.option(
    "--request", type=click.IntRange(1), metavar="NUMBER", help="The pull or merge request. By default, this run's."
)
@click.option("--key", default="main", metavar="NAME", help="Keep a separate comment or issue under this name.")
@click.option("--author", metavar="LOGIN", help="The token's account, if it is a GitHub App's.")
@click.option("--dry-run", is_flag=True, help="Print the text, and post nothing.")
def comment(
    files: tuple[Path, ...], issue: bool, request: int | None, key: str, author: str | None, dry_run: bool
) -> None:
    """Keep one comment on the pull or merge request up to date.

    \b
    Example:
      gate comment verdict.json

    Each FILE is the JSON of `gate check`, `gate report` or `gate flakes`, or is Markdown. The token is read from
    GATE_GITHUB_TOKEN or GATE_GITLAB_TOKEN. Exits 0 whatever the files say, and 2 if it could not post. A token that
    may not comment, such as a fork's, is only a warning.
    """
    if not re.fullmatch(r"\w{1,40}(?:[./-]\w{1,40}){0,9}", key, re.ASCII):
        raise click.UsageError("--key takes letters and digits, in words joined by one of . / - _")
    if issue and request:
        raise click.UsageError("--issue and --request exclude each other.")
    sections = [read_part(file) for file in files]
    forge = current_forge(os.environ)
    if dry_run:
        click.echo(post_text(sections, 2**30))
        return
    if forge is None:
        names = " or ".join(FORGES)
        raise GateError(f"this is not a job on {names}, so there is nowhere to post", "--dry-run prints the text")
    number = None if issue else request or forge.request_number()
    if not issue and number is None:
        click.echo("This run is for no pull or merge request, so there is nothing to comment on.")
        return
    if not (token := os.environ.get(forge.token_variable, "").strip()):
        if number and forge.facts().is_fork:
            click.echo("warning: no comment was posted: a fork's job has no token", err=True)
            return
        raise GateError(
            f"{forge.token_variable} is not set", "give this step a token that may post, and no step that runs tests"
        )
    try:
        poster = Poster(forge.board(number), token, key, author)
        keep = poster.keep_issue if issue else poster.keep_comment
        click.echo(keep(post_text(sections, poster.room), any(section.is_news for section in sections)))
    except Forbidden as error:
        if issue:
            raise
        remedy = "a fork's job may only read" if forge.facts().is_fork else error.help
        click.echo(f"warning: no comment was posted: {printable(str(error))}\n   help: {remedy}", err=True)
