"""The files that a project commits. One that exists is never overwritten."""

from __future__ import annotations

import json
import os
import re
from importlib import resources

from gate.errors import GateError
from gate.files import write_whole
from gate.init.step import Step
from gate.text import some
from gate.vcs.repo import Repo

LEDGER = "quarantine.toml"
# What is left to do on GitHub once each is written.
WORKFLOWS = {
    "quarantine-gate.yml": "make `quarantine-gate` a required check and create the label `quarantine-override`",
    "quarantine-replay.yml": "allow Actions to create pull requests, so that the weekly replay can propose its rows",
}
ACTION_PLACEHOLDER = "OWNER/quarantine-gate@0000000000000000000000000000000000000000"


def write_ledger(repo: Repo) -> Step:
    """A starter ledger at the top of the repository, unless there is a ledger anywhere in it."""
    listed = repo.run("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(glob)**/{LEDGER}")
    if ledgers := sorted(set(listed.split("\0")) - {""}):
        return Step(f"Left {some(ledgers)} alone: there is a ledger already.")
    done = create(repo, LEDGER, template("starter.toml")) or f"Left {LEDGER} alone: there is a ledger already."
    if repo.ask("check-ignore", LEDGER):
        return Step(done, (f"Git ignores {LEDGER}. Stop ignoring it, then commit it.",))
    return Step(done, commit=LEDGER)


def write_workflow(repo: Repo, name: str, address: str | None) -> Step:
    path = f".github/workflows/{name}"
    # To a branch filter, these two characters of a name would be operators.
    branch = re.sub(r"[+!]", r"\\\g<0>", _default_branch(repo))
    text = template(name).replace("@ACTION@", address or ACTION_PLACEHOLDER)
    if address:
        text = re.sub(r" *# PLACEHOLDER: put in the owner .*\n", "", text)
    done = create(repo, path, text.replace("@BRANCH@", json.dumps(branch, ensure_ascii=False)))
    todo = []
    content = (repo.root / path).read_bytes()
    if not content:
        todo.append(f"{path} is empty, so it checks nothing. Delete it, then run `gate init --github` again.")
    if ACTION_PLACEHOLDER.encode() in content or (done and b"# PLACEHOLDER" in content):
        todo.append("In .github/workflows, replace the placeholders, marked PLACEHOLDER.")
    if not done:
        return Step(f"Left {path} alone: it exists already.", tuple(todo))
    return Step(done + (f" It takes the gate from {address}." if address else ""), tuple(todo), path, WORKFLOWS[name])


def template(name: str) -> str:
    return (resources.files("gate.init") / "templates" / name).read_text("utf-8")


def create(repo: Repo, name: str, text: str) -> str | None:
    path = repo.root / name
    if path.is_file():
        return None
    if os.path.lexists(path):
        raise GateError(f"{name} exists but is not a file", "move it away, then run this again")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, text.encode("utf-8", "surrogateescape"))
    return f"Wrote {name}."


def _default_branch(repo: Repo) -> str:
    """The remote's default branch, or the best guess in a repository that has not been pushed yet."""
    if named := repo.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return named.removeprefix("refs/remotes/origin/")
    for prefix in ("refs/remotes/origin/", "refs/heads/"):
        for name in ("main", "master"):
            if repo.ask("rev-parse", "--quiet", "--verify", prefix + name):
                return name
    return repo.text("branch", "--show-current") or "main"
