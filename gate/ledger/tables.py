"""Reading one TOML table of a ledger, and collecting every fault in it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from gate.ledger.model import Fault
from gate.ledger.syntax import Address, plain_key
from gate.ledger.values import Mistyped, texts

T = TypeVar("T")
Readers = Mapping[str, Callable[[object], object]]


class Table:
    def __init__(self, data: Mapping[str, object], address: Address, lines: Mapping[Address, int]) -> None:
        self.data = {plain_key(key): value for key, value in data.items()}
        self.faults: list[Fault] = []
        self._address = address
        self._lines = lines

    def line(self, *below: str | int) -> int:
        """The line of a key. An inline table has none for each key, so the nearest enclosing line is given."""
        address = (*self._address, *below)
        while address:
            if line := self._lines.get(address) or self._lines.get((*address, 0)):
                return line
            address = address[:-1]
        return min((line for at, line in self._lines.items() if below and at[0] == below[0]), default=1)

    def fault(self, key: str, message: str, help: str, *, warning: bool = False) -> None:
        self.faults.append(Fault(key, self.line(key), message, help, warning))

    def read(self, readers: Readers, required: Collection[str] = ()) -> dict[str, Any]:
        """The values that are there and sound."""
        values = {}
        for key, value in self.data.items():
            if key not in readers:
                continue
            if key in required and (value.strip() if isinstance(value, str) else value) in ("", [], [""]):
                self.fault(key, f"`{key}` is empty", "fill it in")
                continue
            try:
                values[key] = readers[key](value)
            except Mistyped as error:
                self.fault(key, f"`{key}` {error.problem}", error.help)
        return values

    def each(self, key: str, reader: Callable[[str], T]) -> tuple[T, ...]:
        """A list's sound items, so that one bad guard does not lift the others."""
        found = []
        for item in texts(self.data[key]):
            try:
                found.append(reader(item))
            except Mistyped as error:
                self.fault(key, f"`{key}` {error.problem}", error.help)
        return tuple(found)

    def unknown(self, known: Collection[str], required: Collection[str] = (), *, kept: bool) -> dict[str, object]:
        """Report the missing and the unknown keys, as one fault where one is a misspelling of the other."""
        missing = [key for key in required if key not in self.data]
        others = {key: value for key, value in self.data.items() if key not in known}
        for key in others:
            likely = _likely(key, missing) or _likely(key, known)
            remedy = f"did you mean `{likely}`?" if likely else "the known ones are " + ", ".join(known)
            if likely in missing:
                missing.remove(likely)
                self.faults.append(
                    Fault(likely, self.line(key), f"`{likely}` is missing, but there is `{key}`", remedy)
                )
            else:
                kind = "table" if _is_table(others[key]) else "key"
                self.fault(key, f"unknown {kind} `{key}`", remedy, warning=kept)
        for key in missing:
            self.fault(key, f"`{key}` is missing", f"add `{key}`")
        return others

    def child(self, key: str) -> Table:
        value = self.data.get(key, {})
        if not isinstance(value, dict):
            self.fault(key, f"`{key}` must be one table", f"head it [{self._header(key)}], with single brackets")
            value = {}
        return Table(value, (*self._address, key), self._lines)

    def rows(self, key: str) -> Iterator[Table]:
        """The tables of an array. A lone `[table]` where `[[table]]` was meant can only be an array of one."""
        value = self.data.get(key, [])
        if isinstance(value, dict):
            yield self.child(key)
        elif isinstance(value, list) and all(isinstance(row, dict) for row in value):
            yield from (Table(row, (*self._address, key, at), self._lines) for at, row in enumerate(value))
        else:
            self.fault(key, f"`{key}` must be a list of tables", f"head each one [[{self._header(key)}]]")

    def _header(self, key: str) -> str:
        return ".".join([*(part for part in self._address if isinstance(part, str)), key])


def _is_table(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, dict)


def _likely(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:100], choices, 1, 0.65)), "")
