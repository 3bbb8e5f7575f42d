"""The state that tests share in one process: what the earlier ones change of it, and how that is put back."""

from __future__ import annotations

import logging
import os
import reprlib
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import pytest

from gate.lab.conditions.frames import loaded_modules
from gate.lab.runners.pytest.child.channel import HOME, TREE, local
from gate.lab.trial import Change, Seen, Trial, files_of
from gate.lab.workspace.copy import remove_tree

Found = Iterator[tuple[Change, Callable[[], object]]]
"""Changes, each with the function that puts it back."""

_ABSENT = object()
_ATOMS = (bool, int, float, str, bytes, type(None))
_CONTAINERS = (OrderedDict, dict, list, set, deque)
_CACHE = type(lru_cache(len))
_MOST_OBJECTS, _MOST_ITEMS, _DEPTH, _LIBRARY_DEPTH = 20_000, 200, 6, 2
_NOT_FOLLOWED = ("_pytest", "pytest", "pluggy", "gate", "logging", "typing", "builtins", "threading")
_OF_THE_RUN = {"sys.path_importer_cache", "sys.stdout", "sys.stderr", "sys.stdin", "os.environb"}
_NEW_LOGGER = {"level": 0, "propagate": True, "disabled": False, "handlers": [], "filters": []}


class Observer:
    """Finds what the tests of `before` change in their process, and puts back what the trial asks for."""

    def __init__(self, trial: Trial) -> None:
        self._started: list[threading.Thread] = []
        self._start = threading.Thread.start

        def start(thread: threading.Thread) -> None:
            if len(self._started) in trial.stifle:
                vars(thread)["run"] = lambda: None
            self._started.append(thread)
            self._start(thread)

        setattr(threading.Thread, "start", start)  # noqa: B010
        self._put_back = trial.put_back
        self._snapshot = Snapshot(files_of((*trial.before, *trial.subjects)), trial.put_back) if trial.before else None

    def end(self, seen: Seen, subject: pytest.Item | None) -> Seen:
        threads = {at: thread.name for at, thread in enumerate(self._started) if thread.is_alive()}
        found = list(self._snapshot.changes(subject)) if self._snapshot else []
        setattr(threading.Thread, "start", self._start)  # noqa: B010
        for change, put_back in found:
            if change.name in self._put_back:
                with suppress(Exception):  # The test then goes on failing, and so the change is not named.
                    put_back()
        return seen._replace(changes=tuple(change for change, _ in found), threads=threads)


class _Held(NamedTuple):
    """An object, the expression that leads to it from a module, and a copy of its attributes or items."""

    owner: Any
    module: str
    path: str
    copy: Any


class Snapshot:
    """The state that tests share in this process, as it is now. `names` may name files, which are remembered too.

    It holds shallow copies of all that the project's modules lead to. It compares objects by identity, and reads only
    their `__dict__`, since the project's own `__eq__`, `__repr__` or property may do anything.
    """

    def __init__(self, tests: Collection[str], names: Collection[str]) -> None:
        self._held: list[_Held] = []
        self._caches: list[_Held] = []
        self._met: dict[int, object] = {id(each): each for each in (os.environ, sys.modules)}
        self._variables, self._settings, self._loggers = dict(os.environ), _settings(), _loggers()
        self._files = {name: _content(_place_of(name)) for name in names if name.startswith("the file ")}
        ours = [module for module in loaded_modules().values() if _file_of(module)]
        # An object is named after the first module that leads to it, and a test's module has mostly just imported it.
        self._follow([module for module in ours if _file_of(module) not in tests])
        self._follow([*ours, sys])
        importer: Any = sys.modules["importlib._bootstrap"]
        load, self._stack = importer._load_unlocked, ExitStack()

        def load_and_follow(spec: Any) -> Any:
            if _file_of(module := load(spec)):
                self._follow([module])
            return module

        importer._load_unlocked = load_and_follow
        self._stack.callback(setattr, importer, "_load_unlocked", load)

    def _follow(self, modules: list[ModuleType]) -> None:
        pending: deque[tuple[Any, str, str, int]] = deque((each, each.__name__, "", _DEPTH) for each in modules)
        while pending and len(self._met) < _MOST_OBJECTS:
            value, module, path, depth = pending.popleft()
            kind = type(value)
            if kind in _ATOMS or id(value) in self._met or depth < 0 or module + path in _OF_THE_RUN:
                continue
            if kind is ModuleType:
                if path and (_file_of(value) or not _file_of(sys.modules.get(module))):
                    continue  # The project's modules have their own turn, and a library's imports are its own affair.
                module, path, depth = value.__name__, "", _DEPTH if _file_of(value) else _LIBRARY_DEPTH
            self._met[id(value)] = value
            inner: list[tuple[str, object]] = []
            with suppress(Exception):
                inner = self._hold(value, module, path)
            pending += [(each, module, path + step, depth - 1) for step, each in inner]

    def _hold(self, value: Any, module: str, path: str) -> list[tuple[str, object]]:
        """Remember one object. Gives what it holds, each with the step that leads there, such as `.rate` or `[0]`."""
        kind, inner = type(value), []
        if kind is _CACHE:
            self._caches.append(_Held(value, module, path, value.cache_info().currsize))
            return []
        if issubclass(kind, _CONTAINERS):
            self._held.append(_Held(value, module, path, items := _items(value)))
            pairs = items if issubclass(kind, dict) else [] if issubclass(kind, set) else list(enumerate(items))
            inner = [(f"[{_key(key)}]", each) for key, each in pairs[:_MOST_ITEMS]]
        home = module if kind in (ModuleType, FunctionType) else (value if issubclass(kind, type) else kind).__module__
        if home.partition(".")[0] in _NOT_FOLLOWED:
            return inner
        with suppress(AttributeError):
            self._held.append(_Held(value, module, path, members := _members(value)))
            inner += [(f".{name}", each) for name, each in members.items()]
        if kind is FunctionType:
            inner += [(f".__defaults__[{at}]", each) for at, each in enumerate(value.__defaults__ or ())]
        return inner

    def changes(self, subject: pytest.Item | None) -> Found:
        """What is different now, in the order in which to put it back. Call it once."""
        self._stack.close()
        yield from _shared_fixtures(subject) if subject else ()
        for name in sorted({*self._variables, *os.environ} - {"PYTEST_CURRENT_TEST"}):
            if (old := self._variables.get(name)) != (new := os.environ.get(name)):
                how = "is removed" if new is None else "is set" if old is None else "is changed"  # It may be a secret.
                undo = partial(os.environ.pop, name) if old is None else partial(os.environ.update, {name: old})
                yield Change("variable", f"the environment variable {name}", how, key=name), undo
        for (name, module, getter, setter), now in _settings().items():
            if (was := self._settings[name, module, getter, setter]) != now:
                how = local(f"goes from {was} to {now}")
                undo = partial(getattr(sys.modules[module], setter.lstrip(".")), was)
                yield Change("setting", name, how, module, getter, setter), undo
        yield from self._logging()
        for held in self._held:
            yield from _attributes(held) if isinstance(held.copy, dict) else _contents(held)
        for cache, module, path, size in self._caches:
            if cache.cache_info().currsize != size:
                yield _change("cache", module, path, "has cached a result"), cache.cache_clear
        for name, content in self._files.items():
            yield Change("file", name, ""), partial(_write, _place_of(name), content)

    def _logging(self) -> Found:
        for name, now in _loggers().items():
            logger, path = logging.getLogger(name), f".getLogger({repr(name) if name else ''})"
            for key, old in self._loggers.get(name, _NEW_LOGGER).items():
                if old == now[key]:
                    continue
                label, how = f"logging{path}.{key}", f"goes from {_brief(old)} to {_brief(now[key])}"
                if key == "level":
                    change = Change("setting", label, how, "logging", f"{path}.level", f"{path}.setLevel")
                    yield change, partial(logger.setLevel, old)
                else:
                    change = Change("attribute", label, how, "logging", path, key, type(old).__name__)
                    yield change, partial(setattr, logger, key, old)


def _file_of(module: object) -> str:
    """The path of one of the project's own modules. For anything else it is empty."""
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    is_ours = isinstance(file, str) and file.startswith(f"{TREE}{os.sep}") and "site-packages" not in file
    return Path(str(file)).relative_to(TREE).as_posix() if is_ours else ""


def _change(kind: str, module: str, path: str, how: str, key: str = "", was: str = "") -> Change:
    name = f"{module}{path}.{key}" if key else module + path
    return Change(kind, name, local(how), module, path, key, was, _file_of(sys.modules.get(module)))


def _members(owner: object) -> dict[str, Any]:
    members = vars(owner) if issubclass(type(owner), type) else object.__getattribute__(owner, "__dict__")
    return {name: each for name, each in list(members.items()) if not name.endswith("__") and name.isidentifier()}


def _base(container: object) -> Any:
    return next(base for base in _CONTAINERS if issubclass(type(container), base))


def _items(container: object) -> list[Any]:
    base = _base(container)
    return list(base.items(container) if issubclass(base, dict) else base.__iter__(container))


def _is_same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and type(old) in _ATOMS and old == new)


def _attributes(held: _Held) -> Found:
    owner, now = held.owner, _members(held.owner)
    kind = type if issubclass(type(owner), type) else object
    for name in {**held.copy, **now}:
        old, new = held.copy.get(name, _ABSENT), now.get(name, _ABSENT)
        is_import = old is _ABSENT and type(new) is ModuleType
        if _is_same(old, new) or is_import or f"{held.module}{held.path}.{name}" in _OF_THE_RUN:
            continue
        if old is _ABSENT:
            change = _change("attribute", held.module, held.path, "is added", name)
            yield change, partial(kind.__delattr__, owner, name)
            continue
        how = "is removed" if new is _ABSENT else _how(_brief(old), _brief(new))
        change = _change("attribute", held.module, held.path, how, name, type(old).__name__)
        yield change, partial(kind.__setattr__, owner, name, old)


def _contents(held: _Held) -> Found:
    base, old, new = _base(held.owner), held.copy, _items(held.owner)
    is_dict = issubclass(base, dict)
    flat = [[part for pair in items for part in pair] if is_dict else items for items in (old, new)]
    if len(old) == len(new) and all(map(_is_same, *flat)):
        return

    def refill() -> None:
        base.clear(held.owner)
        (base.extend if base in (list, deque) else base.update)(held.owner, old)

    shown = dict if is_dict else set if base is set else list
    how = _how(_brief(shown(old)), _brief(shown(new)))
    yield _change("contents", held.module, held.path, how, was=shown.__name__), refill


def _how(old: str, new: str) -> str:
    return "is changed" if old == new else f"goes from {old} to {new}"


def _brief(value: Any) -> str:
    kind = type(value)
    if kind in _ATOMS:
        return reprlib.repr(value)
    if kind not in (list, dict, set, tuple):
        return f"{value.__module__}.{value.__qualname__}" if kind is FunctionType else f"a {kind.__name__}"
    items = [*value, *value.values()] if kind is dict else value
    is_plain = len(value) <= 6 and all(type(item) in _ATOMS for item in items)
    return reprlib.repr(value) if is_plain else f"a {kind.__name__} of {len(value)}"


def _key(key: object) -> str:
    return repr(key) if type(key) in _ATOMS else f"<{_brief(key)}>"


def _settings() -> dict[tuple[str, str, str, str], object]:
    """By name, and then by the module and its getter and setter."""
    folder = "a folder that is gone"
    with suppress(OSError):
        folder = os.getcwd()
    return {
        ("the working folder", "os", ".getcwd()", ".chdir"): folder,
        ("the recursion limit", "sys", ".getrecursionlimit()", ".setrecursionlimit"): sys.getrecursionlimit(),
        ("the level that logging disables", "logging", ".root.manager.disable", ".disable"): (
            logging.root.manager.disable
        ),
    }


def _loggers() -> dict[str, dict[str, Any]]:
    return {
        name: {key: getattr(logger, key) for key in _NEW_LOGGER}
        | {"handlers": list(logger.handlers), "filters": list(logger.filters)}
        for name, logger in {"": logging.root, **logging.root.manager.loggerDict}.items()
        if isinstance(logger, logging.Logger)
    }


def _shared_fixtures(subject: Any) -> Found:
    """The fixtures that the subject would get from an earlier test. To put one back is to end it."""
    definitions = getattr(getattr(subject, "_fixtureinfo", None), "name2fixturedefs", {})
    # Ending a fixture ends those that use it. So they come last, where a search looks first.
    for name, (*_, fixture) in reversed(definitions.items()):
        if fixture.cached_result is None:
            continue
        if name.startswith(("_xunit_setup_class", "_unittest_setUpClass")):
            key = "setup_class" if name.startswith("_xunit") else "setUpClass"
            label, file = f"what {subject.cls.__name__}.{key} makes", _file_of(subject.module)
        else:
            key, label = fixture.func.__name__, f"the {fixture.scope} fixture {name}"
            file = _file_of(sys.modules.get(fixture.func.__module__))
        if file:
            yield Change("fixture", label, "is shared", key=key, file=file), partial(fixture.finish, subject._request)


def _place_of(name: str) -> Path:
    path = name.removeprefix("the file ")
    return HOME / "tmp" / path.removeprefix("$TMPDIR/") if path.startswith("$TMPDIR/") else TREE / path


def _content(path: Path) -> bytes | bool:
    """A file's bytes. For anything else, whether it is there."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else os.path.lexists(path)


def _write(path: Path, content: bytes | bool) -> None:
    if content is True or not path.parent.resolve().is_relative_to(HOME.resolve()):  # A link may lead to real files.
        return
    remove_tree(path)
    if isinstance(content, bytes):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
