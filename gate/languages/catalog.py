"""The languages that the gate reads. A new one is a module or a package here and a line in `LANGUAGES`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from os.path import splitext
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    from gate.languages.checks import Bodies
    from gate.languages.model import Located, Module, Names, Outline

_imported = cache(import_module)


class Language(NamedTuple):
    """What can be told about a file from its path. The code that reads it is imported on first use."""

    module: str  # the one under `gate.languages` that has its `PARSER`
    extensions: tuple[str, ...]
    test_file: str  # a regular expression for the whole name of a test file
    manifest: str = ""  # the file at the root of each project, such as `go.mod`
    tests_beside_code: bool = False  # whether any file may hold tests, whatever its name
    has_mutants: bool = False  # whether its package has a `mutants` module, with a `MUTATOR`

    def owns(self, path: str) -> bool:
        return path.endswith(self.extensions)

    def file(self, stem: str) -> str:
        """The path of a source file, given without its extension."""
        return stem + self.extensions[0]

    def stem(self, path: str) -> str:
        return path.removesuffix(self.extensions[0])

    @property
    def parser(self) -> Parser:
        return cast(Parser, _imported(f"gate.languages.{self.module}").PARSER)


LANGUAGES = (
    PYTHON := Language("python", (".py", ".pyi"), r"(?:test_.*|(?:.*_)?tests?|conftest)\.py", has_mutants=True),
    JAVASCRIPT := Language(
        "javascript",
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"),
        r".*[.-](?:test|spec|cy)\.[cm]?[jt]sx?",
        manifest="package.json",
        has_mutants=True,
    ),
    GO := Language("go", (".go",), r".*_tests?\.go", manifest="go.mod", has_mutants=True),
    JVM := Language("jvm", (".java", ".kt"), r".*[a-z\d](?:Tests?|IT)\.(?:java|kt)"),
    RUST := Language("rust", (".rs",), r"(?:.*_)?tests?\.rs", tests_beside_code=True),
)

GO_TEST_NAME = r"(?:Test|Fuzz|Example)(?![a-z])\w*"

_BY_EXTENSION = {extension: language for language in LANGUAGES for extension in language.extensions}


def language_of(path: str) -> Language | None:
    return _BY_EXTENSION.get(path[path.rfind(".") :])


def is_go_test(path: str) -> bool:
    """Whether Go builds this file only for tests."""
    return path.endswith("_test.go")


def pytest_collects(path: str) -> bool:
    """Whether pytest, or one of its plugins, finds tests in this kind of file."""
    return path.endswith((".py", ".pyx", ".rst", ".txt", ".md", ".ipynb", ".yml", ".yaml", ".feature", ".robot"))


def is_component(path: str) -> bool:
    """Whether this file has JavaScript among its markup. It is not parsed, so it is guarded whole and never mutated."""
    return path.endswith((".vue", ".svelte"))


def is_in_language_of(path: str, test_file: str) -> bool:
    """Whether this is code in a test's own language. For one that the gate does not read, the extension decides."""
    if JAVASCRIPT.owns(test_file):
        return JAVASCRIPT.owns(path) or is_component(path)
    return path.endswith(JVM.extensions if JVM.owns(test_file) else splitext(test_file)[1])


def is_compiled(path: str) -> bool:
    """Whether this is source that a build turns into something else, so that it cannot be a build's output."""
    return language_of(path) not in (None, PYTHON, JAVASCRIPT) or path.endswith((".ts", ".tsx"))


class Parser(Protocol):
    """Reads the files of one language. `settings` are pytest's, which only Python reads."""

    def outline(self, path: str, content: bytes) -> Outline:
        """The tests of a file, with their marks."""

    def find(self, path: str, outline: Outline, names: Names, param: str | None, settings: Any, /) -> Located:
        """What a runner would report under these names. It is `absent` only if the file cannot declare it."""

    def bodies(self, path: str, content: bytes, settings: Any) -> Bodies:
        """What each test of a file checks, and why any code in it that looks like a test does not run."""

    def module(self, path: str, content: bytes) -> Module:
        """The file's definitions, to compare with those of another version."""
