"""`gate schema`."""

import json

import click

from gate.ledger import schema as ledger


@click.command()
def schema() -> None:
    """Print the ledger's JSON Schema, for editors."""
    click.echo(json.dumps(ledger.schema(), indent=2))
