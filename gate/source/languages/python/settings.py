"""The pytest settings that make tests of files and functions with unusual names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "conftest.py")


class Patterns(NamedTuple):
    files: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()


class Settings:
    """Which file pytest would obey depends on how it is run, so every one at or above a test counts."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes | None]) -> None:
        self._paths = paths
        self._read = read
        self._patterns: dict[str, Patterns] = {}

    def names_file(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        patterns = self._in(folder).files
        return bool(patterns) and any(
            fnmatchcase(f"/{path}", f"*/{each}") if "/" in each else fnmatchcase(name, each) for each in patterns
        )

    def names_every_file(self, path: str) -> bool:
        """Whether tests may sit in any module here, beside the code that they test."""
        return not {"*.py", "*"}.isdisjoint(self._in(path.rpartition("/")[0]).files)

    def names_function(self, path: str, name: str) -> bool:
        return any(fnmatchcase(name, each) for each in self._in(path.rpartition("/")[0]).functions)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._paths:
            if path.endswith(_FILES):
                found[path.rpartition("/")[0]].append(path)
        return found

    def _in(self, folder: str) -> Patterns:
        if folder not in self._patterns:
            found = self._in(folder.rpartition("/")[0]) if folder else Patterns()
            for path in self._by_folder.get(folder, ()):
                text = re.sub(r"(?m)(?:^|[ \t])[#;].*", "", (self._read(path) or b"").decode(errors="replace"))
                functions = ["*"] if "pytest_pycollect_makeitem" in text else _values("python_functions", text)
                found = Patterns(
                    (*found.files, *_values("python_files", text)),
                    (*found.functions, *(f"{prefix}*" for prefix in functions)),
                )
            self._patterns[folder] = found
        return self._patterns[folder]


def _values(setting: str, text: str) -> list[str]:
    """In INI, in TOML, after `-o` or in `addinivalue_line`: a list in brackets, or a line and those that go on."""
    value = r"""[ \t]*\[\s*["'][\s\S]*?["'][\s,]*\]|.*(?:\n[ \t]+(?![ \t]|\w+[ \t]*=).*)*"""
    found = re.findall(rf"{setting}\W*?[=:,]({value})", text)
    return [word for each in found for word in re.findall(r"(?:[\w*?./-]|\[[\w!-]+\])+", each)]
