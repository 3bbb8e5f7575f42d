"""Reading a ledger: from its bytes to the model, with every fault and the line that it is on.

tomli gives the data but no lines, so a scan of our own finds where each header and key is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from gate.errors import GateError
from gate.ledger import schema
from gate.ledger.model import (
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_RUNNERS,
    VERSION,
    Entry,
    Exemption,
    Fault,
    Ledger,
    Policy,
    Replay,
    RuleLevels,
    RunnerTable,
    folder_of,
    relative_id,
)
from gate.ledger.schema import Key, Keys, Mistyped, plain_key
from gate.testid import is_source_path, parse_id
from gate.visitor import our_own

with our_own("tomli"):
    import tomli

Address = tuple[str | int, ...]

_KEY = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED = rf"{_KEY}(?:[ \t]*\.[ \t]*{_KEY})*"
_BLANK = re.compile(r"\s*(?:#[^\n]*\s*)*")
_START = re.compile(rf"(\[\[?)[ \t]*({_DOTTED})[ \t]*\]\]?|({_DOTTED})[ \t]*=[ \t]*")
_PIECE = re.compile(
    r'''"""(?:[^\\]|\\.)*?(?:"{3,5}|\\?\Z)|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'''
    r"""|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*|[\[\]{}\n]""",
    re.DOTALL,
)
_MAY_GO_ON = re.compile(r"""[\[{\\]|"{3}|'{3}""")
_BARE_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+(?=[ \t]*(?:#|\r|\n|\Z))")
_HINTS = (
    ("\0", "the file looks like UTF-16: save it as UTF-8"),
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    ("\r", "its lines end in a bare carriage return: save it with LF or CRLF line ends"),
    ("^```", "remove the Markdown fence"),
    ("[\xa0\u200b\u202f\u3000]", "replace the non-breaking or invisible space on that line with a plain one"),
    ("[\u201c\u201d\u2018\u2019]", "replace the curly quotes with straight ones"),
    (r'"[^"]*\\', "write paths and test ids in single quotes, where a backslash is only a backslash"),
    (r"=\s*[A-Za-z][^\"']*$", "put text in quotes"),
)


class Unreadable(GateError):
    """A ledger that gives no entries at all."""

    def __init__(self, path: str, line: int | None, cause: str, help: str) -> None:
        super().__init__(f"{path}, line {line}: {cause}" if line else f"{path}: {cause}", help)
        self.path, self.line = path, line


class TooNew(Unreadable):
    """A ledger of a later format."""


class Statement(NamedTuple):
    """A table header or a key with its value. `end` is just past its last line."""

    opener: str
    """`[`, `[[`, or "" for a key."""
    key: tuple[str, ...]
    address: Address
    line: int
    start: int
    value: int
    end: int


def statements(text: str) -> Iterator[Statement]:
    """Find the headers and keys. It never fails: what is not TOML is passed over, and left for tomli to name."""
    at, line, counted = 0, 1, 0
    table: Address = ()
    lengths: dict[Address, int] = {}
    while (blank := _BLANK.match(text, at)) and (start := blank.end()) < len(text):
        head = _START.match(text, start)
        value = head.end() if head else start
        at = _line_end(text, value)
        if not head:
            continue
        line, counted = line + text.count("\n", counted, start), start
        opener = head[1] or ""
        key = _parts(head[2] or head[3])
        if opener:
            table = ()
            for number, part in enumerate(key, 1):
                table += (part,)
                if opener == "[[" and number == len(key):
                    lengths[table] = lengths.get(table, 0) + 1
                if table in lengths:
                    table += (lengths[table] - 1,)
        yield Statement(opener, key, table if opener else table + key, line, start, value, at)


@lru_cache(maxsize=1024)
def _parts(dotted: str) -> tuple[str, ...]:
    return tuple(plain_key(part.strip("\"'")) for part in re.findall(_KEY, dotted))


def _line_end(text: str, at: int) -> int:
    """Where the statement that holds this place ends. An array or a long string may go on for more lines."""
    end = text.find("\n", at) + 1 or len(text)
    if not _MAY_GO_ON.search(text, at, end):
        return end
    depth = 0
    for piece in _PIECE.finditer(text, at):
        found = piece[0]
        if found == "\n" and depth <= 0:
            return piece.end()
        depth += (found in ("[", "{")) - (found in ("]", "}"))
    return len(text)


def decode(content: bytes, path: str) -> str:
    if len(content) > MAX_BYTES:
        raise too_large(path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = "this is not UTF-8; it may have been saved as UTF-16 or in a Windows code page"
        raise Unreadable(path, line, cause, "save the file as UTF-8") from None


def linked(path: str) -> Unreadable:
    return Unreadable(path, None, "the ledger is a link, not a file", "put the ledger itself at that path")


def too_large(path: str) -> Unreadable:
    return Unreadable(path, None, "the ledger is past the limit of 5 MiB", "remove old replay rows, or split it")


def too_many(path: str) -> Unreadable:
    cause = f"the ledger is past the limit of {MAX_ENTRIES:,} entries"
    return Unreadable(path, None, cause, "release entries, or split it by folder")


def parse(text: str, path: str) -> tuple[dict[str, Any], dict[Address, int]]:
    """The ledger's data, and the line of each key.

    Keys are put in lower case and dates such as `2031/3/9` in quotes first, since TOML would refuse those.
    """
    lines: dict[Address, int] = {}
    pieces, copied = [], 0
    for found in statements(text):
        lines.setdefault(found.address, found.line)
        if found.address == ("quarantine", MAX_ENTRIES):
            raise too_many(path)
        pieces += [text[copied : found.start], plain_key(text[found.start : found.value])]
        copied = found.value
        if found.key[-1] in ("expires", "opened", "date") and (date := _BARE_DATE.match(text, copied)):
            pieces.append(f"'{date[0]}'")
            copied = date.end()
    try:
        return tomli.loads("".join(pieces) + text[copied:]), lines
    except tomli.TOMLDecodeError as error:
        source = text.split("\n")[error.lineno - 1].strip(" \t\r")
        hint = next((hint for sign, hint in _HINTS if re.search(sign, source)), "mend the TOML on that line")
        raise Unreadable(path, error.lineno, f"not valid TOML ({error.msg}): {source[:120]}", hint) from None
    except (RecursionError, ValueError) as error:
        raise Unreadable(path, None, f"not valid TOML ({error})", "remove that value") from None


def read_ledger(content: bytes, path: str) -> Ledger:
    """Parse the ledger at `path`. Its ids and guards come out relative to the same root as `path`."""
    data, lines = parse(decode(content, path), path)
    top = Table(path, data, (), lines)
    _check_version(top)
    top.read(schema.TOP, closed=True)
    settings = top.child("policy")
    levels = settings.child("rules")
    levels.data = {key.replace("_", "-"): level for key, level in levels.data.items()}  # Users know a rule by its id.
    rules = RuleLevels(**{plain_key(rule): level for rule, level in levels.read(schema.RULES, closed=True).items()})
    policy = Policy(**settings.read(schema.POLICY, closed=True), rules=rules)
    rows, exempt, commands = top.rows("quarantine"), top.rows("exempt"), top.rows("runner")
    if max(len(rows), len(exempt)) > MAX_ENTRIES:
        raise too_many(path)
    if len(commands) > MAX_RUNNERS:
        top.fault("runner", "many", f"there are more than {MAX_RUNNERS} [[runner]] tables", "join those of one command")
        commands = []
    runners = tuple(filter(None, [_runner(row, top) for row in commands]))
    listed: dict[str, int] = {}
    exempted: dict[str, int] = {}
    return Ledger(
        path,
        policy,
        tuple(_entry(row, listed, runners) for row in rows),
        tuple(Exemption(**_record(row, row.read(schema.EXEMPTION), exempted)) for row in exempt),
        (*top.faults, *settings.faults, *levels.faults),
        {key: settings.line(key) for key in settings.data} | {f"rules.{key}": levels.line(key) for key in levels.data},
        runners,
    )


def _check_version(top: Table) -> None:
    version = top.data.get("version", VERSION)
    number = str(version).strip().partition(".")[0]
    if number.isdecimal() and float(number) > VERSION:
        cause = f"it is format version {version}, and this gate reads up to {VERSION}"
        raise TooNew(top.path, None, cause, "upgrade quarantine-gate")
    if number != str(VERSION):
        top.fault("version", number, f"`version` is {version}", f"write `version = {VERSION}`, or leave it out")


def _entry(row: Table, seen: dict[str, int], runners: tuple[RunnerTable, ...]) -> Entry:
    found = row.read(schema.ENTRY)
    for key in ("substitute", "guards"):  # Such as [' '], whose blank items are dropped.
        if found.get(key) == () and all(fault.key != key for fault in row.faults):
            row.fault(key, "empty", f"`{key}` is empty", "fill it in")
    if found.get("guards") and all(guard.negated for guard in found["guards"]):
        message = "`guards` has only negations, so it guards nothing"
        row.fault("guards", "negated", message, "add what the test protects")
    replay = tuple(filter(None, [_replay(run, row) for run in row.rows("replay")]))
    unknown = {key: value for key, value in row.data.items() if key not in schema.ENTRY}
    runner = table_of(runners, found.get("test", ""))
    return Entry(**_record(row, found, seen), replay=replay, unknown=unknown, runner=runner)


def _replay(run: Table, entry: Table) -> Replay | None:
    found = run.read(schema.REPLAY)
    if found.get("failures", 0) > found.get("runs", float("inf")):
        run.fault("failures", "many", "`failures` is more than `runs`", "correct the counts")
    entry.faults += [fault._replace(key="replay", message=f"in a replay row, {fault.message}") for fault in run.faults]
    return Replay(**found) if all(fault.warning for fault in run.faults) else None


def _record(row: Table, found: dict[str, Any], seen: dict[str, int]) -> dict[str, Any]:
    """The fields of an entry or exemption: those that were read, with its place and its faults."""
    test = found.get("test", "")
    spelled = relative_id(test, row.folder)
    if test in seen:
        message = f"duplicate: {spelled} is already listed on line {seen[test]}"
        row.fault("test", "duplicate", message, "keep one of the two")
    elif test:
        seen[test] = row.line()
        if "::" not in test and not is_source_path(test):
            remedy = "write it as path/to/test_file.py::test_name, or as classname::name"
            row.fault("test", test, f'`test` is "{test}", which may not be a test id', remedy, warning=True)
    lines = {key: row.line(key) for key in row.data}
    return dict(found, test=test, ledger=row.path, spelled=spelled, line=row.line(), lines=lines, faults=(*row.faults,))


def _runner(row: Table, top: Table) -> RunnerTable | None:
    """A `[[runner]]`, or None if it has any fault: half a command must not run."""
    found = row.read(schema.RUNNER, closed=True)
    top.faults += [fault._replace(key="runner", message=f"in [[runner]], {fault.message}") for fault in row.faults]
    return None if row.faults else RunnerTable(**found, folder=row.folder, line=row.line())


def table_of(tables: Iterable[RunnerTable], test: str) -> RunnerTable | None:
    """The first table whose `paths` hold the test's file. As with guards, the last pattern that matches decides."""
    file = parse_id(test).head
    for table in tables:
        if (matching := [each for each in table.paths if each.matches(file)]) and not matching[-1].negated:
            return table
    return None


class Table:
    """One TOML table of the ledger at `path`. Reading it collects every fault, so that all are reported together."""

    def __init__(self, path: str, data: Mapping[str, object], address: Address, lines: Mapping[Address, int]) -> None:
        self.path, self._address, self._lines = path, address, lines
        self.folder = folder_of(path)
        self.data = {plain_key(key): value for key, value in data.items()}
        self.faults: list[Fault] = []

    def line(self, key: str = "") -> int:
        """The line of a key. An inline table has none for each key, so the nearest enclosing line is given."""
        address = (*self._address, plain_key(key)) if key else self._address
        while address:
            if line := self._lines.get(address) or self._lines.get((*address, 0)):
                return line
            address = address[:-1]
        return min((line for at, line in self._lines.items() if at[0] == key), default=1)

    def fault(self, key: str, which: str, message: str, help: str, *, warning: bool = False, at: str = "") -> None:
        """Note a fault. `which` tells it from the key's other faults: it is one word, or the text that is wrong."""
        self.faults.append(Fault(key, self.line(at or key), message, help, warning, (self._header(key), which)))

    def read(self, keys: Keys, *, closed: bool = False) -> dict[str, Any]:
        """The values that are there and sound. An unknown key is only warned of, unless the table is `closed`."""
        found = {}
        for name, written in self.data.items():
            if name in keys and (value := self._value(name, keys[name], written)) is not None:
                found[name] = value
        missing = [name for name, key in keys.items() if key.required and name not in self.data]
        for name in self.data:
            if name in keys:
                continue
            likely = _likely(name, missing) or _likely(name, keys)
            remedy = f"did you mean `{likely}`?" if likely else "the known ones are " + ", ".join(keys)
            if likely in missing:  # A misspelling, such as `gaurds` for `guards`, is one fault and not two.
                missing.remove(likely)
                self.fault(likely, name, f"`{likely}` is missing, but there is `{name}`", remedy, at=name)
            else:
                self.fault(name, "unknown", f"unknown key `{name}`", remedy, warning=not closed)
        for name in missing:
            self.fault(name, "missing", f"`{name}` is missing", f"add `{name}`")
        return found

    def _value(self, name: str, key: Key, written: object) -> object:
        """One key's value. None if it has a fault, or is not ours to read."""
        _, read, place = key.kind
        if key.required and (written.strip() if isinstance(written, str) else written) in ("", [], [""]):
            self.fault(name, "empty", f"`{name}` is empty", "fill it in")
            return None
        value = self._tried(name, read, written) if read else None
        if place is None or value is None:
            return value
        if isinstance(value, str):
            return self._tried(name, place, value, self.folder)
        # A list keeps its sound items, so that one bad guard does not lift the others.
        return tuple(filter(None, [self._tried(name, place, item, self.folder) for item in value]))

    def _tried(self, name: str, read: Callable[..., Any], written: object, *more: str) -> Any:
        try:
            return read(written, *more)
        except Mistyped as error:
            which = written if isinstance(written, str) else "mistyped"
            self.fault(name, which, f"`{name}` {error.problem}", error.help)
            return None

    def child(self, key: str) -> Table:
        value = self.data.get(key, {})
        if not isinstance(value, dict):
            remedy = f"head it [{self._header(key)}], with single brackets"
            self.fault(key, "mistyped", f"`{key}` must be one table", remedy)
            value = {}
        return Table(self.path, value, (*self._address, key), self._lines)

    def rows(self, key: str) -> list[Table]:
        """The tables of an array. A lone `[table]` where `[[table]]` was meant can only be an array of one."""
        value = self.data.get(key, [])
        if isinstance(value, dict):
            return [self.child(key)]
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            return [Table(self.path, row, (*self._address, key, at), self._lines) for at, row in enumerate(value)]
        self.fault(key, "mistyped", f"`{key}` must be a list of tables", f"head each one [[{self._header(key)}]]")
        return []

    def _header(self, key: str) -> str:
        return ".".join([*(part for part in self._address if isinstance(part, str)), key])


def _likely(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:100], choices, 1, 0.65)), "")
