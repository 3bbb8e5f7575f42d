"""Finds the commands in a shell script that run the tests, and reads what each asks for.

In `pytest -k fast tests/unit || true` the runner is pytest, `-k fast` is a filter, `tests/unit` is a target, and
`|| true` keeps a failure from failing the job.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from gate.languages.trees import nodes
from gate.selection.settings import flag_values, words_of

if TYPE_CHECKING:
    from tree_sitter import Node

GATE = "gate"
RESULTS = "results"  # `gate results`, which judges the report of an earlier run
WRAPPER = "wrapper"  # a command such as `make test`, which runs tests that are spelt out elsewhere


@dataclass(frozen=True)
class Invocation:
    """One command that runs tests, or the gate: `pytest -k fast tests/unit || true`."""

    runner: str
    command: str
    filters: frozenset[str] = frozenset()  # each flag that leaves tests out, with its value
    targets: frozenset[str] = frozenset()  # the paths that it is given; none means all
    reruns: int = 0
    unheeded: str = ""  # the words that keep its failure from failing the job
    in_doubt: bool = False  # it is unheeded, but something that we cannot follow may still act on its failure
    disabled: str = ""  # the words that keep it from running
    settings: str = ""  # the file that it is told to obey, as by `pytest -c other.ini`
    words: tuple[str, ...] = ()  # its arguments
    path: str = ""
    job: str = ""
    line: int = field(default=1, compare=False)  # A command that only moves up or down its job is the same.

    @property
    def can_fail(self) -> bool:
        return not (self.disabled or self.unheeded)

    def reaches(self, path: str, *, wholly: bool = False) -> bool:
        """Whether it runs some test in a file or, with `wholly`, all of them."""
        targets = self.targets if wholly else [target.partition("::")[0] for target in self.targets]
        # The command's folder is not known, so a target may start at any folder of the path.
        return not targets or any(fnmatchcase(f"/{path}", f"*/{target.replace('**/', '')}*") for target in targets)

    def discarded(self, words: str, *, in_doubt: bool = False) -> Invocation:
        """The same run, inside something that discards its failure. With no `words`, nothing does."""
        if not words or (self.unheeded and not self.in_doubt):
            return self
        return replace(self, unheeded=words, in_doubt=in_doubt)


class Shell(NamedTuple):
    """The state of a shell, as far as it bears on the test runs in a script."""

    pipefail: bool = False
    errexit: bool = False  # `set -e`
    added: Sequence[str] = ()  # the words of PYTEST_ADDOPTS

    def after(self, words: Sequence[str]) -> Shell:
        """The state after words such as `set +e` or `bash -eo pipefail`."""
        pipefail, errexit, added = self
        for word, following in pairwise([*words, ""]):
            if re.fullmatch(r"[-+][a-zA-Z]+", word):
                named = following if word.endswith("o") else ""
                pipefail = word[0] == "-" if named == "pipefail" else pipefail
                errexit = word[0] == "-" if "e" in word or named == "errexit" else errexit
        return Shell(pipefail, errexit, added)


class _Program(NamedTuple):
    """How to tell a runner on a command line, and which of its flags leave tests out."""

    pattern: str
    valued: str  # the flags that take a value, such as `-k`
    switches: str  # the flags that take none
    only_with: Mapping[str, str] = {}  # the spellings of a flag, and a pattern for the values with which it filters
    forgiving: str = ""  # the flags with which it exits 0 after a failure


_TRUNK = r"(?:\S*/)?(?:main|master|trunk|develop)|origin/HEAD|HEAD[~^]1?|.*_(?:BASE_(?:REF|SHA)|DEFAULT_BRANCH)\W?"
_PROGRAMS = {
    RESULTS: _Program(r"gate results", "", ""),
    "pytest": _Program(
        r"py\.?test(?:-?3)?",
        "-k -m --deselect --ignore --ignore-glob",
        "--co --collect-only --collectonly --lf --last-failed --setup-only --setup-plan --version --help "
        "--suppress-no-test-exit-code",
        {"-p": "no:(?:python|unittest)", "-o --override-ini": r"(?:python_\w+|testpaths|norecursedirs)=.*"},
        "--suppress-tests-failed-exit-code",
    ),
    "unittest": _Program(r"unittest|manage\.py test", "-k --tag --exclude-tag", ""),
    "javascript": _Program(
        r"vitest|jest|mocha|(?:node|tsx) (?:-\S+ )*--test|(?:bun|deno|react-scripts) test",
        "-t --testNamePattern --test-name-pattern --test-skip-pattern --exclude --testPathIgnorePatterns --ignore "
        "--testPathPattern --testPathPatterns -g --grep --fgrep --filter",
        "--passWithNoTests --onlyChanged --changed --listTests --dangerouslyIgnoreUnhandledErrors -u --updateSnapshot",
        forgiving="--pass-on-failing-test-suite",
    ),
    "playwright": _Program(r"playwright test", "-g --grep --grep-invert", "--pass-with-no-tests --list --last-failed"),
    "go": _Program(r"go test|gotestsum", "-run -skip -list", "-short"),
    "cargo": _Program(r"cargo (?:\+\S+ )?(?:test|nextest run)", "--skip --exclude -E --test", "--no-run --lib --doc"),
    "maven": _Program(
        r"mvnw? (?=(?:\S+ )*(?:test|verify|package|install)\b)\S+?",
        "-Dtest -Dgroups -DexcludedGroups -Dsurefire.excludes",
        "-DskipTests -Dmaven.test.skip",
        forgiving="-Dmaven.test.failure.ignore -DtestFailureIgnore -fn --fail-never",
    ),
    "gradle": _Program(
        r"gradlew? (?=(?:\S+ )*\S*(?:[tT]est|check|build)\b)\S+?", "--tests", "--dry-run", {"-x": "(?i).*test.*"}
    ),
    "rspec": _Program(r"rspec", "-e --example -t --tag", "--dry-run", forgiving="--failure-exit-code=0"),
    GATE: _Program(
        r"gate check", "--agent", "--help", {"--base": "HEAD|@", "--head": _TRUNK, "--today": r"[\d-]+"}, "--warn-only"
    ),
    WRAPPER: _Program(
        r"tox|nox|(?:make|just|task|hatch|pdm|poe|invoke|npm|yarn|pnpm|bun|turbo|nx|lerna) (?:\S+ )*?"
        r"(?:[\w:-]*(?:test|cov)[\w:-]*|check|t)|make ci|[\w-]*tests?[\w-]*\.(?:sh|py)|(?<=/)(?:tests?|check)",
        "-k -m -t --deselect --ignore --ignore-glob --testNamePattern --testPathIgnorePatterns --exclude",
        "--passWithNoTests --collect-only --co --notest --if-present",
    ),
}
_RERUNS = (
    "--reruns --force-reruns --retries --retry --max-runs --rerun-fails -Dsurefire.rerunFailingTestsCount "
    "-DrerunFailingTestsCount"
)
# Programs whose arguments may name a runner without running it.
_BYSTANDERS = frozenset(
    "echo printf cat grep sed cp mv rm mkdir cd ls which chmod git curl ruff black mypy flake8 pylint eslint prettier "
    "find export test [ [[ : true".split()
)
_INSTALLING = frozenset("install uninstall add remove i sync show".split())
_TAKES_A_NAME = frozenset("--with --group --extra --only -e -p -n --name".split())
_TAKES_A_PATH = r"-[cop]|--(?:cov|ignore|deselect|exclude|junit|config|root|basetemp|out|report|log|dir|setup|req).*"

_COMMANDS = ("command", "declaration_command")
_BRANCHES = ("elif_clause", "else_clause")
_SEQUENCES = ("program", "compound_statement", "subshell", "do_group", "case_item", "if_statement", *_BRANCHES)
_FAILS = r"(?:false|die|fail)\b|(?:exit|return)\b(?! 0)"
# Commands that succeed whatever the tests did, and keep no note of it for a later one.
_HARMLESS = r"(?:(?:/usr)?/bin/)?(?:true|:|echo|printf|cat|tee|tail|head|sort|ls|sleep|(?:exit|return) 0)(?!\S)"
_NEVER_REACHED = r"(?:true|:) *\|\||false *&&"
_TAKES_1_FOR_0 = r'\$\?"? (?:-eq|-le|==?) 1\b'  # as in `pytest || [ $? -eq 1 ]`
_DISCARDING = (("&&", "break"), (";", "true"), (";", ":"), (";", "exit 0"))
# What GitHub, GitLab and CircleCI fill in before the shell sees it.
_PLACEHOLDER = r"\$\{\{.{0,2000}?\}\}|\$\[\[.{0,2000}?\]\]|<< ?\w+\.[\w.-]+ ?>>"
_MAX_LINE = 100_000
_MAX_COMMANDS = 5_000
_TOO_MANY = f"has a script of over {_MAX_COMMANDS:,} commands"


def run_of(words: Sequence[str], added: Sequence[str] = ()) -> Invocation | None:
    """Reads one command. None if it runs no tests. `added` are the words of PYTEST_ADDOPTS."""
    if next((word for word in words if not re.match(r"\w+=", word)), "") in _BYSTANDERS:
        return None
    for word in words:
        if word.startswith("PYTEST_ADDOPTS="):
            added = words_of(word.partition("=")[2])
    for runner, program in _PROGRAMS.items():
        if (rest := _after(program.pattern, words)) is not None:
            command = " ".join(shlex.quote(word) if " " in word else word for word in words)
            return run_with(runner, [*rest, *added] if runner in ("pytest", WRAPPER) else rest, command)
    return None


def run_with(runner: str, words: Sequence[str], command: str = "") -> Invocation:
    """A run of a known runner with these arguments. `command` is how messages spell it."""
    program = _PROGRAMS[runner]
    forgiven = set() if "gate run " in command else _switches(program.forgiving, words)
    told = flag_values(words, "-c") + flag_values(words, "--config-file") if runner == "pytest" else []
    run = Invocation(runner, command, _filters(program, words), _targets(runner, words), _reruns(words))
    return replace(run, unheeded=min(forgiven, default=""), settings=told[-1] if told else "", words=tuple(words))


def _after(pattern: str, words: Sequence[str]) -> list[str] | None:
    """The words after the first program that the pattern names."""
    plain = [re.sub(r"\s", "_", word) for word in words]
    for at, word in enumerate(plain[:20]):
        if word in _INSTALLING:
            break
        if word.startswith("-") or (at and plain[at - 1] in _TAKES_A_NAME):
            continue
        if re.compile(rf"(?:{pattern})(?: |$)").match(" ".join(plain[at:]), word.rfind("/") + 1):
            return list(words[at + 1 :])
    return None


def _switches(names: str, words: Sequence[str]) -> set[str]:
    valued = map("=".join, pairwise(words))
    return {word.removesuffix("=true") for word in (*words, *valued)}.intersection(names.split())


def _filters(program: _Program, words: Sequence[str]) -> frozenset[str]:
    found = _switches(program.switches, words)
    for spellings, pattern in {**dict.fromkeys(program.valued.split(), "(?s).+"), **program.only_with}.items():
        flags = spellings.split()
        values = (value for flag in flags for value in flag_values(words, flag))
        found.update(f"{flags[0]} {value}" for value in values if re.fullmatch(pattern, value))
    return frozenset(found)


def _reruns(words: Sequence[str]) -> int:
    """How often the command reruns a test that fails. A count that is not written in digits is taken as one."""
    values = [value for flag in _RERUNS.split() for value in flag_values(words, flag)]
    counts = [int(value[:9]) if value.isdecimal() else 1 for value in values]
    return max([*counts, int("--force-flaky" in words)])


def _targets(runner: str, words: Sequence[str]) -> frozenset[str]:
    """The arguments that look like paths of tests. There are none if the command runs them all."""
    if runner not in ("pytest", "javascript", "playwright", "go"):
        return frozenset()
    valued = _PROGRAMS[runner].valued.split()
    found = set()
    for last, word in pairwise(["", *words]):
        is_value = "=" not in last and (last in valued or re.fullmatch(_TAKES_A_PATH, last))
        looks_like_a_path = re.fullmatch(r"[\w./*-]*(?:/|test|spec)[\w./*-]*(?:::.*)?", word) and word[0] != "-"
        if runner == "javascript" and last == "run":  # `vitest run cart` takes any part of a path.
            looks_like_a_path = word.isalnum() or looks_like_a_path
        if looks_like_a_path and not is_value and (word != "test" or runner == "pytest"):
            found.add(posixpath.normpath(word.removesuffix("...")))
    return frozenset() if "." in found else frozenset(found)


def runs_in(script: str, shell: Shell, first_line: int = 1) -> Iterator[Invocation]:
    """The test runs in a script that starts at this line of its file. Raises OverflowError if it is too long."""
    script = re.sub(r"(?m)^[ \t]*#.*", "", script)
    lines = re.split(r"(?<![\\|&])\n", script)
    if max(map(len, lines)) > _MAX_LINE:
        raise OverflowError(f"has a command of over {_MAX_LINE:,} characters")
    if sum(bool(line.strip()) for line in lines) > _MAX_COMMANDS:
        raise OverflowError(_TOO_MANY)
    reader = _Reader(script, shell)
    # A script that does not parse may be PowerShell, or a template. Most of its lines still read as bash, one by one.
    for piece in lines if _parsed(script).has_error else [script]:
        yield from reader.read(_parsed(piece), first_line) if piece.strip() else ()
        first_line += piece.count("\n") + 1


def without_unread_notes(script: str) -> str:
    """A whole script, less each note of a failure, such as `status=$?`, that it at most prints."""
    heard = re.sub(r"(?m)\becho\b[^;&|>\n]*(?=[;&]|$)", "", script)

    def kept(note: re.Match[str]) -> str:
        is_read = re.search(rf"\b{note[2]}\b(?!=[$\w])", heard)
        return note[0] if is_read else f"{note[1]}: {note[2]} is never read"

    return re.sub(r"(?m)((?:^|\|\||;) *)(\w+)=(?:\$\?|1|true)(?= *(?:;|$))", kept, script, count=100)


def commands_in(script: str) -> Iterator[list[str]]:
    """The words of each command in a script."""
    return (_words(node) for node in nodes.walk(_parsed(script)) if node.type == "command")


def _parsed(script: str) -> Node:
    script = re.sub(_PLACEHOLDER, "$EXPRESSION", script)
    script = re.sub(r"^(\s*)\{(\w+)\}", r"\1${\2}", script)  # tox's `{envpython}` would open a group.
    # The grammar takes the words after a redirection for its targets, and where output goes is of no interest here.
    script = re.sub(r"(?:\d?>>?|&>)(?:&\d| ?[\w./$-]+)(?= +[\w./-])", "", script)
    return nodes.parse("bash", script.encode(errors="replace"))


def _words(command: Node) -> list[str]:
    parts = (nodes.text(each) for each in nodes.copy(command).children if not each.type.endswith("redirect"))
    return [" ".join(words_of(part.replace("\\\n", ""))) if re.search(r"['\"\\]", part) else part for part in parts]


def _shown(node: Node) -> str:
    """The first command in a statement, for a message."""
    command = next((each for each in nodes.walk(node) if each.type in _COMMANDS), None)
    return " ".join(_words(command)) if command else nodes.text(node)


def _passes_failure_on(node: Node) -> bool:
    """Whether a statement fails the script, as `exit 1` does, or sets a variable that may do so later."""
    return node.type == "variable_assignment" or _is_command(node, _FAILS)


def _is_command(node: Node, pattern: str) -> bool:
    return node.type == "command" and re.match(pattern, nodes.text(node)) is not None


def _is_harmless(statements: Sequence[Node]) -> bool:
    commands = (each for statement in statements for each in nodes.walk(statement) if each.type == "command")
    return all(_is_command(each, _HARMLESS) for each in commands)


class _Reader:
    """Follows a script from top to bottom, with the options that it sets on the way."""

    def __init__(self, script: str, shell: Shell) -> None:
        self._shell = shell
        self._reads_pipes = "PIPESTATUS" in script
        # A later step may act on what this one notes. A file that it loads may set the shell's options.
        self._is_open = re.search(r"GITHUB_(?:ENV|OUTPUT)|\btrap\b.*\bERR\b", script) is not None
        self._loads = re.search(r"(?m)^\s*(?:source|\.) (?!.*activate)", script) is not None
        self._keeps_output = re.search(r"\btee\b|(?<!2)>|\$\(|xml|json", script) is not None
        self._waits = re.search(r"\bwait\b", script) is not None
        self._reads_status = "$?" in re.sub(r"(?<!\S)#.*|\becho\b[^;&|\n]*", "", script)
        self._commands = 0
        self._functions: dict[str, list[Invocation]] = {}  # their runs, which count where they are called
        self._trap = ""  # the words of a trap that ends the script with 0

    def read(self, root: Node, first_line: int) -> Iterator[Invocation]:
        code = list(nodes.walk(root))
        self._last_failure = max((each.start_byte for each in code if _passes_failure_on(each)), default=-1)
        # The last command that may judge the tests by their output.
        self._last_verdict = max((it.start_byte for it in code if _is_command(it, rf"{_FAILS}|grep\b")), default=-1)
        self._last_calls = {nodes.text(each): each.start_byte for each in code if each.type == "command_name"}
        return (replace(run, line=first_line + run.line - 1) for run in self._runs(root, "", ""))

    def _runs(self, node: Node, unheeded: str, followed_by: str) -> Iterator[Invocation]:
        """The test runs under a node.

        `unheeded` holds the words around it that discard its failure, such as `|| true`. `followed_by` holds a later
        command, such as `; echo done`, which discards the failure only while `set -e` is off.
        """
        if node.type in _COMMANDS:
            yield from self._command(node, unheeded or ("" if self._shell.errexit else followed_by))
            return
        parts = nodes.parts(node)
        if node.type == "function_definition" and not re.search(r"\bexit\b|\|\||\bif\b", nodes.text(node)):
            if self._last_calls.get(name := nodes.text(parts[0]), -1) >= node.end_byte:
                self._functions[name] = list(dict.fromkeys(self._runs(parts[-1], "", "")))
                return
        elif node.type == "list" and len(parts) == 2 and parts[0].type == "command":
            parts = [] if re.match(_NEVER_REACHED, nodes.text(node)) else parts
        elif node.type == "if_statement" and parts and nodes.text(parts[0]) == "false":
            parts = [each for each in parts if each.type in _BRANCHES]
        elif node.type in ("subshell", "command_substitution") and self._shell.errexit:
            followed_by = ""
        last = next((each for each in reversed(parts) if each.type not in (*_BRANCHES, "ERROR")), node)
        ending = _shown(last) if node.type in _SEQUENCES else ""
        for at, (part, following) in enumerate(zip(parts, [*parts[1:], None], strict=False), 1):
            if node.type == "program" and nodes.text(part) in ("exit", "exit 0"):
                return
            if (words := self._discarding(node, part, following)) is not None:
                for run in self._runs(part, unheeded or words, ""):
                    is_handled = words and not (unheeded or words[0] == ";" or _is_harmless(parts[at:]))
                    yield replace(run, in_doubt=True) if is_handled else run
            elif self._shell.errexit and followed_by and part.next_sibling and part.next_sibling.type == "&&":
                # `set -e` does not stop at a failure on the left of `&&`.
                for run in self._runs(part, unheeded or followed_by, ""):
                    yield run if unheeded or re.match(_HARMLESS, followed_by[2:]) else replace(run, in_doubt=True)
            elif ending and part.end_byte < last.end_byte:
                yield from self._runs(part, unheeded, "" if re.match(_FAILS, ending) else f"; {ending}")
            else:
                yield from self._runs(part, unheeded, followed_by)

    def _discarding(self, node: Node, part: Node, following: Node | None) -> str | None:
        """The words with which a node discards its part's failure. Empty if it deals with it, and None if neither."""
        operator = part.next_sibling.type if part.next_sibling else ""
        keyword = node.children[0].type
        if keyword in ("!", "if", "elif", "while", "until") and (keyword == "!" or part == node.named_children[0]):
            return "" if self._last_failure >= part.end_byte and keyword != "until" else keyword
        if operator == "&":
            return "" if self._waits else "&"
        if node.type == "function_definition":  # That depends on where it is called.
            return ""
        if following is None:
            return None
        if operator == "||":
            return "" if any(map(_passes_failure_on, nodes.walk(following))) else f"|| {_shown(following)}"
        if operator in ("|", "|&") and not (self._shell.pipefail or self._reads_pipes):
            return f"| {_shown(following)}"
        if (operator, nodes.text(following)) in _DISCARDING:
            return f"{operator} {nodes.text(following)}"
        return None

    def _command(self, node: Node, unheeded: str) -> Iterator[Invocation]:
        self._commands += 1
        if self._commands > _MAX_COMMANDS:
            raise OverflowError(_TOO_MANY)
        words = _words(node)
        if words[0] == "set":
            self._shell = self._shell.after(words)
        if words[0] == "trap" and "EXIT" in words[2:]:
            self._trap = f"trap {words[1]!r} EXIT" if re.fullmatch(r"(?:[^$]*; *)?exit 0", words[1]) else ""
        if words[0] == "export" and words[-1].startswith("PYTEST_ADDOPTS="):
            self._shell = self._shell._replace(added=words_of(words[-1].partition("=")[2]))
        shell = r"(?:^|[ /])(?:ba)?sh(?: [-+]\w+| pipefail| errexit)* -\w*c$"
        starts = (at for at in range(2, min(len(words), 20)) if re.search(shell, " ".join(words[:at])))
        if at := next(starts, 0):  # `bash -c "pytest || true"` is read as the script in its quotes.
            runs = list(runs_in(words[at], Shell(added=self._shell.added).after(words[:at])))
        else:
            runs = list(filter(None, [run_of(words, self._shell.added), *self._functions.get(words[0], ())]))
        is_caught = unheeded.startswith("||")  # Then neither `$?` nor the shell's options can bring the failure back.
        is_lost = re.search(_TAKES_1_FOR_0, unheeded) or ("$?" not in unheeded and re.match(_HARMLESS, unheeded[3:]))
        if self._reads_status and not (is_caught and is_lost):
            unheeded = ""
        is_judged_later = self._keeps_output and self._last_verdict >= node.end_byte
        in_doubt = self._is_open or is_judged_later or (self._loads and not is_caught)
        for run in runs:
            yield replace(run, line=nodes.line(node)).discarded(unheeded or self._trap, in_doubt=in_doubt)
