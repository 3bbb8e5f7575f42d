"""`gate diagnose`."""

from __future__ import annotations

import click

from gate.cli.matrix import matrix

diagnose = click.Command(
    "diagnose",
    callback=matrix.callback,
    params=matrix.params,
    help=matrix.help,
    short_help="Another name for `gate matrix`.",
)
