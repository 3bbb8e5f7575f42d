"""Mutes inside `go test`. GOFLAGS=-exec makes Go start this file in place of each package's test program.

It runs the program. If only quarantined tests failed, it runs it again without them, and gives Go that exit code. So
whatever else can fail a package, such as its `TestMain`, still does. Go never caches a result under `-exec`.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gate.junit import go
from gate.junit.cases import Outcome

if TYPE_CHECKING:  # Go starts this file once a package, so it loads nothing of the lab.
    from gate.lab.shell import Step

_MARK = "\x16"
"""Under -test.v=test2json, it starts each line that is Go's own and not a test's."""
_FRAME = re.compile(rf"{_MARK}(?:=== (\w+) +|--- (\w+): )(\S*)(?: \(([\d.]+)s\))?")
_OUTCOMES: Mapping[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_SUMMARIES = (f"{_MARK}FAIL", "coverage: ", "testing: warning: no tests to run")
_FIRST_WITH_SKIP = 20
"""Go 1.20 brought -skip and the marks."""
_POLL_SECONDS = 0.05
_SOME_PACKAGES = "GATE_SOME_PACKAGES"
"""Is set if the user gave `go test` only some of the packages."""


def variables(folder: Path, command: Step) -> dict[str, str]:
    """What brings the hook into Go. Where it can, it puts the flag in a copy of the file that `go env -w` writes.

    A Makefile would take the variable GOFLAGS for its own: it would drop its `GOFLAGS ?= -tags=db`, for one.
    """
    program, (environ, words) = shutil.which("go"), command
    is_some = tuple(words[:2]) == ("go", "test") and ("./..." not in words or not os.path.isfile("go.mod"))
    choice = {_SOME_PACKAGES: "1" if is_some else ""}
    if environ.get("GOFLAGS") or not program:
        return {"GOFLAGS": f"{_own_flags(environ)} {_hook()}".strip(), **choice}
    stored = subprocess.run([program, "env", "GOENV"], capture_output=True, cwd=folder).stdout
    settings = _settings_in(os.fsdecode(stored).strip())
    flags = _own_flags({"GOFLAGS": settings.get("GOFLAGS", "")})
    lines = (f"{name}={value}\n" for name, value in (settings | {"GOFLAGS": f"{flags} {_hook()}"}).items())
    (folder / "go.env").write_bytes(os.fsencode("".join(lines)))
    return {"GOENV": str(folder / "go.env"), **choice}


def _hook() -> str:
    return f"""'-exec="{sys.executable}" "{__file__}"'"""


def _own_flags(environ: Mapping[str, str]) -> str:
    """The user's GOFLAGS, without the hook."""
    flags = environ.get("GOFLAGS") or _settings_in(environ.get("GOENV", "")).get("GOFLAGS", "")
    return flags.replace(_hook(), "").strip()


def _settings_in(file: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+)=(.*)", os.fsdecode(Path(file).read_bytes()))) if os.path.isfile(file) else {}


@dataclass(eq=False)
class _Test:
    """One run of one test. It has no outcome if its process died under it."""

    name: str
    outcome: Outcome | None = None
    seconds: float = 0
    printed: list[str] = field(default_factory=list)
    subtest_failed: bool = False

    @property
    def output(self) -> str:
        return "".join(self.printed)


class _Line(NamedTuple):
    text: str
    test: _Test | None


class _Run:
    """One run of a package's test program."""

    def __init__(self) -> None:
        self.code = 0
        self.tests: list[_Test] = []
        self.held: list[_Line] = []
        """The output that has not been shown, since it may yet be muted."""
        self._latest: dict[str, _Test] = {}
        self._current: _Test | None = None

    @property
    def failed(self) -> list[_Test]:
        return [test for test in self.tests if test.outcome == "failed"]

    @property
    def failed_by_its_tests(self) -> bool:
        """Not by a panic, an exit, or a race outside any test."""
        finished = any(line.text.rstrip() == f"{_MARK}FAIL" for line in self.held)
        raced = any("WARNING: DATA RACE" in line.text and not line.test for line in self.held)
        return self.code == 1 and finished and not raced

    def read(self, command: Sequence[str]) -> Iterator[_Line]:
        for text in self._output(command):
            if frame := _FRAME.match(text):
                self._follow(*frame.groups())
            elif text.startswith(_MARK):
                self._current = None
            elif self._current:
                self._current.printed.append(text)
            yield _Line(text, self._current)

    def _follow(self, step: str | None, result: str | None, name: str, seconds: str | None) -> None:
        if step == "RUN":
            self._latest[name] = _Test(name)
            self.tests.append(self._latest[name])
        self._current = test = self._latest.get(name)
        if test and result:
            test.outcome, test.seconds = _OUTCOMES.get(result), float(seconds or 0)
        for parent in map(self._latest.get, go.parents_of(name)) if result == "FAIL" else ():
            if parent and not parent.outcome:
                parent.subtest_failed = True

    def _output(self, command: Sequence[str]) -> Iterator[str]:
        """It goes through a file, since a server that a test leaves running would hold a pipe open."""
        with tempfile.NamedTemporaryFile("ab") as sink, open(sink.name, "rb", opener=_shared) as source:
            child = subprocess.Popen(command, stdout=sink, stderr=sink)
            signal.signal(signal.SIGINT, lambda *_: None)  # The terminal sends it to the program too.
            for ending in (signal.SIGTERM, getattr(signal, "SIGQUIT", signal.SIGTERM)):
                signal.signal(ending, lambda number, _: child.send_signal(number))
            rest = b""
            while child.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
                *lines, rest = re.split(rb"\n|(?<=[^\n])(?=\x16)", rest + source.read())
                yield from (line.decode(errors="surrogateescape") + "\n" for line in lines)
        if rest:
            yield rest.decode(errors="surrogateescape") + "\n"
        self.code = child.returncode if child.returncode >= 0 else 128 - child.returncode


def _shared(path: str, flags: int) -> int:
    """Windows lets a temporary file be opened again only as a temporary one."""
    return os.open(path, flags | getattr(os, "O_TEMPORARY", 0))


class _Package:
    """The runs of the package in the working folder. `launcher` is the user's own `-exec`, if there is one."""

    def __init__(self, folder: Path, launcher: Sequence[str], program: str, arguments: Sequence[str]) -> None:
        self._folder, self._program, self._arguments = folder, [*launcher, program], arguments
        self._flags = _test_flags(arguments)
        self._files = go.declaring_files(Path.cwd(), Path(program))
        self._runs: list[_Run] = []
        self._muted: set[str] = set()

    def test(self) -> int:
        """Run the tests, show their output, and give the exit code."""
        run = self._run({})
        while run.failed_by_its_tests and self._mute(run.failed):
            run = self._run(self._rerun_flags())
        others = (test for each in self._runs for test in each.failed if test.name not in self._muted)
        if self._muted and not run.code and not any(map(self._failed_by_itself, others)):
            self._show_muted()
            return 0
        for line in (line for each in self._runs for line in each.held):
            self._show(line)
        return run.code or self._runs[0].code

    def _run(self, flags: Mapping[str, str]) -> _Run:
        flags = {"v": "test2json", **flags}
        kept = [each for each in self._arguments if not _test_flags([each]).keys() & flags.keys()]
        self._runs.append(run := _Run())
        for line in run.read([*self._program, *(f"-test.{name}={value}" for name, value in flags.items()), *kept]):
            if seed := re.fullmatch(r"-test\.shuffle (-?\d+)\n", line.text):
                self._flags["shuffle"] = seed[1]
            if self._muted or run.held or line.text.startswith(f"{_MARK}--- FAIL"):
                run.held.append(line)
            else:
                self._show(line)
        return run

    def _rerun_flags(self) -> dict[str, str]:
        # Go heeds the first alternative that fits, so a parent has to come before its subtests.
        skipped = [*map(go.pattern_for, sorted(self._muted)), self._flags.get("skip", "")]
        return {"skip": "|".join(filter(None, skipped)), "shuffle": self._flags.get("shuffle", "off")}

    def _mute(self, failed: Sequence[_Test]) -> bool:
        """Mute those that are quarantined. True if that leaves only their parents, so that a rerun could pass."""
        asking = json.loads((self._folder / "ask.json").read_bytes())
        question = json.dumps([{"file": self._file(test), "name": test.name} for test in failed])
        answers = json.loads(subprocess.check_output(asking, input=question.encode()))
        listed = {test.name for test, is_listed in zip(failed, answers, strict=True) if is_listed}
        is_news = not listed <= self._muted
        self._muted |= listed
        return is_news and all(test.name in listed or test.subtest_failed for test in failed)

    def _failed_by_itself(self, test: _Test) -> bool:
        """Go prints `t.Error` as it prints `t.Log`. A parent's line is no failure if it also printed it and passed."""
        passes = (each for run in self._runs for each in run.tests if each.outcome == "passed")
        harmless = "".join(each.output for each in passes if each.name == test.name)
        suspects = go.places_in(test.output) - go.places_in(harmless)
        return not test.subtest_failed or not all(go.is_a_log(place, Path.cwd()) for place in suspects)

    def _show_muted(self) -> None:
        """Show a muted test as skipped, and of a rerun only what is new: under -failfast, the later tests."""
        shown: set[str] = set()
        for run in self._runs:
            for text, test in run.held:
                if not test:
                    if not text.startswith(_SUMMARIES) or (run is self._runs[-1] and text.startswith("coverage: ")):
                        self._show(_Line(text, None))
                elif text.startswith(f"{_MARK}--- FAIL") and test.name in self._muted:
                    self._show(_Line(f"    {go.MUTED_NOTE}\n", test))
                    self._show(_Line(text.replace("FAIL", "SKIP", 1), test))
                elif text.startswith(f"{_MARK}--- FAIL"):
                    self._show(_Line(text.replace("FAIL", "PASS", 1), test))
                elif test.name not in shown or test.outcome == "failed":
                    self._show(_Line(text, test))
            shown |= {test.name for test in run.tests}

    def _show(self, line: _Line) -> None:
        """Print a line as the program would have, under the -v that the user gave."""
        text, test = line
        verbosity = self._flags.get("v", "false")
        if verbosity == "false" and test and text.startswith(f"{_MARK}--- FAIL"):
            text += "".join(each for each in test.printed if each.startswith("    "))
        elif verbosity == "false" and (_FRAME.match(text) or (test and text.startswith("    "))):
            return
        if verbosity != "test2json":
            text = "" if text.rstrip() == f"{_MARK}=== NAME" else text.removeprefix(_MARK)
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()

    def _file(self, test: _Test) -> str:
        # TestMain can make up tests that no file declares.
        return str(self._files.get(test.name.partition("/")[0]) or min(Path.cwd().glob("*_test.go")))

    def record(self, flags: str) -> None:
        """Write down each test. One that failed only by its subtests is left out, so that a flake counts once."""
        attempts: dict[str, list[_Test]] = defaultdict(list)
        earlier: set[str] = set()
        for run in self._runs:
            for test in run.tests:
                if self._failed_by_itself(test) if test.outcome in ("failed", None) else test.name not in earlier:
                    attempts[test.name].append(test)
            earlier |= {test.name for test in run.tests}
        lines: list[dict[str, object]] = [
            {
                "file": self._file(tests[0]),
                "name": name,
                "attempts": [test.outcome or "failed" for test in tests],
                "muted": name in self._muted,
                "message": next((go.message_in(test.output) for test in tests if test.outcome != "passed"), ""),
                "seconds": max(test.seconds for test in tests),
                "env": {"GOFLAGS": flags},
                "series": flags,
            }
            for name, tests in attempts.items()
        ]
        is_partial = self._flags.get("run") or self._flags.get("skip")
        lines.append({"partial": bool(is_partial), "by_folder": bool(os.environ.get(_SOME_PACKAGES))})
        when = f"{time.time_ns()}-"  # gotestsum's reruns are processes of their own, which have to be read in order.
        with tempfile.NamedTemporaryFile("w", dir=self._folder, prefix=when, suffix=".jsonl", delete=False) as file:
            file.writelines(json.dumps({"runner": "go", **line}) + "\n" for line in lines)


def _test_flags(arguments: Sequence[str]) -> dict[str, str]:
    found = (re.fullmatch(r"--?test\.(\w+)(?:=(.*))?", each, re.DOTALL) for each in arguments)
    return {flag[1]: "true" if flag[2] is None else flag[2] for flag in found if flag}


def _built_with(program: str) -> dict[str, str]:
    """What a program records of its build, such as `-tags` and `GOOS`. `minor` is 26 for Go 1.26."""
    said = subprocess.run(["go", "version", "-m", program], capture_output=True, text=True, errors="replace").stdout
    version = re.search(r"\bgo1\.(\d+)\S*.*\n", said.removeprefix(program))
    return dict(re.findall(r'(?m)^\tbuild\t([^=]+)="?(.*?)"?$', said)) | ({"minor": version[1]} if version else {})


def _launcher(flags: str, built: Mapping[str, str]) -> list[str]:
    """What Go would have started the program with: the user's `-exec`, or the like of `go_js_wasm_exec`."""
    if own := go.flag_in(flags, "exec"):
        return go.words_of(own)
    usual = shutil.which(f"go_{built.get('GOOS')}_{built.get('GOARCH')}_exec")
    return [usual] if usual else []


def main(program: str, *arguments: str) -> int:
    own_flags, given = _own_flags(os.environ), _test_flags(arguments)
    built = _built_with(program)
    launcher = _launcher(own_flags, built)
    runs_tests = "paniconexit0" in given and not any(map(given.get, ("list", "bench", "fuzz")))
    if not runs_tests or "GATE_RUN" not in os.environ or int(built.get("minor", _FIRST_WITH_SKIP)) < _FIRST_WITH_SKIP:
        command = [*launcher, program, *arguments]
        if sys.platform == "win32":
            return subprocess.call(command)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
        os.execvp(command[0], command)
    if os.environ.get("GOFLAGS"):
        os.environ["GOFLAGS"] = own_flags
    package = _Package(Path(os.environ.pop("GATE_RUN")), launcher, program, arguments)
    code = package.test()
    building = [f"{flag}={built[flag].replace(' ', ',')}" for flag in ("-tags", "-race") if flag in built]
    package.record(" ".join([own_flags, *building]).strip())
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
