"""How a change to settings makes the whole suite easier to pass, without leaving out any test that can be named."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from gate.errors import reading
from gate.languages.catalog import PYTHON, is_go_test
from gate.languages.trees import nodes
from gate.selection import conftest, jvm
from gate.selection.commands import run_with
from gate.selection.javascript import EXCLUDES, SELECTING, JavaScript, Script, key_of, keys_above
from gate.selection.pytest import Config
from gate.selection.settings import OTHER_SCRIPT, PYTEST_FILES, holds_commands, is_script_settings, may_hold_settings
from gate.selection.suite import Suite
from gate.testdiff.deselected import deselected
from gate.testdiff.sources import Sources
from gate.testid import folders_of

if TYPE_CHECKING:
    from tree_sitter import Node

_GO_IDLE = r"(?s)_ = \w+|if false \{(?!.*\belse\b).*"
_GO_ENDS = r"return$|(?:defer )?(?:os\.Exit|panic|\w+\.(?:Fatal|Panic)\w*)\("
_GO_EXITS = r"(?m)^func init\(\) \{\s*(os\.Exit\(0\))"
_PYTHON_EXITS = r"(?m)^(?:import os; *)?(os\._exit\(0\))"  # pytest catches a test file's `sys.exit`.
_RERUNS = "reruns tests that fail"
_FILTERS = "leaves tests out"
_IGNORES = "lets a run pass that should fail"
_NEVER_RUNS = "never runs the package's tests"

_SCRIPT_KEYS = {
    **dict.fromkeys(("retry", "retries", "runMode"), _RERUNS),
    **dict.fromkeys(("passWithNoTests", "dangerouslyIgnoreUnhandledErrors", "ignoreSnapshots"), _IGNORES),
}
_OTHER_FILTERS = ("grep", "grepInvert", "fgrep", "testIgnore", "ignore", "excludeSpecPattern")
# For files that are searched as text. The first group is the setting, and the second its value.
_IN_TEXT = (
    (r"\b(rerunFailingTestsCount|maxRetries|retries|retryTimes)\W+(?:(?:set|count)\W+)?([1-9]\d{0,8})", _RERUNS),
    (r"\b(testFailureIgnore|maven\.test\.failure\.ignore|ignoreFailures)\W+(true)", _IGNORES),
    (r"<(skipTests|maven\.test\.skip)>\s*(true)", _FILTERS),
    (r"""\b(excludedGroups|excludeTags|excludeCategories|default-filter)[>( ="']+([^<"'\n]+)""", _FILTERS),
    (r"\b(test\.enabled)\s*=\s*(false)", _FILTERS),
)


class Relaxation(NamedTuple):
    """One edit that makes the suite easier to pass."""

    path: str
    line: int | None
    message: str
    silences: bool = False  # the tests, or the gate, can no longer fail at all


class _Lenience(NamedTuple):
    """One lenient setting. A message joins its `words` and its `effect`: "`--reruns 3` reruns tests that fail"."""

    line: int
    words: str
    effect: str
    key: str  # the same for any spelling, so that two revisions can be compared
    amount: int = 1  # of reruns


def relaxed_settings(sources: Sources) -> Iterator[Relaxation]:
    """Each setting that is new and lenient, such as `--reruns 3`."""
    before = sources.target
    paths = dict.fromkeys((*sources.settings_files, *sources.test_files))
    if not (new := [found for path in paths for found in _leniences(sources.merged, path)]):
        return
    old = [found for path in paths for found in _leniences(before, path)]
    # A setting may move to another file, but one that stays where it was excuses no second one.
    present = {(path, now.key) for path, now in new}
    added = [
        (path, now)
        for path, now in dict.fromkeys(new)
        if not any(
            was.key == now.key and was.amount >= now.amount and (home == path or (home, was.key) not in present)
            for home, was in old
        )
    ]
    named = {(by.path, by.words) for _, _, by in deselected(sources)} if added else set()
    for path, now in added:
        folder = folders_of(path)[0].removesuffix(".config/")
        had_tests = any(each.startswith(folder) and before.may_hold_tests(each) for each in before.files)
        if had_tests and (path, now.words) not in named:  # `hidden-test` reports those by name.
            silences = now.effect in (conftest.ALWAYS_PASSES, _NEVER_RUNS)
            yield Relaxation(path, now.line, f"`{now.words}` {now.effect}", silences)


def unchecked_failures(sources: Sources) -> Iterator[Relaxation]:
    """Where a change sets `GATE_RECHECK_SECONDS` to 0. Every kind of file spells a variable much alike."""
    paths = [path for path in sources.change.paths if holds_commands(path) or may_hold_settings(path)]

    def places(suite: Suite) -> Iterator[tuple[str, int]]:
        for path in paths:
            text = re.sub(r"(?m)(?<!\S)#.*", "", suite.text(path))
            for found in re.finditer(r"GATE_RECHECK_SECONDS\W+(?:value\W+)?0+\b", text):
                yield path, text.count("\n", 0, found.start()) + 1

    old, new = list(places(sources.target)), list(places(sources.merged))
    if len(new) > len(old):
        path, line = min(new, key=lambda place: place[0] in dict(old))
        yield Relaxation(path, line, "`GATE_RECHECK_SECONDS=0` mutes a quarantined test that a change breaks", True)


def _leniences(suite: Suite, path: str) -> list[tuple[str, _Lenience]]:
    """The lenient settings in a file, each with its path. Of pytest's files in a folder, the one it obeys is read."""
    name = path.rpartition("/")[2]
    found: Iterable[_Lenience] = ()
    with reading(path):
        if name in PYTEST_FILES:
            config = suite.pytest.config_in(folders_of(path)[0]) or Config()
            path, found = config.path, _in_pytest(config)
        elif name == "conftest.py":
            found = _in_conftest(suite.text(path))
        elif is_go_test(name):
            found = (*_in_test_main(suite.text(path)), *_ending_on_load(suite.text(path), _GO_EXITS))
        elif PYTHON.owns(path) and re.match(r"conftest\.|test_|__init__|.*_test\.", name):
            found = _ending_on_load(suite.text(path), _PYTHON_EXITS)
        elif is_script_settings(name):
            found = _in_projects(suite, path)
        elif re.fullmatch(OTHER_SCRIPT, name):
            found = _in_script(path, suite.text(path))
        elif may_hold_settings(path):
            found = _in_text(path, suite.text(path))
        return [(path, each) for each in found]


def _in_pytest(config: Config) -> Iterator[_Lenience]:
    counts = [f"--{key}={value}" for key in ("reruns", "retries") for value in config.options.get(key, ())]
    run = run_with("pytest", [*config.addopts, *counts])
    for flag in filter(None, (*sorted(run.filters), run.unheeded)):
        if not flag.startswith(("--ignore", "-o")):  # Which tests these leave out can always be told.
            name, _, value = flag.partition(" ")
            spelt = f"{name} {value!r}" if name in ("-k", "-m") else flag
            yield _Lenience(config.line("addopts", name), spelt, _FILTERS, " ".join(flag.split()))
    if run.reruns:
        yield _Lenience(config.line("retries", "reruns"), f"--reruns {run.reruns}", _RERUNS, "reruns", run.reruns)


def _in_conftest(text: str) -> Iterator[_Lenience]:
    for each in conftest.ignored_in(text):
        if not each.certain:
            words = f"{each.value} in {each.name}"
            yield _Lenience(each.line, words, "may leave tests out", words)
    for line, hook, effect in conftest.interferences(text):
        yield _Lenience(line, hook, effect, f"{hook} {effect}")


def _ending_on_load(text: str, pattern: str) -> Iterator[_Lenience]:
    """A test file that ends the whole run as it is loaded. The same words in a string, for a subprocess, do not."""
    for found in re.finditer(pattern, text):
        above = text[: found.start(1)]
        if not any(above.count(quote) % 2 for quote in ('"""', "'''", "`")):
            yield _Lenience(above.count("\n") + 1, found[1], conftest.ALWAYS_PASSES, found[1])


def _in_test_main(text: str) -> Iterator[_Lenience]:
    """Go leaves it to a package's `TestMain(m)` to call `m.Run()`, and then to return or to exit with its code."""
    functions = nodes.parts(nodes.parse("go", text.encode()), "function_declaration") if "TestMain" in text else []
    for main in functions:
        signature = re.match(r"func TestMain\((\w*) ?\*\w+\.M\)", nodes.text(main))
        if not signature or main.has_error or not (body := nodes.field(main, "body")):
            continue
        code = list(nodes.walk(body))
        statements = [each for each in code if each.type.endswith("_statement")]
        idle = [each for each in statements if re.fullmatch(_GO_IDLE, nodes.text(each))]
        names = [each for each in code if each.type == "identifier"]
        names = [each for each in names if not any(it.start_byte <= each.start_byte < it.end_byte for it in idle)]
        uses = [each.start_byte for each in names if nodes.text(each) == signature[1]]
        # A variable that starts at 0, and is named only once more.
        zeros = re.findall(r"(\w+)(?: :?= 0| int(?: = 0)?) *[;\n]", nodes.text(body))
        zeros = ["0", *(name for name in zeros if [*map(nodes.text, names)].count(name) == 2)]
        ends = [each for each in statements if re.match(_GO_ENDS, nodes.text(each)) and _is_in(each, main)]
        effect, line = ("", 0) if uses else (_NEVER_RUNS, nodes.line(main))
        for end in ends if uses else ():
            is_early, words = end.start_byte < uses[0], nodes.text(end)
            if words.endswith(tuple(f"os.Exit({zero})" for zero in zeros)) or (is_early and words == "return"):
                is_plain = body in list(nodes.upwards(end))[:3]  # It stands under no condition.
                # An earlier exit may have taken the failure, as in `if code != 0 { os.Exit(code) }`.
                if not is_early and any(uses[0] < each.end_byte <= end.start_byte for each in ends):
                    continue
                if is_plain:
                    effect = _NEVER_RUNS if is_early and not words.startswith("defer") else conftest.ALWAYS_PASSES
                    line = nodes.line(end)
                    break
                effect, line = "may pass without running the package's tests" if is_early else _IGNORES, nodes.line(end)
        if effect and re.search(r"(?m)^//go:build ", text):
            effect += ", in the builds that have this file"
        if effect:
            yield _Lenience(line, "TestMain", effect, f"TestMain {effect}")


def _is_in(statement: Node, function: Node) -> bool:
    """Whether a statement ends this function. A `return` in a closure does not."""
    around = (each for each in nodes.upwards(statement) if each.type in ("func_literal", "function_declaration"))
    return statement.type != "return_statement" or next(around) == function


def _in_projects(suite: Suite, path: str) -> Iterator[_Lenience]:
    selector = next(each for each in suite.selectors if isinstance(each, JavaScript))
    for project in selector.projects_in(folders_of(path)[0]):
        for key, values in project.options.items() if project.path == path else ():
            for value in values:
                if key in _SCRIPT_KEYS:
                    yield from _switch(value.line, key, value.text)
                elif key == "testNamePattern":
                    yield _Lenience(value.line, f"{key}: {value.text!r}", _FILTERS, f"{key} {value.text}")
                elif key in SELECTING and value.kind == "code" and (key in EXCLUDES or len(values) == 1):
                    words = f"{key}: {value.text}"
                    yield _Lenience(value.line, words, "is computed, and may leave tests out", words)


def _in_script(path: str, text: str) -> Iterator[_Lenience]:
    for pair in (node for node in Script(path, text).nodes if node.type == "pair"):
        key, value = key_of(pair), nodes.field(pair, "value")
        if value is None or value.type == "object":
            continue
        if key in _SCRIPT_KEYS:
            yield from _switch(nodes.line(pair), key, nodes.text(value))
        elif key in _OTHER_FILTERS and "projects" not in keys_above(pair):
            for item in nodes.parts(value) if value.type == "array" else [value]:
                words = f"{key}: {nodes.string(item) or nodes.text(item)}"
                yield _Lenience(nodes.line(item), words, _FILTERS, words)


def _switch(line: int, key: str, value: str) -> Iterator[_Lenience]:
    """A setting such as `retry: 2`, unless it is off. A computed count, as in `CI ? 2 : 0`, is its largest number."""
    amount = max(map(int, re.findall(r"\d{1,9}", value)), default=int(value not in ("false", "undefined")))
    if amount:
        effect = _SCRIPT_KEYS[key]
        yield _Lenience(line, f"{key}: {value}", effect, "reruns" if effect == _RERUNS else key, amount)


def _in_text(path: str, text: str) -> Iterator[_Lenience]:
    text = re.sub(r"(?m)^ *#.*", "", jvm.without_comments(path, text))
    for pattern, effect in _IN_TEXT:
        for found in re.finditer(pattern, text):
            line, words = text.count("\n", 0, found.start()) + 1, f"{found[1]} = {found[2]}"
            key, amount = ("reruns", int(found[2])) if effect == _RERUNS else (words, 1)
            yield _Lenience(line, words, effect, key, amount)
