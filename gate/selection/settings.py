"""Which files may say how the tests are run, and what the readers of those files share.

Every check asks whether a change touches such a file. The answer needs only its name, so that the readers, which are
slow to load, are imported only when one is touched.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from gate.errors import reading
from gate.languages.catalog import JAVASCRIPT
from gate.languages.model import Declared

# Of those in one folder, pytest obeys the first that has a section for it. The first four need none.
PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
JVM_FILES = ("pom.xml", "build.gradle", "build.gradle.kts")
_SCRIPT = r"(?:vite|(?:vitest|jest)(?:[.-][\w-]+)*?)[.-](?:config|workspace)[\w.-]*\.(?:[cm]?[jt]s|json)"
OTHER_SCRIPT = r"(?:playwright|cypress)[\w.-]*\.config\.[cm]?[jt]s|\.mocharc\.(?:c?js|json)"
_JEST_SETUP = r"(?:jest[.-]setup|setup[-.]?[tT]ests|setup[-.]?[jJ]est)\.[cm]?[jt]sx?"
_KNOWN = frozenset((*PYTEST_FILES, *JVM_FILES, "conftest.py", "nextest.toml"))
_PIPELINE = (
    r"(?:.*/)?(?:\.(?:github|gitea|forgejo)/(?:workflows/[^/]+|actions/.+/action)|[^/]*\.gitlab-ci|\.circleci/config"
    r"|\.(?:gitlab|buildkite|woodpecker|azure-pipelines)/.+|\.?(?:azure|bitbucket)-pipelines[^/]*"
    r"|\.(?:travis|drone|woodpecker|cirrus)|\.?appveyor)\.ya?ml"
)
_SHELL_SCRIPT = r"(?:.*/)?(?:\.?ci/[\w-]+(?:\.sh)?|[\w-]*(?:test|check|ci)[\w-]*\.sh|scripts?/(?:tests?|check))"
_TASK_FILES = frozenset(
    "Makefile makefile GNUmakefile justfile Justfile tox.ini setup.cfg tox.toml pyproject.toml package.json noxfile.py "
    "Jenkinsfile .pre-commit-config.yaml".split()
)
_MAX_ALTERNATIVES = 1_000
K = TypeVar("K")
V = TypeVar("V")


def may_hold_settings(path: str) -> bool:
    """Whether a file may hold settings of any runner, as `pytest.ini` and `pom.xml` do."""
    name = path.rpartition("/")[2]
    if not name.endswith((*JAVASCRIPT.extensions, ".json")):
        return name in _KNOWN
    return is_script_settings(name) or bool(re.fullmatch(f"{OTHER_SCRIPT}|{_JEST_SETUP}", name))


def is_script_settings(name: str) -> bool:
    """Whether a file of this name may hold Vitest's or Jest's settings, as `vitest.e2e.config.ts` does."""
    return name == "package.json" or (name.startswith(("vite", "jest")) and bool(re.fullmatch(_SCRIPT, name)))


def is_pipeline(path: str) -> bool:
    """Whether a file is a CI service's, such as a GitHub workflow."""
    return path.endswith((".yml", ".yaml")) and re.fullmatch(_PIPELINE, path) is not None


def holds_commands(path: str) -> bool:
    """Whether a file may hold a command that runs the tests or the gate, as a workflow or a Makefile does."""
    name = path.rpartition("/")[2]
    is_script = (name.endswith(".sh") or "." not in name) and re.fullmatch(_SHELL_SCRIPT, path) is not None
    return name in _TASK_FILES or is_script or is_pipeline(path)


class Exclusion(NamedTuple):
    """The setting that leaves a test out."""

    path: str
    line: int
    words: str  # a short spelling, for messages: `--deselect tests/test_a.py::test_b`
    param: str | None = None  # the one parameter that it leaves out, if not the whole test
    within: str | None = None  # the file or folder that is passed over; a command that names it still runs it
    by_default: bool = False  # no setting says so: the name is not one that the runner looks for
    certain: bool = True  # False if some other run may still select the test


class Selector:
    """Tells which tests of one language the runners' settings leave out. This base class leaves out none."""

    EXTENSIONS: tuple[str, ...] = ()

    def __init__(self, files: Mapping[str, str], read: Callable[[str], str]) -> None:
        self._files, self._read = files, read

    def terms(self, folder: str) -> object:
        """A value that changes whenever the settings in this folder may select other tests."""

    def file(self, path: str) -> Exclusion | None:
        """The setting that leaves out a whole file."""

    def filters(self, path: str) -> object:
        """The settings that choose among a file's tests. While there are none, the file need not be parsed."""

    def test(self, path: str, test: Declared) -> Iterable[Exclusion]:
        """The settings that leave out a test, or one of its parameters, by name."""
        return ()


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, in order."""
    found: dict[K, list[V]] = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found


def line_of(text: str, *words: str) -> int:
    """The line to show for a setting: `line_of(text, "[pytest]", "addopts")` finds the first `addopts` in that section.

    Each word is looked for after the one before it, and a word that is missing is passed over.
    """
    at = 0
    for word in words:
        at = max(at, text.find(word, at))
    return text.count("\n", 0, at) + 1


def words_of(value: object) -> list[str]:
    """The words of a setting, whether it is written as a list or as a command line."""
    if isinstance(value, list):
        return [str(each) for each in value]
    try:
        return shlex.split(str(value))
    except ValueError:  # A quote is left open.
        return str(value).split()


def flag_values(words: Sequence[str], name: str) -> list[str]:
    """The values of a flag, in any of its spellings: `--ignore x`, `--ignore=x`, `-k x`, `-qk x` and `-kx`."""
    values = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word == name or (name in ("-k", "-m") and re.fullmatch(f"-[qvxsl]+{name[1]}", word)):
            values.append(following)
        elif word.startswith(f"{name}=") or (len(name) == 2 and word.startswith(name)):
            values.append(word[len(name) :].removeprefix("="))
    return values


def glob_matches(glob: str, path: str, settings: str) -> bool:
    """Matches as Vitest, Jest, Maven and Gradle do, with globs such as `**/*.{test,spec}.?(c|m)[jt]s`.

    A malformed glob matches nothing. One past a limit is refused, in the name of the `settings` file that holds it.
    """
    glob = glob.removeprefix("./")
    if not re.search(r"[*?[{(\\]", glob):
        return glob == path
    with reading(settings):
        return _matcher(glob)(path)


def regex_matches(pattern: str, text: str, settings: str) -> bool | None:
    """Whether a regular expression from the `settings` file is found in a text. None if Python cannot read it."""
    with reading(settings):
        try:
            return re.search(pattern, text) is not None
        except (re.error, OverflowError):
            return None


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    pattern = re.sub(r"(?<![?*+@!\\])\(", "@(", pattern)  # Jest reads `(a|b)` as `@(a|b)`.
    flags = glob.GLOBSTAR | glob.BRACE | glob.EXTGLOB | glob.DOTGLOB | glob.FORCEUNIX
    try:
        return glob.compile(pattern, flags=flags, limit=_MAX_ALTERNATIVES).match
    except PatternLimitException:
        raise OverflowError(f"has a glob with over {_MAX_ALTERNATIVES:,} alternatives") from None
    except re.error:
        return lambda path: False
