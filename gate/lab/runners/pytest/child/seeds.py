"""Seeds the global generators of `random` and numpy, wherever a real run would have left them to chance.

A generator that nobody has seeded may be in any state, so the lab is free to choose one. It does so before each test,
or a test that merely uses up numbers would look like a polluter. Once the project seeds a generator, the lab leaves
that one alone: from then on every real run has the same numbers, and using them up does matter.
"""

from __future__ import annotations

import functools
import random
import sys
import zlib
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class Seeding:
    def __init__(self, seed: int) -> None:
        self._seed = self._latest = seed
        self._generators = [_Generator(random, "getstate", "setstate", seed)]
        if numpy := sys.modules.get("numpy.random"):
            self._add_numpy(numpy)
        else:
            sys.meta_path.insert(0, _OnImport("numpy.random", self._add_numpy))

    def _add_numpy(self, module: ModuleType) -> None:
        self._generators.append(_Generator(module, "get_state", "set_state", self._latest % 2**32))

    def change(self, seed: int) -> None:
        self._seed = seed

    def before_test(self, name: str | None) -> None:
        """The first subject has no `name`, and draws from the seed itself unless an import already has.

        No two draw from one seed, since no real run gives two tests the same "unique" names.
        """
        derived = zlib.crc32(f"{self._seed} {name}".encode(errors="replace"))
        self._latest = self._seed if name is None else derived
        for generator in self._generators:
            generator.reseed(self._latest % 2**32, derived)


class _Generator:
    """A module's global generator, and whether the project has seeded it."""

    def __init__(self, module: ModuleType, getter: str, setter: str, seed: int) -> None:
        self._seed, self._get, self._set = (getattr(module, name) for name in ("seed", getter, setter))
        self._is_projects = False
        self._saved_by_chance: set[int] = set()
        self._seed(seed)
        self._first_state = _fingerprint(self._get())
        self._imports_drew: bool | None = None
        setattr(module, "seed", functools.wraps(self._seed)(lambda *a, **k: self._seeding(*a, **k)))  # noqa: B010
        setattr(module, getter, functools.wraps(self._get)(lambda *a, **k: self._saving(*a, **k)))
        setattr(module, setter, functools.wraps(self._set)(lambda state: self._restoring(state)))

    def reseed(self, seed: int, otherwise: int) -> None:
        if self._is_projects:
            return
        if self._imports_drew is None:
            self._imports_drew = _fingerprint(self._get()) != self._first_state
        self._seed(otherwise if self._imports_drew else seed)

    def _seeding(self, *arguments: Any, **options: Any) -> None:
        self._seed(*arguments, **options)
        self._is_projects = next(iter((*arguments, *options.values())), None) is not None

    def _saving(self, *arguments: Any, **options: Any) -> Any:
        state = self._get(*arguments, **options)
        if not self._is_projects:
            self._saved_by_chance.add(_fingerprint(state))
        return state

    def _restoring(self, state: Any) -> None:
        """A fixture that saves, seeds and restores leaves the generator to chance again."""
        self._set(state)
        self._is_projects = _fingerprint(state) not in self._saved_by_chance


def _fingerprint(state: Any) -> int:
    parts = state["state"].values() if isinstance(state, dict) else state
    return hash(tuple(part.tobytes() if hasattr(part, "tobytes") else part for part in parts))


class _OnImport:
    """Calls a function with a module as soon as that is loaded, before any other code can use it."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_call(module: ModuleType) -> None:
                load(module)
                self._then(module)

            vars(spec.loader)["exec_module"] = load_and_call
        return spec
