"""The preset for `go test`: it lists and builds a package's tests, spells their command and reads their outcomes."""

from __future__ import annotations

import json
import os
import posixpath
import re
import shutil
import subprocess
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gate.errors import GateError
from gate.evidence.failure import Failure, Place
from gate.junit.go import flag_in, pattern_for
from gate.lab.budget import TookTooLong
from gate.lab.conditions.startup import MapOrder, Processors, RaceDetector, Repeats, Shuffle
from gate.lab.project import Project
from gate.lab.runners.runner import Abilities, CannotRun, Ended, Preset, ProcessJob, Site, silencing_marks, varying
from gate.lab.shell import Step
from gate.lab.trial import FAILURES, Collection, Run
from gate.languages.catalog import GO, is_go_test
from gate.languages.mutants import normalized
from gate.languages.trees import nodes
from gate.languages.trees.mutants import replaced
from gate.languages.trees.nodes import field, parts, text
from gate.testid import file_of

_UNDOING = {"shuffle": "-shuffle=off", "failfast": "-failfast=false", "skip": "-skip="}
"""For the flags that `GOFLAGS` may hold, and that would change which tests a trial runs, or their order."""
_BLOCK = re.compile(r"^(.+)/([^/]+\.go):(\d+)\.(\d+),(\d+)\.\d+ \d+ (\d+)$", re.MULTILINE)
_MOST_ERROR = 2000
_MOST_KEPT = 1 << 29
"""The bytes of test programs that one copy keeps."""
_CACHES = ("GOCACHE", "GOMODCACHE", "GOPATH")
_KINDS = ("Test", "Fuzz", "Exam")
"""The order in which Go runs a package's tests, by the start of their names."""
_DRAWN = "func maps_rand() uint64 {\n"
_PINNED = """\
	if environ() != nil {
		if order := gogetenv("GATE_LAB_MAP_ORDER"); order != "" {
			return uint64(order[0] - '0')
		}
	}
"""
_EDITS = {"rand.go": (_DRAWN, _DRAWN + _PINNED), "alg.go": ("bootstrapRand()", "uint64(i+1) * 0x9e3779b97f4a7c15")}
"""The first decides where a walk starts. The second is the key of the hashes, by which a large map is laid out."""
_FRAMING = re.compile(r"\s*(?:=== [A-Z]+ |--- (?:PASS|FAIL|SKIP): )")
_LOGGED = re.compile(r"^( +)(\S+\.go):(\d+): ?(.*(?:\n\1[ \t].*)*)", re.MULTILINE)
_FATAL = re.compile(r"^(panic|fatal error): .*?(?= \[recovered.*|$)", re.MULTILINE)
_RACE = "race detected during execution of test"
_MOST_DETAIL, _MOST_MESSAGE = 4000, 300


class Go(Preset):
    name = "go test"
    can = Abilities(varying(Shuffle, Processors, RaceDetector, Repeats, MapOrder), trace=True, repeat=True, mix=True)

    def __init__(self, project: Project) -> None:
        if not shutil.which("go"):
            raise GateError(
                "this command runs your Go tests, and `go` is not on the PATH",
                "install it, for example with `apt install golang-go` or `brew install go`",
            )
        self._start = project.folder
        self._packages: dict[str, Package] = {}
        self._imports: dict[str, dict[str, str]] = {}
        self._at_start: dict[str, Counter[tuple[str, ...]]] = {}
        self._running: dict[Path, tuple[str, Step]] = {}
        """By copy: the folder of the package that was last run there, and how."""

    @cached_property
    def caches(self) -> tuple[str, ...]:
        """A new build cache would take a minute to fill."""
        folder = os.fsdecode(subprocess.run(["go", "env", "GOCACHE"], capture_output=True, cwd="/").stdout).strip()
        if os.path.isabs(folder):
            os.makedirs(folder, exist_ok=True)
        return (folder,)

    def group(self, file: str) -> str:
        return posixpath.dirname(file) or "."

    def collect(self, site: Site, paths: tuple[str, ...]) -> Collection:
        """Only the package of a named file is compiled. Compiling them all would take minutes in a large module."""
        files = [path for path in paths if GO.owns(path)]
        packages = {folder: self._package(site, folder) for folder in map(posixpath.dirname, files)}
        errors = {path: error for path in files if (error := self._error(site, path))}
        trees = [path.rstrip("/") for path in paths or (self._start,) if path not in files]
        whole = listed(site, [f"{argument_for(each, self._start)}/..." for each in trees]) if trees else {}
        self._packages |= whole
        tests = [
            f"{path}::{name}"
            for folder, package in (packages | whole).items()
            for name, path in package.tests.items()
            if (folder in whole or path in files) and path not in errors
        ]
        excluded = [path for package in packages.values() for path in package.excluded if path in files]
        skipped = dict.fromkeys(excluded, "its build constraints leave it out; give any tags in GOFLAGS=-tags=...")
        found = tuple(dict.fromkeys(map(file_of, tests)))
        return Collection(tuple(tests), errors=errors, skipped=skipped, files=found)

    @staticmethod
    def lifted(path: str, content: bytes, tests: Sequence[str]) -> str | None:
        """`t.Skip("flaky")` becomes `if false { t.Skip("flaky") }`, which leaves no variable or import unused."""
        source = normalized(content)
        lines = {mark.line for mark in silencing_marks(GO, path, GO.parser.outline(path, source), tests)}
        if not lines:
            return None
        root = nodes.parse("go", source)
        # A mark is a skip, or the call of a function of this file that skips.
        functions = parts(root, "function_declaration", "method_declaration")
        skipping = {"Skip", "Skipf", "SkipNow", *(text(field(each, "name")) for each in functions)}
        edits = []
        for node in nodes.walk(root):
            if node.type == "expression_statement" and nodes.line(node) in lines:
                callee = field(parts(node)[0], "function")
                if text(field(callee, "field") or callee) in skipping:
                    edits.append(replaced("statement", node, "if false { @ }"))
        # Of `run(func() { t.Skip() })` on one line, only the inner call is the mark.
        innermost = [each for each in edits if not any(each.start < other.start < each.end for other in edits)]
        for edit in reversed(innermost):
            source = source[: edit.start] + edit.text + source[edit.end :]
        return source.decode()

    def command(self, job: ProcessJob) -> Step:
        """Without `-count`, Go would answer from its cache."""
        given = os.environ.get("GOFLAGS", "")
        flags = [undoing for flag, undoing in _UNDOING.items() if flag_in(given, flag) is not None]
        if tags := flag_in(given, "tags"):  # So that the command works in a shell that lacks the variable.
            flags.append(f"-tags={tags}")
        if shuffle := job.conditions.get(Shuffle):
            flags.append(f"-shuffle={shuffle.shuffle}")
        if ((detector := job.conditions.get(RaceDetector)) and detector.race) or flag_in(given, "race") in ("", "true"):
            flags.append("-race")
        package = argument_for(posixpath.dirname(file_of(job.tests[0])), self._start)
        pattern = "|".join(dict.fromkeys(pattern_for(test.partition("::")[2]) for test in job.tests))
        return Step({}, ("go", "test", f"-count={job.times}", *flags, "-run", pattern, package))

    def watched(self, site: Site, step: Step, *, cover: bool) -> Step:
        """`go vet` is off: it is slow, and only a test's own checks may catch a mutant."""
        *command, package = step.argv
        folder = posixpath.normpath(f"/{self._start}{package}").lstrip("/")
        self._package(site, folder)
        building = ["-race"] if "-race" in command else []
        if MapOrder(0).variables.keys() <= step.variables.keys():
            building.append(f"-overlay={_pinned_maps(site)}")
        if cover:
            if folder not in self._imports:
                self._imports[folder] = imported_by(site, package)
            building += ["-covermode=atomic", f"-coverpkg={','.join(self._imports[folder])}"]
        binary = _binary(site, folder, building)
        if not binary.exists():  # A build takes far longer than a quick test, and would be taken for a hang.
            _build_first(site, binary, building, package)
        watching = ["-json", *_output(binary), *building]
        watching += [f"-coverprofile={site.scratch / 'cover'}"] if cover else []
        step = offline(step._replace(argv=(*command, *watching, package)))
        self._running[site.tree] = folder, step
        return step

    def outcomes(self, site: Site, ended: Ended) -> list[Run]:
        runs = runs_in(ended.stdout, ended.code, self._packages[self._running[site.tree][0]].tests)
        if not runs and (refusal := re.search(r"ThreadSanitizer: [^\\\n\"]*", ended.stdout + ended.stderr)):
            raise CannotRun(f"-race does not run here: {refusal[0]}")
        return runs

    def lines(self, site: Site) -> Mapping[str, set[int]]:
        """What `init` and `TestMain` execute is taken off, by a run of no test. A run that panics has no lines."""
        folder, step = self._running[site.tree]
        counts = _counts(site)
        if counts and folder not in self._at_start:
            site.run(step._replace(argv=(*step.argv[:-1], "-run", "^$", step.argv[-1])))
            self._at_start[folder] = _counts(site)
        found: dict[str, set[int]] = {}
        # A file of constants has no block, and is loaded all the same.
        for home in self._imports[folder].values():
            found |= {posixpath.join(home, each.name): set() for each in (site.tree / home).glob("*.go")}
        for package, name, first, _, last in counts - self._at_start.get(folder, Counter()):
            if package in self._imports[folder]:
                path = posixpath.join(self._imports[folder][package], name)
                found.setdefault(path, set()).update(range(int(first), int(last) + 1))
        return found

    def _package(self, site: Site, folder: str) -> Package:
        if folder not in self._packages:
            found = listed(site, [argument_for(folder, self._start)])
            self._packages[folder] = found.get(folder, Package({}, (), "go finds no package there"))
        return self._packages[folder]

    def _error(self, site: Site, file: str) -> str:
        """Why a file's package does not build. A build that succeeds saves the first trial its time."""
        folder = posixpath.dirname(file)
        package, binary = self._packages[folder], _binary(site, folder, [])
        if file in package.excluded or binary.exists():
            return ""
        ended = _build(site, binary, argument_for(folder, self._start))
        if not ended.code:
            return ""
        error = (ended.stderr.strip() or package.error or ended.stdout)[:_MOST_ERROR]
        return error + "\nThe gate downloads nothing: run `go mod download`." if "GOPROXY=off" in error else error


def _build_first(site: Site, binary: Path, flags: Sequence[str], package: str) -> None:
    """Raises CannotRun if it fails under a flag that compiles the standard library again. If not, the step says why."""
    if not (whole := next((flag.partition("=")[0] for flag in flags if flag.startswith(("-race", "-overlay"))), "")):
        _build(site, binary, *flags, package)
        return
    try:
        ended = _build(site, binary, *flags, package)
    except TookTooLong:
        raise CannotRun(f"the first build with {whole} takes too long; try again, or raise --timeout") from None
    if ended.code:
        why = next((line for line in ended.stderr.splitlines() if not line.startswith("#")), "")
        raise CannotRun(f"{whole} does not build here: {why}")


def _binary(site: Site, folder: str, flags: Sequence[str]) -> Path:
    """Go links a test program for every run, unless it finds one that is up to date where `-o` points."""
    return site.cache / f"{zlib.crc32(ascii((folder, site.edits, *flags)).encode()):x}.test.exe"


def _output(binary: Path) -> list[str]:
    """A plain `go test` leaves out what only a debugger needs, and with `-o` it has to be told to."""
    stripped = ["-ldflags=-w"] if flag_in(os.environ.get("GOFLAGS", ""), "ldflags") is None else []
    return ["-vet=off", "-o", str(binary), *stripped]


def _counts(site: Site) -> Counter[tuple[str, ...]]:
    """How often the last run executed each block of code."""
    profile, found = site.scratch / "cover", Counter[tuple[str, ...]]()
    for *block, times in _BLOCK.findall(profile.read_text("utf-8", "replace") if profile.is_file() else ""):
        found[tuple(block)] += int(times)
    return +found


class Package(NamedTuple):
    """What `go list` says of a package. `tests` has the file of each top-level test, in the order that they run."""

    tests: Mapping[str, str]
    excluded: Sequence[str]
    """The test files that build constraints leave out."""
    error: str


def offline(step: Step) -> Step:
    """The same `go` command, kept from downloading a module or a toolchain. `GONOPROXY` would exempt private modules.

    The caches stay the user's own, and so warm, even where they lie in the tree.
    """
    caches = {name: os.environ[name] for name in _CACHES if name in os.environ}
    return step._replace(variables={**step.variables, **caches, "GOPROXY": "off", "GONOPROXY": "none"})


def _build(site: Site, binary: Path, *arguments: str) -> Ended:
    room = _MOST_KEPT
    for kept in sorted(site.cache.glob("*.test.exe"), key=os.path.getmtime, reverse=True):
        if (room := room - kept.stat().st_size) < 0:
            kept.unlink()
    return site.run(offline(Step({}, ("go", "test", "-c", *_output(binary), *arguments))))


def argument_for(folder: str, start: str) -> str:
    """A package's folder, as `go` takes it when started in `start`."""
    path = posixpath.relpath(f"/{folder}", f"/{start}")
    return path if path.partition("/")[0] in (".", "..") else f"./{path}"


def listed(site: Site, patterns: Sequence[str]) -> dict[str, Package]:
    """The packages that match some patterns, such as `./...`, by folder. Nothing is compiled."""
    found = {}
    for folder, each in _in_copy(site, *patterns):
        files, ignored = [*each.get("TestGoFiles", ()), *each.get("XTestGoFiles", ())], each.get("IgnoredGoFiles", ())
        paths = [posixpath.join(folder, name) for name in files]
        tests = [(name, path) for path in paths for name in _declared(path, (site.tree / path).read_bytes())]
        tests.sort(key=lambda test: _KINDS.index(test[0][:4]))
        excluded = [posixpath.join(folder, name) for name in ignored if is_go_test(name)]
        found[folder] = Package(dict(tests), excluded, each.get("Error", {}).get("Err", ""))
    return found


def imported_by(site: Site, argument: str) -> dict[str, str]:
    """The folders of the project's own packages that a package's tests are built from, by import path."""
    return {
        each["ImportPath"].partition(" ")[0]: folder
        for folder, each in _in_copy(site, "-deps", "-test", argument)
        if "vendor" not in folder.split("/") and not each["ImportPath"].partition(" ")[0].endswith((".test", "_test"))
    }


def _in_copy(site: Site, *arguments: str) -> Iterator[tuple[str, dict[str, Any]]]:
    ended = site.run(offline(Step({}, ("go", "list", "-e", "-json", *arguments))))
    if ended.code:
        raise GateError(
            f"`go list` failed in a copy of the tree:\n{ended.complaint}",
            "the gate downloads nothing, so run `go mod download` first; all local modules must be in the repository",
        )
    decoder, rest = json.JSONDecoder(), ended.stdout.strip()
    at = 0
    while at < len(rest):
        package, at = decoder.raw_decode(rest, rest.index("{", at))
        if "Dir" in package and Path(package["Dir"]).is_relative_to(site.tree):
            yield "/".join(Path(package["Dir"]).relative_to(site.tree).parts), package
        elif "Dir" not in package and package["ImportPath"] in arguments:
            raise GateError(f"go finds no package there: {package['Error']['Err']}", "check the test's go.mod")


def _declared(path: str, content: bytes) -> list[str]:
    """The names of a file's top-level tests. The methods of a suite are subtests of whatever runs the suite."""
    tests = GO.parser.outline(path, content).tests.values()
    return [test.names[0] for test in tests if test.node.type == "function_declaration"]


def _pinned_maps(site: Site) -> Path:
    """The file for `go test -overlay` that holds the order of maps still, by changing two files of Go's runtime.

    Go has no setting for it. `select`, the scheduler and `math/rand` stay as random as ever. The first such build
    compiles the standard library again, and Go's build cache keeps that.
    """
    if not (file := site.cache / "maps.json").exists():
        runtime = Path(site.run(Step({"GOPROXY": "off"}, ("go", "env", "GOROOT"))).stdout.strip(), "src", "runtime")
        for name, (old, new) in _EDITS.items():
            if old not in (text := (runtime / name).read_text("utf-8") if (runtime / name).is_file() else ""):
                raise CannotRun("the gate cannot set the order of maps in this Go's runtime")
            (site.cache / name).write_text(text.replace(old, new), "utf-8")
        file.write_text(json.dumps({"Replace": {str(runtime / name): str(site.cache / name) for name in _EDITS}}))
    return file


class _Test:
    """One run of one test. `state` is Go's last word on it: run, pause, cont, pass, fail or skip."""

    def __init__(self, name: str, parent: _Test | None) -> None:
        self.name, self.parent, self.state = name, parent, "run"
        self.printed: list[str] = []


def runs_in(stdout: str, code: int, files: Mapping[str, str]) -> list[Run]:
    """`files` has the file of each top-level test. The tests that a panic kept from starting are left out."""
    tests: list[_Test] = []
    latest: dict[str, _Test] = {}
    failed_last: list[_Test] = []
    everything: list[str] = []
    outside: list[str] = []
    for event in _events(stdout):
        name, action = event.get("Test", ""), event.get("Action")
        if action == "run":
            parents = (latest.get(name[:at]) for at in reversed(range(len(name))) if name[at] == "/")
            parent = next((each for each in parents if each and each.state in ("run", "cont")), None)
            tests.append(test := _Test(name, parent))
            latest[name], failed_last = test, []
        elif action == "output" and not _FRAMING.match(event["Output"]):
            everything.append(event["Output"])
            (latest[name].printed if name in latest else outside).append(event["Output"])
        elif action in ("pause", "cont", "pass", "fail", "skip") and name in latest:
            test = latest[name]
            # A panic fails its test and then each parent, with nothing in between.
            in_a_row = bool(failed_last) and failed_last[-1].parent is test
            test.state, failed_last = action, [*(failed_last if in_a_row else ()), test] if action == "fail" else []

    victims = [test for test in tests if test.state in ("run", "cont")]
    if code and not victims and not {"PASS\n", "FAIL\n"} & set(outside):
        victims = failed_last
    output, found = "".join(everything), list[Run]()
    inner: dict[_Test | None, list[Run]] = defaultdict(list)
    for test in reversed(tests):  # A parent's outcome depends on its subtests'.
        if (file := files.get(test.name.partition("/")[0])) and test.state != "pause":
            found.append(_died(test, file, output) if test in victims else _ended(test, file, inner[test][::-1]))
            inner[test.parent].append(found[-1])
    found.reverse()
    if code and found and not any(run.outcome in FAILURES for run in found):
        # A leak check in TestMain, say. Nothing tells which test is at fault, but this is no pass.
        said = "".join(line for line in outside if not re.match(r"PASS\n|FAIL\b|coverage: |-test\.shuffle", line))
        message = _one_line(f"its package failed after the tests had passed: {said or f'exit code {code}'}")
        return [
            Run(run.test, "error", message, said[-_MOST_DETAIL:]) if run.outcome == "passed" else run for run in found
        ]
    return found


def _events(stdout: str) -> list[dict[str, str]]:
    found = []
    for line in stdout.split("\n"):
        with suppress(ValueError):  # Before Go 1.24, a failed build is reported as plain text.
            if isinstance(event := json.loads(line), dict):
                found.append(event)
    return found


def _ended(test: _Test, file: str, subtests: list[Run]) -> Run:
    """Go prints a failed check as it prints a log line, so the last line that the test logged stands for it."""
    name, printed = f"{file}::{test.name}", "".join(test.printed)
    if test.state == "pass":
        return Run(name, "passed")
    logged, detail = _LOGGED.findall(printed), printed[-_MOST_DETAIL:]
    own = [each for each in logged if posixpath.basename(each[1]) == posixpath.basename(file)]
    said = (own or logged)[-1][3] if logged else printed
    if test.state == "skip":
        return Run(name, "skipped", _one_line(said))
    if failures := [run for run in subtests if run.outcome in FAILURES]:
        return min(failures, key=lambda run: run.outcome != "assertion")._replace(test=name)
    if _RACE in printed:
        return Run(name, "error", _RACE, detail, identity=Failure("data race"))
    message = _one_line(re.sub(r"(?s)^\s*Error Trace:.*?\sError:|\sTest: +\t\S+", "", said))  # testify's form
    place = Place(file, int(own[-1][2])) if own else None
    return Run(name, "assertion", message or "it failed, and logged nothing", detail, identity=Failure("", place))


def _died(test: _Test, file: str, output: str) -> Run:
    name, fatal = f"{file}::{test.name}", list(_FATAL.finditer(output))
    if not fatal:
        return Run(name, "crash", "its process ended before it did", output[-_MOST_DETAIL:], identity=Failure("exit"))
    trace = output[fatal[-1].start() :]
    if trace.startswith("panic: test timed out"):
        return Run(name, "hang", fatal[-1][0], trace[:_MOST_DETAIL])
    frame = re.search(rf"^\t.*/{re.escape(posixpath.basename(file))}:(\d+)", trace, re.MULTILINE)
    identity = Failure(fatal[-1][1], Place(file, int(frame[1])) if frame else None)
    return Run(name, "crash", _one_line(fatal[-1][0]), trace[:_MOST_DETAIL], identity=identity)


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_MOST_MESSAGE]
