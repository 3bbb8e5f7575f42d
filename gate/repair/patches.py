"""The patches that need no model, for a pytest test whose outcome depends on state that tests share.

A polluter puts back what the matrix showed to matter, a shared fixture is made for each test, and a brittle test gets
the set-up that it borrowed. These are only candidates: the caller verifies each.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from gate.lab.causes import BRITTLE, EXTERNAL_STATE, ORDER, SELF_POLLUTING, cause_named
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.shrink import minimise
from gate.lab.diagnose.state import state_that_matters
from gate.lab.session import Session
from gate.lab.trial import FAILURES, Change, Result, Trial
from gate.repair.restoring import unshare, with_cleanup, with_monkeypatch
from gate.repair.source import Import, Source, Unwritable, body_of, parameters_of
from gate.testid import covers, file_of, function_of, is_pytests

_MOST_MENDED = 4
_MOST_LENDERS = 3

Patch = Mapping[str, bytes]
"""The new content of some files, by their path from the root."""


def can_patch(test: str, attribution: str) -> bool:
    """Whether this is a kind of flake that needs no model."""
    return is_pytests(test) and cause_named(attribution) in (ORDER, EXTERNAL_STATE, SELF_POLLUTING, BRITTLE)


def patches(session: Session, found: Diagnosis) -> Iterator[Patch]:
    """Candidates, the best first."""
    if not can_patch(found.test, found.attribution):
        return
    offered: list[Patch] = []
    for edit in _edits(session, found):
        draft = _Draft(session)
        with suppress(Unwritable, SyntaxError, UnicodeError):
            edit(draft)
            draft.mend_others()
            if (patch := draft.patch) and patch not in offered:
                offered.append(patch)
                yield patch


def _edits(session: Session, found: Diagnosis) -> Iterator[Callable[[_Draft], None]]:
    test = found.test
    trial = session.alone(test).after((test,) if found.cause is SELF_POLLUTING else found.explanation.culprits)
    if not (culprits := list(dict.fromkeys(map(function_of, trial.before)))):
        return
    alone = found.failure if found.cause is BRITTLE else None
    # A cause that was read from the ledger comes without its state.
    state = list(found.explanation.state or state_that_matters(session, trial, alone))
    if found.cause is BRITTLE:
        if fixtures := [each for each in state if each.kind == "fixture"]:
            yield partial(_Draft.borrow, test=test, lenders=culprits, fixtures=fixtures)
        yield partial(_Draft.borrow, test=test, lenders=culprits, fixtures=[])
    elif state:
        is_habit = _others_change_it(session, test, culprits, state)
        if not is_habit:
            yield partial(_Draft.monkeypatch, culprits=culprits, state=state)
        for everywhere in (is_habit, not is_habit):
            yield partial(_Draft.restore, test=test, culprits=culprits, state=state, everywhere=everywhere)


def _others_change_it(session: Session, test: str, culprits: list[str], state: list[Change]) -> bool:
    """Whether the culprit's neighbours change the same state. To mend the culprit alone would then leave a flake."""
    file = file_of(culprits[-1])
    others = [each for each in session.collection((file,)).tests if function_of(each) not in culprits]
    others = [each for each in others if not covers(test, each)]
    if not others:
        return False
    changes = session.run(session.alone(test).after(tuple(others))._replace(observe=True)).seen.changes
    return not {each.name for each in state}.isdisjoint(each.name for each in changes)


class _Draft:
    """A patch that is being written."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sources: dict[str, Source] = {}

    @property
    def patch(self) -> Patch:
        contents = {path: source.content for path, source in self._sources.items()}
        return {path: content for path, content in contents.items() if content != self._session.source(path)}

    def _source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self._session.source(path))
        return self._sources[path]

    def monkeypatch(self, culprits: list[str], state: list[Change]) -> None:
        for culprit in culprits:
            for change in state:
                with_monkeypatch(self._source(file_of(culprit)), culprit, change)

    def restore(self, test: str, culprits: list[str], state: list[Change], everywhere: bool) -> None:
        for fixture in (each for each in state if each.kind == "fixture"):
            unshare(self._source(fixture.file), test, fixture)
        if changes := [each for each in state if each.kind != "fixture"]:
            # One fixture serves a whole file, so it is written once for each.
            for file, culprit in {file_of(each): each for each in culprits}.items():
                is_wide = everywhere or sum(file_of(each) == file for each in culprits) > 1
                with_cleanup(self._source(file), culprit, changes, self._session.project.root, everywhere=is_wide)

    def borrow(self, test: str, lenders: list[str], fixtures: list[Change]) -> None:
        """The `fixtures` stop being shared, or the lender's steps would be taken twice in a run of both tests."""
        for fixture in fixtures:
            unshare(self._source(fixture.file), test, fixture)
        self._sources[file_of(test)] = _with_set_up(self._session, self._source(file_of(test)), test, lenders)

    def mend_others(self) -> None:
        """A test may have relied on the very leak that is now stopped. It gets the set-up that it borrowed."""
        session = self._session
        if len(self.patch) != 1 or not (tests := session.collection(tuple(self.patch)).tests):
            return
        (file,) = self.patch
        whole = Trial(tests, (file,), conditions=session.usual)
        runs = _run_with(session, self._sources[file], whole).runs
        broken = [run.test for run in runs if run.outcome in FAILURES and run.test in tests]
        passed = {run.test for run in session.run(whole).runs if run.outcome == "passed"} if broken else set()
        for test in [each for each in broken if each in passed][:_MOST_MENDED]:
            for lender in tests[: tests.index(test)][::-1][:_MOST_LENDERS]:
                with suppress(Unwritable):
                    self._sources[file] = _with_set_up(session, self._sources[file], test, [lender])
                    break


def _run_with(session: Session, source: Source, trial: Trial) -> Result:
    """Run a trial with one file as it would be after the patch."""
    text = source.content.decode("utf-8", "replace").replace("\r\n", "\n")
    return session.run(trial._replace(fresh=True, mutant=(source.path, text)))


def _with_set_up(session: Session, source: Source, test: str, lenders: Sequence[str]) -> Source:
    """The test's file, in which the test begins with the fewest statements of the `lenders` that make it pass alone."""
    files = {file: Source(file, session.source(file)) for file in map(file_of, lenders)}
    steps = [(lender, step) for lender in lenders for step in _steps(files[file_of(lender)], lender)]

    def patched(chosen: tuple[int, ...]) -> Source:
        new, code = Source(source.path, source.content), [steps[at][1] for at in chosen]
        used = _names_read("\n".join(code))
        for lender in dict.fromkeys(steps[at][0] for at in chosen):
            theirs = files[file_of(lender)]
            for name in parameters_of(theirs.find(lender)[1]):
                if name in used and name != "self":
                    new.ask_for(test, name)
            _copy_imports(theirs, new, used)
        new.begin(new.find(test)[1], [_without_unused_name(each, used) for each in code])
        return new

    def is_enough(chosen: tuple[int, ...]) -> bool:
        return _run_with(session, patched(chosen), session.alone(test)).failed is False

    # The lender may end by undoing its own set-up, or with a step that only works where it is.
    for length in range(len(steps), max(len(steps) - 3, 0), -1):
        if is_enough(first := tuple(range(length))):
            return patched(minimise(first, is_enough))
    raise Unwritable


def _steps(source: Source, test: str) -> Iterator[str]:
    """What a test does. Of an assertion, only the calls whose results it checks are left."""
    for node in body_of(source.find(test)[1]):
        match node:
            case ast.Assert(checked):
                yield from map(source.text, _calls(checked))
            case ast.Expr(ast.Call(ast.Attribute(_, name), arguments)) if name.startswith("assert"):
                yield from (source.text(call) for each in arguments for call in _calls(each))
            case ast.Return():
                return
            case _:
                yield source.text(node)


def _calls(node: ast.AST) -> list[ast.Call]:
    return [node] if isinstance(node, ast.Call) else [*(c for each in ast.iter_child_nodes(node) for c in _calls(each))]


def _names_read(code: str) -> set[str]:
    return {each.id for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Name) and type(each.ctx) is ast.Load}


def _without_unused_name(step: str, used: set[str]) -> str:
    """`code = coder.next()` is `coder.next()` if no other step reads `code`."""
    match ast.parse(step).body:
        case [ast.Assign([ast.Name(name)], ast.Call())] if name not in used:
            return step.partition("=")[2].lstrip()
    return step


def _copy_imports(lender: Source, borrower: Source, used: set[str]) -> None:
    known = dict(borrower.imported())
    for node in (node for node in lender.tree.body if isinstance(node, Import)):
        for alias in node.names:
            if (name := alias.asname or alias.name).partition(".")[0] in used and name not in known:
                if isinstance(node, ast.Import):
                    borrower.add_import(ast.unparse(ast.Import([alias])), alias.name)
                else:
                    statement = ast.unparse(ast.ImportFrom(node.module, [alias], node.level))
                    borrower.add_import(statement, node.module or "")
