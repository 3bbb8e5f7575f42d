"""The shell of a self-contained HTML page: it runs no script and fetches nothing."""

from __future__ import annotations

import base64
import hashlib
import html
from collections.abc import Iterable, Sequence

from gate.text import printable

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
svg { display: block; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: .4rem .75rem .4rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { color: var(--muted); font-size: .85rem; white-space: nowrap; }
.muted { color: var(--muted); } .good { color: var(--good); } .warn { color: var(--warn); } .bad { color: var(--bad); }
@media (max-width: 40rem) {
  thead { display: none; }
  tr { display: block; padding: .5rem 0; border-bottom: 1px solid var(--line); }
  td { display: block; position: relative; min-height: 1.5rem; padding: 0 0 0 6.5rem; border: 0; }
  td::before { content: attr(data-label); position: absolute; left: 0; width: 6rem; color: var(--muted); }
}
"""


def escape(text: str) -> str:
    """A user's text, safe in an element or in a quoted attribute."""
    return html.escape(printable(text))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The header is text and the cells are HTML. On a phone each row becomes a list of labelled lines."""
    labels = list(map(escape, header))
    head = "".join(f"<th>{label}</th>" for label in labels)
    body = (
        "".join(f'<td data-label="{label}">{cell}</td>' for label, cell in zip(labels, row, strict=True))
        for row in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n" + "".join(f"<tr>{row}</tr>\n" for row in body) + "</table>"


def page(title: str, body: str, css: str = "") -> str:
    """The title is text and the body is HTML.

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
<title>{escape(title)}</title>
<style>{sheet}</style>
</head>
<body><main>
<h1>{escape(title)}</h1>
{body}
</main></body>
</html>"""
    # In ASCII, the page reads the same whatever the encoding of the standard output that it was redirected from.
    return document.encode("ascii", "xmlcharrefreplace").decode()
