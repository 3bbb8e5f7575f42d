"""The ledger's schema: the keys of each table, and how a value that a person typed is read.

The tables at the end drive both the reader and the JSON Schema for editors. To add a key, give it a line there and a
field in `model.py`. The JSON Schema describes the clean form: the reader forgives more.
"""

from __future__ import annotations

import datetime
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

from gate.ledger.guards import make_guard
from gate.ledger.model import LEVELS, MAX_ENTRIES, MAX_RUNNERS, VERSION, Policy, RuleLevels, plain_path, rooted_id
from gate.testid import parse_id

Json = dict[str, Any]

_YEAR_FIRST = r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[Tt ]\s*\d.*)?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{2,4}\b"
_NON_ANSWERS = {"flaky", "flakey", "flake", "flakiness", "unknown", "todo", "to do", "tbd", "fixme", "n/a", ""}
_PADDING = set("a cause find investigate is it it's just out reason root test the this very yet".split())
_BRACES = r"\{[^{}]*,[^{}]*\}"
_OF_A_SHELL = {"&&", "||", "|", ";", ">", ">>", "<", "2>", "2>&1", "&"}
_PLATFORMS = {"windows": "win32", "macos": "darwin", "mac": "darwin", "osx": "darwin"}


class Mistyped(Exception):
    """A value that cannot be used. `problem` continues a sentence that starts with the key."""

    def __init__(self, problem: str, help: str) -> None:
        self.problem = problem
        self.help = help


def text(value: object) -> str:
    if not isinstance(value, str):
        raise Mistyped("must be text", "put it in quotes")
    return value.strip()


def label(value: object) -> str:
    """Free text that people also write as a number or a list, such as an issue or an owner."""
    if isinstance(value, list):
        return " ".join(map(label, value))
    return str(value) if type(value) is int else text(value)


def texts(value: object) -> tuple[str, ...]:
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise Mistyped("must be text or a list of texts", "write it as ['first', 'second']")
    return tuple(item.strip() for item in items if item.strip())


def whole_number(value: object) -> int:
    if type(value) is not int or value < 0:
        raise Mistyped("must be a whole number, zero or more", "write it in digits, without quotes")
    return value


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise Mistyped("must be true or false", "write it without quotes")
    return value


def table(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise Mistyped("must be a table", "write it under its own [header]")
    return value


def date(value: object) -> datetime.date:
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)
    written, remedy = str(value).strip(), "write the year first, as YYYY-MM-DD"
    if found := re.fullmatch(_YEAR_FIRST, written):
        try:
            return datetime.date(*(int(part) for part in found.groups() if part))
        except ValueError:
            raise Mistyped(f"is {written}, which is not on the calendar", remedy) from None
    if re.match(_YEAR_LAST, written):
        raise Mistyped(f"is {written}, which is ambiguous: the day or the month could be first", remedy)
    raise Mistyped(f'is "{written}", which is not a date', remedy)


def attribution(value: object) -> str:
    cause = text(value)
    word = cause.lower().strip(" .!?-")
    if word == "broken":
        raise Mistyped('is "broken", and a test that always fails is not a flake', "fix the test or delete it")
    if cause and (word in _NON_ANSWERS or set(re.findall(r"[\w']+", word)) <= _NON_ANSWERS | _PADDING):
        raise Mistyped(f'is "{cause}", which names no cause', 'say why the test flakes, such as "order" or "clock"')
    return cause


@lru_cache(maxsize=1024)
def path_text(written: str) -> str:
    if re.search(r"[\x00-\x1f]", written):
        raise Mistyped(
            f"has a control character in {written}: between double quotes, a backslash starts an escape",
            "write it in single quotes",
        )
    return plain_path(written)


def pattern(written: str) -> str:
    if re.search(_BRACES, written):
        raise Mistyped(
            f"has the brace pattern {written}, and gitignore patterns do not expand braces",
            "write one pattern for each alternative",
        )
    return path_text(written)


def guard(written: str) -> str:
    found = pattern(written)
    if found.startswith("!") and "::" in found:
        raise Mistyped(f"negates a definition in {written}", "negate the file, then list the definitions to guard")
    if found == "!" or found.endswith("::"):
        raise Mistyped(f"has the unfinished pattern {written}", "finish it or remove it")
    return found


def test_id(written: str, folder: str) -> str:
    if not written.isprintable():
        path_text((parse_id(written).file or "").strip())  # Refuses control characters.
    return rooted_id(written, folder)


@lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _words(value: object) -> tuple[str, ...]:
    """A runner's `command`, which may be a list or a line."""
    texts(value)
    if isinstance(value, list):
        words = value
    else:
        try:
            words = shlex.split(text(value))
        except ValueError:
            raise Mistyped("has an unclosed quote", "close it, or write the command as a list") from None
        if sign := next((word for word in words if word in _OF_A_SHELL), None):
            raise Mistyped(f"has `{sign}`, but no shell runs it", "put those steps in a script, and name that")
    if not words or not words[0].strip() or any("\0" in word for word in words):
        raise Mistyped("names no program", "write it as it is typed, such as 'node --test {file}'")
    return tuple(words)


def _report(value: object) -> str:
    path = posixpath.normpath(path_text(text(value)))
    if posixpath.isabs(path) or path[1:2] == ":" or path == ".":
        raise Mistyped("must be a file or folder in the project", "write it relative to the ledger")
    return path


class Kind(NamedTuple):
    """A kind of value: its JSON Schema, and the function that reads it or raises Mistyped.

    `place` then makes the text, or each of the texts, relative to the root, given the ledger's folder.
    """

    json: Json
    read: Callable[[object], Any] | None = None
    place: Callable[[str, str], object] | None = None


class Key(NamedTuple):
    """A key of a table. `about` is what an editor shows for it."""

    kind: Kind
    about: str
    required: bool = False


Keys = Mapping[str, Key]


def _one_of(*choices: str) -> Kind:
    def read(value: object) -> str:
        if (word := text(value).lower()) not in choices:
            raise Mistyped(f'is "{word}"', "use " + " or ".join(f'"{choice}"' for choice in choices))
        return word

    return Kind({"enum": list(choices)}, read)


def _some(item: Json, least: int = 0) -> Json:
    return {"anyOf": [item, {"type": "array", "items": item, "minItems": least}]}


def _each(read: Callable[[str], str]) -> Callable[[object], tuple[str, ...]]:
    return lambda value: tuple(map(read, texts(value)))


def _object(keys: Keys, *, closed: bool = False, defaults: Mapping[str, object] = {}) -> Json:
    properties = {name: {"description": key.about, **key.kind.json} for name, key in keys.items()}
    for name, default in defaults.items():
        properties[name]["default"] = list(default) if isinstance(default, tuple) else default
    required = [name for name, key in keys.items() if key.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": not closed}


def _rows(keys: Keys, most: int, *, closed: bool = False) -> Kind:
    return Kind({"type": "array", "items": _object(keys, closed=closed), "maxItems": most})


_STRING: Json = {"type": "string"}
_FILLED: Json = {"type": "string", "pattern": r"\S"}
_PATTERN: Json = {**_FILLED, "not": {"pattern": _BRACES}}

_ANYTHING = Kind({})
_COUNT = Kind({"type": "integer", "minimum": 0}, whole_number)
_DATE = Kind({"type": "string", "format": "date", "pattern": r"^\d{4}-\d\d-\d\d$"}, date)
_LABEL = Kind({"type": ["string", "integer", "array"], "items": {"type": ["string", "integer"]}}, label)
_TABLE = Kind({"type": "object"}, table)
_TEST = Kind(_FILLED, text, test_id)
_TESTS = Kind(_some(_FILLED, 1), texts, test_id)
_CAUSE = Kind({**_FILLED, "examples": [], "not": {"enum": sorted({"broken", *_NON_ANSWERS})}}, attribution)
_PATTERNS = Kind(_some(_PATTERN), _each(pattern))
_GUARDS = Kind(_some(_PATTERN, 1), texts, lambda item, folder: make_guard(guard(item), folder))
_SYSTEMS = Kind(_some(_STRING), _each(lambda name: _PLATFORMS.get(name.lower(), name.lower())))

RULES: Keys = {rule: Key(_one_of(*LEVELS), f"See `gate explain {rule}`.") for rule in RuleLevels().by_id()}
POLICY: Keys = {
    "mode": Key(_one_of("block", "warn"), "With warn, errors are reported and the check exits 0."),
    "max_days": Key(_COUNT, "The longest loan or extension, counted from today."),
    "max_entries": Key(_COUNT, "The most entries that a change may bring the ledger to."),
    "expired_blocks": Key(_one_of("all", "guards"), "Which changes an expired entry blocks."),
    "min_replay_runs": Key(_COUNT, "The least evidence for an extension."),
    "require": Key(Kind(_some(_STRING), _each(plain_key)), "More mandatory fields, such as owner, matrix or proof."),
    "trunks": Key(_PATTERNS, "Long-lived branches beside the default one, such as release/*."),
    "never": Key(_PATTERNS, "Patterns of tests that may not be quarantined."),
    "wake": Key(Kind({"type": "boolean"}, boolean), "Whether `gate check --wake` is allowed."),
    "rules": Key(
        Kind(_object(RULES, closed=True, defaults=RuleLevels().by_id())),
        "How grave it is to silence a test with no skip mark.",
    ),
}
REPLAY: Keys = {
    "date": Key(_DATE, "The day of the replay.", required=True),
    "commit": Key(_LABEL, "The commit that was replayed.", required=True),
    "runs": Key(_COUNT, "How often the test ran.", required=True),
    "failures": Key(_COUNT, "How often it failed.", required=True),
    "seeds": Key(_ANYTHING, "What `gate replay --seed` repeats the runs with."),
}
ENTRY: Keys = {
    "test": Key(_TEST, "A pytest node id, or classname::name or path::name for another runner.", required=True),
    "obligation": Key(Kind(_FILLED, text), "What the test promises, as a sentence about behaviour.", required=True),
    "attribution": Key(_CAUSE, "Why it flakes, as `gate matrix` names it.", required=True),
    "substitute": Key(_TESTS, "The stable test or tests that stand in.", required=True),
    "guards": Key(_GUARDS, "Gitignore patterns, or file.py::name, of the code that must not change.", required=True),
    "expires": Key(_DATE, "The entry holds through this day, in UTC.", required=True),
    "owner": Key(_LABEL, "Who answers for the loan."),
    "issue": Key(_LABEL, "Where the fix is tracked."),
    "note": Key(Kind(_STRING, text), "Anything else."),
    "opened": Key(_DATE, "The day that the loan began."),
    "action": Key(
        _one_of("mute", "skip", "keep"),
        "With mute, the default, the test still runs. With keep, a failure of it also fails the run.",
    ),
    "platforms": Key(_SYSTEMS, "The values of sys.platform on which it is muted. By default, all."),
    "matrix": Key(_TABLE, "The cause's evidence, which `gate add` writes."),
    "proof": Key(_TABLE, "The substitute's evidence, which `gate add` and `gate prove --write` write."),
    "replay": Key(Kind({"type": "array", "items": _object(REPLAY)}), "A row for each `gate replay`."),
}
EXEMPTION: Keys = {
    "test": Key(_TEST, "The test, class or file.", required=True),
    "reason": Key(Kind(_FILLED, text), "Why the skip is deliberate.", required=True),
    **dict.fromkeys(("owner", "issue", "note"), Key(_ANYTHING, "For people. The gate does not read it.")),
}
RUNNER: Keys = {
    "paths": Key(
        Kind(_some(_PATTERN, 1), _each(pattern), make_guard),
        "Gitignore patterns of the test files that it runs.",
        required=True,
    ),
    "command": Key(
        Kind(_some(_STRING, 1), _words),
        "Runs one test, with no shell. It may hold {file}, {name} and {pattern}.",
        required=True,
    ),
    "junit": Key(Kind(_FILLED, _report), "The report that it writes, or a folder of reports.", required=True),
}
_DEFAULTS = {name: default for name, default in vars(Policy()).items() if name != "rules"}
TOP: Keys = {
    "version": Key(Kind({"const": VERSION}), "The format's version."),
    "policy": Key(Kind(_object(POLICY, closed=True, defaults=_DEFAULTS)), "The terms on which loans are given."),
    "quarantine": Key(_rows(ENTRY, MAX_ENTRIES), "The loans."),
    "exempt": Key(_rows(EXEMPTION, MAX_ENTRIES), "Skips that are deliberate, not flakes."),
    "runner": Key(_rows(RUNNER, MAX_RUNNERS, closed=True), "How to run tests whose runner the gate does not know."),
}


def schema(causes: Iterable[str] = ()) -> Json:
    """The JSON Schema of a ledger. `causes` are what an editor offers for `attribution`."""
    whole = deepcopy(_object(TOP, closed=True))
    cause = whole["properties"]["quarantine"]["items"]["properties"]["attribution"]
    cause["examples"] = sorted(set(causes) - set(cause["not"]["enum"]))
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "quarantine.toml", **whole}
