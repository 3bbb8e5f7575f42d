"""The range of a check run by hand, or before a commit."""

from __future__ import annotations

from gate.errors import GateError
from gate.text import command
from gate.vcs.ancestry import Ancestry
from gate.vcs.change import INDEX, WORKTREE, Range
from gate.vcs.refs import Refs, Tip
from gate.vcs.repo import Repo
from gate.vcs.targets import Ledgers, Targets, branch_range, named_target
from gate.vcs.worktree import empty_tree, staged_paths

__all__ = ["Ledgers", "local_range"]


def local_range(repo: Repo, ledgers: Ledgers, *, base: str | None, head: str | None, staged: bool) -> Range:
    refs = Refs(repo)
    if staged and not base:
        return _staged_range(refs)
    target = named_target(refs, base)
    if head:
        tip = refs.find(head)
        if tip is None:
            raise GateError(
                f"the head {head} was not found",
                f"name a branch or commit that exists; {command('git', 'branch', '--all')} lists the branches",
            )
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
    ancestry = Ancestry(refs)
    return branch_range(ancestry, target or _trunk(ancestry, ledgers, heads), heads, end, end_name)


def _trunk(ancestry: Ancestry, ledgers: Ledgers, heads: list[str]) -> Tip:
    refs = ancestry.refs
    branches = refs.branches(refs.remote)
    if branches.default is None and not refs.remotes and len(refs.local) == 1:
        return next(iter(refs.local.values()))
    return Targets(ancestry, branches, ledgers).nearest(heads)


def _staged_range(refs: Refs) -> Range:
    tip, merging = refs.revision("HEAD"), refs.merge_heads()
    base = tip.commit if tip else empty_tree(refs.repo)
    anything = bool(staged_paths(refs.repo, base))
    if merging:
        label = f"both sides of the merge ({base[:7]}, {merging[0][:7]}) to the index"
        return Range(base, merging[0], INDEX, label, merging=merging)
    label = f"{tip or 'an empty repository'} to the index"
    return Range(base, base, INDEX, label, "" if anything else "Nothing is staged.")
