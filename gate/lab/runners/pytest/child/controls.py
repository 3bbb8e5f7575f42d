"""Makes a pytest run repeatable: no shuffles, retries or skips, fixed seeds, and the conditions applied."""

from __future__ import annotations

import functools
import os
import random
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from gate.evidence.failure import Place
from gate.lab.conditions.condition import Condition, Conditions, Hooks
from gate.lab.conditions.frames import listen
from gate.lab.conditions.startup import RandomSeed
from gate.lab.runners.pytest.child.unskip import Unskip
from gate.testid import names_of

# Each plugin's option, the value that makes it do nothing, and the flag that does the same in a plain pytest.
_NEUTRAL: Sequence[tuple[str, object, str]] = (
    ("numprocesses", 0, "-n0"),
    ("dist", "no", ""),
    ("random_order_enabled", False, "--random-order-bucket=none"),
    ("random_order_bucket", "none", ""),
    ("reverse", False, ""),
    ("randomly_reorganize", False, "--randomly-dont-reorganize"),
    ("usepdb", False, ""),
)
# The options of pytest-rerunfailures. Retries that are only defeated by `no_retries` would still wait out their delay.
_RETRY_OPTIONS = ("reruns", "force_reruns")
_relpath = cache(os.path.relpath)


def id_of(item: pytest.Item, root: Path) -> str:
    return _relpath(item.path, root).replace(os.sep, "/") + f"::{names_of(item)}"


def _seed_in(conditions: Conditions) -> int:
    return (conditions.get(RandomSeed) or RandomSeed(1)).random_seed


class Controls:
    """The plugin that applies a trial's conditions, and turns off the plugins that shuffle, retry or mute tests."""

    def __init__(self, root: Path, lift: Sequence[str], conditions: Conditions, top: Path | None = None) -> None:
        """Ids are relative to `root`, and the paths in conditions to `top`, if that is another folder."""
        self.lift = lift
        self.unskip = Unskip(root, lift)
        self.items: dict[str, pytest.Item] = {}
        self.flags: list[str] = []
        self.reorders = False
        self._root, self._top = root, top or root
        self._seeding = Seeding(_seed_in(conditions))
        self._chooses_randomly_seed = False
        self._hooks: list[Hooks] = []
        self._applied: dict[Condition, Hooks] = {}
        self._set_variables: set[str] = set()
        self.apply(conditions)
        listen(["os.putenv"], lambda _, arguments: self._set_variables.add(os.fsdecode(arguments[0])))

    def apply(self, conditions: Conditions) -> None:
        """Start these conditions, except one whose variable the project sets itself, such as TZ in a conftest.py."""
        self._seeding.seed = _seed_in(conditions)
        for condition in conditions:
            if condition not in self._applied and self._set_variables.isdisjoint(condition.variables):
                os.environ.update(condition.variables)
                self._applied[condition] = condition.start(self._top)

    @property
    def places(self) -> tuple[Place, ...]:
        return tuple(place for hooks in self._applied.values() for place in hooks.places)

    @property
    def idle(self) -> tuple[str, ...]:
        return tuple(filter(None, (hooks.why_idle() for hooks in self._applied.values())))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, None, None]:
        # pytest-cov starts before any option is final.
        if getattr(early_config.known_args_namespace, "cov_source", None):
            early_config.known_args_namespace.cov_source = []
            self.flags.append("--no-cov")
            args.append("--no-cov")
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        option = config.option
        self.reorders = any(getattr(option, name, False) for name in ("lf", "failedfirst", "newfirst", "stepwise"))
        for name, neutral, flag in _NEUTRAL:
            if getattr(option, name, None) not in (None, neutral):
                setattr(option, name, neutral)
                self.flags += filter(None, [flag])
        if getattr(option, "randomly_seed", None) == "default" and self.flags[-1:] == ["--randomly-dont-reorganize"]:
            self.flags[-1:] = ["-p", "no:randomly"]
        self._chooses_randomly_seed = getattr(option, "randomly_seed", None) in ("default", "last")
        if self._chooses_randomly_seed:
            option.randomly_seed = self._seeding.seed
        if hasattr(option, "no_quarantine"):
            option.no_quarantine = True
            self.flags.append("--no-quarantine")
        config.pluginmanager.register(self.unskip)
        yield

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """By now a plugin's settings and a conftest.py have had their say."""
        config = session.config
        for name in ("reruns", "force_reruns", "retries"):
            with suppress(ValueError):  # The plugin has no such setting.
                if hasattr(config.option, name) and (config.getoption(name) or config.getini(name)):
                    self.flags.append(f"--{name.replace('_', '-')}=0")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items[test := id_of(item, self._root)] = item
        self.unskip.lift_marks(item, test)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        for hooks in self._hooks:
            hooks.before_call()
        yield

    def run(self, item: pytest.Item, following: pytest.Item | None, turn: int) -> None:
        """Run one test. `turn` is 0 for the first subject, and negative for the tests before it."""
        self._seeding.before_test(None if turn == 0 else f"{item.nodeid} {max(turn, 0)}")
        if self._chooses_randomly_seed:
            item.config.option.randomly_seed = self._seeding.seed
        examples = getattr(item, "dtest", None)
        names = dict(examples.globs) if examples else {}
        # With its parent as the next item, only its own fixtures end: a shared one's error is not the test's.
        nextitem = item.parent if following in (None, item) else following
        self._hooks = list(self._applied.values()) if turn >= 0 else []
        with no_retries(item) if turn >= 0 else nullcontext(), ExitStack() as stack:
            for hooks in self._hooks:
                hooks.before_setup(stack, item)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        # A second run must start as a new item would: doctest clears its names, and pytest keeps the class's instance.
        if examples:
            examples.globs = names
        if isinstance(item.parent, pytest.Class):
            vars(item).pop("_instance", None)
            vars(item).pop("_obj", None)


@contextmanager
def no_retries(item: pytest.Item) -> Iterator[None]:
    """Let a test fail on its first attempt, whichever plugin, setting or conftest.py would retry it.

    Other tests keep their retries: without those, one might leave behind what no real run does.
    """
    option = item.config.option
    options = {name: getattr(option, name) for name in _RETRY_OPTIONS if hasattr(option, name)}
    own: dict[str, Any] = {
        name: vars(item)[name] for name in ("runtest", "iter_markers_with_node") if name in vars(item)
    }
    run, markers = item.runtest, item.iter_markers_with_node
    failures: list[BaseException] = []

    def run_until_it_fails() -> None:
        __tracebackhide__ = True
        if failures:
            raise failures[0]
        try:
            run()
        except BaseException as error:
            failures.append(error)
            raise

    def other_markers(name: str | None = None) -> Iterator[Any]:
        return ((node, mark) for node, mark in markers(name) if mark.name != "flaky")

    vars(option).update(dict.fromkeys(options, 0))
    vars(item).update(runtest=run_until_it_fails, iter_markers_with_node=other_markers)
    try:
        yield
    finally:
        failures.clear()
        vars(option).update(options)
        del vars(item)["runtest"], vars(item)["iter_markers_with_node"]
        vars(item).update(own)


class Seeding:
    """Seeds the global generators of `random` and numpy, wherever a real run would have left them to chance.

    A generator that nobody has seeded may be in any state, so the lab is free to choose one. It does so before each
    test, or a test that merely uses up numbers would look like a polluter. Once the project seeds a generator, the lab
    leaves that one alone: from then on every real run has the same numbers, and using them up does matter.
    """

    def __init__(self, seed: int) -> None:
        self.seed = self._latest = seed
        self._generators = [_Generator(random, "getstate", "setstate", seed)]
        if numpy := sys.modules.get("numpy.random"):
            self._add_numpy(numpy)
        else:
            sys.meta_path.insert(0, _OnImport("numpy.random", self._add_numpy))

    def _add_numpy(self, module: ModuleType) -> None:
        self._generators.append(_Generator(module, "get_state", "set_state", self._latest % 2**32))

    def before_test(self, name: str | None) -> None:
        """The first subject has no `name`, and draws from the seed itself unless an import already has.

        No two draw from one seed, since no real run gives two tests the same "unique" names.
        """
        derived = zlib.crc32(f"{self.seed} {name}".encode(errors="replace"))
        self._latest = self.seed if name is None else derived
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
