"""Which range of history a check judges: by hand, before a commit or before a push."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple, Protocol

from gate.errors import GateError
from gate.text import command
from gate.vcs.change import INDEX, WORKTREE, Range, Tree, diff_query, edits_between, empty_tree, staged_paths, tree_at
from gate.vcs.refs import (
    HEADS,
    LISTING,
    USUAL_DEFAULTS,
    Branches,
    Refs,
    Tip,
    ask_remote,
    split_steps,
    without_login,
)
from gate.vcs.repo import OBJECT_ID, Repo, is_null

NAME_A_TARGET = "name the target with --base or the git setting gate.base"
_NAME_ANOTHER = "name a branch or commit that exists; `git branch --all` lists the branches"
_NOT_A_REF = re.compile(r"^-|\.\.|@\{|[\s~^:?*\[\\]")
_REVIEW = "refs/for/"  # Gerrit: a change proposed for the branch, which does not move it
# By convention, origin may be a fork of upstream, and any other remote a fork of either. Never the other way round:
# a contributor's main branch, or a backup's, holds commits that nobody has accepted.
_SOURCES = ("upstream", "origin")


class Ledgers(Protocol):
    """What choosing a target needs to know of the ledgers."""

    def is_ledger(self, path: str) -> bool: ...

    def trunks(self, tree: Tree) -> Sequence[str]:
        """The `trunks` setting, given the default branch's files. A change must not choose its own."""


class Targets:
    """Picks the branch that a change is headed for. A trunk is the default branch, or one that `trunks` names."""

    def __init__(self, refs: Refs, branches: Branches, ledgers: Ledgers) -> None:
        self.refs = refs
        self.branches = branches
        self._ledgers = ledgers

    def is_trunk(self, branch: str) -> bool:
        default = self.branches.default
        if default is None:
            return False
        return branch == default.branch or any(fnmatchcase(branch, pattern) for pattern in self._patterns)

    def nearest(self, heads: Sequence[str], *, besides: str = "") -> Tip:
        """The trunk with the nearest merge base. `besides` is a new trunk, which cannot be its own target."""
        default = self.branches.default
        if default is None:
            raise _no_default(self.refs)
        others = [tip for name, tip in self.branches.tips.items() if name not in (default.branch, besides)]
        trunks = [default, *(tip for tip in others if self.is_trunk(tip.branch))]
        self.refs.require(trunks)
        own = self.refs.nearest(trunks, heads)
        return self.refs.nearest([own, *self._forked_from(own)], heads)

    def _forked_from(self, trunk: Tip) -> list[Tip]:
        """The trunks of the remotes that this trunk's remote is a fork of. A fork is often behind them."""
        sources = _SOURCES[: _SOURCES.index(trunk.remote)] if trunk.remote in _SOURCES else _SOURCES
        found = []
        for remote in sources:
            branches = self.refs.branches(remote)
            default = branches.default
            if remote not in self.refs.remotes or default is None or default.remote != remote:
                continue
            if self._follows(trunk, branches.tips.get(trunk.branch, default)):
                found += [default, *(tip for name, tip in branches.tips.items() if self.is_trunk(name))]
        return list(dict.fromkeys(found))

    def _follows(self, fork: Tip, source: Tip) -> bool:
        """Whether a fork's trunk only follows its source. One that has edited a ledger has terms of its own."""
        repo = self.refs.repo
        base = repo.ask("merge-base", fork.commit, source.commit)
        return base is not None and not any(map(self._ledgers.is_ledger, edits_between(repo, base, fork.commit)))

    @cached_property
    def _patterns(self) -> Sequence[str]:
        default = self.branches.default
        assert default is not None
        self.refs.require([default])
        return self._ledgers.trunks(tree_at(self.refs.repo, default.commit))


def named_target(refs: Refs, base: str | None) -> Tip | None:
    """The target that `--base` or `gate.base` names, if either is set."""
    name = base or refs.repo.config.get("gate.base")
    if not name:
        return None
    if tip := refs.find(name):
        return tip
    source = "the base" if base else "gate.base"
    raise GateError(f"{source} {name} was not found", _how_to_fetch(refs, name))


def branch_range(refs: Refs, target: Tip, heads: Sequence[str], head: str, head_name: str) -> Range:
    """The range from the merge base of the target and `heads`, to `head`: a commit or the working tree."""
    base = refs.merge_base(target, heads)
    if base is None:
        raise GateError(
            f"{head_name} shares no history with {target.name}",
            f"{NAME_A_TARGET}, choosing a commit that the change descends from",
        )
    start = str(target) if base == target.commit else f"the merge base with {target.name} ({base[:7]})"
    return Range(base, target.commit, head, f"{start} to {head_name}")


def direct_range(before: Tip, after: Tip) -> Range:
    """The range of a commit that replaces the target's tip."""
    return Range(before.commit, before.commit, after.commit, f"{before} to {after}")


def no_range(head: str, what: str) -> Range:
    return Range(None, None, head, f"{what} has no range")


def _fetch(refs: Refs, remote: str, *wanted: str) -> str:
    """The command that fetches the whole history of every branch of a remote, and whatever else is wanted."""
    depth = ["--unshallow"] if refs.repo.shallow else []
    return command("git", "fetch", *depth, remote, f"+{HEADS}*:refs/remotes/{remote}/*", *wanted)


def _how_to_fetch(refs: Refs, name: str) -> str:
    root, steps = split_steps(name)
    if not refs.remotes or _NOT_A_REF.search(root) or (steps and refs.find(root) and not refs.repo.shallow):
        return _NAME_ANOTHER
    short = root.removeprefix("refs/remotes/").removeprefix(HEADS)
    remote = next((remote for remote in refs.remotes if short.startswith(remote + "/")), refs.remote)
    if short == f"{remote}/HEAD":
        return _how_to_learn_the_default(refs, remote)
    if short.startswith("refs/"):
        wanted = f"{short}:{short}"
    elif OBJECT_ID.fullmatch(root):
        wanted = root
    else:  # it could be a branch, a tag or a short commit id
        wanted = "--tags"
    return f"check the spelling, or run {_fetch(refs, remote, wanted)}"


def _how_to_learn_the_default(refs: Refs, remote: str) -> str:
    set_head = command("git", "remote", "set-head", remote, "--auto")
    return f"run {_fetch(refs, remote)} and then {set_head}"


def _no_default(refs: Refs) -> GateError:
    if not refs.remotes:
        return GateError("no target was found: there is no default branch, main or master", NAME_A_TARGET)
    cause = f"no target was found: this clone knows no default branch, main or master of {refs.remote}"
    remedy = f"{_how_to_learn_the_default(refs, refs.remote)}, or push that branch if it is new, or {NAME_A_TARGET}"
    return GateError(cause, remedy)


def local_range(repo: Repo, ledgers: Ledgers, *, base: str | None, head: str | None, staged: bool) -> Range:
    """The range of a check that is run by hand, or before a commit."""
    refs = Refs(repo)
    if staged and not base:
        return _staged_range(refs)
    repo.expect(*LISTING)
    target = named_target(refs, base)
    if head:
        tip = refs.find(head)
        if tip is None:
            raise GateError(f"the head {head} was not found", _NAME_ANOTHER)
        heads, end, end_name = [tip.commit], tip.commit, str(tip)
    else:
        end, end_name = (INDEX, "the index") if staged else (WORKTREE, "the working tree")
        tip = refs.revision("HEAD")
        if tip is None:
            empty = empty_tree(repo)
            return Range(empty, target.commit if target else empty, end, f"an empty repository to {end_name}")
        if staged:
            staged_paths(repo, tip.commit)  # refuses conflicts
        heads = [tip.commit, *refs.merge_heads()]
    branches = refs.branches(refs.remote)
    if not (target or branches.default or refs.remotes) and len(refs.local) == 1:
        (target,) = refs.local.values()
    target = target or Targets(refs, branches, ledgers).nearest(heads)
    return branch_range(refs, target, heads, end, end_name)


def _staged_range(refs: Refs) -> Range:
    tip, merging = refs.revision("HEAD"), refs.merge_heads()
    base = tip.commit if tip else empty_tree(refs.repo)
    anything = bool(staged_paths(refs.repo, base))
    if merging:
        label = f"both sides of the merge ({base[:7]}, {merging[0][:7]}) to the index"
        return Range(base, merging[0], INDEX, label, merging=merging)
    label = f"{tip or 'an empty repository'} to the index"
    return Range(base, base, INDEX, label, "" if anything else "Nothing is staged.")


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
    if (default := push.branches.default) and OBJECT_ID.fullmatch(updates[0].after):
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


class _Push(Targets):
    """Works out the range of each branch in one push."""

    def __init__(self, refs: Refs, ledgers: Ledgers, remote: str | None, base: str | None) -> None:
        self.remote = next((name for name, url in refs.remotes.items() if url == remote), remote or refs.remote)
        self.tracked, self.base = refs.tracked(self.remote), base
        super().__init__(refs, refs.branches(self.remote), ledgers)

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
        if self.is_trunk(branch):
            return self._to_trunk(update, tip)
        named = named_target(self.refs, self.base)
        if named and named.is_branch(self.remote, branch):  # measured against itself, it would always pass
            if update.before:
                return self._to_trunk(update, tip)
            named = None
        if not named and self.branches.default is None:
            # Nothing in this clone says which branch is the default, but the remote is within reach.
            self.branches = branches = ask_remote(self.refs.repo, self.remote)
            if not branches.tips:
                return no_range(tip.commit, "the first push to an empty remote")
            if branches.default is None and branch in USUAL_DEFAULTS:
                return no_range(tip.commit, f"the first push of {branch} to this remote")
            if self.is_trunk(branch) or list(branches.tips) == [branch]:
                return self._to_trunk(update, tip)
        return self._to_branch(tip, named)

    def _to_trunk(self, update: _Update, tip: Tip) -> Range:
        before, tracked, default = update.before, self.tracked.get(tip.name), self.branches.default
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
            target = self.nearest([tip.commit], besides=tip.name)
        return branch_range(self.refs, target, [tip.commit], tip.commit, str(tip))
