"""The names that this clone knows: branches, remotes, and revisions as users type them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from gate.vcs.repo import OBJECT_ID, GitFailed, Repo

USUAL_DEFAULTS = ("main", "master")
HEADS = "refs/heads/"
LISTING = ("for-each-ref", "--format=%(refname) %(objectname) %(symref)", HEADS, "refs/remotes/")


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
    """A clone's branches and remotes. Git is asked for each list once."""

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
        return Branches(first_of(self.local, *USUAL_DEFAULTS), self.tracked(remote) or self.local)

    def find(self, name: str) -> Tip | None:
        """What a user means by a name. Unlike git, this puts a branch before a tag of the same name."""
        root, steps = split_steps(name)
        if steps:
            tip = self.find(root)
            found = tip and self.revision(tip.commit + steps)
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
