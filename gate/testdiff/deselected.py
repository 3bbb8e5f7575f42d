"""The tests that a change keeps from running without touching their code: by a runner's settings, or by a tag.

A tag is a pytest marker, a JUnit tag or category, Playwright's `@slow`, or a Go file's build constraint. With
`-m "not slow"` in the settings or in CI, one line above a test is enough to stop it from running.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gate.languages.catalog import GO, JAVASCRIPT, JVM, PYTHON, Language, is_go_test, language_of
from gate.languages.model import Declared
from gate.languages.python.syntax import parse
from gate.languages.trees import nodes
from gate.selection import settings
from gate.selection.commands import WRAPPER, Invocation
from gate.selection.javascript import Script, imported_runner, key_of, keys_above
from gate.selection.jvm import without_comments
from gate.selection.settings import JVM_FILES, Exclusion, flag_values, holds_commands, is_pipeline, may_hold_settings
from gate.selection.suite import Suite
from gate.testdiff.sources import Sources
from gate.testid import folders_of

Tags = frozenset[str]
_EXCLUDED_TAGS = r"""\b(?:excludedGroups|excludeTags|excludeCategories)[>( =]+([^<)\n]+)"""


class _Choice(NamedTuple):
    """How one run of the tests, or the settings by themselves, choose tests by their tags."""

    run: Invocation
    by: Exclusion
    leaves_out: Callable[[Tags], bool]


class _Tagging(NamedTuple):
    """How a language spells a tag, which runners heed it, and how to read one run's choice."""

    spelling: str
    runners: tuple[str, ...]
    choice: Callable[[Suite, str, Invocation], _Choice]


def deselected(sources: Sources) -> Iterator[tuple[str, Declared, Exclusion]]:
    """Each test that ran before the change and is now left out, with its file and the setting that does it."""
    before, after = sources.target, sources.merged
    edited = [path for path in sources.test_files if path in after.files]
    for path in dict.fromkeys((*edited, *_reselected(sources))):
        if not (after.exclusion(path) or after.selector(path).filters(path) or before.selector(path).filters(path)):
            continue
        known = {test.names: test for test in before.tests(path)}
        # A test may be one only by a setting that the change drops.
        for test in after.tests(path) if after.files[path] != before.files.get(path) else known.values():
            if not (exclusions := after.exclusions(path, test)):
                continue
            origin = (path, known[test.names]) if test.names in known else sources.tracker.origin(path, test)
            if origin is None:
                continue
            already = {each.param for each in before.exclusions(*origin)}
            for by in exclusions:
                renamed_out = by.by_default and test.names not in known  # That is not the doing of any setting.
                if already.isdisjoint((None, by.param)) and not renamed_out:
                    yield path, test, by
    for path in filter(after.tests, edited):
        if _tags_in(path, after.text(path)) != _tags_in(path, before.text(path)):
            yield from ((path, test, tag) for test in after.tests(path) if (tag := _tagged_out(sources, path, test)))


def _reselected(sources: Sources) -> Iterator[str]:
    """The test files that a changed setting may treat otherwise. No test file is parsed to find them."""
    before, after = sources.target, sources.merged
    edited = {folders_of(path)[0] for path in sources.settings_files}
    for was, now in zip(before.selectors, after.selectors, strict=True):
        if folders := tuple(folder for folder in edited if was.terms(folder) != now.terms(folder)):
            below = (path for path in after.files if path.startswith(folders) and path.endswith(now.EXTENSIONS))
            for path in filter(before.may_hold_tests, below):
                if (after.exclusion(path) or now.filters(path) != was.filters(path)) and not before.exclusion(path):
                    yield path


def _tagged_out(sources: Sources, path: str, test: Declared) -> Exclusion | None:
    """What leaves out a test whose tags have changed, unless another job in CI takes it over."""
    before, after = sources.target, sources.merged
    now = _tags_of(after, path, test)
    if not (now or before.text(path)) or not (origin := sources.tracker.origin(path, test)):
        return None
    was = _tags_of(before, *origin)
    if was == now or all(each.leaves_out(was) for each in _choices(before, origin[0]) if each.run.can_fail):
        return None
    choices = _choices(after, path)
    dropping = [each.by for each in choices if each.run.can_fail and each.leaves_out(now) and not each.leaves_out(was)]
    taking = [each.run for each in choices if not each.leaves_out(now)]
    if not dropping or any(run.can_fail and is_pipeline(run.path) and "$" not in run.command for run in taking):
        return None
    is_open = taking or any("$" in each.run.command for each in choices) or _is_asked_for(after, now - was)
    return dropping[0]._replace(certain=False) if is_open else dropping[0]


def _is_asked_for(suite: Suite, tags: Tags) -> bool:
    """Whether some file seems to select one of these tags in a way that we cannot follow, as a Maven profile may."""
    paths = (path for path in suite.files if holds_commands(path) or may_hold_settings(path))
    asking = r"(?:groups|include(?:Tags|Categories)|grep|(?<!\S)-[mg]|--run)[^\w!\n]*(?:[\w.]+[.,|] ?)*"
    pattern = "|".join(asking + re.escape(tag) for tag in tags)
    return bool(tags) and any(re.search(pattern, suite.text(path)) for path in paths)


def is_built_by_a_command(suite: Suite, path: str) -> bool:
    """Whether a Go file that a plain run leaves out is built by a command of the project, as by `-tags slow`."""
    tags = frozenset(_tags_in(path, suite.text(path))) if is_go_test(path) else frozenset()
    choices = [each for each in _choices(suite, path) if "-tags" in each.run.command] if tags else []
    return any("$" in each.run.command or not each.leaves_out(tags) for each in choices)


def _tags_in(path: str, text: str) -> list[str]:
    """All the tags in a piece of a file, in order."""
    tagging = _TAGGINGS.get(language_of(path))
    return re.findall(tagging.spelling, text) if tagging else []


def _tags_of(suite: Suite, path: str, test: Declared) -> Tags:
    """A test's tags, with those of its classes or groups and of its file."""
    if GO.owns(path):
        heads = [suite.text(path).partition("\npackage ")[0]]
    elif PYTHON.owns(path):
        heads = list(_marking(_statements(suite.text(path)), test.names))
    else:
        around = (nodes.field(each, "arguments") or each for each in nodes.upwards(test.node))
        heads = [nodes.text(part) for each in around for part in nodes.parts(each, "modifiers", "object")]
        heads += [f" {name} " for name in test.names]
    return frozenset(_tags_in(path, "\n".join(heads)))


@lru_cache(maxsize=2)  # Each test of a file is asked about, before a change and after it.
def _statements(text: str) -> list[ast.stmt]:
    return parse(text.encode())[0].body


def _marking(body: Sequence[ast.stmt], names: Sequence[str]) -> Iterator[str]:
    """The decorators and the values of `pytestmark` that apply to the test with these names."""
    for statement in body:
        match statement:
            case ast.Assign([ast.Name("pytestmark")], value):
                yield ast.unparse(value)
            case ast.ClassDef(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if name in names[:1]:
                # A mark among a decorator's arguments is on one parameter only.
                yield from (ast.unparse(each).partition("(")[0] for each in statement.decorator_list)
                yield from _marking(statement.body, names[1:])


def _choices(suite: Suite, path: str) -> list[_Choice]:
    """One for each command that may run a file. If none of them can fail a change, one for a plain run too."""
    if not (tagging := _TAGGINGS.get(language_of(path))):
        return []
    runs = [run for run in suite.runs if run.runner in tagging.runners and run.reaches(path)]
    if PYTHON.owns(path):  # `tox -- -m slow` hands the flag on.
        runs += [run for run in suite.runs if run.runner == WRAPPER and flag_values(run.words, "-m")]
    if not any(run.can_fail for run in runs):
        runs.append(Invocation("", ""))
    return [tagging.choice(suite, path, run) for run in runs]


def _by_markers(suite: Suite, path: str, run: Invocation) -> _Choice:
    config = suite.pytest.told(run.settings).config_for(path)
    given = flag_values(run.words, "-m")
    usual = [] if "addopts=" in run.command else config.flag("-m")  # `-o addopts=` replaces them.
    expression = ["", *usual, *given][-1]
    place = (run.path, run.line) if given else (config.path, config.line("addopts", "-m"))
    by = Exclusion(*place, f"-m {expression!r}")
    return _Choice(run, by, lambda tags: config.selects(expression, lambda it: it in map(str.lower, tags)) is False)


def _by_junit_tags(suite: Suite, path: str, run: Invocation) -> _Choice:
    found = [(run.path, run.line, value) for value in flag_values(run.words, "-DexcludedGroups")]
    for file in (folder + name for folder in folders_of(path) for name in JVM_FILES):
        text = without_comments(file, suite.text(file))
        found += [(file, settings.line_of(text, each[0]), each[1]) for each in re.finditer(_EXCLUDED_TAGS, text)]
    file, line, value = found[0] if found else ("", 1, "")
    # In an expression such as `slow & !fast`, one tag does not decide.
    excluded = [] if re.search("[&!]", value) else re.findall(r"[\w.-]+", value)
    names = {each for name in excluded for each in (name, name.rpartition(".")[2])}
    return _Choice(run, Exclusion(file, line, f"excluded tags: {', '.join(excluded)}"), lambda tags: bool(tags & names))


def _by_titles(suite: Suite, path: str, run: Invocation) -> _Choice:
    found = [Exclusion(run.path, run.line, value) for value in flag_values(run.words, "--grep-invert")]
    for file in (f"{folder}playwright.config{end}" for folder in folders_of(path) for end in JAVASCRIPT.extensions):
        for pair in Script(file, suite.text(file)).nodes if file in suite.files else ():
            if pair.type == "pair" and key_of(pair) == "grepInvert" and not keys_above(pair):
                is_plain = not any(each.type.endswith("expression") for each in nodes.walk(pair))
                patterns = (nodes.text(each) for each in nodes.walk(pair) if each.type == "regex_pattern")
                found.append(Exclusion(file, nodes.line(pair), "|".join(patterns), certain=is_plain))
    found = [each for each in found if each.words]
    if not found or imported_runner(suite.text(path)) not in (None, "@playwright/test"):
        return _Choice(run, Exclusion("", 1, ""), lambda tags: False)
    pattern = "|".join(each.words for each in found)
    by = found[0]._replace(words=f"grepInvert: /{pattern}/")
    return _Choice(run, by, lambda tags: bool(settings.regex_matches(pattern, " ".join(sorted(tags)), by.path)))


def _by_build_tags(suite: Suite, path: str, run: Invocation) -> _Choice:
    from gate.languages.go import is_built

    given = re.findall(r"[\w.]+", " ".join(flag_values(run.words, "-tags") + flag_values(run.words, "--tags")))
    given += ["race"] if "-race" in run.words else []
    by = Exclusion(run.path or path, run.line, run.command or "go test")
    return _Choice(run, by, lambda constraints: not all(is_built(each, given) for each in constraints))


_JUNIT_TAG = r'@(?:[\w.]+\.)?(?:Tag\((?:value *= *)?"|Category\(\{?)([\w.-]+?)(?:"|\.class|::class)'
_TAGGINGS: dict[Language | None, _Tagging] = {
    PYTHON: _Tagging(r"\bmark\.(?!parametrize|skip|xfail|usefixtures|filterwarnings)(\w+)", ("pytest",), _by_markers),
    JVM: _Tagging(_JUNIT_TAG, ("maven", "gradle"), _by_junit_tags),
    JAVASCRIPT: _Tagging(r"""(?<=['"` ])@[\w:-]+(?=['"` ])""", ("playwright",), _by_titles),
    GO: _Tagging(r"(?m)^//go:build .*", ("go",), _by_build_tags),
}
