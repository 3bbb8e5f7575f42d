"""Where two lines of history meet, and whether a shallow clone can be sure of it."""

from __future__ import annotations

from collections.abc import Sequence

from gate.errors import GateError
from gate.text import command
from gate.vcs.refs import Refs, Tip


class Ancestry:
    """Finds merge bases in the history that the clone has. In CI a subclass fetches the rest."""

    def __init__(self, refs: Refs) -> None:
        self.refs = refs
        self.repo = refs.repo

    def require(self, tips: Sequence[Tip]) -> None:
        """Make sure that the clone has these commits."""
        for tip in tips:
            if not self.repo.objects.commit(tip.commit):
                fetch = command("git", "fetch", tip.remote or self.refs.remote, tip.branch or tip.commit)
                raise GateError(f"{tip} is not in this clone", f"run {fetch}")

    def deepen(self, target: Tip, heads: Sequence[str]) -> None:
        """Get more of a shallow clone's history."""
        remote = target.remote or self.refs.remote
        raise GateError(
            f"this clone is too shallow to tell where the change left {target.name}",
            f"run {command('git', 'fetch', '--unshallow', remote)}",
        )

    def merge_base(self, target: Tip, heads: Sequence[str]) -> str | None:
        """The merge base of the target and a merge of the heads. None if they share no history."""
        if target.commit in heads:
            return target.commit
        while True:
            base = self.repo.ask("merge-base", target.commit, *heads)
            if base == target.commit or not self.cut_off([target.commit, *heads], base):
                return base
            self.deepen(target, heads)

    def nearest(self, targets: Sequence[Tip], heads: Sequence[str]) -> Tip:
        """The target that lacks the fewest of the heads' commits. The first wins a tie."""
        if len(targets) == 1:
            return targets[0]
        if self.repo.shallow:
            for target in targets:
                self.merge_base(target, heads)  # counts are right only once the history reaches back that far
        least = self._lacking(targets, heads)
        counts = {}
        for target in targets:
            counts[target] = self._lacking([target], heads)
            if counts[target] == least:
                break
        return min(counts, key=counts.__getitem__)

    def cut_off(self, commits: Sequence[str], base: str | None = None) -> set[str]:
        """The commits above the base whose parents a shallow clone hides. A nearer base could lie behind them."""
        if not self.repo.shallow:
            return set()
        ends = self.repo.run("rev-list", "--max-parents=0", *commits, *([f"^{base}"] if base else []), "--").split()
        return {commit for commit in ends if self.repo.objects.parents(commit)}

    def _lacking(self, targets: Sequence[Tip], heads: Sequence[str]) -> int:
        revisions = "\n".join([*heads, *(f"^{target.commit}" for target in targets)]) + "\n"
        return int(self.repo.run("rev-list", "--count", "--stdin", stdin=revisions.encode()))
