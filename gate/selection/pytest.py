"""Reads pytest's settings, such as `pytest.ini`: which names are tests, and which tests a plain run leaves out."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from typing import NamedTuple

from gate.errors import reading
from gate.languages.catalog import PYTHON
from gate.languages.model import Declared
from gate.selection.conftest import IGNORE_LISTS, Ignored, added_options, ignored_in
from gate.selection.settings import PYTEST_FILES, Exclusion, Selector, flag_values, glob_matches, line_of, words_of
from gate.testid import folders_of, is_under

_DEFAULTS = {
    "python_files": ("test_*.py", "*_test.py"),
    "python_classes": ("Test",),
    "python_functions": ("test",),
    "norecursedirs": ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}"),
}
_PLAIN_AND_GLOB: tuple[Callable[[str, str], bool], ...] = (str.__eq__, fnmatchcase)
# A word after one of these is a path to test. After any other flag it may be that flag's value.
_SWITCH = r"-[qvxsl]+|-r\w+|--[\w-]+=.*|--(?:strict[\w-]*|doctest-modules|verbose|quiet)|[^-].*"


class Config(NamedTuple):
    """The options in one of pytest's files, each split into words. `Config()` stands for no file."""

    path: str = ""
    options: Mapping[str, Sequence[str]] = {}
    text: str = ""

    @property
    def folder(self) -> str:
        return self.path[: self.path.rfind("/") + 1]

    def option(self, key: str) -> Sequence[str]:
        return self.options.get(key, _DEFAULTS[key])

    @property
    def addopts(self) -> Sequence[str]:
        return self.options.get("addopts", ())

    def flag(self, name: str) -> list[str]:
        return flag_values(self.addopts, name)

    def selects(self, expression: str, matches: Callable[[str], bool | None]) -> bool | None:
        """Evaluates a `-k` or `-m` expression. `matches` is asked about each word, in lower case. None is unknown."""
        words = re.findall(r"[()]|[^\s()]+", expression)
        source = " ".join(word if word in ("(", ")", "and", "or", "not") else f"({word.lower()!r})" for word in words)
        with reading(self.path), suppress(SyntaxError, ValueError):
            return _value(ast.parse(source, mode="eval").body, matches) if words else True
        return None

    def line(self, *words: str) -> int:
        return line_of(self.text, "pytest]", "pytest.ini_options", *words)


@lru_cache(maxsize=1024)
def _read_config(path: str, text: str) -> Config | None:
    """The options in one file, after any `-o` in its `addopts`. None if pytest would pass the file over."""
    with reading(path):
        found = (_in_toml(text) if path.endswith(".toml") else _in_ini(path, text)) if "pytest" in text else {}
    if not found and path.rpartition("/")[2] not in PYTEST_FILES[:4]:
        return None
    options = {name: words_of(value) for name, value in found.items()}
    for flag in ("-o", "--override-ini"):
        for override in flag_values(options.get("addopts", ()), flag):
            name, _, value = override.partition("=")
            options[name] = value.split()
    return Config(path, options, text)


def _in_ini(path: str, text: str) -> dict[str, object]:
    """pytest refuses to start on a file that does not parse, so such a file selects nothing."""
    import iniconfig

    try:
        sections = iniconfig.IniConfig(path, text).sections
    except iniconfig.ParseError:
        return {}
    return {**sections.get("pytest", {}), **sections.get("tool:pytest", {})}


def _in_toml(text: str) -> dict[str, object]:
    import tomli

    try:
        document = tomli.loads(text)
    except tomli.TOMLDecodeError:
        return {}
    tool = _table(_table(document, "tool"), "pytest")
    return _table(document, "pytest") | tool | _table(tool, "ini_options")


def _table(parent: dict[str, object], key: str) -> dict[str, object]:
    found = parent.get(key)
    return found if isinstance(found, dict) else {}


def _fits(pattern: str, path: str) -> bool:
    """How pytest matches a path: a pattern with a slash is for the end of it, and any other for its last name."""
    return fnmatchcase(f"/{path}", f"*/{pattern}") if "/" in pattern else fnmatchcase(path.rpartition("/")[2], pattern)


class Pytest(Selector):
    """What pytest leaves out when it is run with no arguments, from the folder of the nearest settings.

    It is also the `Naming` of unusual tests, as with `python_files = check_*.py`. For those, every file of settings at
    or above a test counts, since which one pytest would obey depends on how it is run.
    """

    EXTENSIONS = PYTHON.extensions

    def __init__(self, files: Mapping[str, str], read: Callable[[str], str], given: Config | None = None) -> None:
        super().__init__(files, read)
        self._given = given
        self._options, self.config_in = cache(self._options_in), cache(self._config_in)
        self._ignored = cache(self._ignored_in)

    def names_file(self, path: str) -> bool:
        patterns = self._values("python_files", path)
        return bool(patterns) and any(_fits(each, path) for each in patterns)

    def names_every_file(self, path: str) -> bool:
        """Whether tests may sit in any module here, beside the code that they test."""
        return not {"*.py", "*"}.isdisjoint(self._values("python_files", path))

    def names_class(self, path: str, name: str) -> bool:
        return self._has_prefix("python_classes", path, name)

    def chosen(self, path: str, functions: Iterable[Declared]) -> list[Declared]:
        """The functions that a `python_functions` setting makes tests of."""
        if not PYTHON.owns(path):
            return []
        return [each for each in functions if self._has_prefix("python_functions", path, each.names[-1])]

    def _has_prefix(self, key: str, path: str, name: str) -> bool:
        return any(fnmatchcase(name, f"{prefix}*") for prefix in self._values(key, path))

    def _values(self, key: str, path: str) -> Sequence[str]:
        return self._options(path[: path.rfind("/") + 1]).get(key, ())

    def _options_in(self, folder: str) -> dict[str, list[str]]:
        """The options of all the files in a folder and above it."""
        found = dict(self._options(folders_of(folder)[1])) if folder else {}
        for path in (folder + name for name in (*PYTEST_FILES, "conftest.py") if folder + name in self._files):
            with reading(path):
                if PYTHON.owns(path):
                    options = added_options(self._read(path))
                else:
                    options = list((_read_config(path, self._read(path)) or Config()).options.items())
            for key, value in options:
                found[key] = [*found.get(key, ()), *words_of(value)]
        return found

    def told(self, settings: str) -> Pytest:
        """The same for `pytest -c SETTINGS`. The command's folder is not known, so the path may start at any."""
        if not settings:
            return self
        name = posixpath.normpath(re.sub(r"^.*[})]/|^\$\w+/|^(?:\.\./)+", "", settings))
        path = min((each for each in self._files if f"/{each}".endswith(f"/{name}")), key=len, default="")
        return Pytest(self._files, self._read, _read_config(path, self._read(path)) or Config())

    def terms(self, folder: str) -> object:
        config = self.config_in(folder)
        ignored = [(each.name, each.value, each.certain) for each in self._ignored(folder)]
        return config.options if config else None, ignored

    def _config_in(self, folder: str) -> Config | None:
        paths = (folder + name for name in PYTEST_FILES if folder + name in self._files)
        return next(filter(None, (_read_config(path, self._read(path)) for path in paths)), None)

    def _ignored_in(self, folder: str) -> list[Ignored]:
        with reading(f"{folder}conftest.py"):
            return ignored_in(self._read(f"{folder}conftest.py"))

    def config_for(self, path: str) -> Config:
        return self._given or next(filter(None, map(self.config_in, folders_of(path))), Config())

    def file(self, path: str) -> Exclusion | None:
        config = self.config_for(path)
        key, starts = self._starts(config)
        lineage = [path, *(folder[:-1] for folder in folders_of(path)[:-1])]
        reached = [each for each in lineage if any(glob_matches(start, each, config.path) for start in starts)]
        if starts and not reached:
            # The outermost folder that holds none of the paths is the one that is passed over.
            within = [each for each in lineage if not any(is_under(start, each) for start in starts)] or [path]
            words = f"{key} = {' '.join(config.options[key])}"
            return Exclusion(config.path, config.line(key), words, within=within[-1])
        # pytest ignores nothing that it is told to start from.
        top = reached[0] if reached else config.folder[:-1]
        for place in reversed([each for each in lineage if len(each) > len(top)]):
            if found := next(self._ignoring(config, place, is_folder=place != path), None):
                return found._replace(within=place)
        if top != path and not any(_fits(each, path) for each in config.option("python_files")):
            return _unnamed(config, "python_files", path)._replace(within=path)
        return None

    def _starts(self, config: Config) -> tuple[str, list[str]]:
        """The paths that a run starts from, and the key that sets them. There are none if it starts from the top."""
        words = config.addopts
        given = [word for last, word in zip(["-q", *words], words, strict=False) if re.fullmatch(_SWITCH, last)]
        for key, paths in (("addopts", given), ("testpaths", config.options.get("testpaths", ()))):
            starts = [_joined(config.folder, path.partition("::")[0]) for path in paths if not path.startswith("-")]
            if any("*" in start or any(is_under(file, start) for file in self._files) for start in starts):
                return key, [] if _joined(config.folder, ".") in starts else starts
        return "", []

    def _ignoring(self, config: Config, place: str, *, is_folder: bool) -> Iterator[Exclusion]:
        for flag, matches in zip(("--ignore", "--ignore-glob"), _PLAIN_AND_GLOB, strict=True):
            for value in config.flag(flag):
                if matches(place, _joined(config.folder, value)):
                    yield Exclusion(config.path, config.line(flag, value), f"{flag}={value}")
        for name, matches in zip(IGNORE_LISTS, _PLAIN_AND_GLOB, strict=True):
            # Only the nearest conftest.py that has such a list counts.
            lists = (at for at in folders_of(place) if any(each.name == name for each in self._ignored(at)))
            folder = next(lists, "")
            for each in self._ignored(folder):
                if each.name == name and each.certain and matches(place, _joined(folder, each.value)):
                    yield Exclusion(f"{folder}conftest.py", each.line, f"{name} = [{each.value!r}]")
        for pattern in config.option("norecursedirs") if is_folder else ():
            if _fits(pattern, place):
                yield Exclusion(config.path or place, config.line("norecursedirs"), f"norecursedirs = {pattern}")

    def filters(self, path: str) -> object:
        config = self.config_for(path)
        deselects = [each for each in _deselects(config) if path.startswith(each[1].partition("::")[0])]
        names = [config.options.get(key) for key in ("python_classes", "python_functions")]
        return [each for each in (deselects, config.flag("-k"), *names) if each]

    def test(self, path: str, test: Declared) -> Iterator[Exclusion]:
        config, test_id = self.config_for(path), "::".join((path, *test.names))
        for value, prefix in _deselects(config):
            found = Exclusion(config.path, config.line("--deselect", value), f"--deselect {value}")
            if test_id.startswith(prefix) or prefix == f"{test_id}[":
                yield found
            elif prefix.startswith(f"{test_id}[") and prefix.endswith("]"):
                yield found._replace(param=prefix[len(test_id) + 1 : -1])
        for expression in config.flag("-k")[-1:]:
            found = Exclusion(config.path, config.line("addopts", "-k"), f"-k {expression!r}")
            for param in (None, *(param for param in test.params if not param.startswith("<"))):
                if config.selects(expression, partial(self._has_keyword, path, config.folder, test, param)) is False:
                    yield found._replace(param=param)
        *classes, function = test.names
        if classes and "TestCase" in self._read(path):  # unittest's own rules collect these.
            return
        for key, names in (("python_classes", classes), ("python_functions", [function])):
            for name in names:
                if not any(name.startswith(each) or fnmatchcase(name, each) for each in config.option(key)):
                    yield _unnamed(config, key, path)

    def _has_keyword(self, path: str, root: str, test: Declared, param: str | None, word: str) -> bool | None:
        """Whether `-k word` selects a test. None if that may depend on a parameter or a mark."""
        own = test.names[-1] + (f"[{param}]" if param else "")
        if any(word in name.lower() for name in (*path.removeprefix(root).split("/"), *test.names, own)):
            return True
        in_a_param = any(each.startswith("<") or word in f"{test.names[-1]}[{each}]".lower() for each in test.params)
        in_a_mark = any(word in mark.lower() for mark in re.findall(r"\bmark\.(\w+)", self._read(path)))
        return None if in_a_param or in_a_mark else False


def _deselects(config: Config) -> list[tuple[str, str]]:
    """Each value of `--deselect`, and the start of the ids that it leaves out."""
    return [(value, config.folder + value) for value in config.flag("--deselect") if value]


def _unnamed(config: Config, key: str, path: str) -> Exclusion:
    words = f"{key} = {' '.join(config.option(key))}"
    if key in config.options:
        return Exclusion(config.path, config.line(key), words)
    return Exclusion(config.path or path, config.line(key), f"the default {words}", by_default=True)


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(folder + path)


def _value(node: ast.expr, matches: Callable[[str], bool | None]) -> bool | None:
    match node:
        case ast.Constant(str(word)):
            return matches(word)
        case ast.UnaryOp(operand=operand):
            value = _value(operand, matches)
            return None if value is None else not value
        case ast.BoolOp(operator, operands):
            values = {_value(each, matches) for each in operands}
            decisive = isinstance(operator, ast.Or)
            if decisive in values:
                return decisive
            return None if None in values else not decisive
    return None
