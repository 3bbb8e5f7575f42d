"""The two seeds of a Python process. Every pytest trial has both."""

from __future__ import annotations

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
    """Where the environment sets one, real runs have no other."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return HashSeed(int(given)) if given.isdecimal() else None
