"""Markdown in which a user's text stays text: no markup, no link and no mention comes out of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from gate.text import QUOTED, printable, quoted

# An escape does not stop GitHub from linking or mentioning these.
_LIVE = re.compile(r"@|://|www\.|#\d|gh-\d", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>&~$!#^]|%(?![);,.]*$)")  # To GitLab, `%name` is a milestone.
_NOTHING = "<!---->"  # It keeps two code spans from running together.
_TOKEN = re.compile(
    rf"\\(?P<escaped>[!-/:-@\[-`{{-~])|(?P<fence>`+)(?!`)(?P<code>.*?[^`])(?P=fence)(?!`)|`+|<br>|{_NOTHING}|[^\\`<]+|."
)
_ACCOUNT = re.compile(r"@[A-Za-z0-9](?:[\w./-]{0,200}[A-Za-z0-9])?", re.ASCII)
_UNDER_A_HEADER = re.compile(r"^[:|\t ]*-[-:|\t ]*$", re.MULTILINE)  # as in `--- | ---`, which makes a table
_MOST_MENTIONS = 20
_LONGEST_LINE = 20_000


def code(text: str) -> str:
    """A code span, which is the one place where GitHub links and mentions nothing."""
    return quoted(printable(text)) if text else ""


def prose(text: str) -> str:
    """Our own backquotes make code spans, and so does any word that could become a link or a mention."""
    text, pieces, end = printable(text), [], 0
    for span in QUOTED.finditer(text):
        pieces += [(text[end : span.start()], False), (span["fenced"] or span["plain"], True)]
        end = span.end()
    return _inline([*pieces, (text[end:], False)])


def defused(page: str) -> str:
    """Markdown from elsewhere, as text. Only headings, lists, tables and code keep their shape."""
    lines, fence = [], ""
    for line in re.split(r"\r\n|\r|\n", page):
        line = line[:_LONGEST_LINE]
        if fence and line.strip().startswith(fence):
            fence = ""
        elif fence:
            lines.append(code(line.expandtabs()) + "  ")
        elif opening := re.fullmatch(r" *(`{3,}|~{3,}(?!~))[^`]*", line):
            fence = opening[1]
        elif line.startswith("|"):
            cells = (cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line))
            lines.append("\t".join("<br>".join(_defused_line(cell)) for cell in cells))  # No cell holds a tab.
        else:
            heading = "".join(re.findall(r"^#{1,6} ", line))
            lines.append(heading + " ".join(_defused_line(line[len(heading) :])))
    # In a table a bar ends a cell even inside a code span, and the rest of the span would come alive.
    blocks = "\n".join(lines).split("\n\n")
    blocks = [block.replace("|", "\\|") if _UNDER_A_HEADER.search(block) else block for block in blocks]
    return "\n\n".join(blocks).replace("\t", "|")


def _defused_line(line: str) -> Iterator[str]:
    """The parts between `<br>` tags. Each is read back into text and code, and written afresh."""
    pieces: list[tuple[str, bool]] = []
    text = ""
    for token in _TOKEN.finditer(printable(line.replace("\t", " "))):
        if inner := token["code"]:
            pieces += [(text, False), (inner[1:-1] if inner[0] == inner[-1] == " " else inner, True)]
            text = ""
        elif token[0] == "<br>":
            yield _inline([*pieces, (text, False)])
            pieces, text = [], ""
        elif token[0] != _NOTHING:
            text += token["escaped"] or token[0]
    yield _inline([*pieces, (text, False)])


def _inline(pieces: Iterable[tuple[str, bool]]) -> str:
    """Pieces of text, each with whether it is code."""
    parts: list[tuple[str, bool]] = []
    for text, is_code in pieces:
        words = [text] if is_code else re.split(r"(\s+)", text)
        parts += [(word, is_code or bool(_LIVE.search(word))) for word in words if word]
    written, after_code = [], False
    for word, is_code in parts:
        if is_code:
            written.append(_NOTHING + code(word) if after_code else code(word))
        else:
            written.append(_MARKUP.sub(r"\\\g<0>", word))
        after_code = is_code
    # On GitLab, a line that starts with a slash is a command.
    return re.sub(r"^(\s*)/", r"\1\\/", "".join(written))


def mentions(owners: Iterable[str]) -> str:
    """The names among these owners that are accounts or teams, live. GitLab's `@all` is nobody's name."""
    words = (word for owner in owners for word in re.split(r"[\s,]+", owner))
    names = dict.fromkeys(word for word in words if _ACCOUNT.fullmatch(word) and word.lower() != "@all")
    return " ".join(list(names)[:_MOST_MENTIONS])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table whose cells are Markdown."""
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (header, ["---"] * len(header), *rows))
    return [f"| {' | '.join(row)} |" for row in cells]
