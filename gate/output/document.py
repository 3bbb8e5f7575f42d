"""A result that is described once, as sections that list items, and written as text, as Markdown or as a page."""

from __future__ import annotations

import base64
import hashlib
import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import click

from gate.output import markdown
from gate.output.terminal import labelled
from gate.text import QUOTED, printable

_CSS = """
:root { color-scheme: light dark; --page: #fff; --panel: #f4f5f7; --line: #d5d9df; --text: #1c2128; --muted: #59636e;
  --accent: #2f6fbd; --good: #1a7f4b; --warn: #9a6700; --bad: #c62f3a; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --panel: #1f242b; --line: #39414b; --text: #e4e8ee; --muted: #9aa5b1;
    --accent: #6aa7f0; --good: #57c48a; --warn: #e0b04a; --bad: #ff7b80; }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 68rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; overflow-wrap: anywhere; }
h1 { margin: 0 0 .75rem; font-size: 1.6rem; }
h2 { margin: 2rem 0 .5rem; font-size: 1.15rem; }
code { font: .9em ui-monospace, monospace; }
svg { display: block; width: 100%; overflow: visible; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: .4rem .75rem .4rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { color: var(--muted); font-size: .85rem; white-space: nowrap; }
.muted { color: var(--muted); } .good { color: var(--good); } .warn { color: var(--warn); } .bad { color: var(--bad); }
.row { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr) 9.5rem; gap: 0 1rem; align-items: center; }
.row > :last-child { text-align: right; } .row svg { height: 1rem; margin: .3rem 0; }
.axis { display: flex; justify-content: space-between; color: var(--muted); font-size: .85rem; }
@media (max-width: 40rem) {
  .row { grid-template-columns: minmax(0, 1fr) auto; } .row > :nth-child(2) { grid-area: 2 / 1 / 3 / 3; }
  thead { display: none; }
  tr { display: block; padding: .5rem 0; border-bottom: 1px solid var(--line); }
  td { display: block; position: relative; min-height: 1.5rem; padding: 0 0 0 6.5rem; border: 0; }
  td::before { content: attr(data-label); position: absolute; left: 0; width: 6rem; color: var(--muted); }
}
"""


class Code(str):
    """Text that Markdown and HTML set as code."""


class Link(str):
    """A web address with no markup in it, which Markdown makes a link."""


class Item(NamedTuple):
    """A test, or whatever else a section lists, with its facts by label. An empty fact is not shown."""

    subject: str
    facts: Mapping[str, str]
    status: str = ""
    colour: str | None = None

    def as_text(self) -> str:
        if not self.status:
            (_, first), *rest = self.facts.items()
            return printable(f" - {self.subject}: {first}" + "".join(f"; {key}: {text}" for key, text in rest if text))
        status = click.style(f"{self.status}:", fg=self.colour, bold=True)
        return "\n".join([f"{status} {printable(self.subject)}", *labelled(self.facts.items())])


class Section(NamedTuple):
    """A title, a sentence or two, and items that have the same labels. `subject` says what the items are."""

    title: str
    note: str = ""
    items: Sequence[Item] = ()
    subject: str = "Test"
    minor: Sequence[str] = ()
    """The labels of the facts that share a table's last column, a line each."""

    def as_text(self) -> str:
        head = filter(None, (click.style(self.title, bold=True) if self.title else "", printable(self.note)))
        gap = "\n\n" if any(item.status for item in self.items) else "\n"
        return gap.join(filter(None, ("\n".join(head), *map(Item.as_text, self.items))))

    def as_markdown(self) -> str:
        table = markdown.table(*self._table(_in_markdown)) if self.items else []
        title = f"### {self.title}" if self.title else ""
        return "\n\n".join(filter(None, (title, markdown.prose(self.note), "\n".join(table))))

    def as_html(self) -> str:
        """On a phone each row of the table becomes a list of labelled lines."""
        note = QUOTED.sub(r"<code>\g<fenced>\g<plain></code>", in_html(self.note))
        page = f'<h2>{in_html(self.title)}</h2><p class="muted">{note}</p>'
        if not self.items:
            return page
        labels, rows = self._table(in_html)
        page += "<table><thead><tr>" + "".join(f"<th>{label}</th>" for label in labels) + "</tr></thead><tbody>\n"
        for row in rows:
            cells = (f'<td data-label="{label}">{cell}</td>' for label, cell in zip(labels, row, strict=True))
            page += f"<tr>{''.join(cells)}</tr>\n"
        return page + "</table>"

    def _table(self, write: Callable[[str], str]) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, without the columns that are empty."""
        rows = []
        for item in self.items:
            row = {"Status": write(item.status), self.subject: write(Code(item.subject))}
            row |= {label.capitalize(): write(text) for label, text in item.facts.items() if label not in self.minor}
            row["More"] = "<br>".join(
                f"{label}: {write(item.facts[label])}" for label in self.minor if item.facts[label]
            )
            rows.append(row)
        labels = [label for label in rows[0] if any(row[label] for row in rows)]
        return labels, [[row[label] for label in labels] for row in rows]


def written(sections: Iterable[Section], form: str) -> str:
    """The sections as text or as Markdown."""
    return "\n\n".join(map(Section.as_markdown if form == "markdown" else Section.as_text, sections))


def _in_markdown(text: str) -> str:
    if isinstance(text, Link) and text:
        return f"[{markdown.code(text)}]({text})"
    return markdown.code(text) if isinstance(text, Code) else markdown.prose(text)


def in_html(text: str) -> str:
    """A user's text, safe in an element."""
    escaped = html.escape(printable(text))
    return f"<code>{escaped}</code>" if isinstance(text, Code) and text else escaped


def chart(rows: Iterable[tuple[str, str, str]], ticks: Iterable[object], caption: str = "") -> str:
    """Bars under one axis. Each row has a name, the SVG of its bars, and a figure in HTML, which `caption` explains."""
    axis = "".join(f"<span>{tick}</span>" for tick in ticks)
    cells = [f'<span></span><div class="axis">{axis}</div><span class="muted">{caption}</span>']
    cells += [f"<span>{in_html(name)}</span><svg>{shapes}</svg><span>{figure}</span>" for name, shapes, figure in rows]
    return "\n".join(f'<div class="row">{each}</div>' for each in cells)


def bar(kind: str, start: float, end: float) -> str:
    """A bar of a chart, between two shares of its width. The shortest stays visible."""
    return f'<rect class="{kind}" x="{start:.2%}" width="{max(end - start, 0.003):.2%}" height="100%"/>'


def page(title: str, body: str, css: str = "") -> str:
    """A self-contained HTML page, which runs no script and fetches nothing. The body is HTML.

    The policy admits only the one style sheet, so a `style` attribute has no effect: pass rules as `css`, in ASCII,
    and draw with SVG attributes.
    """
    sheet = _CSS + css
    digest = base64.b64encode(hashlib.sha256(sheet.encode()).digest()).decode()
    document = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{in_html(title)}</title>
<style>{sheet}</style>
</head>
<body><main>
<h1>{in_html(title)}</h1>
{body}
</main></body>
</html>"""
    # In ASCII, the page reads the same whatever the encoding of the standard output that it was redirected from.
    return document.encode("ascii", "xmlcharrefreplace").decode()
