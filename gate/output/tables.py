"""Columns for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import click

from gate.text import printable


def columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    # The bar keeps a row from starting with `::`, which a CI runner would obey.
    return [
        click.style(lines[0], bold=True),
        *(f"|{line}" if line.lstrip().startswith("::") else line for line in lines[1:]),
    ]


def labelled(facts: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each fact that has a value."""
    return [f"   {click.style(f'{label:<10}', dim=True)}  {printable(value)}" for label, value in facts if value]
