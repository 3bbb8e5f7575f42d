"""Small pieces of wording, and the one place where a user's text is made safe to print."""

import re
import shlex
from collections.abc import Sequence

from gate.secrets import mask

# What `quoted` writes. A backtick in a test's id opens nothing, since a space comes before the next true one.
QUOTED = re.compile(r"(?<!`)(?P<fence>``+) (?P<fenced>.+?) (?P=fence)(?!`)|`(?P<plain>[^`\s](?:[^`]*[^`\s])?)`")
MUTED = "quarantined"
"""The reason of the xfail mark with which the plugin mutes a test starts with this, and so shows in the report."""


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that text stays on its line and moves no cursor.

    CI runners obey `##[` and `##vso[` anywhere in a line of a log, so those are broken too. Secrets are masked.
    """
    text = mask(text)
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text.replace("##[", "## [").replace("##vso[", "## vso[")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def time_left(days: int | None) -> str:
    if days is None:
        return ""
    if days < 0:
        return f"expired {count(-days, 'day')} ago"
    return f"{count(days, 'day')} left" if days else "ends today"


def some(items: Sequence[str], shown: int = 3) -> str:
    """The first few items, and how many more there are."""
    rest = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest


def sentence(text: str) -> str:
    """The text with a full stop, unless it has its own end, as a remedy that asks "did you mean X?" does."""
    return text if text.endswith((".", "?")) else f"{text}."


def quoted(text: str) -> str:
    """Code in a message, between backticks. As in Markdown, code that holds a backtick gets a longer run of them."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def command(*words: str) -> str:
    """A shell command to quote in a message."""
    return quoted(shlex.join(words))
