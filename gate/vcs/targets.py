"""Which branches are trunks, and which target a change is measured against."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from gate.errors import GateError
from gate.text import command
from gate.vcs.ancestry import Ancestry
from gate.vcs.change import Range
from gate.vcs.objects import OBJECT_ID
from gate.vcs.refs import HEADS, Branches, Refs, Tip
from gate.vcs.tree import Tree, tree_at

# Given the default branch's files, the ledger's `trunks`. A change must not choose its own.
Trunks = Callable[[Tree], Sequence[str]]

NAME_A_TARGET = "name the target with --base or the git setting gate.base"


class Targets:
    def __init__(self, ancestry: Ancestry, branches: Branches, trunks: Trunks) -> None:
        self.ancestry = ancestry
        self.branches = branches
        self._trunks = trunks

    def is_trunk(self, branch: str) -> bool:
        default = self.branches.default
        if default is None:
            return False
        return branch == default.branch or any(fnmatchcase(branch, pattern) for pattern in self._patterns)

    def nearest(self, heads: Sequence[str], *, besides: str = "") -> Tip:
        """The trunk with the nearest merge base. `besides` is a new trunk, which cannot be its own target."""
        default = self.branches.default
        if default is None:
            raise _no_default(self.ancestry.refs)
        others = [tip for name, tip in self.branches.tips.items() if name not in (default.branch, besides)]
        trunks = [default, *(tip for tip in others if self.is_trunk(tip.branch))]
        self.ancestry.require(trunks)
        return self.ancestry.nearest(trunks, heads)

    @cached_property
    def _patterns(self) -> Sequence[str]:
        default = self.branches.default
        assert default is not None
        self.ancestry.require([default])
        return self._trunks(tree_at(self.ancestry.repo, default.commit))


def named_target(refs: Refs, base: str | None) -> Tip | None:
    """The target that `--base` or `gate.base` names, if either is set."""
    name = base or refs.repo.config.get("gate.base")
    if not name:
        return None
    if tip := refs.find(name):
        return tip
    source = "the base" if base else "gate.base"
    raise GateError(f"{source} {name} was not found", _how_to_fetch(refs, name))


def branch_range(ancestry: Ancestry, target: Tip, heads: Sequence[str], head: str, head_name: str) -> Range:
    """From the merge base of the target and `heads` (commits), to `head` (a commit or the working tree)."""
    base = ancestry.merge_base(target, heads)
    if base is None:
        raise GateError(
            f"{head_name} shares no history with {target.name}",
            f"{NAME_A_TARGET}, choosing a commit that the change descends from",
        )
    start = str(target) if base == target.commit else f"the merge base with {target.name} ({base[:7]})"
    return Range(base, target.commit, head, f"{start} to {head_name}")


def direct_range(before: Tip, after: Tip) -> Range:
    """For a commit that replaces the target's tip."""
    return Range(before.commit, before.commit, after.commit, f"{before} to {after}")


def no_range(head: str, what: str) -> Range:
    return Range(None, None, head, f"{what} has no range")


def _fetch(refs: Refs, remote: str, *refspecs: str) -> str:
    return command("git", "fetch", *(["--unshallow"] if refs.repo.shallow else []), remote, *refspecs)


def _how_to_fetch(refs: Refs, name: str) -> str:
    if not refs.remotes or name.startswith("-"):
        return f"name a branch or commit that exists; {command('git', 'branch', '--all')} lists the branches"
    short = name.removeprefix("refs/remotes/").removeprefix(HEADS)
    remote = next((remote for remote in refs.remotes if short.startswith(remote + "/")), refs.remote)
    branch = short.removeprefix(remote + "/")
    if OBJECT_ID.fullmatch(name):
        refspecs = [name]
    elif name.startswith("refs/tags/"):
        refspecs = [f"{name}:{name}"]
    elif set(name) & set("~^:@ "):  # a revision such as HEAD~3, not a branch
        refspecs = []
    else:
        refspecs = [f"+{HEADS}{branch}:refs/remotes/{remote}/{branch}"]
    return f"check the spelling, or run {_fetch(refs, remote, *refspecs)}"


def _no_default(refs: Refs) -> GateError:
    cause = "no target was found: there is no default branch, main or master"
    if not refs.remotes:
        return GateError(cause, NAME_A_TARGET)
    fetch = _fetch(refs, refs.remote, f"+{HEADS}*:refs/remotes/{refs.remote}/*")
    set_head = command("git", "remote", "set-head", refs.remote, "--auto")
    return GateError(cause, f"run {fetch} and then {set_head}, or {NAME_A_TARGET}")
