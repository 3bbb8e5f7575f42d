"""The history that a clone knows: its branches, where they meet, and how CI fetches what the clone lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from gate.errors import GateError
from gate.text import command
from gate.vcs.repo import OBJECT_ID, GitFailed, Repo

USUAL_DEFAULTS = ("main", "master")
HEADS = "refs/heads/"
LISTING = ("for-each-ref", "--format=%(refname) %(objectname) %(symref)", HEADS, "refs/remotes/")
_QUIETLY = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--refmap=")
_FIRST_STEP = 32
_LONGEST_STEP = 2**30  # git holds a depth in 32 bits


class Tip(NamedTuple):
    """A commit and its name. `branch` is the name without a remote, and is empty for what is not a branch."""

    name: str
    commit: str
    branch: str = ""
    remote: str = ""

    def is_branch(self, remote: str, branch: str) -> bool:
        """Whether this is that branch of the remote, or this clone's copy of it."""
        return self.branch == branch and self.remote in ("", remote)

    def __str__(self) -> str:
        return self.commit[:7] if self.commit.startswith(self.name) else f"{self.name} ({self.commit[:7]})"


class Branches(NamedTuple):
    """The branches of one remote, by their names there."""

    default: Tip | None
    tips: Mapping[str, Tip]


class Refs:
    """A clone's branches and remotes, and where they meet. It fetches nothing, and asks git for each list once."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo

    @cached_property
    def remotes(self) -> dict[str, str]:
        """Each remote's URL."""
        settings = self.repo.config.items()
        return {key[7:-4]: url for key, url in settings if key.startswith("remote.") and key.endswith(".url")}

    @cached_property
    def remote(self) -> str:
        """The remote that is meant when none is named."""
        return "origin" if "origin" in self.remotes else next(iter(self.remotes), "origin")

    @cached_property
    def local(self) -> dict[str, Tip]:
        return {name: Tip(name, commit, name) for name, (commit, _) in self._below(HEADS).items()}

    def tracked(self, remote: str) -> dict[str, Tip]:
        return {
            name: Tip(f"{remote}/{name}", commit, name, remote)
            for name, (commit, _) in self._below(f"refs/remotes/{remote}/").items()
            if name != "HEAD"
        }

    def branches(self, remote: str) -> Branches:
        """A remote's branches as last fetched. What it lacks is taken from the usual remote, then from this clone."""
        for source in dict.fromkeys((remote, self.remote)):
            tips, prefix = self.tracked(source), f"refs/remotes/{source}/"
            _, pointer = self._table.get(prefix + "HEAD", ("", ""))
            if default := first_of(tips, pointer.removeprefix(prefix), *USUAL_DEFAULTS):
                return Branches(default, tips)
        names = list(USUAL_DEFAULTS)
        if self.tracked(self.remote) and "*" in self.repo.config.get(f"remote.{self.remote}.fetch", ""):
            # The remote has only other branches, so a local `master` was left behind, unless this is a new fork.
            names = [name for name in names if name in self.tracked("upstream")]
        return Branches(first_of(self.local, *names), self.tracked(remote) or self.local)

    def find(self, name: str) -> Tip | None:
        """What a user means by a name. Unlike git, this puts a branch before a tag of the same name."""
        root, steps = split_steps(name)
        if steps:
            tip = self.find(root)
            found = self.revision(tip.commit + steps) if tip else None
            return Tip(name, found.commit) if found else None
        if tip := self.local.get(name.removeprefix(HEADS)):
            return tip
        for remote in self.remotes:
            short = name.removeprefix("refs/remotes/")
            if short.startswith(remote + "/") and (tip := self.tracked(remote).get(short[len(remote) + 1 :])):
                return tip
        return self.tracked(self.remote).get(name.removeprefix(HEADS)) or self.revision(name)

    def revision(self, name: str) -> Tip | None:
        """The commit that git takes a name for."""
        try:
            found = self.repo.text("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        except GitFailed:
            return None
        commit = self.repo.objects.commit(found)
        return Tip(name, commit) if commit else None

    def merge_heads(self) -> tuple[str, ...]:
        """The commits that an unfinished merge brings in."""
        file = self.repo.git_dir / "MERGE_HEAD"
        return tuple(OBJECT_ID.findall(os.fsdecode(file.read_bytes()))) if file.exists() else ()

    def require(self, tips: Sequence[Tip]) -> None:
        """Make sure that the clone has these commits."""
        for tip in tips:
            if not self.repo.objects.commit(tip.commit):
                fetch = command("git", "fetch", tip.remote or self.remote, tip.branch or tip.commit)
                raise GateError(f"{tip} is not in this clone", f"run {fetch}")

    def deepen(self, target: Tip, heads: Sequence[str]) -> None:
        """Get more of a shallow clone's history."""
        remote = target.remote or self.remote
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
            if base == target.commit or not self.repo.cut_off([target.commit, *heads], base):
                return base
            self.deepen(target, heads)  # A nearer base could lie behind the cut.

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

    def _lacking(self, targets: Sequence[Tip], heads: Sequence[str]) -> int:
        revisions = "\n".join([*heads, *(f"^{target.commit}" for target in targets)]) + "\n"
        return int(self.repo.run("rev-list", "--count", "--stdin", stdin=revisions.encode()))

    def _below(self, prefix: str) -> dict[str, tuple[str, str]]:
        return {name[len(prefix) :]: row for name, row in self._table.items() if name.startswith(prefix)}

    @cached_property
    def _table(self) -> dict[str, tuple[str, str]]:
        rows = (line.split(" ") for line in self.repo.run(*LISTING).split("\n")[:-1])
        return {name: (commit, pointer) for name, commit, pointer in rows}


def split_steps(name: str) -> tuple[str, str]:
    """`main~2^` as `main` and `~2^`."""
    match = re.fullmatch(r"([^~^:]+)([~^][~^0-9]*)", name)
    return (match[1], match[2]) if match else (name, "")


def first_of(tips: Mapping[str, Tip], *names: str) -> Tip | None:
    return next((tips[name] for name in names if name in tips), None)


def without_login(remote: str) -> str:
    """A remote's name or URL as a message may show it. A web URL can hold a password or a token."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", remote)


def ask_remote(repo: Repo, remote: str, default: str = "") -> Branches:
    """A remote's branches as they are now. Their commits may be missing from this clone."""
    tips, shown = {}, without_login(remote)
    for line in repo.run("ls-remote", "--symref", "--", remote, "HEAD", HEADS + "*").split("\n")[:-1]:
        value, _, ref = line.partition("\t")
        if value.startswith("ref: "):
            if ref == "HEAD":
                default = default or value.removeprefix("ref: " + HEADS)
        elif ref.startswith(HEADS):
            name = ref.removeprefix(HEADS)
            tips[name] = Tip(f"{shown}/{name}", value, name, shown)
    return Branches(first_of(tips, default, *USUAL_DEFAULTS), tips)


class FetchFailed(GateError):
    """The remote did not give what was asked for."""


class Fetcher(Refs):
    """The refs of a CI job, which fetches what its clone lacks. It asks for objects by id, so no ref moves."""

    def __init__(self, repo: Repo, access: str) -> None:
        """`access` is the remedy when the remote does not give what is asked for."""
        super().__init__(repo)
        self._access = access
        self._step = _FIRST_STEP

    def require(self, tips: Sequence[Tip]) -> None:
        missing = [tip for tip in tips if not self.repo.objects.commit(tip.commit)]
        if missing:
            # A depth would make a full clone shallow.
            depth = ["--depth=1"] if self.repo.shallow else []
            self._fetch(", ".join(map(str, missing)), depth, [tip.commit for tip in missing])

    def deepen(self, target: Tip, heads: Sequence[str]) -> None:
        commits = [target.commit, *heads]
        # A commit that was made in the job is unknown to the remote, but the ends of its history are not.
        ends = self.repo.cut_off(commits)
        self._fetch(f"the history of {target.name}", [f"--deepen={self._step}"], sorted(ends))
        self._step = min(self._step * 4, _LONGEST_STEP)
        # Counting commits would miss a fetch that only joins up those that were here already.
        if self.repo.cut_off(commits) == ends:
            raise FetchFailed(f"{self.remote} has no more history of {target.name} to give", self._access)

    def branches_now(self, default: str) -> Branches:
        """The remote's branches now or, where it cannot be asked, as the checkout fetched them."""
        try:
            return ask_remote(self.repo, self.remote, default)
        except GitFailed as error:
            tips = self.tracked(self.remote) or ({} if self.remotes else self.local)
            known = tips.get(default) if default else self.branches(self.remote).default
            if known is None:
                raise FetchFailed(f"cannot list the remote's branches: {error.stderr.strip()}", self._access) from error
            return Branches(known, tips)

    def obtain(self, name: str) -> Tip:
        """What a user means by a name, here or on the remote. Its commit is fetched."""
        root, steps = split_steps(name)
        tip = self.find(name) or (self._find_ancestor(self.obtain(root), steps) if steps else self._find_remote(name))
        if tip is None:
            raise GateError(
                f"the base {name} was not found, here or on {self.remote}",
                "name a branch, a tag or a full commit id",
            )
        self.require([tip])
        return tip

    def _find_ancestor(self, root: Tip, steps: str) -> Tip | None:
        while not (found := self.revision(root.commit + steps)) and self.repo.cut_off([root.commit]):
            self.deepen(root, [])
        return Tip(root.name + steps, found.commit) if found else None

    def _find_remote(self, name: str) -> Tip | None:
        if OBJECT_ID.fullmatch(name):
            return Tip(name, name)
        if not self.remotes:
            return None
        short = name.removeprefix("refs/remotes/").removeprefix(self.remote + "/").removeprefix(HEADS)
        tag = "refs/tags/" + name.removeprefix("refs/tags/")
        wanted = (HEADS + short, tag + "^{}", tag, short)
        listing = self.repo.run("ls-remote", "--", self.remote, *wanted)
        found = {ref: commit for commit, _, ref in (line.partition("\t") for line in listing.split("\n"))}
        tips = (Tip(name, found[ref], short if ref == HEADS + short else "") for ref in wanted if found.get(ref))
        return next(tips, None)

    def _fetch(self, what: str, options: Sequence[str], commits: Sequence[str]) -> None:
        try:
            self.repo.run("fetch", *_QUIETLY, *options, "--", self.remote, *commits)
        except GitFailed as error:
            raise FetchFailed(f"cannot fetch {what}: {error.stderr.strip()}", self._access) from error
