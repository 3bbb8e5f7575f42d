"""Collects once, then runs each trial: in a fork of this process, or in this process if it is there for one."""

from __future__ import annotations

import atexit
import gc
import math
import os
import sys
import threading
import traceback
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import suppress
from time import perf_counter
from types import CodeType, FunctionType
from typing import IO, TYPE_CHECKING, Any

import pytest

from gate.lab.conditions.clock import Clock, time_machine
from gate.lab.conditions.frames import listen, loaded_modules
from gate.lab.runners.pytest.child.channel import (
    TREE,
    ForkPoint,
    halt_threads,
    has_children,
    is_told_to_stop,
    leave,
    local,
    tell,
    wait_for_go,
)
from gate.lab.runners.pytest.child.controls import Controls, id_of
from gate.lab.runners.pytest.child.effects import Claims, Programs, Writes
from gate.lab.runners.pytest.child.observing import Watcher
from gate.lab.runners.pytest.child.outcomes import Judge, Phases
from gate.lab.runners.pytest.child.state import Observer
from gate.lab.runners.pytest.child.unskip import inner_code
from gate.lab.runners.pytest.messages import Began, Collect, Phase, decode
from gate.lab.trial import Collection, Seen, Trial
from gate.secrets import mask
from gate.testid import covers, file_of, function_of

if TYPE_CHECKING:
    from gate.lab.runners.pytest.child.line_coverage import Tracer


class Collector:
    """The plugin that takes over pytest's loop: it reports what was collected, and then runs the gate's trials."""

    def __init__(self, order: Collect, orders: IO[bytes]) -> None:
        self._orders = orders
        self._trial = order.trial
        self._controls = Controls(TREE, order.lift, order.conditions)
        self._loop = TrialLoop(self._controls, self._trial)
        if self._controls.unskip.lifts_a_call or (self._trial and self._trial.confined):
            self._loop.writes.confine()
        self._errors: dict[str, str] = {}
        self._skipped: dict[str, str] = {}
        self._files: list[str] = []
        self._libraries: tuple[str, ...] = ()
        if not self._trial:
            listen(["open"], self._before_own_plugin)

    def _before_own_plugin(self, _: str, arguments: tuple[Any, ...]) -> None:
        """A plugin of the project's is imported before any conftest.py is."""
        if str(TREE) in (file := str(arguments[0])) and file.endswith((".py", ".pyc")):
            wait_for_go(self._orders)

    def pytest_addoption(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.register(self._controls)
        pluginmanager.register(Phases())

    @property
    def leaves_state(self) -> bool:
        """Whether anything outlasts this process: a write outside the copy, or what is left for the next process."""
        writes = self._loop.writes
        return writes.any or not writes.only_appends or bool(self._trial and not self._trial.subjects)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None, None, None]:
        """The project's own code starts here, and its objects are not frozen: a test may wait for one to be freed."""
        if not self._trial:
            self._libraries = _libraries()
            wait_for_go(self._orders)
        gc.freeze()
        gc.enable()
        yield

    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.maxfail = 0
        config.option.no_header = config.option.no_summary = True  # Nobody reads them, and they are slow to make.
        if not config.invocation_params.args:  # The tests under study may lie outside `testpaths`.
            asked = {config.invocation_params.dir / argument for argument in config.args}
            files = {TREE / file_of(test) for test in self._controls.lift}
            config.args += [str(file) for file in sorted(files) if asked.isdisjoint((file, *file.parents))]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        file = os.path.relpath(collector.path, TREE).replace(os.sep, "/")
        if report.failed:
            self._errors[file] = local(report.longreprtext[-3000:])
        elif report.skipped:
            self._skipped[file] = report.longrepr[2].removeprefix("Skipped: ")
        if isinstance(collector, pytest.File):
            self._files.append(file)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        selected = dict.fromkeys(id_of(item, TREE) for item in session.items)
        found = Collection(
            tests=tuple(selected),
            unselected=tuple(test for test in self._controls.items if test not in selected),
            errors=self._errors,
            skipped=self._skipped,
            flags=tuple(self._controls.flags),
            lifted=self._controls.unskip.lifted,
            unskipped=self._controls.unskip.unskipped,
            marked_elsewhere=tuple(self._controls.unskip.marked_elsewhere),
            forks=self._trial is None and self._can_fork(),
            libraries=self._libraries,
            reorders=self._controls.reorders,
            files=tuple(dict.fromkeys(self._files)),
        )
        self._controls.items |= {id_of(item, TREE): item for item in session.items}
        tell(found)
        if self._trial:
            self._loop.run(session, self._trial)
        else:
            self._serve(session)
        gc.freeze()  # pytest ends by collecting garbage, again and again.
        return True

    def _serve(self, session: pytest.Session) -> None:
        origin = ForkPoint(self._orders)
        for trial in map(decode, self._orders):
            assert isinstance(trial, Trial)
            self._loop.before_fork(trial)
            if not origin.fork():
                continue
            vars(session.config)["add_cleanup"] = atexit.register
            try:
                self._loop.run(session, trial)
            except BaseException:
                traceback.print_exc(file=sys.__stderr__)
            if self._loop.writes.has_displaced():
                return  # The end of pytest's session may be what puts it back.
            leave(properly=self._loop.writes.any or not trial.subjects)

    def _can_fork(self) -> bool:
        """Whether a fork of this process is as good as a new pytest.

        A fork would lack the threads that collecting left, and would share its connections and child processes. And
        what a conftest.py has changed outside the copy must be put back before another pytest starts.
        """
        # A plugin's own thread, such as pytest-rerunfailures has for xdist, is no part of the tests.
        targets = [getattr(thread, "_target", None) for thread in threading.enumerate()[1:]]
        threads = not all((getattr(each, "__module__", None) or "").startswith("pytest_") for each in targets)
        if not hasattr(os, "fork") or threads or self._loop.programs.connected:
            return False
        return not self._loop.writes.may_be_inherited and not has_children()


def _libraries() -> tuple[str, ...]:
    """What pytest's plugins have imported of the standard library and numpy. That takes half of pytest's start.

    Other packages are left out, since forks would agree on what one leaves to chance as it loads, as Faker does.
    There are none if the project has a plugin of its own, or gevent is loaded: those may have to come first.
    """
    modules = {name: vars(module) for name, module in loaded_modules().items()}
    is_own = any(str(members.get("__file__")).startswith(str(TREE)) for members in modules.values())
    if is_own or "gevent" in modules or "eventlet" in modules:
        return ()
    packages = {*sys.stdlib_module_names, "numpy"}
    return tuple(name for name in modules if name.partition(".")[0] in packages)


class TrialLoop:
    """Runs a trial's tests in order, and tells the gate how they did.

    `only` is the trial of a process that has just one, whose collection is observed or traced too.
    """

    def __init__(self, controls: Controls, only: Trial | None) -> None:
        self._controls = controls
        self.writes, self.programs, self.claims = Writes(), Programs(), Claims()
        self._watcher = Watcher() if only and only.observe else None
        self._patcher: CodePatcher | None = None
        self._tracer = _new_tracer() if only and only.cover else None

    def before_fork(self, trial: Trial) -> None:
        """Do once what every fork would otherwise do anew."""
        mask("")  # It compiles the patterns that a failure is masked by.
        if trial.conditions.get(Clock):
            time_machine()
        if trial.mutant and self._patcher is None:
            self._patcher = CodePatcher()

    def run(self, session: pytest.Session, trial: Trial) -> None:
        if trial.confined:
            self.writes.confine()
        if trial.mutant and self._patcher and not self._patcher.swap(*trial.mutant):
            return
        if trial.cover:
            self._tracer = self._tracer or _new_tracer()
        self.writes.begin_trial()
        self.programs.begin_trial()
        self._controls.apply(trial.conditions)
        observer = Observer(trial) if trial.observe or trial.stifle or trial.put_back else None
        seen = Seen()
        try:
            seen = self._run_tests(session, trial, observer)
        except (KeyboardInterrupt, pytest.exit.Exception):
            pass
        finally:
            tell(Phase("teardown"))
            with suppress(BaseException):
                session._setupstate.teardown_exact(None)
        self.writes.end_test()
        if self._tracer:
            seen = self._tracer.finish(seen)
        if self._watcher:
            seen = self._watcher.finish(seen, connected=self.programs.connected)
        tell(
            seen._replace(
                places=self._controls.places,
                idle=(*self._controls.idle, *self._controls.unskip.idle),
                claims=self.claims.by_test,
                clocks=tuple(sorted(self.programs.clocks)),
                spawned=self.programs.spawned,
                refused=frozenset(self.writes.refused),
                displaced=self.writes.has_displaced(),
            )
        )
        tell(Phase("ending"))

    def _run_tests(self, session: pytest.Session, trial: Trial, observer: Observer | None) -> Seen:
        items, judge = self._controls.items, Judge(trial)
        session.config.pluginmanager.register(judge)
        session.config.option.tbstyle = "native"  # The others parse each file of a traceback, which takes seconds.
        before, subjects = self._found(trial.before), self._found(trial.subjects)
        unstable = tuple(test for test in (*trial.before, *trial.subjects) if self._has_changed(test))
        seen, order = Seen(unstable=unstable), [*before, *subjects * trial.times]
        until = perf_counter() + (trial.within or math.inf)
        for at, test in enumerate(order):
            if is_told_to_stop() or perf_counter() > until:
                break
            if observer and at == len(before):
                seen = observer.end(seen, items[test])
                tell(seen)  # The subject may end the process.
                if trial.observe and before:
                    break  # The subject would hide what they did to files.
            if self._watcher and at == len(before):
                self._watcher.begin_test()
            if trial.halt and at == len(before):
                halt_threads()
            is_subject = at >= len(before)
            tell(Began(test, is_subject))
            self.writes.test = self.claims.test = test
            judge.begin(is_subject)
            if self._tracer:
                self._tracer.switch(test)
            following = items[order[at + 1]] if at + 1 < len(order) else None
            self._controls.run(items[test], following, turn=at - len(before))
            self.writes.end_test()
            tell(run := judge.verdict(test))
            if not is_subject and run.outcome != "passed":
                seen = seen._replace(unpassed={**seen.unpassed, test: run.outcome})
        return observer.end(seen, None) if observer and not subjects else seen

    def _has_changed(self, test: str) -> bool:
        """A parameter's id may be new in each process, as when it holds a UUID or an address."""
        items = self._controls.items
        return test not in items and function_of(test) != test and not any(covers(test, each) for each in items)

    def _found(self, ids: Iterable[str]) -> list[str]:
        """The collected tests that some ids stand for. One that has changed stands for its whole function."""
        items = self._controls.items
        wanted = dict.fromkeys(function_of(test) if self._has_changed(test) else test for test in ids)
        return [test for wide in wanted for test in ([wide] if wide in items else items) if covers(wide, test)]


def _new_tracer() -> Tracer:
    from gate.lab.runners.pytest.child.line_coverage import Tracer  # coverage.py is slow to import.

    return Tracer()


class CodePatcher:
    """Puts a mutant's code into the functions that are already loaded, so that nothing has to be imported again.

    Make it before forking: finding the functions takes longer than a trial does.
    """

    def __init__(self) -> None:
        self._functions: dict[str, list[FunctionType]] = defaultdict(list)
        gc.unfreeze()
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename.startswith(str(TREE)):
                self._functions[os.path.normpath(each.__code__.co_filename)].append(each)

    def swap(self, path: str, source: str) -> bool:
        """False if the mutant does not fit the loaded functions. A mutant keeps every line's number."""
        file = str(TREE / path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            versions: dict[tuple[str, int], list[CodeType]] = defaultdict(list)
            for code in inner_code(compile(source, file, "exec", dont_inherit=True)):
                versions[code.co_name, code.co_firstlineno].append(code)
            for function in self._functions[file]:
                loaded = function.__code__
                found = versions[loaded.co_name, loaded.co_firstlineno]
                if not found or loaded in found:
                    continue
                if len(found) > 1 or found[0].co_freevars != loaded.co_freevars:
                    return False
                function.__code__ = found[0]
        return True
