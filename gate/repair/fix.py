"""The two jobs of `gate fix`: finding a patch that holds, and judging the one in the working tree."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gate.errors import GateError, Refusal
from gate.evidence.failure import Source
from gate.evidence.stats import runs_needed
from gate.files import write_whole
from gate.lab import recorded
from gate.lab.causes import BROKEN, cause_named
from gate.lab.diagnose.diagnosis import Diagnosis, Explanation
from gate.lab.diagnose.search import diagnose
from gate.lab.session import Session
from gate.lab.workspace.pool import Edits, needs_a_build
from gate.languages.catalog import language_of
from gate.ledger.model import NAME, Entry
from gate.ledger.revisions import LedgerReader
from gate.loans.diagnoses import with_kept_cause
from gate.loans.observing import is_of_any_long_pause, session_for
from gate.loans.study import Study
from gate.loans.wake import named_by_settings
from gate.repair import model
from gate.repair.patches import Patch, patches
from gate.repair.verify import Verifier
from gate.secrets import mask
from gate.selection.settings import holds_commands, may_hold_settings
from gate.testid import file_of, folders_of, parse_id
from gate.vcs.change import WORKTREE, Change, Range, Tree, read_change
from gate.vcs.ranges import local_range
from gate.vcs.repo import Repo

_ANSWERS = 3


class Fix(NamedTuple):
    """A patch that holds: the cause that it mends, what was `observed`, and the `diff` if the gate found it."""

    attribution: str
    observed: list[str]
    warnings: Sequence[str]
    diff: bytes = b""


def find_fix(study: Study, command: str | None, write: bool) -> Fix:
    """The first patch that holds: one of the gate's own, or else an answer of the model `command`."""
    entry, repo = study.entry, Repo(study.ledger.root)
    change, tracked = _uncommitted(repo), set(repo.fields("ls-files", "-z"))
    tree = Tree(repo, {path: it for path, it in change.head.files.items() if path in tracked}, change.head.on_disk)
    with _failing(study) as (session, found, verifier):

        def verified(patch: Patch) -> Fix:
            if not (patch := {path: new for path, new in patch.items() if new != session.source(path)}):
                raise Refusal("it changes nothing")
            for path in patch:
                _require_source(tree, path, entry)
            old, new = _edits(tree, {path: session.source(path) for path in patch}), _edits(tree, patch)
            observed, warnings = verifier.verify(_between(change, old, new), new)
            if write:
                _write(repo.root, patch, session.source)
            return Fix(found.attribution, observed, warnings, b"".join(diff_of(patch, session.source)))

        refusals = []
        for patch in patches(session.renewed(), found):
            try:
                return verified(patch)
            except Refusal as refusal:
                refusals.append(f"A patch of the gate's was refused: {refusal}")
        if command:
            question = model.question(found, _code_for(found, verifier, tree), session.source)
            for number in range(1, _ANSWERS + 1):
                study.settings.progress("asking the model", number - 1, _ANSWERS)
                answer = model.ask_model(command, question)
                try:
                    return verified(model.patch_in(answer, tracked, session.source))
                except Refusal as refusal:
                    refusals.append(f"The model's answer {number} was refused: {refusal}")
                    again = "Nothing was applied. Answer with a whole new diff of the code above."
                    question += mask(f"\n\n## Your answer\n{answer}\n\n## It was refused\n{refusal}\n{again}")
    cause = "\n".join([f"there is no verified patch for {entry.spelled} ({found.attribution})", *refusals])
    ways = "Judge your own fix with --verify" + ("" if command else ", or ask a model with --model-command")
    raise Refusal(cause, f"{found.first_move} {ways}.")


def verify_working_tree(study: Study) -> Fix:
    """Judges what is uncommitted, or else the branch. That may add files, and bring notes such as a changelog."""

    def paths_of(change: Change) -> list[str]:
        def is_beside_the_point(path: str) -> bool:
            is_stray = path not in change.base.files or path.endswith((".md", ".rst"))
            return is_stray and not _is_source(path, study.entry.test) and not _is_off_limits(path)

        return [path for path in change.paths if not is_beside_the_point(path)]

    change = _uncommitted(repo := Repo(study.ledger.root))
    if not paths_of(change):
        change = read_change(repo, local_range(repo, LedgerReader(), base=None, head=None, staged=False))
    if not (paths := paths_of(change)):
        raise Refusal(f"there is no fix to judge: no code differs from {change.range.label}", "make the edit first")
    for path in paths:
        trees = [tree for tree in (change.base, change.head) if path in tree.files]
        if len({tree.files[path][:6] for tree in trees}) > 1:
            raise Refusal(f"it changes the mode of {path}", "commit that apart from the fix")
        _require_source(trees[0], path, study.entry)
    old, new = (_edits(tree, {path: tree.read(path) for path in paths}) for tree in (change.base, change.head))
    with _failing(study._replace(edits=old)) as (_, found, verifier):
        return Fix(found.attribution, *verifier.verify(_between(change, old, new), new))


@contextmanager
def _failing(study: Study) -> Iterator[tuple[Session, Diagnosis, Verifier]]:
    """A session without the patch, in which the test has just been seen to fail."""
    with session_for(study) as session:
        study, _ = with_kept_cause(session, study)
        if not (found := _recorded_failure(session, entry := study.entry)):
            found = diagnose(session, entry.test, scope=study.scope, wanted=recorded.failure_of(entry))
            study = study.diagnosed(found)
            if not study.entry.matrix["failures"] or found.cause is BROKEN:
                cause = f"{entry.spelled} was not seen to flake without a patch, so nothing can show that one fixes it"
                raise Refusal(f"{cause}\n{found.summary}", found.first_move)
        yield session, found, Verifier(session, study)


def _recorded_failure(session: Session, entry: Entry) -> Diagnosis | None:
    """The known cause, if it still makes the test fail. That saves a search."""
    cause, rate = cause_named(entry.attribution), recorded.failure_rate(entry)
    if not (rate.failures and (trial := recorded.failing(session, entry))):
        return None
    runs = runs_needed(rate, 3)
    for _, result, _ in session.repeat([trial] * runs, "without a patch", runs):
        if (failure := result.failure) and not is_of_any_long_pause(session, entry, trial, failure):
            summary = f"It fails under these conditions: {trial.conditions.as_table()}"
            why, forks = Explanation(cause, summary, trial, recorded.culprits_of(entry)), session.runner.forks
            return Diagnosis(entry.test, why, {}, rate.runs, rate.failures, failure, failure.identity, (), forks, True)
    return None


def _code_for(found: Diagnosis, verifier: Verifier, tree: Tree) -> dict[str, list[str]]:
    """The tracked code that a model is shown: the test, its culprits, what it executes, and their conftests."""
    code: dict[str, list[str]] = {}
    for test in (found.test, *found.explanation.culprits):
        code.setdefault(file_of(test), []).append(".".join(parse_id(test).names) or "*")
    conftests = {f"{folder}conftest.py": ["*"] for path in code for folder in folders_of(path)}
    code |= {**verifier.code, **conftests, **code}
    return {path: names for path, names in code.items() if tree.files.get(path, "").startswith("100")}


def _uncommitted(repo: Repo) -> Change:
    if not (head := repo.ask("rev-parse", "--verify", "--quiet", "HEAD")):
        raise GateError("a patch may touch only tracked files, and nothing is committed yet", "commit the code first")
    return read_change(repo, Range(head, head, WORKTREE, "HEAD"))


def _edits(tree: Tree, contents: Mapping[str, bytes | None]) -> Edits:
    return {path: None if new is None else (tree.files[path][:6], new) for path, new in contents.items()}


def _between(change: Change, old: Edits, new: Edits) -> Change:
    """The patch alone, as the rules read a change. They see the very bytes that the trials run."""
    before, after = change.head.holding(old), change.head.holding(new)
    return Change(change.range._replace(target=change.range.base), before, before, after, after, sorted(new))


def _is_source(path: str, test: str) -> bool:
    return bool(language_of(path)) or PurePosixPath(path).suffix == PurePosixPath(file_of(test)).suffix


def _is_off_limits(path: str) -> bool:
    """Whether it is a ledger, or decides how tests are built and run. A conftest also holds fixtures, so it is not."""
    *folders, name = path.split("/")
    is_settings = name != "conftest.py" and (may_hold_settings(path) or holds_commands(path) or needs_a_build(path))
    return name == NAME or is_settings or any(each.startswith(".") for each in folders)


def _require_source(tree: Tree, path: str, entry: Entry) -> None:
    file = tree.repo.root / path
    if not tree.files.get(path, "").startswith("100") or file.resolve() != file:
        raise Refusal(f"it touches {path}, which is no tracked, regular file in the tree")
    if _is_off_limits(path) or not _is_source(path, entry.test) or path in named_by_settings(tree, entry):
        raise Refusal(f"it touches {path}: a fix may edit only source code, and no ledger, CI or settings")


def diff_of(patch: Patch, source: Source) -> Iterator[bytes]:
    """The lines of a diff that `git apply` takes."""
    for path, new in sorted(patch.items()):
        names = b"a/" + os.fsencode(path), b"b/" + os.fsencode(path)
        yield b"diff --git %s %s\n" % names
        sides = io.BytesIO(source(path)).readlines(), io.BytesIO(new).readlines()
        for line in difflib.diff_bytes(difflib.unified_diff, *sides, *names):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _write(root: Path, patch: Patch, source: Source) -> None:
    """Writes every file or none. `source` gives each as it was when the patch was tried."""
    for path in patch:
        file = root / path
        if file.resolve() != file or not file.is_file() or file.read_bytes() != source(path):
            raise GateError(f"{path} was changed while the patch was tried", "nothing was written; run this again")
    with ExitStack() as undo:
        for path, content in patch.items():
            write_whole(root / path, content)
            undo.callback(write_whole, root / path, source(path))
        undo.pop_all()
