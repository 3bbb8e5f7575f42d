"""Compares the checks of two versions of a test."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from gate.languages.checks import NOT_AWAITED, SAME_SIDES, Body, Check, Checks, Strictness, words_in
from gate.languages.claims import is_inert, sounds_like_check
from gate.selection.settings import grouped
from gate.text import quoted

_LONGEST_QUOTE = 60
_QUERY = r"\bquery(?:All)?By"  # Testing Library's way to look for an element without failing.
_PATCHING = r"(?i)\b(monkeypatch|mocker|patch|setattr|setitem|setenv|spyOn|addCleanup|addfinalizer)\b"
# Once the code stops raising, or where an error fails the test anyway, a bare call is all that such a check leaves.
_ABOUT_ERRORS = (
    r"(?i)raises|warns|deprecated_call|throw|panic|rejects|\berr\b|noerror|is_ok|^(?:raise|(?:\w+\.)?fail)\b"
)


class Harm(NamedTuple):
    """One way in which a test checks less than it did."""

    why: str
    line: int | None = None  # in the newer version
    certain: bool = True
    only_rows: bool = False  # The rows that are left check as much as before.


def hollow(checks: Checks) -> Harm | None:
    """Why a test verifies nothing, judged by itself. One that only runs code may be there to see that it runs."""
    if checks.live or checks.acts or any(check.dead == SAME_SIDES for check in checks.dead):  # That may test `==`.
        return None
    return _dead(checks.dead[0]) if checks.dead else Harm("its body does nothing that could fail")


def hollowed(old: Checks, new: Checks) -> Harm | None:
    """Why a test that could fail no longer can."""
    if new.live or not (old.live or old.acts):
        return None
    was_dead = {(check.text, check.dead) for check in old.dead}
    killed = [check for check in new.dead if (check.text, check.dead) not in was_dead]
    if new.acts and not (killed and old.live):
        return None
    harm = _dead(killed[0]) if killed else Harm("its body does nothing that could fail")
    # A fixture, a decorator or a function that is new to the test may have taken its checks over.
    is_in_doubt = new.inputs - old.inputs or _handed_over(old, new, old.live)
    # Vitest waits for a forgotten assertion by itself, so only the loss of an `await` is surely a shortcut.
    is_forgotten = bool(killed) and killed[0].dead == NOT_AWAITED and len(missing(old.live, killed)) == len(old.live)
    return harm._replace(certain=not (is_in_doubt or is_forgotten))


def lost_last_check(old: Body, new: Body, moved: Collection[str]) -> bool:
    """Whether a test still runs its code and checks nothing, with nothing new in it that could do the checking."""
    lost = [check for check in old.checks.live if check.text not in moved and not re.search(_ABOUT_ERRORS, check.text)]
    if new.checks.live or not lost or new.checks.inputs - old.checks.inputs:
        return False
    known = {*old.words, *new.names}
    called = (name for name in re.findall(r"([\w.]+)!?\(", new.text) if name.rpartition(".")[2] not in known)
    return all(is_inert(name) or re.search(_QUERY, name) for name in called)


def no_longer_awaited(old: Body, new: Body) -> Harm | None:
    """A helper that checks, and whose `await` is gone. It may have stopped being asynchronous."""
    for name in re.findall(r"\bawait ([\w.]+)\(", old.text):
        bare = rf"(?m)^\s*{re.escape(name)}\("
        is_helper = name != "expect" and sounds_like_check(name.rpartition(".")[2])
        if is_helper and len(re.findall(bare, new.text)) > len(re.findall(bare, old.text)):
            return Harm(f"`{name}` is no longer awaited")
    return None


def weakened(old: Checks, new: Checks, moved: Collection[str]) -> Harm | None:
    """The first way in which a test checks less. `moved` has the text of each check that other tests gain."""
    lost = [check for check in missing(old.live, new.live) if check.text not in moved]
    gained = missing(new.live, old.live)
    texts = {check.text for check in lost}
    if killed := [check for check in missing(new.dead, old.dead) if check.text in texts]:
        return _dead(killed[0])
    # `assert verify(x)` became `verify(x)`, which only sounds like a check.
    asked = {subject: check for check in lost for subject in check.claim.subjects[:1]}
    for check in gained:
        if check.text in asked and check.claim.strictness is None:
            return Harm(f"{_quoted(asked[check.text])} became a call whose answer is dropped", check.line)
    harm = _loosened(lost, gained) or _dropped(old, new, lost, gained) or _displaced(old, new, lost, gained)
    return harm or made_conditional(old, new) or _narrowed(old, new, moved)


def missing(checks: Iterable[Check], among: Iterable[Check]) -> list[Check]:
    """The checks that have no equal among some others. Each of those stands for one check only."""
    left = Counter(check.text for check in among)
    found = []
    for check in checks:
        left[check.text] -= 1
        if left[check.text] < 0:
            found.append(check)
    return found


def _loosened(lost: list[Check], gained: list[Check]) -> Harm | None:
    """A check that gave way to a looser one on the same subject, as `total == 3` does to `total > 0`."""
    taken: set[int] = set()
    by_subject = grouped((subject, at) for at, check in enumerate(gained) for subject in check.claim.subjects)
    for was in lost:
        parts = [each[: sign.start()] for each in was.claim.subjects for sign in islice(re.finditer(r"\(", each), 20)]
        near = sorted({at for each in (*was.claim.subjects, *parts) for at in by_subject.get(each, ())} - taken)
        free = [gained[at] for at in near]
        heirs = [check for check in free if check.claim.subjects[:1] == was.claim.subjects[:1] and was.claim.subjects]
        heirs = heirs or [check for check in free if set(check.claim.subjects) & set(was.claim.subjects)]
        heirs = heirs or [check for check in free if _is_about_a_part(check, was) and _is_looser(check, was)]
        if heirs and all(_is_looser(check, was) for check in heirs):
            return Harm(f"{_quoted(was)} became the looser {_quoted(heirs[0])}", heirs[0].line)
        if heirs:
            taken.add(near[free.index(next(check for check in heirs if not _is_looser(check, was)))])
    return None


def _is_about_a_part(now: Check, was: Check) -> bool:
    """`tax` is a part of `tax(100)`."""
    return any(old.startswith(f"{new}(") for new in now.claim.subjects[:1] for old in was.claim.subjects)


def _is_looser(now: Check, was: Check) -> bool:
    new, old = now.claim, was.claim
    if old.is_flag and old.strictness is None:  # Only true passed, or only false.
        return not new.is_flag and (new.strictness == Strictness.VAGUE or new.tolerance > 0)
    if new.strictness is None or old.strictness is None:
        return False
    return new.strictness < old.strictness or (new.strictness == old.strictness and new.tolerance > old.tolerance)


def _dropped(old: Checks, new: Checks, lost: list[Check], gained: list[Check]) -> Harm | None:
    """Fewer checks than before, unless a table, a wider check or a helper does the work of those that went."""
    if len(lost) <= len(gained):
        return None
    if gained and (new.repeats > old.repeats or new.cases > old.cases):
        return None
    bare = [check for check in lost if not any(_takes_in(wider, check) for wider in gained)]
    if not bare or _handed_over(old, new, bare):
        return None
    if killed := missing(new.dead, old.dead):
        return _dead(killed[0])
    count = min(len(bare), len(lost) - len(gained))
    if not new.live:
        return Harm(f"it has no check left, and had {_quoted(bare[0])}")
    return Harm(f"it lost {_quoted(bare[0])}" if len(bare) == 1 else f"it lost {count} of its {len(old.live)} checks")


def _displaced(old: Checks, new: Checks, lost: list[Check], gained: list[Check]) -> Harm | None:
    """A check that gave way to others that almost anything passes, whatever those look at."""
    claims = [check.claim for check in gained]
    if not claims or not all(it.strictness == Strictness.VAGUE and it.subjects and not it.is_flag for it in claims):
        return None
    was = next((check for check in lost if check.claim.is_flag or _is_looser(gained[0], check)), None)
    if was is None or any(it.subjects[:1] == was.claim.subjects[:1] for it in claims) or _handed_over(old, new, lost):
        return None
    return Harm(f"{_quoted(was)} gave way to the vague {_quoted(gained[0])}", gained[0].line)


def _takes_in(wider: Check, check: Check) -> bool:
    """`(a, b) == (1, 2)` takes in `a == 1`, and `user == User(...)` takes in `user.name == ...`."""
    if wider.claim.strictness is None and not wider.claim.is_flag:  # A helper from elsewhere may check many things.
        return True
    if _is_looser(wider, check):
        return False
    variable = check.claim.variable
    return any(
        (own != other and own in other) or own.startswith((f"{other}.", f"{other}["))
        for own in check.claim.subjects[:1]
        for other in wider.claim.subjects
    ) or any(variable != other and variable in words_in(other) for other in wider.claim.subjects)


def _handed_over(old: Checks, new: Checks, checks: list[Check]) -> bool:
    """Whether the test newly calls a function from elsewhere with something that these checks held."""
    held = {word for check in checks for word in words_in(check.text)}
    before = {word for name, text in old.calls for word in (name, *words_in(text))} | held
    fresh = (text for name, text in new.calls if name not in before and not re.search(f"{_PATCHING}|{_QUERY}", name))
    return any(held.intersection(words_in(text)) for text in fresh)


def made_conditional(old: Checks, new: Checks) -> Harm | None:
    """A check that every run used to make, and that some now pass over with no other in its place."""
    always = {check.text for check in old.live} - {check.text for check in old.live if check.conditional}
    always -= {check.text for check in new.live if not check.conditional}
    has_other_branch = any(check.conditional for check in missing(new.live, old.live))
    for check in new.live:
        if check.text in always and not has_other_branch:
            return Harm(f"{_quoted(check)} now runs only under a condition", check.line)
    return None


def _narrowed(old: Checks, new: Checks, moved: Collection[str]) -> Harm | None:
    """The checks are still there, but they see less."""
    for check in new.live:
        for name in sorted(new.mocked - old.mocked):
            if any(re.match(rf"(?:await |\w+\.)*{re.escape(name)}\(", each) for each in check.claim.subjects[:1]):
                return Harm(f"{_quoted(check)} now checks a mock of `{name}`", check.line)
    is_split = any(check.text in moved for check in new.live)
    if 0 < new.cases < old.cases and new.repeats == old.repeats and not is_split:
        return Harm(f"it lost {old.cases - new.cases} of its {old.cases} cases", only_rows=True)
    return None


def _dead(check: Check) -> Harm:
    return Harm(f"{_quoted(check)} {check.dead}", check.line)


def _quoted(check: Check) -> str:
    return quoted(check.text if len(check.text) <= _LONGEST_QUOTE else f"{check.text[: _LONGEST_QUOTE - 3]}...")
