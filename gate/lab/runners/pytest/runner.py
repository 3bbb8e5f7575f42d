"""pytest as a runner. A trial is a fork of a process that has collected, wherever that gives the same answer."""

from __future__ import annotations

import os
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from gate import visitor
from gate.errors import GateError
from gate.lab.budget import Budget, Limits, OutOfTime, TookTooLong
from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.startup import HashSeed, RandomSeed, fixed_hash_seed
from gate.lab.python import REMEDY, Python, can_import
from gate.lab.runners.pytest.messages import (
    STOP_FILE,
    Began,
    Collect,
    Exited,
    Forked,
    Go,
    LeftChanged,
    Message,
    Phase,
    Preload,
    Wrote,
    decode,
    encode,
)
from gate.lab.runners.runner import TRIPPED, Abilities, Collections, Family, Harness, Runner
from gate.lab.shell import Step, as_path
from gate.lab.trial import Change, Collection, Ids, Result, Run, Seen, Trial, files_of
from gate.lab.workspace import processes
from gate.lab.workspace.copy import is_file
from gate.lab.workspace.pool import Lane, Workspaces
from gate.lab.workspace.processes import kill_strays
from gate.languages.catalog import PYTHON
from gate.ledger import disk
from gate.secrets import MARK, mask_id
from gate.selection.settings import PYTEST_FILES
from gate.testid import file_of, function_of

_PIN = "gate.lab.pin"
_MOST_FILES = 200
_READ_UNASKED = (*PYTEST_FILES, "pytest.py", "sitecustomize.py", "usercustomize.py", "entry_points.txt")

PYTEST = Family(
    names=("pytest",),
    language=PYTHON,
    harness=Harness("|".join(map(re.escape, _READ_UNASKED)), helper=rb"(?m)^((import|from) _?pytest\b|def pytest_)"),
    hook=lambda folder, command: visitor.variables(command.variables),
    tripwire=lambda content: b"raise RuntimeError(%s)\n" % TRIPPED,
)
MAIN = "gate.lab.runners.pytest.child.main"
SECONDS_TO_FINISH = 2.0
"""For a test that is running when the budget ends, and for the threads that a test leaves."""
SECONDS_TO_TEAR_DOWN = 10.0
"""The least, however short the timeout is."""
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_READS = 0.002
"""A test sends four messages. Waking the gate for each would take a third of a quick test's time."""
_MOST_READ = 20_000


class PytestRunner(Runner):
    name = "pytest"
    can = Abilities(lambda kind: not kind.is_outside, watch=True, run_cheaply=True, trace=True, repeat=True)

    def __init__(self, workspaces: Workspaces, lift: Sequence[str]) -> None:
        self._python = workspaces.python
        self._python.require_pytest()
        if "GATE_LAB_TRACE" in os.environ and not can_import(self._python, "opentelemetry.sdk"):
            raise GateError("guards across services need OpenTelemetry", "install opentelemetry-sdk beside the tests")
        self.forks = True
        self._workspaces, self._lift = workspaces, tuple(lift)
        self._workers: dict[object, Worker] = {}
        self._libraries: Ids = ()

    def usual(self, seed: int) -> Conditions:
        return Conditions((fixed_hash_seed() or HashSeed(seed % 2**32), RandomSeed(seed % 2**32)))

    def prepare(self, paths: Ids | None, usual: Conditions) -> None:
        """Start a pytest. It waits short of the project's code, since two collections must not overlap."""
        worker = self._worker(paths, 0, usual)
        if paths is None:
            worker.warm().send(Preload(self._libraries))
        elif worker.collected is None:  # If not, a new one would pass for a pytest that has collected, and can fork.
            worker.warm()

    def collect(self, paths: Ids, usual: Conditions, limits: Limits) -> Collection:
        found = self._worker(paths, 0, usual).collection(limits)
        self._libraries = found.libraries
        lacks = {file: lack for file, error in found.errors.items() if (lack := lack_in(error, self._python))}
        return found._replace(errors={**found.errors, **{file: f"{lack}; {REMEDY}" for file, lack in lacks.items()}})

    def why_not(self, trial: Trial) -> str | None:
        if trial.halt and not (hasattr(os, "fork") and (self.forks or sys.platform != "darwin")):
            return "this system cannot halt threads"
        for library in filter(None, (each.library for each in trial.conditions)):
            if not self._python.is_own and not can_import(self._python, library):
                return f"the gate's {library} is built for another Python; install it beside the tests"
        reasons = (super().why_not(trial), *(each.why_not_here() for each in trial.conditions))
        return next(filter(None, reasons), None)

    def run(self, trial: Trial, usual: Conditions, lane: int, limits: Limits) -> Result:
        if self.forks and not trial.fresh and trial.conditions.at_start == usual.at_start:
            worker = self._worker(trial.collect, lane, usual)
            worker.collection(limits)
            if worker.forks:
                return worker.run(trial, limits)
        return self._worker(None, lane, usual).run(trial, limits)

    def commands(
        self, trial: Trial, essential: Conditions, culprits: Sequence[str], collections: Collections
    ) -> Iterator[list[Step]]:
        """A plain pytest where that can set the conditions, and then one with `-p gate.lab.pin`."""
        project, python = self._workspaces.project, self._python
        subject, own = trial.subjects[-1], (file_of(trial.subjects[-1]),)
        found, imported = collections(own), [file for file in trial.collect if file in culprits]

        def steps(variables: Mapping[str, str], flags: Sequence[str], last: Sequence[str], *files: str) -> list[Step]:
            """`last` are the flags that only the subject's own process gets."""

            def one(flags: Sequence[str], *ids: str) -> Step:
                # pytest knows no masked id, and a command must not spell out a secret.
                ids = tuple(dict.fromkeys(function_of(id) if MARK in mask_id(id) else id for id in ids))
                needed, start = python.with_gate("pytest") if _PIN in flags else Step({}, ("", "-m", "pytest"))
                paths = (as_path(project.for_runner(id)) for id in ids)
                return Step({**needed, **variables}, [python.typed, *start[1:], *flags, *paths])

            if trial.isolate:
                return [one(flags, *trial.before), one([*flags, *last], subject)]
            return [one([*flags, *last], *files, *trial.before, subject)]

        has_suspects = bool(trial.collect == own or trial.before or imported)
        needs_plugin = trial.times > 1 or any(each.as_flags() for each in essential)
        if has_suspects and not (needs_plugin or found.lifted or (found.reorders and trial.before)):
            has_ledger = disk.nearest((project.root / own[0]).parent)
            neutral = [flag for flag in found.flags if has_ledger or flag != "--no-quarantine"]
            deselected = [f"--deselect={project.for_runner(file)}" for file in imported]
            yield steps(essential.variables, neutral, deselected, *imported)
        pins = ["-p", _PIN, *(flag for each in trial.conditions for flag in each.as_flags())]
        times = [f"--pin-times={trial.times}"] if trial.times > 1 else []
        if has_suspects:
            yield steps(trial.conditions.variables, pins, times, *imported)
        if trial.collect != own and not trial.isolate:  # The order of the imports may matter.
            yield steps(trial.conditions.variables, pins, times, *(trial.collect or collections(()).files))

    def prepare_command(self, steps: Sequence[Step], subjects: Sequence[str]) -> None:
        if self._libraries:  # There are none if the project has a plugin of its own, which would not wait.
            self._worker(None, 0, Conditions()).ready(steps, subjects)

    def run_command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        return self._worker(None, 0, Conditions()).command(steps, tries, subjects, limits)

    def close(self, limits: Limits) -> None:
        for worker in self._workers.values():
            worker.end_input()
        for worker in self._workers.values():
            worker.close(limits)

    def _worker(self, paths: Ids | None, lane: int, usual: Conditions) -> Worker:
        """The worker that has collected these paths. With None, the one for trials that collect for themselves."""
        key = lane if paths is None else (paths, lane, usual.at_start)
        if key not in self._workers:
            self._workers[key] = Worker(self._workspaces, paths, self._lift, usual, self.forks)
        return self._workers[key]


class Worker(Lane):
    """A copy of the tree, and the pytest that runs trials in it. That collects `paths`, and forks for each trial.

    With no `paths`, each trial has a new pytest. If `may_fork`, one under the `usual` conditions is a fork of a process
    that has only imported pytest.
    """

    def __init__(self, workspaces: Workspaces, paths: Ids | None, lift: Ids, usual: Conditions, may_fork: bool) -> None:
        super().__init__(workspaces)
        self._paths, self._lift, self._usual = paths, lift, usual
        self._may_fork = may_fork and hasattr(os, "fork")
        self._standing: PytestProcess | None = None
        self.collected: Collection | None = None
        self._layout = self.pristine
        self._ready: tuple[object, PytestProcess] | None = None

    def warm(self) -> PytestProcess:
        """The standing process, which is started if need be. It has run none of the project's code yet."""
        if not (self._standing and self._standing.alive):
            self._standing = PytestProcess(self, self._usual.at_start.variables)
            if self._paths is not None:
                self._standing.send(Collect(self._paths, self._lift, self._usual))
        return self._standing

    def collection(self, limits: Limits) -> Collection:
        if self.collected is None:
            if self.workspaces.confined or not (self._standing and self._standing.alive):
                self.reset()
            server = self.warm()
            server.send(Go())
            self.collected = server.collection(limits)
            self.workspaces.confined |= self.collected.unskipped
            self._layout = self.capture()
            if not self.collected.forks:  # Its threads and children must not run beside the trials.
                self.close(limits)
        return self.collected

    @property
    def forks(self) -> bool:
        return bool(self.collected and self._standing and self._standing.alive)

    def run(self, trial: Trial, limits: Limits) -> Result:
        self._drop_ready()
        self.reset(trial, self._layout)  # A fork needs the mutant's file too, for what imports it later.
        if not trial.isolate:
            return self._tidied(self._once(trial, limits), trial)
        first = self._once(trial._replace(subjects=(), collect=files_of(trial.before) or trial.collect), limits)
        if first.lost_to:
            return self._tidied(first, trial)
        second = self._once(trial._replace(before=(), collect=files_of(trial.subjects)), limits)
        seen = second.seen._replace(unstable=first.seen.unstable, spawned=True)
        return self._tidied(second._replace(seen=seen), trial)

    def ready(self, steps: Sequence[Step], subjects: Sequence[str]) -> PytestProcess:
        """The first process of a command, in a clean copy. It is started if need be, and waits for `Go`."""
        if not (self._ready and self._ready[0] == (steps, subjects)):
            self._drop_ready()
            self.reset()
            self._ready = (steps, subjects), self._started(steps[0], subjects)
        return self._ready[1]

    def command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        """Run a command as a user would, until a subject fails."""
        first: PytestProcess | None = self.ready(steps, subjects)
        self._ready = None
        for _ in range(tries):
            for step in steps:
                result, first = (first or self._started(step, subjects)).finish(Go(), limits), None
            if result.failed is not False:
                break
        return self._tidied(result, None)

    def _started(self, step: Step, subjects: Sequence[str]) -> PytestProcess:
        """A step of a command, with a plugin that only watches, and tells how the subjects did."""
        plugins = f"{os.environ.get('PYTEST_PLUGINS', '')},gate.lab.runners.pytest.child.outcomes".lstrip(",")
        env = {**step.variables, "PYTEST_PLUGINS": plugins, "GATE_LAB_SUBJECTS": "\n".join(subjects)}
        argv = (*self.workspaces.python.with_gate("pytest").argv, *step.argv[3:])  # Three words start pytest.
        return PytestProcess(self, env, argv)

    def _drop_ready(self) -> None:
        if self._ready:
            self._ready[1].discard()
        self._ready = None

    def _once(self, trial: Trial, limits: Limits) -> Result:
        if self.collected and self._standing:
            self._standing.send(trial)
            return self._standing.result(limits)
        order = Collect(trial.collect, self._lift, trial.conditions, trial)
        if self._may_fork and trial.conditions.at_start == self._usual.at_start:
            spawner = self.warm()
            spawner.send(order._replace(in_fork=True))
            return spawner.result(limits, collects=True)
        return PytestProcess(self, trial.conditions.at_start.variables).finish(order, limits)

    def _changed_files(self) -> list[Change]:
        """The key of a folder ends in a slash."""
        tree = f"tree/{self.tree.name}/"
        changes = []
        for name in self.changes():
            if name.startswith(("tmp/pytest-of-", f"{tree}.git/")) or ".pytest_cache" in name:
                continue
            shown = name.removeprefix(tree) if name.startswith(tree) else f"$TMPDIR/{name[4:]}"
            key = f"{shown}/" if (self.home / name).is_dir() else shown
            changes.append(Change("file", f"the file {shown}", "is written or removed", key=key))
        return changes

    def _tidied(self, result: Result, trial: Trial | None) -> Result:
        if result.seen.spawned:
            kill_strays(self.home, [self._standing.process.pid] if self._standing else [])
        if trial and trial.observe and not trial.isolate:
            files = self._changed_files()[:_MOST_FILES]
            return result._replace(seen=result.seen._replace(changes=(*result.seen.changes, *files)))
        return result

    def end_input(self) -> None:
        if self._standing:
            self._standing.end_input()

    def close(self, limits: Limits) -> None:
        self._drop_ready()
        if self._standing:
            self._standing.close(limits)
        kill_strays(self.home)


def lack_in(error: str, python: Python) -> str | None:
    """One line in place of a traceback that ends in a missing module, as most do in the wrong environment."""
    found = re.search(r"No module named ('[\w.]+')\W*\Z", error)
    return f"{python.executable} has no module named {found[1]}" if found else None


class PytestProcess:
    """Starts a pytest, sends it orders, and holds it to its time limits.

    One that has to stop early is asked to, then interrupted as by Ctrl-C, and only then killed.
    """

    def __init__(self, lane: Lane, env: Mapping[str, str], argv: Sequence[str] = ()) -> None:
        self._lane, self._outside, self._interrupts = lane, lane.workspaces.outside, lane.workspaces.interrupts
        self._fork: int | None = None
        self._has_work = False
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        with open(lane.home / "log", "ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                argv or lane.workspaces.python.with_gate(MAIN).argv,
                cwd=lane.folder,
                env=lane.environment() | dict(env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                **processes.OWN_GROUP,
            )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self.process.stdout
        unfinished = b""
        with self.process.stdout as pipe:
            while arrived := os.read(pipe.fileno(), 1 << 20):
                *lines, unfinished = (unfinished + arrived).split(b"\n")
                for message in map(decode, lines):
                    if message is not None:
                        self._messages.put(message)
                time.sleep(_SECONDS_BETWEEN_READS)
        self.process.wait()
        self._messages.put(Exited())

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def send(self, message: Message) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # Its end shows in what we read.
            self.process.stdin.write(encode(message))
            self.process.stdin.flush()

    def end_input(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def collection(self, limits: Limits) -> Collection:
        """Wait until it has collected. It then goes on to wait for trials."""
        for message in self._listen(limits):
            if isinstance(message, Collection):
                return message
        raise self._not_collected(limits)

    def result(self, limits: Limits, *, collects: bool = False) -> Result:
        """Wait for a trial to end. A hang or a crash is put down to the test that was running."""
        runs: list[Run] = []
        current, seen = None, Seen()
        started = seconds = 0.0
        for message in self._listen(limits):
            if isinstance(message, Collection):
                collects = False
            elif isinstance(message, Began):
                current, started = message, time.monotonic()
            elif isinstance(message, Run) and not self._overran:
                if current and current.is_subject:
                    runs.append(message)
                    seconds = max(seconds, time.monotonic() - started)
                current = None
            elif isinstance(message, Seen):
                seen = message
        if collects:
            raise self._not_collected(limits)
        result = Result(tuple(runs), None, seconds, seen, self._printed())
        if current is None:
            return result
        if self._overran:
            allowed = limits.subject if current.is_subject else limits.test
            ended = Run(current.test, "hang", f"it did not finish in {allowed:.3g} s")
        else:
            ended = Run(current.test, "crash", "the process died")
        return result._replace(runs=(*runs, ended)) if current.is_subject else result._replace(lost_to=ended)

    def close(self, limits: Limits) -> None:
        """Let pytest end as it would after any run, so that what a conftest.py set up is taken down."""
        self.end_input()
        if not self._has_work:
            self.discard()
        elif self.alive:
            with suppress(OutOfTime):
                list(self._listen(limits._replace(budget=Budget()), "ending"))
        self.process.wait()

    def finish(self, order: Collect | Go, limits: Limits) -> Result:
        """Give it its one order, and wait until it has ended."""
        self.send(order)
        self.end_input()
        try:
            return self.result(limits, collects=isinstance(order, Collect))
        finally:
            self.close(limits)

    def discard(self) -> None:
        """End one that has run none of the project's code."""
        self.end_input()
        self.process.kill()
        self.process.wait()

    def _not_collected(self, limits: Limits) -> GateError:
        if self._overran:
            return TookTooLong(f"pytest did not finish collecting in {limits.collecting:g} s")
        log = self._printed()[-3000:]
        if lack := lack_in(log, self._lane.workspaces.python):
            return GateError(f"pytest could not collect the tests: {lack}", REMEDY)
        return GateError(f"pytest could not collect the tests:\n{log}", "make `python -m pytest` work here first")

    def _printed(self) -> str:
        """The end of what it has printed since we last asked."""
        with open(self._lane.home / "log", "rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - _MOST_READ))
            text, self._log_start = log.read().decode(errors="replace"), log.tell()
        return self._lane.shown(text)

    def _listen(self, limits: Limits, phase: str = "collecting") -> Iterator[Message]:
        """Messages until the process or its fork has ended. Raises OutOfTime then, if it was told to stop early."""
        self._has_work, stop_file = True, self._lane.home / STOP_FILE
        teardown = max(limits.teardown, SECONDS_TO_TEAR_DOWN)
        due = time.monotonic() + (teardown if phase == "ending" else limits.collecting)
        stopped_at: float | None = None
        interrupted = killed = self._overran = False
        while not isinstance(message := self._next(), Exited):
            now = time.monotonic()
            match message:
                case Forked(pid):
                    self._fork = pid
                case Wrote(test, path, inode):
                    self._outside.wrote(test, path, inode)
                case LeftChanged(test, path, exists):
                    self._outside.left_changed(test, path, exists)
                case Began(_, is_subject):
                    phase, due = "setup", now + (limits.subject if is_subject else limits.test)
                case Phase(name):
                    phase = name
                    if name != "call":
                        due = now + (SECONDS_TO_FINISH if name == "threads" else teardown)
            if message is not None:
                yield message
            if stopped_at is None and (limits.budget.is_spent or self._interrupts.asked):
                stopped_at = now
                stop_file.touch()
            # A fixture that is interrupted as it sets up or tears down never cleans up, so it keeps its whole limit.
            in_the_way = phase in ("collecting", "call") and stopped_at and now > stopped_at + SECONDS_TO_FINISH
            if not killed and (self._interrupts.insisted or (interrupted and now > due)):
                killed = True
                processes.kill(self._fork or self.process.pid)
            elif not interrupted and (now > due or in_the_way):
                interrupted, self._overran, due = True, now > due, now + teardown
                stop_file.touch()
                processes.interrupt(self._fork or self.process.pid)
        if self._fork and not self.alive:
            processes.kill(self._fork)
        self._fork = None
        stop_file.unlink(missing_ok=True)
        # A fixture may have parked a file of the user's in a temporary folder.
        if self._outside.newly_lost() or killed or phase in ("setup", "call", "teardown"):
            written = self._lane.written()
            self._outside.keep(self._lane.home, [name for name in written if is_file(written[name])])
        if stopped_at:
            raise OutOfTime

    def _next(self) -> Message | None:
        """None if nothing came for a moment. A process has exited even if a child of it holds the pipe open."""
        had_ended = not self.alive
        try:
            return self._messages.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return Exited() if had_ended else None
