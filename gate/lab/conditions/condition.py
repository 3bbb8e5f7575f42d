"""What every condition can do: apply itself, and spell itself for the ledger and for a command."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import MISSING, Field, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from gate.evidence.failure import Place, Source

C = TypeVar("C", bound="Condition")
_TYPES: dict[str, type] = {"int": int, "float": float, "str": str, "bool": bool, "tuple[str, ...]": tuple}


class Hooks(NamedTuple):
    """What a condition does around each test under study, inside the test's process."""

    before_setup: Callable[[ExitStack, Any], object] = lambda stack, item: None
    """It is given a stack that closes once the test has been torn down, and pytest's item."""
    before_call: Callable[[], object] = lambda: None
    why_idle: Callable[[], str | None] = lambda: None
    """Why the condition did not reach the test, so that a pass shows nothing. It is asked after the trial.

    A test that has stopped listing folders, or that sets its own zone, is fixed. The condition was not idle there.
    """
    places: Sequence[Place] = ()
    """The lines at which it made a difference, if it can tell."""


@dataclass(frozen=True)
class Condition:
    """One input that a trial holds still. A subclass is a frozen dataclass, and its fields are all that is recorded.

    `Clock(clock="2030-01-01T00:00:00+00:00")` is `clock = "2030-…"` in `[quarantine.matrix]`, and `--pin-clock=2030-…`
    in a command. A field is an `int`, `float`, `str`, `bool` or `tuple[str, ...]`, and the first has no default.
    `__post_init__` raises ValueError for a value that makes no sense.
    """

    needs_new_process: ClassVar[bool] = False
    """True if its variables are read only as a process starts."""
    library: ClassVar[str] = ""
    """What the tests' Python has to import to apply it."""
    is_outside: ClassVar[bool] = False
    """True if it is a setting of a runner that starts a process for each trial, and means nothing to pytest."""
    allowed: ClassVar[range | None] = None
    """The values that its number may have."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if self.allowed and value not in self.allowed:
                raise ValueError(f"`{name}` is {value}, which is not from {self.allowed[0]} to {self.allowed[-1]}")

    @property
    def variables(self) -> Mapping[str, str]:
        """Environment variables that set it. A condition that has some needs no flag."""
        return {}

    @property
    def may_hang(self) -> bool:
        """True if a sound test may wait for ever under it, so that a trial should not wait its whole timeout."""
        return False

    def why_not_here(self) -> str | None:
        """Why this machine cannot apply it."""
        return None

    def is_gone(self, source: Source) -> bool:
        """True if it names something that the tree no longer has, so that a trial under it would show nothing."""
        return False

    def start(self, root: Path) -> Hooks:
        """Apply it in this process, which runs the tests of the tree at `root`. Its variables are already set."""
        return Hooks()

    def as_table(self) -> dict[str, object]:
        given = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}
        return {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}

    @classmethod
    def from_table(cls: type[C], table: Mapping[str, object]) -> C | None:
        """None if the table does not hold this condition."""
        if not any(each.name in table for each in fields(cls) if each.default is MISSING):
            return None
        try:
            return cls(**{each.name: _value(each, table[each.name]) for each in fields(cls) if each.name in table})
        except TypeError as error:
            raise ValueError(error) from None

    def as_flags(self) -> list[str]:
        """The flags that set it under `pytest -p gate.lab.pin`."""
        table, flags = {} if self.variables else self.as_table(), []
        for each in fields(self):
            value = table.get(each.name, [])
            for one in value if isinstance(value, list) else [value]:
                flags.append(flag_of(each) if one is True else f"{flag_of(each)}={one}")
        return flags


def flag_of(field: Field[Any]) -> str:
    return str(field.metadata.get("flag", f"--pin-{field.name.replace('_', '-')}"))


def type_of(field: Field[Any]) -> type:
    return _TYPES[field.type.__name__ if field.type in _TYPES.values() else str(field.type)]  # type: ignore[union-attr]


def _value(field: Field[Any], written: object) -> object:
    kind = type_of(field)
    if kind is tuple and isinstance(written, list | tuple):
        return tuple(map(str, written))
    if kind is str and not isinstance(written, bool | int | float | list | dict):  # TOML's own dates too.
        return str(written)
    if type(written) is kind or (kind is float and type(written) is int):
        return written
    raise ValueError(f"`{field.name}` cannot be {written!r}")


class Conditions(tuple[Condition, ...]):
    """The conditions of one trial, at most one of each kind. Of two that are given, the later wins."""

    def __new__(cls, conditions: Iterable[Condition] = ()) -> Conditions:
        by_kind = {type(each): each for each in conditions}
        return super().__new__(cls, sorted(by_kind.values(), key=lambda each: type(each).__name__))

    def get(self, kind: type[C]) -> C | None:
        return next((each for each in self if isinstance(each, kind)), None)

    def plus(self, *more: Condition | None) -> Conditions:
        return Conditions((*self, *filter(None, more)))

    def without(self, *kinds: type[Condition]) -> Conditions:
        return Conditions(each for each in self if not isinstance(each, kinds))

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for each in self for name, value in each.variables.items()}

    @property
    def at_start(self) -> Conditions:
        """Those that only a new process can take on."""
        return Conditions(each for each in self if each.needs_new_process)

    def as_table(self) -> dict[str, object]:
        return {key: value for each in self for key, value in each.as_table().items()}
