"""The steps of the set-up that every project takes, and what each step has to tell the user."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

from gate.errors import GateError
from gate.files import write_whole
from gate.ledger.model import NAME, Record
from gate.ledger.revisions import ledgers_on_disk
from gate.report.old_marks import marked_without_entry
from gate.text import count, some
from gate.vcs.repo import Repo


@dataclass(frozen=True)
class SetupStep:
    """The outcome of one step. `done` is what happened, and the rest is left to the user.

    That is `todo` in the working tree, then a `commit` of a file, and last a `setting` on the `forge`.
    """

    done: str
    todo: tuple[str, ...] = ()
    commit: str = ""
    setting: str = ""
    forge: str = ""


def next_steps(steps: Sequence[SetupStep], *, enforced: bool) -> list[str]:
    """What the user should do next, in at most three lines: finish the files, have the gate enforced, and use it."""
    files = list(dict.fromkeys(line for step in steps for line in step.todo))
    if written := [step.commit for step in steps if step.commit]:
        files.append(f"Commit {', '.join(written)} before you next push.")
    enforce = "Run `gate init --hook` to judge each push, and `gate init --github` or `gate init --gitlab` for CI."
    settings: dict[str, list[str]] = {}
    for step in steps:
        if step.setting:
            settings.setdefault(step.forge, []).append(step.setting)
    if settings:
        enforce = " ".join(f"On {forge}, {'; '.join(each)}." for forge, each in settings.items())
    elif enforced:
        enforce = ""
    use = "Run `gate check` to judge your working tree, and `gate add` with the id of a flaky test to quarantine it."
    return [line for line in (" ".join(files), enforce, use) if line]


def write_ledger(repo: Repo) -> SetupStep:
    """A starter ledger at the top of the repository, unless there is a ledger anywhere in it."""
    listed = repo.run("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(glob)**/{NAME}")
    if ledgers := sorted({path for path in listed.split("\0") if path and os.path.lexists(repo.root / path)}):
        return SetupStep(f"Left {some(ledgers)} alone: there is a ledger already.")
    done = create(repo, NAME, template("starter.toml")) or f"Left {NAME} alone: there is a ledger already."
    if repo.ask("check-ignore", NAME):
        return SetupStep(done, (f"Git ignores {NAME}. Stop ignoring it, then commit it.",))
    return SetupStep(done, commit=NAME)


def template(name: str) -> str:
    return (resources.files("gate.init") / "templates" / name).read_text("utf-8")


def create(repo: Repo, name: str, text: str) -> str | None:
    """Writes a file and says so. None if the file exists: it is never overwritten."""
    path = repo.root / name
    if path.is_file():
        return None
    if os.path.lexists(path):
        raise GateError(f"{name} exists but is not a file", "move it away, then run this again")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, text.encode("utf-8", "surrogateescape"))
    return f"Wrote {name}."


def count_marks(repo: Repo) -> Iterator[SetupStep]:
    """Tells a team that adopts the gate how many tests it has marked already."""
    try:
        ledgers = ledgers_on_disk(repo)
    except GateError:  # `gate check` says what is wrong, and the rest of the set-up can go on.
        ledgers = []
    records: list[Record] = [record for ledger in ledgers for record in (*ledger.entries, *ledger.exemptions)]
    if found := sum(1 for _ in marked_without_entry(repo, records)):
        done = f"Found {count(found, 'marked test')} with no entry. Marks that are there already block nothing."
        yield SetupStep(f"{done} `gate report` lists them.")
