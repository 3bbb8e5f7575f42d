"""How a change to CI's files or to scripts makes the commands that run the tests, or the gate, ask for less.

Say `pytest` becomes `pytest -k "not slow"` or `pytest || true`, or goes. Each command from before the change must have
a successor that is as strict: in its own job if that still runs the same program, and otherwise anywhere. So a step
may move, and a new job may run whatever it likes.

Most such edits have an honest reading. Two have none: tests that can no longer fail their job, and a gate that no
longer can.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gate.languages.catalog import GO, JAVASCRIPT, PYTHON
from gate.selection.commands import GATE, RESULTS, WRAPPER, Invocation, run_with
from gate.selection.settings import holds_commands, is_pipeline
from gate.selection.suite import Suite
from gate.selection.tasks import runs_of_project, tasks_in
from gate.testdiff.leniences import Relaxation
from gate.testdiff.sources import Sources
from gate.text import count, quoted, some

_LANGUAGES = {"pytest": PYTHON, "go": GO, "javascript": JAVASCRIPT, "playwright": JAVASCRIPT}
# A wrapper is known only by its name, and one such as `tox -e lint` or `npm run test:report` may run no tests.
_NAMES_TESTS = r"test|\b(?:tox|nox|t|ci)\b"
_NAMES_OTHER_WORK = r"^uses:|lint|typ(?:e|ing)|mypy|style|docs|format|report|upload|build|setup|clean|bench"


def relaxed_commands(sources: Sources) -> Iterator[Relaxation]:
    """Each command in a changed file that is gone, or asks for less."""
    paths = list(filter(holds_commands, sources.change.paths))
    old: list[Invocation] = []
    new: list[Invocation] = []
    remaining = set()
    for path in paths:
        was = runs_of_project([path], sources.target.text)
        try:
            tasks = tasks_in(path, sources.merged.text(path))
        except ValueError as error:
            if was:
                yield Relaxation(path, None, f"the gate cannot tell whether {path} still runs the tests: {error}")
            continue
        old += was
        new += [run for runs in tasks.values() for run in runs]
        remaining |= {(path, job) for job in tasks}
    unchanged = set(old) & set(new)
    fresh = [run for run in new if run not in unchanged]
    for run in old:
        if not run.can_fail or run.runner == RESULTS or run in unchanged:
            continue
        # A wrapper such as `make test` may take over from a runner, and the other way round.
        heirs = [each for each in fresh if _may_succeed(run, each)]
        alike = heirs + [each for each in new if each.runner == run.runner]
        own = [each for each in alike if (each.path, each.job) == (run.path, run.job)]
        if any(each in fresh for each in own):
            yield from _weakened(sources, run, own, heirs, fresh)
        elif is_pipeline(run.path):
            others = (path for path in sources.merged.files if path not in paths and is_pipeline(path))
            alike += [each for each in runs_of_project(others, sources.merged.text) if each.runner == run.runner]
            yield from _weakened(sources, run, [each for each in alike if is_pipeline(each.path)], [], fresh)
        elif run.runner == GATE:
            yield from _weakened(sources, run, alike, [], fresh)
        elif (run.path, run.job) in remaining and (run.job or run.runner != WRAPPER):
            # A task that is deleted needs no warning, since whatever still calls it will fail.
            yield from _weakened(sources, run, own + heirs, [], fresh)


def relaxed_by_their_settings(sources: Sources) -> Iterator[Relaxation]:
    """Where a command such as `pytest -c ci.ini` stays as it is, and the file that it obeys asks for less."""
    before, after = sources.target, sources.merged
    for path in sources.pytest_files:
        flag = rf"(?:-c|--config-file)\W{{0,9}}\S{{0,200}}{re.escape(path.rpartition('/')[2])}"
        naming = [each for each in after.files if holds_commands(each) and re.search(flag, after.text(each))]
        old = set(runs_of_project(naming, before.text))
        for run in runs_of_project(naming, after.text):
            if run.settings and run in old and after.pytest.told(run.settings).config_for("").path == path:
                was, now = _with_addopts(before, run), _with_addopts(after, run)
                if was.can_fail and (fault := _fault(sources, was, now, ())):
                    yield Relaxation(path, None, f"{quoted(run.command)} {fault}", not now.can_fail)


def _with_addopts(suite: Suite, run: Invocation) -> Invocation:
    added = run_with("pytest", suite.pytest.told(run.settings).config_for("").addopts)
    return replace(run, reruns=max(run.reruns, added.reruns)).discarded(added.unheeded)


def _may_succeed(run: Invocation, other: Invocation) -> bool:
    kinds = {run.runner, other.runner}
    if WRAPPER in kinds:
        return kinds.isdisjoint((GATE, RESULTS))
    return len(kinds) == 1 or kinds in ({"pytest", "unittest"}, {"maven", "gradle"})


def _weakened(
    sources: Sources, run: Invocation, successors: list[Invocation], helpers: list[Invocation], fresh: list[Invocation]
) -> Iterator[Relaxation]:
    """How a command's successors fall short, unless one does all that it did.

    `helpers` may run what a successor omits. `fresh` are all the commands that the change adds or edits.
    """
    strict = [each for each in (*successors, *helpers) if each.can_fail]
    faults = {each: _fault(sources, run, each, strict) for each in successors}
    if not all(faults.values()):
        return
    # The change may hand the job to a command elsewhere, in a way that cannot be followed.
    is_relieved = any(each.can_fail and _may_relieve(sources, run, each) for each in fresh)
    # `uses: ./` is the gate only in the gate's own repository, and a task may be a mere convenience.
    is_gate = run.runner == GATE and not run.command.startswith("uses: .") and run.path.endswith((".yml", ".yaml"))
    if successors:
        rank = {it: (it.runner == run.runner, it.command == run.command, it in fresh, it in strict) for it in faults}
        heir = max(rank, key=rank.__getitem__)
        is_off = re.search(r": (?:false|never)$", heir.disabled) and not strict
        is_mute = heir in fresh and (is_off or (heir.unheeded and not heir.in_doubt)) and _surely_tests(heir)
        silences = (is_gate and not heir.in_doubt and heir.reruns <= run.reruns) or bool(is_mute)
        yield Relaxation(heir.path, heir.line, f"{quoted(heir.command)} {faults[heir]}", silences and not is_relieved)
    elif run.runner in (GATE, WRAPPER) or _files(sources.merged, run):
        subject = "the gate" if run.runner == GATE else "the tests"
        message = f"{quoted(run.command)} is gone, and nothing runs {subject} in its place"
        is_replaced = is_relieved or (is_gate and _calls_the_gate(sources.merged, run.path))
        yield Relaxation(run.path, None, message, is_gate and not is_replaced)


def _calls_the_gate(suite: Suite, path: str) -> bool:
    """Whether a pipeline seems to call a task or a script that runs the gate, as `make gate` may."""
    tasks = (each for each in suite.runs if each.runner == GATE and each.can_fail and not is_pipeline(each.path))
    names = (re.split("[:.]", each.job)[-1] or re.sub(r".*/|^\.|-config.yaml", "", each.path) for each in tasks)
    call = r"(?m)^[^#\n]* (?:make|just|run:?|yarn|pnpm|sh|bash|-[es]?) +(?:\S*/)?{}(?![\w-])"
    return is_pipeline(path) and any(re.search(call.format(re.escape(name)), suite.text(path)) for name in names)


def _may_relieve(sources: Sources, run: Invocation, other: Invocation) -> bool:
    if other.runner == RESULTS:
        return run.runner != GATE and other.path != run.path
    if other.command.startswith("uses:") and re.search(r"\.ya?ml@", other.command):  # Another repository's workflow.
        return True
    return _may_succeed(run, other) and _surely_tests(other) and not _fault(sources, run, other, ())


def _surely_tests(run: Invocation) -> bool:
    name = re.sub(r" -\S+", "", run.command)
    return run.runner != WRAPPER or bool(re.search(_NAMES_TESTS, name) and not re.search(_NAMES_OTHER_WORK, name))


def _fault(sources: Sources, was: Invocation, now: Invocation, strict: Sequence[Invocation]) -> str:
    """How one command asks for less than another did, worded to follow it. `strict` may run what it leaves out."""
    before, after = sources.target, sources.merged
    if now.disabled:
        return f"no longer runs on a change ({now.disabled})"
    if now.unheeded:
        return f"can now fail unnoticed ({now.unheeded})"
    if now.reruns > was.reruns:
        return f"now reruns what fails, up to {count(now.reruns, 'time')}"
    if re.search(r"gate run .*--junit.* -- ", was.command) and "gate run " not in now.command:
        return "is no longer under `gate run`, so it fails only if the runner is not set to exit 0"
    # What a wrapper hid cannot be compared with what is now spelt out.
    if was.runner == WRAPPER and now.runner != WRAPPER:
        return ""
    filters = now.filters - was.filters
    if now.runner == GATE and is_pipeline(now.path):  # Nothing is staged in CI.
        filters |= {"--staged"}.intersection(now.words).difference(was.words)
    if now.runner == was.runner and (now.settings or was.settings):
        paths = [path for path in _files(before, was) if before.tests(path) and after.tests(path)]
        old, new = _obeyed(before, was, paths), _obeyed(after, now, paths)
        filters |= {f"{each} in {now.settings or 'its settings'}" for each in new - old}
    if added := sorted(each for each in filters if not _is_taken_over(each, strict)):
        return f"may now pass without running every test ({some(added)})"
    if now.targets and now.targets != was.targets:
        peers = [each for each in strict if each is now or each.filters <= was.filters]
        lost = [path for path in _files(before, was) if not any(each.reaches(path, wholly=True) for each in peers)]
        if lost := [path for path in lost if after.tests(path) and not before.exclusion(path)]:
            return f"no longer runs all of {some(lost)}"
    return ""


def _obeyed(suite: Suite, run: Invocation, paths: Sequence[str]) -> set[str]:
    """The settings by which a run of pytest leaves out tests of these files."""
    selector = suite.pytest.told(run.settings)
    found: set[str] = set()
    for path in paths:
        found |= run_with("pytest", selector.config_for(path).addopts).filters
        by_name = (by for test in suite.tests(path) for by in selector.test(path, test))
        found |= {by.words for by in (selector.file(path), *by_name) if by and not (run.targets and by.within)}
    return found


def _is_taken_over(flag: str, others: Sequence[Invocation]) -> bool:
    """Whether another command runs just what a filter leaves out, as `-m slow` does for `-m "not slow"`."""
    name, _, value = flag.partition(" ")
    opposite = value.removeprefix("not ") if value.startswith("not ") else f"not {value}"
    return any(f"{name} {opposite}" in each.filters or value.rstrip("/*") in each.targets for each in others)


def _files(suite: Suite, run: Invocation) -> list[str]:
    """The test files that a run may reach."""
    language = _LANGUAGES.get(run.runner)
    paths = filter(language.owns, suite.files) if language else suite.files
    return [path for path in paths if suite.may_hold_tests(path) and run.reaches(path)]
