"""Reads `package.json` and the settings of Vitest and Jest, without running them, for the tests that they leave out."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gate.languages.catalog import JAVASCRIPT
from gate.languages.model import Declared
from gate.languages.trees import nodes
from gate.selection.settings import Exclusion, Selector, glob_matches, grouped, is_script_settings, regex_matches
from gate.testid import folders_of

if TYPE_CHECKING:
    from tree_sitter import Node

_MAIN = r"(?:vite|vitest|jest)\.(?:config|workspace)\.\w+|package\.json"
_IMPORT = r"""(?m)^(?!\s*(?://|/?\*)).*?(?:from|require\()\s*['"](vitest|@jest/globals|@playwright/test|node:test|bun:test)['"]"""
INCLUDES = ("include", "testMatch", "testRegex", "roots", "dir")
EXCLUDES = ("exclude", "testPathIgnorePatterns", "modulePathIgnorePatterns")
SELECTING = (*INCLUDES, *EXCLUDES, "testNamePattern")
_SET_UP = r"setupFiles\w*|global(?:Setup|Teardown)|test(?:Environment|Runner|Sequencer)|runner|environment"
_ROOT = "/<rootDir>"
_WRAPPERS = ("array", "spread_element", "parenthesized_expression")
_RUNNERS_DEFAULTS = r"(?:configDefaults|defaults)\.\w+|default(?:Ex|In)clude"


class Value(NamedTuple):
    """A setting's value, or an item of its list."""

    text: str
    line: int
    kind: str  # "text", "regex", "default" for the runner's own list, or "code" for what only running would tell


Options = dict[str, list[Value]]


class RunnerProject(NamedTuple):
    """One set of options. A file holds several if it lists `projects`."""

    runner: str
    path: str
    options: Options


@lru_cache(maxsize=1024)
def _projects_in_file(path: str, text: str) -> list[RunnerProject]:
    name = path.rpartition("/")[2]
    if name == "package.json" and not re.search(r'"jest"\s*:\s*\{', text):
        return []
    script = Script(path, text)
    objects = [node for node in script.nodes if node.type == "object"]
    if name.startswith("vite"):
        holders = [members for members in map(script.members, objects) if "test" in members]
        tables = [each["test"] for each in holders if each["test"].type == "object"]
    else:
        top = ["jest"] if name == "package.json" else []
        tables = [node for node in objects if keys_above(node) in (top, [*top, "projects"])]
    found = [script.options(table) for table in tables]
    # Settings that list projects run no tests of their own, but the projects may inherit their exclusions.
    parents = [options for options in found if "projects" in options or "workspace" in options]
    inherits = re.search(r"extends\s*:\s*true", text)
    inherited = {key: each[key] for each in parents for key in EXCLUDES if key in each and inherits}
    found = [inherited | options for options in found if options not in parents] or [{} for _ in parents]
    # Any other object in Jest's file may be a part of something else.
    if not name.startswith("vite"):
        found = [options for options in found if any(key in options for key in SELECTING)] or found[:1]
    return [RunnerProject("vitest" if name.startswith("vite") else "jest", path, options) for options in found]


def is_main(name: str) -> bool:
    """Whether the runner reads a file of this name without being told to."""
    return re.fullmatch(_MAIN, name) is not None


def runner_set_up_by(name: str, text: str) -> str | None:
    """`vitest` or `jest`, if a file that `is_main` has settings for one of them."""
    if name == "package.json":
        return "jest" if "jest" in manifest(text) else None
    if name.startswith("vite."):
        return "vitest" if any("test" in table for table in Script(name, text).tables()) else None
    return name.partition(".")[0]


def imported_runner(test_file: str) -> str | None:
    """The runner's module that a test file imports, such as `@jest/globals`."""
    found = re.search(_IMPORT, test_file)
    return found[1] if found else None


def set_up_files(path: str, text: str) -> list[str]:
    """What a file's settings have the runner load besides the tests, as `setupFiles` does. Paths are as written."""
    tables = Script(path, text).tables()
    named = (value.text for table in tables for key in table if re.fullmatch(_SET_UP, key) for value in table[key])
    given = re.findall(r"--config[= ]\s*(\S+)", text)
    return re.findall(r"[\w./@-]+", " ".join((*named, *given)).replace("<rootDir>", "."))


def manifest(text: str) -> dict[str, object]:
    """The keys of a `package.json`. Raises ValueError if it is not JSON."""
    found = json.loads(text or "{}")
    return found if isinstance(found, dict) else {}


def table_in(manifest: dict[str, object], key: str) -> dict[str, str]:
    """A part of a `package.json`, such as `scripts`."""
    found = manifest.get(key)
    return {name: str(value) for name, value in found.items()} if isinstance(found, dict) else {}


class Script:
    """A JavaScript, TypeScript or JSON file of settings."""

    def __init__(self, path: str, text: str) -> None:
        source = f"x = {text}" if path.endswith(".json") else text
        self.nodes = list(nodes.walk(nodes.parse("typescript", source.encode())))
        self._constants = {
            nodes.text(nodes.field(node, "name")): value
            for node in self.nodes
            if node.type == "variable_declarator" and (value := nodes.field(node, "value"))
        }

    def tables(self) -> list[Options]:
        return [self.options(node) for node in self.nodes if node.type == "object"]

    def members(self, table: Node) -> dict[str, Node]:
        """An object's keys, each with its value. A name stands for the constant that it names."""
        found = {}
        for member in nodes.parts(table, "pair", "shorthand_property_identifier"):
            value = nodes.field(member, "value") or member
            found[key_of(member)] = self._constants.get(nodes.text(value), value)
        return found

    def options(self, table: Node) -> Options:
        return {key: list(self._values(value)) for key, value in self.members(table).items()}

    def _values(self, value: Node) -> Iterator[Value]:
        pending, unused = [value], dict(self._constants)
        while pending:
            node = pending.pop()
            text, line = nodes.text(node), nodes.line(node)
            if node.type in _WRAPPERS:
                pending += reversed(nodes.parts(node))
            elif text in unused:
                pending.append(unused.pop(text))
            elif nodes.is_string(node) and "${" not in text:
                yield Value(nodes.string(node) or "", line, "text")
            elif node.type == "regex":
                flags = "(?i)" if "i" in nodes.text(nodes.field(node, "flags")) else ""
                yield Value(flags + nodes.text(nodes.field(node, "pattern")), line, "regex")
            else:
                kind = "default" if re.fullmatch(_RUNNERS_DEFAULTS, text) else "code"
                yield Value("".join(nodes.tokens([node])), line, kind)


def key_of(member: Node) -> str:
    key = nodes.field(member, "key") or member
    return nodes.string(key) or nodes.text(key)


def keys_above(node: Node) -> list[str]:
    """The keys that lead to a node, outermost first."""
    return [key_of(each) for each in nodes.upwards(node.parent) if each.type == "pair"][::-1]


class JavaScript(Selector):
    """A test runs if any project in the nearest settings selects it."""

    EXTENSIONS = JAVASCRIPT.extensions

    def terms(self, folder: str) -> object:
        return [
            {key: [value.text for value in values] for key, values in project.options.items() if key in SELECTING}
            for project in self.projects_in(folder)
        ]

    @cached_property
    def _settings(self) -> dict[str, list[str]]:
        """The names of the files of settings in each folder."""
        names = {path: path.rpartition("/")[2] for path in self._files}
        return grouped((path.removesuffix(name), name) for path, name in names.items() if is_script_settings(name))

    def projects_in(self, folder: str) -> list[RunnerProject]:
        names = self._settings.get(folder, [])
        if any(name.startswith("vitest.config.") for name in names):
            names = [name for name in names if not name.startswith("vite.")]
        return [
            project
            for name in sorted(names, key=lambda name: not is_main(name))
            for project in _projects_in_file(folder + name, self._read(folder + name))
            # A second file, such as vitest.e2e.config.ts, answers only for the tests that it asks for.
            if is_main(name) or any(key in project.options for key in INCLUDES)
        ]

    def _projects(self, path: str) -> list[RunnerProject]:
        projects: list[RunnerProject] = next(filter(None, map(self.projects_in, folders_of(path))), [])
        if not any(is_main(project.path.rpartition("/")[2]) for project in projects):
            return []
        if imported := imported_runner(self._read(path)):
            return [project for project in projects if project.runner in imported]
        return [] if ".cy." in path else projects

    def file(self, path: str) -> Exclusion | None:
        found = [_leaves_out(project, path) for project in self._projects(path)]
        return found[0] if found and all(found) else None

    def filters(self, path: str) -> object:
        return [value.text for project in self._projects(path) for value in project.options.get("testNamePattern", ())]

    def test(self, path: str, test: Declared) -> Iterator[Exclusion]:
        if re.search(r"[%$]", "".join(test.names)):  # The title is computed.
            return
        found = [_passes_over(project, test) for project in self._projects(path) if not _leaves_out(project, path)]
        if all(found):
            yield from filter(None, found[:1])


def _leaves_out(project: RunnerProject, path: str) -> Exclusion | None:
    root = folders_of(project.path)[0]
    for key in ("root", "rootDir", "dir"):
        for value in project.options.get(key, ()):
            if value.kind != "text":
                return None
            root = f"{posixpath.normpath(f'/{root}{value.text}')}/".lstrip("/")
            if not path.startswith(root):
                return _exclusion(project, key, [value])
    inner = path.removeprefix(root)
    for key in EXCLUDES:
        for value in project.options.get(key, ()):
            if _fits(project, key, value, inner):
                return _exclusion(project, key, [value])
    for key in ("include", "testMatch", "testRegex", "roots"):
        values = project.options.get(key, [])
        for value in values:
            if value.text.startswith("!") and _fits(project, key, value._replace(text=value.text[1:]), inner):
                return _exclusion(project, key, [value])
        if key == "include" and key in project.options and not values:
            return Exclusion(project.path, 1, "include: []")
        wanted = [value for value in values if not value.text.startswith("!")]
        if wanted and all(_fits(project, key, value, inner) is False for value in wanted):
            return _exclusion(project, key, wanted)
    return None


def _fits(project: RunnerProject, key: str, value: Value, path: str) -> bool | None:
    """Whether a setting's glob, folder or regular expression matches a path. None if only running it would tell."""
    if value.kind not in ("text", "regex"):
        return None
    if key == "roots":
        return f"/{path}".startswith(posixpath.normpath("/" + value.text.removeprefix("<rootDir>").lstrip("/")))
    if key in ("include", "testMatch"):
        return glob_matches(value.text.removeprefix("<rootDir>/"), path, project.path)
    if key == "exclude":
        return any(glob_matches(glob, path, project.path) for glob in (value.text, value.text.rstrip("/") + "/**"))
    return regex_matches(value.text.replace("<rootDir>", _ROOT), f"{_ROOT}/{path}", project.path)


def _passes_over(project: RunnerProject, test: Declared) -> Exclusion | None:
    for value in project.options.get("testNamePattern", ()):
        pattern = f"(?i){value.text}" if project.runner == "jest" else value.text
        found = (regex_matches(pattern, joint.join(test.names), project.path) for joint in (" ", " > "))
        if value.kind in ("text", "regex") and all(each is False for each in found):
            return _exclusion(project, "testNamePattern", [value])
    return None


def _exclusion(project: RunnerProject, key: str, values: list[Value]) -> Exclusion:
    return Exclusion(project.path, values[0].line, f"{key}: {', '.join(repr(value.text) for value in values)}")
