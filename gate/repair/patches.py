"""The patches that need no model, for a pytest test whose outcome depends on state that tests share.

A polluter puts back what the matrix showed to matter, a shared fixture is made for each test, and a brittle test gets
the set-up that it borrowed. These are only candidates: the caller verifies each.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gate.lab.causes import BRITTLE, EXTERNAL_STATE, ORDER, SELF_POLLUTING, cause_named
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.shrink import minimise, state_that_matters
from gate.lab.session import Session
from gate.lab.trial import FAILURES, Change, Result, Trial
from gate.repair.source import Definition, Function, Import, Source, Unwritable, body_of, defined, parameters_of
from gate.testid import covers, file_of, folders_of, function_of, is_pytests

_MOST_MENDED = 4
_MOST_LENDERS = 3
_COPIED = ("dict", "list", "set", "OrderedDict", "defaultdict", "deque")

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
                _with_monkeypatch(self._source(file_of(culprit)), culprit, change)

    def restore(self, test: str, culprits: list[str], state: list[Change], everywhere: bool) -> None:
        for fixture in (each for each in state if each.kind == "fixture"):
            _unshare(self._source(fixture.file), test, fixture)
        if changes := [each for each in state if each.kind != "fixture"]:
            # One fixture serves a whole file, so it is written once for each.
            for file, culprit in {file_of(each): each for each in culprits}.items():
                is_wide = everywhere or sum(file_of(each) == file for each in culprits) > 1
                _with_cleanup(self._source(file), culprit, changes, self._session.project.root, everywhere=is_wide)

    def borrow(self, test: str, lenders: list[str], fixtures: list[Change]) -> None:
        """The `fixtures` stop being shared, or the lender's steps would be taken twice in a run of both tests."""
        for fixture in fixtures:
            _unshare(self._source(fixture.file), test, fixture)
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


class _Undo(NamedTuple):
    """The lines that undo one change: in a fixture, `before` and `after` its test; or else as unittest's `cleanups`."""

    word: str
    before: list[str]
    after: list[str]
    cleanups: list[str]


def _with_monkeypatch(source: Source, test: str, change: Change) -> None:
    """Where the test makes the change itself, it does so through `monkeypatch`.

    `shop.RATE = 0` becomes `monkeypatch.setattr(shop, "RATE", 0)`.
    """
    if _is_unittest(source, test):
        raise Unwritable
    for node in ast.walk(source.find(test)[1]):
        if isinstance(node, ast.stmt) and (call := _as_monkeypatch(source, node, change)):
            source.rewrite(node, f"monkeypatch.{call}")
            source.ask_for(test, "monkeypatch")
            return
    raise Unwritable


def _as_monkeypatch(source: Source, node: ast.stmt, change: Change) -> str | None:
    text, key = source.text, source.styled(repr(change.key))
    match node:
        case ast.Assign([ast.Attribute(owner, name)], value) if change.kind == "attribute" and name == change.key:
            return f"setattr({text(owner)}, {key}, {text(value)}{'' if change.was else ', raising=False'})"
        case ast.Assign([ast.Subscript(owner, index)], value):
            if change.kind == "variable" and text(owner).endswith("environ") and text(index)[1:-1] == change.key:
                return f"setenv({text(index)}, {text(value)})"
            if (change.kind, change.was) == ("contents", "dict") and _word(text(owner)) == _word(change.path):
                return f"setitem({text(owner)}, {text(index)}, {text(value)})"
        case ast.Expr(ast.Call(function, [folder])) if change.key == ".chdir" and text(function).endswith("chdir"):
            return f"chdir({text(folder)})"
    return None


def _with_cleanup(source: Source, test: str, changes: list[Change], root: Path, *, everywhere: bool) -> None:
    """The test puts these back when it ends. With `everywhere`, so do the others of its file or unittest class."""
    undos = [_undo(source, change, root) for change in changes]
    if _is_unittest(source, test):
        _add_cleanups(source, test, [source.styled(line) for undo in undos for line in undo.cleanups], everywhere)
        return
    name = "restore_" + "_and_".join(dict.fromkeys(undo.word for undo in undos))
    before, after = [line for undo in undos for line in undo.before], [line for undo in undos for line in undo.after]
    parameter = "monkeypatch" if any(line.startswith("monkeypatch.") for line in before) else ""
    if not everywhere:
        mark = source.spell("pytest", ".mark")
        function = source.find(test)[1]
        at = min(each.lineno for each in (function, *function.decorator_list)) - 1
        source.replace(at, at, [source.styled(f'@{mark}.usefixtures("{name}")')], source.indent(function))
    decorator = f"@{source.spell('pytest', '.fixture')}{'(autouse=True)' if everywhere else ''}"
    body = [f"    {line}" for line in (*before, *(["yield", *after] if after else []))]
    line = source.find(test)[1].lineno
    blocks = [node for node in source.tree.body if isinstance(node, Definition) and node.lineno <= line]
    first_test = next((node for node in blocks if node.name.lower().startswith("test")), blocks[-1])
    fixture = [decorator, f"def {name}({parameter}):", *body, "", ""]
    source.above(first_test if everywhere else blocks[-1], [source.styled(each) for each in fixture])


def _add_cleanups(source: Source, test: str, lines: list[str], everywhere: bool) -> None:
    owner, function = source.find(test)
    assert owner
    if not everywhere:
        source.begin(function, lines)
    elif isinstance(set_up := defined(owner, "setUp"), Function):
        source.begin(set_up, lines)
    else:
        is_direct = all(re.fullmatch(r"(unittest\.)?TestCase", source.text(base)) for base in owner.bases)
        body = [source.styled("    ") + line for line in ([] if is_direct else ["super().setUp()"]) + lines]
        source.above(next(node for node in owner.body if isinstance(node, Function)), ["def setUp(self):", *body, ""])


def _is_unittest(source: Source, test: str) -> bool:
    owner, function = source.find(test)
    has_base = any("TestCase" in source.text(base) for base in (owner.bases if owner else ()))
    return has_base or bool(owner and owner.bases and re.search(r"self\.assert[A-Z]", source.text(function)))


def _word(text: str) -> str:
    """The last name in an expression, fit to be part of another: `handlers` for `App._App__handlers`."""
    return str(re.findall(r"[A-Za-z]\w*", f"state {text}")[-1]).rpartition("__")[2].lower()


def _undo(source: Source, change: Change, root: Path) -> _Undo:
    if change.kind == "file":
        return _undo_file(source, change.key, root)
    if change.kind == "variable":
        patch = f"{source.spell('unittest.mock', '.patch')}.dict({source.spell('os', '.environ')})"
        start = [f"environ = {patch}", "environ.start()"]
        return _Undo("environ", start, ["environ.stop()"], [*start, "self.addCleanup(environ.stop)"])
    is_here = change.file == source.path
    owner = change.path.lstrip(".") if is_here else source.spell(change.module, change.path)
    word = _word(change.path)
    if change.kind == "setting":
        word, setter = word.removeprefix("get"), source.spell(change.module, change.key)
        return _Undo(word, [f"{word} = {owner}"], [f"{setter}({word})"], [f"self.addCleanup({setter}, {owner})"])
    if change.kind == "cache":
        return _Undo(f"{word}_cache", [], [f"{owner}.cache_clear()"], [f"self.addCleanup({owner}.cache_clear)"])
    if change.kind == "contents":
        refill, saved = f"{owner}.{'extend' if change.was == 'list' else 'update'}", f"saved_{word}"
        cleanups = [f"self.addCleanup({refill}, {owner}.copy())", f"self.addCleanup({owner}.clear)"]
        return _Undo(word, [f"{saved} = {owner}.copy()"], [f"{owner}.clear()", f"{refill}({saved})"], cleanups)
    return _undo_attribute(owner, change)


def _undo_attribute(owner: str, change: Change) -> _Undo:
    """With no `owner`, it is a global of the test's own file."""
    word, key = _word(change.key), repr(change.key)
    if not change.was:
        names = f"vars({owner})" if owner else "globals()"
        after = [f"if {key} in {names}:", f"    delattr({owner}, {key})"] if owner else [f"{names}.pop({key}, None)"]
        cleanup = f"lambda: {key} in {names} and delattr({owner}, {key})" if owner else f"{names}.pop, {key}, None"
        return _Undo(word, [], after, [f"self.addCleanup({cleanup})"])
    value = f"{owner}.{change.key}".lstrip(".")
    own = f"{value}.copy()" if change.was in _COPIED else value
    if change.was == "NoneType":  # It is made on first use, so the test gets one of its own.
        own = "None"
    if not owner:
        cleanups = [f"self.addCleanup(globals().update, {change.key}={own})"]
        return _Undo(word, [f"monkeypatch.setitem(globals(), {key}, {own})"], [], cleanups)
    cleanups = [f"self.addCleanup(setattr, {owner}, {key}, {own})"]
    return _Undo(word, [f"monkeypatch.setattr({owner}, {key}, {own})"], [], cleanups)


def _undo_file(source: Source, name: str, root: Path) -> _Undo:
    word = _word(posixpath.basename(name.rstrip("/")).lstrip(".").partition(".")[0])
    path = source.spell("pathlib", ".Path")
    if is_temporary := name.startswith("$TMPDIR/"):
        place = f"{path}({source.spell('tempfile', '.gettempdir')}(), {name.removeprefix('$TMPDIR/')!r})"
    else:
        above = folders_of(source.path)
        up = next(up for up, folder in enumerate(above) if name.startswith(folder))
        place = f"{path}(__file__).{f'parents[{up}]' if up else 'parent'} / {name.removeprefix(above[up])!r}"
    named = f"{word} = {place}"
    if not is_temporary and (root / name).is_file():
        before, after = [named, f"saved_{word} = {word}.read_bytes()"], [f"{word}.write_bytes(saved_{word})"]
        return _Undo(word, before, after, [named, f"self.addCleanup({word}.write_bytes, {word}.read_bytes())"])
    if not is_temporary and (root / name).exists():  # No patch may remove a folder of the user's.
        raise Unwritable
    if name.endswith("/"):
        remove = source.spell("shutil", ".rmtree")
        cleanup = f"self.addCleanup({remove}, {word}, ignore_errors=True)"
        return _Undo(word, [named], [f"{remove}({word}, ignore_errors=True)"], [named, cleanup])
    cleanup = f"self.addCleanup({word}.unlink, missing_ok=True)"
    return _Undo(word, [named], [f"{word}.unlink(missing_ok=True)"], [named, cleanup])


def _unshare(source: Source, test: str, change: Change) -> None:
    """A wide fixture, or the set-up of the test's class, runs for each test."""
    if change.key in ("setup_class", "setUpClass"):
        names = {"setup_class": "setup_method", "teardown_class": "teardown_method"}
        for old, new in (names | {"setUpClass": "setUp", "tearDownClass": "tearDown"}).items():
            owner = source.find(test)[0]
            if owner and isinstance(method := defined(owner, old), Function) and not defined(owner, new):
                text = re.sub(rf"\b{method.args.args[0].arg}\b", "self", source.text(method)).replace(old, new)
                start = min(each.lineno for each in (method, *method.decorator_list))
                source.replace(start - 1, method.end_lineno or 0, [text], source.indent(method))
        return
    _drop_scope(source, change.key)


def _drop_scope(source: Source, name: str) -> None:
    """Also from the fixtures that use this one, since pytest lets no fixture use a narrower one."""
    functions = [node for node in ast.walk(source.tree) if isinstance(node, Function)]
    decorators = (each for node in functions if node.name == name for each in node.decorator_list)
    for call in (each for each in decorators if isinstance(each, ast.Call) and "fixture" in source.text(each.func)):
        others = [source.text(each) for each in call.keywords if each.arg != "scope"]
        if len(others) < len(call.keywords):
            source.rewrite(call, source.text(call.func) + (f"({', '.join(others)})" if others else ""))
            for user in (node.name for node in functions if name in parameters_of(node)):
                _drop_scope(source, user)
            return
