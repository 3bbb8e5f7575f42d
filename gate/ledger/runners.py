"""The table `[[runner]]`: how to run a test of a runner that the gate does not know."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Iterable

from gate.ledger import values
from gate.ledger.guards import make_guard
from gate.ledger.model import RunnerTable
from gate.ledger.tables import Readers, Table
from gate.testid import parse_id

_OF_A_SHELL = {"&&", "||", "|", ";", ">", ">>", "<", "2>", "2>&1", "&"}


def read_runner(row: Table, folder: str) -> RunnerTable | None:
    """None if it has a fault. Half a command must not run."""
    readers: Readers = {
        "paths": lambda value: tuple(make_guard(values.pattern(each), folder) for each in values.texts(value)),
        "command": _words,
        "junit": _report,
    }
    found = row.read(readers, readers)
    row.unknown(readers, readers, kept=False)
    row.faults[:] = [fault._replace(message=f"in [[runner]], {fault.message}") for fault in row.faults]
    return None if row.faults else RunnerTable(**found, folder=folder, line=row.line())


def runner_of(tables: Iterable[RunnerTable], test: str) -> RunnerTable | None:
    """The first table whose `paths` hold the test's file. As with guards, the last pattern that matches decides."""
    file = parse_id(test).head
    for table in tables:
        if (matching := [each for each in table.paths if each.matches(file)]) and not matching[-1].negated:
            return table
    return None


def _words(value: object) -> tuple[str, ...]:
    values.texts(value)
    if isinstance(value, list):
        words = value
    else:
        try:
            words = shlex.split(values.text(value))
        except ValueError:
            raise values.Mistyped("has an unclosed quote", "close it, or write the command as a list") from None
        if sign := next((word for word in words if word in _OF_A_SHELL), None):
            raise values.Mistyped(f"has `{sign}`, but no shell runs it", "put those steps in a script, and name that")
    if not words or not words[0].strip() or any("\0" in word for word in words):
        raise values.Mistyped("names no program", "write it as it is typed, such as 'node --test {file}'")
    return tuple(words)


def _report(value: object) -> str:
    path = posixpath.normpath(values.path_text(values.text(value)))
    if posixpath.isabs(path) or path[1:2] == ":" or path == ".":
        raise values.Mistyped("must be a file or folder in the project", "write it relative to the ledger")
    return path
