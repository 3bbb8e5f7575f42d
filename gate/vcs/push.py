"""The ranges of a push, from git's pre-push lines or from the variables that pre-commit and prek set."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gate.errors import GateError
from gate.text import command
from gate.vcs.ancestry import Ancestry
from gate.vcs.change import Range
from gate.vcs.ranges import Ledgers, Targets, branch_range, direct_range, local_range, named_target, no_range
from gate.vcs.refs import HEADS, LISTING, Refs, Tip, ask_remote, without_login
from gate.vcs.repo import OBJECT_ID, Repo, is_null
from gate.vcs.tree import diff_query

_REVIEW = "refs/for/"  # Gerrit: a change proposed for the branch, which does not move it


class _Update(NamedTuple):
    ref: str  # its name on the remote
    before: str | None  # None if it is new there
    after: str
    guessed: bool = False  # pre-commit makes up a `before` for a new branch, and gives none for a root commit


def push_ranges(
    repo: Repo,
    ledgers: Ledgers,
    *,
    remote: str | None,
    base: str | None,
    stdin: Callable[[], str],
    env: Mapping[str, str],
) -> list[Range]:
    if remote:  # git itself called the hook, so any variables are left over from some pre-commit further out
        env = {}
    if ref := env.get("PRE_COMMIT_REMOTE_BRANCH"):
        after = env.get("PRE_COMMIT_TO_REF") or env.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD"
        updates = [_Update(ref, env.get("PRE_COMMIT_FROM_REF") or None, after, guessed=True)]
        remote = env.get("PRE_COMMIT_REMOTE_NAME")
    elif env.get("PRE_COMMIT") or env.get("PRE_COMMIT_TO_REF"):  # `pre-commit run`, where nothing is being pushed
        base, head = base or env.get("PRE_COMMIT_FROM_REF"), env.get("PRE_COMMIT_TO_REF") or "HEAD"
        return [local_range(repo, ledgers, base=base, head=head, staged=False)]
    else:
        updates = [_parse(line) for line in stdin().split("\n") if line.strip()]
    updates = [update for update in updates if update.ref.startswith((HEADS, _REVIEW)) and not is_null(update.after)]
    if not updates:
        return []
    repo.expect(*LISTING)
    push = _Push(Refs(repo), ledgers, remote, base)
    if (default := push.targets.branches.default) and OBJECT_ID.fullmatch(updates[0].after):
        repo.expect(*diff_query(default.commit, updates[0].after))  # Git compares them while we read the ledgers.
    ranges = (push.range_of(update) for update in updates)
    return list({(found.base, found.target, found.head): found for found in ranges}.values())


def _parse(line: str) -> _Update:
    # From the right: the local side is whatever the user typed, such as `HEAD@{2 days ago}`.
    words = line.rsplit(None, 3)
    if len(words) != 4 or not (OBJECT_ID.fullmatch(words[1]) and OBJECT_ID.fullmatch(words[3])):
        raise GateError(
            f"standard input is not what git gives a pre-push hook: {line[:200]}",
            "use --pre-push in that hook only, and pass on the hook's standard input",
        )
    _, after, ref, before = words
    return _Update(ref, None if is_null(before) else before, after)


class _Push:
    """Works out the range of each branch in one push."""

    def __init__(self, refs: Refs, ledgers: Ledgers, remote: str | None, base: str | None) -> None:
        self.refs = refs
        self.remote = next((name for name, url in refs.remotes.items() if url == remote), remote or refs.remote)
        self.tracked = refs.tracked(self.remote)
        self.ancestry = Ancestry(refs)
        self.base = base
        self.ledgers = ledgers
        self.targets = Targets(self.ancestry, refs.branches(self.remote), ledgers)

    def range_of(self, update: _Update) -> Range:
        branch = update.ref.removeprefix(HEADS)
        pushed = self.refs.repo.objects.commit(update.after)
        tip = Tip(branch, pushed) if pushed else self.refs.find(update.after)
        if tip is None:
            raise GateError(f"the pushed commit {update.after} was not found", "run the hook in the clone that pushes")
        tip = tip._replace(name=branch)
        if update.ref.startswith(_REVIEW):
            reviewed = self.tracked.get(update.ref.removeprefix(_REVIEW).partition("%")[0])
            return self._to_branch(tip, named_target(self.refs, self.base) or reviewed)
        if self.targets.is_trunk(branch):
            return self._to_trunk(update, tip)
        named = named_target(self.refs, self.base)
        if named and named.is_branch(self.remote, branch):  # measured against itself, it would always pass
            if update.before:
                return self._to_trunk(update, tip)
            named = None
        if not named and self.targets.branches.default is None:
            # Nothing in this clone says which branch is the default, but the remote is within reach.
            branches = ask_remote(self.refs.repo, self.remote)
            self.targets = Targets(self.ancestry, branches, self.ledgers)
            if not branches.tips:
                return no_range(tip.commit, "the first push to an empty remote")
            if self.targets.is_trunk(branch) or list(branches.tips) == [branch]:
                return self._to_trunk(update, tip)
        return self._to_branch(tip, named)

    def _to_trunk(self, update: _Update, tip: Tip) -> Range:
        before, tracked, default = update.before, self.tracked.get(tip.name), self.targets.branches.default
        is_default = default is not None and default.branch == tip.name
        if update.guessed and tracked:
            before = before or tracked.commit
        elif update.guessed and self.tracked and not is_default:
            before = None
        if before is None:
            if is_default and not tracked:
                return no_range(tip.commit, f"the first push of {tip.name} to this remote")
            return self._to_branch(tip, named_target(self.refs, self.base))
        name = f"{self.remote}/{tip.name}" if self.remote in self.refs.remotes else f"the remote's {tip.name}"
        if not self.refs.repo.objects.commit(before):
            fetch = command("git", "fetch", without_login(self.remote), update.ref)
            raise GateError(f"{name} is at {before[:7]}, which is not in this clone", f"run {fetch}, then push again")
        return direct_range(Tip(name, before), tip)

    def _to_branch(self, tip: Tip, target: Tip | None) -> Range:
        if target is None or target.is_branch(self.remote, tip.name):
            target = self.targets.nearest([tip.commit], besides=tip.name)
        return branch_range(self.ancestry, target, [tip.commit], tip.commit, str(tip))
