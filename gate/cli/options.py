"""What several commands share."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable
from typing import TypeVar

import click

from gate.ledger import values
from gate.ledger.model import utc_today

F = TypeVar("F", bound=Callable[..., object])


class Date(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "date"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> datetime.date:
        try:
            return values.date(value)
        except values.Mistyped as error:
            self.fail(f"it {error.problem}; {error.help}", param, ctx)


def today_option(command: F) -> F:
    help = "The date to go by, as YYYY-MM-DD. By default, today's in UTC."
    return click.option("--today", type=Date(), default=utc_today, help=help)(command)


def format_option(*formats: str) -> Callable[[F], F]:
    choices = click.Choice(("text", "json", *formats))
    return click.option("--format", "form", type=choices, default="text", help="How to print the result.")


def show(text: str) -> None:
    """Print a result. Colour reaches only a terminal, and only if NO_COLOR does not forbid it."""
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
