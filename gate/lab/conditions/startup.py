"""The conditions that are only a value which the tests are started with: a seed, a locale, a load or a flag."""

from __future__ import annotations

import locale
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from gate.lab.conditions.condition import Condition


@dataclass(frozen=True)
class HashSeed(Condition):
    """Decides the order of a set of strings."""

    hash_seed: int
    needs_new_process = True

    @property
    def seed(self) -> int:
        return self.hash_seed % 2**32

    @property
    def variables(self) -> Mapping[str, str]:
        return {"PYTHONHASHSEED": str(self.seed)}


@dataclass(frozen=True)
class RandomSeed(Condition):
    """Seeds `random` and numpy, unless the project does. The runner applies it, before every test."""

    random_seed: int = field(metadata={"flag": "--pin-random"})

    @property
    def seed(self) -> int:
        return self.random_seed


def fixed_hash_seed() -> HashSeed | None:
    """The hash seed that the environment sets, if it sets one. Real runs then have no other."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return HashSeed(int(given)) if given.isdecimal() else None


@dataclass(frozen=True)
class Locale(Condition):
    """The locale, by a name such as `de_DE.UTF-8`. Under `C`, the default encoding is ASCII."""

    locale: str
    needs_new_process = True

    def __post_init__(self) -> None:
        if not self.locale.isprintable():
            raise ValueError(f"the locale {self.locale!r}")

    @property
    def variables(self) -> Mapping[str, str]:
        """Python would take `C` for UTF-8. An environment that asks for UTF-8 mode has it in every real run."""
        return {"LC_ALL": self.locale, "PYTHONUTF8": os.environ.get("PYTHONUTF8") or "0"}

    def why_not_here(self) -> str | None:
        if os.name == "nt":
            return "on Windows, no variable sets the locale"
        earlier = locale.setlocale(locale.LC_MONETARY)
        try:
            locale.setlocale(locale.LC_MONETARY, self.locale)
        except locale.Error:
            return f"the locale {self.locale} is not installed"
        locale.setlocale(locale.LC_MONETARY, earlier)
        return None


LOCALES = tuple(map(Locale, ("C", "C.UTF-8", "en_US.UTF-8", "en_US.ISO-8859-1", "de_DE.UTF-8", "tr_TR.UTF-8")))
"""ASCII; UTF-8; one byte a letter; a decimal comma; a dotless i."""


@dataclass(frozen=True)
class Shuffle(Condition):
    """The seed of the runner's own shuffle."""

    shuffle: int
    is_outside = True


@dataclass(frozen=True)
class Load(Condition):
    """So many busy processes for each core run beside the tests."""

    load: int
    is_outside = True
    allowed = range(1, 9)


@dataclass(frozen=True)
class Processors(Condition):
    """How many threads run Go code at once."""

    gomaxprocs: int
    is_outside = True
    allowed = range(1, 1025)

    @property
    def variables(self) -> Mapping[str, str]:
        return {"GOMAXPROCS": str(self.gomaxprocs)}


@dataclass(frozen=True)
class RaceDetector(Condition):
    """The tests are built with Go's `-race`."""

    race: bool
    is_outside = True


@dataclass(frozen=True)
class MapOrder(Condition):
    """Where Go starts each walk through a map. Left to itself, it draws a new place every time."""

    map_order: int
    is_outside = True
    allowed = range(8)

    @property
    def variables(self) -> Mapping[str, str]:
        return {"GATE_LAB_MAP_ORDER": str(self.map_order)}


@dataclass(frozen=True)
class Repeats(Condition):
    """A trial is a batch of so many runs in one process, and fails if any of them does."""

    repeats: int
    is_outside = True
    allowed = range(1, 100_001)
