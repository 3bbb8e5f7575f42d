"""The presets for Vitest and Jest: their commands, their reports, and how a test's marks are lifted."""

from __future__ import annotations

import json
import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from tree_sitter import Node

from gate.errors import GateError
from gate.evidence.failure import Failure, Place
from gate.lab.conditions.startup import Shuffle
from gate.lab.project import Project
from gate.lab.runners.javascript import PackageScript, installed, manifest, not_installed, script
from gate.lab.runners.runner import Abilities, Ended, Preset, ProcessJob, Site, literal, silencing_marks, varying
from gate.lab.shell import Step, as_path
from gate.lab.trial import FAILURES, Collection, Run, files_of
from gate.languages.catalog import JAVASCRIPT
from gate.languages.javascript import PARSER, ScriptReader
from gate.languages.trees import nodes
from gate.languages.trees.reader import Block, Sign
from gate.selection.suite import is_test_file

_NO_TEST = "(?!)"
"""A pattern that matches no title. Every test is then reported as skipped, which lists them."""
_VITEST_REPORTER = Path(__file__).with_name("vitest_reporter.mjs")
_VITEST_HOST = Path(__file__).with_name("vitest_host.mjs")
_PROVIDERS = ("v8", "istanbul")
_JEST_REPORTER = Path(__file__).with_name("jest_reporter.cjs")
_REPORT, _COVERAGE, _PROGRESS = "report.json", "coverage", "progress.jsonl"
_FIRST_TO_SHUFFLE = (29, 5)
_SETTINGS = re.compile(
    r"""(?ix) -c | --( config | config-?loader | workspace | mode | env | (test-?)?environment(-?options)? | pool
    | (test|hook)-?timeout | preset | setup-?files(-?after-?env)? | global-?(setup|teardown)
    | module-?name-?mapper | transform )"""
)
_SWITCHES = re.compile(r"--(globals|dom|no-isolate|(clear|reset|restore)Mocks|resetModules)(=true)?")
"""With `_SETTINGS`, which take a value, the options that decide how a test runs, and not which ones or their report."""
_SCOPES = re.compile(r"(?i)-r|--(root|root-?dir|dir|projects?|select-?projects|test-?(match|regex))")
"""These may leave a test out, so they are taken only from a run that had it."""
_LONG = {"-c": "--config", "-r": "--root"}
_CHECK = re.compile(r"(Error: )?(expect|assert)[.(]|AssertionError")
_FRAME = re.compile(r"^ +at (?:async )?(?:[^(/\n]* \()?(.+):(\d+):\d+\)?$", re.MULTILINE)
# A matcher that only passes on what the code threw has checked nothing.
_RETHROWN = re.compile(r"promise rejected .*instead of resolv", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MOST_MESSAGE = 300
_WITHOUT_AN_ERROR = {
    "passed": ("passed", ""),
    "skipped": ("skipped", "a mark or a condition in its file leaves it out"),
    "failed": ("error", "it failed without a message"),
    "unfinished": ("crash", "its process ended before it did"),
}


class NodePreset(Preset):
    """What Vitest and Jest share: Node starts them as the project's own script does, and titles filter their tests."""

    program: str
    """The file that starts it, in its package."""
    oldest: tuple[int, ...]
    can = Abilities(varying(Shuffle), trace=True, mix=True)

    def __init__(self, project: Project) -> None:
        self.project, self.folder, name = project, project.root / project.folder, self.name.lower()
        if not shutil.which("node"):
            raise GateError(f"{self.name} needs `node`, which is not on PATH", "install Node.js")
        if not (found := installed(name, self.folder)):
            raise not_installed(name, self.folder)
        self.version = str(manifest(found).get("version", ""))
        self.release = tuple(map(int, re.findall(r"\d+", self.version)[:2]))
        if self.release < self.oldest:
            raise GateError(
                f"the gate runs {self.name} {'.'.join(map(str, self.oldest))} or later, and this is {self.version}",
                "upgrade it, or give the ledger a [[runner]] table",
            )
        self.script = script(self.folder, name)
        if project.words:  # That run may have been another script's, or none's.
            variables = {name: os.environ[name] for name in self.script.variables if name in os.environ}
            self.script = PackageScript(variables, list(project.words))
        self._program = self.typed(found / self.program) if found.is_relative_to(project.root) else found / self.program

    @abstractmethod
    def selecting(self, files: Sequence[str], titles: str, shuffle: Shuffle | None) -> list[str]:
        """The arguments that run the tests of these files whose titles match a pattern."""

    @abstractmethod
    def listing(self, site: Site, paths: Sequence[str]) -> list[str]:
        """The arguments that load these files and folders, and run no test."""

    @abstractmethod
    def report(self, site: Site) -> NodeReport:
        """What the last run reported. It is empty if the runner ended without a report."""

    def collect(self, site: Site, paths: tuple[str, ...]) -> Collection:
        ended = site.run(self.watched(site, self._step(self.listing(site, paths)), cover=False))
        found = self.report(site).collection(site.tree, paths)
        if ended.code and not found.tests and not found.errors:
            return Collection(errors=dict.fromkeys(paths or (site.folder,), ended.complaint))
        return found

    def lifted(self, path: str, content: bytes, tests: Sequence[str]) -> str | None:
        return lifted(path, content, tests)

    def command(self, job: ProcessJob) -> Step:
        files = [self.typed(self.project.root / file) for file in files_of(job.tests)]
        return self._step(self.selecting(files, _pattern(job.tests), job.conditions.get(Shuffle)))

    def outcomes(self, site: Site, ended: Ended) -> list[Run]:
        # Under coverage it also fails for the project's thresholds.
        has_failed = ended.code != 0 and not (site.scratch / _COVERAGE).exists()
        return self.report(site).runs(site.tree, ended.complaint if has_failed else None)

    def lines(self, site: Site) -> Mapping[str, set[int]]:
        """Only those inside a function, since loading a file runs the others. Both runners write Istanbul's format."""
        report, tree = site.scratch / _COVERAGE / "coverage-final.json", site.tree
        files = json.loads(report.read_bytes()) if report.is_file() else {}
        inside = {_path(file, tree): counts for file, counts in files.items() if Path(file).is_relative_to(tree)}
        return {path: _lines(counts) for path, counts in inside.items() if "node_modules" not in path.split("/")}

    def typed(self, path: Path) -> str:
        """A path as an argument, from the folder where the runner starts."""
        return as_path(Path(os.path.relpath(path, self.folder)).as_posix())

    def _step(self, arguments: Sequence[str]) -> Step:
        """Started as the project's own script does. That is not run, since it may also build, lint or watch."""
        for_node = [word for word in self.script.words if word == "--experimental-vm-modules"]
        after_node = dropwhile(lambda word: not re.search(rf"\b{self.name.lower()}(\.m?js)?$", word), self.script.words)
        given = self.script._replace(words=list(after_node))
        own = [word for word in given.words if _SWITCHES.fullmatch(word)]
        for name, value in given.options():
            if _SETTINGS.fullmatch(name) or (self.project.words and _SCOPES.fullmatch(name)):
                own.append(f"{_LONG.get(name, name)}={value}")
        return Step(self.script.variables, ["node", *for_node, str(self._program), *arguments, *own])


def _literal(text: str) -> str:
    """A JavaScript pattern for this very text. What a command line cannot hold is spelt by its code."""
    return re.sub("[\0-\x1f\x7f\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", literal(text))


def _pattern(tests: Sequence[str]) -> str:
    """Runners match titles joined by a space. In an id, ` > ` is that joint or a title's own text.

    Vitest 5 joins with ` > `, and a block without a title leaves its joint at the start.
    """
    titles = dict.fromkeys(_literal(test.partition("::")[2]).replace(" > ", " (> )?") for test in tests)
    return f"^[ >]*({'|'.join(titles)})$"


class Vitest(NodePreset):
    name, program, oldest = "Vitest", "vitest.mjs", (2, 0)

    def selecting(self, files: Sequence[str], titles: str, shuffle: Shuffle | None) -> list[str]:
        if shuffle:
            order = ["--sequence.shuffle.tests", f"--sequence.seed={shuffle.shuffle}"]
        else:
            order = ["--sequence.shuffle=false"]
        # Vitest takes `tax.test.ts` to mean `syntax.test.ts` too.
        alike = [each for each in self._files if each not in files and any(f.lower() in each.lower() for f in files)]
        excluded = ["--exclude=" + re.sub(r"[^\w/.-]", r"\\\g<0>", each) for each in alike]
        return ["run", *files, "-t", titles, "--retry=0", *order, *excluded]

    def listing(self, site: Site, paths: Sequence[str]) -> list[str]:
        inside = [self.typed(self.project.root / path) for path in paths]
        return ["run", *([] if "." in inside else inside), "-t", _NO_TEST, "--sequence.shuffle=false"]

    def watched(self, site: Site, step: Step, *, cover: bool) -> Step:
        # Vite 6 refuses to load a file from outside the project, but leaves one under node_modules to Node.
        (modules := site.cache / "node_modules").mkdir(exist_ok=True)
        reporter = shutil.copyfile(_VITEST_REPORTER, modules / _VITEST_REPORTER.name)
        flags = [f"--reporter={reporter}", "--reporter=dot", "--bail=0", "--typecheck.enabled=false"]
        flags += self._covering(site) if cover else ["--coverage.enabled=false"]
        return Step({**step.variables, "GATE_LAB_REPORT": str(site.scratch / _REPORT)}, [*step.argv, *flags])

    def warm(self, step: Step) -> tuple[Step, Sequence[str]]:
        at = step.argv.index(str(self._program))
        return step._replace(argv=[*step.argv[:at], str(_VITEST_HOST), step.argv[at]]), step.argv[at + 1 :]

    def report(self, site: Site) -> NodeReport:
        if not (site.scratch / _REPORT).is_file():
            return NodeReport()
        found = json.loads((site.scratch / _REPORT).read_bytes())
        cases = [NodeCase(**case | {"errors": [Thrown(**each) for each in case["errors"]]}) for case in found["cases"]]
        return NodeReport(cases, found["unloaded"], [Thrown(**each) for each in found["unhandled"]])

    def require_coverage(self) -> None:
        self._provider()

    def _provider(self) -> str:
        providers = [name for name in _PROVIDERS if installed(f"@vitest/coverage-{name}", self.folder)]
        if not providers:
            raise not_installed("@vitest/coverage-v8", self.folder, self.version)
        return providers[0]

    def _covering(self, site: Site) -> list[str]:
        options = ["enabled", f"provider={self._provider()}", "reporter=json", "reportOnFailure", "allowExternal"]
        if self.release < (4,):  # Later ones do both unasked. Without the first, anonymous functions are left out.
            options += ["experimentalAstAwareRemapping", "all=false"]
        return [f"--coverage.{option}" for option in (*options, f"reportsDirectory={site.scratch / _COVERAGE}")]

    @cached_property
    def _files(self) -> list[str]:
        found = []
        for folder, inner, names in os.walk(self.folder):
            inner[:] = [name for name in inner if name not in ("node_modules", ".git")]
            found += [self.typed(Path(folder, name)) for name in names if JAVASCRIPT.owns(name)]
        return sorted(found)


class Jest(NodePreset):
    name, program, oldest = "Jest", "bin/jest.js", (27, 0)

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        if self.release < _FIRST_TO_SHUFFLE:
            self.can = self.can._replace(vary=varying())
        self._in_order = ["--randomize=false"] if self.can.vary(Shuffle) else []

    def selecting(self, files: Sequence[str], titles: str, shuffle: Shuffle | None) -> list[str]:
        order = ["--randomize", f"--seed={shuffle.shuffle}"] if shuffle else self._in_order
        return ["--runTestsByPath", *files, "-t", titles, *order]

    def listing(self, site: Site, paths: Sequence[str]) -> list[str]:
        patterns = [_literal((site.tree / path).as_posix()) for path in paths]
        return [*patterns, "-t", _NO_TEST, *self._in_order]

    def watched(self, site: Site, step: Step, *, cover: bool) -> Step:
        flags = ["--json", f"--outputFile={site.scratch / _REPORT}"]
        flags += ["--reporters=default", f"--reporters={_JEST_REPORTER}"]
        flags += ["--bail=0", "--forceExit", "--watchman=false", f"--cacheDirectory={site.cache}"]
        if cover:
            flags += ["--coverage", "--coverageReporters=json", f"--coverageDirectory={site.scratch / _COVERAGE}"]
        else:
            flags += ["--coverage=false"]
        return Step({**step.variables, "GATE_LAB_PROGRESS": str(site.scratch / _PROGRESS)}, [*step.argv, *flags])

    def report(self, site: Site) -> NodeReport:
        if not (site.scratch / _REPORT).is_file():
            return _before_the_crash(site.scratch / _PROGRESS)
        suites = json.loads((site.scratch / _REPORT).read_bytes())["testResults"]
        cases = [_case(suite["name"], test) for suite in suites for test in suite["assertionResults"]]
        failed = [suite for suite in suites if suite["status"] == "failed"]
        return NodeReport(cases, {suite["name"]: suite["message"] for suite in failed if not suite["assertionResults"]})


def _before_the_crash(progress: Path) -> NodeReport:
    """The tests that ended, and the one that had only started."""
    notes = [json.loads(line) for line in progress.read_bytes().splitlines()] if progress.is_file() else []
    kept = [note for note in notes if note["status"] != "unfinished" or note is notes[-1]]
    return NodeReport([_case(note["path"], note) for note in kept])


def _case(file: str, test: Mapping[str, Any]) -> NodeCase:
    """Jest has no flag against `jest.retryTimes` in a set-up file, so a test that needed a retry has failed."""
    outcome = test["status"] if test["status"] in ("passed", "failed", "unfinished") else "skipped"
    texts = test["failureMessages"] or test.get("retryReasons") or []
    if not texts and (test.get("invocations") or 1) > 1:
        texts = ["it failed, and passed on a retry"]
    by_matcher = any(isinstance(each, dict) and "matcherResult" in each for each in test.get("failureDetails", [])[:1])
    errors = [Thrown(text, by_matcher or bool(_CHECK.match(text))) for text in texts[:1]]
    return NodeCase(file, [*test["ancestorTitles"], test["title"]], outcome, errors)


class Thrown(NamedTuple):
    text: str
    """The error's name and message, and then its stack."""
    is_check: bool = False
    during: str | None = None
    """For an unhandled error, the last title of the test that was running."""


class NodeCase(NamedTuple):
    file: str
    titles: Sequence[str]
    outcome: str
    """passed, failed, skipped or unfinished."""
    errors: Sequence[Thrown] = ()
    turn: int = 0
    """Its place in the order in which the tests ran."""


class NodeReport(NamedTuple):
    """What one process reported. Paths are absolute, and `unloaded` has the error of each file that did not load."""

    cases: Sequence[NodeCase] = ()
    unloaded: Mapping[str, str] = {}
    unhandled: Sequence[Thrown] = ()

    def collection(self, tree: Path, paths: Sequence[str]) -> Collection:
        """The tests under `paths`. The report may hold more, since a runner takes a path for a pattern."""

        def is_wanted(file: str) -> bool:
            return any(Path(file).is_relative_to(tree / path) for path in paths or [""])

        cases = sorted((case for case in self.cases if is_wanted(case.file)), key=lambda case: case.file)
        errors = {_path(file, tree): _plain(text, tree) for file, text in self.unloaded.items() if is_wanted(file)}
        return Collection(
            tuple(dict.fromkeys(_id(case, tree) for case in cases)),
            errors=errors,
            files=tuple(dict.fromkeys(_path(case.file, tree) for case in cases)),
        )

    def runs(self, tree: Path, complaint: str | None) -> list[Run]:
        """The runs, in order. If the runner failed with a `complaint` and no test did, the last one is blamed."""
        cases = sorted(self.cases, key=lambda case: case.turn)
        # What follows a crash never started.
        del cases[next((at + 1 for at, case in enumerate(cases) if case.outcome == "unfinished"), len(cases)) :]
        started = [at for at, case in enumerate(cases) if case.outcome != "skipped"]
        for error in self.unhandled if started else ():
            blamed = [at for at in started if cases[at].outcome == "unfinished"][:1]
            at = (blamed or [at for at in started if cases[at].titles[-1] == error.during] or started)[-1]
            cases[at] = cases[at]._replace(errors=(*cases[at].errors, error))
        runs = [_run(case, tree) for case in cases]
        if complaint is not None and started and not any(run.outcome in FAILURES for run in runs):
            last = runs[started[-1]].test
            runs[started[-1]] = Run(last, "crash", "it passed, and then the runner failed", _plain(complaint, tree))
        return runs


def _id(case: NodeCase, tree: Path) -> str:
    """As in a JUnit report, which leaves out an outer block that has no title."""
    titles = dropwhile(lambda title: not title, case.titles)
    return f"{_path(case.file, tree)}::{' > '.join(titles)}"


def _run(case: NodeCase, tree: Path) -> Run:
    test = _id(case, tree)
    if not case.errors:
        return Run(test, *_WITHOUT_AN_ERROR[case.outcome])
    error, own = case.errors[0], _path(case.file, tree)
    text = _plain(error.text, tree)
    places = _places(_COLOUR.sub("", error.text), tree)
    in_test = not places or places[0].path == own or is_test_file(places[0].path)
    is_assertion = error.is_check and in_test and not _RETHROWN.search(text)
    outcome = "crash" if case.outcome == "unfinished" else "assertion" if is_assertion else "error"
    name = re.match(r"[A-Z]\w*(?=( \[\w+\])?:)", text)
    identity = Failure(name[0] if name else "", next((place for place in places if place.path == own), None))
    message = " ".join(re.split(r"\n +at ", text)[0].split())[:_MOST_MESSAGE]
    return Run(test, outcome, message, text, identity=identity)


def _places(stack: str, tree: Path) -> list[Place]:
    """The frames in the project's own files, the innermost first."""
    frames = ((unquote(file[7:]) if file.startswith("file://") else file, line) for file, line in _FRAME.findall(stack))
    places = [Place(_path(file, tree), int(line)) for file, line in frames if Path(file).is_relative_to(tree)]
    return [place for place in places if "node_modules" not in place.path.split("/")]


def _path(file: str, tree: Path) -> str:
    return Path(os.path.relpath(file, tree)).as_posix()


def _plain(text: str, tree: Path) -> str:
    """Without colours, the copy's place, and the runner's own frames."""
    lines = _COLOUR.sub("", text).replace(f"{tree}{os.sep}", "").splitlines()
    return "\n".join(
        line for line in lines if not re.match(r" +at .*(node_modules|node:|<anonymous>\)$)", line)
    ).strip()


def _lines(counts: Mapping[str, Any]) -> set[int]:
    called = [_span(function["loc"]) for key, function in counts["fnMap"].items() if counts["f"][key]]
    statements = [(_span(place), bool(counts["s"][key])) for key, place in counts["statementMap"].items()]
    missed = {line for span, ran in statements if not ran for line in span}
    begun = {span.start for span, ran in statements if ran}  # `if (x) return` ran, though its `return` did not.
    return {line for span in called for line in span if line in begun or line not in missed}


def _span(place: Mapping[str, Any]) -> range:
    return range(place["start"]["line"], place["end"]["line"] + 1)


class _Signs(ScriptReader):
    """A reader that also notes where each mark is written."""

    def __init__(self, root: Node) -> None:
        super().__init__(root)
        self.signs: list[Sign] = []

    def block(self, node: Node) -> Block | None:
        found = super().block(node)
        if found:  # A test with no body has nothing to run, whatever is lifted.
            self.signs += [sign for sign in found.signs if found.code or sign.kind == "only"]
        return found

    def sign(self, node: Node, around: Block) -> Sign | None:
        found = super().sign(node, around)
        self.signs += [found] if found else []
        return found


def lifted(path: str, content: bytes, tests: Sequence[str]) -> str | None:
    """`it.skip(` becomes `it     (`, and deliberate skips stay. None if the tests have no mark that silences them."""
    source = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode()
    reader = _Signs(PARSER.parse(path, source))
    silencing = {(mark.line, mark.text) for mark in silencing_marks(JAVASCRIPT, path, reader.outline(), tests)}
    signs = [sign for sign in reader.signs if (nodes.line(sign.node), sign.text) in silencing]
    # A mark that is written on none of these tests may be another test's `.only`.
    elsewhere = {line for line, _ in silencing - {(nodes.line(sign.node), sign.text) for sign in signs}}
    focused = [sign for sign in reader.signs if sign.kind == "only"]
    if any(nodes.line(sign.node) in elsewhere for sign in focused):
        signs += focused
    edited = source
    for start, end, text in sorted(filter(None, {_edit(sign) for sign in signs}), reverse=True):
        blank = re.sub(rb"[^\n]", b" ", source[start:end])
        edited = edited[:start] + text + blank.replace(b" ", b"", len(text)) + edited[end:]
    return None if edited == source else edited.decode()


def _edit(sign: Sign) -> tuple[int, int, bytes] | None:
    """The bytes that make a mark, and what takes their place. None for a test that is yet to be written."""
    node, member = sign.node, sign.node.parent
    if member is None or sign.text.endswith("todo"):
        return None
    if node.type == "call_expression":  # ctx.skip(), jest.retryTimes(2)
        return node.start_byte, node.end_byte, b"void 0"
    if member.type == "object":  # { retry: 2 }
        value = nodes.field(node, "value")
        return (value.start_byte, value.end_byte, b"0") if value else (node.end_byte, node.end_byte, b":0")
    if node.type == "identifier":  # xit, fdescribe
        return node.start_byte, node.start_byte + 1, b""
    whole = member.parent if member.parent and nodes.text(node) in ("skipIf", "runIf") else member
    return nodes.parts(member)[0].end_byte, whole.end_byte, b""
