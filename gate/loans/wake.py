"""`gate check --wake`: the quarantined test, as the target has it, verifies the change that touches its guards."""

from __future__ import annotations

import posixpath
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gate.errors import GateError
from gate.findings import Finding
from gate.lab import recorded
from gate.lab.budget import OutOfTime, TookTooLong
from gate.lab.causes import BRITTLE, cause_named
from gate.lab.conditions.clock import CoarseClock
from gate.lab.project import Project
from gate.lab.runners.catalog import FAMILIES, KNOWN, OTHERS, family_of, project_of
from gate.lab.runners.runner import Harness
from gate.lab.session import Session, Settings, Unsteady
from gate.lab.trial import Trial
from gate.lab.workspace.pool import Edits, needs_a_build
from gate.languages.catalog import JAVASCRIPT, is_compiled, is_in_language_of
from gate.ledger.model import Entry, folder_of
from gate.rules import remedies
from gate.rules.rule import RuleContext
from gate.selection.suite import is_test_file
from gate.testid import file_of, folders_of, is_pytests
from gate.vcs.change import Change, Tree, edits_for

RUNS = 10
_VERIFIED = "the change is verified; the pre-push hook wakes tests too once you run `git config gate.wake true`"
_TEST_FOLDER = re.compile(r"(.*/)?([^/]*[_-])?(tests?|testing|checks|specs?)([_-][^/]*)?/")
_DATA = re.compile(r"(^|/)(test_[^/]*|_*(fixtures?|golden|goldens|expected|snapshots?|cassettes|baselines?)_*)/")


def wake(settings: Settings, context: RuleContext, findings: list[Finding]) -> list[Finding]:
    """Runs each quarantined test whose guards are touched, and turns its finding into a note if it passes."""
    for loan, touches in context.touches.items():
        before, now = loan.before, loan.after
        if before is None or now is None:
            continue
        doubt = None
        try:
            _require_wakeable(context, before, now)
            _verify(settings, context, before, list(dict.fromkeys(touch.path for touch in touches)))
        except OutOfTime:
            doubt = GateError(f"its runs took more than {settings.budget:g} s")
        except GateError as error:
            doubt = error
        own = ("guard-touched", now.ledger, now.spelled)
        findings = [
            _reworded(each, now, doubt) if (each.rule, each.ledger, each.test) == own else each for each in findings
        ]
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _reworded(finding: Finding, entry: Entry, doubt: GateError | None) -> Finding:
    if doubt is None:
        message = f"{finding.message}, but the test was woken and passed {RUNS} of {RUNS} runs"
        return replace(finding, severity="note", message=message, help=_VERIFIED)
    message = f"{finding.message}, and waking it did not verify that: {' '.join(str(doubt).split())}"
    # The remedy for a slow test is a flag that `gate check` does not have.
    first = f"{doubt.help}; or " if doubt.help and not isinstance(doubt, TookTooLong) else ""
    return replace(
        finding, message=message, help=f"{first}{remedies.release(entry)}, or leave this file out of the change"
    )


def _require_wakeable(context: RuleContext, before: Entry, now: Entry) -> None:
    if not (context.policy(before).wake and context.policy(now).wake):
        raise GateError("the policy in force does not have `wake = true`", "land that setting in a change of its own")
    if not (family_of(file_of(before.test)).names or before.runner):
        remedy = "land a [[runner]] table for it in a change of its own"
        raise GateError(f"it is not a test of {KNOWN}", remedy)
    if now.test != before.test:  # The old test would vouch for code whose failing test is quarantined.
        raise GateError("the change gives the entry another test", "land the ledger's edit in a change of its own")
    recorded.conditions_of(before)


def _verify(settings: Settings, context: RuleContext, entry: Entry, touched: Sequence[str]) -> None:
    """Raises GateError unless the test passes every time."""
    change = context.change
    project, judged = _project_in(change.target, entry), judged_tree(change, entry, touched)
    trial = None
    if _passes_only_by_luck(entry):
        with Session(project, settings, [entry.test], edits_for(change, change.target, touched)) as session:
            trial = _calibrated(session, entry)
    edits = edits_for(change, judged, touched)
    with Session(project, settings, [entry.test], edits) as session:
        session.require(entry.test)
        trial = trial or recorded.reliable(session, entry)
        try:
            session.require_steady([trial] * RUNS)
        except Unsteady as error:
            remedy = "make the change pass that test"
            if cause_named(entry.attribution) is BRITTLE and not trial.before:
                remedy = "name the test that it needs under `culprits` in `[quarantine.matrix]`"
            raise GateError(str(error), remedy) from None
        # A subprocess with an environment of its own finds an editable install in the working tree, not in our copy.
        if (stale := _unlike_the_disk(project.root, edits, touched)) and session.run(trial).seen.spawned:
            cause = f"the test starts a subprocess, which may load the {stale[0]} that is checked out"
            raise GateError(cause, "check out the change, with no other edit to that file")
    # A test that passes with the code wrecked is running some other copy of it, perhaps in a subprocess.
    for name, files in _units(change, entry.test, touched).items():
        wrecked = {path: ("100644", family_of(path).tripwire(judged.read(path) or b"")) for path in files}
        with Session(project, settings, [entry.test], {**edits, **wrecked}) as session:
            if _passes(session, trial._replace(fresh=True)):
                remedy = "if it loads a built or installed copy, point it at the sources, as `pip install -e` does"
                raise GateError(f"the test never loads {name} from this repository", remedy)


def _passes_only_by_luck(entry: Entry) -> bool:
    """Whether the test needs conditions of its own to pass, as one that fails under some seeds does.

    One that fails under a coarse clock does not: the true clock will do, and a frozen one is the coarsest of all.
    """
    is_coarse = recorded.conditions_of(entry).get(CoarseClock)
    return not is_coarse and any(cause_named(entry.attribution).passing(Trial((entry.test,), ())))


def _passes(session: Session, trial: Trial) -> bool:
    try:
        return session.run(trial).failed is False
    except OutOfTime:
        raise
    except GateError:  # The runner could not even start, as when a conftest imports the code.
        return False


def _calibrated(session: Session, entry: Entry) -> Trial:
    """Conditions under which the test passes on the target's code. Picked on the change, they would prove nothing."""
    session.require(entry.test)
    why = None
    for trial in session.possible(cause_named(entry.attribution).passing(session.alone(entry.test))):
        try:
            session.require_steady([trial, trial])
            return trial
        except Unsteady as error:
            why = str(error)
    raise GateError(f"it passes under none of the conditions tried, even without the change: {why}")


def judged_tree(change: Change, entry: Entry, touched: Sequence[str]) -> Tree:
    """The tree in which a woken test runs: the code as the merge would have it, and the tests as the target has them.

    So the change chooses neither the test nor the settings and fixtures that run it.
    """
    own = file_of(entry.test)
    helper, named = family_of(own).harness.helper, named_by_settings(change.target, entry)
    # Outside Python, one language's tests are often started by another's tools.
    harnesses = [family.harness for family in ([family_of(own)] if is_pytests(own) else (*FAMILIES, OTHERS))]
    support = {name for harness in harnesses for name in harness.folders}
    folder, beside = _TEST_FOLDER.match(own), folder_of(own)
    if any(path.startswith(beside) for path in touched):  # The test sits among the code.
        beside = ""

    def is_harness(path: str) -> bool:
        if path == own or is_test_file(path) or path in named or any(_is_settings(path, each) for each in harnesses):
            return True
        if path in touched:  # The entry says that it is code, whatever it looks like.
            return False
        is_code = is_in_language_of(path, own)
        is_helper = is_code and helper and re.search(helper, change.target.read(path) or b"")
        is_data = not is_code and (_DATA.search(path) or (beside and path.startswith(beside)))
        is_support = not support.isdisjoint(path.split("/")[:-1]) or (folder and path.startswith(folder[0]))
        return bool(is_helper or is_data or is_support)

    for path in touched:
        if is_harness(path):
            raise GateError(f"{path} is part of the tests or their settings, which are run as the target has them")
        is_built = needs_a_build(path) or (is_compiled(path) and not is_in_language_of(path, own))
        if is_built or change.merged.is_submodule(path) or change.target.is_submodule(path):
            raise GateError(f"{path} has to be built or installed, so the test might run its old version")
    return change.merged.taking(list(filter(is_harness, change.paths)), change.target)


def _is_settings(path: str, harness: Harness) -> bool:
    return re.fullmatch(harness.settings, posixpath.basename(path)) is not None


def named_by_settings(target: Tree, entry: Entry) -> set[str]:
    """The scripts of a `[[runner]]` command, and the set-up files that the runner's settings name."""
    harness, above = family_of(file_of(entry.test)).harness, folders_of(file_of(entry.test))
    words = [word.rpartition("=")[2] for word in entry.runner.command] if entry.runner else []
    paths = [entry.folder + word + ending for word in words for ending in ("", *JAVASCRIPT.extensions)]
    for path in target.files:
        if folder_of(path) in above and _is_settings(path, harness):
            text = (target.read(path) or b"").decode(errors="replace")
            paths += [folder_of(path) + name for name in harness.loads(path, text)]
    return {path for path in map(posixpath.normpath, paths) if path in target.files}


def _project_in(tree: Tree, entry: Entry) -> Project:
    """Where the runner would start if that tree were checked out. Only the files above the test decide."""
    file = PurePosixPath(file_of(entry.test))
    if str(file) not in tree.files:
        raise GateError(f"the target has no file {file}")
    if entry.runner:
        return Project(tree.repo.root, entry.folder, entry.runner)
    above = {str(folder) for folder in file.parents}
    with tempfile.TemporaryDirectory(prefix="gate-") as temporary:
        top = Path(temporary)
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        for path in (".git", *(path for path in tree.files if (posixpath.dirname(path) or ".") in above)):
            is_read = path == str(file) or _is_settings(path, family_of(file.name).harness)
            (top / path).write_bytes((is_read and tree.read(path)) or b"")
        return Project(tree.repo.root, project_of(top / file, top).folder)


def _unlike_the_disk(root: Path, edits: Edits, touched: Sequence[str]) -> list[str]:
    """The touched files whose judged version is not the one that is checked out."""

    def on_disk(path: str) -> list[bytes] | None:
        return (root / path).read_bytes().splitlines() if (root / path).is_file() else None

    judged = {path: version and version[1].splitlines() for path, version in edits.items() if path in touched}
    return [path for path in judged if judged[path] != on_disk(path)]


def _units(change: Change, test: str, touched: Sequence[str]) -> dict[str, list[str]]:
    """The Python packages and lone modules that hold the touched paths, each with its files in the test's language."""
    files, found, own = change.merged.files, {}, file_of(test)
    for path in touched:
        packages = [str(folder) for folder in PurePosixPath(path).parents if f"{folder}/__init__.py" in files]
        if packages and is_pytests(test):
            name = f"{packages[-1]}/"
        elif not is_in_language_of(path, own):
            continue
        elif path in files and path in change.target.files:
            name = path
        elif not (name := folder_of(path)):  # What is new or gone need not be loaded, but its folder must.
            continue
        if name not in found:
            found[name] = [
                each
                for each in files
                if each.startswith(name) and is_in_language_of(each, own) and not is_test_file(each)
            ]
    return {name: inside for name, inside in found.items() if inside}
